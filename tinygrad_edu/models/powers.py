"""Polynomials on columns that lie far from zero.

Between 1990 and 2020, x⁵ and x⁶ are so alike that float64 loses what tells them apart. Powers of
x - 2005 are not, and with an intercept they make the very same curves. So a model fits and
predicts with those, and multiplies out the brackets only to report its weights.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ..moments import MOST_SUMMARISED, SAME, Moments, moments, triangle
from ..optim.problem import EPSILON
from ..preprocessing import polynomial_features, polynomial_terms
from .precondition import Variables

if TYPE_CHECKING:
    from .model import Model, Params
    from .task import Task


def can_centre(model: Model) -> bool:
    """A penalty is on the weights of the plain powers. Only `ridge_whitening` carries one over."""
    if model.degree < 2 or model.l1 or model.l2 is None or not model.fit_intercept:
        return False
    if model.l2:
        features = math.comb(model.n_features_in_ + model.degree, model.degree) - 1
        is_default = model.optimizer is None and model.batch_size is None
        if not (is_default and model._is_least_squares() and features <= MOST_SUMMARISED):
            return False
    return model._can_precondition() and model._inherits("scores")


def origin_of(table: np.ndarray, weights: Any, degree: int) -> np.ndarray | None:
    """The middle value of each column, or None if its powers would be too large to report."""
    counted = table if weights is None else table[weights > 0]
    origin = np.quantile(counted, 0.5, axis=0, method="lower").astype(float)
    return origin if np.abs(origin).max() < 1e140 ** (1 / degree) else None


def centred(table: np.ndarray, origin: np.ndarray) -> np.ndarray:
    offsets = table - origin
    offsets[np.abs(offsets) < SAME * np.abs(origin)] = 0
    return offsets


def coarseness(origin: np.ndarray, variance: np.ndarray, degree: int) -> np.ndarray:
    """For each centred feature, its rounding error as a multiple of what its size suggests.

    x - origin is small, but is known no better than x was.
    """
    spreads = np.sqrt(variance[: len(origin)])
    each = (1 + np.abs(origin) / np.where(spreads > 0, spreads, np.inf)).tolist()
    return np.array([max(each[j] for j in term) for term in polynomial_terms(len(each), degree)])


def multiplied_out(entries: list[Params], origin: np.ndarray, degree: int) -> list[Params]:
    """Parameters for powers of x - origin, turned into those for powers of x."""
    if "plain_w" in entries[0]:  # from `ridge_whitening`, and free of the cancellation below
        at_origin = polynomial_features(origin[None], degree)[0]
        return [{"w": e["plain_w"], "b": e["b"] - at_origin @ e["plain_w"]} for e in entries]
    place = {term: i for i, term in enumerate([(), *polynomial_terms(len(origin), degree)])}
    lowered = defaultdict(list)  # by column and power: each term, and it with one power less
    for term, i in place.items():
        for column, power in Counter(term).items():
            at = term.index(column)
            lowered[column, power].append((i, place[term[:at] + term[at + 1 :]]))
    pairs = {key: np.transpose(found) for key, found in lowered.items()}

    weights = np.array([np.concatenate([[entry["b"]], entry["w"]]) for entry in entries])
    for column, shift in enumerate(origin):  # Horner's rule, once for each power
        for lowest in range(degree):
            for power in range(degree, lowest, -1):
                higher, lower = pairs[column, power]
                weights[:, lower] -= shift * weights[:, higher]
    return [entry | {"w": row[1:], "b": row[0]} for entry, row in zip(entries, weights)]


def ridge_whitening(model: Model, seen: Moments, coarse: np.ndarray) -> Variables:
    """Variables that make least squares on centred powers round, with its L2 on the plain ones."""
    assert seen.root is not None and model._origin is not None and model.l2
    count, ridge = len(seen.mean), math.sqrt(2 * model.l2)
    units = multiplied_out([{"w": w, "b": 0.0} for w in np.eye(count)], model._origin, model.degree)
    to_plain = np.transpose([unit["w"] for unit in units])
    spreads = np.sqrt(np.where(seen.variance > 0, seen.variance, 1))
    # The objective's curvature is matrixᵀ·matrix: some rows for the penalty, and some for the data.
    matrix = np.vstack([ridge * to_plain, seen.root]) / spreads
    noise = EPSILON * (100 + (coarse * np.hypot(1, seen.mean / spreads)).max())

    # Its entries can differ in size by 1e50. Gaussian elimination that always takes the largest one
    # left splits it into lower @ upper, where `lower` is tame, and loses none of the small ones.
    lower, upper, pivots = [], [], []
    while (sizes := np.abs(matrix)).max() > noise:
        row, column = np.unravel_index(sizes.argmax(), sizes.shape)
        lower.append(matrix[:, column] / matrix[row, column])
        upper.append(matrix[row])
        pivots.append(column)
        matrix = matrix - np.outer(lower[-1], upper[-1])
        matrix[:, column] = 0
    if not pivots:
        return Variables(seen.mean, np.zeros((count, 1)), plain=np.zeros((count, 1)))
    orthonormal, rest = np.linalg.qr(np.transpose(lower))
    T = np.zeros((count, len(pivots)))
    T[pivots] = np.linalg.solve(np.array(upper)[:, pivots], np.linalg.inv(rest))
    T /= spreads[:, None]
    # A weight that the penalty holds down is a difference of huge terms. The penalty's row has it.
    is_held = (ridge * np.abs(to_plain) @ np.abs(T)).max(axis=1, keepdims=True) > 1
    plain = np.where(is_held, orthonormal[:count] / ridge, to_plain @ T)
    return Variables(seen.mean, T, plain=plain)


def blurred_column(task: Task) -> int | None:
    """A column whose powers rounding has run together, so that no minimum can be confirmed.

    Powers also coincide when a column has few values, which does no harm. Then the lengths of
    their independent directions drop at once to nothing. Here they dwindle.
    """
    model, (X, y, weights), seen = task.model, task.rows, task.seen
    places = defaultdict(list)
    for i, term in enumerate(polynomial_terms(model.n_features_in_, model.degree)):
        if term[0] == term[-1] and seen.variance[i]:
            places[term[0]].append(i)
    # A direction that the penalty rules out is no loss.
    held = np.hypot(np.sqrt(2 * task.l2), model.l1 / (y.std() or 1))
    for column, own in places.items():
        powers = X[:, own]
        root = triangle(powers, weights, moments(powers, weights).mean * model.fit_intercept)
        root = np.vstack([root, np.diag(held[own])])
        lengths = np.linalg.svd(root / np.linalg.norm(root, axis=0), compute_uv=False)
        lengths = lengths[: seen.rows - model.fit_intercept]
        sizes = np.sqrt(1 + seen.mean[own] ** 2 / seen.variance[own]) * task.coarseness[own]
        real = lengths > 1e-15 * (sizes.max() + 10)
        # Without whitening, descent goes by curvatures, which are these lengths squared.
        least = 1e-11 if task.is_white and real.all() else 1e-7
        if lengths[real].min(initial=1) < least:
            return column
    return None
