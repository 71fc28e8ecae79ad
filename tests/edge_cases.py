"""Small expressions that trip up automatic differentiation, with their right values.

`EDGE_CASES[name]` has `.f`, `.x`, `.value`, `.gradient` and `.kind`. The numbers are worked out
from the mathematics, never taken from the library. The kind `naive-spelling` is right only under
`tg.stable`.
"""

from collections.abc import Callable
from math import e, exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from tinygrad_edu import log_sigmoid, log_softmax, logsumexp, relu, sigmoid, softmax, softplus


class EdgeCase(NamedTuple):
    f: Callable
    x: np.ndarray
    value: float
    gradient: np.ndarray
    kind: str


norm = np.linalg.norm
P = np.array([e**2, e, 1]) / (e**2 + e + 1)  # the softmax of (2, 1, 0)
LOG_TOTAL = log(1 + 1 / e + 1 / e**2)  # the logsumexp of (0, -1, -2)
ROWS_WITH_NAN = np.array([[1.0, 2.0], [np.nan, inf]])

# name: (f, x, value, gradient)
# fmt: off
KINDS = {
    "pow-at-zero": {
        "zero exponent": (lambda x: np.sum(x**0), [0, 2], 2, [0, 0]),
        "zero exponent as a float": (lambda x: np.sum(x**0.0), [0, 2], 2, [0, 0]),
        "first and second power": (lambda x: x**1 + x**2, 0, 0, 1),
        "array of exponents": (lambda x: np.sum(x ** np.arange(4)), 0, 1, 1),
        "zero base": (lambda x: np.sum(np.array([0.0, 3.0]) ** x), [2, 2], 9, [0, 9 * log(3)]),
        "zero base as a number": (lambda x: 0.0**x, 2, 0, 0),
        "zero base, both tracked": (lambda x: x[0] ** x[1], [0, 2], 0, [0, 0]),
        "negative base": (lambda x: np.sum(x**3 + x**-2), [-2, -1], -7.75, [12.25, 5]),
        "negative base, float exponent": (lambda x: x**2.0, -3, 9, -6),
        "power between one and two": (lambda x: x**1.5, 0, 0, 0),
        "square root at zero": (lambda x: np.sum(np.sqrt(x)), [0, 4], 2, [inf, 0.25]),
        "half power at zero": (lambda x: np.sum(x**0.5), [0, 4], 2, [inf, 0.25]),
    },
    "masked-branch": {
        "where over sqrt":
            (lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0.0)), [-4, 9], 3, [0, 1 / 6]),
        "where over log":
            (lambda x: np.sum(np.where(x > 0.5, np.log(x), x)), [0, 2], log(2), [1, 0.5]),
        "where over exp": (lambda x: np.sum(np.where(x > 0, x, np.exp(x) - 1)),
                           [900, -1], 899 + 1 / e, [1, 1 / e]),
        "where over a quotient": (lambda x: np.sum(np.where(x == 0, 1.0, np.sin(x) / x)),
                                  [0, np.pi / 2], 1 + 2 / np.pi, [0, -4 / np.pi**2]),
        "where over entropy": (lambda x: np.sum(np.where(x > 0, x * np.log(x), 0.0)),
                               [0, 2], 2 * log(2), [0, 1 + log(2)]),
        "where over a row's sum": (lambda x: np.sum(np.where(x[:, 0] > 0, np.log(x).sum(1), 0.0)),
                                   [[0, -1], [1, 2]], log(2), [[0, 0], [1, 0.5]]),
        "index drops sqrt": (lambda x: np.sqrt(x)[1], [0, 16], 4, [0, 0.125]),
        "slice drops log": (lambda x: np.sum(np.log(x)[1:]), [0, 2], log(2), [0, 0.5]),
        "list drops a reciprocal": (lambda x: np.sum((1 / x)[[1, 1]]), [0, 2], 1, [0, -0.5]),
        "index after rearranging":
            (lambda x: np.sqrt(x).T.reshape(-1)[1], [[0, 0], [4, 0]], 2, [[0, 0], [0.25, 0]]),
        "index after joining":
            (lambda x: np.concatenate([np.log(x), x])[1:].sum(), [0, 1], 1, [1, 2]),
        "index after cumsum": (lambda x: np.cumsum(np.sqrt(x))[0], [4, 0], 2, [0.25, 0]),
        "index drops a row of data": (lambda x: (ROWS_WITH_NAN @ x)[0], [3, 4], 11, [1, 2]),
        "minimum hides overflow":
            (lambda x: np.sum(np.minimum(np.exp(x), 5.0)), [800, 0], 6, [0, 1]),
        "maximum hides log": (lambda x: np.sum(np.maximum(np.log(x), -5.0)), [0, 1], -5, [0, 1]),
        "clip hides log": (lambda x: np.sum(np.clip(np.log(x), -5, 5)), [0, 1], -5, [0, 1]),
        "max hides log": (lambda x: np.max(np.log(x)), [0, 2], log(2), [0, 0.5]),
        "relu hides log": (lambda x: np.sum(relu(np.log(x))), [0, 2], log(2), [0, 0.5]),
        "sqrt of relu": (lambda x: np.sum(np.sqrt(relu(x))), [-3, 4], 2, [0, 0.25]),
        "sqrt of maximum": (lambda x: np.sum(np.sqrt(np.maximum(x, 0))), [-3, 4], 2, [0, 0.25]),
        "sqrt of clip": (lambda x: np.sum(np.sqrt(np.clip(x, 0, 9))), [-3, 4], 2, [0, 0.25]),
    },
    "norm-std-at-zero": {
        "norm": (lambda x: norm(x), [0, 0, 0], 0, [0, 0, 0]),
        "squared norm": (lambda x: norm(x) ** 2, [0, 0], 0, [0, 0]),
        "norm of a zero row":
            (lambda x: norm(x, axis=1).sum(), [[0, 0], [3, 4]], 5, [[0, 0], [0.6, 0.8]]),
        "Frobenius norm": (lambda x: norm(x, "fro"), [[0, 0]], 0, [[0, 0]]),
        "1-norm": (lambda x: norm(x, 1), [0, -2, 3], 5, [0, -1, 1]),
        "3-norm": (lambda x: norm(x, 3), [0, 0], 0, [0, 0]),
        "infinity norm": (lambda x: norm(x, inf), [0, 0], 0, [0, 0]),
        "distances to oneself": (lambda x: norm(x[:, None] - x[None, :], axis=-1).sum(),
                                 [[0, 0], [3, 4]], 10, [[-1.2, -1.6], [1.2, 1.6]]),
        "std of a constant": (lambda x: np.std(x), [4, 4, 4], 0, [0, 0, 0]),
        "std of a constant column":
            (lambda x: np.std(x, axis=0).sum(), [[4, 1], [4, 3]], 1, [[0, -0.5], [0, 0.5]]),
        "std of one number": (lambda x: np.std(x), [4], 0, [0]),
        "variance of a constant": (lambda x: np.var(x), [4, 4], 0, [0, 0]),
    },
    "ties-and-kinks": {
        "abs": (lambda x: np.sum(np.abs(x)), [-2, 0, 3], 5, [-1, 0, 1]),
        "relu": (lambda x: np.sum(relu(x)), [-1, 0, 2], 2, [0, 0, 1]),
        "max along an axis":
            (lambda x: x.max(axis=1).sum(), [[2, 2], [0, 5]], 7, [[0.5, 0.5], [0, 1]]),
        "max of three equals": (lambda x: np.max(x), [1, 1, 1], 1, [1 / 3] * 3),
        "min": (lambda x: np.min(x), [-1, 3, -1], -1, [0.5, 0, 0.5]),
        "maximum with itself": (lambda x: np.maximum(x, x), 2, 2, 1),
        "minimum with itself": (lambda x: np.minimum(x, x), 2, 2, 1),
        "maximum with a number": (lambda x: np.maximum(x, 0.0), 0, 0, 0.5),
        "clip at its bounds":
            (lambda x: np.sum(np.clip(x, 0.0, 1.0)), [0, 0.5, 1, 2], 2.5, [0, 1, 0, 0]),
        "shift by a tied maximum": (lambda x: np.log(np.exp(x - x.max()).sum()) + x.max(),
                                    [2, 2], 2 + log(2), [0.5, 0.5]),
        "softplus is smooth at zero": (lambda x: softplus(x), 0, log(2), 0.5),
    },
    "indexing": {
        "repeated": (lambda x: np.sum(x[[2, 0, 2, 2]]), [1, 2, 3], 10, [1, 0, 3]),
        "negative alias": (lambda x: np.sum(x[[2, -1]] ** 2), [1, 2, 3], 18, [0, 0, 12]),
        "repeated pairs":
            (lambda x: x[[0, 0], [1, 1]].sum(), [[1, 2], [3, 4]], 4, [[0, 2], [0, 0]]),
        "repeated columns": (lambda x: x[:, [0, 0]].sum(), [[1, 2], [3, 4]], 8, [[2, 0], [2, 0]]),
        "empty mask": (lambda x: np.sum(x[x > 10]) + x[0], [1, 2], 1, [1, 0]),
        "empty list": (lambda x: np.sum(x[[]]) + x[0], [1, 2], 1, [1, 0]),
        "empty slice": (lambda x: np.sum(x[2:]) + x[0], [1, 2], 1, [1, 0]),
        "list of booleans": (lambda x: np.sum(x[[False, True]]), [1, 2], 2, [0, 1]),
        "reversed":
            (lambda x: np.sum(x[::-1] * np.array([1.0, 10, 100])), [1, 2, 3], 123, [100, 10, 1]),
        "overlapping slices": (lambda x: np.sum(x[1:] * x[:-1]), [1, 2, 3], 8, [2, 4, 2]),
        "by its own argmax": (lambda x: x[np.argmax(x)], [1, 5, 3], 5, [0, 1, 0]),
    },
    "prod-with-zeros": {
        "one zero": (lambda x: np.prod(x), [2, 0, 5], 0, [0, 10, 0]),
        "two zeros": (lambda x: np.prod(x), [0, 3, 0], 0, [0, 0, 0]),
        "only a zero": (lambda x: np.prod(x), [0], 0, [1]),
        "along an axis": (lambda x: np.prod(x, 1).sum(), [[0, 3], [2, 4]], 8, [[3, 0], [4, 2]]),
        "underflow": (lambda x: np.prod(x), [1e-200, 1e-200], 0, [1e-200, 1e-200]),
    },
    "log-domain": {
        "large logsumexp": (lambda x: logsumexp(x), [1000, 999, 998], 1000 + LOG_TOTAL, P),
        "very negative logsumexp":
            (lambda x: logsumexp(x), [-1000, -1000], log(2) - 1000, [0.5, 0.5]),
        "masked logsumexp": (lambda x: logsumexp(x), [-inf, 3], 3, [0, 1]),
        "unused masked row": (lambda x: logsumexp(x, axis=1)[1],
                              [[-inf, -inf], [0, 0]], log(2), [[0, 0], [0.5, 0.5]]),
        "unused masked softmax row": (lambda x: softmax(x)[1, 0],
                                      [[-inf, -inf], [0, 0]], 0.5, [[0, 0], [0.25, -0.25]]),
        "masked log_softmax": (lambda x: -log_softmax(x)[1], [-inf, 2, 2], log(2), [0, -0.5, 0.5]),
        "wide log_softmax": (lambda x: -log_softmax(x)[0], [-800, 800], 1600, [-1, 1]),
        "large softmax": (lambda x: softmax(x)[0], [1000, 1000], 0.5, [0.25, -0.25]),
        "masked softmax": (lambda x: softmax(x)[1], [-inf, 1, 1], 0.5, [0, 0.25, -0.25]),
        "saturated sigmoid": (lambda x: np.sum(sigmoid(x)), [-800, 0, 800], 1.5, [0, 0.25, 0]),
        "saturated softplus": (lambda x: np.sum(softplus(x)), [-800, 800], 800, [0, 1]),
        "saturated log_sigmoid": (lambda x: np.sum(log_sigmoid(x)), [-800, 800], -800, [1, 0]),
        "saturated tanh": (lambda x: np.sum(np.tanh(x)), [-800, 800], 0, [0, 0]),
        "masked logaddexp": (lambda x: np.logaddexp(x[0], x[1]), [-inf, 3], 3, [0, 1]),
        "large logaddexp":
            (lambda x: np.logaddexp(x[0], x[1]), [1000, 1000], 1000 + log(2), [0.5, 0.5]),
    },
    "precision": {
        "sigmoid's upper tail": (lambda x: sigmoid(x), 40, 1, exp(-40)),
        "sigmoid's lower tail": (lambda x: sigmoid(x), -40, exp(-40), exp(-40)),
        "softplus's tail": (lambda x: softplus(x), -40, exp(-40), exp(-40)),
        "log_sigmoid's tail": (lambda x: log_sigmoid(x), 40, -exp(-40), exp(-40)),
        "tanh's tail": (lambda x: np.tanh(x), 20, 1, 4 * exp(-40)),
        "expm1's tail": (lambda x: np.expm1(x), -40, -1, exp(-40)),
        "log1p near zero": (lambda x: np.log1p(x), 1e-20, 1e-20, 1),
        "logaddexp's tail": (lambda x: np.logaddexp(x[0], x[1]), [0, -40], exp(-40), [1, exp(-40)]),
        "tiny quotient": (lambda x: x[0] / x[1], [1e-200, 1e-200], 1, [1e200, -1e200]),
        "huge quotient": (lambda x: x[0] / x[1], [1e200, 1e200], 1, [1e-200, -1e-200]),
        "tiny norm": (lambda x: norm(x), [3e-200, 4e-200], 5e-200, [0.6, 0.8]),
        "huge norm": (lambda x: norm(x), [3e200, 4e200], 5e200, [0.6, 0.8]),
        "variance far from zero": (lambda x: np.var(x), [1e9 - 1, 1e9 + 1], 1, [-1, 1]),
        "std far from zero": (lambda x: np.std(x, ddof=1), [1e9 - 1, 1e9 + 1],
                              sqrt(2), [-sqrt(0.5), sqrt(0.5)]),
    },
    "broadcasting": {
        "column by row": (lambda x: np.sum(x[:, None] * x[None, :]), [1, 2, 4], 49, [14, 14, 14]),
        "number": (lambda x: np.sum(x * np.ones((2, 3))), 1.5, 9, 6),
        "single element": (lambda x: np.sum(x + np.zeros((2, 3))), [[1.5]], 9, [[6]]),
        "middle axis":
            (lambda x: np.sum(x * np.ones((2, 3, 1))), [[[1]], [[2]]], 9, [[[3]], [[3]]]),
        "to nothing": (lambda x: np.sum(x * np.ones((0, 2))), [1, 2], 0, [0, 0]),
        "where": (lambda x: np.sum(np.where(np.array([[1.0, -1], [1, 1]]) > 0, x, 0.0)),
                  [3, 5], 11, [2, 1]),
        "maximum": (lambda x: np.sum(np.maximum(x, np.array([[0.0], [4]]))), [1, 5], 15, [1, 2]),
        "bound of clip": (lambda x: np.sum(np.clip(np.array([0.0, 1, 5]), x, 9)), 2, 9, 2),
    },
    "matmul": {
        "vector by vector": (lambda x: x @ x, [1, 2, 3], 14, [2, 4, 6]),
        "square by vector":
            (lambda x: np.sum(x @ np.array([1.0, 10])), [[1, 2], [3, 4]], 64, [[1, 10], [1, 10]]),
        "vector by square":
            (lambda x: np.sum(np.array([1.0, 10]) @ x), [[1, 2], [3, 4]], 73, [[1, 1], [10, 10]]),
        "square by itself": (lambda x: np.sum(x @ x), [[1, 2], [3, 4]], 54, [[7, 11], [9, 13]]),
        "batch by vector":
            (lambda x: np.sum(np.arange(12.0).reshape(2, 3, 2) @ x), [1, 2], 102, [30, 36]),
        "vector by batch":
            (lambda x: np.sum(x @ np.arange(12.0).reshape(2, 2, 3)), [1, 2], 108, [24, 42]),
        "matrix by batch": (lambda x: np.sum(x @ np.ones((3, 2, 2))), [[1, 2]], 18, [[6, 6]]),
        "no rows": (lambda x: np.sum(np.ones((0, 2)) @ x), [1, 2], 0, [0, 0]),
    },
    "reuse-and-dtype": {
        "shared gradient": (lambda x: np.sum((x + x) + x.reshape(2) + x.T), [1, 2], 12, [4, 4]),
        "joined with itself":
            (lambda x: np.sum(np.concatenate([x, x[:1], 2 * x])), [1, 2], 10, [4, 3]),
        "stacked with itself": (lambda x: np.sum(np.stack([x, x, x])), [1, 2], 9, [3, 3]),
        "to its own power": (lambda x: x**x, 2, 4, 4 + 4 * log(2)),
        "over itself": (lambda x: x / x + x - x, 4, 1, 0),
        "booleans and integers":
            (lambda x: np.sum((x > 1) * x * np.array([3, 5]) / 2), [0.5, 1.5], 3.75, [0, 2.5]),
        "unsigned operands": (lambda x: np.sum(np.array([3, 200], np.uint8) / x - x),
                              [1, 2], 100, [-4, -51]),
        "unsigned exponents":
            (lambda x: np.sum(x ** np.array([0, 2], np.uint8)), [2, 3], 10, [0, 6]),
        "boolean matrix": (lambda x: np.sum(np.tri(2, dtype=bool) @ x), [1, 2], 4, [2, 1]),
    },
    "naive-spelling": {
        "sigmoid, low": (lambda x: 1 / (1 + np.exp(-x)), -800, 0, 0),
        "sigmoid, high": (lambda x: 1 / (1 + np.exp(-x)), 800, 1, 0),
        "sigmoid as a share": (lambda x: np.exp(x) / (1 + np.exp(x)), 800, 1, 0),
        "log of sigmoid": (lambda x: -np.log(sigmoid(x)), -800, 800, -1),
        "log of a written sigmoid": (lambda x: -np.log(1 / (np.exp(-x) + 1)), -800, 800, -1),
        "log of one minus sigmoid": (lambda x: -np.log(1 - sigmoid(x)), 40, 40, 1),
        "softplus": (lambda x: np.log(1 + np.exp(x)), 800, 800, 1),
        "softplus in two pieces":
            (lambda x: relu(x) + np.log1p(np.exp(-np.abs(x))), 0, log(2), 0.5),
        "logsumexp": (lambda x: np.log(np.sum(np.exp(x))), [1000, 999, 998], 1000 + LOG_TOTAL, P),
        "softmax": (lambda x: (np.exp(x) / np.sum(np.exp(x)))[0],
                    [1000, 999, 998], P[0], P[0] * ([1, 0, 0] - P)),
        "log of softmax": (lambda x: -np.log(softmax(x))[0], [-800, 800], 1600, [-1, 1]),
        "RMSE of a perfect fit":
            (lambda x: np.sqrt(np.mean((x - np.array([1.0, 2])) ** 2)), [1, 2], 0, [0, 0]),
        "length of zero": (lambda x: np.sqrt(np.sum(x**2)), [0, 0], 0, [0, 0]),
    },
}
# fmt: on

EDGE_CASES = {
    f"{kind}: {name}": EdgeCase(f, np.array(x, float), value, np.array(gradient, float), kind)
    for kind, cases in KINDS.items()
    for name, (f, x, value, gradient) in cases.items()
}
