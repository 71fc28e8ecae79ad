"""Probabilities and their logarithms, computed so that `exp` never overflows."""

import numpy as np

from .. import core
from ..core import Array
from .arrays import as_floats
from .kinds import Axis, Elementwise, Op, Reduction, with_axes
from .names import public, ufunc
from .reductions import axes
from .selection import keep


def _in_place(ufunc: np.ufunc, spare: Array, *others: Array) -> Array:
    """`ufunc(spare, *others)`, written over `spare`: new memory is as slow as arithmetic."""
    return ufunc(spare, *others, out=spare if type(spare) is np.ndarray else None)


def _odds(x: Array) -> Array:
    # Beside exp(40), a 1 is lost in rounding. So going higher could add nothing but overflow.
    return _in_place(np.exp, np.minimum(x, 40.0))


def _sigmoid(x: Array) -> Array:
    odds = _odds(x)
    return _in_place(np.divide, odds, 1.0 + odds)


def _softplus(x: Array) -> Array:
    return _in_place(np.maximum, _in_place(np.log1p, _odds(x)), x)


def _where_possible(out: Array, shares: Array) -> Array:
    """Log-probabilities that are all -inf have shares of 0/0. They add nothing, so they get 0."""
    return keep(out != -np.inf, shares)


# fmt: off
# The textbook's out * (1 - out) rounds to zero in the upper tail.
sigmoid: Op = public(Elementwise("sigmoid", _sigmoid, "sigmoid({0})",
                                 lambda g, out, x: g * out * sigmoid(-x)))
softplus = public(Elementwise("softplus", _softplus, "softplus({0})",
                              lambda g, out, x: g * sigmoid(x)))
logaddexp = ufunc(np.logaddexp,
                  lambda g, out, a, b: g * _where_possible(out, sigmoid(a - b)),
                  lambda g, out, a, b: g * _where_possible(out, sigmoid(b - a)))
# fmt: on
# 1 where x is positive. It chooses between two spellings that differ only in their rounding, so a
# printed formula takes it for 0.
mirror_op = Elementwise("mirror", lambda x: (x > 0).astype(x.dtype), "({0} > 0)", None)

sigmoid.__doc__ = """1 / (1 + exp(-x)), for any x.

>>> tg.sigmoid(np.array([-800.0, 0.0, 800.0]))
array([0. , 0.5, 1. ])
"""
softplus.__doc__ = """log(1 + exp(x)), for any x.

>>> tg.softplus(np.array([-800.0, 800.0]))
array([  0., 800.])
"""


@public
def log_sigmoid(x: Array) -> Array:
    """log(sigmoid(x)), for any x.

    >>> print(tg.log_sigmoid(-800.0))
    -800.0
    """
    return -softplus(-as_floats(x))


def _shift(x: Array, axis: Axis) -> Array:
    """`x` less its maximum, which changes no softmax and leaves nothing for `exp` to overflow."""
    if type(x) is np.ndarray and axis == (1,) and len(x) > x.shape[1]:
        x = np.asfortranarray(x)  # NumPy is slow across short rows, and quick down long columns
    return x - np.maximum.reduce(x, axis, keepdims=True)


def _total(x: Array, axis: Axis) -> Array:
    return np.add.reduce(x, axis, keepdims=True)


def _softmax(x: Array, axis: Axis) -> Array:
    powers = np.exp(_shift(x, axis))
    return powers / _total(powers, axis)


def _log_softmax(x: Array, axis: Axis) -> Array:
    shifted = _shift(x, axis)
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Array, axis: Axis, keepdims: bool) -> Array:
    top = np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)  # an infinite maximum is the answer, not a NaN
    result = np.log(_total(np.exp(x - top), axis)) + top
    return result if keepdims else result.squeeze(axis)[()]


def _logsumexp_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    shares = _where_possible(with_axes(out, x.shape, axis), softmax_op(x, axis))
    return with_axes(g, x.shape, axis) * shares


# fmt: off
softmax_op = Reduction("softmax", _softmax, "softmax({0})",
                       lambda g, out, x, axis: out * (g - _total(g * out, axis)))
log_softmax_op = Reduction("log_softmax", _log_softmax, "log_softmax({0})",
                           lambda g, out, x, axis: g - np.exp(out) * _total(g, axis))
# fmt: on
logsumexp_op = Reduction("logsumexp", _logsumexp, "logsumexp({0})", _logsumexp_rule)


@public
def softmax(x: Array, axis: core.Axis = -1) -> Array:
    """Scores turned into probabilities that sum to 1 along `axis`.

    >>> tg.softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    x = as_floats(x)
    return softmax_op(x, axes(x, axis))


@public
def log_softmax(x: Array, axis: core.Axis = -1) -> Array:
    """log(softmax(x)), for any x.

    >>> tg.log_softmax(np.array([-800.0, 800.0]))
    array([-1600.,     0.])
    """
    x = as_floats(x)
    return log_softmax_op(x, axes(x, axis))


@public
def logsumexp(x: Array, axis: core.Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))), for any x.

    >>> print(tg.logsumexp(np.array([1000.0, 0.0])))
    1000.0
    """
    x = as_floats(x)
    return logsumexp_op(x, axes(x, axis), keepdims)
