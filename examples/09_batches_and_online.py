"""Batch, mini-batch, stochastic and online learning: one loss, shown different rows.

An iteration, or step, is one update. An epoch is one pass over all N rows, so batches of n rows
make ceil(N/n) steps in an epoch.

    batch       all rows a step   the exact gradient and a smooth path, but each step is dear
    stochastic  one row a step    quick progress at first, then it jitters about the minimum
    mini-batch  n rows a step     less jitter, and NumPy handles n rows almost as fast as one
"""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

random = np.random.default_rng(0)
x = random.random(1000)
y = 4 + 3 * x + random.normal(0, 0.2, 1000)  # made-up rows: a known line, and noise
start = {"w": 1.0, "b": 2.0}
batch_sizes = {"batch": None, "mini-batch": 32, "stochastic": 1}


def cost(p, x, y):
    return tg.losses.half_mse(p["w"] * x + p["b"], y)


def descend(batch_size, rate, **options):
    optimizer = tg.optim.SGD(lr=rate)
    return tg.minimize(cost, start, (x, y), optimizer=optimizer, batch_size=batch_size, **options)


def report(name, p):
    print(f"{name}: b = {p['b']:.3f}, w = {p['w']:.3f}, J = {cost(p, x, y):.5f}")


heading("Twenty epochs of each, at the same rate")
(w,), b = tg.models.least_squares(x, y)
report("least squares", {"w": w, "b": b})
runs = {name: descend(size, 0.1, epochs=20) for name, size in batch_sizes.items()}
for name, run in runs.items():
    report(f"{name}, {run.steps} steps", run.params)
# A rate that falls calms the jitter.
falling = tg.optim.InverseTimeDecay(0.1, decay=0.003)
report("stochastic with a falling rate", descend(1, falling, epochs=20).params)
tg.plot.learning_curves(runs, ax=panels())
save("09_learning_curves.png")

# A run's history has one entry for each epoch. A callback sees every step, and so the jitter.
for (name, size), ax in zip(batch_sizes.items(), panels(3)):
    steps = []
    descend(size, 0.3, max_steps=150, callback=steps.append)
    path = [start] + [step.params for step in steps]
    tg.plot.descent(path, loss=lambda p: cost(p, x, y), w_range=(0.5, 4), b_range=(1.5, 5), ax=ax)
    ax.set_title(f"{name}: 150 steps")
save("09_paths.png")

heading("Why the rows are shuffled")


def one_epoch(order):
    p = start
    for rows in order.reshape(-1, 5):
        gradient = tg.grad(cost)(p, x[rows], y[rows])
        p = {name: p[name] - 0.3 * gradient[name] for name in p}
    return p


# Each step leans towards its own rows, so a sorted table ends with a line fitted to its last part.
# tg.minimize shuffles afresh in every epoch.
report("sorted rows", one_epoch(np.argsort(y)))
report("shuffled rows", one_epoch(random.permutation(1000)))

heading("Online learning: rows arrive, are learnt from, and are thrown away")
model = tg.models.LinearRegression()
for seen in range(50, 1001, 50):
    model.partial_fit(x[seen - 50 : seen], y[seen - 50 : seen])
    if seen in (50, 200, 1000):
        report(f"after {seen} rows", {"w": model.coef_[0], "b": model.intercept_})
