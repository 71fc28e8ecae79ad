"""The means, variances and covariances of a table's columns, from one reading of it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .compiler.blocks import in_parallel
from .engine.arrays import is_finite
from .tables import Names, check_finite

BLOCK = 100_000  # numbers at a time: they stay in cache, and a memory map is never copied whole


@dataclass(eq=False)
class Moments:
    """`weight` is that of all the rows together. `variance` is exactly 0 for a constant column."""

    rows: int
    weight: float
    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Values such as 0.3 and 0.1 + 0.2 differ by rounding alone, which must not be magnified.
        self.variance = self.variance * (np.sqrt(self.variance) > 4e-15 * np.abs(self.mean))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both tables together."""
        rows, weight = self.rows + other.rows, self.weight + other.weight
        share, gap = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        covariance = None
        if self.covariance is not None and other.covariance is not None:
            covariance = (1 - share) * (self.covariance + share * np.outer(gap, gap))
            covariance += share * other.covariance
        return Moments(rows, weight, self.mean + share * gap, variance, covariance)

    def first(self, columns: int) -> "Moments":
        """The moments of the first columns alone."""
        covariance = None if self.covariance is None else self.covariance[:columns, :columns]
        part = slice(columns)
        return Moments(self.rows, self.weight, self.mean[part], self.variance[part], covariance)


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
    if len(blocks) < 8:
        first, second = add_up(blocks)
    else:
        sums = in_parallel(add_up, [blocks[start::8] for start in range(8)])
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
    return Moments(len(X), len(X), origin + shift, variance, covariance)
