"""Simpler spellings for a Node: rules for the matcher, and functions where no pattern would do.

The Recorder tries them as each Node is made, so inputs are simplified already and one pass is
enough. It also merges repeats, and restores a shape or dtype that a rewrite let go. Outside the
backward pass, no rewrite rounds elementwise arithmetic differently: a tie could change sides.
Nothing times 0 is dropped, since it may be infinite.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from .. import ops
from ..ops import exp, log, pick_op, place_op, sum_op, where_op
from ..ops.matching import rule
from ..tensor.mode import current_mode
from .emit import can_spell
from .graph import Node, NodeRules, Rewrite, made_by, number, recorder

LARGEST_FOLDED = 10_000  # elements. More are cheaper to compute again than to store
# A factor of any one input of these is a factor of the result.
LINEAR = {ops.multiply, ops.matmul, sum_op, place_op, *ops.VIEWS}
ONE = Fraction(1)  # factors are exact, so that 2 * (1/6) is still a division by 3


def is_float(x: Any) -> bool:
    return type(x) is Node and x.dtype.kind == "f"


def is_row(x: Any) -> bool:
    return is_float(x) and x.ndim == 1


def is_mask(x: Any) -> bool:
    return type(x) is Node and x.dtype.kind == "b"


def is_number(x: Any) -> bool:
    return number(x) is not None


def only_adds_axes(key: tuple[Any, ...]) -> bool:
    return all(part in (None, ..., slice(None)) for part in key)


def in_gradient(rewrite: Rewrite) -> Rewrite:
    return lambda x: rewrite(x) if x.backward else None


def fold_constants(x: Node) -> Any:
    """`2 * 3` is `6`."""
    parents = x.parents.values()
    if x.op is ops.broadcast_op or any(parent.value is None for parent in parents):
        return None
    is_small = x.size <= max(LARGEST_FOLDED, *[parent.size for parent in parents])
    return recorder().example(x) if is_small else None


def expand(x: Node) -> Any:
    """An op that NumPy lacks, such as `sigmoid`, becomes the steps of its own forward function."""
    expanding = recorder().expanding
    if can_spell(x.op) or x.op in expanding:  # its forward function may lead back to it
        return None
    expanding.add(x.op)
    try:
        steps = x.op.forward(*x.inputs)
    except Exception:  # a user's function may do anything; then the program calls it as it is
        return None
    finally:
        expanding.remove(x.op)
    return steps if getattr(steps, "shape", None) == x.shape else None


def _choose_number(condition: Any, a: Any, b: Any) -> Any:
    a, b = number(a), number(b)
    if a == b:
        return a
    is_truth = is_mask(condition) and type(a) is bool is type(b)
    return (condition if a else ~condition) if is_truth else None


# fmt: off
drop_ones_and_zeros = NodeRules(
    rule(lambda a: a + 0, lambda a: a),
    rule(lambda a: a - 0, lambda a: a),
    rule(lambda a: a * 1, lambda a: a),
    rule(lambda a: a / 1, lambda a: a),
    rule(lambda a: a**1, lambda a: a),
    rule(lambda a: a**0, lambda a: 1),
    rule(lambda a=is_float, p=is_number: a**p,
         lambda a, p: ops.square(a) if type(p) in (int, float) and p == 2 else None),
)

# The careful walk finds which elements were used by routing ones through the rules.
simplify_masks = NodeRules(
    rule(lambda c, a=is_number, b=None: ops.not_equal(where_op(c, a, b), 0),
         lambda c, a, b: where_op(c, a != 0, b != 0)),
    rule(lambda c, a, b=is_number: ops.not_equal(where_op(c, a, b), 0),
         lambda c, a, b: where_op(c, a != 0, b != 0)),
    rule(lambda axis, keep, c=is_mask: ops.not_equal(sum_op(c, axis, keep), 0),
         lambda axis, keep, c: ops.any_op(c, axis, keep)),
    rule(lambda c: ops.invert(ops.invert(c)), lambda c: c),
    rule(lambda c=is_mask: ops.bitwise_or(c, ops.invert(c)), lambda c: True),
    rule(lambda c=is_mask: ops.bitwise_and(c, False), lambda c: False),
    rule(lambda a, c=is_number: ops.keep(c, a), lambda a, c: a if number(c) else 0),
    rule(lambda c: ops.keep(c, 0), lambda c: 0),
    rule(lambda a, b, c=is_number: where_op(c, a, b), lambda a, b, c: a if number(c) else b),
    rule(lambda c, a: where_op(c, a, a), lambda c, a: a),
    rule(lambda c, a=is_number, b=is_number: where_op(c, a, b), _choose_number),
)
# fmt: on


def drop_rearranging(x: Node) -> Any:
    """Reshapes, transposes and conversions that change nothing, or that undo each other."""
    a = x.inputs[0]
    if x.op in (ops.reshape_op, ops.broadcast_op):
        if a.shape == x.shape:
            return a
        return x.op(a.inputs[0], x.shape) if a.op is x.op else None
    if x.op is ops.transpose_op:
        order = x.inputs[1]
        if a.op is x.op:
            return x.op(a.inputs[0], tuple(a.inputs[1][axis] for axis in order))
        return a if order == tuple(range(a.ndim)) else None
    if x.op is ops.index_op and a.shape == x.shape and only_adds_axes(x.inputs[1]):
        return a
    if x.op is ops.scatter_op and only_adds_axes(x.inputs[2]):
        return a.reshape(x.shape)
    if x.op is sum_op and is_float(a) and ops.count(a, x.inputs[1]) == 1:
        return a.reshape(x.shape)
    return a if x.op in (ops.astype_op, ops.truncate_op) and a.dtype == x.dtype else None


def delay_broadcasts(x: Node) -> Any:
    """Work on the small array and let NumPy broadcast the result, if that is still needed."""
    if not any(parent.op is ops.broadcast_op for parent in x.parents.values()):
        return None
    if x.op.elementwise and can_spell(x.op):
        return x.op(*[a.inputs[0] if made_by(a, ops.broadcast_op) else a for a in x.inputs])
    wide = x.inputs[0]
    if not made_by(wide, ops.broadcast_op) or wide.inputs[0].ndim:
        return None
    if x.op in ops.VIEWS and len(x.parents) == 1:
        return wide.inputs[0]
    if x.op is sum_op and wide.size:
        return wide.inputs[0].astype(x.dtype) * ops.count(wide, x.inputs[1])
    return None


def _is_moderate(x: Any) -> bool:
    return type(x) in (int, float) and 1e-12 < abs(x) < 1e12


def _scaling(x: Node) -> tuple[Node, Fraction] | None:
    """The input that `x` only scales, and by how much."""
    if x.op not in (ops.negative, ops.add, ops.multiply, ops.divide):
        return None
    a, b = x.inputs[0], x.inputs[-1]
    if x.op is ops.negative:
        return a, -ONE
    if x.op is ops.add:
        return (a, 2 * ONE) if a is b else None
    if _is_moderate(b):
        return a, Fraction(b) if x.op is ops.multiply else 1 / Fraction(b)
    return (b, Fraction(a)) if x.op is ops.multiply and _is_moderate(a) else None


def _factored(x: Any) -> tuple[Any, Fraction]:
    """`x` as something times a plain number."""
    if made_by(x, ops.broadcast_op) and is_float(x) and _is_moderate(c := number(x)) and c != 1:
        return recorder().conformed(1, x.shape, x.dtype), Fraction(c)
    found = is_float(x) and _scaling(x)
    # The forward pass may hold a chain of scalings, too long to follow.
    return found if found and not _scaling(found[0]) else (x, ONE)


def _scaled(x: Node, factor: Fraction) -> Node:
    """`x * factor` in one step, as a division if that shows a whole number."""
    if abs(factor) == 1:
        return x if factor > 0 else -x
    divisor = round(1 / factor)
    return x / divisor if math.isclose(divisor * factor, 1, rel_tol=4e-16) else float(factor) * x


def without_factors(x: Node, split: Callable[[Any], tuple[Any, Any]]) -> tuple[list[Any], Any]:
    """The inputs of `x` without their factors, and those factors. `split` parts one from other."""
    moved = len(x.op.rules) - x.op.rules.count(None)
    cores, factors = zip(*map(split, x.inputs[:moved]))
    return [*cores, *x.inputs[moved:]], list(factors)


def move_factors(x: Node) -> Any:
    """Scale once, and late, when there are fewest numbers: `(a/n - b/n) @ X` is `(a - b) @ X/n`."""
    if not is_float(x):
        return None
    if found := _scaling(x):
        scaling, outer = found
        core, inner = _factored(scaling)
        if core is scaling or scaling.dtype != x.dtype:
            return None
        # Halving and doubling never round, so the forward pass may merge them into a division.
        halves = lambda factor: math.frexp(abs(factor))[0] == 0.5
        is_exact = halves(outer) and (halves(inner) or abs((outer * inner).numerator) == 1)
        return _scaled(core.astype(x.dtype), outer * inner) if x.backward or is_exact else None

    if not x.backward or not (x.op in LINEAR or x.op in (ops.add, ops.subtract)):
        return None
    split = lambda a: _factored(a) if is_float(a) and a.dtype == x.dtype else (a, ONE)
    inputs, factors = without_factors(x, split)
    if all(factor == 1 for factor in factors) or not any(
        is_float(a) and a.dtype == x.dtype for a in inputs
    ):
        return None
    if x.op in LINEAR:
        spreads = x.op is ops.matmul and x.size > max(a.size for a in inputs)
        return None if spreads else _scaled(x.op(*inputs), math.prod(factors, start=ONE))
    (a, b), first, second = inputs, factors[0], factors[1] * (1 if x.op is ops.add else -1)
    if not math.isclose(abs(first), abs(second), rel_tol=4e-16) or is_number(a) or is_number(b):
        return None
    if first * second > 0:
        return _scaled(a + b, first)
    return _scaled(a - b if first > 0 else b - a, abs(first))


def index_rows_by_label(x: Node) -> Any:
    """`z[np.arange(n), y]` takes one entry from each row, and so can run in row blocks."""
    if x.op not in (ops.index_op, ops.scatter_op) or len(x.parents) != 3:
        return None
    key, rows, labels = x.inputs[-3:]
    table = x.inputs[0] if x.op is ops.index_op else x
    if key != (ops.ARRAY, ops.ARRAY) or table.ndim != 2 or is_mask(labels) or is_mask(rows):
        return None
    numbers = np.arange(len(table)).reshape(-1, *[1] * (labels.ndim - 1))  # flat, or a column
    if labels.shape != numbers.shape or not np.array_equal(rows.value, numbers):
        return None
    if table is x:
        return place_op(x.inputs[0].ravel(), labels.ravel(), x.shape[1])
    return pick_op(table, labels.ravel()).reshape(x.shape)


def _pick_first(z: Any, total: Any, labels: Node) -> Any:
    is_by_row = type(z) is Node and z.ndim == 2 and total.shape == (len(z), 1) and z.shape[1] > 1
    return pick_op(z, labels) - log(total).ravel() if is_by_row else None


def _partly_as_dot(a: Node, b: Node, c: Node) -> Any:
    # In a gradient, a + b * c is usually needed whole as well.
    return a.sum() + b @ c if a.shape == b.shape == c.shape and not current_mode().in_rule else None


# -abs(z), as `binary_cross_entropy` spells it. It is never above 0, so `exp` needs no guard.
_is_mirrored = NodeRules(
    rule(lambda z, dtype: (1 - 2 * ops.astype_op(ops.greater(z, 0), dtype)) * z, lambda *_: True)
)


# Each spares a pass over an array.
# fmt: off
save_passes = NodeRules(
    rule(lambda r=is_row: sum_op(ops.square(r), None, False), lambda r: r @ r),
    rule(lambda a=is_row, b=is_row, c=is_row: sum_op(a + b * c, None, False), _partly_as_dot),
    rule(lambda a=_is_mirrored: ops.softplus(a), lambda a: ops.log1p(exp(a))),
    rule(lambda a=_is_mirrored: ops.sigmoid(a), lambda a: exp(a) / (1.0 + exp(a))),
    rule(lambda a, labels, width: sum_op(place_op(a, labels, width), (1,), True),
         lambda a, labels, width: a.reshape(-1, 1)),
    rule(lambda z, total, labels: pick_op(z - log(total), labels), _pick_first),
)
reuse_powers = in_gradient(NodeRules(
    rule(lambda z, axis, keep: exp(z - log(sum_op(exp(z), axis, keep))),
         lambda z, axis, keep: exp(z) / sum_op(exp(z), axis, keep)),
))
# fmt: on

REWRITES: list[Rewrite] = [
    *(fold_constants, drop_ones_and_zeros, drop_rearranging, delay_broadcasts, simplify_masks),
    *(move_factors, index_rows_by_label, save_passes, reuse_powers, expand),
]
