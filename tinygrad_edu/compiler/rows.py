"""Proving, from the graph alone, that a function can be computed a block of rows at a time.

Say the data has n rows. A Node with an axis of length n is *per row* if its op gives each row from
the same row of its inputs. A sum over that axis is a *total*, which is the sum of the blocks' own
totals. The proof fails if any op mixes rows in another way, or if a per-row Node needs a total.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

from ..engine import ops
from ..engine.ops.indexing import ARRAY, index_op, pick_op, place_op
from ..engine.ops.logic import any_op, argmax_op, argmin_op
from ..engine.ops.reductions import sum_op
from ..engine.ops.shapes import broadcast_op, join_op, reshape_op, transpose_op
from .graph import Graph, Node, needed


@dataclass
class RowSplit:
    """A Graph in three stages: `before` the rows, a `block` of them, and `after` them."""

    graph: Graph
    rows: int
    sliced: list[Node]  # inputs and constants that have rows
    shared: list[Node]  # what every block needs from the stage before
    totals: list[Node]
    per_row: list[Node]  # outputs that have rows
    row_bytes: int  # of all that one row reads and makes

    def axis(self, x: Node) -> int:
        return x.shape.index(self.rows)

    def before(self) -> Graph:
        """From the inputs to `shared`."""
        return Graph(tuple(self.graph.inputs), tuple(self.shared))

    def block(self, length: int) -> Graph:
        """From `shared` and `length` rows of `sliced`, to `totals` and then `per_row`."""
        resized = lambda x: tuple(length if n == self.rows else n for n in x.shape)
        return _cut([*self.shared, *self.sliced], [*self.totals, *self.per_row], resized)

    def after(self) -> Graph:
        """From the inputs, `totals` and `per_row`, to the outputs."""
        known = [*self.graph.inputs, *self.totals, *self.per_row]
        return _cut(known, self.graph.outputs, lambda x: x.shape)


def split_rows(graph: Graph) -> RowSplit | None:
    """The split of `graph` over the rows of its largest array, or None if that is not proved."""
    sources = [*graph.inputs, *[x for x in graph.nodes if x.op is None]]
    largest = max(sources, key=lambda x: x.size, default=None)
    if largest is None or not largest.size or not largest.ndim:
        return None
    n = largest.shape[0]
    sliced, shared, totals, after_totals = {}, {}, [], set()  # type: ignore[var-annotated]
    row_bytes = 0
    for x in graph.nodes:
        if x.op is None:
            continue
        with_rows = [parent for parent in x.parents if n in parent.shape]
        waits = any(parent in after_totals for parent in x.parents)
        if n not in x.shape and not with_rows:
            after_totals.update([x] if waits else [])
            continue
        if waits or any(y.shape.count(n) > 1 for y in [x, *with_rows]):
            return None
        if n in x.shape:
            if not _is_per_row(x, n):
                return None
            row_bytes += x.size // n * x.dtype.itemsize * (x.op is not transpose_op)
        elif _is_total(x, n):
            totals.append(x)
            after_totals.add(x)
        else:
            return None
        sliced |= {parent: None for parent in with_rows if parent.op is None}
        shared |= {parent: None for parent in x.parents if n not in parent.shape}
    if not sliced:
        return None
    per_row = list({x: None for x in graph.outputs if n in x.shape and x.op})
    row_bytes += sum(x.size // n * x.dtype.itemsize for x in sliced)
    return RowSplit(graph, n, list(sliced), list(shared), totals, per_row, row_bytes)


def _is_per_row(x: Node, n: int) -> bool:
    op, first, axis = x.op, x.inputs[0], x.shape.index(n)
    if op.elementwise:  # broadcasting lines the one long axis of each input up with the result's
        return len(x.parents) <= len(op.rules)
    if op in (transpose_op, broadcast_op):
        return True
    if op is ops.matmul:
        return first.shape[-1] != n
    if n not in first.shape:
        # Looking each row's index up in a table without rows, as in np.eye(k)[labels].
        return op is index_op and x.inputs[1] == (ARRAY,) and x.inputs[2].dtype.kind != "b"
    source_axis = first.shape.index(n)
    if op is reshape_op:
        return prod(first.shape[:source_axis]) == prod(x.shape[:axis])
    if op.along_axis:
        return x.inputs[1] is not None and source_axis not in x.inputs[1]
    if op in (argmax_op, argmin_op):
        return x.inputs[1] not in (None, source_axis)
    if op is join_op:
        return x.inputs[2] != axis
    if op in (pick_op, place_op):
        return axis == source_axis == 0
    if op is index_op and axis == source_axis == 0 and all(n not in p.shape for p in x.parents[1:]):
        key = x.inputs[1]
        whole = key[0] == slice(None) or (key[0] is ... and set(map(repr, key[1:])) <= {"None"})
        return whole and key.count(ARRAY) <= 1
    return False


def _is_total(x: Node, n: int) -> bool:
    """Called for a Node without rows whose inputs have them."""
    # NumPy adds booleans with `or`, so `any` adds up over blocks too.
    return x.op in (sum_op, any_op) or (x.op is ops.matmul and x.inputs[0].shape[-1] == n)


def _cut(inputs: list[Node], outputs: list[Node], shape_of: Any) -> Graph:
    """A copy of the part of a graph between `inputs` and `outputs`."""
    copies = {x: Node(None, (), shape_of(x), x.dtype) for x in inputs}
    for x in needed(outputs, inputs):
        parts = [copies[part] if type(part) is Node else part for part in x.inputs]
        if x.op in (reshape_op, broadcast_op):
            parts[1] = shape_of(x)
        copies[x] = Node(x.op, parts, shape_of(x), x.dtype, x.value)
    return Graph(tuple(copies[x] for x in inputs), tuple(copies[x] for x in outputs))
