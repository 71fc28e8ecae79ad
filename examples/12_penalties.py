"""Regularisation: minimise the mean loss + strength * R(w), where R grows with the weights.

A lower degree forbids some curves outright. A penalty shrinks the space of parameters more gently:
large weights must earn their keep. That is Occam's razor: of two fits, prefer the simpler. At a
strength of 1e-4, one unit of loss is worth 10,000 units of R. The intercept is not penalised.
"""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression

np.set_printoptions(precision=4, suppress=True, linewidth=100)
x = np.linspace(0, 1, 10)
y = np.array([0.12, 0.55, 1.10, 0.74, 0.45, -0.42, -0.75, -1.08, -0.52, -0.10])  # made-up values
x_test = (x[:-1] + x[1:]) / 2
y_test = np.sin(2 * np.pi * x_test)

heading("L2, the sum of squared weights, makes them all small")
for l2, ax in zip([0, 1e-4, 1e-2], panels(3)):
    model = LinearRegression(degree=9, l2=l2).fit(x, y)
    error, size = tg.metrics.rmse(y_test, model.predict(x_test)), np.linalg.norm(model.coef_)
    print(f"l2 = {l2:g}: test RMSE {error:.4f}, length of w {size:.2f}")
    tg.plot.fit(model, x, y, ax=ax).set(title=f"Degree 9, l2 = {l2:g}", ylim=(-2, 2))
save("12_l2.png")

# It is also called weight decay, since its part of each step multiplies w by 1 - 2 * rate * l2.
w, rate, l2 = np.array([1.0, -2.0]), 0.5, 0.01
print(f"one step on the penalty alone: {w} becomes {w - rate * l2 * tg.grad(tg.losses.l2)(w)}")

heading("L1, the sum of absolute weights, makes many exactly zero")
# Its pull does not fade as a weight nears 0, so a weight that helps too little stays there.
for l1 in [1e-3, 1e-2]:
    model = LinearRegression(degree=9, l1=l1).fit(x, y)
    print(f"l1 = {l1:g}: {np.sum(model.coef_ == 0)} zeros in {model.coef_}")

# Plain steps hop back and forth over zero. The option l1= stops a weight that reaches it.
powers = tg.preprocessing.polynomial_features(x, 9)
by_hand = lambda p: tg.losses.half_mse(powers @ p[0] + p[1], y) + 1e-2 * tg.losses.l1(p[0])
plain = tg.minimize(by_hand, [np.zeros(9), 0.0], optimizer=tg.optim.SGD(lr=0.5), max_steps=20_000)
print(f"plain descent on the same objective: {np.sum(plain.params[0] == 0)} zeros")

for penalty, ax in zip(["l1", "l2"], panels(2)):
    strengths = np.logspace(-4, 0, 25)
    model = LinearRegression(degree=9)
    tg.plot.regularization_path(model, x, y, penalty=penalty, strengths=strengths, ax=ax)
save("12_paths.png")

heading("The strength is a hyperparameter")
# Training cannot choose it, since the training loss always prefers 0. Try several on validation
# rows, and keep the test rows for the final report.
random = np.random.default_rng(0)
x_valid = random.random(50)
y_valid = np.sin(2 * np.pi * x_valid) + random.normal(0, 0.2, 50)
models = [LinearRegression(degree=9, l2=10.0**power).fit(x, y) for power in range(-12, 1)]
best = max(models, key=lambda model: model.score(x_valid, y_valid))
error = tg.metrics.rmse(y_test, best.predict(x_test))
print(f"validation picks l2 = {best.l2:g}; the chosen model: test RMSE {error:.4f}")
