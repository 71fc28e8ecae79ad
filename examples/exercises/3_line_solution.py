"""A solution to exercise 3. Try 3_line.py first."""

import marks
import numpy as np  # noqa: F401 (for your answers)


def loss(w, b, x, y):
    """Half the mean squared error of the line `w * x + b`."""
    return ((w * x + b - y) ** 2).mean() / 2


def slope_for_w(w, b, x, y):
    """The slope of the loss as `w` changes. Derive it by hand. A mean's slope is the mean slope."""
    return ((w * x + b - y) * x).mean()


def slope_for_b(w, b, x, y):
    """The slope of the loss as `b` changes. How fast does each error move when `b` does?"""
    return (w * x + b - y).mean()


marks.line(loss, slope_for_w, slope_for_b)
