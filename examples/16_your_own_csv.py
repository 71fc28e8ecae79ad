"""Your own table: pandas reads and tidies the file, and the models take its frames as they are.

The flats in this file are made up. It has what real files have: semicolons, decimal commas,
missing values, an identifier and text columns. This example needs `pip install pandas`.
"""

import tempfile
from pathlib import Path

import pandas as pd
from common import heading, panels, save

import tinygrad_edu as tg

heading("Read")
path = Path(__file__).parent / "data" / "made_up_flats.csv"
flats = pd.read_csv(path, sep=";", decimal=",", na_values="?", comment="#", index_col="flat")
print(flats.head())
print("missing values:", flats.isna().sum().to_dict())

heading("The table as it is gets refused, with the reason")
for columns in [["area", "district"], ["area", "age"]]:
    try:
        tg.models.LinearRegression().fit(flats[columns], flats["rent"])
    except (TypeError, ValueError) as error:
        print(error)

heading("Tidy, split and fit")
flats = flats.dropna(subset="rent")  # a row without its answer can teach nothing
# Each category becomes a column of 0 and 1. The first is left out, as the intercept stands for it.
features = pd.get_dummies(flats.drop(columns="rent"), drop_first=True)
X, X_test, y, y_test = tg.preprocessing.train_test_split(features, flats["rent"], seed=0)
# Fill the gaps from the training rows alone, so that nothing leaks in from the held-out ones.
typical = X.median()
X, X_test = X.fillna(typical), X_test.fillna(typical)

model = tg.models.LinearRegression().fit(X, y)
print(model.summary())
print(f"held-out R2 {model.score(X_test, y_test):.3f}")

heading("Save, load and predict")
with tempfile.TemporaryDirectory() as folder:
    model.save(Path(folder) / "rent.npz")
    loaded = tg.models.load(Path(folder) / "rent.npz")
new = pd.DataFrame([{"area": 60, "age": 10, "district": "riverside", "balcony": "yes"}])
new = pd.get_dummies(new).reindex(columns=X.columns, fill_value=0)
print(f"60 square metres, 10 years old, by the river, with a balcony: {loaded.predict(new)[0]:.0f}")

ax = panels()
ax.scatter(y, model.predict(X), label="training rows")
ax.scatter(y_test, model.predict(X_test), marker="^", label="held-out rows")
ax.axline((y.mean(), y.mean()), slope=1, color="grey", linestyle="--")
ax.set(xlabel="rent (euros)", ylabel="predicted rent (euros)", title="Made-up flats")
ax.legend()
save("16_your_own_csv.png")
