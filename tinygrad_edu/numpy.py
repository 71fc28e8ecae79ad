"""NumPy, for code that is differentiated: change the import line, and nothing else.

NumPy hands most of its functions over to a Tensor by itself. This module covers the rest: lists of
Tensors, arrays that a Tensor is written into, and `X.dot(w)`.

>>> import tinygrad_edu.numpy as np
>>> def cost(w):
...     squares = np.zeros(2)
...     for i in range(2):
...         squares[i] = w[i] ** 2
...     return np.mean([squares[0], squares[1]])
>>> tg.grad(cost)(np.array([1.0, 3.0]))
array([1., 3.])
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy

from .core import Array
from .ops.arrays import Operand, arraylike, holds_operands, with_dot
from .ops.functions.rearranging import rearranged
from .tensor import dispatch
from .tensor.mode import current_mode
from .tensor.tensor import untracked

__all__ = numpy.__all__
__wrapped__ = numpy

MAKERS = {numpy.zeros, numpy.ones, numpy.empty, numpy.zeros_like, numpy.ones_like, numpy.empty_like}
FILLERS: dict[Any, Any] = {numpy.full: numpy.empty, numpy.full_like: numpy.empty_like}
CONVERTERS = {numpy.array, numpy.asarray, numpy.asanyarray}


class Function:
    """One of NumPy's functions, which also looks for Tensors inside lists."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *args: Any, **options: Any) -> Any:
        function = self._function
        if function in MAKERS or function in FILLERS:
            if holds_operands(args[:1]) and function.__name__.endswith("_like"):
                args = arraylike(args[0]), *args[1:]
            return _writable(function, *args, **options)
        if not holds_operands([*args, *options.values()]):
            return with_dot(function(*args, **options))
        if function is numpy.isscalar:
            return isinstance(args[0], Operand) and not numpy.ndim(args[0])  # type: ignore[arg-type]
        if function in CONVERTERS:
            return _converted(function, *args, **options)
        if isinstance(function, numpy.ufunc) and len(args) == function.nin and not options:
            return dispatch.call_ufunc(function, "__call__", args, options)
        is_known = function in dispatch.FUNCTIONS or function in dispatch.QUESTIONS
        if is_known and not isinstance(function, numpy.ufunc):
            return with_dot(dispatch.call_function(function, args, options))
        return with_dot(function(*args, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)  # such as np.add.at

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._function,)

    def __repr__(self) -> str:
        return repr(self._function)


def _writable(make: Callable[..., Array], *args: Any, **options: Any) -> Array:
    """`np.zeros` and its kin. While a function is differentiated, they make Tensors."""
    if make in FILLERS and holds_operands(fill := options.get("fill_value", args[1:2])):
        fill = options.pop("fill_value") if "fill_value" in options else args[1]
        result = untracked(FILLERS[make](*args[:1], *args[2:], **options))
        result[...] = fill
        return result
    array = make(*args, **options)
    is_wanted = current_mode().differentiating and array.dtype.char in "df"
    return untracked(numpy.asarray(array)) if is_wanted else with_dot(array)


def _converted(
    convert: Callable[..., Array], data: Any, dtype: Any = None, *, copy: Any = None, ndmin: int = 0
) -> Array:
    """`np.array` and its kin, for data that holds Tensors."""
    result = arraylike(data)
    if dtype is not None and result.dtype != dtype:
        result = result.astype(dtype)
    elif copy or (convert is numpy.array and copy is not False):
        result = +result
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


class Joiner:
    """`np.r_` or `np.c_`."""

    def __init__(self, joiner: Any) -> None:
        self._joiner = joiner

    def __getitem__(self, key: Any) -> Array:
        if not holds_operands(key):
            return with_dot(self._joiner[key])
        parts = key if isinstance(key, tuple) else (key,)
        directive = parts[:1] if isinstance(parts[0], str) else ()
        arrays = [numpy.r_[x] if isinstance(x, slice) else x for x in parts[len(directive) :]]
        return rearranged(lambda numbers: self._joiner[*directive, *numbers], arrays)


class Namespace(ModuleType):
    """`np.linalg` or `np.random`, with its functions treated as the others are."""

    def __init__(self, module: ModuleType) -> None:
        super().__init__(module.__name__, module.__doc__)
        self.__wrapped__ = module

    def __getattr__(self, name: str) -> Any:
        return _adapted(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)


@functools.cache
def _adapted(module: ModuleType, name: str) -> Any:
    thing = getattr(module, name)
    return Function(thing) if callable(thing) and not isinstance(thing, type) else thing


def __getattr__(name: str) -> Any:
    if name == "__path__":  # or Python would load NumPy's packages a second time, under our name
        raise AttributeError(name)
    return _adapted(numpy, name)


def __dir__() -> list[str]:
    return dir(numpy)


r_, c_ = Joiner(numpy.r_), Joiner(numpy.c_)
linalg = sys.modules[f"{__name__}.linalg"] = Namespace(numpy.linalg)
random = sys.modules[f"{__name__}.random"] = Namespace(numpy.random)
