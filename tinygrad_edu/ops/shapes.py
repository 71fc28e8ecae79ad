"""Ops that rearrange elements. Each rule puts the gradient back where the elements came from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import core
from ..core import Array
from .arrays import Operand, arraylike, as_numbers, select
from .kinds import Elementwise, Rearranging, padded
from .names import public

# fmt: off
reshape_op = Rearranging(
    "reshape", lambda x, shape: x.reshape(shape), "reshape({0}, {1})",
    lambda g, out, x, shape: g.reshape(x.shape),
    on_stack=lambda stack, shape: stack.reshape(len(stack), *shape))
transpose_op = Rearranging(
    "transpose", lambda x, order: x.transpose(order), "{0}.T",
    lambda g, out, x, order: g.transpose(np.argsort(order).tolist()),
    on_stack=lambda stack, order: stack.transpose(0, *[axis + 1 for axis in order]))
broadcast_op = Rearranging(
    "broadcast_to", np.broadcast_to, "broadcast_to({0}, {1})",
    lambda g, out, x, shape: g,  # the walk undoes broadcasting
    on_stack=lambda stack, shape: np.broadcast_to(padded(stack, len(shape)), (len(stack), *shape)))
join_op: Rearranging = Rearranging(
    "concatenate", lambda a, b, axis: np.concatenate([a, b], axis), "concatenate([{0}, {1}])",
    lambda g, out, a, b, axis: g[*[slice(None)] * axis, : a.shape[axis]],
    lambda g, out, a, b, axis: g[*[slice(None)] * axis, a.shape[axis] :],
    on_stack=lambda a, b, axis: join_op(a, b, axis + 1), source="np.concatenate([{0}, {1}], {2})")
astype_op = Elementwise(
    "astype", lambda x, dtype: x.astype(dtype), "{0}",
    lambda g, out, x, dtype: g.astype(x.dtype), linear=True, source="np.asarray({0}, {1})")
# fmt: on
# Whole numbers move in steps, so converting to them carries no gradient.
truncate_op = Elementwise("astype", astype_op.forward, "{0}", None, source=astype_op.source)


def _outline(x: Array) -> np.ndarray:
    """An array with the shape of `x` and no memory, on which NumPy can work out a new shape."""
    return np.empty(arraylike(x).shape, dtype=[])


@public
def reshape(x: Array, shape: Any, order: str = "C") -> Array:
    """`np.reshape`.

    >>> tg.reshape(tg.Tensor([1.0, 2.0]), (-1, 1)).shape
    (2, 1)
    """
    x = arraylike(x)
    shape = _outline(x).reshape(shape).shape
    if _is_by_columns(order):
        return transpose(reshape(transpose(x), shape[::-1]))
    # Splitting an axis always gives a view. Joining two does only if they are neighbours in memory.
    lengths = [n for n in x.shape if n != 1]
    is_view = len(lengths) < 2 or lengths == [n for n in shape if n != 1]
    return select(x, lambda whole: reshape_op(whole, shape), is_view or None)


def _is_by_columns(order: str) -> bool:
    if order not in ("C", "F", "c", "f"):
        raise ValueError(
            f'order={order!r} depends on how memory is laid out: pass "C" to go row by row, or '
            '"F" to go column by column'
        )
    return order in "Ff"


@public
def ravel(x: Array, order: str = "C") -> Array:
    """`np.ravel`.

    >>> tg.ravel(tg.Tensor([[1.0], [2.0]]))
    Tensor([1., 2.])
    """
    x = arraylike(x)
    if _is_by_columns(order):
        return ravel(transpose(x))

    shape = (math.prod(x.shape),)

    def flat(whole: Array) -> Array:
        # Unlike reshape, NumPy's ravel copies whatever has gaps between its elements.
        return reshape_op(whole, shape) if isinstance(whole, Operand) else whole.ravel()

    return select(x, flat, is_view=None)


@public
def squeeze(x: Array, axis: core.Axis = None) -> Array:
    """`np.squeeze`.

    >>> tg.squeeze(tg.Tensor([[1.0], [2.0]])).shape
    (2,)
    """
    return reshape(x, _outline(x).squeeze(axis).shape)


@public
def expand_dims(x: Array, axis: int | tuple[int, ...]) -> Array:
    """`np.expand_dims`.

    >>> tg.expand_dims(tg.Tensor([1.0, 2.0]), 0).shape
    (1, 2)
    """
    return reshape(x, np.expand_dims(_outline(x), axis).shape)


@public
def transpose(x: Array, axes: Any = None) -> Array:
    """`np.transpose`.

    >>> tg.transpose(tg.Tensor([[1.0, 2.0]])).shape
    (2, 1)
    """
    x = arraylike(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return select(x, lambda whole: transpose_op(whole, order))


@public
def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    """`np.swapaxes`.

    >>> tg.swapaxes(tg.Tensor(np.ones((2, 3, 4))), -1, -2).shape
    (2, 4, 3)
    """
    order = list(range(arraylike(x).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


@public
def moveaxis(x: Array, source: Any, destination: Any) -> Array:
    """`np.moveaxis`.

    >>> tg.moveaxis(tg.Tensor(np.ones((2, 3, 4))), 0, -1).shape
    (3, 4, 2)
    """
    numbered = np.empty(range(arraylike(x).ndim), dtype=[])  # each axis is as long as its number
    return transpose(x, np.moveaxis(numbered, source, destination).shape)


@public
def broadcast_to(x: Array, shape: Any) -> Array:
    """`np.broadcast_to`.

    >>> tg.broadcast_to(tg.Tensor(1.0), 2)
    Tensor([1., 1.])
    """
    shape = np.broadcast_shapes(shape)
    return select(arraylike(x), lambda whole: broadcast_op(whole, shape))


@public
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """`np.astype`. Only conversion to floats carries a gradient.

    >>> tg.astype(tg.Tensor([1.5]), np.float32)
    Tensor([1.5], dtype=float32)
    """
    dtype = as_numbers(np.empty(0, dtype)).dtype
    if not copy and arraylike(x).dtype == dtype:
        return arraylike(x)
    return (astype_op if dtype.kind == "f" else truncate_op)(arraylike(x), dtype)


@public
def concatenate(parts: Sequence[Array], axis: int | None = 0) -> Array:
    """`np.concatenate`.

    >>> tg.concatenate([tg.Tensor([1.0]), [2.0, 3.0]])
    Tensor([1., 2., 3.])
    """
    parts = [ravel(part) if axis is None else arraylike(part) for part in parts]
    if not any(isinstance(part, Operand) for part in parts):
        return np.concatenate(parts, axis)
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    if len(parts) == 1:
        return +parts[0]  # a copy
    # Joining neighbours in rounds needs only a two-input op, and copies each part log(n) times.
    while len(parts) > 1:
        joined = [join_op(a, b, axis) for a, b in zip(parts[::2], parts[1::2])]
        parts = joined + parts[2 * len(joined) :]
    return parts[0]


@public
def stack(parts: Sequence[Array], axis: int = 0) -> Array:
    """`np.stack`: the way to make one Tensor from several.

    >>> tg.stack([tg.Tensor(1.0), tg.Tensor(2.0)])
    Tensor([1., 2.])
    """
    return concatenate([expand_dims(part, axis) for part in parts], axis)


@public
def hstack(parts: Sequence[Array]) -> Array:
    """`np.hstack`.

    >>> tg.hstack([tg.Tensor(1.0), [2.0, 3.0]])
    Tensor([1., 2., 3.])
    """
    parts = [reshape(part, np.atleast_1d(_outline(part)).shape) for part in parts]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1)


@public
def vstack(parts: Sequence[Array]) -> Array:
    """`np.vstack`.

    >>> tg.vstack([tg.Tensor([1.0, 2.0]), [3.0, 4.0]]).shape
    (2, 2)
    """
    return concatenate([reshape(part, np.atleast_2d(_outline(part)).shape) for part in parts])


@public
def column_stack(parts: Sequence[Array]) -> Array:
    """`np.column_stack`.

    >>> tg.column_stack([tg.Tensor([1.0, 2.0, 3.0]), np.ones(3)]).shape
    (3, 2)
    """
    parts = [arraylike(part) for part in parts]
    columns = [p if p.ndim > 1 else reshape(p, (math.prod(p.shape), 1)) for p in parts]
    return concatenate(columns, 1)
