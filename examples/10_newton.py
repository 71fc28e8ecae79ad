"""Newton's method: let the curvature choose the step, x <- x - f'(x) / f''(x).

That jumps to the level point of the parabola which touches f at x. It needs no rate and is very
quick near a minimum. Far from one, the parabola can be a poor guide.
"""

import warnings

import numpy as np
from common import heading, save

import tinygrad_edu as tg

# One run here fails on purpose, and we print its message ourselves.
warnings.simplefilter("ignore", tg.ConvergenceWarning)


def one_valley(x):
    return x**2 + 5 * np.sin(x)


def two_valleys(x):
    return x**2 + 10 * np.sin(x)


heading("A derivative of a derivative")
slope = tg.grad(one_valley)
curvature = tg.grad(slope)
print("f''(x) =", tg.formula(curvature, 0.0))
for x in [-1.0, 5.0]:
    print(f"from {x:g}:", end="")
    for _ in range(4):
        x = x - slope(x) / curvature(x)
        print(f" {x:.9f}", end="")
    print()

heading("A zero derivative can be a maximum")
# The default, damped, method goes only downhill, and only as far as its parabola holds.
runs = {
    "textbook": tg.minimize(two_valleys, 2.0, optimizer=tg.optim.Newton(damped=False)),
    "damped": tg.minimize(two_valleys, 2.0, optimizer=tg.optim.Newton()),
}
for name, run in runs.items():
    print(f"{name}: x = {run.params:.6f}\n  {run.message}")
tg.plot.descent(runs, w_range=(0, 5))
save("10_newton.png")

heading("Many variables: the Hessian holds every second derivative")
people = tg.datasets.load_height_weight("train")
cost = lambda p: tg.losses.half_mse(p[0] + p[1] * people.X[:, 0], people.y)
p = np.zeros(2)
gradient, hessian = tg.grad(cost)(p), tg.hessian(cost)(p)
flattest, steepest = np.linalg.eigvalsh(hessian)
print(f"on raw heights the curvatures are {flattest:.4g} and {steepest:.6g}")
print(f"so plain descent diverges at rates above {2 / steepest:.4g}, and crawls below that")
# A squared error is its own parabola, so one step is exact. The price is a Hessian with n*n
# entries for n parameters, which is why large models use the gradient alone.
intercept, weight = p - np.linalg.solve(hessian, gradient)
print(f"one Newton step: intercept {intercept:.4f}, slope {weight:.4f}")
