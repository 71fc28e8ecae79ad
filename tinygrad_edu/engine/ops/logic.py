"""Ops whose results move in steps, and so carry no gradient."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..arrays import arraylike
from ..op import Op, apply
from ..pytorch import numpy_keywords
from .reductions import axes


def no_gradient(name: str, forward: Any, inputs: int = 1, **kind: bool) -> Op:
    """An op with no rules, printed as a call."""
    form = f"{name}({', '.join(f'{{{position}}}' for position in range(inputs))})"
    return Op(name, forward, form, *[None] * inputs, **kind)


def _between(name: str, forward: Any, sign: str, pairwise: bool = True) -> Op:
    return Op(name, forward, f"{{0}} {sign} {{1}}", None, None, elementwise=True, pairwise=pairwise)


less = _between("less", np.less, "<")
less_equal = _between("less_equal", np.less_equal, "<=")
greater = _between("greater", np.greater, ">")
greater_equal = _between("greater_equal", np.greater_equal, ">=")
equal = _between("equal", np.equal, "==")
not_equal = _between("not_equal", np.not_equal, "!=")
bitwise_and = _between("bitwise_and", operator.and_, "&", pairwise=False)
bitwise_or = _between("bitwise_or", operator.or_, "|", pairwise=False)
invert = Op("invert", np.invert, "~{0}", None, elementwise=True)
sign = no_gradient("sign", np.sign, elementwise=True)
isfinite = no_gradient("isfinite", np.isfinite, elementwise=True)
round_op = no_gradient("round", np.round, elementwise=True)
argmax_op = no_gradient("argmax", lambda x, axis, keep: np.argmax(x, axis, keepdims=keep))
argmin_op = no_gradient("argmin", lambda x, axis, keep: np.argmin(x, axis, keepdims=keep))
any_op = no_gradient("any", lambda x, axis, keep: np.any(x, axis, keepdims=keep), along_axis=True)


def round(x: Any, decimals: int = 0) -> Any:
    """`np.round`.

    >>> tg.round(tg.Tensor(1.26, requires_grad=True), 1)
    Tensor(1.3)
    """
    return apply(round_op, x, decimals)


def _one_axis(x: Any, axis: int | None) -> int | None:
    return None if axis is None else normalize_axis_index(axis, arraylike(x).ndim)


@numpy_keywords
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """`np.argmax`.

    >>> tg.argmax(tg.Tensor([1.0, 3.0, 2.0]))
    Tensor(1)
    """
    return apply(argmax_op, x, _one_axis(x, axis), keepdims)


@numpy_keywords
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """`np.argmin`.

    >>> tg.argmin(tg.Tensor([1.0, 3.0, 2.0]))
    Tensor(0)
    """
    return apply(argmin_op, x, _one_axis(x, axis), keepdims)


@numpy_keywords
def any(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """`np.any`.

    >>> tg.any(tg.Tensor([1.0, -1.0]) > 0)
    Tensor(True)
    """
    return apply(any_op, x, axes(arraylike(x), axis), keepdims)


@numpy_keywords
def all(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """`np.all`.

    >>> tg.all(tg.Tensor([1.0, -1.0]) > 0)
    Tensor(False)
    """
    return ~any(arraylike(x) == 0, axis, keepdims=keepdims)


def zeros_like(x: Any, dtype: Any = None) -> np.ndarray:
    """`np.zeros_like`: a bare array, since it does not depend on the values of `x`.

    >>> tg.zeros_like(tg.Tensor([1.0, 2.0]))
    array([0., 0.])
    """
    x = arraylike(x)
    return np.zeros(x.shape, x.dtype if dtype is None else dtype)


def ones_like(x: Any, dtype: Any = None) -> np.ndarray:
    """`np.ones_like`: a bare array, since it does not depend on the values of `x`.

    >>> tg.ones_like(tg.Tensor([1.0, 2.0]))
    array([1., 1.])
    """
    ones = zeros_like(x, dtype)
    ones[...] = 1
    return ones


def shape(x: Any) -> tuple[int, ...]:
    """`np.shape`.

    >>> tg.shape(tg.Tensor([1.0, 2.0]))
    (2,)
    """
    return arraylike(x).shape
