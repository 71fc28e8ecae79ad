"""The names that an op answers to. Declaring it here makes it `tg.f(t)`, `t.f()` and `np.f(t)`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core import Array, Rule
from .kinds import Elementwise, Op, call_form

Function = TypeVar("Function", bound=Callable[..., Array])

PUBLIC: dict[str, Callable[..., Array]] = {}  # by our name
FUNCTIONS: dict[Callable[..., Any], Callable[..., Array]] = {}  # by NumPy's function

PYTORCH_KEYWORDS = {
    "dim": "write axis=",
    "keepdim": "write keepdims=",
    "unbiased": "write ddof=1 for True, or ddof=0 for False,",
    "correction": "write ddof=",
    "p": "write ord=",
}


def answers(*numpy_functions: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make NumPy's functions call the decorated one whenever they are given a Tensor."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def public(function: Function) -> Function:
    """Export an op, or a function made of ops, under its own name."""
    name = function.__name__
    exported: Any = function if isinstance(function, Op) else _with_advice(function)
    PUBLIC[name] = exported
    return answers(getattr(np, name))(exported) if name in vars(np) else exported


def ufunc(forward: np.ufunc, *rules: Rule | None, form: str = "", **traits: Any) -> Elementwise:
    """Declare one of NumPy's elementwise functions: give its rules, and all else follows."""
    name = forward.__name__
    return public(Elementwise(name, forward, form or call_form(name, len(rules)), *rules, **traits))


def _with_advice(function: Callable[..., Array]) -> Callable[..., Array]:
    @functools.wraps(function)
    def advised(*args: Any, **options: Any) -> Array:
        for keyword in options:
            if keyword in PYTORCH_KEYWORDS:
                cure = f"{PYTORCH_KEYWORDS[keyword]} instead of {keyword}="
                raise TypeError(f"{function.__name__} has NumPy's keywords: {cure}")
        return function(*args, **options)

    return advised
