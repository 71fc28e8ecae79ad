"""The source of one kernel as it is written: its memory, and the loops that fill that memory."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import prod

import numpy as np

from ..emit import indented
from .formulas import call, cast
from .values import Index, Shape, Unsupported, Value, in_memory, literal, long_axes, strides_for

CACHE_LINE = 64
STACK_BYTES = 128_000  # a small part of any thread's stack
MOST_LOOPS = 120  # some five seconds of compiling


class Code:
    """Lines of Python for Numba. Every name in them is a letter and a number of our own."""

    def __init__(self) -> None:
        self.definitions: list[str] = []  # above the function
        self.setup: list[str] = []  # at its start
        self.lines: list[str] = []
        self.before_tiles: list[str] | None = None  # set while inside a loop over tiles
        self.stack_bytes = self.heap_bytes = self.loop_count = 0
        self._numbers = itertools.count()

    def name(self, letter: str) -> str:
        return f"{letter}{next(self._numbers)}"

    def let(self, letter: str, text: str) -> str:
        name = self.name(letter)
        self.lines.append(f"{name} = {text}")
        return name

    def allocate(self, shape: Shape, dtype: np.dtype, order: Sequence[int] | None = None) -> Value:
        """The stack is best, since LLVM then knows that nothing else points into the array."""
        name, size = self.name("t"), prod(shape)
        room, zero = round_up(size * dtype.itemsize, CACHE_LINE), literal(0, dtype).template
        if self.stack_bytes + room <= STACK_BYTES:
            self.setup.append(f"{name} = on_stack({size:d}, {zero})")
            self.stack_bytes += room
        else:
            self.setup.append(f"{name} = on_heap(heap, {self.heap_bytes}, {zero})")
            self.heap_bytes += room
        return in_memory(name, shape, dtype, strides_for(shape, order))

    def fill(self, fresh: Value, number: float) -> None:
        text = literal(number, fresh.dtype).template
        self.lines.append(f"fill({fresh.pointer}, {prod(fresh.shape):d}, {text})")

    def count_loops(self, more: int) -> None:
        self.loop_count += more
        if self.loop_count > MOST_LOOPS:
            raise Unsupported

    @contextmanager
    def loop(self, *limits: object) -> Iterator[str]:
        self.count_loops(1)
        counter, outer, self.lines = self.name("i"), self.lines, []
        yield counter
        outer += [f"for {counter} in range({', '.join(map(str, limits))}):", *indented(self.lines)]
        self.lines = outer

    @contextmanager
    def loops(self, shape: Shape, axes: Sequence[int]) -> Iterator[Index]:
        with ExitStack() as nest:
            yield {axis: nest.enter_context(self.loop(shape[axis])) for axis in axes}

    @contextmanager
    def hoisted(self, wanted: bool) -> Iterator[None]:
        """If `wanted`, write above the loop over tiles, where the lines run only once."""
        inside = self.lines
        if wanted and self.before_tiles is not None:
            self.lines = self.before_tiles
        yield
        self.lines = inside

    def assign(self, target: Value, value: Value) -> None:
        value = value.broadcast(target.shape)
        with self.loops(target.shape, loop_order(target, value)) as index:
            self.lines.append(f"{target.at(index)} = {value.at(index)}")

    def add_to(self, target: Value, value: Value) -> None:
        self.assign(target, call(np.add, target, cast(value, target.dtype)))

    def copy(self, value: Value, order: Sequence[int] | None = None) -> Value:
        """`value` in fresh memory, laid out in `order`, or else in the order quickest to read."""
        order = loop_order(value) if order is None else order
        target = self.allocate(value.shape, value.dtype, order)
        self.assign(target, value)
        return target

    def stored(self, value: Value) -> Value:
        return value if value.pointer else self.copy(value)

    def settled(self, value: Value) -> Value:
        """`value`, computed now so that reading it again is cheap."""
        if not value.is_computed:
            return value
        if prod(value.shape) == 1:
            return Value(value.shape, value.dtype, self.let("s", value.at({})))
        return self.copy(value)

    def reduce(self, ufunc: np.ufunc, value: Value, axes: Sequence[int], total: bool) -> Value:
        """`ufunc.reduce` with the axes kept. A `total` carries on from one tile to the next."""
        order = loop_order(value)
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(value.shape))
        result = self.allocate(shape, value.dtype, [axis for axis in order if axis not in axes])
        with self.hoisted(total):
            self.fill(result, _identity(ufunc, value.dtype))
        target = result.broadcast(value.shape)
        if not order or order[-1] not in axes:
            self.assign(target, call(ufunc, target, value))
            return result
        with self.loops(value.shape, order[:-1]) as outer:
            is_float_sum = ufunc is np.add and value.dtype.kind == "f"
            # NumPy adds in pairs, which rounds little. One running sum needs float64 to match it.
            dtype = np.dtype(np.float64) if is_float_sum else value.dtype
            running = Value((), dtype, self.let("s", cast(target, dtype).at(outer)))
            with self.loops(value.shape, order[-1:]) as inner:
                step = call(ufunc, running, value).at(outer | inner)
                if is_float_sum:
                    step = f"accumulate({running.template}, {value.at(outer | inner)})"
                self.lines.append(f"{running.template} = {step}")
            self.lines.append(f"{target.at(outer)} = {running.template}")
        return result


def loop_order(*values: Value) -> list[int]:
    """The axes, with the one that vectorises best last: long, and without gaps in memory."""
    shape = values[0].shape
    gaps = lambda axis: sum(abs(a.strides[axis]) > 1 for x in values for a in x.addresses)
    return sorted(long_axes(shape), key=lambda axis: -(gaps(axis) + 8 / shape[axis]))


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


def _identity(ufunc: np.ufunc, dtype: np.dtype) -> float:
    if ufunc is np.add:
        return 0
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if ufunc is np.maximum else np.iinfo(dtype).max
    least, most = (-np.inf, np.inf) if dtype.kind == "f" else (False, True)
    return least if ufunc is np.maximum else most
