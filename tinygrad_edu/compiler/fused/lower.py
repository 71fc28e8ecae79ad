"""Lowering a Graph to loops, one Node at a time.

A Node that is read once is not stored: its formula becomes part of its reader's loop. Where the
graph is a sum over rows, all its loops run on one tile of rows, which stays in cache, before they
go on to the next.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ... import ops
from ..emit import REDUCTIONS, can_spell
from ..graph import Graph, Node, needed
from ..rows import RowSplit, split_rows
from . import products, selections
from .formulas import call, cast, elementwise
from .loops import Code
from .values import (
    INTEGER,
    Rows,
    Shape,
    Unsupported,
    Value,
    common_shape,
    formula,
    in_memory,
    literal,
    long_axes,
    positions,
)

MOST_NODES = 600
LONGEST_FORMULA = 400
TILE_BYTES = 32_000  # about the size of the fastest cache


def tile_length(split: RowSplit) -> int:
    """Few enough rows to stay in cache, and enough to fill the vector loops."""
    return 32 * min(max(TILE_BYTES // (32 * row_bytes(split)), 1), 8)


def row_bytes(split: RowSplit) -> int:
    """Of the data alone."""
    return sum(x.size // split.rows * x.dtype.itemsize for x in split.sliced)


class Lowering:
    """Writes a graph into `code`. The caller first gives each input its entry in `values`."""

    def __init__(self, graph: Graph) -> None:
        if len(graph.nodes) > MOST_NODES or not all(map(_can_lower, [*graph.inputs, *graph.nodes])):
            raise Unsupported
        self.graph, self.code = graph, Code()
        self.values: dict[Node, Value] = {}
        self.constants: dict[str, np.ndarray] = {}  # become arguments of the kernel
        self.uses = graph.uses()
        self._lengths: dict[int, Rows] = {}  # these three are filled only inside a tile
        self._totals: set[Node] = set()
        self._upcoming: dict[Node, tuple[str, int]] = {}

    def everything(self) -> list[Value]:
        """Write the whole graph, and return its outputs."""
        split = split_rows(self.graph)
        if split is None or split.guessed or split.rows <= 2 * tile_length(split):
            self.nodes(self.graph.nodes)
        else:
            self.nodes(needed([*split.shared, *split.sliced], self.values))
            per_row = [self.code.allocate(x.shape, x.dtype) for x in split.per_row]
            self.tiles(split, split.rows, per_row)
            self.values |= dict(zip(split.per_row, per_row))
            self.nodes(needed(self.graph.outputs, self.values))
        return [self.values[x] for x in self.graph.outputs]

    def tiles(self, split: RowSplit, count: object, per_row: Sequence[Value]) -> None:
        """Write the loop over `count` rows, which fills `per_row` and gives the totals values."""
        code, length = self.code, Rows(tile_length(split))
        self.values |= {x: code.settled(self.values[x]) for x in split.shared}
        outside = dict(self.values)
        nodes = needed([*split.totals, *split.per_row], {*split.shared, *split.sliced})
        self._lengths, self._totals = {split.rows: length}, {*split.totals}
        code.before_tiles = code.lines
        with code.loop(0, count, int(length)) as start:
            code.lines.append(f"rows = minimum({count} - {start}, {length:d})")

            def tile(x: Node, whole: Value) -> Value:
                stride = whole.strides[split.axis(x)]
                pointer = code.let("t", f"moved({whole.pointer}, {start} * {stride})")
                return in_memory(pointer, self._shape(x), x.dtype, whole.strides)

            self.values |= {x: tile(x, outside[x]) for x in split.sliced}
            self._plan_prefetch(split, nodes, length)
            self.nodes(nodes)
            for x, whole in zip(split.per_row, per_row):
                code.assign(tile(x, whole), self.values[x])
        for x in {*nodes} - {*split.totals}:  # these held one tile only
            self.values.pop(x, None)
        self.values |= outside
        self._lengths, self._totals, code.before_tiles = {}, set(), None

    def _plan_prefetch(self, split: RowSplit, nodes: list[Node], length: int) -> None:
        """Share out the fetching of the next tile of data among the products that read this one."""
        data = max(split.sliced, key=lambda x: x.size)
        is_data = lambda x: x is data or (x.op is ops.transpose_op and x.inputs[0] is data)
        readers = [x for x in nodes if x.op is ops.matmul and any(map(is_data, x.parents.values()))]
        size = data.size // split.rows * length
        for number, x in enumerate(readers if split.axis(data) == 0 else []):
            share = size // len(readers)
            pointer = f"moved({self.values[data].pointer}, {size + number * share})"
            self._upcoming[x] = pointer, share * data.dtype.itemsize

    def nodes(self, nodes: Sequence[Node]) -> None:
        for x in nodes:
            value = self._lower(x)
            # A loop that mistook a tile's length would write outside its array.
            assert [*map(str, value.shape)] == [*map(str, self._shape(x))]
            is_fused = self.uses[x] == 1 and len(value.template) < LONGEST_FORMULA
            self.values[x] = value if is_fused else self.code.settled(value)

    def constant(self, array: np.ndarray) -> Value:
        if not array.ndim:
            return literal(array.item(), array.dtype)
        name = self.code.name("c")
        self.constants[name] = array
        return in_memory(name, array.shape, array.dtype)

    def _shape(self, x: Node) -> Shape:
        return tuple(self._lengths.get(length, length) for length in x.shape)

    def _lower(self, x: Node) -> Value:
        op, code, shape = x.op, self.code, self._shape(x)
        if op is None:
            return self.constant(x.value)
        inputs: list[Any] = [self.values[p] if type(p) is Node else p for p in x.inputs]
        first = inputs[0]
        if op.elementwise:
            return elementwise(op, [self._spread(part, shape) for part in inputs], x.dtype)
        if op is ops.broadcast_op:
            return code.settled(first).broadcast(shape)
        if op is ops.transpose_op:
            return first.transposed(inputs[1])
        if op is ops.reshape_op:
            return self._reshaped(first, shape)
        if op is ops.index_op:
            return selections.index(code, first, self._key(*x.inputs[1:]))
        if op is ops.scatter_op:
            result = code.allocate(shape, x.dtype)
            code.fill(result, 0)
            code.add_to(selections.index(code, result, self._key(*x.inputs[2:])), first)
            return result
        if op is ops.pick_op:
            return selections.pick(code, *inputs)
        if op is ops.place_op:
            return selections.place(code, first, inputs[1], shape)
        if op is ops.join_op:
            result, (_, second, axis) = code.allocate(shape, x.dtype), inputs
            code.assign(result.sliced(axis, np.s_[: first.shape[axis]]), cast(first, x.dtype))
            code.assign(result.sliced(axis, np.s_[first.shape[axis] :]), cast(second, x.dtype))
            return result
        if op is ops.cumsum_op:
            result, axis = code.copy(cast(first, x.dtype)), inputs[1]
            if shape[axis] > 1:
                code.add_to(result.sliced(axis, np.s_[1:]), result.sliced(axis, np.s_[:-1]))
            return result
        if op is ops.matmul:
            return self._reshaped(self._product(x, *[cast(v, x.dtype) for v in inputs]), shape)
        if op not in (*REDUCTIONS, ops.any_op, ops.argmax_op, ops.argmin_op):
            raise Unsupported
        axes = range(len(first.shape)) if inputs[1] is None else np.ravel(inputs[1]).tolist()
        if op in (ops.argmax_op, ops.argmin_op):
            result = self._winner(np.maximum if op is ops.argmax_op else np.minimum, first, axes)
        else:
            ufunc = REDUCTIONS.get(op, np.add)  # booleans add with `or`
            result = code.reduce(ufunc, cast(first, x.dtype), axes, x in self._totals)
        return self._reshaped(result, shape)

    def _spread(self, x: Any, shape: Shape) -> Any:
        """What is about to be broadcast is computed first, once for each of its own elements."""
        return self.code.settled(x) if type(x) is Value and prod(x.shape) < prod(shape) else x

    def _reshaped(self, x: Value, shape: Shape) -> Value:
        return x.reshaped(shape) or self._reshaped(self.code.copy(x, long_axes(x.shape)), shape)

    def _winner(self, ufunc: np.ufunc, x: Value, axes: Sequence[int]) -> Value:
        """The first position that holds the best value, or a NaN."""
        x = self.code.settled(x)
        best = self.code.reduce(ufunc, x, axes, total=False)
        text = f"select(({{0}} == {{1}}) | ({{0}} != {{0}}), {{2}}, {np.iinfo(INTEGER).max})"
        places = formula(text, INTEGER, x, best, positions(x.shape, axes))
        return self.code.reduce(np.minimum, places, axes, total=False)

    def _product(self, x: Node, a: Value, b: Value) -> Value:
        if len(a.shape) == 1:
            a = a.viewed((1, *a.shape), [None, 0])
        if len(b.shape) == 1:
            b = b.viewed((*b.shape, 1), [0, None])
        is_plain = len(a.shape) == len(b.shape) == 2 and x.dtype.kind == "f"
        if is_plain and a.shape[1] > 1 and x.size > 1:
            return products.multiply(self.code, a, b, x in self._totals, self._upcoming.get(x))
        if min(*a.shape[-2:], b.shape[-1]) > 8 and x.dtype.kind == "f":
            raise Unsupported  # a stack of large matrices is work for BLAS
        # Otherwise, the definition: a[..., i, k, None] * b[..., None, k, j], summed over k.
        a = self._reshaped(a, (*a.shape, 1))
        b = self._reshaped(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        shape = common_shape([a, b])
        terms = call(np.multiply, self._spread(a, shape), self._spread(b, shape))
        if shape[-2] == 1:
            return terms
        return self.code.reduce(np.add, terms, [len(shape) - 2], x in self._totals)

    def _key(self, key: tuple[Any, ...], *arrays: Node) -> list[Any]:
        """The index with Values in it. A constant mask stands for the places where it is true."""
        parts: list[Any] = []
        for part in ops.filled(key, arrays):
            if type(part) is not Node:
                parts.append(part)
            elif part.dtype.kind == "b" and part.value is not None and part.ndim:
                parts += [self.constant(places) for places in np.nonzero(part.value)]
            else:
                parts.append(self.values[part])
        return parts


def _can_lower(x: Node) -> bool:
    has_type = x.dtype.isnative and (x.dtype.kind in "biu" or x.dtype in (np.float32, np.float64))
    return has_type and x.size > 0 and (x.op is None or can_spell(x.op))
