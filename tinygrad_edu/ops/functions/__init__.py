"""More of NumPy's functions, for when they are given a Tensor. Nearly all are made of other ops.

Each takes NumPy's arguments and gives NumPy's value, so NumPy's manual describes them. One that
meets an option it cannot differentiate raises NotImplementedError, with that option in words.
"""

from . import contractions, curves, elementary, linalg, rearranging, special, statistics

__all__ = ["contractions", "curves", "elementary", "linalg", "rearranging", "special", "statistics"]
