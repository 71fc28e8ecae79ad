"""Data and runs as users hold them, made ready to draw."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..tables import as_column, as_table, check_finite, check_lengths, check_same_order
from ..training.history import Result
from .canvas import MOST_PANELS, text


class Data:
    """A checked table with its targets, and what to call them on an axis."""

    def __init__(self, X: Any, y: Any, read: Callable[..., np.ndarray] = as_column) -> None:
        check_same_order(X=X, y=y)
        self.given, (self.X, self.columns), self.y = X, as_table(X), read(y, "y")
        check_lengths(len(self.X), self.y, "y")
        check_finite(self.X, "X", self.columns)
        if read is as_column:
            check_finite(self.y, "y")
        self.width = self.X.shape[1]
        self.x_names = [text(name) for name in column_names(self.columns, self.width)]
        name = getattr(y, "name", None)
        self.y_name = text(name) if name and isinstance(name, str) else "y"

    def like_given(self, table: np.ndarray) -> Any:
        """`table` as the kind of frame that X was, so that a model can match columns by name."""
        if self.columns and (isinstance(self.given, Mapping) or hasattr(self.given, "columns")):
            return type(self.given)(dict(zip(self.columns, table.T)))
        return table


def column_names(given: Any, width: int) -> list[str]:
    unnamed = [f"x{j}" for j in range(width)] if width > 1 else ["x"]
    return [str(name) for name in given or unnamed]


def as_result(run: Any) -> Result:
    if hasattr(run, "_check_fitted"):
        run._check_fitted()
        return run.result_ if run._has_intercept else _without_intercept(run.result_)
    if not isinstance(run, Result):
        raise TypeError(
            "pass a Result from tg.minimize, a fitted model from tg.models, or a list or dict of "
            f"them, not {type(run).__name__}"
        )
    return run


def _without_intercept(result: Result) -> Result:
    """A model without an intercept reports b = 0, which is no direction to descend in."""
    free = lambda params: {key: value for key, value in params.items() if key != "b"}
    history = replace(result.history, params=[free(params) for params in result.history.params])
    whole = result.loss_at
    loss_at = None if whole is None else lambda params: whole(result.params | params)
    return replace(result, params=free(result.params), history=history, loss_at=loss_at)


def is_several(runs: Any) -> bool:
    return isinstance(runs, Mapping | list | tuple)


def labelled(runs: Any) -> list[tuple[str, Result]]:
    """Each run with its label: its key in a dict, or else the name of its optimizer."""
    if not is_several(runs):
        runs = [runs]
    if not 0 < len(runs) <= MOST_PANELS:
        raise ValueError(f"one figure shows 1 to {MOST_PANELS} runs, not {len(runs)}: choose some")
    if isinstance(runs, Mapping):
        return [(text(label), as_result(run)) for label, run in runs.items()]
    results = [as_result(run) for run in runs]
    names = [result.optimizer for result in results]
    if len(set(names)) < len(names):
        names = [f"{name} ({i})" for i, name in enumerate(names, 1)]
    return [(text(name), result) for name, result in zip(names, results)]
