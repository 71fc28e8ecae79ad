"""Far-off values, which must set neither a classifier's units nor its learning rate."""

from dataclasses import replace

import numpy as np

from ..moments import Moments, typical


def usual_range(X: np.ndarray, seen: Moments | None = None) -> tuple[np.ndarray, Moments | None]:
    """The limits past which one value would more than double the variance of its column.

    Also returns `seen`, the moments of any earlier rows, rid of an outlier that X shows up.
    """
    sample, count = X[:: -(-len(X) // 256)].astype(float), seen.rows if seen else 0
    centre = before = spread = np.zeros(X.shape[1])
    if seen:
        centre, before = seen.mean, seen.variance**0.5
    if count == 2:  # too few to have told which was the outlier, but their moments give them back
        sample = np.vstack([sample, centre - before, centre + before])
    if len(sample) > 2:
        centre, distance = typical(sample, None, len(sample))
        nearest = np.sort((sample - centre) ** 2, axis=0)[: len(sample) * 99 // 100]
        # In a column that is mostly zeros, the other values are rare, but not therefore far.
        spread = np.maximum(nearest.mean(axis=0) ** 0.5, distance) * nearest.any(axis=0)
    if seen:
        # Beside one outlier, the other n rows huddle 1/√n deviations from the mean. A few rows may
        # do that by luck, so they must huddle more closely.
        gap, closeness = np.abs(centre - seen.mean), 100 * 1e9 ** (1 / len(sample))
        is_huddled = (closeness * spread < before) & (gap < 2 * before / count**0.5)
        is_spoilt = (spread > 0) & (is_huddled if count > 2 else gap > 30 * spread)
        mean, before = np.where(is_spoilt, [centre, spread], [seen.mean, before])
        seen = replace(seen, mean=mean, variance=np.where(is_spoilt, spread**2, seen.variance))
    reach = (10 + (count + len(X)) ** 0.5) * np.hypot(spread, before)
    reach[reach == 0] = np.inf
    return np.array([centre - reach, centre + reach]), seen


def columns_outside(X: np.ndarray, limits: np.ndarray) -> list[int]:
    return np.flatnonzero((X.min(axis=0) < limits[0]) | (X.max(axis=0) > limits[1])).tolist()
