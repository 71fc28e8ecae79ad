"""Functions of a curve: points along it, its slopes, and the area under it."""

from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Array, Axis
from .. import indexing, reductions, shapes
from ..arrays import arraylike, as_floats
from ..kinds import Op
from ..names import answers
from .statistics import cumprod

# fmt: off
search_op = Op("search", lambda a, v: np.searchsorted(a, v, "right"), "searchsorted({0}, {1})",
               None, None, source='np.searchsorted({0}, {1}, "right")')
# fmt: on


@answers(np.linspace)
def linspace(
    start: Array,
    stop: Array,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    axis: int = 0,
) -> Array:
    start, stop = np.broadcast_arrays(as_floats(start), as_floats(stop))
    share, step = np.linspace(0, 1, num, endpoint, retstep=True)
    share = share.reshape(num, *[1] * start.ndim)
    points = shapes.moveaxis((1 - share) * start[None] + share * stop[None], 0, axis)
    return (points, step * (stop - start)) if retstep else points


@answers(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (shapes.astype(each, float) for each in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"xp and fp must be flat and equally long, not {xp.shape} and {fp.shape}")
    after = np.clip(search_op(xp, x), 1, len(xp) - 1)
    x0, x1 = indexing.take(xp, after - 1), indexing.take(xp, after)
    f0, f1 = indexing.take(fp, after - 1), indexing.take(fp, after)
    line = f0 + (x - x0) * (f1 - f0) / np.where(x1 == x0, 1, x1 - x0)
    line = np.where(x == xp[-1], fp[-1], line)
    line = np.where(x > xp[-1], fp[-1] if right is None else right, line)
    return np.where(x < xp[0], fp[0] if left is None else left, line)


@answers(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = arraylike(x)
    value = np.zeros(x.shape, x.dtype)
    for coefficient in p:  # Horner's method
        value = value * x + coefficient
    return value


@answers(np.vander)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    x = arraylike(x)
    columns = np.arange(len(x) if N is None else N)
    powers = cumprod(np.where(columns[None, :] == 0, 1, x[:, None]), 1)
    return powers if increasing else powers[:, ::-1]


@answers(np.ediff1d)
def ediff1d(ary: Array, to_end: Array = (), to_begin: Array = ()) -> Array:
    steps = reductions.diff(shapes.ravel(ary))
    ends = [shapes.astype(() if end is None else end, steps.dtype) for end in (to_begin, to_end)]
    return shapes.concatenate([ends[0], steps, ends[1]], axis=None)


@answers(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = shapes.moveaxis(arraylike(y), axis, -1)
    if x is not None:
        x = arraylike(x)
        dx = reductions.diff(shapes.moveaxis(x, axis if x.ndim > 1 else 0, -1))
        dx = dx.reshape((1,) * (y.ndim - dx.ndim) + dx.shape)
    return (dx * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)


@answers(np.gradient)
def gradient(f: Array, *spacings: Any, axis: Axis = None, edge_order: Literal[1, 2] = 1) -> Any:
    """Finite differences are weighted sums of neighbours, and NumPy can say with what weights."""
    f = as_floats(f)
    along = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    spacings = (spacings or (1.0,)) * (len(along) if len(spacings) < 2 else 1)
    slopes = []
    for each, spacing in zip(along, spacings, strict=True):
        values, places = shapes.moveaxis(f, each, -1), np.arange(f.shape[each])
        # A difference uses three neighbours at most, so every third place can be weighed at once.
        first = np.clip(places - 1, 0, max(len(places) - 3, 0))
        slope, is_even = 0, not np.ndim(spacing)
        for third in range(min(3, len(places))):
            ones = (places % 3 == third).astype(f.dtype)
            weights = np.gradient(
                ones, 1 if is_even else np.asarray(spacing), edge_order=edge_order
            )
            neighbours = values[..., first + (third - first) % 3]
            term = np.where(weights == 0, 0, neighbours) * weights
            slope = slope + (term / spacing if is_even else term)
        slopes.append(shapes.moveaxis(slope, -1, each))
    return slopes[0] if len(along) == 1 else tuple(slopes)
