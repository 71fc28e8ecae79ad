"""All of NumPy's indexing, as one op that gathers and one that scatters back."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import core
from ..core import Array
from .arrays import Operand, arraylike, as_numbers, select
from .kinds import Op, Rearranging
from .names import public

# Index arrays are inputs of the op, so that the compiler can trace them. This marks their places.
ARRAY = "array"


def filled(key: tuple[Any, ...], arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """The index as the user wrote it."""
    if not arrays:
        return key
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


def _scatter(g: Array, shape: tuple[int, ...], key: tuple[Any, ...], *arrays: Array) -> Array:
    result = np.zeros(shape, g.dtype)
    if len(shape) == 1 and key == (ARRAY,) and arrays[0].dtype != bool:
        arrays, g = (np.ravel(arrays[0]),), np.ravel(g)  # NumPy is far quicker on flat ones
    if arrays:
        np.add.at(result, filled(key, arrays), g)  # an element picked twice gets both gradients
    else:
        result[key] = g
    return result


def _put(values: Array, shape: tuple[int, ...], key: tuple[Any, ...], *arrays: Array) -> Array:
    result = np.zeros(shape, values.dtype)
    result[filled(key, arrays)] = values  # of two values for one element, the last stays
    return result


def _place(x: Array, columns: Array, width: int) -> Array:
    result = np.zeros((len(x), width), x.dtype, order="F")  # as log_softmax stores its table
    result[np.arange(len(x)), columns] = x
    return result


# fmt: off
# On a stack, only slices are quick: arrays of indices can move axes.
index_op = Rearranging(
    "index", lambda x, key, *arrays: x[filled(key, arrays)], "{0}[{1}]",
    lambda g, out, x, key, *arrays: scatter_op(g, x.shape, key, *arrays), drops=True,
    on_stack=lambda stack, key, *arrays: None if arrays else stack[:, *key])
scatter_op: Op = Op(
    "scatter", _scatter, "scatter({0}, {2})",
    lambda g, out, x, shape, key, *arrays: index_op(g, key, *arrays), linear=True,
    on_stack=lambda stack, shape, key, *arrays:
        None if arrays else scatter_op(stack, (len(stack), *shape), (slice(None), *key)))
put_op = Op("put", _put, "put({0}, {2})", None)  # for element numbers, which need no gradient

# One column from each row of a table, as a classifier's loss needs. Columns are 0, 1, 2...
pick_op = Op("pick", lambda x, columns: x[np.arange(len(x)), columns], "{0}[rows, {1}]",
             lambda g, out, x, columns: place_op(g, columns, x.shape[1]), None, linear=True,
             keeps_axes=True)
place_op: Op = Op("place", _place, "{0} * one_hot({1})",
                  lambda g, out, x, columns, width: pick_op(g, columns), None, linear=True)
# fmt: on


def getitem(x: Array, key: Any) -> Array:
    """`x[key]`. As in NumPy, slices give a view and arrays of indices give a copy."""
    places, arrays = split_key(key)
    is_view = not arrays or all(
        not a.ndim and isinstance(a, Operand) for a in arrays
    )  # traced ints
    return select(x, lambda whole: index_op(whole, places, *arrays), is_view)


def split_key(key: Any) -> tuple[tuple[Any, ...], list[Array]]:
    """An index as the ops take it: its arrays apart, with ARRAY in their places."""
    places: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis or type(part) is int:
            places.append(part)
        elif isinstance(part, slice):
            ends = (part.start, part.stop, part.step)
            places.append(slice(*[end if end is None else end.__index__() for end in ends]))
        elif isinstance(part, np.integer):
            places.append(int(part))
        else:
            part = _index_array(part)
            places.append(part if type(part) is int else ARRAY)
            arrays += [] if type(part) is int else [part]
    return tuple(places), arrays


def _index_array(part: Any) -> Array:
    if not isinstance(part, Operand):
        part = np.array(part)  # a copy, in case the user changes the index before backward()
        if not part.size and part.dtype.kind == "f":  # the empty list
            part = part.astype(np.intp)
    if part.dtype.kind not in "biu":
        raise IndexError(
            f"an index must hold integers or booleans, not {part.dtype}: convert with .astype(int)"
        )
    if isinstance(part, Operand) and not part.ndim and part.dtype.kind != "b":  # type: ignore[attr-defined]
        number = as_numbers(part)
        return part if isinstance(number, Operand) else int(number)
    return part


@public
def take(x: Array, indices: Array, axis: int | None = None) -> Array:
    """`np.take`.

    >>> tg.take(tg.Tensor([5.0, 6.0]), [1, 1, 0])
    Tensor([6., 6., 5.])
    """
    x = arraylike(x)
    if axis is None:
        x, axis = x.ravel(), 0
    if arraylike(indices).dtype.kind == "b":  # np.take reads booleans as 0 and 1, not as a mask
        indices = arraylike(indices).astype(np.intp)
    places, arrays = split_key((*[slice(None)] * normalize_axis_index(axis, x.ndim), indices))
    return index_op(x, places, *arrays)  # a copy, even for a single index


@public
def take_along_axis(x: Array, indices: Array, axis: int = -1) -> Array:
    """`np.take_along_axis`.

    >>> tg.take_along_axis(tg.Tensor([[1.0, 2.0], [3.0, 4.0]]), np.array([[1], [0]]), 1).ravel()
    Tensor([2., 3.])
    """
    key: list[Any] = list(np.ix_(*[np.arange(length) for length in arraylike(x).shape]))
    key[axis] = indices
    return getitem(x, tuple(key))


@public
def flip(x: Array, axis: core.Axis = None) -> Array:
    """`np.flip`.

    >>> tg.flip(tg.Tensor([1.0, 2.0]))
    Tensor([2., 1.])
    """
    x = arraylike(x)
    ndim = x.ndim
    flipped = range(ndim) if axis is None else normalize_axis_tuple(axis, ndim)
    return getitem(x, tuple(slice(None, None, -1 if a in flipped else None) for a in range(ndim)))
