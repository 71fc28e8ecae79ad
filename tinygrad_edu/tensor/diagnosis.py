"""Saying where a NaN or infinite gradient began, and what to write instead."""

from collections.abc import Iterable

import numpy as np

from ..core import Array
from ..errors import GradientWarning, warn
from ..ops.arrays import is_finite, summary
from .node import Node
from .operators import Operators, Symbol
from .spellings import SAFER

# No sensible parameter is this large, and float32 overflows at its fourth power.
BLOWN_UP = 1e9


def is_spoiled(x: Array) -> bool:
    """Whether `x` is known to hold a NaN or an infinity. Of a traced value, nothing is known."""
    value = x._now() if isinstance(x, Operators) else x
    return isinstance(value, np.ndarray | np.generic) and not is_finite(value)


def warn_not_finite(culprit: Node, target: Node, lead: str) -> None:
    """Warn that the rule of `culprit` spoiled the gradient of `target`."""
    # A rule that was fed NaN or infinity is a victim: the cause is earlier in the forward pass.
    while spoiled := [p for p in culprit.parents.values() if p.parents and is_spoiled(p.data)]:
        culprit = spoiled[0]
    op = culprit.op
    inputs = ", ".join(
        (f"{given.name} = " if type(given) is Node and given.name else "") + summary(value)
        for given, value, _ in zip(culprit.inputs, culprit.values, op.rules)
    )
    safer = SAFER(culprit)
    cure = (
        f"Write {safer}, or wrap the function in tg.stable"
        if safer
        else f"Keep the inputs where {op.name} has a finite slope, or drop them with np.where"
    )
    _warn(target, f"It began at {op.name}({inputs}). {lead}{cure}")


def warn_overflow(target: Node, lead: str) -> None:
    """Warn that every share of the gradient of `target` was finite, but their sum is not."""
    _warn(target, f"It overflowed as its parts were added up. {lead}Rescale the data or the loss")


def rate_advice(targets: list[Node], nodes: Iterable[Node]) -> str:
    """What to try first if a descent may have run away; otherwise nothing."""
    # After w = w - lr * w.grad, the latest values are in inner nodes of a graph that was reused.
    is_reused = any(x.first_pass and x.parents for x in nodes)
    arrays = [x.data for x in (nodes if is_reused else targets)]
    if any(not isinstance(x, Symbol) and not np.all(abs(x) < BLOWN_UP) for x in arrays):
        return "The values have blown up: in a descent, lower the rate and start again. Otherwise: "
    # A gradient is spent if the parameter was updated after a backward pass.
    if any(x.parameter and x.parameter.is_spent and x.parameter.round for x in targets):
        return "If the last update overshot, lower the rate and start again. Otherwise: "
    return ""


def _warn(target: Node, cause: str) -> None:
    whose = f"the gradient of {target.name}" if target.name else "a gradient"
    warn(f"{whose} is NaN or infinite. {cause}", GradientWarning)
