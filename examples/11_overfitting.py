"""Overfitting: a model can be perfect on its training rows and poor everywhere else.

We want a low loss on rows yet to come, but can only minimise the mean loss on the rows we have.
That is empirical risk minimisation. It overfits when three things meet: an objective that rewards
fitting noise, too few rows, and a model flexible enough to do it.
"""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression

truth = lambda x: np.sin(2 * np.pi * x)
x = np.linspace(0, 1, 10)
y = np.array([0.12, 0.55, 1.10, 0.74, 0.45, -0.42, -0.75, -1.08, -0.52, -0.10])  # made-up values
x_test = (x[:-1] + x[1:]) / 2
random = np.random.default_rng(0)


def rmse(model, x, y):
    return tg.metrics.rmse(y, model.predict(x))


def test_rmse(model):
    return rmse(model, x_test, truth(x_test))


heading("Too stiff, about right, too flexible")
# The basis functions x, x**2, x**3... are just more columns, so a curve is still a linear model.
# Degrees 0 and 1 underfit, and are poor on both sets. Degree 9 passes through every noisy point.
for degree, ax in zip([0, 1, 3, 9], panels(4)):
    model = LinearRegression(degree=degree).fit(x, y)
    print(f"degree {degree}: train RMSE {rmse(model, x, y):.4f}, test RMSE {test_rmse(model):.4f}")
    tg.plot.fit(model, x, y, ax=ax).set(title=f"Degree {degree}", ylim=(-2, 2))
save("11_degrees.png")

heading("Move one point up by 0.5")
moved, grid = y + 0.5 * (np.arange(10) == 4), np.linspace(0, 1, 200)
for degree, ax in zip([1, 9], panels(2)):
    before, after = (LinearRegression(degree=degree).fit(x, targets) for targets in [y, moved])
    shift = np.abs(after.predict(grid) - before.predict(grid)).max()
    print(f"degree {degree}: the curve moves by up to {shift:.2f}")
    tg.plot.fit(after, x, moved, residuals=False, ax=ax).set_title(f"Degree {degree}")
    ax.plot(grid, before.predict(grid), "--", color="grey", label="before the move")
    ax.legend()
save("11_one_point_moves.png")

heading("More rows help the same model")
for rows in [10, 30, 300]:
    spaced = np.linspace(0, 1, rows)
    samples = truth(spaced) + random.normal(0, 0.2, (20, rows))
    errors = [test_rmse(LinearRegression(degree=9).fit(spaced, sample)) for sample in samples]
    print(f"degree 9 on {rows} rows: test RMSE {np.mean(errors):.2f}, averaged over 20 samples")

heading("No free lunch: no degree is best for every problem")
straight = x + (y - truth(x))  # the same noise, around the line y = x
for degree in [1, 3]:
    model = LinearRegression(degree=degree).fit(x, straight)
    print(f"a straight truth, degree {degree}: test RMSE {rmse(model, x_test, x_test):.4f}")

heading("Early stopping")
# Descent on the raw powers learns the broad shape first and the noise last. So watch the loss on
# validation rows that it never trains on, and keep the parameters from when that was lowest.
x_valid = random.random(50)
validation = x_valid, truth(x_valid) + random.normal(0, 0.2, 50)
options = dict(degree=9, optimizer=tg.optim.LBFGS(), precondition=False, validation=validation)
to_the_end = LinearRegression(**options).fit(x, y)
stopped = LinearRegression(**options, patience=30).fit(x, y)
print(stopped.result_.message)
print(f"run to the end: test RMSE {test_rmse(to_the_end):.4f}")
print(f"stopped early: test RMSE {test_rmse(stopped):.4f}")

left, middle, right = panels(3)
tg.plot.learning_curves(to_the_end, ax=left).set(title="Run to the end", ylim=(1e-3, 0.5))
tg.plot.learning_curves(stopped, ax=middle).set(title="Stopped early", ylim=(1e-3, 0.5))
tg.plot.fit(stopped, x, y, ax=right).set_title("Degree 9, stopped early")
save("11_early_stopping.png")
