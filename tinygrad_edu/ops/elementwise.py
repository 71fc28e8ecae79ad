"""Ops that work element by element, each with its rules.

A rule gets the gradient `g` of the result, the result `out`, and the inputs.
"""

import math

import numpy as np

from .. import core
from ..core import Array
from .kinds import Elementwise
from .names import public, ufunc

add = public(Elementwise.from_core(core.add, "{0} + {1}", linear=True))
subtract = public(Elementwise.from_core(core.subtract, "{0} - {1}", linear=True))
multiply = public(Elementwise.from_core(core.multiply, "{0} * {1}"))
divide = public(Elementwise.from_core(core.divide, "{0} / {1}"))
negative = public(Elementwise.from_core(core.negative, "-{0}", linear=True))
exp = public(Elementwise.from_core(core.exp, "exp({0})"))
log = public(Elementwise.from_core(core.log, "log({0})"))

positive = public(Elementwise("positive", lambda x: x, "{0}", lambda g, out, x: g, linear=True))
square = ufunc(np.square, lambda g, out, x: g * (x + x), form="{0} ** 2")
sqrt = ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
abs = public(Elementwise("abs", np.abs, "abs({0})", lambda g, out, x: g * np.sign(x)))
cbrt = ufunc(np.cbrt, lambda g, out, x: g / (3 * out**2))
remainder = ufunc(np.remainder, lambda g, out, a, b: g, lambda g, out, a, b: -g * (a // b))

exp2 = ufunc(np.exp2, lambda g, out, x: g * out * math.log(2))
expm1 = ufunc(np.expm1, lambda g, out, x: g * np.exp(x))
log1p = ufunc(np.log1p, lambda g, out, x: g / (1 + x))
log2 = ufunc(np.log2, lambda g, out, x: g / (x * math.log(2)))
log10 = ufunc(np.log10, lambda g, out, x: g / (x * math.log(10)))

sin = ufunc(np.sin, lambda g, out, x: g * np.cos(x))
cos = ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
tan = ufunc(np.tan, lambda g, out, x: g * (1 + out**2))
arcsin = ufunc(np.arcsin, lambda g, out, x: g / np.sqrt(1 - x**2))
arccos = ufunc(np.arccos, lambda g, out, x: -g / np.sqrt(1 - x**2))
arctan = ufunc(np.arctan, lambda g, out, x: g / (1 + x**2))
arctan2 = ufunc(
    np.arctan2,
    lambda g, out, y, x: g * x / (x**2 + y**2),
    lambda g, out, y, x: -g * y / (x**2 + y**2),
)

arcsinh = ufunc(np.arcsinh, lambda g, out, x: g * sech(out))
arccosh = ufunc(np.arccosh, lambda g, out, x: g / np.sinh(out))
arctanh = ufunc(np.arctanh, lambda g, out, x: g / (1 - x**2))
sinh = ufunc(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = ufunc(np.cosh, lambda g, out, x: g * np.sinh(x))
# The textbook's 1 - tanh(x)**2 rounds to zero in the tails; sech(x)**2 does not.
tanh = ufunc(np.tanh, lambda g, out, x: g * sech(x) ** 2)


def _sech(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return 2 * small / (1 + small**2)


sech: Elementwise = Elementwise("sech", _sech, "sech({0})", lambda g, out, x: -g * out * np.tanh(x))


def _power_by_base(g: Array, out: Array, x: Array, p: Array) -> Array:
    if type(p) not in (int, float) or p == 0:
        # x**0 is flat even at x = 0, where the rule would give 0 * inf. Whole numbers would wrap.
        x, p = np.where((x == 0) & (p == 0), 1.0, x), p * 1.0
    return core.power.rules[0](g, out, x, p)


def _power_by_exponent(g: Array, out: Array, x: Array, p: Array) -> Array:
    # 0**p is flat in p, where the rule would give 0 * -inf.
    return core.power.rules[1](g, out, np.where(x == 0, 1.0, x), p)


power = ufunc(np.power, _power_by_base, _power_by_exponent, form="{0} ** {1}")
