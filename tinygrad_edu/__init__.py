"""Write a loss; the computer takes the derivative, shows its working, and descends.

>>> w = tg.Tensor(0.5, requires_grad=True)
>>> ((w * 3 - 1) ** 2).backward()
>>> print(w.grad)
3.0
"""

from typing import TYPE_CHECKING

from . import datasets, losses, metrics, models, ops, optim, plot, preprocessing
from .checks import check_gradient, gradcheck
from .compiler.program import Program
from .compiler.program import compile as compile
from .compiler.stable import stable
from .errors import ConvergenceWarning, GradientWarning, ShapeError, TraceError
from .ops import *  # noqa: F403
from .show import draw, explain, formula
from .tensor.mode import no_grad
from .tensor.pytorch import MISSING
from .tensor.tensor import Tensor
from .training.history import History, Result, Snapshot
from .training.minimize import minimize
from .transforms.derivatives import grad, hessian, hvp, jacobian, value_and_grad
from .transforms.primitive import primitive

# The ops and `compile` are left out: `import *` must not hide Python's sum, max or compile.
__all__ = [
    "Tensor",
    "no_grad",
    "primitive",
    "ops",
    "grad",
    "value_and_grad",
    "jacobian",
    "hessian",
    "hvp",
    "gradcheck",
    "check_gradient",
    "Program",
    "stable",
    "explain",
    "formula",
    "draw",
    "minimize",
    "Result",
    "History",
    "Snapshot",
    "datasets",
    "losses",
    "metrics",
    "models",
    "optim",
    "plot",
    "preprocessing",
    "ConvergenceWarning",
    "GradientWarning",
    "ShapeError",
    "TraceError",
]


if not TYPE_CHECKING:  # a type checker would take this to mean that every name exists

    def __getattr__(name: str) -> None:
        cure = f": {MISSING[name]}" if name in MISSING else ""
        raise AttributeError(f"module 'tinygrad_edu' has no attribute {name!r}{cure}")
