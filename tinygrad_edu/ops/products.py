"""Matrix products."""

import math

import numpy as np

from .. import core
from ..core import Array
from .arrays import arraylike
from .kinds import Product
from .names import public
from .shapes import moveaxis, ravel


def _matmul(a: Array, b: Array) -> Array:
    try:
        # `dot` is quicker to call. But where the sums have one term each, it loses NaN times 0.
        if 0 < a.ndim < 3 and 0 < b.ndim < 3 and a.shape[-1] > 1:
            return a.dot(b)
        return core.matmul.forward(a, b)
    except (ValueError, TypeError, AttributeError):
        raise ValueError(
            f"cannot multiply shapes {np.shape(a)} @ {np.shape(b)}: the left side needs as many "
            "columns as the right side has rows. Check the order, or transpose with .T"
        ) from None


matmul = public(Product("matmul", _matmul, "{0} @ {1}", *core.matmul.rules))


@public
def dot(a: Array, b: Array) -> Array:
    """`np.dot`.

    >>> tg.dot(tg.Tensor([1.0, 2.0]), [3.0, 4.0])
    Tensor(11.)
    """
    left, right = arraylike(a), arraylike(b)
    if left.ndim == 0 or right.ndim == 0:
        return left * right
    if right.ndim <= 2:
        return matmul(a, b)  # as they were given, so that a frame's row labels are checked
    a, b = left, moveaxis(right, -2, 0)  # np.dot pairs every matrix of `a` with every one of `b`
    return matmul(a, b.reshape(len(b), math.prod(b.shape[1:]))).reshape(a.shape[:-1] + b.shape[1:])


@public
def outer(a: Array, b: Array) -> Array:
    """`np.outer`.

    >>> tg.outer(tg.Tensor([1.0, 2.0]), [1.0, 10.0, 100.0]).shape
    (2, 3)
    """
    return ravel(a)[:, None] * ravel(b)[None, :]
