"""Small named rewrites. Each looks at one Node and returns something simpler, or None.

The Recorder tries them as each Node is made, so inputs are simplified already and one pass is
enough. It also merges repeats and restores a shape or dtype that a rewrite let go, and a Graph
keeps only the Nodes that its result needs. Outside the backward pass, no rewrite reorders
elementwise arithmetic in a way that rounds differently: a tie or a comparison could change sides.
"""

import math
from typing import Any

import numpy as np

from .. import ops
from ..ops.indexing import ARRAY, index_op, pick_op, place_op, scatter_op
from ..ops.logic import any_op
from ..ops.reductions import count, sum_op
from ..ops.selection import where_op
from ..ops.shapes import astype_op, broadcast_op, reshape_op, transpose_op, truncate_op
from ..tensor.dispatch import FUNCTIONS
from ..tensor.mode import current_mode
from .emit import can_spell, is_numpys_own
from .graph import Node, Rewrite


def made_by(x: Any, op: Any) -> bool:
    return type(x) is Node and x.op is op


def number(x: Any) -> Any:
    """The one number that `x` is made of, or None."""
    if made_by(x, broadcast_op):
        x = x.inputs[0]
    if type(x) is Node:
        return x.value.item() if x.value is not None and not x.ndim else None
    return x if isinstance(x, int | float) else None


def fold_constants(x: Node) -> Any:
    """`2 * 3` is `6`."""
    if x.op is broadcast_op or any(parent.value is None for parent in x.parents):
        return None
    if x.size > max(10_000, *[parent.size for parent in x.parents]):
        return None  # cheaper to compute again than to store
    return current_mode().tracer.example(x)


def expand(x: Node) -> Any:
    """An op that NumPy lacks, such as `sigmoid`, becomes the steps of its own forward function."""
    if isinstance(x.op.forward, np.ufunc):
        same = FUNCTIONS.get(x.op.forward, x.op)
        return None if same is x.op else same(*x.inputs)
    if can_spell(x.op):
        return None
    try:
        steps = x.op.forward(*x.inputs)
    except Exception:  # a user's function may do anything; then the program calls it as it is
        return None
    return steps if getattr(steps, "shape", None) == x.shape else None


def drop_ones_and_zeros(x: Node) -> Any:
    """`1 * a`, `a / 1`, `a ** 1`, `a + 0` and `a - 0` are `a`. A zero gradient stays zero."""
    if x.op not in (ops.add, ops.subtract, ops.multiply, ops.divide, ops.power, ops.matmul):
        return None
    a, b = x.inputs
    left, right = number(a), number(b)
    if x.op in (ops.add, ops.subtract):
        if right == 0:
            return a
        if left == 0 and x.op is ops.add:
            return b
        return -_as(b, x) if left == 0 and x.backward else None  # 0 - 0.0 is not -0.0
    if x.op is not ops.matmul and right == 1:
        return a
    if x.op is ops.multiply and left == 1:
        return b
    if x.op is ops.power:
        return 1 if right == 0 else ops.square(_as(a, x)) if right == 2 else None
    # In the forward pass 0 * inf must stay NaN, as it is without compiling.
    return 0 if x.backward and (left == 0 or (right == 0 and x.op is not ops.divide)) else None


def drop_signs(x: Node) -> Any:
    """`abs(-a)` is `abs(a)`, so formulas of `a` and of `-a` can share their work."""
    a = x.inputs[0]
    if x.op is ops.abs and made_by(a, ops.negative) and a.dtype.kind == "f":
        return ops.abs(a.inputs[0])
    return None


def drop_rearranging(x: Node) -> Any:
    """Reshapes, transposes and conversions that change nothing, or that undo each other."""
    a = x.inputs[0]
    if x.op in (reshape_op, broadcast_op):
        if a.shape == x.shape:
            return a
        return x.op(a.inputs[0], x.shape) if a.op is x.op else None
    if x.op is transpose_op:
        order = x.inputs[1]
        if a.op is transpose_op:
            return transpose_op(a.inputs[0], tuple(a.inputs[1][axis] for axis in order))
        return a if order == tuple(range(a.ndim)) else None
    if x.op is index_op and x.size == a.size:
        whole = all(part is None or part is Ellipsis or part == slice(None) for part in x.inputs[1])
        return a if whole and a.shape == x.shape else None
    if x.op is sum_op and a.size == x.size and a.dtype.kind == "f" and count(a, x.inputs[1]) == 1:
        return a.reshape(x.shape)
    return a if x.op in (astype_op, truncate_op) and a.dtype == x.dtype else None


def delay_broadcasts(x: Node) -> Any:
    """Work on the small array and let NumPy broadcast the result, if that is still needed."""
    if not any(parent.op is broadcast_op for parent in x.parents):
        return None
    if x.op.elementwise and is_numpys_own(x.op):
        small = [a.inputs[0] if made_by(a, broadcast_op) else a for a in x.inputs]
        return x.op(*small)
    wide = x.inputs[0]
    if not made_by(wide, broadcast_op) or wide.inputs[0].ndim:
        return None
    if x.op in (reshape_op, transpose_op) or (x.op is index_op and len(x.parents) == 1):
        return wide.inputs[0]
    if x.op is sum_op and wide.size:
        return _as(wide.inputs[0], x) * count(wide, x.inputs[1])
    return None


def split_scale(x: Any) -> tuple[Any, float, float]:
    """`x` as `rest * top / bottom`, with plain numbers for `top` and `bottom`."""
    if type(x) is Node and x.dtype.kind == "f" and all(p.dtype == x.dtype for p in x.parents):
        if x.op is ops.negative:
            return x.inputs[0], -1, 1
        if x.op is ops.add and x.inputs[0] is x.inputs[1]:
            return x.inputs[0], 2, 1
        if x.op in (ops.multiply, ops.divide):
            a, b = x.inputs
            if _is_moderate(b):
                return (a, b, 1) if x.op is ops.multiply else (a, 1, b)
            if _is_moderate(a) and x.op is ops.multiply:
                return b, a, 1
    return x, 1, 1


def _is_moderate(factor: Any) -> bool:
    return type(factor) in (int, float) and 1e-12 < abs(factor) < 1e12


def _scaled(x: Any, top: float, bottom: float) -> Any:
    """`x * top / bottom` in one step, as a division if that shows a whole number."""
    if abs(top) == abs(bottom):
        return x if top == bottom else -x
    divisor = bottom / top
    if abs(divisor) > 1 and math.isclose(divisor, round(divisor), rel_tol=4e-16):
        return x / round(divisor)
    return top / bottom * x


def merge_scales(x: Node) -> Any:
    """`(a + a) * 0.125` is `a / 4`."""
    middle, top, bottom = split_scale(x)
    rest, inner_top, inner_bottom = split_scale(middle)
    if middle is x or rest is middle:
        return None
    # Halving and doubling never round, so the forward pass may merge them into a division.
    exact = all(math.frexp(abs(factor))[0] == 0.5 for factor in (top, bottom, inner_top))
    top, bottom = top * inner_top, bottom * inner_bottom
    exact = exact and (math.frexp(abs(bottom))[0] == 0.5 or (bottom / top).is_integer())
    return _scaled(rest, top, bottom) if x.backward or exact else None


def gather_scales(x: Node) -> Any:
    """In a gradient, `a / n - b / n` is `(a - b) / n`, and `-a * b` is `-(a * b)`."""
    if not x.backward or x.op not in (ops.add, ops.subtract, ops.multiply):
        return None
    (a, top_a, bottom_a), (b, top_b, bottom_b) = map(split_scale, x.inputs)
    if type(a) is not Node or type(b) is not Node or x.inputs[0] is x.inputs[1]:
        return None
    if a.dtype != x.dtype or b.dtype != x.dtype:
        return None
    if x.op is ops.multiply:
        if a is x.inputs[0] and b is x.inputs[1]:
            return None
        return _scaled(a * b, top_a * top_b, bottom_a * bottom_b)
    sign = 1 if x.op is ops.add else -1
    scale_a, scale_b = top_a / bottom_a, sign * top_b / bottom_b
    if (a is x.inputs[0] and b is x.inputs[1]) or abs(scale_a) != abs(scale_b):
        return None
    if scale_a == scale_b:
        return _scaled(a + b, top_a, bottom_a)
    return _scaled(a - b, top_a, bottom_a) if scale_a > 0 else _scaled(b - a, -top_a, bottom_a)


def scale_after_labels(x: Node) -> Any:
    """In a gradient, `c * y * a` is `c * (y * a)` for whole-number labels `y` too."""
    if not x.backward or x.op is not ops.multiply or x.dtype != np.float64:
        return None
    scaled, a = x.inputs
    if made_by(scaled, ops.multiply) and type(a) is Node and a.dtype == x.dtype:
        c, y = scaled.inputs
        if _is_moderate(c) and type(y) is Node and y.dtype.kind != "f" and type(c) is float:
            return _scaled(y * a, c, 1)
    return None


def scale_after_summing(x: Node) -> Any:
    """In a gradient, `(r / n) @ X` is `(r @ X) / n`: there are fewer numbers to scale."""
    if not x.backward or x.op not in (ops.matmul, sum_op, transpose_op, reshape_op):
        return None
    for position, parent in enumerate(x.parents):
        rest, top, bottom = split_scale(parent)
        if rest is not parent and x.size <= parent.size:
            return _scaled(x.op(*x.inputs[:position], rest, *x.inputs[position + 1 :]), top, bottom)
    return None


def scale_after_placing(x: Node) -> Any:
    """In a gradient, 1/n placed in each row is `one_hot / n`, as in `(softmax - one_hot) / n`."""
    size = number(x.inputs[0])
    if x.op is not place_op or not x.backward or size == 1 or not _is_moderate(size):
        return None
    return _scaled(place_op(np.ones(len(x), x.dtype), *x.inputs[1:]), size, 1)


def squares_to_dot(x: Node) -> Any:
    """`sum(r ** 2)` is `r @ r`."""
    a = x.inputs[0]
    if x.op is sum_op and a.op is ops.square and a.ndim == 1 and a.dtype.kind == "f" and not x.ndim:
        return a.inputs[0] @ a.inputs[0]
    return None


def simplify_masks(x: Node) -> Any:
    """`where(c, 1, 0) != 0` is `c`: the careful walk finds its masks by routing ones."""
    if x.op is ops.not_equal and made_by(x.inputs[0], where_op) and number(x.inputs[1]) == 0:
        condition, a, b = x.inputs[0].inputs
        if number(a) is not None or number(b) is not None:
            return np.where(condition, a != 0, b != 0)
    if x.op is ops.not_equal and made_by(x.inputs[0], sum_op) and number(x.inputs[1]) == 0:
        if x.inputs[0].inputs[0].dtype.kind == "b":  # a count of True is not 0 if there is any
            return any_op(*x.inputs[0].inputs)
    if x.op is ops.invert and made_by(x.inputs[0], ops.invert):
        return x.inputs[0].inputs[0]
    if x.op is ops.bitwise_or and x.dtype.kind == "b":  # one branch or the other is always used
        if any(made_by(a, ops.invert) and a.inputs[0] is b for a, b in (x.inputs, x.inputs[::-1])):
            return True
    if x.op not in (where_op, ops.keep):
        return None
    condition, a = x.inputs[:2]
    b = x.inputs[2] if x.op is where_op else 0
    if number(condition) is not None:
        return a if number(condition) else b
    if a is b or (number(a) is not None and number(a) == number(b)):
        return a
    if x.dtype.kind == "b" and condition.dtype.kind == "b" and None not in (number(a), number(b)):
        return condition if number(a) else ~condition
    return None


def index_rows_by_label(x: Node) -> Any:
    """`z[np.arange(n), y]` takes one entry from each row, and so can run in row blocks."""
    if x.op not in (index_op, scatter_op) or len(x.parents) != 3:
        return None
    key, rows, labels = x.inputs[-3:]
    table = x.inputs[0] if x.op is index_op else x
    if key != (ARRAY, ARRAY) or table.ndim != 2 or rows.value is None:
        return None
    if labels.shape != table.shape[:1] or labels.dtype.kind == "b" or rows.dtype.kind == "b":
        return None
    if not np.array_equal(rows.value, np.arange(len(table))):
        return None
    return pick_op(table, labels) if x.op is index_op else place_op(x.inputs[0], labels, x.shape[1])


def reuse_softmax_work(x: Node) -> Any:
    """Three identities that spare a cross-entropy some passes over its table of scores."""
    a = x.inputs[0]
    if x.op is sum_op and a.op is place_op and x.inputs[1] == (1,):  # a row has one entry
        return a.inputs[0].reshape(x.shape)
    if not made_by(a, ops.subtract) or len(a.parents) != 2 or not made_by(a.inputs[1], ops.log):
        return None
    scores, log_total = a.inputs
    if x.op is pick_op and scores.shape == a.shape and log_total.shape == (len(a), 1):
        return pick_op(scores, x.inputs[1]) - log_total.ravel()
    total = log_total.inputs[0]
    if x.op is ops.exp and x.backward and made_by(total, sum_op):
        powers = total.inputs[0]
        if powers.op is ops.exp and powers.inputs[0] is scores:
            return powers / total
    return None


def _as(a: Any, like: Node) -> Any:
    return a if type(a) is not Node or a.dtype == like.dtype else a.astype(like.dtype)


# These keep each op's meaning in view, as a printed formula needs.
ALGEBRA: list[Rewrite] = [
    fold_constants,
    drop_ones_and_zeros,
    drop_signs,
    drop_rearranging,
    delay_broadcasts,
    simplify_masks,
    merge_scales,
    gather_scales,
    scale_after_labels,
]
REWRITES: list[Rewrite] = [
    *ALGEBRA,
    expand,
    scale_after_summing,
    scale_after_placing,
    squares_to_dot,
    index_rows_by_label,
    reuse_softmax_work,
]
