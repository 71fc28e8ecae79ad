"""Changing a parameter without spoiling a graph or mixing old gradients with new ones.

Graphs hold a Tensor's `_value`, so that array is replaced, never written to. `.data` lends out a
copy, and what the user writes there is taken in when the Tensor is next used.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import GradientWarning, warn
from .arrays import as_numbers
from .mode import current_mode

if TYPE_CHECKING:
    from .op import Op
    from .tensor import Tensor

COMPUTED = (
    "the .data of a computed Tensor cannot be changed, because its history would no longer "
    "match. Make a new Tensor, with np.where(mask, new, t) for example"
)

# A few steps from one gradient or one graph may be meant. This many are a loop with a line missing.
MOST_REUSES = 5

# Two threads that add to one `.grad` at the same moment would lose a gradient.
_adding = threading.RLock()


class Tally:
    """Backward passes whose gradients add up. Updating any of their parameters closes it."""

    closed = False
    warned = False  # that the graph grows
    warned_stale = False
    stale_passes = 0  # later passes through its nodes, after their parameters were updated
    merged_into: Tally | None = None

    def current(self) -> Tally:
        tally = self
        while tally.merged_into is not None:
            tally = tally.merged_into
        return tally


def deposit(root: Tensor, gradients: dict[Tensor, Any], parameters: list[Tensor]) -> None:
    """Store one pass: add to the `.grad` of parameters, and replace that of inner nodes."""
    for parameter in parameters:
        if parameter._lent is not None:
            settle(parameter)  # first, because one update closes the tally for all
    tally = this_pass = Tally()
    outdated = False
    with _adding:
        for parameter in parameters:
            gradient = np.array(gradients.pop(parameter), parameter._value.dtype)
            if not parameter._tracked:  # frozen since the forward pass
                continue
            if parameter._grad is not None:
                earlier = parameter._tally.current() if parameter._tally else tally
                if not earlier.closed:
                    gradient += parameter._grad
                    if earlier is not tally:
                        tally.merged_into = tally = earlier
            parameter._grad, parameter._tally = gradient, tally
            if parameter._time > root._time:  # updated since the forward pass
                outdated = True
        tally.closed = outdated

    earlier_passes = set()
    for node, gradient in gradients.items():
        node._grad = gradient
        if node._tally is None:
            node._tally = this_pass
        else:
            earlier_passes.add(node._tally)
    # Two losses may share a trunk, but a graph with parts from many passes is never let go.
    if len(earlier_passes) >= 3:
        if not any(earlier.warned for earlier in earlier_passes):
            warn(
                "the graph grows at every step, so each backward() is slower than the last. "
                "Write w -= lr * w.grad instead of w = w - lr * w.grad, or .detach() what you "
                "carry from one step to the next",
                GradientWarning,
            )
        this_pass.warned = True
    elif earlier_passes:
        _count_stale_pass(gradients, this_pass)


def _count_stale_pass(nodes: Iterable[Any], this_pass: Tally) -> None:
    """Warn of a loop that keeps walking nodes made from a parameter's old values."""
    stale = {
        node._tally
        for node in nodes
        for _, parent in node._parents
        if parent._op is None and parent._time > node._time and node._tally is not this_pass
    }
    for tally in stale:
        tally.stale_passes += 1
    if stale and max(tally.stale_passes for tally in stale) == MOST_REUSES:
        warn(
            "backward() keeps going through a graph that was computed before the parameters were "
            "updated, so the gradient is that of their old values. Recompute the loss inside the "
            "loop, with every step that uses a parameter",
            GradientWarning,
        )


def count_step(tensor: Tensor, value: Any) -> None:
    """Warn of a loop that keeps moving `tensor` the same way by one and the same `.grad`."""
    gradient = tensor._grad
    if not getattr(gradient, "_was_read", False):
        return  # this step is not made from `.grad`
    gradient._was_read = False
    gradient._steps += 1
    if gradient._steps == 1 or tensor._tally is None:
        return
    # A line search steps there and back, and a gradient may be refilled by hand.
    with np.errstate(all="ignore"):
        way = np.sign(np.vdot(value - tensor._value, gradient))
    course = way, gradient.tobytes()
    if not way or course != gradient._course:
        gradient._course, gradient._steps = course, 2
    elif gradient._steps > MOST_REUSES and not (tally := tensor._tally.current()).warned_stale:
        tally.warned_stale = True
        warn(
            "step after step is taken from one old gradient: .grad changes only at backward(). "
            "Recompute the loss inside the loop, and call backward() before each update",
            GradientWarning,
        )


def in_place(tensor: Any, op: Op, other: Any) -> Tensor:
    """`tensor += other` and its kin: an update for a parameter, a new node for anything else."""
    if tensor._op is not None or not (tensor._tracked or tensor._tally):
        return op(tensor, other)
    if other is None:
        raise TypeError("cannot update a parameter by None: call backward() before using .grad")
    if getattr(other, "requires_grad", False):
        if current_mode().recording:
            raise RuntimeError(
                "this would change a parameter in place by something that needs a gradient. To "
                f"build a result, write out = {op.form.format('out', '...')} instead. To update "
                "the parameter, do it inside `with tg.no_grad():`"
            )
        other = other._now()
    elif type(other) is np.ndarray and other.dtype.char != "d":
        other = as_numbers(other)
    assign(tensor, op(tensor._now(), other), is_step=True)
    return tensor


def assign(tensor: Tensor, values: Any, is_step: bool = False) -> None:
    """`tensor.data = values`. `is_step` says that they were made from its present values."""
    is_step = is_step or tensor._lent is not None  # as in w.data = w.data - lr * w.grad
    if values is not tensor._lent or tensor._op is not None:
        tensor._lent = None
    if tensor._tracked and tensor._op is not None:
        raise RuntimeError(COMPUTED)
    value = fitted(values, tensor, ".data")
    if is_step:
        count_step(tensor, value)
    _replace(tensor, value)


def fitted(values: Any, tensor: Tensor, what: str) -> np.ndarray:
    """A copy of `values` to store in `tensor`, whose shape and precision never change."""
    array = np.array(as_numbers(values), tensor.dtype if tensor.dtype.kind == "f" else None)
    if array.shape != tensor.shape:
        raise ValueError(
            f"{what} must keep the shape {tensor.shape}, but got {array.shape}: "
            "reshape the new values, or make a new Tensor"
        )
    return array


def lend(tensor: Tensor) -> np.ndarray:
    """The array that `.data` shows."""
    lent = tensor._lent
    if lent is None:
        lent = tensor._lent = np.array(tensor._value)
    return lent


def settle(tensor: Tensor) -> None:
    """Take in what was written to the lent array, and stop watching it if nobody holds it."""
    lent = tensor._lent
    if lent is None:  # another thread was quicker
        return
    if not _same_bits(lent, tensor._value):
        if tensor._tracked and tensor._op is not None:
            tensor._lent = None
            raise RuntimeError(COMPUTED)
        _replace(tensor, fitted(lent, tensor, ".data"))
    still_held = weakref.ref(lent)
    tensor._lent = lent = None
    tensor._lent = still_held()


def _same_bits(a: Any, b: Any) -> bool:
    if a.size < 10_000:
        return a.tobytes() == b.tobytes()
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def _replace(tensor: Tensor, value: np.ndarray) -> None:
    from .tensor import clock

    tensor._value, tensor._op, tensor._time = value, None, next(clock)
    if tensor._tally is not None:
        tensor._tally.current().closed = True
