"""Exercise 3: the loss of a line, and its gradient. Read section 4 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
`w` and `b` are numbers. `x` and `y` are arrays, with one element for each row of the data.
"""

import marks
import numpy as np  # noqa: F401 (for your answers)


def loss(w, b, x, y):
    """Half the mean squared error of the line `w * x + b`."""
    raise NotImplementedError


def slope_for_w(w, b, x, y):
    """The slope of the loss as `w` changes. Derive it by hand. A mean's slope is the mean slope."""
    raise NotImplementedError


def slope_for_b(w, b, x, y):
    """The slope of the loss as `b` changes. How fast does each error move when `b` does?"""
    raise NotImplementedError


marks.line(loss, slope_for_w, slope_for_b)
