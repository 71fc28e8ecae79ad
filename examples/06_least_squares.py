"""Least squares by formula, by matrices and by descent, and what one outlier does to it."""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

heading("One column: there is a formula")
x, y = np.array([17, 21, 35, 39, 50, 65]), np.array([132, 150, 160, 162, 149, 170])
slope = ((x - x.mean()) * (y - y.mean())).sum() / ((x - x.mean()) ** 2).sum()
intercept = y.mean() - slope * x.mean()  # the best line passes through the two means
print(f"price = {intercept:.4f} + {slope:.4f} * kilograms")

# MSE is in squared units. Its root, RMSE, is in the units of y, and so is the mean absolute error.
for metric in [tg.metrics.mse, tg.metrics.rmse, tg.metrics.mae]:
    print(f"{metric.__name__.upper()} {metric(y, intercept + slope * x):.4f}")

heading("Height and weight: 13 rows to fit, and 2 held out")
train, test = tg.datasets.load_height_weight("train"), tg.datasets.load_height_weight("test")
height, weight = train.X[:, 0], train.y
# A column of ones makes the intercept one more weight. The gradient is zero where X.T X w = X.T y,
# for any number of columns.
X = np.column_stack([np.ones(13), height])
b, w = np.linalg.solve(X.T @ X, X.T @ weight)
print(f"by matrices: intercept {b:.4f}, slope {w:.4f}")

model = tg.models.LinearRegression().fit(height, weight)
print(f"by descent:  intercept {model.intercept_:.4f}, slope {model.coef_[0]:.4f}")
for cm, kg, predicted in zip(test.X[:, 0], test.y, model.predict(test.X)):
    print(f"{cm:g} cm: predicted {predicted:.2f} kg, and the table has {kg:g}")

axes = panels(3)
tg.plot.fit(model, height, weight, ax=axes[0]).set_title("Squared error")

heading("Add one outlier: 150 cm and 90 kg")
height, weight = np.append(height, 150), np.append(weight, 90)


def refit(loss, title, ax):
    w, b = tg.minimize(lambda p: loss(p[0] * height + p[1], weight), [0.0, 0.0]).params
    print(f"{title}: intercept {b:.4f}, slope {w:.4f}")
    tg.plot.fit(lambda x: w * x + b, height, weight, ax=ax).set_title(f"{title}, with an outlier")


# Squaring lets one error of 40 count as much as 1,600 errors of 1. Absolute error counts it as 40.
refit(tg.losses.mse, "Squared error", axes[1])
refit(tg.losses.mae, "Absolute error", axes[2])
for ax in axes:
    ax.set(xlabel="height (cm)", ylabel="weight (kg)", ylim=(45, 95))
save("06_outlier.png")
