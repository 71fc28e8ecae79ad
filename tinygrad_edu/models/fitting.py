"""Handing a model to the training loop. It works on a copy, so a failure changes nothing."""

from __future__ import annotations

import copy
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..moments import Moments, moments, root_of
from ..options import check_count, check_flag, check_number
from ..preprocessing import polynomial_names, train_test_split
from ..tables import (
    as_array,
    as_column,
    as_table,
    as_weights,
    check_finite,
    check_lengths,
    check_same_order,
    is_on_disk,
)
from ..training.history import Result
from ..training.minimize import warn_if_unfinished
from ..training.settings import Settings
from . import online, powers
from .task import Rows, Task

if TYPE_CHECKING:
    from .model import Model

ONE_EPOCH = {"epochs": 1, "max_steps": None, "gtol": 0, "patience": None}


def fit(model: Model, X: Any, y: Any, sample_weight: Any) -> None:
    settings, draft = _settings(model), copy.copy(model)
    rows = _rows(draft, X, y, sample_weight, is_new=True)
    rows, held_out = _validation(draft, rows)
    whiten = Task.can_whiten(draft, rows[0])
    joint = _moments(draft, rows, sample_weight, pairs=whiten and rows[0].shape[1] <= len(rows[0]))

    task = Task(draft, settings, rows, joint.first(rows[0].shape[1]), whiten)
    run = task.run(held_out)
    result = task.judged(run.result())
    is_unpenalised = task.is_ours and not model.l1 and model.l2 == 0
    if is_unpenalised and result.status in ("converged", "max_steps", "stalled"):
        if reason := draft._lacks_optimum(run, result.params, rows):
            result.status, result.message = "stalled", f"stalled at step {result.steps}: {reason}"
    if sum(np.size(part) for key, part in result.params.items() if key not in task.fixed) <= 2:
        result.loss_at = task.user_loss

    draft._set_fit(result, joint, None)
    _adopt(model, draft, result)
    warn_if_unfinished(result, settings)


def partial_fit(model: Model, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
    settings, draft = _settings(model, **ONE_EPOCH), copy.copy(model)
    if settings.optimizer is not None and not settings.is_first_order:
        raise ValueError(
            f"{type(model.optimizer).__name__} would fit these rows alone and forget the earlier "
            "ones: leave out optimizer, use tg.optim.SGD or Adam, or call fit on all the rows"
        )
    is_new = not model.__sklearn_is_fitted__()
    if not is_new:
        for name, value in (("degree", model._degree), ("fit_intercept", model._has_intercept)):
            if getattr(model, name) != value:
                raise ValueError(f"{name} has changed since the last fit: call fit to start again")
        if classes is not None and set(classes) != set(getattr(model, "classes_", classes)):
            raise ValueError("classes differ from those of the first call: call fit to start again")
        is_ready = not model.l2 or model._joint.root is not None
        if model._origin is not None and not (is_ready and powers.can_centre(model)):
            raise ValueError(
                "this polynomial was fitted on centred powers, which do not suit the present "
                "penalty, optimizer or precondition: call fit to start again"
            )
    elif classes is None:
        classes = vars(model).get("_named_classes")
    if _weighs_nothing(sample_weight):  # nothing to learn, but a mistake is still a mistake
        table = as_table(X)[0] if is_new else model._table(X)
        check_lengths(len(table), as_array(y, "y"), "y")
        check_lengths(len(table), as_column(sample_weight, "sample_weight"), "sample_weight")
        if is_new:
            vars(model)["_named_classes"] = classes
        return
    rows = _rows(draft, X, y, sample_weight, is_new, classes)
    joint = these = _moments(draft, rows, sample_weight)
    if not is_new:  # only a least-squares model has the target's, and it may have stopped being one
        shared = min(len(model._joint.mean), len(these.mean))
        joint = model._joint.first(shared).merged(these.first(shared))
    if settings.optimizer is None and joint.root is not None:
        settings = _settings(model, patience=None)
        result, memory = online.refit(draft, settings, joint), None
    else:
        seen = joint.first(rows[0].shape[1])
        result, memory = online.epoch(draft, settings, rows, these.weight, seen)
    draft._set_fit(result, joint, memory)
    _adopt(model, draft, result)
    warn_if_unfinished(result, settings)


def _weighs_nothing(sample_weight: Any) -> bool:
    is_column = sample_weight is not None and not np.isscalar(sample_weight)
    return is_column and not as_column(sample_weight, "sample_weight").any()


def _moments(model: Model, rows: Rows, sample_weight: Any, pairs: bool = False) -> Moments:
    """Of the features, and of the target too if the model is a least-squares one."""
    X, y, weights = rows
    pairs = pairs or (model.optimizer is None and online.can_summarise(model, X))
    target = y if model._is_least_squares() else None
    found = moments(X, weights, _feature_names(model), pairs, target)
    if pairs and online.can_summarise(model, X):
        found.root = root_of(found, X, weights, y)
    if sample_weight is None:
        return found
    # A weight must mean the same in every call, so note the size that `as_weights` took away.
    mean = as_column(np.asarray(sample_weight).reshape(-1), "sample_weight").mean()
    return dataclasses.replace(found, weight=found.rows * float(mean))


def _settings(model: Model, **changes: Any) -> Settings:
    check_number("l1", model.l1)
    if model.l2 is not None:
        check_number("l2", model.l2)
    check_count("degree", model.degree, 0)
    check_flag("fit_intercept", model.fit_intercept)
    check_flag("precondition", model.precondition)
    if not model.degree and not model.fit_intercept:
        raise ValueError("degree=0 with fit_intercept=False leaves nothing to fit: change one")
    options = {field.name: getattr(model, field.name) for field in dataclasses.fields(Settings)}
    return Settings(**options | changes)


def _rows(
    model: Model, X: Any, y: Any, sample_weight: Any, is_new: bool, classes: Any = None
) -> Rows:
    """The features, targets and weights, checked against each other and any earlier fit."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None: "
            "call fit(X, y)"
        )
    check_same_order(X, y, sample_weight=sample_weight)
    if is_new:
        table, names = as_table(X)
        model._learn_layout(table, names, y, classes)
    else:
        table = model._table(X)
    targets, weights = model._targets(y), as_weights(sample_weight, len(table))
    check_lengths(len(table), targets, "y")
    if model.degree != 1:
        check_finite(table, "X", model._names)
    if is_new and powers.can_centre(model):
        model._origin = powers.origin_of(table, weights, model.degree)
    return model._features(table), targets, weights


def _validation(model: Model, rows: Rows) -> tuple[Rows, Rows | None]:
    """The rows to train on, and those to watch."""
    validation = model.validation
    if validation is None:
        return rows, None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        try:
            held_out = _rows(model, *validation, None, is_new=False)  # type: ignore[call-arg, misc]
            check_finite(held_out[0], "X", _feature_names(model))
        except (ValueError, TypeError) as error:
            raise type(error)(f"in validation: {error}") from None
        return rows, held_out
    X, y, weights = rows
    if not isinstance(validation, float | np.floating) or not 0 < validation <= 1 - 1 / len(X):
        raise ValueError(
            f"validation must be a pair (X, y), or a fraction such as 0.2 that leaves some of the "
            f"{len(X):,} rows to train on"
        )
    if is_on_disk(X):
        raise ValueError(
            "holding out a fraction would copy this memory-mapped X: fit on X[:n], and pass "
            "validation=(X[n:], y[n:])"
        )
    check_finite(X, "X", _feature_names(model))
    parts = train_test_split(np.arange(len(X)), test_size=float(validation), seed=model.seed)
    some = lambda i: (X[i], y[i], None if weights is None else as_weights(weights[i], len(i)))
    return some(parts[0]), some(parts[1])


def _feature_names(model: Model) -> Any:
    if model._degree == 1:
        return model._names
    return polynomial_names(column_names(model), model._degree)


def column_names(model: Model) -> list[str]:
    if model._names:
        return [f"x{n}" if isinstance(n, int | np.integer) else str(n) for n in model._names]
    return [f"x{j}" for j in range(model.n_features_in_)] if model.n_features_in_ > 1 else ["x"]


def _adopt(model: Model, draft: Model, result: Result) -> None:
    if result.status == "diverged":
        raise RuntimeError(f"{type(model).__name__} was not fitted: it {result.message}")
    vars(model).update(vars(draft))
    if result.status == "interrupted":  # inside a search, nobody would look at `result_`
        warn(f"the fit was {result.message}, and is unfinished", ConvergenceWarning)
