"""Online learning: going on from the present fit, when the earlier rows are no longer at hand."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..moments import MOST_SUMMARISED, Moments
from ..optim import SGD
from ..training.descent import Memory
from ..training.history import Result
from ..training.rates import measured_rate
from ..training.settings import Settings
from .task import Rows, Task

if TYPE_CHECKING:
    from .model import Model, Params

BATCH = 16


def can_summarise(model: Model, X: np.ndarray) -> bool:
    return model._is_least_squares() and X.shape[1] <= MOST_SUMMARISED


def refit(model: Model, settings: Settings, joint: Moments) -> Result:
    """The best fit to all the rows so far, from the moments of their features and target."""
    X, y = _stand_ins(joint)
    whiten = Task.can_whiten(model, X)
    resume = model._params if model.l1 and model.__sklearn_is_fitted__() else None
    task = Task(model, settings, (X, y, None), joint.first(X.shape[1]), whiten, resume)
    return task.judged(task.run(None).result())


def _stand_ins(joint: Moments) -> tuple[np.ndarray, np.ndarray]:
    """A few rows with these means and covariances, which are all that a squared error depends on.

    They are pairs on either side of the mean, one for each row of the covariance's root.
    """
    assert joint.root is not None
    table = joint.root * len(joint.root) ** 0.5
    table = joint.mean + np.vstack([table, -table])
    return table[:, :-1], table[:, -1]


def epoch(
    model: Model, settings: Settings, rows: Rows, weight: float, seen: Moments
) -> tuple[Result, Memory]:
    """One pass over `rows`, which have this `weight` in all and are counted in `seen`."""
    is_new = not model.__sklearn_is_fitted__()
    params = None if is_new else model._params
    if settings.optimizer is None:
        settings = replace(settings, optimizer=SGD(), batch_size=BATCH)
    (X, y, weights), optimizer = rows, settings.optimizer
    heaviness = (weight / len(X)) / (seen.weight / seen.rows)
    if heaviness != 1:
        rows = X, y, heaviness * (np.ones(len(X)) if weights is None else weights)
    memory = Memory(optimizer=_kind_of(optimizer))
    if not is_new and model._memory and model._memory.optimizer == memory.optimizer:
        memory = replace(model._memory)
    if isinstance(settings.seed, int | np.integer):  # a new order at each call
        settings = replace(settings, seed=np.random.default_rng([int(settings.seed), memory.steps]))

    if optimizer.lr is None and not is_new and model._can_precondition():
        params = _safer_start(model, rows, seen)
    task = Task(model, settings, rows, seen, False, params)
    if optimizer.lr is not None:
        memory.rate = None
        result = task.judged(task.run(None, memory).result())
        if result.status == "diverged" and result.steps and len(X) <= BATCH:
            # A sound rate can overshoot on a few outlying rows. A runaway soon passes this mark.
            if result.loss < 1e3 * task.objective.value(0 * task.blank):
                result.status, result.message = "max_steps", "overshot on these rows"
        return result, memory

    rate, batch = memory.rate, settings.batch_for(task.objective.data)
    if rate is None or seen.rows.bit_length() > model._seen.rows.bit_length():
        # Measured whenever the rows seen have doubled, and at the blank start: a row that is
        # already fitted well may have no curvature, and suggest a rate that wrecks the fit.
        # Only SGD's rate is limited by the curvature here as well.
        places = [task.blank, task.layout.start] if isinstance(optimizer, SGD) else [task.blank]
        points = map(task.objective.at, places)
        rate = min(measured_rate(task.objective, p, optimizer, batch)[0] for p in points)
    # The rate falls as 1 / sqrt(batches seen), so that their noise averages out.
    pace, first = model.typical_curvature**0.5 / 2, memory.steps
    age = 1 + pace * (seen.rows - len(X)) / (batch or len(X))
    memory.rate = rate / age**0.5
    decay: Any = lambda steps: (1 + pace * (steps - first) / age) ** -0.5
    memory.decay = decay if batch else None
    result = task.judged(task.run(None, memory).result())
    # The run lowers a rate that is too high for these rows, which says little about the next.
    return result, replace(memory, rate=rate, decay=None)


def _kind_of(optimizer: Any) -> str:
    """Optimizers of one kind can go on from each other's state."""
    return f"{type(optimizer).__name__}/{len(optimizer.start(np.zeros(1)))}"


def _safer_start(model: Model, rows: Rows, seen: Moments) -> Params:
    """The present parameters, or tamer ones if those suit the new rows better.

    A column that has hardly varied can have a huge weight, which is absurd once it varies more.
    """
    params, before = model._params, model._seen
    shrink = np.sqrt(before.variance / np.where(seen.variance > 0, seen.variance, 1))
    shrink = np.where((0 < shrink) & (shrink < 0.97), shrink, 1)
    if shrink.min(initial=1) == 1:
        return params
    w = (params["w"].T * shrink).T
    b = params["b"] + model.fit_intercept * before.mean @ (params["w"] - w)
    with np.errstate(all="ignore"):
        return min(params | {"w": w, "b": b}, params, key=lambda p: model._mean_loss(p, *rows))
