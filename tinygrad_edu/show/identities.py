"""What a textbook writes in place of some ops. None of these knows a model or a derivative."""

from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..compiler.graph import Node, NodeRules, number, recorder
from ..compiler.rewrites import is_mask, is_number, only_adds_axes
from ..compiler.stable import PROBABILITIES, History
from ..ops import equal, log_softmax_op, sigmoid, softmax_op, sum_op, where_op
from ..ops.kinds import Axis, Op
from ..ops.matching import rule
from .algebra import alone, as_node, count_op, multiplied_out, product, terms, write, written

one_hot_op = Op("one_hot", lambda labels, width: np.eye(width)[labels], "one_hot({0})", None)


def one_hot(labels: Node, width: int) -> Node:
    return written(one_hot_op, labels, width, shape=(len(labels), width))


def transposed(a: Any) -> Any:
    return ops.transpose_op(a, (1, 0))


def _is_identity(x: Any) -> bool:
    is_table = type(x) is Node and x.value is not None and x.ndim == 2 and len(x) == x.shape[1]
    return is_table and np.array_equal(x.value, np.eye(len(x)))


def _is_labels(x: Node) -> bool:
    return x.ndim == 1 and not is_mask(x)


def _is_vector(x: Node) -> bool:
    return x.ndim == 1


def _is_matrix(x: Node) -> bool:
    return x.ndim == 2


def _varies(x: Any, ndim: int, axis: Axis) -> bool:
    """Whether `x`, broadcast to `ndim` axes, may change along `axis`."""
    shape = (1,) * (ndim - np.ndim(x)) + np.shape(x)
    return any(n != 1 for a, n in enumerate(shape) if axis is None or a in axis)


def _without_shift(softmax: Op, z: Any, shift: Any, axis: Axis) -> Any:
    """Taking one number from all the scores of a row changes none of its probabilities."""
    is_shift = np.ndim(z) and not _varies(shift, z.ndim, axis)
    fits = is_shift and np.broadcast_shapes(z.shape, np.shape(shift)) == z.shape
    return softmax(z, axis) if fits else None


def _into_branch(used: Node, x: Any) -> Any:
    """`where(c, 1, 0)/sqrt(x)` is `where(c, 1/sqrt(x), 0)`, which needs no mask to be right."""
    p = product(x)
    for factor, power in p.powers.items():
        if power == 1 and factor.op is where_op and 0 in map(number, factor.inputs[1:]):
            rest, (condition, *branches) = p.times(alone(factor), -1), factor.inputs
            return where_op(condition, *[write(product(a).times(rest)) for a in branches])
    return x


def _count_outside(condition: Node, a: Any, b: Any) -> Any:
    """A 1/n stays outside of a `where`, for a sum to find."""
    a, b = product(a), product(b)
    if a.scale and b.scale:
        return None
    outside = (a if a.scale else b).split(lambda x: x.op is count_op)[0]
    inside = [write(p.times(outside, -1)) for p in (a, b)] if outside.powers else []
    return write(outside.times(product(where_op(condition, *inside)))) if inside else None


# fmt: off
BEFORE_DIFFERENTIATING = History(
    *PROBABILITIES,
    rule(lambda z, c, axis: softmax_op(z - c, axis), partial(_without_shift, softmax_op)),
    rule(lambda z, c, axis: log_softmax_op(z - c, axis), partial(_without_shift, log_softmax_op)),
)

IN_ANY_FORMULA = NodeRules(
    rule(lambda a: ops.positive(a), lambda a: a),
    rule(lambda a: ops.mirror_op(a), lambda a: 0),
    rule(lambda a: ops.mean_square(a), lambda a: ops.mean(a**2)),
    # Our ops guard against 0 * inf. A formula takes every number to be finite.
    rule(lambda a: equal(a, -np.inf), lambda a: False),
    rule(lambda a: ops.invert(ops.less(a, np.inf)), lambda a: False),
    rule(lambda used, a: ops.keep(used, a), _into_branch),
    rule(lambda a, labels, width: ops.place_op(a, labels, width),
         lambda a, labels, width: a.reshape(-1, 1) * one_hot(labels, width)),
    rule(lambda table=_is_identity, labels=_is_labels: ops.index_op(table, (ops.ARRAY,), labels),
         lambda table, labels: one_hot(labels, len(table))),
    rule(lambda a, key=only_adds_axes: ops.index_op(a, key),
         lambda a, key: a.reshape(np.empty(a.shape, dtype=[])[key].shape)),
    rule(lambda shape, c=is_number: ops.reshape_op(c, shape), lambda shape, c: number(c)),
)

IN_A_DERIVATIVE = NodeRules(
    rule(lambda a, b: sigmoid(-a - b), lambda a, b: 1 - sigmoid(a + b)),
    rule(lambda a, b: -(-a - b), lambda a, b: a + b),
    rule(lambda z: sigmoid(-z), lambda z: 1 - sigmoid(z)),
    rule(lambda z, axis: ops.exp(log_softmax_op(z, axis)), softmax_op),
    rule(lambda r=_is_vector, X=_is_matrix: r @ X, lambda r, X: X.T @ r),
)

IN_A_RULE = NodeRules(
    rule(lambda a: where_op(equal(a, 0), 1, a), lambda a: a),
    rule(lambda a, c: where_op(ops.bitwise_and(equal(a, 0), c), 1, a), lambda a, c: a),
    rule(lambda c, a, b: where_op(c, a, b), _count_outside),
    rule(lambda A, c=is_number: A @ c, lambda A, c: A * number(c) if c.shape == (1, 1) else None),
    rule(lambda A, c=is_number: c @ A, lambda A, c: A * number(c) if c.shape == (1, 1) else None),
    rule(lambda A=_is_matrix, B=_is_matrix: transposed(A @ B), lambda A, B: B.T @ A.T),
    rule(lambda g, shape, labels=_is_labels: ops.scatter_op(g, shape, (ops.ARRAY,), labels),
         lambda g, shape, labels: one_hot(labels, shape[0]).T @ g if g.ndim < 3 else None),
)
# fmt: on


class Facts:
    """Rewrites that may rest on what the example's data is like. The formula then says so."""

    def __init__(self, data: dict[Node, np.ndarray]) -> None:
        self.data = data
        self.used: dict[Node, str] = {}  # each is a sentence, with {} for the name of its Node

    def add_up_probabilities(self, x: Node) -> Any:
        """Probabilities sum to 1, so `sum(w*(softmax(z) - Y), axis=1)` is 0."""
        if x.op is not sum_op or not x.backward:
            return None
        table, axis, _ = x.inputs
        kept = tuple(1 if axis is None or a in axis else n for a, n in enumerate(table.shape))
        total: list[Any] = []
        facts = {}
        for part in multiplied_out(terms(table)):
            steady, varying = part.split(lambda factor: not _varies(factor, table.ndim, axis))
            shares = varying.only
            if shares is None or shares.shape != table.shape:
                return None
            along = self._sums_to_one(shares, axis)
            if along == () or axis not in (along, None):
                return None
            if shares.op is None:
                facts[shares] = f"each {'row' if along == (1,) else 'column'} of {{}} sums to 1"
            rows = ops.count(table, axis) // ops.count(table, along)
            total.append(as_node(steady, kept) * rows)
        self.used |= facts
        return sum(total[1:], total[0]).reshape(x.shape)

    def _sums_to_one(self, x: Node, wanted: Axis) -> Axis:
        """The axes along which `x` does, which may be none."""
        if x.op is softmax_op:
            return x.inputs[1]
        if x.op is one_hot_op:
            return (1,)
        table = self.data.get(x, x.value)
        if table is None or table.ndim != 2 or min(table.shape) < 2 or not table.min() >= 0:
            return ()
        choices = [(1,), (0,)] if wanted is None else [wanted]
        return next((axis for axis in choices if np.allclose(table.sum(axis), 1, 0, 1e-12)), ())

    def choose_by_label(self, x: Node) -> Any:
        """`where(y == 1, s - 1, s)` is `s - y`, if each y is 0 or 1."""
        if x.op is not where_op or not x.backward or any(map(is_number, x.inputs)):
            return None
        condition, a, b = x.inputs
        if (gap := number(a - b)) is None:
            return None
        return b + gap * self._as_number(condition)

    def _as_number(self, condition: Node) -> Node:
        """1 where `condition` holds, and 0 elsewhere."""
        y, *others = condition.parents.values() or [condition]
        labels = self.data.get(y, y.value)
        is_of_y = not others and (y is condition or condition.op.elementwise) and not is_mask(y)
        if is_of_y and labels is not None and np.array_equal(np.unique(labels), [0, 1]):
            agrees = (recorder().example(condition) != 0) == labels
            if agrees.all() or not agrees.any():
                self.used[y] = "each {} is 0 or 1"
                return y if agrees.all() else 1 - y
        return condition if is_mask(condition) else condition != 0
