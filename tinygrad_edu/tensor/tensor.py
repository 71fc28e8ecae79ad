"""`tg.Tensor`, and `apply`, which every op on one goes through on its way to the core."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import core, ops
from ..core import Array
from ..ops.arrays import PLAIN, as_floats, as_numbers
from ..ops.kinds import Op
from . import backward, guards, pytorch, refusals
from .assignment import Assignable
from .handle import fitted, stored
from .mode import Mode, current_mode
from .node import Node, constant, inputs_of
from .operators import Symbol, declines
from .parameters import Parameter
from .spellings import LENGTHS, SCALINGS, SQUARED_LENGTH


def _in_place(op: Callable[..., Array], sign: str) -> Callable[..., Array]:
    return lambda self, other: self._in_place(op, sign, other)


class Tensor(Assignable):
    """A NumPy array whose history can be differentiated.

    A Tensor that you make with `requires_grad=True` is a *parameter*. Whatever is computed from
    one is *tracked*, and `backward()` on a tracked number fills in the `.grad` of all before it.

    >>> w = tg.Tensor(3.0, requires_grad=True, name="w")
    >>> (w * w + w).backward()
    >>> print(w.grad)
    7.0
    """

    __slots__ = ()

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, **unknown: Any
    ) -> None:
        if unknown:
            pytorch.refuse_tensor_options(unknown)
        self._node, self._state = constant(stored(as_numbers(data, copy=True)), name), None
        self.requires_grad = requires_grad

    def _apply(self, op: Op, inputs: Sequence[Array]) -> Array:
        """Check the inputs, have the core run and record the op, and wrap the new node."""
        mode = current_mode()
        if mode.rewrite is not None and (safer := mode.rewrite(op, inputs)) is not None:
            return safer

        values: list[Array] = []
        parents: dict[int, Node] = {}
        sources: dict[int, Array] = {}
        # Nearly every step is harmless, so note on the way which guards are worth calling.
        has_table = has_labels = has_length = has_array = False
        for x in inputs:
            if type(x) is Tensor:
                if x._state is None:
                    x = x._node
                else:
                    has_labels = has_labels or bool(x._state.labels)
                    x = x._current()
                value = x.data
                if x.requires_grad and mode.recording and op.rules[len(values)] is not None:
                    parents[len(values)] = x
                    if x.op in LENGTHS or (op is ops.square and x.op in SCALINGS):
                        has_length = True
                else:
                    sources[len(values)] = x
                if value.ndim == 2:
                    has_table = True
            elif type(x) in PLAIN or len(values) >= len(op.rules):
                value = x
            else:
                if not isinstance(x, np.ndarray):
                    if declines(x):
                        return NotImplemented
                    has_labels = has_labels or hasattr(x, "iloc")
                sources[len(values)], value, has_array = x, guards.as_value(x), True
                if type(value) is Tensor:  # it was a list of Tensors
                    return op(*inputs[: len(values)], value, *inputs[len(values) + 1 :])
                has_table = has_table or getattr(value, "ndim", 0) == 2
            values.append(value)

        if has_table and op.elementwise and len(op.rules) > 1:
            guards.check_pairing(op, values)
        if has_length and (
            parts := SQUARED_LENGTH.rewrite(op, inputs_of(values, parents, sources))
        ):
            return _sum_of_squares(*parts)
        labels = guards.shared_labels(inputs) if has_labels else ()
        checksums = guards.protect(values, sources) if has_array and parents else ()

        # Python's cycle collector walks every list again and again, but no tuple of arrays.
        node = Node.record(op if mode.tracer is None else _traced(op, mode), (*values,), parents)
        if parents or mode.rewrite is not None:  # `stable` reads untracked histories too
            node.op = op
            if sources:
                node.sources, node.checksums = sources, checksums
            if not parents:
                node.values = values
        result = object.__new__(Tensor)
        result._node, result._state = node, None
        if labels and op is not ops.index_op:
            result._own_state().labels = [axis for axis in labels if len(axis) in result.shape]
        return result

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
        backward.backward(self._current(), gradient)

    @property
    def grad(self) -> Array:
        """The gradient, as a NumPy array; None before `backward()`."""
        node = self._node
        if node.parameter is not None:
            return node.parameter.shown_grad()
        # Computed nodes share arrays, so hand out a copy.
        return None if node.grad is None else np.array(node.grad, node.data.dtype)

    @grad.setter
    def grad(self, gradient: Any) -> None:
        node = self._node if self._state is None else self._current()
        owner = node.parameter or node
        owner.grad = None if gradient is None else fitted(gradient, node.data, ".grad")
        if node.parameter is not None:
            node.parameter.mind()

    @property
    def data(self) -> np.ndarray:
        """The values, as a NumPy array. Writing to it updates a parameter."""
        return self._show_data()

    @data.setter
    def data(self, values: Any) -> None:
        self._assign(values)

    @property
    def requires_grad(self) -> bool:
        """Whether `backward()` reaches this Tensor."""
        return self._current().requires_grad

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted not in (True, False):
            raise TypeError(
                f"requires_grad is True or False, not {wanted!r}. Put several numbers in a list, "
                "and choose a precision with tg.Tensor(np.array(values, dtype))"
            )
        old = self._current()
        if old.requires_grad == wanted:
            return
        if old.requires_grad and old.parameter is None:
            raise ValueError("a computed Tensor cannot leave its graph: use t.detach()")
        new = Node(stored(as_floats(old.data)), bool(wanted))
        new.name, new.parameter = old.name, old.parameter or Parameter()
        new.parameter.is_frozen, new.parameter.handle = not wanted, weakref.ref(self)
        self._node, self._state = new, None

    @property
    def name(self) -> str | None:
        """What `explain`, `draw` and messages call this Tensor."""
        return self._node.name

    @name.setter
    def name(self, name: str | None) -> None:
        self._node.name = name

    # fmt: off
    @property
    def shape(self) -> tuple[int, ...]: return self._node.data.shape
    @property
    def ndim(self) -> int: return self._node.data.ndim
    @property
    def size(self) -> int: return pytorch.Size(self._node.data.size)
    @property
    def dtype(self) -> np.dtype: return self._node.data.dtype

    __iadd__, __isub__ = _in_place(ops.add, "+"), _in_place(ops.subtract, "-")
    __imul__, __itruediv__ = _in_place(ops.multiply, "*"), _in_place(ops.divide, "/")
    __ipow__, __imatmul__ = _in_place(ops.power, "**"), _in_place(ops.matmul, "@")
    __imod__, __ifloordiv__ = _in_place(ops.remainder, "%"), _in_place(np.floor_divide, "//")
    __iand__, __ior__ = _in_place(ops.bitwise_and, "&"), _in_place(ops.bitwise_or, "|")
    __ixor__ = _in_place(np.bitwise_xor, "^")
    # fmt: on

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(value) is Tensor and value._state is not None and value._state.base is self:
            refusals.check_swap(sys._getframe(1))
        self._write(key, value)

    def fill(self, value: Array) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)

    def detach(self) -> Tensor:
        """The same values without their history: no gradient flows back through the result.

        >>> tg.Tensor(1.0, requires_grad=True).detach()
        Tensor(1.)
        """
        return wrap(constant(self._now()))

    def _numbers(self) -> Array:
        value = self._now()
        if isinstance(value, Symbol) and not self._would_lose_gradient():
            return value._numbers()
        return np.array(self)

    def _would_lose_gradient(self) -> bool:
        return self.requires_grad and current_mode().recording

    def __float__(self) -> float:
        if self._would_lose_gradient():
            raise refusals.lost_gradient("a Python number", sys._getframe(1))
        return float(self.item())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self._would_lose_gradient():
            raise refusals.lost_gradient("a NumPy array", sys._getframe(1))
        return np.array(self._now(), dtype)

    def __hash__(self) -> int:
        """A constant number is found in a set or a dict as that number is."""
        node = self._node
        is_number = not (node.data.ndim or node.requires_grad or node.parameter)
        return hash(self.item()) if is_number else object.__hash__(self)

    def __repr__(self) -> str:
        parts = [np.array2string(self.numpy(), separator=", ", prefix="Tensor(")]
        parts += [f"shape={self.shape}"] if self.ndim > 1 and not self.size else []
        parts += ["dtype=float32"] if self.dtype == np.float32 else []
        parts += ["requires_grad=True"] if self.requires_grad else []
        parts += [f"name={self.name!r}"] if self.name is not None else []
        return f"Tensor({', '.join(parts)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the values, the name and a parameter's gradient, but never the graph."""
        return _rebuilt, (self.numpy(), self.name, self._node.parameter)

    def __deepcopy__(self, memo: Any = None) -> Tensor:
        node = self._current()
        if node.parameter is None and (node.requires_grad or isinstance(node.data, Symbol)):
            return self.copy()  # leaving the graph here would lose a gradient without a word
        return _rebuilt(self.numpy(), self.name, copy.deepcopy(node.parameter, memo))

    __copy__ = __deepcopy__


wrap = Tensor._on


def untracked(value: Array) -> Tensor:
    """A Tensor for a value that the library made itself, and so need not check or copy."""
    return wrap(Node(value._now() if type(value) is Tensor else value))


def _rebuilt(data: np.ndarray, name: str | None, parameter: Parameter | None) -> Tensor:
    tensor = Tensor(data, name=name)
    if parameter is not None:
        tensor._node.parameter, tensor._node.requires_grad = parameter, not parameter.is_frozen
        parameter.handle = weakref.ref(tensor)
    return tensor


def _sum_of_squares(factor: float, x: Node, *along: Any) -> Tensor:
    squares = ops.square(wrap(x))
    total = ops.sum_op(squares, *along) if along else squares
    return total if factor == 1 else factor * total


def _traced(op: Op, mode: Mode) -> core.Op:
    """`op`, with the tracer in the place of NumPy."""
    return core.Op(op.name, lambda *values: mode.tracer(op, list(values)))
