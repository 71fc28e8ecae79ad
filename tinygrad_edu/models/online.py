"""Online learning: going on from the present fit, when the earlier rows are no longer at hand."""

import math
from dataclasses import replace

import numpy as np

from ..core import Array
from ..optim import SGD
from ..training.descent import Memory, measured_rate
from ..training.settings import Settings
from .data import Data, can_centre
from .definition import Definition, Fit, Params, form_of, objective
from .fitting import settings_of
from .task import Task

ONE_EPOCH = {"epochs": 1, "max_steps": None, "gtol": 0, "patience": None}
BATCH = 16
FEWEST_STEPS = 8  # in a call, for the batches to grow


def check_can_go_on(model: Definition, earlier: Fit | None) -> None:
    if model.optimizer is not None and not settings_of(model).is_first_order:
        raise ValueError(
            f"{type(model.optimizer).__name__} would fit these rows alone and forget the earlier "
            "ones: leave out optimizer, use tg.optim.SGD or Adam, or call fit on all the rows"
        )
    if earlier is None:
        return
    features = earlier.features
    for name, value in (("degree", features.degree), ("fit_intercept", earlier.has_intercept)):
        if getattr(model, name) != value:
            raise ValueError(f"{name} has changed since the last fit: call fit to start again")
    is_ready = not model.l2 or earlier.moments.root is not None
    if features.origin is not None and not (
        is_ready and can_centre(model, form_of(model), features.columns)
    ):
        raise ValueError(
            "this polynomial was fitted on centred powers, which do not suit the present "
            "penalty, optimizer or precondition: call fit to start again"
        )


def partial_fit(data: Data, settings: Settings) -> Fit:
    model, earlier = data.model, data.earlier
    if settings.optimizer is not None or data.moments.root is None:
        return _epoch(data, settings)
    # Least squares can find the best fit to all the rows so far.
    task = Task(
        data, settings_of(model, patience=None), earlier.params if earlier and model.l1 else None
    )
    return task.fit_of(task.descend())


def _epoch(data: Data, settings: Settings) -> Fit:
    """One pass over the new rows, which are already counted in the moments."""
    model, earlier, rows, seen = data.model, data.earlier, data.rows, data.moments
    count, growth = len(rows.y), 1
    pace = data.typical_curvature**0.5 / 2
    if settings.optimizer is None:
        # Twice the rows at twice the rate go as far with as little noise, in half the steps. So
        # batches grow as the rate for small ones would have fallen, which keeps the steps stable.
        most = min((1 + pace * (seen.rows - count) / BATCH) ** 0.5, count / BATCH / FEWEST_STEPS)
        growth = 2 ** int(math.log2(max(most, 1)))
        settings = replace(settings, optimizer=SGD(), batch_size=BATCH * growth)
    optimizer = settings.optimizer
    if (heaviness := rows.mean_weight / (seen.weight / seen.rows)) != 1:
        weights = heaviness * (np.ones(count) if rows.weights is None else rows.weights)
        data.rows = rows._replace(weights=weights)
    # Optimizers of one kind can go on from each other's state.
    memory = Memory(optimizer=f"{type(optimizer).__name__}/{len(optimizer.start(np.zeros(1)))}")
    if earlier and earlier.memory and earlier.memory.optimizer == memory.optimizer:
        memory = replace(earlier.memory)
    if isinstance(settings.seed, int | np.integer):  # a new order at each call
        settings = replace(settings, seed=np.random.default_rng([int(settings.seed), memory.steps]))

    resume = earlier.params if earlier else None
    if earlier and optimizer.lr is None and model._is_preconditioned:
        resume = _safer_start(model, earlier, data)
    task = Task(data, settings, resume, whiten=False)
    if optimizer.lr is not None:
        memory.rate = None
        return task.fit_of(task.descend(memory=memory), memory)

    rate, size = memory.rate, settings.batch_for(task.objective.data)
    batch = size and size // growth
    if rate is None or not earlier or seen.rows.bit_length() > earlier.moments.rows.bit_length():
        # Measured whenever the rows seen have doubled, and at the blank start: a row that is
        # already fitted well may have no curvature, and suggest a rate that wrecks the fit.
        # Only SGD's rate is limited by the curvature here as well.
        places = [task.blank, task.layout.start] if isinstance(optimizer, SGD) else [task.blank]
        points = map(task.objective.at, places)
        rate = min(measured_rate(task.objective, p, optimizer, batch)[0] for p in points)
    # The rate falls as 1 / sqrt(batches seen), so that their noise averages out.
    age, first = 1 + pace * (seen.rows - count) / (batch or count), memory.steps

    def decay(steps: Array) -> Array:
        # Counted in small batches, of which the last step may hold fewer than the others.
        done = np.maximum(steps - first, 0) * growth
        return np.clip(count / (batch or count) - done, 1, growth) * (age + pace * done) ** -0.5

    memory.rate, memory.decay = (rate, decay) if batch else (rate / age**0.5, None)
    run = task.descend(memory=memory)
    # The run lowers a rate that is too high for these rows, which says little about the next.
    return task.fit_of(run, replace(memory, rate=rate, decay=None))


def _safer_start(model: Definition, earlier: Fit, data: Data) -> Params:
    """The present parameters, or smaller ones if those suit the new rows better.

    A column that has hardly varied can have a huge weight, which is absurd once it varies more.
    """
    params, count = earlier.params, len(earlier.params["w"])
    before, now = earlier.moments.variance[:count], data.moments.variance[:count]
    shrink = np.sqrt(before / np.where(now > 0, now, 1))
    shrink = np.where((0 < shrink) & (shrink < 0.97), shrink, 1)
    if shrink.min(initial=1) == 1:
        return params
    w = (params["w"].T * shrink).T
    b = params["b"] + model.fit_intercept * earlier.moments.mean[:count] @ (params["w"] - w)
    with np.errstate(all="ignore"):
        loss = lambda params: objective(model, params, *data.rows[:3], None)
        return min(params | {"w": w, "b": b}, params, key=loss)
