"""The one model with a formula for its answer, to compare descent with. `fit` never calls it."""

from typing import Any

import numpy as np

from ..moments import moments
from ..tables import as_column, as_table, check_finite, check_lengths, check_same_order
from .precondition import standardising


def least_squares(X: Any, y: Any, fit_intercept: bool = True) -> tuple[np.ndarray, float]:
    """The weights and the intercept with the least squared error, by linear algebra.

    >>> w, b = tg.models.least_squares([1, 2, 3], [3, 5, 7])
    >>> print(w.round(6), round(b, 6))
    [2.] 1.0
    """
    check_same_order(X, y)
    (table, names), targets = as_table(X), as_column(y, "y")
    check_lengths(len(table), targets, "y")
    check_finite(targets, "y")
    # On raw columns of very different sizes, lstsq would take the small ones for rounding error.
    seen = moments(table, names=names)
    variables = standardising(seen, 0.0, fit_intercept)
    level = targets.mean() if fit_intercept else 0.0
    u = np.linalg.lstsq(variables.table(table), targets - level)[0]
    params = variables.to_user({"w": u, "b": level})
    return params["w"], float(params["b"])
