"""`tg.stable`: textbook spellings replaced by safe ones, as each op is about to run.

The last op of a formula looks back through its inputs' history. If it finds a known pattern, it
computes the safe form from the original inputs, and the overflowing steps are left unused. Nothing
is traced, so the function may branch, and its branches see the safe values.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..ops.arrays import as_floats, as_numbers
from ..ops.indexing import index_op, pick_op
from ..ops.kinds import Op
from ..ops.log_domain import log_softmax_op, logsumexp_op, softmax_op
from ..ops.reductions import count, mean_op, mean_square, norm_op, sum_op
from ..ops.selection import at_least, where_op
from ..ops.shapes import reshape_op, transpose_op
from ..tensor.mode import current_mode, switched
from ..tensor.node import Node
from ..tensor.operators import Symbol
from ..tensor.tensor import Tensor, untracked, wrap
from ..trees import flatten, tree_map
from .graph import is_read_only_file

VIEWS = (index_op, pick_op, reshape_op, transpose_op)
DEEPEST = 8  # formulas are short; a limit keeps the search from following a long chain


def stable(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, with textbook formulas that overflow replaced by safe ones before differentiation.

    It knows `1/(1+exp(-z))`, `log(sigmoid(z))`, `log(1-sigmoid(z))`, `log(1+exp(z))`,
    `log(sum(exp(z)))`, `exp(z)/sum(exp(z))`, `log(softmax(z))`, `relu(z)+log1p(exp(-abs(z)))`,
    and `sqrt` of a sum or mean of squares.

    >>> print(tg.grad(tg.stable(lambda z: np.log(1 + np.exp(z))))(800.0))
    1.0
    """

    @functools.wraps(f)
    def stable_f(*args: Any, **options: Any) -> Any:
        leaves, rebuild = flatten((args, options))
        # Bare numbers have no history to look back through, so they travel as Tensors.
        kinds = "f" if any(_kind(x) == "f" for x in leaves) else "iu"
        # As Tensors, Python's own numbers would turn float32 into float64.
        single = any(_kind(x) == "f" and getattr(x, "dtype", None) == np.float32 for x in leaves)
        stays = lambda x: _kind(x) not in kinds or (single and type(x) is float)
        args, options = rebuild([x if stays(x) else _with_history(x) for x in leaves])
        with safe_spellings():
            result = f(*args, **options)
        return result if any(isinstance(x, Tensor) for x in leaves) else tree_map(_bare, result)

    return stable_f


class safe_spellings(switched):
    """Apply the replacements to all Tensor code inside a `with` block."""

    def __init__(self) -> None:
        super().__init__(rewrite=_rewrite)
        self._quiet = np.errstate(all="ignore")  # unused steps may overflow

    def __enter__(self) -> None:
        self._quiet.__enter__()
        super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        self._quiet.__exit__(*error)


def _kind(x: Any) -> str:
    if type(x) in (int, float):
        return "i" if type(x) is int else "f"
    return x.dtype.kind if isinstance(x, np.ndarray | np.generic | Tensor | Symbol) else "O"


def _with_history(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    return untracked(as_numbers(x)) if isinstance(x, Symbol) or is_read_only_file(x) else Tensor(x)


def _bare(x: Any) -> Any:
    if not isinstance(x, Tensor) or x.requires_grad:
        return x
    return x._now() if isinstance(x._now(), Symbol) else x.numpy()[()]


def _rewrite(op: Op, inputs: tuple[Any, ...]) -> Any:
    pattern = PATTERNS.get(op)
    return None if pattern is None else pattern(*inputs)


# Looking back.


def operands(x: Tensor) -> list[Any]:
    return [wrap(given) if type(given) is Node else given for given in x._node.inputs]


def made_by(x: Any, *wanted: Op) -> list[Any] | None:
    """The inputs of `x`, if one of the `wanted` ops made it."""
    if type(x) is not Tensor or x._current().op not in wanted:
        return None
    if not x.requires_grad and any(
        getattr(given, "requires_grad", False) for given in x._node.inputs
    ):
        if current_mode().recording:
            return None  # made under no_grad: going around it would let a gradient through
    found = operands(x)
    if x._current().op in (
        ops.exp,
        ops.sigmoid,
    ):  # their input gets negated, which whole numbers may not bear
        found[0] = as_floats(found[0])
    return found


def _number(x: Any) -> float | None:
    if type(x) is Tensor and not x.requires_grad and x._current().op is None:
        x = x._now()
    is_number = isinstance(x, int | float | np.number) or (type(x) is np.ndarray and not x.ndim)
    return float(x) if is_number else None


def _same(a: Any, b: Any, depth: int = DEEPEST) -> bool:
    """Whether two values are one formula, perhaps written out twice."""
    if a is b or (type(a) is type(b) is Tensor and a._current() is b._current()):
        return True
    if type(a) is Tensor:
        # A `positive` node marks what is being differentiated: it equals nothing but itself.
        first, second = made_by(a, a._current().op), made_by(b, a._current().op)
        if not (first and second and depth) or a._current().op is ops.positive:
            return False
        return len(first) == len(second) and all(
            map(_same, first, second, [depth - 1] * len(first))
        )
    if type(a) is not type(b) or isinstance(a, Symbol):
        return False
    return np.array_equal(a, b) if isinstance(a, np.ndarray) else bool(a == b)


def _through_views(x: Any, change: Callable[[Any], Any], depth: int = DEEPEST) -> Any:
    """`change(x)`, where `x` may be a reshaped or indexed part of what `change` knows."""
    if depth and (inner := made_by(x, *VIEWS)):
        changed = _through_views(inner[0], change, depth - 1)
        return None if changed is None else x._current().op(changed, *inner[1:])
    return change(x)


def _either_order(x: Any, op: Op) -> list[list[Any]]:
    pair = made_by(x, op)
    return [pair, pair[::-1]] if pair else []


def _positive_factor(x: Any) -> tuple[Any, float] | None:
    """`x` as something times a positive number."""
    for rest, factor in _either_order(x, ops.multiply):
        if (_number(factor) or 0) > 0:
            return rest, float(factor)
    if (pair := made_by(x, ops.divide)) and (_number(pair[1]) or 0) > 0:
        return pair[0], 1 / float(pair[1])
    return None


def _one_plus_exp(x: Any) -> Any:
    """The `u` of `1 + exp(u)`."""
    for one, power in _either_order(x, ops.add):
        if _number(one) == 1 and (inner := made_by(power, ops.exp)):
            return inner[0]
    return None


# Logarithms.


def _log_of_exps(x: Any, depth: int = DEEPEST) -> Any:
    """log(x), where x is an exponential or any sum, mean or positive multiple of them."""
    if inner := made_by(x, ops.exp):
        return inner[0]
    if (u := _one_plus_exp(x)) is not None:
        return ops.softplus(u)
    if not depth:
        return None
    deeper = lambda part: _through_views(part, lambda y: _log_of_exps(y, depth - 1))
    if inner := made_by(x, sum_op, mean_op):
        terms, axis, keepdims = inner
        if terms.size and (logs := deeper(terms)) is not None:
            total = logsumexp_op(logs, axis, keepdims)
            return total if x._current().op is sum_op else total - math.log(count(terms, axis))
    if pair := made_by(x, ops.add):
        logs = [math.log(part) if (_number(part) or 0) > 0 else deeper(part) for part in pair]
        if all(log is not None for log in logs) and Tensor in map(type, logs):
            return ops.logaddexp(*logs)
    if (scaled := _positive_factor(x)) and (logs := deeper(scaled[0])) is not None:
        return logs + math.log(scaled[1])
    return None


def _log_of_probability(x: Any) -> Any:
    if inner := made_by(x, ops.sigmoid):
        return ops.log_sigmoid(inner[0])
    if inner := made_by(x, softmax_op):
        return log_softmax_op(*inner)
    return _log_of_exps(x)


def _log(x: Any) -> Any:
    if inner := made_by(x, where_op):  # log(where(y, p, 1 - p))
        logs = [_through_views(choice, _log_of_probability) for choice in inner[1:]]
        return None if any(log is None for log in logs) else where_op(inner[0], *logs)
    safe = _through_views(x, _log_of_probability)
    # log(exp(w)) must not be the parameter itself, which a later += would update.
    return +safe if safe is not None and safe._current().op is None else safe


def _log_to_base(base: float) -> Callable[[Any], Any]:
    return lambda x: None if (safe := _log(x)) is None else safe / math.log(base)


def _log1p(x: Any) -> Any:
    if inner := made_by(x, ops.exp):
        return ops.softplus(inner[0])
    if (inner := made_by(x, ops.negative)) and (rest := _one_minus(inner[0])) is not None:
        return _log(rest)
    return None


# Probabilities.


def _one_minus(p: Any) -> Any:
    """1 - sigmoid(z) is sigmoid(-z), which keeps its small values."""
    return _through_views(
        p, lambda x: ops.sigmoid(-z[0]) if (z := made_by(x, ops.sigmoid)) else None
    )


def _divide(top: Any, bottom: Any) -> Any:
    power = made_by(top, ops.exp)
    if (u := _one_plus_exp(bottom)) is not None:
        if power and _same(power[0], u):
            return ops.sigmoid(u)
        if not power:
            return ops.sigmoid(-u) if _number(top) == 1 else top * ops.sigmoid(-u)
    if power and (softmax := _softmax(power[0], bottom)) is not None:
        return softmax
    log_top = _through_views(top, _log_of_exps)
    if log_top is not None and (log_bottom := _through_views(bottom, _log_of_exps)) is not None:
        return ops.exp(log_top - log_bottom)
    return None


def _softmax(z: Any, bottom: Any) -> Any:
    """softmax(z), if `bottom` is the sum of exp(z) and lines up with `z` as it should."""
    total = bottom
    while (inner := made_by(total, reshape_op, index_op)) and _only_adds_axes(total, inner):
        total = inner[0]
    if not (inner := made_by(total, sum_op)) or not (power := made_by(inner[0], ops.exp)):
        return None
    axis = inner[1]
    kept = tuple(1 if axis is None or a in axis else n for a, n in enumerate(z.shape))
    lined_up = (1,) * (z.ndim - bottom.ndim) + bottom.shape == kept
    return ops.softmax(z, axis) if lined_up and _same(z, power[0]) else None


def _only_adds_axes(view: Tensor, inner: list[Any]) -> bool:
    return view._current().op is reshape_op or all(
        part in (None, ..., slice(None)) for part in inner[1]
    )


def _multiply(a: Any, b: Any) -> Any:
    """exp(z) * (1 / total) is a quotient in disguise."""
    for top, other in ((a, b), (b, a)):
        if not made_by(top, ops.exp):
            continue
        if (pair := made_by(other, ops.divide)) and _number(pair[0]) == 1:
            return _divide(top, pair[1])
        if (z := made_by(other, ops.sigmoid)) and (u := made_by(z[0], ops.negative)):
            if _same(operands(top)[0], u[0]):
                return ops.sigmoid(u[0])
    return None


# Roots.


def _squared(x: Any) -> Any:
    """The `r` of `r**2` or `r * r`."""
    if inner := made_by(x, ops.square):
        return inner[0]
    if (inner := made_by(x, ops.power)) and _number(inner[1]) == 2 and type(inner[0]) is Tensor:
        return inner[0]
    return inner[0] if (inner := made_by(x, ops.multiply)) and _same(*inner) else None


def _sqrt(x: Any) -> Any:
    if (inner := made_by(x, sum_op, mean_op)) and (r := _squared(inner[0])) is not None:
        length = norm_op(as_floats(r), *inner[1:])
        return length if x._current().op is sum_op else length / math.sqrt(count(r, inner[1]))
    # One norm of all the roots: a norm of norms would have a kink wherever one of those is 0.
    return None if (roots := _roots(x)) is None else ops.norm(roots, axis=0)


def _roots(x: Any, depth: int = DEEPEST) -> Any:
    """Numbers whose squares add up to `x` along their first axis."""
    if (r := _squared(x)) is not None:
        return r[None]
    if inner := made_by(x, mean_square):
        return inner[0].ravel() / math.sqrt(inner[0].size)
    if (inner := made_by(x, ops.matmul)) and inner[0].ndim == 1 and _same(*inner):
        return inner[0]
    if not depth:
        return None
    if (scaled := _positive_factor(x)) and (roots := _roots(scaled[0], depth - 1)) is not None:
        return roots * math.sqrt(scaled[1])
    if (inner := made_by(x, sum_op, mean_op)) and (
        roots := _roots(inner[0], depth - 1)
    ) is not None:
        terms, axis = inner[:2]
        summed = [1 + a for a in (range(terms.ndim) if axis is None else axis)]
        roots = ops.moveaxis(roots, summed, range(len(summed)))
        roots = roots.reshape(count(terms, axis) * roots.shape[len(summed)], *x.shape)
        return roots if x._current().op is sum_op else roots / math.sqrt(count(terms, axis))
    parts = []
    for term in made_by(x, ops.add) or []:
        if _number(term) == 0:  # where Python's `sum` starts
            continue
        if (roots := _roots(term, depth - 1)) is None:
            return None
        lined_up = roots.reshape(len(roots), *[1] * (x.ndim - term.ndim), *term.shape)
        parts.append(ops.broadcast_to(lined_up, (len(roots), *x.shape)))
    return ops.concatenate(parts) if parts else None


def _power(x: Any, exponent: Any) -> Any:
    if type(x) is float and x == math.e and type(exponent) is Tensor:
        return ops.exp(as_floats(exponent))
    number = _number(exponent)
    if number == -1 and type(x) is Tensor and x.dtype.kind == "f":
        return 1 / x
    return _sqrt(x) if number == 0.5 else None


# relu(z) + log1p(exp(-abs(z))) has the right value, but its two kinks spoil the slope at 0.


def _terms(x: Any, sign: int, depth: int) -> list[tuple[int, Any]]:
    if depth and (pair := made_by(x, ops.add, ops.subtract)):
        second = sign if x._current().op is ops.add else -sign
        return _terms(pair[0], sign, depth - 1) + _terms(pair[1], second, depth - 1)
    if depth and (inner := made_by(x, ops.negative)):
        return _terms(inner[0], -sign, depth - 1)
    return [(sign, x)]


def _relu_of(x: Any) -> Any:
    if inner := made_by(x, ops.relu):
        return inner[0]
    for z, zero in _either_order(x, ops.maximum) + _either_order(x, at_least):
        if _number(zero) == 0:
            return z
    return None


def _join_softplus(terms: list[tuple[int, Any]]) -> Any:
    for i, (sign, term) in enumerate(terms):
        if type(term) is not Tensor or term._current().op is not ops.softplus:
            continue
        inner: Any = [term]
        for op in (ops.softplus, ops.negative, ops.abs):
            inner = inner and made_by(inner[0], op)
        for j, (other_sign, other) in enumerate(terms if inner else []):
            if other_sign == sign and (z := _relu_of(other)) is not None and _same(z, inner[0]):
                rest = [term for k, term in enumerate(terms) if k not in (i, j)]
                if not rest:
                    return _total([(sign, ops.softplus(z))])
                # relu(z) - y * z cancels exactly, so the small term must be added after it. With
                # its kink on the same side of 0 as relu's, the two kinks undo each other.
                small = ops.softplus(ops.where(z > 0, -z, z))
                return _total([(sign, ops.relu(z)), *rest, (sign, small)])
    return None


def _total(terms: list[tuple[int, Any]]) -> Any:
    (sign, first), *others = terms
    total = first if sign > 0 else -first
    for sign, term in others:
        total = total + term if sign > 0 else total - term
    return total


def _add(a: Any, b: Any) -> Any:
    for one, other in ((a, b), (b, a)):
        if (p := made_by(other, ops.negative)) and _number(one) == 1:
            return _one_minus(p[0])
    return _join_softplus(_terms(a, 1, 2) + _terms(b, 1, 2))


def _subtract(a: Any, b: Any) -> Any:
    if type(a) is not Tensor and _number(a) == 1:
        return _one_minus(b)
    return _join_softplus(_terms(a, 1, 2) + _terms(b, -1, 2))


PATTERNS: dict[Op, Callable[..., Any]] = {
    ops.log: _log,
    ops.log2: _log_to_base(2),
    ops.log10: _log_to_base(10),
    ops.log1p: _log1p,
    ops.divide: _divide,
    ops.multiply: _multiply,
    ops.sqrt: _sqrt,
    ops.power: _power,
    ops.add: _add,
    ops.subtract: _subtract,
}
