"""Multiple regression: house prices from many columns, with one weight for each."""

import textwrap

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

boston = tg.datasets.load_boston()
X, y = boston.X, boston.y
columns = dict(zip(boston.feature_names, X.T))
print(boston, textwrap.fill(boston.note, 90), sep="\n")

heading("The fitted equation")
model = tg.models.LinearRegression().fit(columns, y)
print(model.summary())
w, b = tg.models.least_squares(X, y)
print("agrees with the matrix solution:", np.allclose([*w, b], [*model.coef_, model.intercept_]))


def report(name, y, predicted):
    rmse, mae = tg.metrics.rmse(y, predicted), tg.metrics.mae(y, predicted)
    print(f"{name}: RMSE {rmse:.4f}, MAE {mae:.4f}, R2 {tg.metrics.r2(y, predicted):.4f}")


heading("Errors on the rows that were fitted, in thousands of dollars")
report("12 columns", y, model.predict(columns))
two = {name: columns[name] for name in ["RM", "LSTAT"]}
report("RM and LSTAT", y, tg.models.LinearRegression().fit(two, y).predict(two))

heading("Errors on rows that the model has not seen")
X_train, X_test, y_train, y_test = tg.preprocessing.train_test_split(X, y, seed=0)
predicted = tg.models.LinearRegression().fit(X_train, y_train).predict(X_test)
report("held out", y_test, predicted)

left, right = panels(2)
left.scatter(y_test, predicted, s=15)
left.axline((0, 0), slope=1, color="grey", linestyle="--")
left.set(xlabel="true price ($1000s)", ylabel="predicted price ($1000s)", title="Held-out rows")
# A raw weight depends on its column's units. Times the column's spread, weights can be compared.
right.barh(boston.feature_names, model.coef_ * X.std(axis=0))
right.set(xlabel="change in price for one standard deviation ($1000s)", title="Weights")
save("07_boston.png")
