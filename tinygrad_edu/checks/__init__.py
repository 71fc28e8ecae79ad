"""Derivatives judged by finite differences: the engine's rules, and gradients derived by hand."""

from .marking import Report, check_gradient
from .rules import gradcheck

__all__ = ["Report", "check_gradient", "gradcheck"]
