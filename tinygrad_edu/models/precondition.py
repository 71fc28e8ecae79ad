"""A change of variables that turns a long, narrow valley into a round bowl.

A model's scores X @ w + b are also Z @ u + c, where Z = (X - centre) @ T, w = T @ u and
b = c - centre @ w. Descent is quick when the columns of Z are uncorrelated and of equal size.
T is made from the columns alone. It never sees y, so it is no shortcut to the answer.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..moments import Moments, row_blocks
from ..optim.problem import EPSILON

MOST_WHITENED = 2_000  # past this many rows and columns, whitening costs more than it saves


def times(T: Any, u: Any) -> Any:
    """T @ u, where a flat T stands for a diagonal matrix."""
    return T @ u if T.ndim == 2 else (T if u.ndim == 1 else T[:, None]) * u


@dataclass(frozen=True, eq=False)
class Variables:
    centre: np.ndarray
    T: np.ndarray  # a matrix when whitening, and one factor for each column when standardising

    @property
    def size(self) -> int:
        return self.T.shape[-1]

    def to_user(self, params: dict[str, Any]) -> dict[str, Any]:
        w = times(self.T, params["w"])
        return params | {"w": w, "b": params["b"] - self.centre @ w}

    def from_user(self, params: dict[str, Any]) -> dict[str, Any]:
        """The reverse of `to_user`, when standardising."""
        u = (params["w"].T / np.where(self.T == 0, np.inf, self.T)).T
        return params | {"w": u, "b": params["b"] + self.centre @ params["w"]}

    def table(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre).dot(self.T) if self.T.ndim == 2 else (X - self.centre) * self.T

    def magnification(self, seen: Moments) -> float:
        """By how much X @ w + b can magnify rounding errors, through large terms that cancel."""
        sizes = np.sqrt(seen.mean**2 + seen.variance)
        terms = sizes.dot(np.abs(self.T)) if self.T.ndim == 2 else sizes * self.T
        return float(terms.max(initial=1))


def unchanged(columns: int) -> Variables:
    return Variables(np.zeros(columns), np.ones(columns))


def standardising(seen: Moments, ridge: np.ndarray, centred: bool) -> Variables:
    """Each column scaled alone. `ridge` is the penalty's curvature, in units of variance."""
    spread = seen.variance if centred else seen.variance + seen.mean**2
    factors = (spread > 0) / np.sqrt(np.where(spread > 0, spread + ridge, 1))
    return Variables(seen.mean * centred, factors)


def whitening(
    X: np.ndarray, weights: Any, seen: Moments, ridge: np.ndarray, centred: bool
) -> Variables:
    """Columns scaled and then decorrelated. Directions in which X does not vary are left out."""
    scaled = standardising(seen, ridge, centred)
    kept = scaled.T > 0
    factors, ridge = scaled.T[kept], ridge[kept]
    if not kept.any():
        return scaled

    axes = None
    if seen.covariance is not None:
        matrix = seen.covariance if centred else seen.covariance + np.outer(seen.mean, seen.mean)
        matrix = (matrix[kept][:, kept] + np.diag(ridge)) * factors * factors[:, None]
        axes = _inverse_root(matrix)
    if axes is None:
        is_wide = len(X) < len(factors)
        if is_wide and ridge.all():
            # In units where the penalty is round, the optimum lies in the span of the rows.
            factors = 1 / np.sqrt(ridge)
        # The covariance has lost half the digits, so work from the table itself.
        triangle: Any = (
            np.empty((0, len(factors))) if is_wide else np.diag(np.sqrt(ridge) * factors)
        )
        for rows in row_blocks(len(X), X.shape[1], 2 * X.shape[1]):
            block = (X[rows] - scaled.centre)[:, kept] * factors / np.sqrt(len(X))
            block *= 1 if weights is None else np.sqrt(weights[rows, None])
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        _, lengths, directions = np.linalg.svd(triangle, full_matrices=False)
        # What rounding alone could put into the columns is not a direction of the data.
        sizes = np.sqrt(seen.mean**2 + seen.variance)[kept] * factors
        noise = EPSILON * (np.abs(directions) @ sizes + 30 * lengths[0])
        real = lengths > noise
        axes = directions[real].T / np.hypot(lengths[real], is_wide and ridge.all())

    T = np.zeros((len(kept), axes.shape[1]))
    T[kept] = axes * factors[:, None]
    return Variables(scaled.centre, T) if T.size else Variables(scaled.centre, 0 * scaled.T)


def is_well_spread(seen: Moments) -> bool:
    """Whether no column comes near to being a blend of the others."""
    if seen.covariance is None or not seen.variance.all():
        return False
    spreads = np.sqrt(seen.variance)
    axes = _inverse_root(seen.covariance / spreads / spreads[:, None])
    return axes is not None and np.abs(axes).max(initial=0) < 10


def _inverse_root(matrix: np.ndarray) -> np.ndarray | None:
    """A with Aᵀ·matrix·A = I, or None if the matrix is too near singular to trust."""
    try:
        axes = np.linalg.inv(np.linalg.cholesky(matrix)).T
    except np.linalg.LinAlgError:
        return None
    return axes if np.abs(axes).max() < 1e4 else None
