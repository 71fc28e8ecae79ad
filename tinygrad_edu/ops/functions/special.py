"""SciPy's special functions. SciPy is imported only once the user has called one of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Array, Rule
from .. import log_domain
from ..kinds import Elementwise, Op, call_form


@functools.cache
def functions() -> dict[np.ufunc, Callable[..., Array]]:
    """Our answer to each of SciPy's ufuncs."""
    from scipy import special

    def declare(name: str, *rules: Rule | None) -> Op:
        form = call_form(name, len(rules))
        return Elementwise(
            name, getattr(special, name), form, *rules, source=f"scipy.special.{form}"
        )

    def bell(x: Array) -> Array:
        return 2 / math.sqrt(math.pi) * np.exp(-(x**2))

    # The slope of digamma is a zeta function, and so is each slope after that.
    zeta: Op = declare("zeta", None, lambda g, out, s, x: -g * s * zeta(s + 1, x))
    digamma = declare("digamma", lambda g, out, x: g * zeta(2, x))
    declared = [
        digamma,
        declare("gammaln", lambda g, out, x: g * digamma(x)),
        declare("erf", lambda g, out, x: g * bell(x)),
        declare("erfc", lambda g, out, x: -g * bell(x)),
        declare("logit", lambda g, out, p: g / (p * (1 - p))),
        declare(
            "xlogy",
            lambda g, out, x, y: g * np.log(y),
            lambda g, out, x, y: g * x / np.where((x == 0) & (y == 0), 1, y),  # 0·log(0) is 0
        ),
    ]
    found: dict[Any, Callable[..., Array]] = {op.forward: op for op in declared}
    return found | {special.expit: log_domain.sigmoid, special.log_expit: log_domain.log_sigmoid}
