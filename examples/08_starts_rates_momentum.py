"""Gradient descent: step against the slope, x <- x - rate * f'(x), until the ground is level."""

import warnings

import numpy as np
from common import figure_path, heading, panels, save

import tinygrad_edu as tg

# Some runs here fail on purpose, and we print their messages ourselves.
warnings.simplefilter("ignore", tg.ConvergenceWarning)


def one_valley(x):
    return x**2 + 5 * np.sin(x)


def two_valleys(x):
    return x**2 + 10 * np.sin(x)


def descend(f, start, rate, momentum=0.0, max_steps=100):
    """Stop when the slope is under 0.001, or give up after `max_steps`."""
    optimizer = tg.optim.SGD(lr=rate, momentum=momentum)
    return tg.minimize(f, start, optimizer=optimizer, gtol=1e-3, max_steps=max_steps)


heading("The whole algorithm")
slope = tg.grad(one_valley)
print("f'(x) =", tg.formula(slope, 0.0))
x = -5.0
for step in [1, 2, 3]:
    x = x - 0.1 * slope(x)
    print(f"step {step}: x = {x:.6f}")

heading("The start decides how long it takes")
# From 5 the path crosses a nearly level shelf: far from the minimum does not always mean steep.
runs = {f"start {start}": descend(one_valley, start, 0.1) for start in [-5, 5]}
for name, run in runs.items():
    print(f"{name}: x = {run.params:.6f} after {run.steps} steps")
tg.plot.descent(runs)
save("08_starts.png")

heading("The rate: too small crawls, too large never settles")
runs = {f"rate {rate}": descend(one_valley, -5, rate) for rate in [0.01, 0.1, 0.5]}
for name, run in runs.items():
    print(f"{name}: {run.message}")
tg.plot.descent(runs)
save("08_rates.png")

heading("Momentum can roll through a local minimum to the global one")
# The step keeps a share of the one before: v <- 0.9*v + rate*f'(x), then x <- x - v.
# Nothing promises the deeper valley, and swinging about in it takes many steps.
runs = {
    "plain": descend(two_valleys, 5, 0.1),
    "momentum": descend(two_valleys, 5, 0.1, momentum=0.9, max_steps=200),
}
for name, run in runs.items():
    print(f"{name}: x = {run.params:.6f}, f = {run.loss:.4f} after {run.steps} steps")
tg.plot.descent(runs, w_range=(-4, 6))
save("08_momentum.png")
tg.plot.animate(descend(one_valley, -5, 0.1)).save(figure_path("08_descent.gif"), writer="pillow")
print(f"saved {figure_path('08_descent.gif')}")

heading("Two variables: every weight steps against its own partial derivative")
people = tg.datasets.load_height_weight("train")
raw = people.X[:, 0]
standard = tg.preprocessing.standardize(raw)
cost = lambda x: lambda p: tg.losses.half_mse(p["w"] * x + p["b"], people.y)
start = {"w": 0.0, "b": 0.0}
# Raw heights make a valley so narrow that a rate which is safe across it goes nowhere along it.
runs = {
    "raw heights, rate 1e-4": descend(cost(raw), start, 1e-4),
    "raw heights, rate 3e-5": descend(cost(raw), start, 3e-5),
    "standardised, rate 0.5": descend(cost(standard), start, 0.5),
}
for name, run in runs.items():
    print(f"{name}: J = {run.loss:.4g}\n  {run.message}")
raw_axes, standard_axes = panels(2)
tg.plot.descent({name: runs[name] for name in runs if "raw" in name}, ax=raw_axes)
raw_axes.set_title("Raw heights: a narrow valley")
round_bowl = {name: runs[name] for name in runs if "raw" not in name}
tg.plot.descent(round_bowl, w_range=(-35, 45), ax=standard_axes)
save("08_two_variables.png")
