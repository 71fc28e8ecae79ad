"""exp, log, log1p and tanh in plain arithmetic, good to about two units in the last place.

The C library's versions take one number a call. These have no calls and no branches, so LLVM runs
them on a whole vector register at once.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from .intrinsics import from_bits, maximum, minimum, select, to_bits

# "contract" only lets a * b + c round once instead of twice.
inlined: Any = register_jitable(forceinline=True, error_model="numpy", fastmath={"contract"})

# log(2) in two parts. The first ends in 21 zero bits, so its product with an exponent is exact.
LOG2_HIGH, LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest whole number in the lowest bits
EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 1, -1))
LOG_SERIES = tuple(2 / n for n in range(21, 1, -2))


@inlined
def _polynomial(coefficients: Any, x: float) -> float:
    result = coefficients[0]
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result


@inlined
def _exp_parts(x: float) -> tuple[int, float]:
    """k and p such that exp(x) = 2**k * (1 + p)."""
    shifted = x * (1 / LOG2_HIGH) + ROUNDER
    k = shifted - ROUNDER
    r = x - k * LOG2_HIGH - k * LOG2_LOW
    return to_bits(shifted) - to_bits(ROUNDER), r + r * r * _polynomial(EXP_SERIES, r)


@inlined
def exp(x: float) -> float:
    k, p = _exp_parts(minimum(maximum(x, -750.0), 710.0))
    half = k >> 1  # 2**k itself may be out of range when the answer is not
    return (1.0 + p) * from_bits((half + 1023) << 52) * from_bits((k - half + 1023) << 52)


@inlined
def tanh(x: float) -> float:
    k, p = _exp_parts(minimum(2.0 * abs(x), 40.0))
    scale = from_bits((k + 1023) << 52)
    grown = scale * p + (scale - 1.0)  # exp(2|x|) - 1, with all its digits even for a tiny x
    return math.copysign(grown / (grown + 2.0), x)


@inlined
def log(x: float) -> float:
    is_subnormal = x < 2.0**-1022
    bits = to_bits(select(is_subnormal, x * 2.0**54, x))
    exponent = (bits - to_bits(0.5**0.5)) >> 52
    f = from_bits(bits - (exponent << 52)) - 1.0  # x = 2**k * (1 + f), with f near 0
    k = np.float64(np.int32(exponent)) - select(is_subnormal, 54.0, 0.0)
    s = f / (2.0 + f)  # log(1 + f) = 2s + 2s³/3 + 2s⁵/5..., and 2s = f - sf
    tail = s * s * _polynomial(LOG_SERIES, s * s)
    result = k * LOG2_HIGH + (f - (s * (f - tail) - k * LOG2_LOW))
    unusual = select(x == 0.0, -np.inf, select(x < 0.0, np.nan, x))
    return select((x > 0.0) & (x < np.inf), result, unusual)


@inlined
def log1p(x: float) -> float:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded  # what rounding took, times the slope of log
    return select(x == 0.0, x, log(rounded) + select(abs(lost) < 1.0, lost, 0.0))


@inlined
def truncate(x: float) -> int:
    """LLVM may do anything with an integer made from NaN, even skip the check on an index."""
    return np.int64(select(abs(x) < 2.0**63, x, -(2.0**63)))  # type: ignore[return-value]
