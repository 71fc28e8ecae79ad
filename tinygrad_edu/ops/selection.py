"""Ops that choose between values. What they do not choose gets a gradient of exactly zero.

Each condition names the side that is dropped, so that a NaN, which fails every comparison, keeps
its gradient instead of vanishing.
"""

from functools import partial

import numpy as np

from ..core import Array
from .arrays import arraylike
from .kinds import Elementwise, Op
from .names import public, ufunc

choice = partial(Elementwise, drops=True)


def _share(g: Array, lost: Array, tied: Array) -> Array:
    """All of `g` to the winner, and half to each side of a tie."""
    return np.where(lost, 0, np.where(tied, g / 2, g))


# fmt: off
where_op = choice("where", np.where, "where({0}, {1}, {2})", None,
                  lambda g, out, condition, a, b: np.where(condition, g, 0),
                  lambda g, out, condition, a, b: np.where(condition, 0, g))
maximum = ufunc(np.maximum,
                lambda g, out, a, b: _share(g, a < b, a == b),
                lambda g, out, a, b: _share(g, b < a, a == b), drops=True)
minimum = ufunc(np.minimum,
                lambda g, out, a, b: _share(g, a > b, a == b),
                lambda g, out, a, b: _share(g, b > a, a == b), drops=True)
relu = public(choice("relu", lambda x: np.maximum(x, 0), "relu({0})",
                     lambda g, out, x: np.where(x <= 0, 0, g)))

# Unlike `maximum` and `minimum`, these give a tie to the bound, so `clip` is flat at its bounds.
at_least = choice("at_least", np.maximum, "maximum({0}, {1})",
                  lambda g, out, x, low: np.where(x <= low, 0, g),
                  lambda g, out, x, low: np.where(x <= low, g, 0))
at_most = choice("at_most", np.minimum, "minimum({0}, {1})",
                 lambda g, out, x, high: np.where(x >= high, 0, g),
                 lambda g, out, x, high: np.where(x >= high, g, 0))

# The careful walk's own `where`. It has a name so that the compiler can tell it from the user's.
keep: Op = choice("keep", lambda used, x: np.where(used, x, 0), "where({0}, {1}, 0)", None,
                  lambda g, out, used, x: keep(used, g), source="np.where({0}, {1}, 0)")
# fmt: on

relu.__doc__ = """The larger of `x` and 0. Its slope at 0 is 0.

>>> tg.relu(np.array([-1.0, 2.0]))
array([0., 2.])
"""


@public
def where(condition: Array, *choices: Array) -> Array:
    """`np.where`.

    >>> tg.where(np.array([True, False]), tg.Tensor(1.0), 5.0)
    Tensor([1., 5.])
    """
    if not choices:
        return np.nonzero(condition)
    return where_op(condition, *choices)


@public
def clip(
    x: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    """`np.clip`. Its slope at either bound is 0.

    >>> tg.clip(tg.Tensor([-1.0, 0.5, 2.0]), 0, 1)
    Tensor([0. , 0.5, 1. ])
    """
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    if low is None and high is None:
        return arraylike(x).copy()
    x = x if low is None else at_least(x, low)
    return x if high is None else at_most(x, high)
