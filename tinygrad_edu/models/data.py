"""What a model is to learn from: the features of its rows, and their moments."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..moments import (
    MOST_SUMMARISED,
    Moments,
    looks_uncorrelated,
    median,
    moments,
    robust_moments,
    root_of,
    typical,
)
from ..optim.optimizer import Optimizer
from ..tables import as_weights, is_on_disk
from .definition import Definition, Fit, Form, form_of
from .features import Features
from .outliers import columns_outside, usual_range

SMALL_L2 = 1e-4  # for separable classes, on the weights that standardised columns would have
MOST_WHITENED = 2_000  # past this many rows and columns, whitening costs more than it saves


class Rows(NamedTuple):
    X: np.ndarray  # the columns, or the features less `taken`
    y: np.ndarray
    weights: np.ndarray | None = None  # with a mean of 1
    mean_weight: float = 1.0  # which they had before that
    taken: np.ndarray | float = 0.0

    def some(self, chosen: np.ndarray) -> "Rows":
        if self.weights is None:
            return Rows(self.X[chosen], self.y[chosen])
        weights = self.weights[chosen]
        mean = self.mean_weight * weights.mean()
        return Rows(self.X[chosen], self.y[chosen], as_weights(weights, len(weights)), mean)

    def counted(self) -> "Rows":
        """Without rows of weight 0, whose values could still spoil a sum or a starting point."""
        if self.weights is None or self.weights.all():
            return self
        if is_on_disk(self.X):  # which is too large to copy
            return self._replace(y=np.where(self.weights, self.y, self.y[self.weights.argmax()]))
        return self.some(np.flatnonzero(self.weights))


@dataclass(eq=False)
class Data:
    """Made from the user's columns. With `is_online`, it counts in the `earlier` fit's moments."""

    model: Definition
    features: Features
    rows: Rows
    is_online: bool = False
    earlier: Fit | None = None

    def __post_init__(self) -> None:
        model, earlier, rows = self.model, self.earlier, self.rows.counted()
        self.form = form_of(model)
        if not earlier and can_centre(model, self.form, self.features.columns):
            self.features = replace(self.features, origin=self._origin(rows))
        self.rows = rows = rows._replace(X=self.features.of(rows.X))
        self.chosen_l2 = earlier.chosen_l2 if earlier and model.l2 is None else None
        # A penalised log-loss has one optimum, so there whitening is only for speed.
        is_optional = "log-loss" in self.form.loss and model.l2 and model.optimizer is None
        is_optional = is_optional and model.fit_intercept and self.can_whiten and not self.is_online
        self.is_uncorrelated = bool(is_optional and looks_uncorrelated(rows.X))
        self.moments = self._moments()
        seen = earlier.moments if earlier and self.is_online else None
        self.far_columns: list[int] = []
        is_stepping = self.is_online or model.batch_size or isinstance(model.optimizer, Optimizer)
        if is_stepping and self.form.is_classifier and model._is_preconditioned:
            self.limits, seen = usual_range(rows.X, seen and seen.first(rows.X.shape[1]))
            # No value of n lies over √n deviations from their mean, which often spares a reading.
            most = np.sqrt(len(rows.X) * self.moments.variance)
            ends = self.moments.mean + np.array([-most, most])
            if rows.weights is not None or columns_outside(ends, self.limits):
                self.far_columns = columns_outside(rows.X, self.limits)
            if earlier and seen and self.chosen_l2 is not None:  # an outlier may have set that too
                is_mended = seen.variance < earlier.moments.variance[: len(seen.mean)]
                self.chosen_l2 = np.where(is_mended, SMALL_L2 * seen.variance, self.chosen_l2)
        if self.far_columns and self.is_online:  # one pass could not undo such a row's kick
            self.rows = rows._replace(X=rows.X.clip(*self.limits))
            self.moments = self._moments()
        if seen:
            # Only least squares has the target's moments, and a model may have stopped being that.
            shared = min(len(seen.mean), len(self.moments.mean))
            self.moments = seen.first(shared).merged(self.moments.first(shared))

        # A classifier soon stops caring about a far-off row, so such a row must not set the units.
        self.robust: Moments | None = None
        if self.form.is_classifier and not self.is_online and len(rows.X) > rows.X.shape[1]:
            distance = typical(rows.X, None, 128)[1]
            is_stretched = (0 < distance) & (1e3 * distance < self.moments.variance**0.5)
            if self.far_columns or is_stretched.any():
                self.robust = robust_moments(rows.X, rows.weights)

        # A squared error depends only on means and covariances. So pairs of rows on either side of
        # the mean, one for each row of the covariance's root, can stand in for all the rows so far.
        root, mean = self.moments.root, self.moments.mean
        if root is not None and not (model.batch_size or (self.is_online and model.optimizer)):
            table = np.vstack([root, -root]) * len(root) ** 0.5
            self.rows = Rows(table[:, :-1], table[:, -1] + mean[-1], taken=mean[:-1])

    @property
    def can_whiten(self) -> bool:
        model, X = self.model, self.rows.X
        # L1 needs its axes as they are, and a mini-batch should not cost a matrix product.
        if model.l1 or model.batch_size or not (model._is_preconditioned and self.form.is_linear):
            return False
        if is_on_disk(X):  # whitening holds several square matrices, or all of a wide table
            return 0 < X.shape[1] <= MOST_WHITENED / 2
        return 0 < min(X.shape) <= MOST_WHITENED

    @property
    def typical_curvature(self) -> float:
        """Roughly how curved the loss of a row is at a good fit. It tunes only the speed."""
        if not self.form.is_classifier:
            return 1.0
        return 0.02 if self.model.is_binary else 0.003  # type: ignore[attr-defined]

    def _origin(self, rows: Rows) -> np.ndarray | None:
        """The median, unless its powers are too large to report, or it does more harm than good."""
        origin = median(rows.X, rows.weights).astype(float)
        # With too few rows many curves fit, and the one with the shortest plain weights is wanted.
        is_few = len(rows.X) <= len(self.features.terms) and not self.is_online
        if is_few and (np.abs(origin) <= np.ptp(rows.X, axis=0)).all():
            return None
        return origin if np.abs(origin).max() < 1e140 ** (1 / self.model.degree) else None

    def _moments(self) -> Moments:
        """For least squares they are of the target too, with a root if that pays."""
        model, (X, y, weights, mean_weight, _) = self.model, self.rows
        is_squares, (count, width) = self.form.loss == "squared error", X.shape
        pairs = not (self.is_online or self.is_uncorrelated) and width <= min(count, MOST_WHITENED)
        pairs = pairs and (
            self.can_whiten or bool(is_squares and model.l1 and not model.batch_size)
        )
        is_narrow = width <= MOST_SUMMARISED and model.optimizer is None  # for `partial_fit`
        has_root = is_squares and (is_narrow or (pairs and 2 * width <= count))
        found = moments(
            X, weights, self.features.labels, pairs or has_root, y if is_squares else None
        )
        root = root_of(found, X, weights, y) if has_root else None
        # A weight must mean the same in every call, so note the size that was taken away from them.
        return replace(found, root=root, weight=count * mean_weight)


def can_centre(model: Definition, form: Form, columns: int) -> bool:
    """A penalty is on the weights of the plain powers. Only `ridge_whitening` carries one over."""
    if model.degree < 2 or model.l1 or not model.fit_intercept:
        return False
    if model.l2:
        is_small = math.comb(columns + model.degree, model.degree) <= MOST_SUMMARISED + 1
        if model.optimizer or model.batch_size or form.loss != "squared error" or not is_small:
            return False
    return model._is_preconditioned and form.is_linear
