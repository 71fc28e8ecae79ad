"""A change of variables that turns a long, narrow valley into a round bowl.

A model's scores X @ w + b are also Z @ u + c, where Z = (X - centre) @ T, w = T @ u and
b = c - centre @ w. Descent is quick when the columns of Z are uncorrelated and of equal size.
T is made from the columns alone. It never sees y, so it is no shortcut to the answer.
"""

from dataclasses import dataclass

import numpy as np

from ..core import Array
from ..moments import Moments, inverse_root, row_blocks, triangle
from ..optim.problem import EPSILON
from .features import Features


def times(T: Array, u: Array) -> Array:
    """T @ u, where a flat T stands for a diagonal matrix."""
    return T @ u if T.ndim == 2 else (T if u.ndim == 1 else T[:, None]) * u


@dataclass(frozen=True, eq=False)
class Variables:
    centre: Array
    T: Array  # a matrix when whitening, and one factor for each column when standardising
    is_orthogonal: bool = False  # whether the L2 penalty is a plain sum of squares in u too
    plain: np.ndarray | None = None  # for centred powers: takes u to the weights of the plain ones

    @property
    def size(self) -> int:
        return self.T.shape[-1]

    def to_user(self, params: dict[str, Array]) -> dict[str, Array]:
        w = times(self.T, params["w"])
        return params | {"w": w, "b": params["b"] - self.centre @ w}

    def from_user(self, params: dict[str, Array]) -> dict[str, Array]:
        """The reverse of `to_user`, if T is flat or square."""
        w, T = params["w"], self.T
        u = np.linalg.solve(T, w) if T.ndim == 2 else (w.T / np.where(T == 0, np.inf, T)).T
        return params | {"w": u, "b": params["b"] + self.centre @ w}

    def table(self, X: np.ndarray, taken: np.ndarray | float = 0.0) -> np.ndarray:
        """Z, for an X from which `taken` has been subtracted already."""
        centre = self.centre - taken
        if self.T.ndim == 1:
            if not centre.any() and (self.T == 1).all():
                return X
            Z = X - centre
            Z *= self.T
            return Z
        return np.vstack(
            [(X[rows] - centre) @ self.T for rows in row_blocks(len(X), X.shape[1], 128)]
        )

    def ridge(self, l2: np.ndarray) -> np.ndarray:
        """P such that Σ l2·w² is the sum of the squares of `times(P, u)`."""
        if self.is_orthogonal:
            return np.sqrt(np.einsum("i,ij,ij->j", l2, self.T, self.T))
        return (np.sqrt(l2) * (self.T if self.plain is None else self.plain).T).T

    def magnification(self, seen: Moments) -> float:
        """By how much X @ w + b can magnify rounding errors, through large terms that cancel."""
        return float(times(np.abs(self.T).T, np.sqrt(seen.mean**2 + seen.variance)).max(initial=1))


def standardising(seen: Moments, ridge: np.ndarray | float, centred: bool) -> Variables:
    """Each column scaled alone. `ridge` is the penalty's curvature, in units of variance."""
    spread = seen.variance if centred else seen.variance + seen.mean**2
    factors = (spread > 0) / np.sqrt(np.where(spread > 0, spread + ridge, 1))
    return Variables(seen.mean * centred, factors)


def whitening(
    X: np.ndarray,
    weights: Array,
    seen: Moments,
    ridge: np.ndarray,
    centred: bool,
    noise: np.ndarray,
) -> Variables:
    """Columns scaled and then decorrelated. `noise` is the rounding error in each of them.

    Directions in which X varies by no more than that are left out, and in such a way that, of all
    the weights that give the same scores, `to_user` gives the shortest.
    """
    scaled = standardising(seen, ridge, centred)
    if not (kept := scaled.T > 0).any():
        return scaled
    factors, axes = scaled.T[kept], None
    if seen.covariance is not None:  # its Cholesky factor is quickest, if squaring has done no harm
        matrix = seen.covariance if centred else seen.covariance + np.outer(seen.mean, seen.mean)
        matrix = (matrix + np.diag(ridge))[kept][:, kept] * factors * factors[:, None]
        axes = inverse_root(matrix, most=min(1e4, 0.1 / (noise[kept] * factors).max()))
    is_round = axes is None and len(X) < len(factors) and ridge[kept].all()
    if is_round:  # in units where the penalty is round, the optimum lies in the span of the rows
        rounder = Variables(scaled.centre, kept / np.sqrt(np.where(kept, ridge, 1)))
        if np.sum((rounder.T[kept] / factors) ** 2) < 1e8:
            return _from_products_of_rows(X, weights, rounder)
        factors = rounder.T[kept]
    if axes is None:
        root = triangle(X, weights, scaled.centre) if seen.root is None else seen.root
        root = root if centred or seen.root is None else np.vstack([root, seen.mean])
        root = root[:, kept] * factors
        if ridge.any() and not is_round:
            root = np.vstack([np.diag(np.sqrt(ridge[kept]) * factors), root])
        is_wide = len(factors) > max(2 * len(root), 200)
        _, lengths, directions = np.linalg.svd(
            root, full_matrices=not is_wide and len(root) < len(factors)
        )
        least = np.abs(directions[: len(lengths)]) @ (noise[kept] * factors)
        real = np.flatnonzero(lengths > least + 30 * EPSILON * lengths[0])
        axes = directions[real].T / np.hypot(lengths[real], is_round)
        if not is_round and len(real) < len(factors):
            axes = _shortest(axes, directions, real, factors, is_wide)
    T = np.zeros((len(kept), max(axes.shape[1], 1)))
    T[kept, : axes.shape[1]] = axes * factors[:, None]
    return Variables(scaled.centre, T, bool(is_round))


def _shortest(
    axes: np.ndarray, directions: np.ndarray, real: np.ndarray, factors: np.ndarray, is_wide: bool
) -> np.ndarray:
    """`axes` without the part that changes no score, where lengths are in the user's units."""
    if is_wide:  # the directions that count are the fewer
        basis, triangular = np.linalg.qr(directions[real].T / factors[:, None])
        return basis @ np.linalg.solve(triangular.T, directions[real] @ axes) / factors[:, None]
    idle = np.delete(directions, real, axis=0).T
    idle[np.abs(idle).max(axis=1) < 1e-10] = (
        0  # on a column of tiny units, rounding would loom large
    )
    return axes - idle @ np.linalg.lstsq(idle * factors[:, None], axes * factors[:, None])[0]


def _from_products_of_rows(X: np.ndarray, weights: Array, scaled: Variables) -> Variables:
    """`whitening` for a wide table whose penalty is round in `scaled`, with no copy of the table.

    It squares the lengths, so it suits only a penalty that is not tiny beside the columns.
    """
    shares = np.sqrt((np.ones(len(X)) if weights is None else weights) / len(X))[:, None]
    blocks = row_blocks(X.shape[1], len(X), least=1000)
    piece = lambda columns: (X[:, columns] - scaled.centre[columns]) * scaled.T[columns] * shares
    squares, mixes = np.linalg.eigh(sum(part @ part.T for part in map(piece, blocks)))
    real = squares > 1e-14 * squares[-1]
    mixes = mixes[:, real] / np.sqrt(squares[real] * (squares[real] + 1))
    T = np.empty((X.shape[1], mixes.shape[1]))
    for columns in blocks:
        T[columns] = scaled.T[columns, None] * (piece(columns).T @ mixes)
    return Variables(scaled.centre, T, is_orthogonal=True)


def ridge_whitening(features: Features, seen: Moments, l2: float) -> Variables:
    """Variables that make least squares on centred powers round, with its L2 on the plain ones."""
    assert seen.root is not None and features.origin is not None
    count, ridge = len(seen.mean), (2 * l2) ** 0.5
    to_plain = features.shifted(np.eye(count), np.zeros(count), -features.origin)[0]
    spreads = np.sqrt(np.where(seen.variance > 0, seen.variance, 1))
    # The objective's curvature is matrixᵀ·matrix: some rows for the penalty, and some for the data.
    matrix = np.vstack([ridge * to_plain, seen.root]) / spreads
    noise = 100 * EPSILON + (features.noise(seen) / spreads).max()

    # Its entries can differ in size by 1e50. Gaussian elimination that always takes the largest one
    # left splits it into lower @ upper, where `lower` is well conditioned, and loses no small ones.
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
