"""Every op, under NumPy's name and with NumPy's meaning.

`tg.exp(t)`, `t.exp()` and `np.exp(t)` are the same op. On bare arrays, an op gives a bare array.

>>> t = tg.Tensor(0.0)
>>> tg.exp(t), t.exp(), np.exp(t)
(Tensor(1.), Tensor(1.), Tensor(1.))
"""

# fmt: off
# ruff: noqa: I001
from .elementwise import (
    abs, add, arctan, cos, cosh, divide, exp, expm1, log, log1p, log2, log10, logaddexp, multiply,
    negative, positive, power, sin, sinh, sqrt, square, subtract, tan, tanh,
)
from .indexing import flip, take, take_along_axis
from .log_domain import log_sigmoid, log_softmax, logsumexp, sigmoid, softmax, softplus
from .logic import (
    all, any, argmax, argmin, bitwise_and, bitwise_or, equal, greater, greater_equal, invert,
    isfinite, less, less_equal, not_equal, ones_like, round, shape, sign, zeros_like,
)
from .products import dot, matmul, outer
from .reductions import cumsum, diff, max, mean, min, norm, prod, std, sum, var
from .selection import clip, maximum, minimum, relu, where
from .shapes import (
    astype, broadcast_to, column_stack, concatenate, expand_dims, hstack, moveaxis, ravel, reshape,
    squeeze, stack, swapaxes, transpose, vstack,
)
from .indexing import getitem as getitem
from .selection import keep as keep

__all__ = [
    "abs", "add", "all", "any", "arctan", "argmax", "argmin", "astype", "bitwise_and", "bitwise_or",
    "broadcast_to", "clip", "column_stack", "concatenate", "cos", "cosh", "cumsum", "diff",
    "divide", "dot", "equal", "exp", "expand_dims", "expm1", "flip", "greater", "greater_equal",
    "hstack", "invert", "isfinite", "less", "less_equal", "log", "log10", "log1p", "log2",
    "log_sigmoid", "log_softmax", "logaddexp", "logsumexp", "matmul", "max", "maximum", "mean",
    "min", "minimum", "moveaxis", "multiply", "negative", "norm", "not_equal", "ones_like", "outer",
    "positive", "power", "prod", "ravel", "relu", "reshape", "round", "shape", "sigmoid", "sign",
    "sin", "sinh", "softmax", "softplus", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "transpose", "var", "vstack",
    "where", "zeros_like",
]
# fmt: on
