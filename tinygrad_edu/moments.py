"""The means, variances and covariances of a table's columns, from one reading of it."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .compiler.cores import in_parallel
from .ops.arrays import is_finite
from .tables import Names, check_finite

BLOCK = 100_000  # numbers at a time: they stay in cache, and a memory map is never copied whole
MOST_SUMMARISED = 200  # columns for which a model keeps a `root`. Its cost is their number cubed
SAME = 4e-15  # 0.3 and 0.1 + 0.2 differ by rounding alone, which must not be magnified


@dataclass(eq=False)
class Moments:
    """`weight` is that of all the rows together. `variance` is exactly 0 for a constant column.

    `root` is a triangular R with RᵀR = covariance. Where columns are nearly dependent, it keeps
    the digits that squaring loses. `remainder` is what rounding took from `mean`.
    """

    rows: int
    weight: float
    mean: np.ndarray
    remainder: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray | None = None
    root: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.variance = self.variance * (np.sqrt(self.variance) > SAME * np.abs(self.mean))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both tables together. They have a covariance if both have a root."""
        rows, weight = self.rows + other.rows, self.weight + other.weight
        share, rest = other.weight / weight, self.weight / weight
        gap = (other.mean - self.mean) + (other.remainder - self.remainder)
        variance = rest * (self.variance + share * gap**2) + share * other.variance
        root: Any = None
        covariance = None
        if self.root is not None and other.root is not None:
            parts = rest**0.5 * self.root, share**0.5 * other.root, (rest * share) ** 0.5 * gap
            root = np.linalg.qr(np.vstack(parts), mode="r")
            covariance = root.T @ root
        mean = _sum(self.mean, share * gap + self.remainder)
        return Moments(rows, weight, *mean, variance, covariance, root)

    def kept(self) -> "Moments":
        """Without the matrices that going on does not need, which can be large."""
        is_narrow = len(self.mean) <= MOST_SUMMARISED + 1
        return replace(self, covariance=None, root=self.root if is_narrow else None)

    def first(self, columns: int) -> "Moments":
        """The moments of the first columns alone."""
        flat = [x[:columns] for x in (self.mean, self.remainder, self.variance)]
        covariance, root = [
            None if x is None else x[:columns, :columns] for x in (self.covariance, self.root)
        ]
        return Moments(self.rows, self.weight, flat[0], flat[1], flat[2], covariance, root)


def row_blocks(rows: int, width: int, least: int = 1) -> list[slice]:
    length = max(least, BLOCK // max(width, 1))
    return [slice(start, start + length) for start in range(0, rows, length)]


@np.errstate(all="ignore")
def moments(
    X: np.ndarray, weights: Any = None, names: Names = None, pairs: bool = False, y: Any = None
) -> Moments:
    """`weights` have a mean of 1. `pairs` asks for the covariance. Refuses NaN and infinity.

    `y` counts as one more column.
    """
    # Measuring from one of the rows keeps the digits of a column such as 1e9 + noise.
    row, width = 0 if weights is None else weights.argmax(), X.shape[1]
    origin = np.append(X[row], [] if y is None else y[row]).astype(float)

    def add_up(blocks: list[slice]) -> Any:
        first = second = 0.0
        for rows in blocks:
            offsets = np.empty((len(X[rows]), len(origin)))
            np.subtract(X[rows], origin[:width], out=offsets[:, :width])
            if y is not None:
                offsets[:, width] = y[rows] - origin[width]
            roots = np.ones(len(offsets)) if weights is None else np.sqrt(weights[rows])
            if weights is not None:
                offsets *= roots[:, None]
            first += roots.dot(offsets)
            second += offsets.T.dot(offsets) if pairs else np.einsum("ij,ij->j", offsets, offsets)
        return first, second

    blocks = row_blocks(len(X), X.shape[1], X.shape[1] if pairs else 1)
    if len(blocks) < 4:
        first, second = add_up(blocks)
    else:
        sums = in_parallel(add_up, [blocks[start::8] for start in range(min(8, len(blocks)))])
        first, second = (functools.reduce(np.add, parts) for parts in zip(*sums))

    shift = first / len(X)
    covariance = second / len(X) - shift * shift[:, None] if pairs else None
    variance = second / len(X) - shift**2 if covariance is None else covariance.diagonal()
    if not is_finite(variance) or variance.min(initial=1) < 1e-290:
        if not is_finite(variance):
            check_finite(X, "X", names)
        for j in np.flatnonzero(~np.isfinite(variance) | ((variance < 1e-290) & (shift != 0))):
            what = f"column {names[j] if names else int(j)!r} of X" if j < X.shape[1] else "y"
            raise ValueError(
                f"{what} is too large or too small to square: rescale it to lie within 1e±140, "
                "or lower `degree`"
            )
    return Moments(len(X), len(X), *_sum(origin, shift), variance, covariance)


@np.errstate(all="ignore")
def looks_uncorrelated(X: np.ndarray) -> bool:
    """Whether, in a sample of the rows, the columns are no more correlated than chance allows."""
    width = X.shape[1]
    if len(X) < 4 * width:  # then chance alone makes a narrow valley
        return False
    sample = X[:: max(len(X) // (width + 100), 1)]
    matrix = np.atleast_2d(np.corrcoef(sample, rowvar=False))
    # By chance, a squared correlation is about 1 / rows.
    if not len(sample) * np.mean((matrix - np.eye(width)) ** 2) < 1 + 4 / width:
        return False
    # A pivot is the part of a column that those before it do not explain.
    return np.linalg.cholesky(matrix + 1e-9 * np.eye(width)).diagonal().min() > 0.2


def triangle(X: np.ndarray, weights: Any, centre: np.ndarray, y: Any = None) -> np.ndarray:
    """A triangular R whose RᵀR is the mean product of the columns of X - centre, by QR.

    `y` counts as one more column.
    """
    root: Any = np.empty((0, len(centre)))
    for rows in row_blocks(len(X), X.shape[1], 2 * X.shape[1]):
        block = (X[rows] if y is None else np.column_stack([X[rows], y[rows]])) - centre
        if weights is not None:
            block *= np.sqrt(weights[rows, None])
        root = np.linalg.qr(np.vstack([root, block]), mode="r")
    return root / np.sqrt(len(X))


def root_of(found: Moments, X: np.ndarray, weights: Any, y: np.ndarray) -> np.ndarray:
    """The `root` for these moments of X and y. It reads the rows again only if it must."""
    assert found.covariance is not None
    # A constant column has no pivot, nor has a y that X explains. Lend them one for the moment.
    varies = found.variance > 0
    borrowed = 1.0 - varies
    borrowed[-1] += found.variance[-1]
    matrix = found.covariance + np.diag(borrowed)
    spreads = np.sqrt(matrix.diagonal())
    # Squaring costs digits in proportion to the square of the inverse.
    if inverse_root(matrix / spreads / spreads[:, None], most=100) is None:
        return triangle(X, weights, found.mean, y)
    root = np.linalg.cholesky(matrix).T
    root[-1, -1] = max(root[-1, -1] ** 2 - borrowed[-1], 0) ** 0.5
    return root * varies


def inverse_root(matrix: np.ndarray, most: float) -> np.ndarray | None:
    """A with Aᵀ·matrix·A = I, or None if the matrix is so near singular that A passes `most`."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(matrix).T)
    except np.linalg.LinAlgError:
        return None
    return inverse if np.abs(inverse).max(initial=0) < most else None


def _sum(large: np.ndarray, small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum, and what rounding took from it."""
    total = large + small
    return total, small - (total - large)


def median(table: np.ndarray, weights: Any) -> np.ndarray:
    """The lower median of each column. `weights` are for the rows, or for each value."""
    if weights is None:
        return np.sort(table, axis=0)[(len(table) - 1) // 2]
    order, each = table.argsort(axis=0), np.arange(table.shape[1])
    so_far = np.broadcast_to(weights.reshape(len(table), -1), table.shape)[order, each].cumsum(0)
    return table[order[(so_far >= so_far[-1] * (0.5 - 1e-12)).argmax(axis=0), each], each]


def typical(X: np.ndarray, weights: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From about so many rows: each column's median, and the median distance from it, 0 apart."""
    some = slice(None, None, -(-len(X) // rows))
    middle = median(X[some], None if weights is None else weights[some]).astype(float)
    distances = np.abs(X[some] - middle)
    if weights is not None:
        return middle, median(distances, (distances > 0) * weights[some, None])
    places = (len(distances) - 1 + (distances == 0).sum(axis=0)) // 2  # the zeros sort to the front
    return middle, np.sort(distances, axis=0)[places, range(len(places))]


def robust_moments(X: np.ndarray, weights: Any) -> Moments:
    """With no value counted as more than ten typical distances from the median of its column."""
    found = [np.zeros((2, 0))]
    for columns in row_blocks(X.shape[1], min(len(X), 2_000), least=16):
        middle, distance = typical(X[:, columns], weights, 2_000)
        most = np.where(distance > 0, 10 * distance, np.inf)
        part = moments(np.clip(X[:, columns] - middle, -most, most), weights)
        found.append(np.array([middle + part.mean, part.variance]))
    mean, variance = np.hstack(found)
    return Moments(len(X), len(X), mean, 0 * mean, variance)
