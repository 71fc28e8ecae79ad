"""Elementwise functions that are other ops in disguise."""

import math

import numpy as np

from ...core import Array
from .. import elementwise, reductions, shapes
from ..arrays import arraylike, as_floats, select
from ..names import answers

answers(np.fabs)(elementwise.abs)
answers(np.copy, np.conjugate)(elementwise.positive)
answers(np.real)(lambda x: select(x, lambda whole: whole[...]))
answers(np.reciprocal)(lambda x: elementwise.divide(1, x))
answers(np.deg2rad, np.radians)(lambda x: elementwise.multiply(x, math.pi / 180))
answers(np.rad2deg, np.degrees)(lambda x: elementwise.multiply(x, 180 / math.pi))
answers(np.float_power)(lambda x, p: shapes.astype(x, float) ** p)


@answers(np.hypot)
def hypot(a: Array, b: Array) -> Array:
    return reductions.norm(np.stack(np.broadcast_arrays(arraylike(a), arraylike(b))), axis=0)


@answers(np.logaddexp2)
def logaddexp2(a: Array, b: Array) -> Array:
    ln2 = math.log(2)
    return np.logaddexp(elementwise.multiply(a, ln2), elementwise.multiply(b, ln2)) / ln2


@answers(np.fmax)
def fmax(a: Array, b: Array) -> Array:
    return np.maximum(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))


@answers(np.fmin)
def fmin(a: Array, b: Array) -> Array:
    return np.minimum(np.where(np.isnan(a), b, a), np.where(np.isnan(b), a, b))


@answers(np.nan_to_num)
def nan_to_num(
    x: Array, copy: bool = True, nan: float = 0.0, posinf: Array = None, neginf: Array = None
) -> Array:
    result = as_floats(x)
    largest = np.finfo(result.dtype).max
    result = np.where(result == np.inf, largest if posinf is None else posinf, result)
    result = np.where(result == -np.inf, -largest if neginf is None else neginf, result)
    result = np.where(np.isnan(result), nan, result)
    if not copy:
        x[...] = result
    return result if copy else x


@answers(np.sinc)
def sinc(x: Array) -> Array:
    y = math.pi * as_floats(x)
    # Near zero, the derivatives of sin(y) / y cancel to nothing. Its Taylor series is exact there.
    is_small = abs(y) < 0.1
    series = np.polyval([1 / 362880, -1 / 5040, 1 / 120, -1 / 6, 1], np.where(is_small, y, 0) ** 2)
    return np.where(is_small, series.astype(y.dtype), np.sin(y) / np.where(is_small, 1, y))
