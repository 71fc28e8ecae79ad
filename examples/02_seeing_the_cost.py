"""Seeing the cost: every line through the data is one point on a parabola, or in a bowl."""

import numpy as np
from common import heading, panels, plt, save

import tinygrad_edu as tg


def cost(w, b, x, y):
    """A plain loop can be differentiated too. `tg.losses.half_mse(w * x + b, y)` is the same."""
    total = 0
    for feature, target in zip(x, y):
        prediction = w * feature + b
        error = prediction - target
        total = total + error**2
    # Dividing by the number of rows stops more data from meaning more cost. The 2 is only there to
    # cancel the 2 that differentiating brings down, so J is half of the mean squared error.
    return total / (2 * len(x))


heading("With b = 0, the cost is a parabola in w")
x = y = np.array([1.0, 2.0, 3.0])
for w in [0.0, 0.5, 1.0]:
    J, slope = tg.value_and_grad(cost)(w, 0.0, x, y)
    print(f"w = {w}: errors {w * x - y}, J = {J:.4f}, slope {slope:.4f}")

left, right = panels(2)
tg.plot.fit(lambda x: 0.5 * x, x, y, ax=left).set_title("The line with w = 0.5")
tg.plot.cost(lambda w: cost(w, 0, x, y), (-0.5, 2.5), at=0.5, ax=right).set_title("Its cost")
save("02_parabola.png")

heading("With w and b, it is a bowl")
# Sizes in thousands of square feet, and prices in thousands of dollars.
two_houses = np.array([1.0, 2.0]), np.array([300, 500])
six_houses = np.array([1, 1.7, 2, 2.5, 3, 3.2]), np.array([250, 300, 480, 430, 630, 730])


def describe(name, x, y):
    J = lambda p: cost(p[0], p[1], x, y)
    result = tg.minimize(J, np.zeros(2))
    w, b = result.params
    print(
        f"{name}: J(0, 0) = {J([0, 0]):.0f}, best w = {w:.4f}, b = {b:.4f}, J = {result.loss:.4f}"
    )
    # J is a quadratic, so its second derivatives (the Hessian) are the same everywhere. If both
    # eigenvalues are above 0, the Hessian is positive definite: J curves up in every direction.
    # Such a cost is convex with a single lowest point, and has no other dip to get caught in.
    print("  curvatures", np.linalg.eigvalsh(tg.hessian(J)(np.zeros(2))).round(4) + 0)


describe("two houses", *two_houses)
describe("six houses", *six_houses)
# Houses of one size cannot tell w from b. A curvature is 0, and the bowl is a level trough.
describe("equal sizes", np.array([2.0, 2.0]), np.array([300, 500]))

# A contour joins the pairs (w, b) of equal cost, like the height lines on a map.
J = lambda w, b: cost(w, b, *six_houses)
figure = plt.figure(figsize=(11, 4.5), layout="constrained")
figure.get_layout_engine().set(wspace=0.1)
tg.plot.surface(J, (0, 400), (-400, 400), ax=figure.add_subplot(121, projection="3d"))
tg.plot.contour(J, (0, 400), (-400, 400), ax=figure.add_subplot(122))
save("02_bowl.png")
