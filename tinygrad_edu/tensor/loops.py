"""Warnings for a training loop that has a line missing, or in the wrong place."""

from collections.abc import Collection

import numpy as np

from ..core import Array
from ..errors import GradientWarning, warn
from .node import Node

# A few steps from one gradient or one graph may be meant. This many are a loop with a line missing.
MOST_REUSES = 5


class Pass:
    """One backward pass, as the nodes that it was the first to reach remember it."""

    warned = False  # that the graph grows
    stale_passes = 0  # later passes through those nodes, after their parameters were updated


def count_pass(nodes: Collection[Node]) -> None:
    """Warn of a loop that keeps walking the same computed nodes."""
    this, earlier = Pass(), set()
    for node in nodes:
        if node.first_pass is None:
            node.first_pass = this
        else:
            earlier.add(node.first_pass)
    # Two losses may share a trunk, but a graph with parts from many passes is never let go.
    if len(earlier) >= 3:
        if not any(each.warned for each in earlier):
            warn(
                "the graph grows at every step, so each backward() is slower than the last. "
                "Write w -= lr * w.grad instead of w = w - lr * w.grad, or .detach() what you "
                "carry from one step to the next",
                GradientWarning,
            )
        this.warned = True
    elif earlier:
        stale = {node.first_pass for node in nodes if _uses_old_values(node)} - {this}
        for each in stale:
            each.stale_passes += 1
        if stale and max(each.stale_passes for each in stale) == MOST_REUSES:
            warn(
                "backward() keeps going through a graph that was computed before the parameters "
                "were updated, so the gradient is that of their old values. Recompute the loss "
                "inside the loop, with every step that uses a parameter",
                GradientWarning,
            )


def _uses_old_values(node: Node) -> bool:
    return any(x.parameter and x.parameter.updated_at > node.time for x in node.parents.values())


def count_step(node: Node, value: Array) -> None:
    """Warn of a loop that keeps moving a parameter the same way by one and the same `.grad`."""
    gradient, its_round = node.parameter.grad, node.parameter.round
    if not getattr(gradient, "_was_read", False):
        return  # this step is not made from `.grad`
    gradient._was_read = False
    gradient._steps += 1
    if gradient._steps == 1 or its_round is None:
        return
    # A line search steps there and back, and a gradient may be refilled by hand.
    with np.errstate(all="ignore"):
        way = np.sign(np.vdot(value - node.data, gradient))
    course = way, gradient.tobytes()
    if not way or course != gradient._course:
        gradient._course, gradient._steps = course, 2
    elif gradient._steps > MOST_REUSES and not its_round.current().warned_of_old_gradient:
        its_round.current().warned_of_old_gradient = True
        warn(
            "step after step is taken from one old gradient: .grad changes only at backward(). "
            "Recompute the loss inside the loop, and call backward() before each update",
            GradientWarning,
        )
