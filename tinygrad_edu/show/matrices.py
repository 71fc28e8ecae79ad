"""Arrays that were put together from rows or slices, written as one array or one matrix product.

A Jacobian is a stack of rows, each the same expression of another unit vector. Putting the identity
matrix in the place of those vectors gives all the rows at once. Where that takes more than a matrix
product, the expression is written once, with a letter for the unit vector.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from .. import ops
from ..compiler.graph import Node, NodeRules, made_by, number, recorder, step_key
from ..ops.arrays import SMALL
from ..ops.kinds import Op
from ..ops.matching import NoMatch, Rules, rule
from ..tensor.mode import current_mode
from .algebra import LONGEST, count_op, written

LONGEST_ROW = 30  # steps, of an expression that has to fit on one line

Pieces = dict[range, Any]  # some rows of an array, and the values that it has there


def _assemble(shape: tuple[int, ...], places: tuple[range, ...], *values: Any) -> np.ndarray:
    result = np.zeros(shape)
    for rows, value in zip(places, values):
        result[rows.start : rows.stop] = value
    return result


# These ops are only ever printed.
pieces_op = Op("array", _assemble, "array({0})")
eye_op = Op("eye", np.eye, "eye({0})", None)
diag_op = Op("diag", np.diag, "diag({0})", None)
each_op = Op("array", np.array, "array([{0} for {1} in {2}])", None, None, None)
unit_op = Op("unit", np.array, "E")  # what `each_op` counts through


def pieces_of(x: Any) -> Pieces:
    return dict(zip(x.inputs[1], x.inputs[2:])) if made_by(x, pieces_op) else {}


def _assembled(pieces: Pieces, shape: tuple[int, ...]) -> Node | None:
    places = tuple(sorted(pieces, key=lambda rows: rows.start))
    if len(places) > LONGEST or any(a.stop > b.start for a, b in pairwise(places)):
        return None
    return written(pieces_op, shape, places, *[pieces[rows] for rows in places], shape=shape)


def _scattered(values: Node, shape: tuple[int, ...], key: tuple[Any, ...]) -> Node | None:
    """The gradient of `p[0]` or `p[1:]`."""
    if len(shape) > 2 or not key or type(key[0]) not in (int, slice):
        return None
    rows = range(shape[0])[key[0]]
    rows = range(rows, rows + 1) if type(rows) is int else rows
    is_block = rows and rows.step == 1 and all(part == slice(None) for part in key[1:])
    return _assembled({rows: values}, shape) if is_block else None


def _added(a: Node, b: Node) -> Node | None:
    mine, theirs = pieces_of(a), pieces_of(b)
    sums = {rows: mine[rows] + theirs[rows] for rows in mine if rows in theirs}
    return _assembled(mine | theirs | sums, a.shape) if a.shape == b.shape else None


def _entry(x: Node, key: tuple[Any, ...]) -> Any:
    if len(key) != 1 or type(key[0]) is not int:
        return None
    if x.value is not None and x.ndim == 1 and current_mode().in_rule:
        return x.value[key]
    row = key[0] % len(x)
    piece = pieces_of(x).get(range(row, row + 1))
    return None if piece is None else piece.reshape(x.shape[1:])


def _rows_of(x: Node) -> list[Node]:
    if x.op is ops.join_op and x.inputs[2] == 0:
        return _rows_of(x.inputs[0]) + _rows_of(x.inputs[1])
    if len(x) == len(pieces_of(x)):
        return [piece.reshape(x.shape[1:]) for piece in pieces_of(x).values()]
    if len(x) == 1 and x.op in (ops.reshape_op, ops.broadcast_op):
        return [x.reshape(x.shape[1:])]
    raise NoMatch


def _stacked(top: Node, bottom: Node) -> Node | None:
    rows = _rows_of(top) + _rows_of(bottom)
    shape = (len(rows), *top.shape[1:])
    with suppress(NoMatch):
        return matrix(_in_common(rows)).reshape(shape)
    with suppress(NoMatch):
        return _for_each_unit(_in_common(rows), shape)
    pieces = {range(i, i + 1): row for i, row in enumerate(rows)}
    return _assembled(pieces, shape) if len(rows) <= SMALL else None


class Rows:
    """Several expressions, read side by side as one. What they share stays a single Node."""

    def __init__(self, rows: list[Node]) -> None:
        self.rows, self.shape, self.size = rows, rows[0].shape, rows[0].size
        is_alike = len({(x.op, x.shape, len(x.inputs)) for x in rows}) == 1
        self.op = rows[0].op if is_alike else None

    @property
    def inputs(self) -> list[Any]:
        return [_in_common(list(column)) for column in zip(*[x.inputs for x in self.rows])]


def _in_common(rows: list[Any]) -> Any:
    if len({step_key(None, [x]) for x in rows}) == 1:
        return rows[0]
    if any(type(x) is not Node for x in rows):
        raise NoMatch
    return Rows(rows)


def matrix(v: Any) -> Node:
    """The table with a row for each of the vectors in `v`, or for each of its single numbers."""
    if not _differs(v) or max(v.shape, default=1) != v.size:
        raise NoMatch
    return _identity(v.size) if _are_units(v) else ALL_ROWS.require(v)


def _identity(size: int) -> Node:
    return written(eye_op, size, shape=(size, size))


def _are_units(v: Rows) -> bool:
    """Whether each has a single 1, one place further on than the last."""
    are_known = len(v.rows) == v.size and all(x.value is not None for x in v.rows)
    return are_known and np.array_equal([x.value.ravel() for x in v.rows], np.eye(v.size))


def _for_each_unit(rows: Any, shape: tuple[int, ...]) -> Node:
    units: dict[tuple[int, ...], Node] = {}

    def any_row(v: Any, steps_left: Iterator[int]) -> Any:
        if not _differs(v):
            return v
        if _are_units(v):
            return units.setdefault(v.shape, Node(unit_op, (), v.shape, np.dtype(float)))
        if v.op in (None, unit_op) or not next(steps_left, 0):
            raise NoMatch
        return Node(v.op, [any_row(x, steps_left) for x in v.inputs], v.shape, v.rows[0].dtype)

    row = any_row(rows, iter(range(LONGEST_ROW, 0, -1)))
    if len(units) != 1:
        raise NoMatch
    (unit,) = units.values()
    return written(each_op, row, unit, _identity(unit.size).reshape(-1, *unit.shape), shape=shape)


def _differs(x: Any) -> bool:
    return type(x) is Rows


def _is_shared(x: Any) -> bool:
    return type(x) is not Rows


def _is_ones(x: Node) -> bool:
    return number(x) == 1 and x.shape[1:] == (1,)


def _times(v: Rows, factor: Any) -> Node | None:
    if np.size(factor) == 1:
        return matrix(v) * factor
    if v.size == 1:
        return matrix(v) * factor.ravel()
    return matrix(v) @ _diagonal(factor) if factor.shape == v.shape else None


def _through(v: Rows, A: Node) -> Node | None:
    """`v @ A` for each row, where `v` may be a column too."""
    return matrix(v) @ A.reshape(len(A), -1) if A.ndim < 3 and len(A) == v.size else None


def _total(v: Rows, axis: Any, keepdims: bool) -> Node:
    if not _differs(v) or ops.count(v, axis) != v.size:
        raise NoMatch
    return matrix(v) @ recorder().constant(np.ones((v.size, 1)))


def _diagonal(v: Node) -> Node:
    return written(diag_op, v.ravel(), shape=(v.size, v.size))


# fmt: off
ALL_ROWS = Rules(
    rule(lambda v: -v, lambda v: -matrix(v)),
    rule(lambda u, v: u + v, lambda u, v: matrix(u) + matrix(v)),
    rule(lambda u, v: u - v, lambda u, v: matrix(u) - matrix(v)),
    rule(lambda v=_differs, factor=_is_shared: v * factor, _times),
    rule(lambda v=_differs, divisor=_is_shared: v / divisor,
         lambda v, divisor: _times(v, 1 / divisor) if np.ndim(divisor) else matrix(v) / divisor),
    rule(lambda v=_differs, A=_is_shared: v @ A, _through),
    rule(lambda v=_differs, A=_is_shared: A @ v, lambda v, A: _through(v, A.T)),
    rule(lambda v, axis, keepdims: ops.sum_op(v, axis, keepdims), _total),
    rule(lambda v, axis, keepdims: ops.mean_op(v, axis, keepdims),
         lambda v, axis, keepdims: _total(v, axis, keepdims) / written(count_op, v.size)),
    rule(lambda v, shape: ops.reshape_op(v, shape), lambda v, shape: matrix(v)),
    rule(lambda v, order: ops.transpose_op(v, order), lambda v, order: matrix(v)),
)

assemble = NodeRules(
    rule(lambda values, shape, key: ops.scatter_op(values, shape, key), _scattered),
    rule(lambda a=pieces_of, b=pieces_of: a + b, _added),
    rule(lambda x, key: ops.index_op(x, key), _entry),
    rule(lambda top, bottom: ops.join_op(top, bottom, 0), _stacked),
    rule(lambda A, n: eye_op(n) @ A, lambda A, n: A),
    rule(lambda A, n: A @ eye_op(n), lambda A, n: A),
    rule(lambda a, b: diag_op(a) @ diag_op(b), lambda a, b: _diagonal(a * b)),
    rule(lambda A, a, b: A @ diag_op(a) @ diag_op(b), lambda A, a, b: A @ _diagonal(a * b)),
    rule(lambda a, ones=_is_ones: diag_op(a) @ ones, lambda a, ones: a[:, None]),
    rule(lambda A, a, ones=_is_ones: A @ diag_op(a) @ ones, lambda A, a, ones: (A @ a)[:, None]),
)
# fmt: on
