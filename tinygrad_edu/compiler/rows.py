"""Proving, from the graph alone, that a function can be computed a block of rows at a time.

Say the data has n rows. A Node with an axis of length n is *per row* if its op gives each row from
the same row of its inputs. A sum over that axis is a *total*, which is the sum of the blocks' own
totals. The proof fails if any op mixes rows in another way, or if the rows need a total of the
table, as centring it does. A total of the other data, such as the sum of the rows' weights, is
cheap, and is taken before the blocks start.

There is one exception. A gradient's masks ask whether *any* row used an element, and the answer is
nearly always yes. So such a total is *guessed*, and the blocks run again if it comes out otherwise.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from .. import ops
from ..ops import ARRAY, any_op, broadcast_op, index_op, reshape_op, scatter_op, transpose_op
from .emit import can_spell
from .graph import Graph, Node, needed


@dataclass
class RowSplit:
    """A Graph in three stages: `before` the rows, a `block` of them, and `after` them."""

    graph: Graph
    rows: int
    sliced: list[Node]  # inputs and constants that have rows
    shared: list[Node]  # what every block needs from the stage before
    guessed: list[Node]
    totals: list[Node]  # the last of these check `guessed`
    per_row: list[Node]  # outputs that have rows
    row_bytes: int  # of all that one row reads and makes

    def axis(self, x: Node) -> int:
        return x.shape.index(self.rows)

    def before(self) -> Graph:
        """From the inputs and `guessed`, to `shared` and then all of `sliced`."""
        return _cut([*self.graph.inputs, *self.guessed], [*self.shared, *self.sliced])

    def block(self, length: int) -> Graph:
        """From `shared` and `length` rows of `sliced`, to `totals` and then `per_row`."""
        resized = lambda x: tuple(length if n == self.rows else n for n in x.shape)
        return _cut([*self.shared, *self.sliced], [*self.totals, *self.per_row], resized)

    def after(self) -> Graph:
        """From the inputs, `guessed`, `totals` and `per_row`, to the outputs."""
        known = [*self.graph.inputs, *self.guessed, *self.totals, *self.per_row]
        return _cut(known, self.graph.outputs)


def split_rows(graph: Graph) -> RowSplit | None:
    """The split of `graph` over the rows of its largest array, or None if that is not proved."""
    sources = [*graph.inputs, *[x for x in graph.nodes if x.op is None]]
    table = max(sources, key=lambda x: x.size, default=None)
    if table is None or not table.size or not table.ndim:
        return None
    n = table.shape[0]

    early = _without_rows([x for x in graph.nodes if _meets_rows(x, n)], n)
    guessed = [x for x in needed(early) if _is_mask_of_all_rows(x, n)]
    if any(x is table for x in needed(early, {*guessed})):
        return None
    checks = [Node(x.op, x.inputs, x.shape, x.dtype) for x in guessed]
    steps = [x for x in needed([*graph.outputs, *checks], {*early, *guessed}) if _meets_rows(x, n)]
    if not all(_is_per_row(x, n) if n in x.shape else _is_total(x, n) for x in steps):
        return None

    read = dict.fromkeys(parent for x in steps for parent in x.parents.values())
    sliced = [x for x in read if x.op is None and n in x.shape]
    if not sliced or any(x.shape.count(n) > 1 for x in [*sliced, *steps]):
        return None  # with as many columns as rows, there is no telling which is which
    totals = [x for x in steps if n not in x.shape]
    per_row = [x for x in dict.fromkeys(graph.outputs) if n in x.shape and x.op]
    shared = _without_rows(steps, n)
    return RowSplit(
        graph, n, sliced, shared, guessed, totals, per_row, _row_bytes(sliced, steps, n)
    )


def _row_bytes(sliced: list[Node], steps: list[Node], n: int) -> int:
    stored = {(x, x.dtype) for x in [*sliced, *steps] if x.op is not transpose_op}
    # A product first converts both sides to its own dtype: eight times the size, for 8-bit pixels.
    products = [x for x in steps if x.op is ops.matmul]
    stored |= {
        (side, x.dtype) for x in products for side in x.parents.values() if side.dtype != x.dtype
    }
    return max(1, sum(x.size // n * dtype.itemsize for x, dtype in stored if n in x.shape))


def _is_mask_of_all_rows(x: Node, n: int) -> bool:
    return x.op is any_op and x.backward and n in x.inputs[0].shape and n not in x.shape


def _meets_rows(x: Node, n: int) -> bool:
    return x.op is not None and any(n in y.shape for y in [x, *x.parents.values()])


def _without_rows(steps: list[Node], n: int) -> list[Node]:
    """Those inputs of `steps` that are the same for every row."""
    return list(dict.fromkeys(y for x in steps for y in x.parents.values() if n not in y.shape))


def _is_per_row(x: Node, n: int) -> bool:
    """An op's kind knows, except where the answer lies in the settings of one op."""
    op, first, axis = x.op, x.inputs[0], x.shape.index(n)
    if op in (transpose_op, broadcast_op) or op.keeps_rows_apart(x.inputs, n):
        return can_spell(op)
    if op is scatter_op:
        return _takes_every_row(x, x.inputs[2], x.inputs[3:], n)
    if n not in getattr(first, "shape", ()):
        # Looking each row's index up in a table without rows, as in np.eye(k)[labels].
        return op is index_op and x.inputs[1] == (ARRAY,) and x.inputs[2].dtype.kind != "b"
    source_axis = first.shape.index(n)
    if op is index_op:
        return _takes_every_row(first, x.inputs[1], x.inputs[2:], n)
    if op is reshape_op:
        return prod(first.shape[:source_axis]) == prod(x.shape[:axis])
    if op in (ops.argmax_op, ops.argmin_op, ops.cumsum_op, ops.join_op):
        return x.inputs[len(op.rules)] not in (None, source_axis)
    return op in (ops.pick_op, ops.place_op) and axis == source_axis == 0


def _takes_every_row(x: Node, key: tuple[Any, ...], arrays: Sequence[Node], n: int) -> bool:
    """Whether `x[key]` has a plain `:` on the axis of the rows."""
    if any(n in a.shape or (a.dtype.kind == "b" and a.ndim != 1) for a in arrays):
        return False
    parts = [part for part in key if part is not None]  # each of these stands for one axis
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * (x.ndim - len(parts) + parts.count(...))
    return parts[x.shape.index(n)] == slice(None)


def _is_total(x: Node, n: int) -> bool:
    """Called for a Node without rows whose inputs have them."""
    # NumPy adds booleans with `or`, so `any` adds up over blocks too.
    return x.op in (ops.sum_op, any_op) or (x.op is ops.matmul and x.inputs[0].shape[-1] == n)


def _cut(
    inputs: list[Node], outputs: list[Node], shape_of: Callable[[Node], Any] = lambda x: x.shape
) -> Graph:
    """A copy of the part of a graph between `inputs` and `outputs`."""
    copies = {x: Node(None, (), shape_of(x), x.dtype) for x in inputs}
    for x in needed(outputs, {*inputs}):
        parts = [copies[part] if type(part) is Node else part for part in x.inputs]
        if x.op in (reshape_op, broadcast_op, scatter_op):
            parts[1] = shape_of(x)
        copies[x] = Node(x.op, parts, shape_of(x), x.dtype, x.value)
    return Graph(tuple(copies[x] for x in inputs), tuple(copies[x] for x in outputs))
