"""What the engine is doing right now. Each thread has its own mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Mode:
    recording: bool = True  # False inside `no_grad`
    in_rule: bool = False  # True while rules run on Tensors or Symbols
    warns: bool = True  # False while `minimize` tries points that it may throw away
    rewrite: Callable[..., Any] | None = None  # set by `stable`: may answer in place of an op
    tracer: Any = None  # runs ops on Symbols, for the compiler and for many.py


_mode = ContextVar("mode", default=Mode())  # noqa: B039 (a Mode is frozen)
current_mode = _mode.get


@contextmanager
def switched(**changes: Any) -> Iterator[None]:
    """Change the mode for the length of a `with` block."""
    token = _mode.set(replace(_mode.get(), **changes))
    try:
        yield
    finally:
        _mode.reset(token)


@contextmanager
def no_grad() -> Iterator[None]:
    """Compute without recording, in this thread only. Also works as a decorator.

    >>> w = tg.Tensor(3.0, requires_grad=True)
    >>> with tg.no_grad():
    ...     (w * w).requires_grad
    False
    """
    with switched(recording=False):
        yield
