"""Every error and warning of our own."""

import importlib
import os
import sys
import warnings
from types import FrameType
from typing import Any


class ShapeError(ValueError):
    """Shapes that NumPy would broadcast, but almost surely not as you meant.

    >>> tg.Tensor([[1.0], [2.0]]) - np.array([1.0, 2.0])
    Traceback (most recent call last):
    tinygrad_edu.errors.ShapeError: subtract between shapes (2, 1) and (2,) would pair ...
    """


class TraceError(TypeError):
    """A function did something that a recording cannot replay for other inputs.

    >>> tg.compile(lambda x: x if x > 0 else -x, 1.0)
    Traceback (most recent call last):
    tinygrad_edu.errors.TraceError: ...
    """


class GradientWarning(RuntimeWarning):
    """A gradient is NaN or infinite, a graph grows at every step, or a loop reuses an old one.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=tg.GradientWarning):
    ...     print(tg.grad(np.sqrt)(0.0))
    inf
    """


class ConvergenceWarning(UserWarning):
    """A descent ended without reaching a minimum.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=tg.ConvergenceWarning):
    ...     tg.minimize(lambda x: x**2, 1.0, optimizer=tg.optim.SGD(lr=2.0)).status
    'diverged'
    """


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the library the cause was found."""
    ours = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say in one line how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'this needs {module.split(".")[0]}: run pip install ".[{extra}]" '
            "in your clone of tinygrad_edu"
        ) from None
