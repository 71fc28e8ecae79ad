"""Spellings that the engine recognises in a graph, and what each tells it."""

from collections.abc import Callable
from typing import Any

from .. import ops
from ..core import Array
from ..ops import divide, exp, log, mean_op, norm_op, sigmoid, softmax_op, sqrt, square, sum_op
from ..ops.matching import Rules, rule


def _gives(found: Any) -> Callable[..., Any]:
    return lambda *parts: found


# The formula that a probability comes from.
PROBABILITIES: Rules = Rules(
    rule(lambda z: sigmoid(z), _gives("sigmoid")),
    rule(lambda u: 1 / (1 + exp(u)), _gives("sigmoid")),
    rule(lambda z: exp(z) / (1 + exp(z)), _gives("sigmoid")),
    rule(lambda z, axis: softmax_op(z, axis), _gives("softmax")),
    rule(lambda z, axis, keep: divide(exp(z), sum_op(exp(z), axis, keep)), _gives("softmax")),
    rule(lambda p, shape: ops.reshape_op(p, shape), lambda p, shape: PROBABILITIES(p)),
    rule(lambda p, key: ops.index_op(p, key), lambda p, key: PROBABILITIES(p)),
    rule(lambda p, order: ops.transpose_op(p, order), lambda p, order: PROBABILITIES(p)),
)


def _log_of(p: Array) -> str | None:
    name = PROBABILITIES(p)
    return name and f"tg.log_{name}(z) for log({name}(z))"


def _is_sigmoid(p: Array) -> bool:
    return PROBABILITIES(p) == "sigmoid"


# What to write instead of a step whose gradient is NaN or infinite.
SAFER = Rules(
    rule(lambda p: log(p), _log_of),
    rule(lambda p=_is_sigmoid: log(1 - p), _gives("tg.log_sigmoid(-z) for log(1 - sigmoid(z))")),
    rule(
        lambda z, axis, keep: log(sum_op(exp(z), axis, keep)),
        _gives("tg.logsumexp(z) for log(sum(exp(z)))"),
    ),
    rule(
        lambda x, axis, keep: sqrt(sum_op(square(x), axis, keep)),
        _gives("np.linalg.norm(x) for sqrt(sum(x**2))"),
    ),
    rule(
        lambda x, axis, keep: sqrt(mean_op(square(x), axis, keep)),
        _gives("np.linalg.norm(x) / np.sqrt(n) for sqrt(mean(x**2))"),
    ),
    rule(
        lambda z: exp(z),
        _gives("tg.sigmoid, tg.softplus, tg.softmax or tg.logsumexp for a formula with exp"),
    ),
)

# The square of a length is smooth, but the length has a kink at zero. Going through that, the chain
# rule would find no curvature in norm(w)**2 at w = 0. These rules give a factor, and what to square
# and sum.
LENGTHS = {ops.abs, norm_op}
SCALINGS = {ops.multiply, divide}


def _is_number(x: Array) -> bool:
    return isinstance(x, int | float) and x != 0


def _scaled(factor: float, parts: tuple[Any, ...]) -> tuple[Any, ...]:
    return factor * parts[0], *parts[1:]


_SQUARE: Rules = Rules(
    rule(lambda x: ops.abs(x), lambda x: (1, x)),
    rule(lambda x, axis, keep: norm_op(x, axis, keep), lambda *parts: (1, *parts)),
    rule(lambda a, c=_is_number: a * c, lambda a, c: _scaled(c * c, _SQUARE.require(a))),
    rule(lambda a, c=_is_number: a / c, lambda a, c: _scaled(1 / c / c, _SQUARE.require(a))),
)
SQUARED_LENGTH = Rules(
    rule(lambda a: square(a), _SQUARE),
    rule(lambda a: a**2, _SQUARE),
    rule(lambda a: a * a, _SQUARE),
    rule(lambda a, c=_is_number: c * a * a, lambda a, c: _scaled(c, _SQUARE.require(a))),
)
