"""Changing a parameter without spoiling a graph or mixing old gradients with new ones.

Graphs hold a Tensor's `_value`, so that array is replaced, never written to. `.data` lends out a
copy, and what the user writes there is taken in when the Tensor is next used.
"""

from __future__ import annotations

import threading
import weakref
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

# Two threads that add to one `.grad` at the same moment would lose a gradient.
_adding = threading.RLock()


class Tally:
    """Backward passes whose gradients add up. Updating any of their parameters closes it."""

    closed = False
    warned = False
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
    assign(tensor, op(tensor._now(), other))
    return tensor


def assign(tensor: Tensor, values: Any) -> None:
    """`tensor.data = values`."""
    if values is not tensor._lent or tensor._op is not None:
        tensor._lent = None
    if tensor._tracked and tensor._op is not None:
        raise RuntimeError(COMPUTED)
    _replace(tensor, fitted(values, tensor, ".data"))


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
