"""Checking what users pass as options."""

import inspect
import math
import sys
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any


def check_number(
    name: str, value: Any, least: float = 0, below: float = math.inf, *, positive: bool = False
) -> None:
    """Refuse anything but a number from `least` up to, and not including, `below`."""
    is_number = isinstance(value, float | int | Real) and not isinstance(value, bool)
    if not (is_number and least <= value < below and (value > 0 or not positive)):
        wanted = "above 0" if positive else f"of {least} or more"
        wanted += f" and below {below}" if below < math.inf else ""
        raise ValueError(f"{name} must be a finite number {wanted}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if not isinstance(value, int | Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}")


def check_flag(name: str, value: Any) -> None:
    """Refuse anything but True and False: the text "False" would count as true."""
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def signature(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, without evaluating annotations, which may name what is not imported."""
    as_text: dict[str, Any] = {"annotation_format": 4} if sys.version_info >= (3, 14) else {}
    return inspect.signature(function, follow_wrapped=follow_wrapped, **as_text)
