"""`fit`: choose the penalty and the variables, and descend on the model's objective."""

import copy
import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from ..moments import MOST_SUMMARISED, Moments, moments, root_of, row_blocks
from ..options import check_count, check_flag, check_number
from ..training.settings import Settings
from ..training.verdict import status_of
from .definition import Definition, Fit, Form
from .features import Features, median
from .precondition import MOST_WHITENED
from .task import Data, Rows, Task, can_whiten

SMALL_L2 = 1e-4  # for separable classes, on the weights that standardised columns would have


def fit(
    model: Definition,
    form: Form,
    settings: Settings,
    features: Features,
    rows: Rows,
    held_out: Rows | None,
) -> Fit:
    features = centred(model, form, features, rows := rows.counted())
    rows, held_out = rows.expanded(features), held_out and held_out.expanded(features)
    data = data_of(model, form, features, rows)
    is_penalised = model.l1 or model.l2 is not None or settings.pull
    if not is_penalised and form.loss != "squared error":
        # Try the textbook's fit, by the surest means, to learn whether it exists.
        surest = Settings(seed=settings.seed, progress=settings.progress, backend=settings.backend)
        is_tall = rows.X.shape[1] < len(rows.X)  # or else it hardly ever does, so spend little
        trial = replace(surest, max_steps=None if form.is_linear else 500)
        task = Task(plainly(model), form, trial, data, may_whiten=is_tall)
        run = task.descend(held_out)
        exists = status_of(run.finding) == "converged"
        exists = exists and not (form.is_classifier and task.is_separated(run.chosen.w))
        is_the_fit = exists and is_tall and settings == surest and model.precondition
        if is_the_fit or run.finding.kind == "interrupted":
            return task.fit_of(run)
        if not exists:
            variance = (data.typical or robust_moments(rows)).variance
            data = data._replace(chosen_l2=SMALL_L2 * variance)

    task = Task(model, form, settings, data)
    return task.fit_of(task.descend(held_out))


def plainly(model: Definition) -> Definition:
    """A copy with the same objective, and no wishes about how to descend on it."""
    plain = copy.copy(model)
    vars(plain).update(precondition=True, optimizer=None, batch_size=None)
    return plain


def data_of(model: Definition, form: Form, features: Features, rows: Rows) -> Data:
    seen = moments_of(model, form, features, rows, can_whiten(model, form, rows.X))
    if seen.root is not None and not model.batch_size:
        return Data(features, stand_ins(seen), seen)
    # A classifier soon stops caring about a far-off row, so such a row must not set the units.
    is_skewed = form.is_classifier and _has_far_rows(rows.X, seen)
    return Data(features, rows, seen, typical=robust_moments(rows) if is_skewed else None)


def settings_of(model: Definition, **changes: Any) -> Settings:
    check_number("l1", model.l1)
    check_number("l2", 0 if model.l2 is None else model.l2)
    check_count("degree", model.degree, 0)
    check_flag("fit_intercept", model.fit_intercept)
    check_flag("precondition", model.precondition)
    if not model.degree and not model.fit_intercept:
        raise ValueError("degree=0 with fit_intercept=False leaves nothing to fit: change one")
    return Settings(
        **{field.name: getattr(model, field.name) for field in fields(Settings)} | changes
    )


def centred(model: Definition, form: Form, features: Features, rows: Rows) -> Features:
    """With powers measured from the median, unless its own would be too large to report."""
    if can_centre(model, form, features.columns):
        origin = median(rows.X, rows.weights).astype(float)
        if np.abs(origin).max() < 1e140 ** (1 / model.degree):
            return replace(features, origin=origin)
    return features


def can_centre(model: Definition, form: Form, columns: int) -> bool:
    """A penalty is on the weights of the plain powers. Only `ridge_whitening` carries one over."""
    if model.degree < 2 or model.l1 or not model.fit_intercept:
        return False
    if model.l2:
        is_small = math.comb(columns + model.degree, model.degree) <= MOST_SUMMARISED + 1
        if model.optimizer or model.batch_size or form.loss != "squared error" or not is_small:
            return False
    return model._is_preconditioned and form.is_linear


def moments_of(
    model: Definition, form: Form, features: Features, rows: Rows, pairs: bool
) -> Moments:
    """Of the features. For least squares they are of the target too, with a root if that pays."""
    X, y, weights, mean_weight, _ = rows
    is_squares, (count, width) = form.loss == "squared error", X.shape
    # `partial_fit` will want the root of a narrow table, and a tall one is fitted from its root.
    is_tall = pairs or bool(model.l1 and not model.batch_size)
    is_tall = is_tall and width <= min(count / 2, MOST_WHITENED)
    has_root = is_squares and (is_tall or (width <= MOST_SUMMARISED and model.optimizer is None))
    pairs = has_root or (pairs and width <= min(count, MOST_WHITENED))
    found = moments(X, weights, features.labels, pairs, y if is_squares else None)
    root = root_of(found, X, weights, y) if has_root else None
    # A weight must mean the same in every call, so note the size that was taken away from them.
    return replace(found, root=root, weight=count * mean_weight)


def stand_ins(joint: Moments) -> Rows:
    """A few rows with these means and covariances, which are all that a squared error depends on.

    They are pairs on either side of the mean, one for each row of the covariance's root.
    """
    assert joint.root is not None
    table = np.vstack([joint.root, -joint.root]) * len(joint.root) ** 0.5
    return Rows(table[:, :-1], table[:, -1] + joint.mean[-1], taken=joint.mean[:-1])


def _has_far_rows(X: np.ndarray, seen: Moments) -> bool:
    """Whether the middle half of some column is far narrower than its standard deviation."""
    sample = np.sort(X[:: -(-len(X) // 32)], axis=0).astype(float)
    middle = sample[len(sample) * 3 // 4] - sample[len(sample) // 4]
    return bool(((0 < middle) & (middle < seen.variance**0.5 / 1e3)).any()) and len(X) > X.shape[1]


def robust_moments(rows: Rows) -> Moments:
    """With no value counted as more than ten typical distances from the median of its column.

    So a change of units changes nothing, and nor does the size of a few extreme values.
    """
    X, weights, found = rows.X, rows.weights, []
    some = slice(None, None, -(-len(X) // 5_000))  # enough rows to say what is typical
    for columns in row_blocks(X.shape[1], len(X[some]), least=16):
        sample, shares = X[some, columns].astype(float), None if weights is None else weights[some]
        middle = median(sample, shares)
        distances = np.abs(sample - middle)
        typical = median(distances, (distances > 0) * (1 if shares is None else shares[:, None]))
        most = np.where(typical > 0, 10 * typical, np.inf)
        part = moments(np.clip(X[:, columns] - middle, -most, most), weights)
        found.append([middle + part.mean, part.variance])
    mean, variance = np.hstack([np.zeros((2, 0)), *found])
    return Moments(len(X), len(X), mean, 0 * mean, variance)
