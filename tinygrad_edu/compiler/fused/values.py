"""An array as a formula of its indices, such as `t1[64 * j + i] + t2[j]`.

Views only change the arithmetic between the brackets, and an elementwise op only wraps the formula
in a longer one. Nothing is computed until a loop is written around it.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Index = dict[int, str]  # the name of the loop counter on each axis
INTEGER = np.dtype(np.int64)


class Unsupported(Exception):
    """This graph is left to NumPy."""


class Rows(int):
    """The length of a tile of rows. The last tile may be shorter, so loops run up to `rows`."""

    def __str__(self) -> str:
        return "rows"


@dataclass(frozen=True)
class Address:
    """A place in memory, counted in elements: `offset + strides · index`."""

    offset: int
    strides: Shape

    def at(self, index: Index) -> str:
        steps = [(self.strides[axis], counter) for axis, counter in index.items()]
        terms = [counter if n == 1 else f"{n} * {counter}" for n, counter in steps if n]
        return " + ".join([*terms, str(self.offset)]).removesuffix(" + 0")


@dataclass(frozen=True)
class Value:
    """`template` is source code, with one `{}` for each of the `addresses`."""

    shape: Shape
    dtype: np.dtype
    template: str
    addresses: tuple[Address, ...] = ()
    pointer: str = ""  # set if the elements simply lie in memory
    is_computed: bool = False  # set if reading an element twice would repeat some work

    def at(self, index: Index) -> str:
        return self.template.format(*[address.at(index) for address in self.addresses])

    @property
    def strides(self) -> Shape:
        return self.addresses[0].strides

    def viewed(self, shape: Shape, axes: Sequence[int | None]) -> Value:
        """A view whose axis k runs along our axis `axes[k]`, or along nothing if that is None."""
        pick = lambda strides: tuple(0 if axis is None else strides[axis] for axis in axes)
        return self._mapped(shape, lambda a: Address(a.offset, pick(a.strides)))

    def transposed(self, order: Sequence[int] = (1, 0)) -> Value:
        return self.viewed(tuple(self.shape[axis] for axis in order), order)

    def broadcast(self, shape: Shape) -> Value:
        own = [axis if length > 1 else None for axis, length in enumerate(self.shape)]
        return self.viewed(shape, [*[None] * (len(shape) - len(own)), *own])

    def sliced(self, axis: int, part: slice) -> Value:
        if part == slice(None):
            return self
        kept = range(self.shape[axis])[part]
        put = lambda items, item: (*items[:axis], item, *items[axis + 1 :])
        moved = lambda a: Address(
            a.offset + kept.start * a.strides[axis], put(a.strides, kept.step * a.strides[axis])
        )
        return self._mapped(put(self.shape, len(kept)), moved)

    def reshaped(self, shape: Shape) -> Value | None:
        """None if the elements must be copied into order first."""
        old, new = long_axes(self.shape), long_axes(shape)
        if [self.shape[axis] for axis in old] == [shape[axis] for axis in new]:
            return self.viewed(shape, [*map(dict(zip(new, old)).get, range(len(shape)))])
        in_order = strides_for(self.shape)
        if all(a.strides[axis] == in_order[axis] for a in self.addresses for axis in old):
            return self._mapped(shape, lambda a: Address(a.offset, strides_for(shape)))
        return None

    def _mapped(self, shape: Shape, change: Callable[[Address], Address]) -> Value:
        return replace(self, shape=shape, addresses=tuple(map(change, self.addresses)))


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > 1]


def strides_for(shape: Shape, order: Iterable[int] | None = None) -> Shape:
    """Strides that leave no gaps, with the last axis of `order` changing fastest."""
    strides, step = [0] * len(shape), 1
    for axis in reversed([*(long_axes(shape) if order is None else order)]):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


def in_memory(pointer: str, shape: Shape, dtype: np.dtype, strides: Shape | None = None) -> Value:
    address = Address(0, strides_for(shape) if strides is None else strides)
    return Value(shape, dtype, pointer + "[{}]", (address,), pointer)


def positions(shape: Shape, axes: Iterable[int]) -> Value:
    """Each element's own number along `axes`: 0, 1, 2..."""
    return Value(shape, INTEGER, "({})", (Address(0, strides_for(shape, axes)),))


def literal(number: Any, dtype: np.dtype) -> Value:
    """A number with its type spelled out, or Numba would widen float32 to float64."""
    try:
        with np.errstate(over="ignore"):
            text = repr(dtype.type(number).item())
    except OverflowError:
        raise Unsupported from None
    text = text.replace("inf", "np.inf").replace("nan", "np.nan")
    is_plain = dtype in (np.float64, np.int64, np.bool_)
    return Value((), dtype, f"({text})" if is_plain else f"np.{dtype.name}({text})")


def common_shape(values: Sequence[Value]) -> Shape:
    ndim = max(len(x.shape) for x in values)
    return tuple(map(max, zip(*[(1,) * (ndim - len(x.shape)) + x.shape for x in values])))


def formula(text: str, dtype: np.dtype, *operands: Value) -> Value:
    """`text`, such as "({0} + {1})", on each element of the operands, broadcast together."""
    shape, template = common_shape(operands), ""
    addresses: list[Address] = []
    for between, field, _, _ in string.Formatter().parse(text):
        template += between
        if field:
            operand = operands[int(field)].broadcast(shape)
            template += operand.template
            addresses += operand.addresses
    return Value(shape, dtype, template, tuple(addresses), is_computed=True)
