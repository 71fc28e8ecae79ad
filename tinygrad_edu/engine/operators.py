"""Python's operators and NumPy's methods, shared by Tensors and the compiler's Symbols."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from .mode import current_mode
from .pytorch import Advice


def _method(name: str) -> Callable[..., Any]:
    """`t.name(...)` for the function `tg.name(t, ...)`."""

    def method(self: Any, *args: Any, **options: Any) -> Any:
        function = getattr(ops, name)
        return function(self, *args, **options) if args or options else function(self)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"The same as `tg.{name}(self, ...)`."
    return method


def _update(name: str) -> Callable[..., Any]:
    """`t += other` and its kin."""
    return lambda self, other: updates.in_place(self, getattr(ops, name), other)


class Operators(Advice):
    """Everything that makes a value feel like a NumPy array. Each line hands over to an op."""

    __slots__ = ()
    __pandas_priority__ = 5000  # makes `series - t` come to us
    __hash__ = object.__hash__
    _value: Any
    _op: Any = None
    _tally: Any = None
    _tracked = False
    name: Any = None

    def _now(self) -> Any:
        return self

    # fmt: off
    @property
    def shape(self) -> tuple[int, ...]: return self._value.shape
    @property
    def ndim(self) -> int: return self._value.ndim
    @property
    def size(self) -> int: return self._value.size
    @property
    def dtype(self) -> np.dtype: return self._value.dtype
    @property
    def T(self) -> Any: return ops.transpose(self)

    def __add__(self, other: Any) -> Any: return apply(ops.add, self, other)
    def __radd__(self, other: Any) -> Any: return apply(ops.add, other, self)
    def __sub__(self, other: Any) -> Any: return apply(ops.subtract, self, other)
    def __rsub__(self, other: Any) -> Any: return apply(ops.subtract, other, self)
    def __mul__(self, other: Any) -> Any: return apply(ops.multiply, self, other)
    def __rmul__(self, other: Any) -> Any: return apply(ops.multiply, other, self)
    def __truediv__(self, other: Any) -> Any: return apply(ops.divide, self, other)
    def __rtruediv__(self, other: Any) -> Any: return apply(ops.divide, other, self)
    def __matmul__(self, other: Any) -> Any: return apply(ops.matmul, self, other)
    def __rmatmul__(self, other: Any) -> Any: return apply(ops.matmul, other, self)
    def __rpow__(self, other: Any) -> Any: return apply(ops.power, other, self)
    def __neg__(self) -> Any: return apply(ops.negative, self)
    def __pos__(self) -> Any: return apply(ops.positive, self)
    def __abs__(self) -> Any: return apply(ops.abs, self)
    def __mod__(self, other: Any) -> Any: return np.remainder(self, other)
    def __rmod__(self, other: Any) -> Any: return np.remainder(other, self)
    def __floordiv__(self, other: Any) -> Any: return np.floor_divide(self, other)
    def __rfloordiv__(self, other: Any) -> Any: return np.floor_divide(other, self)
    def __round__(self, digits: int = 0) -> Any: return ops.round(self, digits)
    def __getitem__(self, key: Any) -> Any: return ops.getitem(self, key)

    def __lt__(self, other: Any) -> Any: return apply(ops.less, self, other)
    def __le__(self, other: Any) -> Any: return apply(ops.less_equal, self, other)
    def __gt__(self, other: Any) -> Any: return apply(ops.greater, self, other)
    def __ge__(self, other: Any) -> Any: return apply(ops.greater_equal, self, other)
    def __and__(self, other: Any) -> Any: return apply(ops.bitwise_and, self, other)
    def __or__(self, other: Any) -> Any: return apply(ops.bitwise_or, self, other)
    def __xor__(self, other: Any) -> Any: return np.bitwise_xor(self, other)
    def __invert__(self) -> Any: return apply(ops.invert, self)
    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    __iadd__, __isub__, __imul__ = _update("add"), _update("subtract"), _update("multiply")
    __itruediv__, __ipow__, __imatmul__ = _update("divide"), _update("power"), _update("matmul")

    exp, expm1, log, log1p = _method("exp"), _method("expm1"), _method("log"), _method("log1p")
    log2, log10, logaddexp = _method("log2"), _method("log10"), _method("logaddexp")
    sqrt, square, abs, pow = _method("sqrt"), _method("square"), _method("abs"), _method("power")
    sin, cos, tan, arctan = _method("sin"), _method("cos"), _method("tan"), _method("arctan")
    tanh, sigmoid, log_sigmoid = _method("tanh"), _method("sigmoid"), _method("log_sigmoid")
    relu, softplus, logsumexp = _method("relu"), _method("softplus"), _method("logsumexp")
    softmax, log_softmax, norm = _method("softmax"), _method("log_softmax"), _method("norm")
    maximum, minimum, clip = _method("maximum"), _method("minimum"), _method("clip")
    sum, mean, max, min = _method("sum"), _method("mean"), _method("max"), _method("min")
    prod, var, std, cumsum = _method("prod"), _method("var"), _method("std"), _method("cumsum")
    diff, dot, matmul, outer = _method("diff"), _method("dot"), _method("matmul"), _method("outer")
    ravel, squeeze = _method("ravel"), _method("squeeze")
    expand_dims, broadcast_to = _method("expand_dims"), _method("broadcast_to")
    swapaxes, take, astype = _method("swapaxes"), _method("take"), _method("astype")
    argmax, argmin, any, all = _method("argmax"), _method("argmin"), _method("any"), _method("all")
    sign, round, isfinite = _method("sign"), _method("round"), _method("isfinite")
    # fmt: on

    def __pow__(self, other: Any) -> Any:
        if type(other) is int and other == 2:  # the commonest power has a quicker op
            return apply(ops.square, self)
        return apply(ops.power, self, other)

    def __eq__(self, other: Any) -> Any:
        return other is not None and apply(ops.equal, self, other)

    def __ne__(self, other: Any) -> Any:
        return other is None or apply(ops.not_equal, self, other)

    def reshape(self, *shape: Any) -> Any:
        return ops.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self, *axes: Any, **options: Any) -> Any:
        if axes or options:
            raise TypeError(
                "flatten() joins every axis: to keep the rows, write t.reshape(len(t), -1)"
            )
        return ops.ravel(self)

    def transpose(self, *axes: Any) -> Any:
        return ops.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def copy(self) -> Any:
        """The same values, still in the graph; `detach()` leaves it."""
        return +self

    def __deepcopy__(self, memo: Any = None) -> Any:
        if self._op is not None or isinstance(self._now(), Symbol):
            return self.copy()  # leaving the graph here would lose a gradient without a word
        recipe: Any = self.__reduce__()
        rebuild, arguments, (_, state) = recipe
        twin = rebuild(*arguments)
        for slot, value in copy.deepcopy(state, memo).items():
            setattr(twin, slot, value)
        return twin

    __copy__ = __deepcopy__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length and cannot be iterated over")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a Tensor's elements cannot be assigned. Build a new one with np.where(mask, new, t) "
            "or np.stack([...]); to change a parameter, write w.data[i] = value"
        )

    # Reading values in Python leaves the graph. It is allowed where that is plain to see.

    def numpy(self) -> np.ndarray:
        """A copy of the values, outside the graph."""
        return np.array(self._now())

    def item(self) -> Any:
        """The single value, as a Python number outside the graph."""
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if self.size == 1:
            return format(self.item(), spec)
        return np.array2string(self.numpy(), formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        parts = [np.array2string(self.numpy(), separator=", ", prefix="Tensor(")]
        parts += [f"shape={self.shape}"] if self.ndim > 1 and not self.size else []
        parts += ["dtype=float32"] if self.dtype == np.float32 else []
        parts += ["requires_grad=True"] if self._tracked else []
        parts += [f"name={self.name!r}"] if self.name is not None else []
        return f"Tensor({', '.join(parts)})"

    def __float__(self) -> float:
        if self._tracked and current_mode().recording:
            raise TypeError(
                "a Python number would lose this Tensor's gradient. Write np.sin(t) instead of "
                "math.sin(t); to read the value on purpose, write t.item()"
            )
        return float(self.item())

    def __int__(self) -> int:
        return int(float(self)) if self._tracked else int(self.item())

    def __index__(self) -> int:
        return self.numpy().__index__()

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self._tracked and current_mode().recording:
            raise TypeError(
                "a NumPy array would lose this Tensor's gradient. Write np.asarray(X) @ w instead "
                "of X.dot(w) or df @ w, and np.stack([w, v]) instead of np.array([w, v]); to read "
                "the values on purpose, write t.numpy() or t.detach(). A list of numbers that is "
                "differentiated becomes a list of Tensors: pass np.array([...]) instead"
            )
        return np.array(self._now(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return dispatch.call_function(function, args, options)


class Symbol(Operators):
    """An array with a shape and a dtype but no values yet. The compiler runs functions on these."""

    __slots__ = ()
    gradient_of: Symbol | None  # lets generated code call a result `grad_w`


# Last, because all of these need the classes above.
from . import tensor  # noqa: E402, F401, I001
from . import dispatch, ops, updates  # noqa: E402
from .op import apply  # noqa: E402
