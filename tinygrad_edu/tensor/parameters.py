"""What a parameter remembers between passes: its gradient, and whether the next one adds to it.

An update spends a parameter's gradient, so the next backward pass replaces it. A program that has
ever set or reset a `.grad` minds its own gradients, and the unspent ones add up, as in PyTorch.
In any other, updating one parameter starts afresh all those that it shared a pass with.
"""

from __future__ import annotations

import threading
import weakref
from typing import Any

import numpy as np

from ..core import Array
from .node import Node
from .pytorch import Absent

# Two threads that add to one `.grad` at the same moment would lose a gradient.
_adding = threading.RLock()


class Round:
    """Backward passes that share parameters. Updating any of those ends the round."""

    is_over = False
    is_minded = False
    merged_into: Round | None = None
    warned_of_old_gradient = False

    def current(self) -> Round:
        found = self
        while found.merged_into is not None:
            found = found.merged_into
        return found


class Parameter:
    """Each update gives a parameter a new Node. This is what all of those Nodes share."""

    def __init__(self) -> None:
        self.grad: Array = None
        self.is_frozen = False
        self.is_spent = False
        self.is_minded = False
        self.updated_at = -1  # on the graph's clock
        self.round: Round | None = None
        self.handle: Any = None  # a weak reference to its Tensor

    def update(self, time: int) -> None:
        self.updated_at, self.is_spent = time, True
        if self.round is not None:
            self.round.current().is_over = True

    def take_in_data(self) -> None:
        """Count what was written to `.data` as an update."""
        if (tensor := self.handle()) is not None and tensor._state is not None:
            tensor._current()

    def mind(self) -> None:
        """The program has set `.grad` itself, so what is there now is meant to be added to."""
        self.is_minded, self.is_spent = True, False

    def shown_grad(self) -> Gradient | None:
        """The array that `.grad` gives."""
        if type(self.grad) is np.ndarray:
            self.grad = self.grad.view(Gradient)
            self.grad._parameter = weakref.ref(self)
        if self.grad is not None:
            self.grad._was_read = True
        return self.grad

    def __getstate__(self) -> dict[str, Any]:
        # Another process has another clock.
        grad = None if self.grad is None else np.array(self.grad)
        return vars(self) | {"grad": grad, "updated_at": -1, "handle": None}


def deposit(root: Node, leaves: list[Node], gradients: dict[Node, Array]) -> None:
    """Add one pass to the `.grad` of its parameters, and take their shares out of `gradients`."""
    shares: dict[Parameter, Array] = {}
    is_minded = is_outdated = False
    for leaf in leaves:
        parameter, share = leaf.parameter, np.array(gradients.pop(leaf), leaf.data.dtype)
        if not parameter.is_frozen:
            if parameter in shares:  # the graph used it both before and after an update
                share += shares[parameter]
            shares[parameter] = share
            is_minded |= parameter.is_minded

    this = Round()
    with _adding:
        for parameter, share in shares.items():
            if parameter.grad is not None and not parameter.is_spent:
                earlier = parameter.round.current() if parameter.round else this
                if is_minded or earlier.is_minded or not earlier.is_over:
                    share += parameter.grad
                    if earlier is not this and not earlier.is_over:
                        earlier.is_minded |= this.is_minded
                        this.merged_into = this = earlier
                    this.is_minded |= earlier.is_minded
            parameter.grad, parameter.round = share, this
            # A gradient at values that have been replaced is spent already.
            parameter.is_spent = parameter.updated_at > root.time
            is_outdated |= parameter.is_spent
        this.is_minded |= is_minded
        this.is_over = is_outdated


class Gradient(np.ndarray):
    """A parameter's `.grad`: a NumPy array on which `w.grad.zero_()` and `w.grad.data` work."""

    _parameter: Any = None  # a weak reference
    # For `loops.count_step`. Each backward pass makes a new array, so these start afresh.
    _was_read = False
    _steps = 0
    _course: Any = None

    def __setitem__(self, key: Any, value: Array) -> None:
        super().__setitem__(key, value)
        parameter = self._parameter and self._parameter()
        if parameter is not None and parameter.grad is self:
            parameter.mind()

    def fill(self, value: Any) -> None:
        self[...] = value

    def zero_(self) -> Gradient:
        self.fill(0)
        return self

    @property
    def data(self) -> Any:
        return self

    def __array_wrap__(self, result: Array, context: Any = None, is_number: bool = False) -> Array:
        return result[()] if is_number else result  # arithmetic gives ordinary arrays

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    clone = detach = cpu = numpy = Absent(".grad is already a NumPy array: write w.grad.copy()")
    norm = Absent(".grad is a NumPy array: write np.linalg.norm(w.grad)")
    abs = Absent(".grad is a NumPy array: write abs(w.grad)")
    clamp = clamp_ = Absent(".grad is a NumPy array: write w.grad = w.grad.clip(low, high)")
