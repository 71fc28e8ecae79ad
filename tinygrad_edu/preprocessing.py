"""Preparing a table: standardising, polynomial features, and holding out test rows."""

import importlib
import itertools
import math
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from . import ops
from .estimator import Estimator
from .moments import moments
from .options import check_count, check_number
from .tables import as_array, as_fitted_table, as_table, check_finite, check_same_order
from .tensor.operators import Operators

__all__ = ["Standardizer", "standardize", "polynomial_features", "train_test_split"]

MOST_FEATURES = 100_000
MOST_NUMBERS = 500_000_000  # 4 GB


class Standardizer(Estimator):
    """Learns each column's mean and standard deviation, to treat later rows the same way.

    A constant column becomes zeros. A flat `X` is one column, and comes back flat.

    >>> scaler = tg.preprocessing.Standardizer().fit([[1.0], [3.0]])
    >>> scaler.transform([[5.0]])
    array([[3.]])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        table, names = as_table(X)
        found = moments(table, names=names)
        self.mean_, self._names, self.n_features_in_ = found.mean, names, table.shape[1]
        self.scale_ = np.sqrt(np.where(found.variance > 0, found.variance, 1))
        return self

    def transform(self, X: Any) -> Any:
        Z = (self._table(X) - self.mean_) / self.scale_
        config = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
        wanted = vars(self).get("_sklearn_output_config", {}).get("transform")
        if (wanted := wanted or config.get("transform_output", "default")) == "default":
            return Z
        Z, names = Z.reshape(len(Z), -1), self.get_feature_names_out().tolist()
        if wanted == "polars":
            return importlib.import_module("polars").DataFrame(Z, names, orient="row")
        index = X.index if hasattr(X, "iloc") else None
        return importlib.import_module("pandas").DataFrame(Z, index, names)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self.fit(X).transform(X)

    def inverse_transform(self, Z: Any) -> np.ndarray:
        return self._table(Z) * self.scale_ + self.mean_

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or "polars" frame, or by "default" an array."""
        if transform not in (None, "default", "pandas", "polars"):
            raise ValueError(
                f"transform must be 'default', 'pandas' or 'polars', not {transform!r}"
            )
        if transform is not None:
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        self._check_fitted()
        unnamed = [f"x{j}" for j in range(self.n_features_in_)]
        own = getattr(self, "feature_names_in_", unnamed)
        return np.array(own if input_features is None else input_features, object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._text_names(self._names)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "mean_")

    def _table(self, X: Any) -> np.ndarray:
        self._check_fitted()
        table = as_fitted_table(X, len(self.mean_), self._names, "Standardizer")
        check_finite(table, "X", self._names)
        return table[:, 0] if len(self.mean_) == 1 and np.ndim(X) == 1 else table


def standardize(X: Any) -> np.ndarray:
    """Each column less its mean, over its standard deviation. For test rows, see `Standardizer`.

    >>> tg.preprocessing.standardize([[1, 7], [3, 7]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """
    return Standardizer().fit_transform(X)


def polynomial_features(X: Any, degree: int) -> Any:
    """Every product of up to `degree` columns, lowest degree first, with no column of ones.

    >>> tg.preprocessing.polynomial_features([[2, 3]], 2)
    array([[2., 3., 4., 6., 9.]])
    """
    if isinstance(X, Operators):
        table = 1.0 * X.reshape(len(X), -1)  # powers of integers would wrap around
    else:
        table = as_table(X)[0].astype(float, copy=False)
    terms = polynomial_terms(table.shape[1], degree)
    if len(terms) * len(table) > MOST_NUMBERS:
        raise ValueError(
            f"{len(table):,} rows of {len(terms):,} features are past the limit of "
            f"{MOST_NUMBERS:,} numbers: lower `degree`, or use partial_fit on a piece at a time"
        )
    columns: dict[tuple[int, ...], Any] = {}
    if isinstance(table, Operators) and terms:
        for term in terms:
            last = table[:, term[-1]]
            columns[term] = columns[term[:-1]] * last if term[:-1] else last
        return ops.column_stack(list(columns.values()))
    features = np.empty((len(table), len(terms)))  # filled in place, since it can be gigabytes
    with np.errstate(over="ignore"):
        for term, column in zip(terms, features.T):
            columns[term] = np.multiply(columns.get(term[:-1], 1.0), table[:, term[-1]], out=column)
    return features


def polynomial_terms(columns: int, degree: int) -> list[tuple[int, ...]]:
    """The columns that are multiplied in each feature."""
    check_count("degree", degree, 0)
    if degree > 1 and (degree > 1000 or math.comb(columns + degree, degree) > MOST_FEATURES):
        raise ValueError(
            f"degree {degree} on {columns:,} columns is past the limit of {MOST_FEATURES:,} "
            "features and degree 1,000: lower `degree`, or keep fewer columns"
        )
    products = itertools.combinations_with_replacement
    return [term for size in range(1, degree + 1) for term in products(range(columns), size)]


def polynomial_names(names: Sequence[str], degree: int) -> list[str]:
    """What to call each feature, such as `a^2*b`."""
    power = lambda column, count: names[column] + f"^{count}" * (count > 1)
    terms = polynomial_terms(len(names), degree)
    return ["*".join(itertools.starmap(power, Counter(term).items())) for term in terms]


def train_test_split(*arrays: Any, test_size: float = 0.25, seed: Any = 0) -> list[Any]:
    """Each array as its training rows and then its test rows, chosen at random from `seed`.

    `test_size` is a fraction of the rows, or a whole number of them. Frames stay frames.

    >>> X_train, X_test, y_train, y_test = tg.preprocessing.train_test_split(np.eye(8), range(8))
    >>> len(y_train), len(y_test)
    (6, 2)
    """
    check_same_order(**{f"arrays[{i}]": x for i, x in enumerate(arrays)})
    lengths = [len(part) for x in arrays for part in (x.values() if isinstance(x, dict) else [x])]
    if len(set(lengths)) != 1:
        raise ValueError(f"pass arrays with the same number of rows, not {lengths}")
    check_number("test_size", test_size, positive=True)
    rows = lengths[0]
    held = math.ceil(round(test_size * rows, 9)) if test_size < 1 else test_size
    if isinstance(held, float) or not 0 < held < rows:
        raise ValueError(
            f"test_size={test_size} must leave some of the {rows} rows on each side: pass a "
            "fraction such as 0.25, or a whole number of rows"
        )
    order = np.random.default_rng(seed).permutation(rows)
    return [_rows(x, part) for x in arrays for part in (order[held:], order[:held])]


def _rows(x: Any, rows: np.ndarray) -> Any:
    if isinstance(x, dict):
        return {name: _rows(column, rows) for name, column in x.items()}
    if hasattr(x, "iloc"):
        return x.iloc[rows]
    return x[rows] if hasattr(x, "shape") else as_array(x, "an array")[rows]
