"""The cost of a line, minimised by hand and then by machine.

A line predicts b + w*x. The intercept b lifts it and the slope w tilts it. Row i of the m rows is
the pair (x[i], y[i]), and the cost is half the mean of the squared vertical errors:

    J(w, b) = 1/(2m) * sum((b + w*x[i] - y[i])**2)

The rows never change, so J is a function of the weights alone. Fixing b = 0 leaves only one.
"""

import shutil

import numpy as np
from common import figure_path, heading, panels, save

import tinygrad_edu as tg

x = np.array([3, 5, 3.25, 1.5])
y = np.array([1.5, 2.25, 1.625, 0.75])


def cost(w, x, y):
    return ((w * x - y) ** 2).mean() / 2


heading("By hand")
# Each term (w*x - y)**2 has the derivative 2*(w*x*x - x*y). Add them up and divide by 2m:
#     J'(w) = (w*sum(x*x) - sum(x*y)) / m
# J is a parabola that opens upwards, so it is lowest where that is zero.
best = (x * y).sum() / (x * x).sum()
print(f"terms of sum(x*x): {x * x}, total {(x * x).sum()}")
print(f"terms of sum(x*y): {x * y}, total {(x * y).sum()}")
print(f"best w = {best:.6f}, where J = {cost(best, x, y):.6f}")
print(f"rounding w to 0.5 makes J {cost(0.5, x, y) / cost(best, x, y):.2f} times as large")

# That algebra must be done afresh for every new model, and few models end in an equation that can
# be solved. A machine can instead record each step of the cost, and apply the chain rule to it.
heading("By machine")
w = tg.Tensor(0.5, requires_grad=True, name="w")
J = cost(w, x, y)
J.backward()
print(f"J(0.5) = {J.item()} and J'(0.5) = {w.grad}\n")
print(tg.explain(J))

drawing = tg.draw(J)
if shutil.which("dot"):
    drawing.save(figure_path("01_graph.png"))
    print(f"saved {figure_path('01_graph.png')}")
else:
    print(f"\nA picture needs the Graphviz program. The graph as Mermaid text:\n{drawing.mermaid}")

heading("The derivative as a formula, and as a program")
print("J'(w) =", tg.formula(tg.grad(cost), 0.5, x, y), end="\n\n")
print(tg.compile(tg.grad(cost), 0.5, x, y, backend="numpy").source)

heading("Following the derivative downhill")
result = tg.minimize(cost, 0.0, (x, y))
print(f"one weight: w = {result.params:.6f}")
# A second weight costs us no more algebra. The minimum is unique unless every x is the same.
both = tg.minimize(lambda p: tg.losses.half_mse(p["b"] + p["w"] * x, y), {"b": 0.0, "w": 0.0})
print(f"two weights: b = {both.params['b']:.6f}, w = {both.params['w']:.6f}, J = {both.loss:.6f}")

left, right = panels(2)
tg.plot.fit(lambda x: best * x, x, y, ax=left)
tg.plot.cost(lambda w: cost(w, x, y), (0.35, 0.6), at=0.5, ax=right)
save("01_cost.png")
