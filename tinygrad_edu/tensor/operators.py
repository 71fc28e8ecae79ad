"""Python's operators and NumPy's methods, shared by Tensors and the compiler's Symbols."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import ops
from ..core import Array
from ..errors import TraceError
from ..ops.arrays import Operand
from ..ops.kinds import Op
from . import dispatch
from .mode import current_mode
from .pytorch import Advice


class Operators(Operand, Advice):
    """Everything that makes a value feel like a NumPy array. Each line hands over to an op."""

    __slots__ = ()
    __pandas_priority__ = 5000  # makes `series - t` come to us
    __hash__ = object.__hash__

    def _now(self) -> Array:
        """The bare value."""
        return self

    # fmt: off
    def __add__(self, other: Array) -> Array: return self._apply(ops.add, (self, other))
    def __radd__(self, other: Array) -> Array: return self._apply(ops.add, (other, self))
    def __sub__(self, other: Array) -> Array: return self._apply(ops.subtract, (self, other))
    def __rsub__(self, other: Array) -> Array: return self._apply(ops.subtract, (other, self))
    def __mul__(self, other: Array) -> Array: return self._apply(ops.multiply, (self, other))
    def __rmul__(self, other: Array) -> Array: return self._apply(ops.multiply, (other, self))
    def __truediv__(self, other: Array) -> Array: return self._apply(ops.divide, (self, other))
    def __rtruediv__(self, other: Array) -> Array: return self._apply(ops.divide, (other, self))
    def __matmul__(self, other: Array) -> Array: return self._apply(ops.matmul, (self, other))
    def __rmatmul__(self, other: Array) -> Array: return self._apply(ops.matmul, (other, self))
    def __rpow__(self, other: Array) -> Array: return ops.power(other, self)
    def __neg__(self) -> Array: return self._apply(ops.negative, (self,))
    def __pos__(self) -> Array: return ops.positive(self)
    def __abs__(self) -> Array: return ops.abs(self)
    def __mod__(self, other: Array) -> Array: return np.remainder(self, other)
    def __rmod__(self, other: Array) -> Array: return np.remainder(other, self)
    def __floordiv__(self, other: Array) -> Array: return np.floor_divide(self, other)
    def __rfloordiv__(self, other: Array) -> Array: return np.floor_divide(other, self)
    def __round__(self, digits: int = 0) -> Array: return ops.round(self, digits)
    def __getitem__(self, key: Any) -> Array: return ops.getitem(self, key)

    def __lt__(self, other: Array) -> Array: return ops.less(self, other)
    def __le__(self, other: Array) -> Array: return ops.less_equal(self, other)
    def __gt__(self, other: Array) -> Array: return ops.greater(self, other)
    def __ge__(self, other: Array) -> Array: return ops.greater_equal(self, other)
    def __eq__(self, other: Array) -> Array: return other is not None and ops.equal(self, other)
    def __ne__(self, other: Array) -> Array: return other is None or ops.not_equal(self, other)
    def __and__(self, other: Array) -> Array: return ops.bitwise_and(self, other)
    def __or__(self, other: Array) -> Array: return ops.bitwise_or(self, other)
    def __xor__(self, other: Array) -> Array: return np.bitwise_xor(self, other)
    def __invert__(self) -> Array: return ops.invert(self)
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__
    # fmt: on

    def __pow__(self, other: Array) -> Array:
        if type(other) is int and other == 2:  # the commonest power has a quicker op
            return self._apply(ops.square, (self,))
        return ops.power(self, other)

    # Each function in `tg.ops` is a method too (see below). These have other names or arguments.

    pow = __pow__

    @property
    def T(self) -> Array:
        return ops.transpose(self)

    @property
    def mT(self) -> Array:
        return ops.swapaxes(self, -1, -2)

    @property
    def real(self) -> Array:
        return np.real(self)

    def reshape(self, *shape: Any, order: str = "C") -> Array:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def flatten(self, order: str = "C", *axes: int, **options: int) -> Array:
        if axes or options or not isinstance(order, str):
            raise TypeError(
                "flatten() joins every axis: to keep the rows, write t.reshape(len(t), -1)"
            )
        return +ops.ravel(self, order)

    def transpose(self, *axes: Any) -> Array:
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def norm(self, ord: Any = None, axis: Any = None, *args: Any, **options: Any) -> Array:
        """The same as `tg.norm(self, ...)`, where NumPy and PyTorch agree on what that means."""
        if self.ndim > 1 and axis is None and ord not in (None, "fro", "nuc"):
            raise ValueError(
                f"t.norm({ord}) of a matrix means one thing in PyTorch and another in NumPy. Over "
                "all the elements, write abs(t).sum() or t.ravel().norm(p); for NumPy's matrix "
                "norm, write np.linalg.norm(t, p)"
            )
        return ops.norm(self, ord, axis, *args, **options)

    def copy(self) -> Array:
        """The same values in an array of their own, still in the graph; `detach()` leaves it."""
        value = self._now()
        if type(value) is np.ndarray and value.ndim > 1 and not value.flags.c_contiguous:
            return ops.reshape_op(self.flatten(), self.shape)  # NumPy's copy is stored row by row
        return +self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    # Reading values in Python leaves the graph. It is allowed where that is plain to see.

    def numpy(self) -> np.ndarray:
        """A copy of the values, outside the graph."""
        return np.array(self._now())

    def item(self, *index: Any) -> Any:
        """The single value, as a Python number outside the graph."""
        return np.asarray(self._now()).item(*index)

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(float(self)) if self.requires_grad else int(self.item())

    def __index__(self) -> int:
        return self.numpy().__index__()

    def __contains__(self, value: Array) -> bool:
        return bool((self == value).any())

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if self.size == 1:
            return format(self.item(), spec)
        return np.array2string(self.numpy(), formatter={"all": lambda x: format(x, spec)})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Array:
        return dispatch.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Array:
        return dispatch.call_function(function, args, options)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def _as_method(function: Callable[..., Array]) -> Callable[..., Array]:
    name = function.__name__

    def method(self: Operators, *args: Any, **options: Any) -> Array:
        if options and ("out" in options or "dtype" in options) and name in vars(np):
            return getattr(np, name)(self, *args, **options)  # `dispatch` knows these keywords
        return function(self, *args, **options)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"The function `{name}`, with this array as its first argument."
    return method


# The first argument of these is not the array that they work on, or the name is an attribute's.
NOT_METHODS = {"where", "concatenate", "stack", "hstack", "vstack", "column_stack", "shape"}
for name, function in ops.PUBLIC.items():
    if name not in NOT_METHODS and name not in vars(Operators):
        setattr(Operators, name, function if name == "astype" else _as_method(function))
for (
    name
) in "argsort choose conj conjugate cumprod diagonal nonzero repeat searchsorted trace".split():
    setattr(Operators, name, _as_method(getattr(np, name)))


def declines(x: Any) -> bool:
    """Whether `x` says, in NumPy's way, that it wants to answer an operator itself."""
    return getattr(x, "__array_ufunc__", True) is None


class Symbol(Operators):
    """An array with a shape and a dtype but no values yet. The mode's `tracer` runs its ops."""

    __slots__ = ()
    requires_grad = False
    gradient_of: Symbol | None  # lets generated code call a result `grad_w`
    is_weak: bool  # True for a Python number, which takes the dtype of the array that it meets

    def _apply(self, op: Op, inputs: Sequence[Array]) -> Array:
        if declines(inputs[-1]):
            return NotImplemented
        inputs = op.converted(inputs)
        for x in inputs:
            if isinstance(x, Operand) and not isinstance(x, Symbol):
                return x._apply(op, inputs)
        self._numbers()
        return current_mode().tracer(op, list(inputs))

    def _numbers(self) -> Symbol:
        if current_mode().tracer is None:
            raise TraceError("a traced value was kept after its trace ended: return it instead")
        return self

    def __deepcopy__(self, memo: Any = None) -> Symbol:
        return self

    __copy__ = __deepcopy__
