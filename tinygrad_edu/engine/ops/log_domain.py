"""Probabilities and their logarithms, computed so that `exp` never overflows."""

from typing import Any

import numpy as np

from ..arrays import as_floats
from ..op import Op, apply
from ..pytorch import numpy_keywords
from .reductions import Axis, axes, with_axes


def _odds(x: Any) -> Any:
    # Beside exp(40), a 1 is lost in rounding. So going higher could add nothing but overflow.
    return np.exp(np.minimum(x, 40.0))


def _sigmoid(x: Any) -> Any:
    odds = _odds(x)
    return odds / (1.0 + odds)


def _softplus(x: Any) -> Any:
    return np.maximum(x, np.log1p(_odds(x)))


# fmt: off
# The textbook's out * (1 - out) rounds to zero in the upper tail.
sigmoid: Op = Op("sigmoid", _sigmoid, "sigmoid({0})",
                 lambda g, out, x: g * out * sigmoid(-x), elementwise=True)
softplus = Op("softplus", _softplus, "softplus({0})",
              lambda g, out, x: g * sigmoid(x), elementwise=True)
# 1 where x is positive. It chooses between two spellings that differ only in their rounding, so a
# printed formula takes it for 0.
mirror_op = Op("mirror", lambda x: (x > 0).astype(x.dtype), "({0} > 0)", None, elementwise=True)
# fmt: on

sigmoid.__doc__ = """1 / (1 + exp(-x)), for any x.

>>> tg.sigmoid(np.array([-800.0, 0.0, 800.0]))
array([0. , 0.5, 1. ])
"""
softplus.__doc__ = """log(1 + exp(x)), for any x.

>>> tg.softplus(np.array([-800.0, 800.0]))
array([  0., 800.])
"""


def log_sigmoid(x: Any) -> Any:
    """log(sigmoid(x)), for any x.

    >>> print(tg.log_sigmoid(-800.0))
    -800.0
    """
    return -softplus(-as_floats(x))


def _shift(x: Any, axis: Axis) -> Any:
    """`x` less its maximum, which changes no softmax and leaves nothing for `exp` to overflow."""
    return x - np.maximum.reduce(x, axis, keepdims=True)


def _total(x: Any, axis: Axis) -> Any:
    return np.add.reduce(x, axis, keepdims=True)


def _softmax(x: Any, axis: Axis) -> Any:
    powers = np.exp(_shift(x, axis))
    return powers / _total(powers, axis)


def _log_softmax(x: Any, axis: Axis) -> Any:
    shifted = _shift(x, axis)
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Any, axis: Axis, keepdims: bool) -> Any:
    top = np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)  # an infinite maximum is the answer, not a NaN
    result = np.log(_total(np.exp(x - top), axis)) + top
    return result if keepdims else result.squeeze(axis)[()]


# fmt: off
softmax_op = Op("softmax", _softmax, "softmax({0})",
                lambda g, out, x, axis: out * (g - _total(g * out, axis)), along_axis=True)
log_softmax_op = Op("log_softmax", _log_softmax, "log_softmax({0})",
                    lambda g, out, x, axis: g - np.exp(out) * _total(g, axis), along_axis=True)
logsumexp_op = Op("logsumexp", _logsumexp, "logsumexp({0})",
                  lambda g, out, x, axis, _: with_axes(g, x.shape, axis) * softmax_op(x, axis),
                  along_axis=True)
# fmt: on


@numpy_keywords
def softmax(x: Any, axis: Any = -1) -> Any:
    """Scores turned into probabilities that sum to 1 along `axis`.

    >>> tg.softmax(np.array([1000.0, 1000.0]))
    array([0.5, 0.5])
    """
    x = as_floats(x)
    return apply(softmax_op, x, axes(x, axis))


@numpy_keywords
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """log(softmax(x)), for any x.

    >>> tg.log_softmax(np.array([-800.0, 800.0]))
    array([-1600.,     0.])
    """
    x = as_floats(x)
    return apply(log_softmax_op, x, axes(x, axis))


@numpy_keywords
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """log(sum(exp(x))), for any x.

    >>> print(tg.logsumexp(np.array([1000.0, 0.0])))
    1000.0
    """
    x = as_floats(x)
    return apply(logsumexp_op, x, axes(x, axis), keepdims)
