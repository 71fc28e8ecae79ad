"""What the engine is doing right now. Each thread has its own mode."""

import functools
from collections.abc import Callable
from contextvars import ContextVar, Token
from dataclasses import dataclass
from typing import Any


@dataclass
class Mode:
    recording: bool = True  # False inside `no_grad`
    in_rule: bool = False  # True while rules run on Tensors or Symbols
    warns: bool = True  # False while `minimize` tries points that it may throw away
    differentiating: bool = False  # True while a transform or a trace is calling a function
    rewrite: Callable[..., Any] | None = None  # set by `stable`: may answer in place of an op
    tracer: Any = None  # runs ops on Symbols, for the compiler and for stacks.py


_mode = ContextVar("mode", default=Mode())  # noqa: B039 (a Mode is replaced, never changed)
current_mode = _mode.get


class switched:
    """Change the mode for the length of a `with` block.

    Not a generator: Ctrl-C can leave one suspended, to put back a stale mode when it is collected.
    """

    def __init__(self, **changes: Any) -> None:
        self._changes = changes
        self._tokens: list[Token[Mode]] = []

    def __enter__(self) -> None:
        self._tokens.append(_mode.set(Mode(**vars(_mode.get()) | self._changes)))

    def __exit__(self, *error: Any) -> None:
        _mode.reset(self._tokens.pop())


class no_grad(switched):
    """Compute without recording, in this thread only. Also works as a decorator.

    >>> w = tg.Tensor(3.0, requires_grad=True)
    >>> with tg.no_grad():
    ...     (w * w).requires_grad
    False
    """

    def __init__(self) -> None:
        super().__init__(recording=False)

    def __call__(self, f: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(f)
        def unrecorded(*args: Any, **options: Any) -> Any:
            with no_grad():  # a new one for each call, since threads may share `f`
                return f(*args, **options)

        return unrecorded
