"""Ops that rearrange elements. Each rule puts the gradient back where the elements came from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..arrays import arraylike, as_numbers
from ..op import Op, apply
from ..operators import Operators
from ..pytorch import numpy_keywords

# fmt: off
reshape_op = Op("reshape", lambda x, shape: x.reshape(shape), "reshape({0}, {1})",
                lambda g, out, x, shape: g.reshape(x.shape), linear=True)
transpose_op = Op("transpose", lambda x, order: x.transpose(order), "{0}.T",
                  lambda g, out, x, order: g.transpose(np.argsort(order).tolist()), linear=True)
broadcast_op = Op("broadcast_to", np.broadcast_to, "broadcast_to({0}, {1})",
                  lambda g, out, x, shape: g, linear=True)  # the walk undoes broadcasting
astype_op = Op("astype", lambda x, dtype: x.astype(dtype), "{0}",
               lambda g, out, x, dtype: g.astype(x.dtype), elementwise=True, linear=True)
join_op = Op("concatenate", lambda a, b, axis: np.concatenate([a, b], axis),
             "concatenate([{0}, {1}])",
             lambda g, out, a, b, axis: g[*[slice(None)] * axis, : a.shape[axis]],
             lambda g, out, a, b, axis: g[*[slice(None)] * axis, a.shape[axis] :], linear=True)
# fmt: on
# Whole numbers move in steps, so converting to them carries no gradient.
truncate_op = Op("astype", astype_op.forward, "{0}", None, elementwise=True)


def _outline(x: Any) -> np.ndarray:
    """An array with the shape of `x` and no memory, on which NumPy can work out a new shape."""
    return np.empty(arraylike(x).shape, dtype=[])


def reshape(x: Any, shape: Any) -> Any:
    """`np.reshape`.

    >>> tg.reshape(tg.Tensor([1.0, 2.0]), (-1, 1)).shape
    (2, 1)
    """
    return apply(reshape_op, arraylike(x), _outline(x).reshape(shape).shape)


def ravel(x: Any) -> Any:
    """`np.ravel`.

    >>> tg.ravel(tg.Tensor([[1.0], [2.0]]))
    Tensor([1., 2.])
    """
    return reshape(x, -1)


@numpy_keywords
def squeeze(x: Any, axis: Any = None) -> Any:
    """`np.squeeze`.

    >>> tg.squeeze(tg.Tensor([[1.0], [2.0]])).shape
    (2,)
    """
    return reshape(x, _outline(x).squeeze(axis).shape)


def expand_dims(x: Any, axis: Any) -> Any:
    """`np.expand_dims`.

    >>> tg.expand_dims(tg.Tensor([1.0, 2.0]), 0).shape
    (1, 2)
    """
    return reshape(x, np.expand_dims(_outline(x), axis).shape)


def transpose(x: Any, axes: Any = None) -> Any:
    """`np.transpose`.

    >>> tg.transpose(tg.Tensor([[1.0, 2.0]])).shape
    (2, 1)
    """
    x = arraylike(x)
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    return apply(transpose_op, x, order)


def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    """`np.swapaxes`.

    >>> tg.swapaxes(tg.Tensor(np.ones((2, 3, 4))), -1, -2).shape
    (2, 4, 3)
    """
    order = list(range(arraylike(x).ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(x, order)


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    """`np.moveaxis`.

    >>> tg.moveaxis(tg.Tensor(np.ones((2, 3, 4))), 0, -1).shape
    (3, 4, 2)
    """
    numbered = np.empty(range(arraylike(x).ndim), dtype=[])  # each axis is as long as its number
    return transpose(x, np.moveaxis(numbered, source, destination).shape)


def broadcast_to(x: Any, shape: Any) -> Any:
    """`np.broadcast_to`.

    >>> tg.broadcast_to(tg.Tensor(1.0), 2)
    Tensor([1., 1.])
    """
    return apply(broadcast_op, arraylike(x), np.broadcast_shapes(shape))


def astype(x: Any, dtype: Any) -> Any:
    """`np.astype`. Only conversion to floats carries a gradient.

    >>> tg.astype(tg.Tensor([1.5]), np.float32)
    Tensor([1.5], dtype=float32)
    """
    dtype = as_numbers(np.empty(0, dtype)).dtype
    return apply(astype_op if dtype.kind == "f" else truncate_op, arraylike(x), dtype)


@numpy_keywords
def concatenate(parts: Sequence[Any], axis: int | None = 0) -> Any:
    """`np.concatenate`.

    >>> tg.concatenate([tg.Tensor([1.0]), [2.0, 3.0]])
    Tensor([1., 2., 3.])
    """
    parts = [ravel(part) if axis is None else arraylike(part) for part in parts]
    if not any(isinstance(part, Operators) for part in parts):
        return np.concatenate(parts, axis)
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    # Joining neighbours in rounds needs only a two-input op, and copies each part log(n) times.
    while len(parts) > 1:
        joined = [apply(join_op, a, b, axis) for a, b in zip(parts[::2], parts[1::2])]
        parts = joined + parts[2 * len(joined) :]
    return +parts[0] if parts[0]._op is None else parts[0]  # never the parameter itself


@numpy_keywords
def stack(parts: Sequence[Any], axis: int = 0) -> Any:
    """`np.stack`: the way to make one Tensor from several.

    >>> tg.stack([tg.Tensor(1.0), tg.Tensor(2.0)])
    Tensor([1., 2.])
    """
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def hstack(parts: Sequence[Any]) -> Any:
    """`np.hstack`.

    >>> tg.hstack([tg.Tensor(1.0), [2.0, 3.0]])
    Tensor([1., 2., 3.])
    """
    parts = [reshape(part, np.atleast_1d(_outline(part)).shape) for part in parts]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1)


def vstack(parts: Sequence[Any]) -> Any:
    """`np.vstack`.

    >>> tg.vstack([tg.Tensor([1.0, 2.0]), [3.0, 4.0]]).shape
    (2, 2)
    """
    return concatenate([reshape(part, np.atleast_2d(_outline(part)).shape) for part in parts])


def column_stack(parts: Sequence[Any]) -> Any:
    """`np.column_stack`.

    >>> tg.column_stack([tg.Tensor([1.0, 2.0, 3.0]), np.ones(3)]).shape
    (3, 2)
    """
    parts = [arraylike(part) for part in parts]
    columns = [p if p.ndim > 1 else reshape(p, (math.prod(p.shape), 1)) for p in parts]
    return concatenate(columns, 1)
