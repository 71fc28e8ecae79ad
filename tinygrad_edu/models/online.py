"""Online learning: going on from the present fit, when the earlier rows are no longer at hand."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..moments import Moments
from ..optim import SGD
from ..training.descent import Memory
from ..training.history import Result
from ..training.rates import measured_rate
from ..training.settings import Settings
from .task import Rows, Task

if TYPE_CHECKING:
    from .model import Model, Params

BATCH = 16
MOST_COVARIED = 200  # columns. Whitening them at each call costs their number cubed


def keeps_covariance(model: Model, X: np.ndarray) -> bool:
    return model._is_least_squares and Task.is_built_in(model) and X.shape[1] <= MOST_COVARIED


def epoch(
    model: Model, settings: Settings, rows: Rows, these: Moments, is_new: bool
) -> tuple[Result, Moments, Memory]:
    """Learn from `rows`, whose moments are `these`. Also returns what the next call needs."""
    seen = these if is_new else model._seen.merged(these)
    params = None if is_new else model.result_.params
    if settings.optimizer is None:
        if seen.covariance is not None and model.precondition and not model.l1:
            # The earlier rows have no gradient at their own best fit, so the whole gradient is
            # that of the new rows times their share. Whitening makes a squared error a round
            # bowl, whose bottom is one step away. A touch more variance lets it do so even while
            # there are fewer rows than columns.
            sizes = seen.variance if model.fit_intercept else seen.variance + seen.mean**2
            padded = replace(seen, covariance=seen.covariance + np.diag(2e-8 * sizes))
            settings = replace(settings, optimizer=SGD(lr=these.weight / seen.weight))
            task = Task(model, settings, rows, padded, True, params)
            return task.run(None).result(), seen, Memory()
        settings = replace(settings, optimizer=SGD(), batch_size=BATCH)

    (X, y, weights), optimizer = rows, settings.optimizer
    heaviness = (these.weight / these.rows) / (seen.weight / seen.rows)
    if heaviness != 1:
        rows = X, y, heaviness * (np.ones(len(X)) if weights is None else weights)
    memory = Memory(optimizer=_kind_of(optimizer))
    if not is_new and model._memory and model._memory.optimizer == memory.optimizer:
        memory = replace(model._memory)
    if isinstance(settings.seed, int | np.integer):  # a new order at each call
        settings = replace(settings, seed=np.random.default_rng([int(settings.seed), memory.steps]))

    if optimizer.lr is None and not is_new and Task.can_precondition(model):
        params = _safer_start(model, rows, seen)
    task = Task(model, settings, rows, seen, False, params)
    if optimizer.lr is not None:
        memory.rate = None
        return task.run(None, memory).result(), seen, memory

    rate, batch = memory.rate, settings.batch_for(task.objective.data)
    if rate is None or seen.rows.bit_length() > model._seen.rows.bit_length():
        # Measured whenever the rows seen have doubled, and at the blank start too: a row that is
        # already fitted well may have no curvature, and suggest a rate that wrecks the fit.
        points = map(task.objective.at, (task.blank, task.layout.start))
        rate = min(measured_rate(task.objective, p, optimizer, batch)[0] for p in points)
    # The rate falls as 1 / sqrt(batches seen), so that their noise averages out.
    pace, first = model.typical_curvature**0.5 / 2, memory.steps
    age = 1 + pace * (seen.rows - these.rows) / (batch or these.rows)
    memory.rate = rate / age**0.5
    decay: Any = lambda steps: (1 + pace * (steps - first) / age) ** -0.5
    memory.decay = decay if batch else None
    result = task.run(None, memory).result()
    # The run lowers a rate that is too high for these rows, which says little about the next.
    return result, seen, replace(memory, rate=rate, decay=None)


def _kind_of(optimizer: Any) -> str:
    """Optimizers of one kind can go on from each other's state."""
    return f"{type(optimizer).__name__}/{len(optimizer.start(np.zeros(1)))}"


def _safer_start(model: Model, rows: Rows, seen: Moments) -> Params:
    """The present parameters, or tamer ones if those suit the new rows better.

    A column that has hardly varied can have a huge weight, which is absurd once it varies more.
    """
    params, before = model.result_.params, model._seen
    shrink = np.sqrt(before.variance / np.where(seen.variance > 0, seen.variance, 1))
    shrink = np.where((0 < shrink) & (shrink < 0.97), shrink, 1)
    if shrink.min(initial=1) == 1:
        return params
    w = (params["w"].T * shrink).T
    b = params["b"] + model.fit_intercept * before.mean @ (params["w"] - w)
    with np.errstate(all="ignore"):
        return min(params | {"w": w, "b": b}, params, key=lambda p: model._mean_loss(p, *rows))
