"""Data and runs as users hold them, made ready to draw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..models import Model
from ..tables import as_column, as_table, check_finite, check_lengths, check_same_order
from ..training.history import History, Result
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


def plain(value: Any) -> Any:
    """The numbers in a Tensor or an array, outside any graph."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_several(runs: Any) -> bool:
    is_list = isinstance(runs, list | tuple)
    return isinstance(runs, Mapping) or is_list and any(isinstance(r, Result | Model) for r in runs)


def labelled(runs: Any, read: Callable[[list], Result], taken: Sequence = ()) -> dict[str, Result]:
    """Each run by its key in a dict, or else by its optimizer. `read` takes a user's own list."""
    given = runs.values() if isinstance(runs, Mapping) else runs if is_several(runs) else [runs]
    if not 0 < len(given) <= MOST_PANELS:
        raise ValueError(f"one figure shows 1 to {MOST_PANELS} runs, not {len(given)}: choose some")
    results = [_as_result(run, read) for run in given]
    names = [text(x) for x in runs] if isinstance(runs, Mapping) else [r.optimizer for r in results]
    if len({*taken, *names}) < len(taken) + len(names):
        names = [f"{name} ({i})" for i, name in enumerate(names, len(taken) + 1)]
    return dict(zip(names, results))


def own_run(params: list, losses: np.ndarray, loss_at: Any = None) -> Result:
    """What a user's own loop kept, as the Result that `minimize` would have given."""
    steps, last = np.arange(len(losses)), len(losses) - 1
    history = History(steps, steps, losses, np.array([]), np.array([]), params)
    return Result(None, losses[-1], last, "max_steps", "", history, last, "your run", "", loss_at)


def _as_result(run: Any, read: Callable[[list], Result]) -> Result:
    if isinstance(run, Model):
        if np.any(run.intercept_) or run.fit_intercept:
            return run.result_
        whole: Any = run.result_  # it reports b = 0, which is no direction to descend in
        free = [{key: p[key] for key in p if key != "b"} for p in whole.history.params]
        loss_at = whole.loss_at and (lambda params: whole.loss_at(whole.params | params))
        return replace(whole, history=replace(whole.history, params=free), loss_at=loss_at)
    if isinstance(run, Result):
        return run
    if not isinstance(run, list | tuple) and not len(getattr(run, "shape", ())) or not len(run):
        raise TypeError(
            "pass a Result from tg.minimize, a fitted model, a list with an entry for each step, "
            f"or a dict of them, not {run!r:.60}"
        )
    return read(list(run.to_numpy() if hasattr(run, "to_numpy") else run))
