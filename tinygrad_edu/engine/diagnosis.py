"""Saying where a NaN or infinite gradient began, and what to write instead."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..errors import GradientWarning, warn
from .arrays import is_finite, summary
from .operators import Symbol

# The op at fault, then the op that made its input (None for any).
SAFER = {
    ("log", "sigmoid"): "tg.log_sigmoid(z) for log(sigmoid(z))",
    ("log", "softmax"): "tg.log_softmax(z) for log(softmax(z))",
    ("log", "subtract"): "tg.log_sigmoid(-z) for log(1 - sigmoid(z))",
    ("log", "sum"): "tg.logsumexp(z) for log(sum(exp(z)))",
    ("log", "divide"): "tg.log_sigmoid(z) or tg.log_softmax(z) for the log of a probability",
    ("sqrt", "sum"): "np.linalg.norm(x) for sqrt(sum(x**2))",
    ("sqrt", "mean"): "np.linalg.norm(x) / np.sqrt(n) for sqrt(mean(x**2))",
    ("exp", None): "tg.sigmoid, tg.softplus, tg.softmax or tg.logsumexp for a formula with exp",
}

# No sensible parameter is this large, and float32 overflows at its fourth power.
BLOWN_UP = 1e9


def warn_not_finite(culprit: Any, target: Any, lead: str) -> None:
    """Warn that the rule of `culprit` spoiled the gradient of `target`."""
    # A rule that was fed NaN or infinity is a victim: the cause is earlier in the forward pass.
    while spoiled := [p for _, p in culprit._parents if p._parents and not is_finite(p._value)]:
        culprit = spoiled[0]
    op = culprit._op
    inputs = ", ".join(
        (f"{given.name} = " if hasattr(given, "_op") and given.name else "") + _show(value)
        for given, value, _ in zip(culprit._inputs, culprit._values, op.rules)
    )
    maker = getattr(getattr(culprit._inputs[0], "_op", None), "name", None)
    safer = SAFER.get((op.name, maker)) or SAFER.get((op.name, None))
    cure = (
        f"Write {safer}, or wrap the function in tg.stable"
        if safer
        else f"Keep the inputs where {op.name} has a finite slope, or drop them with np.where"
    )
    _warn(target, f"It began at {op.name}({inputs}). {lead}{cure}")


def warn_overflow(target: Any, lead: str) -> None:
    """Warn that every share of the gradient of `target` was finite, but their sum is not."""
    _warn(target, f"It overflowed as its parts were added up. {lead}Rescale the data or the loss")


def rate_advice(targets: list[Any], nodes: Iterable[Any]) -> str:
    """What to try first if a descent may have run away; otherwise nothing."""
    # After w = w - lr * w.grad, the latest values are in inner nodes of a graph that was reused.
    is_reused = any(x._tally and x._parents for x in nodes)
    arrays = [x._value for x in (nodes if is_reused else targets)]
    if any(not isinstance(x, Symbol) and not np.all(abs(x) < BLOWN_UP) for x in arrays):
        return "The values have blown up: in a descent, lower the rate and start again. Otherwise: "
    if any(x._tally and x._tally.current().closed for x in targets):  # updated since a pass
        return "If the last update overshot, lower the rate and start again. Otherwise: "
    return ""


def _warn(target: Any, cause: str) -> None:
    whose = f"the gradient of {target.name}" if target.name else "a gradient"
    warn(f"{whose} is NaN or infinite. {cause}", GradientWarning)


def _show(value: Any) -> str:
    """A large array's first elements seldom show the trouble, but its range does."""
    if np.size(value) <= 6:
        return summary(value)
    return f"an array of shape {value.shape} from {summary(value.min())} to {summary(value.max())}"
