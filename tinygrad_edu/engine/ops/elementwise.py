"""Ops that work element by element, each with its rules.

A rule gets the gradient `g` of the result, the result `out`, and the inputs.
"""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from ..op import Op
from .log_domain import sigmoid

each = partial(Op, elementwise=True)

# fmt: off
add = each("add", operator.add, "{0} + {1}",
           lambda g, out, a, b: g,
           lambda g, out, a, b: g, linear=True, pairwise=True)
subtract = each("subtract", operator.sub, "{0} - {1}",
                lambda g, out, a, b: g,
                lambda g, out, a, b: -g, linear=True, pairwise=True)
multiply = each("multiply", operator.mul, "{0} * {1}",
                lambda g, out, a, b: g * b,
                lambda g, out, a, b: g * a, pairwise=True)
divide = each("divide", operator.truediv, "{0} / {1}",
              lambda g, out, a, b: g / b,
              lambda g, out, a, b: -g * (out / b), pairwise=True)  # a / b**2 would overflow sooner
# fmt: on
negative = each("negative", operator.neg, "-{0}", lambda g, out, x: -g, linear=True)
positive = each("positive", lambda x: x, "{0}", lambda g, out, x: g, linear=True)
square = each("square", np.square, "{0} ** 2", lambda g, out, x: g * (x + x))
sqrt = each("sqrt", np.sqrt, "sqrt({0})", lambda g, out, x: g / (2 * out))
abs = each("abs", np.abs, "abs({0})", lambda g, out, x: g * np.sign(x))

exp = each("exp", np.exp, "exp({0})", lambda g, out, x: g * out)
expm1 = each("expm1", np.expm1, "expm1({0})", lambda g, out, x: g * np.exp(x))
log = each("log", np.log, "log({0})", lambda g, out, x: g / x)
log1p = each("log1p", np.log1p, "log1p({0})", lambda g, out, x: g / (1 + x))
log2 = each("log2", np.log2, "log2({0})", lambda g, out, x: g / (x * math.log(2)))
log10 = each("log10", np.log10, "log10({0})", lambda g, out, x: g / (x * math.log(10)))

sin = each("sin", np.sin, "sin({0})", lambda g, out, x: g * np.cos(x))
cos = each("cos", np.cos, "cos({0})", lambda g, out, x: -g * np.sin(x))
tan = each("tan", np.tan, "tan({0})", lambda g, out, x: g * (1 + out**2))
arctan = each("arctan", np.arctan, "arctan({0})", lambda g, out, x: g / (1 + x**2))
sinh = each("sinh", np.sinh, "sinh({0})", lambda g, out, x: g * np.cosh(x))
cosh = each("cosh", np.cosh, "cosh({0})", lambda g, out, x: g * np.sinh(x))
# The textbook's 1 - tanh(x)**2 rounds to zero in the tails; sech(x)**2 does not.
tanh = each("tanh", np.tanh, "tanh({0})", lambda g, out, x: g * sech(x) ** 2)


def _sech(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return 2 * small / (1 + small**2)


sech: Op = each("sech", _sech, "sech({0})", lambda g, out, x: -g * out * np.tanh(x))


def _power_by_base(g: Any, out: Any, x: Any, p: Any) -> Any:
    if type(p) in (int, float) and p != 0:
        return g * p * x ** (p - 1)
    # x**0 is flat even at x = 0, where the formula would give 0 * inf.
    return g * p * np.where((x == 0) & (p == 0), 1.0, x) ** (p - 1.0)


def _power_by_exponent(g: Any, out: Any, x: Any, p: Any) -> Any:
    # 0**p is flat in p, where the formula would give 0 * -inf.
    return g * out * np.log(np.where(x == 0, 1.0, x))


power = each("power", np.power, "{0} ** {1}", _power_by_base, _power_by_exponent)

# fmt: off
logaddexp = each("logaddexp", np.logaddexp, "logaddexp({0}, {1})",
                 lambda g, out, a, b: g * sigmoid(a - b),
                 lambda g, out, a, b: g * sigmoid(b - a))
# fmt: on
