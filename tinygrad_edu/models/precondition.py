"""A change of variables that turns a long, narrow valley into a round bowl.

A model's scores X @ w + b are also Z @ u + c, where Z = (X - centre) @ T, w = T @ u and
b = c - centre @ w. Descent is quick when the columns of Z are uncorrelated and of equal size.
T is made from the columns alone. It never sees y, so it is no shortcut to the answer.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..moments import Moments, row_blocks, triangle
from ..optim.problem import EPSILON

MOST_WHITENED = 2_000  # past this many rows and columns, whitening costs more than it saves
LARGE = 1_000_000  # numbers in a table that is worth some trouble not to copy


def times(T: Any, u: Any) -> Any:
    """T @ u, where a flat T stands for a diagonal matrix."""
    return T @ u if T.ndim == 2 else (T if u.ndim == 1 else T[:, None]) * u


@dataclass(frozen=True, eq=False)
class Variables:
    centre: np.ndarray
    T: np.ndarray  # a matrix when whitening, and one factor for each column when standardising
    is_orthogonal: bool = False  # whether the L2 penalty is a plain sum of squares in u too
    plain: np.ndarray | None = None  # for centred powers: takes u to the weights of the plain ones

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
        if self.T.ndim == 1:
            return (X - self.centre) * self.T
        if X.size < LARGE:
            return (X - self.centre).dot(self.T)
        blocks = row_blocks(len(X), X.shape[1], least=128)
        return np.vstack([(X[rows] - self.centre).dot(self.T) for rows in blocks])

    def penalty(self, l2: np.ndarray) -> np.ndarray:
        """P such that Σ l2·w² is the sum of the squares of `times(P, u)`."""
        if self.is_orthogonal:
            return np.sqrt(np.einsum("i,ij,ij->j", l2, self.T, self.T))
        return (np.sqrt(l2) * (self.T if self.plain is None else self.plain).T).T

    def magnification(self, seen: Moments) -> float:
        """By how much X @ w + b can magnify rounding errors, through large terms that cancel."""
        sizes = np.sqrt(seen.mean**2 + seen.variance)
        if self.T.ndim == 1:
            return float((sizes * self.T).max(initial=1))
        terms = np.zeros(self.size)
        for rows in row_blocks(*self.T.shape):
            terms += sizes[rows].dot(np.abs(self.T[rows]))
        return float(terms.max(initial=1))


def unchanged(columns: int) -> Variables:
    return Variables(np.zeros(columns), np.ones(columns))


def standardising(seen: Moments, ridge: np.ndarray, centred: bool) -> Variables:
    """Each column scaled alone. `ridge` is the penalty's curvature, in units of variance."""
    spread = seen.variance if centred else seen.variance + seen.mean**2
    factors = (spread > 0) / np.sqrt(np.where(spread > 0, spread + ridge, 1))
    return Variables(seen.mean * centred, factors)


def whitening(
    X: np.ndarray,
    weights: Any,
    seen: Moments,
    ridge: np.ndarray,
    centred: bool,
    coarseness: np.ndarray,
) -> Variables:
    """Columns scaled and then decorrelated. Directions in which X does not vary are left out.

    `coarseness` is the rounding error in each column, as a multiple of the usual one.
    """
    if seen.root is not None and centred and len(ridge) and not ridge.any():  # the usual case
        if (inverse := _tame_inverse(seen.root, np.sqrt(seen.variance))) is not None:
            return Variables(seen.mean, inverse)
    scaled = standardising(seen, ridge, centred)
    kept = scaled.T > 0
    factors, ridge = scaled.T[kept], ridge[kept]
    if not kept.any():
        return scaled

    axes, is_orthogonal = None, False
    if seen.covariance is not None:
        matrix = seen.covariance if centred else seen.covariance + np.outer(seen.mean, seen.mean)
        matrix = (matrix[kept][:, kept] + np.diag(ridge)) * factors * factors[:, None]
        axes = _inverse_root(matrix)
    if axes is None:
        is_wide = len(X) < len(factors)
        if is_orthogonal := bool(is_wide and ridge.all()):
            # In units where the penalty is round, the optimum lies in the span of the rows.
            factors = 1 / np.sqrt(ridge)
            if X.size > LARGE and (factors / scaled.T[kept]).dot(factors / scaled.T[kept]) < 1e8:
                scaled.T[kept] = factors
                return _from_products_of_rows(X, weights, scaled)
        # The covariance has lost half the digits, so work from its root or the table itself.
        if seen.root is None:
            root = triangle(X, weights, scaled.centre)
        else:
            root = seen.root if centred else np.vstack([seen.root, seen.mean])
        root = root[:, kept] * factors
        if not is_wide:
            root = np.vstack([np.diag(np.sqrt(ridge) * factors), root])
        _, lengths, directions = np.linalg.svd(root, full_matrices=False)
        # What rounding alone could put into the columns is not a direction of the data.
        sizes = (np.sqrt(seen.mean**2 + seen.variance) * coarseness)[kept] * factors
        noise = EPSILON * (np.abs(directions) @ sizes + 30 * lengths[0])
        real = lengths > noise
        axes = directions[real].T / np.hypot(lengths[real], is_orthogonal)

    T = np.zeros((len(kept), axes.shape[1]))
    T[kept] = axes * factors[:, None]
    if not T.size:
        return Variables(scaled.centre, 0 * scaled.T)
    return Variables(scaled.centre, T, is_orthogonal)


def _from_products_of_rows(X: np.ndarray, weights: Any, scaled: Variables) -> Variables:
    """`whitening` for a wide table whose penalty is round in `scaled`, with no copy of the table.

    It squares the lengths, so it suits only a penalty that is not tiny beside the columns.
    """
    shares = np.sqrt((np.ones(len(X)) if weights is None else weights) / len(X))[:, None]
    blocks = row_blocks(X.shape[1], len(X), least=1000)
    piece = lambda columns: (X[:, columns] - scaled.centre[columns]) * scaled.T[columns] * shares
    squares, blends = np.linalg.eigh(sum(part @ part.T for part in map(piece, blocks)))
    real = squares > 1e-14 * squares[-1]
    if not real.any():
        return Variables(scaled.centre, 0 * scaled.T)
    blends = blends[:, real] / np.sqrt(squares[real] * (squares[real] + 1))
    T = np.empty((X.shape[1], blends.shape[1]))
    for columns in blocks:
        T[columns] = scaled.T[columns, None] * (piece(columns).T @ blends)
    return Variables(scaled.centre, T, is_orthogonal=True)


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
        return _tame_inverse(np.linalg.cholesky(matrix).T, np.ones(len(matrix)))
    except np.linalg.LinAlgError:
        return None


def _tame_inverse(root: np.ndarray, spreads: np.ndarray) -> np.ndarray | None:
    """The inverse of a root whose columns have these lengths, or None if it is nearly singular."""
    if root.shape[0] != root.shape[1] or not spreads.all() or not root.diagonal().all():
        return None
    inverse = np.linalg.inv(root)
    return inverse if np.abs(inverse.T * spreads).max() < 1e4 else None
