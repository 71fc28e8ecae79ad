"""Every op, under NumPy's name and with NumPy's meaning.

`tg.exp(t)`, `t.exp()` and `np.exp(t)` are the same op. On bare arrays, an op gives a bare array.

>>> t = tg.Tensor(0.0)
>>> tg.exp(t), t.exp(), np.exp(t)
(Tensor(1.), Tensor(1.), Tensor(1.))
"""

# ruff: noqa: F403, F405
from . import functions as functions
from .elementwise import *
from .indexing import *
from .log_domain import *
from .logic import *
from .names import PUBLIC
from .products import *
from .reductions import *
from .selection import *
from .shapes import *

VIEWS = {reshape_op, transpose_op, index_op}  # these may share the memory of their input

__all__ = sorted(PUBLIC)
