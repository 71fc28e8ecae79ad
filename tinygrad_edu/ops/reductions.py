"""Ops that combine the elements along some axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import core
from ..core import Array
from .arrays import arraylike, as_floats
from .kinds import Axis, Op, Reduction, with_axes
from .names import answers, public
from .shapes import concatenate, moveaxis


def axes(x: Array, axis: core.Axis) -> Axis:
    """Any spelling of `axis` as sorted, non-negative axes, or None if it covers all of `x`."""
    if axis is None:
        return None
    ndim = x.ndim
    if type(axis) is int and ndim > 1:
        return (normalize_axis_index(axis, ndim),)
    found = tuple(sorted(normalize_axis_tuple(axis, ndim)))
    return None if len(found) == ndim else found


def count(x: Array, axis: Axis) -> int:
    """How many elements of `x` go into each element of the result."""
    return int(x.size) if axis is None else math.prod([x.shape[a] for a in axis])


def gathered(x: Array, along: tuple[int, ...]) -> Array:
    """`x` with the axes `along` joined into one, which comes first."""
    rest = [length for a, length in enumerate(x.shape) if a not in along]
    return moveaxis(x, along, range(len(along))).reshape([count(x, along), *rest])


def _spread(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """The core's rule for a sum. Every loss comes here, and np.broadcast_to is slow to call."""
    if isinstance(g, np.generic):
        return np.ndarray(x.shape, g.dtype, g, 0, (0,) * x.ndim)
    return core.total.rules[0](with_axes(g, x.shape, axis), out, x, axis, True)


def _mean_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    return _spread(g / count(x, axis), out, x, axis, keepdims)


def _share_among_winners(g: Array, lost: Array, axis: Axis) -> Array:
    winners = np.add.reduce(~lost, axis, keepdims=True).astype(g.dtype)
    return np.where(lost, 0, with_axes(g, lost.shape, axis) / winners)


def _length(x: Array, axis: Axis, keepdims: bool) -> Array:
    if not x.size:
        return x.sum(axis, keepdims=keepdims)
    # Dividing by the largest element first keeps the squares from overflowing or vanishing.
    top = np.maximum.reduce(np.abs(x), axis, keepdims=True)
    top = np.where((top > 0) & np.isfinite(top), top, 1)
    result = top * np.sqrt(np.add.reduce((x / top) ** 2, axis, keepdims=True))
    return result if keepdims else result.squeeze(axis)[()]


def _length_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    out = with_axes(out, x.shape, axis)
    return with_axes(g, x.shape, axis) * (x / np.where(out == 0, 1, out))  # slope 0 at zero


def _reduce(ufunc: Any) -> Array:
    return lambda x, axis, keepdims: ufunc.reduce(x, axis, None, None, keepdims)


def _mean(x: Array, axis: Axis, keepdims: bool) -> Array:
    return sum_op.forward(as_floats(x), axis, keepdims) / count(x, axis)


def _mean_square(x: Array) -> Array:
    return (x.dot(x) if x.ndim == 1 else (x**2).sum()) / x.size


# fmt: off
sum_op = Reduction("sum", core.total.forward, "sum({0})", _spread, linear=True)
mean_op = Reduction("mean", _mean, "mean({0})", _mean_rule, linear=True)
# The commonest cost. As one op it needs no array of squares.
mean_square = Op("mean_square", _mean_square, "mean({0} ** 2)",
                 lambda g, out, x: x * (g * 2 / int(x.size)), keeps_axes=True)
max_op = Reduction("max", _reduce(np.maximum), "max({0})",
                   lambda g, out, x, axis, _:
                       _share_among_winners(g, x < with_axes(out, x.shape, axis), axis), drops=True)
min_op = Reduction("min", _reduce(np.minimum), "min({0})",
                   lambda g, out, x, axis, _:
                       _share_among_winners(g, x > with_axes(out, x.shape, axis), axis), drops=True)
norm_op = Reduction("norm", _length, "norm({0})", _length_rule)
cumsum_op = Op("cumsum", np.cumsum, "cumsum({0})",
               lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis),
               linear=True, keeps_axes=True)
# fmt: on


@public
def sum(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.sum`.

    >>> tg.sum(tg.Tensor([[1.0, 2.0], [3.0, 4.0]]), axis=0)
    Tensor([4., 6.])
    """
    return sum_op(x, None if axis is None else axes(arraylike(x), axis), keepdims)


@public
def mean(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.mean`.

    >>> tg.mean(tg.Tensor([1.0, 2.0]))
    Tensor(1.5)
    """
    x = arraylike(x)
    return mean_op(x, None if axis is None else axes(x, axis), keepdims)


@answers(np.amax)
@public
def max(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.max`. Tied maxima share the gradient equally.

    >>> tg.grad(tg.max)(np.array([2.0, 2.0, 0.0]))
    array([0.5, 0.5, 0. ])
    """
    return max_op(x, axes(arraylike(x), axis), keepdims)


@answers(np.amin)
@public
def min(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.min`. Tied minima share the gradient equally.

    >>> tg.grad(tg.min)(np.array([2.0, 2.0, 0.0]))
    array([0., 0., 1.])
    """
    return min_op(x, axes(arraylike(x), axis), keepdims)


@public
def prod(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.prod`, as a tree of plain products: the usual rule, out / x, fails at zeros.

    >>> tg.grad(tg.prod)(np.array([2.0, 0.0, 5.0]))
    array([ 0., 10.,  0.])
    """
    x = arraylike(x)
    axis = axes(x, axis)
    reduced = tuple(range(x.ndim)) if axis is None else axis
    factors = gathered(x, reduced)
    if factors.dtype.kind != "f":
        factors = factors.astype(np.int64)  # as NumPy does, so that small integers do not wrap
    while len(factors) > 1:
        half = len(factors) // 2
        pairs = factors[:half] * factors[half : 2 * half]
        factors = concatenate([pairs, factors[-1:]]) if len(factors) % 2 else pairs
    result = factors[0].copy() if len(factors) else factors.sum(0) + 1
    return with_axes(result, x.shape, reduced) if keepdims else result


@public
def var(x: Array, axis: core.Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """`np.var`.

    >>> tg.var(tg.Tensor([1.0, 3.0]))
    Tensor(1.)
    """
    x = arraylike(x)
    squares = (x - mean(x, axis, keepdims=True)) ** 2
    return sum(squares, axis, keepdims=keepdims) / _freedom(x, axis, ddof)


@public
def std(x: Array, axis: core.Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """`np.std`. Its slope is 0 where all the values are equal.

    >>> tg.grad(tg.std)(np.array([4.0, 4.0]))
    array([0., 0.])
    """
    x = arraylike(x)
    deviations = (x - mean(x, axis, keepdims=True)) / math.sqrt(_freedom(x, axis, ddof))
    return norm_op(deviations, axes(x, axis), keepdims)


def _freedom(x: Array, axis: core.Axis, ddof: float) -> float:
    left = count(x, axes(x, axis)) - ddof
    return left if left > 0 else 0


@answers(np.linalg.norm)
@public
def norm(x: Array, ord: Any = None, axis: core.Axis = None, keepdims: bool = False) -> Array:
    """`np.linalg.norm`. Its slope at zero is 0.

    >>> tg.grad(tg.norm)(np.array([3.0, 4.0]))
    array([0.6, 0.8])
    """
    x = as_floats(x)
    along = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if ord is None or (ord, len(along)) in ((2, 1), ("fro", 2)):
        return norm_op(x, axes(x, axis), keepdims)
    if len(along) == 2 and ord in (1, -1, np.inf, -np.inf):
        sums = sum(abs(x), along[0] if ord in (1, -1) else along[1], keepdims=True)
        return (max if ord > 0 else min)(sums, along, keepdims=keepdims)
    if len(along) == 2 and ord in (2, -2, "nuc"):
        singular = np.linalg.svdvals(moveaxis(x, along, (-2, -1)))
        result = {2: max, -2: min, "nuc": sum}[ord](singular, -1)
        return with_axes(result, x.shape, along) if keepdims else result
    if len(along) != 1 or isinstance(ord, str):
        raise ValueError(
            f"norm with ord={ord!r} over {len(along)} axes is not defined: "
            "pass a single axis, or leave out ord for the root of the sum of squares"
        )
    if ord in (np.inf, -np.inf):
        return (max if ord > 0 else min)(abs(x), axis, keepdims=keepdims)
    if ord in (0, 1):
        return sum(abs(x) if ord else (x != 0).astype(x.dtype), axis, keepdims=keepdims)
    total = sum(abs(x) ** ord, axis, keepdims=keepdims)
    return np.where(total == 0, 0, np.where(total == 0, 1, total) ** (1 / ord))


@public
def cumsum(x: Array, axis: int | None = None) -> Array:
    """`np.cumsum`.

    >>> tg.cumsum(tg.Tensor([1.0, 2.0, 3.0]))
    Tensor([1., 3., 6.])
    """
    x = arraylike(x)
    if axis is None:
        x, axis = x.ravel(), 0
    return cumsum_op(x, normalize_axis_index(axis, x.ndim))


@public
def diff(
    x: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    """`np.diff`.

    >>> tg.diff(tg.Tensor([1.0, 3.0, 6.0]))
    Tensor([2., 3.])
    """
    x = arraylike(x)
    if n < 0:
        raise ValueError(f"n is how many times to take differences: pass 0 or more, not {n}")
    before = (slice(None),) * normalize_axis_index(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = x[*before, :1].shape
        parts = [arraylike(part) for part in (prepend, x, append) if part is not None]
        x = concatenate(
            [part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis
        )
    for _ in range(n):
        later, earlier = x[*before, 1:], x[*before, :-1]
        x = later != earlier if x.dtype == bool else later - earlier
    return x if n else x.copy()
