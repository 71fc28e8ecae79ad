"""`fit`: choose the penalty, and descend on the model's objective."""

import copy
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..compiler.backends import SMALLEST_SPLIT
from ..compiler.cores import one_blas_thread
from ..errors import ConvergenceWarning, warn
from ..moments import robust_moments
from ..optim import CosineDecay
from ..options import check_count, check_flag, check_number
from ..training.descent import Memory, measured_rate
from ..training.settings import Settings
from ..training.verdict import Finding, status_of
from .data import SMALL_L2, Data, Rows
from .definition import Definition, Fit
from .task import Task


def fit(data: Data, settings: Settings, held_out: Rows | None) -> Fit:
    model, form, (X, y, weights, *_) = data.model, data.form, data.rows
    if form.is_classifier and (y == y[0]).all():
        raise ValueError("the rows that count are all of one class: give weight to at least two")
    held_out = held_out and held_out._replace(X=data.features.of(held_out.X))
    if model.l2 is None and not (model.l1 or settings.pull or form.loss == "squared error"):
        # Try the textbook's fit, by the surest means, to learn whether it exists.
        surest = Settings(seed=settings.seed, progress=settings.progress, backend=settings.backend)
        is_tall = X.shape[1] < len(X)  # or else it hardly ever does, so spend little
        plain = copy.copy(data)
        plain.model = plainly(model)
        task = Task(
            plain, replace(surest, max_steps=None if form.is_linear else 500), whiten=is_tall
        )
        run = task.descend(held_out, is_trial=True)
        # Some losses, such as the hinge, have a minimum even for separable classes.
        exists = status_of(run.finding) == "converged" and not task.is_separable(run.chosen.w, True)
        is_the_fit = exists and is_tall and settings == surest and model.precondition
        if is_the_fit or run.finding.kind == "interrupted":
            return task.fit_of(run)
        if not exists:
            data.chosen_l2 = SMALL_L2 * (data.robust or robust_moments(X, weights)).variance

    task = Task(data, settings)
    if not data.far_columns:
        return task.fit_of(task.descend(held_out))
    run = task.descend(held_out, _rate_without_outliers(data, settings))
    if is_short := status_of(run.finding) == "max_steps" and settings.gtol != 0:
        column, names = data.far_columns[0], data.features.labels
        run.finding = Finding("outlier", facts={"column": names[column] if names else column})
    found = task.fit_of(run)
    if is_short and settings.has_budget:  # which otherwise excuses an unfinished run
        warn(found.result.message, ConvergenceWarning)
    return found


def threads_for(rows: Rows, settings: Settings) -> AbstractContextManager[None]:
    """Our own threads read a tall table. Once woken for some small matrix, BLAS's would spin."""
    is_tall = rows.X.nbytes >= SMALLEST_SPLIT and len(rows.X) >= 4 * rows.X.shape[1]
    return one_blas_thread() if is_tall and settings.backend != "eager" else nullcontext()


def _rate_without_outliers(data: Data, settings: Settings) -> Memory | None:
    """A far-off row curves the loss sharply at the start, but not once it is on its own side."""
    if settings.optimizer.lr is not None:
        return None
    near, count = copy.copy(data), len(data.rows.y)
    rows = data.rows.some(np.arange(0, count, -(-count // 2_000)))
    near.rows = rows._replace(X=rows.X.clip(*data.limits))
    objective, batch = Task(near, settings).objective, settings.batch_for([data.rows.y])
    rate = measured_rate(objective, objective.first_point(), settings.optimizer, batch)[0]
    return Memory(rate=rate, decay=CosineDecay(1.0, settings.budget(-(-count // (batch or count)))))


def plainly(model: Definition) -> Definition:
    """A copy with the same objective, and no wishes about how to descend on it."""
    plain = copy.copy(model)
    vars(plain).update(precondition=True, optimizer=None, batch_size=None)
    return plain


def settings_of(model: Definition, **changes: Any) -> Settings:
    check_number("l1", model.l1)
    check_number("l2", 0 if model.l2 is None else model.l2)
    check_count("degree", model.degree, 0)
    check_flag("fit_intercept", model.fit_intercept)
    check_flag("precondition", model.precondition)
    if not model.degree and not model.fit_intercept:
        raise ValueError("degree=0 with fit_intercept=False leaves nothing to fit: change one")
    options = {field.name: getattr(model, field.name) for field in fields(Settings)}
    return Settings(**options | changes)
