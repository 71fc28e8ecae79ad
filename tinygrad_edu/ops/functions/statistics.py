"""Averages, spreads and quantiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Array, Axis
from .. import indexing, reductions, shapes
from ..arrays import arraylike, as_floats
from ..names import answers
from .rearranging import sort


@answers(np.average)
def average(
    a: Array,
    axis: Axis = None,
    weights: Array = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Array:
    a = as_floats(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else arraylike(weights)
    if weights.shape != a.shape:
        along = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if weights.shape != tuple(a.shape[i] for i in along):
            raise ValueError(f"pass weights of shape {a.shape}, or one for each place along `axis`")
        weights = weights.reshape(weights.shape + (1,) * (a.ndim - len(along)))
        weights = np.broadcast_to(np.moveaxis(weights, range(len(along)), along), a.shape)
    total = weights.sum(axis, keepdims=keepdims)
    result = (a * weights).sum(axis, keepdims=keepdims) / total
    return (result, total) if returned else result


@answers(np.ptp)
def ptp(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return reductions.max(a, axis, keepdims=keepdims) - reductions.min(a, axis, keepdims=keepdims)


@answers(np.quantile)
def quantile(
    a: Array, q: Array, axis: Axis = None, *, method: Any = "linear", keepdims: bool = False
) -> Array:
    a = as_floats(a)
    along = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    ordered = sort(reductions.gathered(a, along), 0)
    count, *rest = ordered.shape
    # The quantiles of 0, 1, 2... say where each method looks among the sorted values.
    place = np.asarray(np.quantile(np.arange(count, dtype=float), np.asarray(q), method=method))
    below, above = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    share = (place % 1).astype(a.dtype).reshape(place.shape + (1,) * len(rest))
    between = np.where(below == above, below, below * (1 - share) + above * share)
    result = np.where(np.isnan(ordered[-1:]).reshape([1] * place.ndim + rest), np.nan, between)
    kept = [1 if i in along else n for i, n in enumerate(a.shape)]
    return result.reshape([*place.shape, *kept]) if keepdims else result


@answers(np.percentile)
def percentile(
    a: Array, q: Array, axis: Axis = None, *, method: Any = "linear", keepdims: bool = False
) -> Array:
    return quantile(a, np.asarray(q) / 100, axis, method=method, keepdims=keepdims)


@answers(np.median)
def median(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return quantile(a, 0.5, axis, keepdims=keepdims)


@answers(np.cov)
def cov(
    m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Array:
    tables = [as_floats(x) for x in (m, y) if x is not None]
    rows = shapes.vstack([x if rowvar else x.T for x in tables])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (centred @ centred.T / max(freedom, 0)).squeeze()


@answers(np.corrcoef)
def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    table = cov(x, y, rowvar)
    if not table.ndim:
        return table / table
    spread = np.sqrt(np.diagonal(table))
    return table / spread[:, None] / spread[None, :]


@answers(np.bincount)
def bincount(x: Array, weights: Array = None, minlength: int = 0) -> Array:
    counts = np.bincount(np.asarray(x), minlength=minlength)
    if weights is None:
        return counts
    if arraylike(weights).shape != np.shape(x):
        raise ValueError(f"pass one weight for each of the {len(x)} values")
    return indexing.scatter_op(as_floats(weights), counts.shape, (indexing.ARRAY,), np.array(x))


@answers(np.cumprod)
def cumprod(a: Array, axis: int | None = None) -> Array:
    """By doubling how far back each product reaches. The usual rule divides, and fails at zeros."""
    a = arraylike(a)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    whole = a.dtype.kind != "f"  # as in NumPy, small integers are widened so as not to wrap
    running, reach = shapes.moveaxis(a.astype(int) if whole else +a, axis, 0), 1
    while reach < len(running):
        running = shapes.concatenate([running[:reach], running[reach:] * running[:-reach]])
        reach *= 2
    return shapes.moveaxis(running, 0, axis)


# The same, with NaN for a missing value.


@answers(np.nansum)
def nansum(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    a = arraylike(a)
    return np.where(np.isnan(a), 0, a).sum(axis, keepdims=keepdims)


def _known(a: Array, axis: Axis, keepdims: bool) -> Array:
    """How many values are not missing."""
    return (~np.isnan(a)).sum(axis, keepdims=keepdims).astype(a.dtype)


@answers(np.nanmean)
def nanmean(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    a = as_floats(a)
    return nansum(a, axis, keepdims=keepdims) / _known(a, axis, keepdims)


@answers(np.nanvar)
def nanvar(a: Array, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    a = as_floats(a)
    deviations = np.where(np.isnan(a), 0, a - nanmean(a, axis, keepdims=True))
    freedom = _known(a, axis, keepdims) - ddof
    return (deviations**2).sum(axis, keepdims=keepdims) / np.where(freedom > 0, freedom, np.nan)


@answers(np.nanstd)
def nanstd(a: Array, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    variance = nanvar(a, axis, ddof=ddof, keepdims=keepdims)
    return np.where(variance == 0, 0, np.sqrt(variance))  # slope 0 there, as `std` has


def _nan_extreme(extreme: Callable[..., Array], loser: float) -> Callable[..., Array]:
    def answer(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
        a = as_floats(a)
        best = extreme(np.where(np.isnan(a), loser, a), axis, keepdims=keepdims)
        return np.where(_known(a, axis, keepdims) == 0, np.nan, best)

    return answer


answers(np.nanmax)(_nan_extreme(reductions.max, -np.inf))
answers(np.nanmin)(_nan_extreme(reductions.min, np.inf))
