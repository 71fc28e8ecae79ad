"""Ops whose results move in steps, and so carry no gradient."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .. import core
from ..core import Array
from .arrays import arraylike
from .kinds import Elementwise, Op, Reduction
from .names import answers, public, ufunc
from .reductions import axes

less = ufunc(np.less, None, None, form="{0} < {1}")
less_equal = ufunc(np.less_equal, None, None, form="{0} <= {1}")
greater = ufunc(np.greater, None, None, form="{0} > {1}")
greater_equal = ufunc(np.greater_equal, None, None, form="{0} >= {1}")
equal = ufunc(np.equal, None, None, form="{0} == {1}")
not_equal = ufunc(np.not_equal, None, None, form="{0} != {1}")
bitwise_and = public(Elementwise("bitwise_and", operator.and_, "{0} & {1}", None, None))
bitwise_or = public(Elementwise("bitwise_or", operator.or_, "{0} | {1}", None, None))
invert = ufunc(np.invert, None, form="~{0}")
sign = ufunc(np.sign, None)
isfinite = ufunc(np.isfinite, None)
round_op = Elementwise("round", np.round, "round({0})", None)
# fmt: off
argmax_op = Op("argmax", lambda x, axis, k: np.argmax(x, axis, keepdims=k), "argmax({0})", None,
               keeps_axes=True, source="np.argmax({0}, {1}, keepdims={2})")
argmin_op = Op("argmin", lambda x, axis, k: np.argmin(x, axis, keepdims=k), "argmin({0})", None,
               keeps_axes=True, source="np.argmin({0}, {1}, keepdims={2})")
any_op = Reduction("any", lambda x, axis, k: np.any(x, axis, keepdims=k), "any({0})", None,
                   source="np.any({0}, {1}, keepdims={2})")
# fmt: on


@answers(np.around)
@public
def round(x: Array, decimals: int = 0) -> Array:
    """`np.round`.

    >>> tg.round(tg.Tensor(1.26, requires_grad=True), 1)
    Tensor(1.3)
    """
    return round_op(x, decimals)


def _one_axis(x: Array, axis: int | None) -> int | None:
    return None if axis is None else normalize_axis_index(axis, arraylike(x).ndim)


@public
def argmax(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """`np.argmax`.

    >>> tg.argmax(tg.Tensor([1.0, 3.0, 2.0]))
    Tensor(1)
    """
    return argmax_op(x, _one_axis(x, axis), keepdims)


@public
def argmin(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """`np.argmin`.

    >>> tg.argmin(tg.Tensor([1.0, 3.0, 2.0]))
    Tensor(0)
    """
    return argmin_op(x, _one_axis(x, axis), keepdims)


@public
def any(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.any`.

    >>> tg.any(tg.Tensor([1.0, -1.0]) > 0)
    Tensor(True)
    """
    return any_op(x, axes(arraylike(x), axis), keepdims)


@public
def all(x: Array, axis: core.Axis = None, *, keepdims: bool = False) -> Array:
    """`np.all`.

    >>> tg.all(tg.Tensor([1.0, -1.0]) > 0)
    Tensor(False)
    """
    return ~any(arraylike(x) == 0, axis, keepdims=keepdims)


@public
def zeros_like(x: Array, dtype: Any = None) -> np.ndarray:
    """`np.zeros_like`: a bare array, since it does not depend on the values of `x`.

    >>> tg.zeros_like(tg.Tensor([1.0, 2.0]))
    array([0., 0.])
    """
    x = arraylike(x)
    return np.zeros(x.shape, x.dtype if dtype is None else dtype)


@public
def ones_like(x: Array, dtype: Any = None) -> np.ndarray:
    """`np.ones_like`: a bare array, since it does not depend on the values of `x`.

    >>> tg.ones_like(tg.Tensor([1.0, 2.0]))
    array([1., 1.])
    """
    ones = zeros_like(x, dtype)
    ones[...] = 1
    return ones


@public
def shape(x: Array) -> tuple[int, ...]:
    """`np.shape`.

    >>> tg.shape(tg.Tensor([1.0, 2.0]))
    (2,)
    """
    return arraylike(x).shape
