"""`tg.stable`: textbook spellings replaced by safe ones, as each op is about to run.

The last op of a formula looks back through its inputs' history. If a rule matches, the safe form is
computed from the original inputs, and the overflowing steps are left unused. Nothing is traced, so
the function may branch, and its branches see the safe values.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core import Array
from ..ops import exp, log, log1p, mean_op, sigmoid, softplus, sum_op
from ..ops.arrays import as_floats, as_numbers
from ..ops.kinds import Axis, Op
from ..ops.matching import DEEPEST, Rules, rule
from ..tensor.mode import current_mode, switched
from ..tensor.node import Node
from ..tensor.operators import Symbol
from ..tensor.tensor import Tensor, untracked, wrap
from ..trees import flatten, tree_map
from .graph import is_read_only_file
from .rewrites import only_adds_axes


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
        super().__init__(rewrite=SAFE.rewrite)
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
    return x.dtype.kind if isinstance(x, np.ndarray | np.generic | Tensor) else "O"


def _with_history(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x
    return untracked(as_numbers(x)) if is_read_only_file(x) else Tensor(x)


def _bare(x: Any) -> Any:
    is_plain = isinstance(x, Tensor) and not x.requires_grad and not isinstance(x._now(), Symbol)
    return x.numpy()[()] if is_plain else x


def _is_tracked(x: Any) -> bool:
    return type(x) is Node and x.requires_grad


class History(Rules):
    """Rules that read a Tensor as the formula that made it."""

    def op(self, x: Any) -> Op | None:
        if type(x) is not Tensor:
            return None
        node = x._current()
        if not node.requires_grad and any(map(_is_tracked, node.sources.values())):
            # It was made under no_grad, and going around it would let a gradient through.
            return None if current_mode().recording else node.op
        return node.op

    def inputs(self, x: Tensor) -> Sequence[Any]:
        found = [wrap(a) if type(a) is Node else a for a in x._node.inputs]
        # The rules negate an exponent, which whole numbers may not bear.
        return [as_floats(found[0])] if x._node.op in (exp, sigmoid) else found

    def number(self, x: Any) -> Any:
        is_constant = type(x) is Tensor and not x.requires_grad and x._node.op is None
        return super().number(x._now() if is_constant else x)

    def same(self, a: Any, b: Any, depth: int = DEEPEST) -> bool:
        is_one_node = type(a) is Tensor is type(b) and a._current() is b._current()
        return is_one_node or super().same(a, b, depth)


class ThroughViews(History):
    """Elementwise rules, which hold for a reshaped or indexed part of what they know too."""

    def __call__(self, x: Any) -> Any:
        op = self.op(x)
        if op not in ops.VIEWS and op is not ops.pick_op:
            return super().__call__(x)
        whole, *settings = self.inputs(x)
        return op(self.require(whole), *settings)


def _is_positive(x: Any) -> bool:
    return (SAFE.number(x) or 0) > 0


def _is_tensor(x: Any) -> bool:
    return type(x) is Tensor


# Logarithms and probabilities.


def _logs(rules: Rules, *parts: Array) -> list[Array]:
    return [math.log(x) if _is_positive(x) else rules.require(x) for x in parts]


def _log(x: Array) -> Array:
    safe = LOG.require(x)
    return safe if SAFE.op(safe) else +safe  # log(exp(w)) is not w itself, which += would update


def _log_of_sum(terms: Tensor, axis: Axis, keepdims: bool) -> Array:
    return ops.logsumexp_op(LOG_OF_EXPS.require(terms), axis, keepdims)


def _has_elements(x: Array) -> bool:
    return x.size > 0


def _varies(x: Any) -> bool:
    return type(x) is Tensor and SAFE.number(x) is None


# fmt: off
_EXPS = [
    rule(lambda z: exp(z), lambda z: z),
    rule(lambda z: 1 + exp(z), softplus),
    rule(lambda axis, keep, a=_has_elements: sum_op(a, axis, keep),
         lambda axis, keep, a: _log_of_sum(a, axis, keep)),
    rule(lambda axis, keep, a=_has_elements: mean_op(a, axis, keep),
         lambda axis, keep, a: _log_of_sum(a, axis, keep) - math.log(ops.count(a, axis))),
    rule(lambda a, b=_varies: a + b, lambda a, b: ops.logaddexp(*_logs(LOG_OF_EXPS, a, b))),
    rule(lambda a, c=_is_positive: a * c, lambda a, c: LOG_OF_EXPS.require(a) + math.log(c)),
    rule(lambda a, c=_is_positive: a / c, lambda a, c: LOG_OF_EXPS.require(a) - math.log(c)),
]
LOG_OF_EXPS: Rules = ThroughViews(*_EXPS)
LOG: Rules = ThroughViews(
    *_EXPS,
    rule(lambda z: sigmoid(z), ops.log_sigmoid),
    rule(lambda z, axis: ops.softmax_op(z, axis), ops.log_softmax_op),
    rule(lambda c, a=_varies, b=None: ops.where_op(c, a, b),
         lambda c, a, b: ops.where_op(c, *_logs(LOG, a, b))),
    rule(lambda a, b: a * b, lambda a, b: LOG.require(a) + LOG.require(b)),
    rule(lambda p, y: p**y, lambda p, y: y * LOG.require(p)),
)
ONE_MINUS = ThroughViews(rule(lambda z: sigmoid(z), lambda z: sigmoid(-z)))  # keeps small values
# What was summed, and along which axes, behind any axes that were added to the total.
SUMMED: Rules = History(
    rule(lambda z, axis, keep: sum_op(exp(z), axis, keep), lambda z, axis, keep: (z, axis)),
    rule(lambda a, shape: ops.reshape_op(a, shape), lambda a, shape: SUMMED.require(a)),
    rule(lambda a, key=only_adds_axes: ops.index_op(a, key), lambda a, key: SUMMED.require(a)),
)
# fmt: on


def _softmax(z: Array, total: Array) -> Array:
    """softmax(z), if `total` is the sum of exp(z) and lines up with `z` as it should."""
    summed, axis = SUMMED.require(total)
    kept = tuple(1 if axis is None or a in axis else n for a, n in enumerate(z.shape))
    lined_up = (1,) * (z.ndim - total.ndim) + total.shape == kept
    return ops.softmax(z, axis) if lined_up and SAFE.same(z, summed) else None


# relu(z) + log1p(exp(-abs(z))) has the right value, but its two kinks spoil the slope at 0.

SIGNS: dict[Any, tuple[int, ...]] = {ops.add: (1, 1), ops.subtract: (1, -1), ops.negative: (-1,)}
TAIL = History(rule(lambda z: softplus(-ops.abs(z)), lambda z: z))
RAMP = History(
    rule(lambda z: ops.relu(z), lambda z: z),
    rule(lambda z: ops.maximum(z, 0), lambda z: z),
    rule(lambda z: ops.at_least(z, 0), lambda z: z),
)


def _has_softplus(x: Any, depth: int = 2) -> bool:
    """A quick look at the terms, since every sum is tried."""
    x = x._current() if type(x) is Tensor else x
    op = x.op if type(x) is Node else None
    if depth and op in SIGNS:
        return any(_has_softplus(term, depth - 1) for term in x.inputs)
    return op is softplus


def _terms(x: Any, sign: int, depth: int = 2) -> list[tuple[int, Any]]:
    op = SAFE.op(x) if depth else None
    if op not in SIGNS:
        return [(sign, x)]
    parts = zip(SAFE.inputs(x), SIGNS[op])
    return [term for a, s in parts for term in _terms(a, sign * s, depth - 1)]


def _join_softplus(a: Any, b: Any, sign_of_b: int) -> Array:
    terms = _terms(a, 1) + _terms(b, sign_of_b)
    tails = [(i, sign, z) for i, (sign, x) in enumerate(terms) if (z := TAIL(x)) is not None]
    for i, sign, z in tails:
        for j, (other_sign, other) in enumerate(terms):
            if other_sign == sign and SAFE.same(z, RAMP(other)):
                rest = [s * term for k, (s, term) in enumerate(terms) if k not in (i, j)]
                if not rest:
                    return sign * softplus(z)
                # relu(z) - y * z cancels exactly, so the small term must be added after it. With
                # its kink on the same side of 0 as relu's, the two kinks undo each other.
                mirrored = ops.mirror_op(z)
                ramp, small = ops.where(mirrored, z, 0), softplus(ops.where(mirrored, -z, z))
                return sum(rest, sign * ramp) + sign * small
    return None


# Roots. ROOTS gives numbers whose squares add up, along their first axis, to what it matched.


def _roots_of_sum(terms: Tensor, axis: Axis, keepdims: bool) -> Array:
    roots, summed = ROOTS.require(terms), range(terms.ndim) if axis is None else axis
    shape = [
        1 if a in summed else n for a, n in enumerate(terms.shape) if keepdims or a not in summed
    ]
    gathered = ops.moveaxis(roots, [1 + a for a in summed], range(len(summed)))
    return gathered.reshape(ops.count(terms, axis) * len(roots), *shape)


def _roots_of_both(a: Tensor, b: Tensor) -> Array:
    shape = np.broadcast_shapes(np.shape(a), np.shape(b))
    lined_up = lambda roots: ops.broadcast_to(ops.padded(roots, len(shape)), (len(roots), *shape))
    return ops.concatenate([lined_up(ROOTS.require(a)), lined_up(ROOTS.require(b))])


def _length(x: Array) -> Array:
    """One norm of all the roots: a norm of norms would have a kink wherever one of those is 0."""
    return ops.norm(ROOTS.require(x), axis=0)


# fmt: off
ROOTS: Rules = History(
    rule(lambda r: ops.square(r), lambda r: r[None]),
    rule(lambda r=_is_tensor: r**2, lambda r: r[None]),
    rule(lambda r: r * r, lambda r: r[None]),
    rule(lambda r: r @ r, lambda r: r if r.ndim == 1 else None),
    rule(lambda r: ops.mean_square(r), lambda r: r.ravel() / math.sqrt(r.size)),
    rule(lambda a, c=_is_positive: a * c, lambda a, c: ROOTS.require(a) * math.sqrt(c)),
    rule(lambda a, c=_is_positive: a / c, lambda a, c: ROOTS.require(a) / math.sqrt(c)),
    rule(lambda a, axis, keep: sum_op(a, axis, keep), _roots_of_sum),
    rule(lambda a, axis, keep: mean_op(a, axis, keep),
         lambda a, axis, keep: _roots_of_sum(a, axis, keep) / math.sqrt(ops.count(a, axis))),
    rule(lambda a: a + 0, lambda a: ROOTS.require(a)),  # where Python's `sum` starts
    rule(lambda a, b: a + b, _roots_of_both),
)

PROBABILITIES = [
    rule(lambda x: log(x), _log),
    rule(lambda x: ops.log2(x), lambda x: LOG.require(x) / math.log(2)),
    rule(lambda x: ops.log10(x), lambda x: LOG.require(x) / math.log(10)),
    rule(lambda z: log1p(exp(z)), softplus),
    rule(lambda p: log1p(-p), lambda p: LOG.require(ONE_MINUS.require(p))),
    rule(lambda p: 1 - p, ONE_MINUS.require),
    rule(lambda p: 1 + -p, ONE_MINUS.require),
    rule(lambda z: 1 / (1 + exp(z)), lambda z: sigmoid(-z)),
    rule(lambda z: exp(z) / (1 + exp(z)), sigmoid),
    rule(lambda z: exp(z) * sigmoid(-z), sigmoid),
    rule(lambda a, z: a / (1 + exp(z)),
         lambda a, z: None if SAFE.op(a) is exp else a * sigmoid(-z)),
    rule(lambda z, total: exp(z) / total, _softmax),
    rule(lambda a, b=_varies: a / b,
         lambda a, b: exp(LOG_OF_EXPS.require(a) - LOG_OF_EXPS.require(b))),
    rule(lambda z, total: exp(z) * (1 / total), lambda z, total: exp(z) / total),
    rule(lambda z=_is_tensor: ops.power(math.e, z), lambda z: exp(as_floats(z))),
    rule(lambda x=_is_tensor: x**-1, lambda x: 1 / x if x.dtype.kind == "f" else None),
    rule(lambda a, b=_has_softplus: a + b, lambda a, b: _join_softplus(a, b, 1)),
    rule(lambda a, b=_has_softplus: a - b, lambda a, b: _join_softplus(a, b, -1)),
    rule(lambda b, a=_has_softplus: a - b, lambda b, a: _join_softplus(a, b, -1)),
]
# fmt: on
LENGTHS = [rule(lambda x: ops.sqrt(x), _length), rule(lambda x: x**0.5, _length)]
SAFE: Rules = History(*PROBABILITIES, *LENGTHS)
