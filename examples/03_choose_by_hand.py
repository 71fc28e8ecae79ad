"""Choose the parameters yourself, and see how near you come to the lowest cost.

Two windows open if there is a display; close them to finish. Without one, the figures are saved.
"""

import numpy as np
from common import figure_path, plt

import tinygrad_edu as tg

print("Drag the slider: the line turns, and its point moves along the parabola J(w).")
slider = tg.plot.slider([1, 2, 3], [1, 2, 3])

print("Click the contours: each point is a pair (w, b), and so a line through the six houses.")
size, price = np.array([1, 1.7, 2, 2.5, 3, 3.2]), np.array([250, 300, 480, 430, 630, 730])
click = tg.plot.click(size, price)

best = tg.models.LinearRegression().fit(size, price)
print(f"The cost to match is {best.result_.loss:.1f}.")

for name, interactive in [("03_slider.png", slider), ("03_click.png", click)]:
    interactive.figure.savefig(figure_path(name))
    print(f"saved {figure_path(name)}")
plt.show()
