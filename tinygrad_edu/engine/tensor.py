"""The Tensor: an array that remembers the op and the inputs that made it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import backward, pytorch, updates
from .arrays import as_floats, as_numbers
from .operators import Operators

if TYPE_CHECKING:
    from .op import Op

# An input always exists before its result, so creation time sorts any graph.
clock = itertools.count()


class Tensor(Operators):
    """A NumPy array whose history can be differentiated.

    A Tensor that you make with `requires_grad=True` is a *parameter*. Whatever is computed from
    one is *tracked*, and `backward()` on a tracked number fills in the `.grad` of all before it.

    >>> w = tg.Tensor(3.0, requires_grad=True, name="w")
    >>> (w * w + w).backward()
    >>> print(w.grad)
    7.0
    """

    __slots__ = (
        *("name", "_value", "_grad", "_tracked", "_time"),
        *("_op", "_inputs", "_values", "_parents"),
        *("_lent", "_tally", "__weakref__"),
    )

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, **unknown: Any
    ) -> None:
        if unknown:
            pytorch.refuse_tensor_options(unknown)
        self.name = name
        # Our own copy, never changed in place, so a graph can rely on it for as long as it lives.
        self._value: Any = as_numbers(data, copy=True)
        self._grad: Any = None
        self._tracked = False
        self._time = next(clock)

        # The history, which `apply` fills in for a computed Tensor.
        self._op: Op | None = None
        self._inputs: Sequence[Any] = ()  # as they were passed to the op
        self._values: Sequence[Any] = ()  # the bare values that they had then
        self._parents: Sequence[tuple[int, Tensor]] = ()  # the tracked ones, with their positions

        # Bookkeeping for safe updates: see updates.py.
        self._lent: np.ndarray | None = None
        self._tally: updates.Tally | None = None
        self.requires_grad = requires_grad

    def backward(self, gradient: Any = None, **unknown: Any) -> None:
        """Put the derivative of this number in the `.grad` of every tracked Tensor behind it.

        For an array, `gradient` gives the weight of each element.

        >>> w = tg.Tensor([1.0, 2.0], requires_grad=True)
        >>> (w**2).backward([1.0, 10.0])
        >>> w.grad
        array([ 2., 40.])
        """
        if unknown:
            pytorch.refuse_backward_options(unknown)
        backward.backward(self, gradient)

    @property
    def grad(self) -> Any:
        """The gradient, as a NumPy array; None before `backward()`."""
        if self._grad is None:
            return None
        if self._op is not None:
            return np.array(self._grad, self.dtype)  # inner nodes share arrays: hand out a copy
        if type(self._grad) is np.ndarray:
            self._grad = self._grad.view(pytorch.Gradient)
        self._grad._was_read = True
        return self._grad

    @grad.setter
    def grad(self, gradient: Any) -> None:
        self._grad = None if gradient is None else updates.fitted(gradient, self, ".grad")

    @property
    def data(self) -> np.ndarray:
        """The values, as a NumPy array. Writing to it updates a parameter."""
        return updates.lend(self)

    @data.setter
    def data(self, values: Any) -> None:
        updates.assign(self, values)

    @property
    def size(self) -> int:
        """The number of elements."""
        return pytorch.Size(self._value.size)

    @property
    def requires_grad(self) -> bool:
        """Whether `backward()` reaches this Tensor."""
        return self._tracked

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted not in (True, False):
            raise TypeError(
                f"requires_grad is True or False, not {wanted!r}. Put several numbers in a list, "
                "and choose a precision with tg.Tensor(np.array(values, dtype))"
            )
        if self._tracked and self._op is not None and not wanted:
            raise ValueError("a computed Tensor cannot leave its graph: use t.detach()")
        if wanted and not self._tracked:
            self._value, self._op, self._lent = as_floats(self._now()), None, None
        self._tracked = bool(wanted)

    def detach(self) -> Tensor:
        """The same values without their history: no gradient flows back through the result.

        >>> tg.Tensor(1.0, requires_grad=True).detach()
        Tensor(1.)
        """
        return node(self._now())

    def _now(self) -> Any:
        """The bare value, with anything written through `.data` taken in."""
        if self._lent is not None:
            updates.settle(self)
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the values, the name and a parameter's gradient, but never the graph."""
        is_parameter = self._tracked and self._op is None
        state = {"_grad": self._grad, "_tally": self._tally} if is_parameter else {}
        return Tensor, (self.numpy(), is_parameter, self.name), (None, state)


def node(
    value: Any,
    op: Op | None = None,
    inputs: Sequence[Any] = (),
    values: Sequence[Any] = (),
    parents: Sequence[tuple[int, Tensor]] = (),
) -> Tensor:
    """A Tensor for a value that the engine made itself, and so need not check or copy."""
    tensor = object.__new__(Tensor)
    tensor._value = value
    tensor._op = op
    tensor._inputs = inputs
    tensor._values = values
    tensor._parents = parents
    tensor._tracked = True if parents else False
    tensor._time = next(clock)
    tensor.name = tensor._grad = tensor._lent = tensor._tally = None
    return tensor
