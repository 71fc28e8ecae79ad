"""Exercise 1: slopes. Read section 1 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
"""

import marks


def measured_slope(f, w):
    """The slope of any function `f` at `w`, measured with a nudge such as 0.000001."""
    raise NotImplementedError


def slope_of_sum(w):
    """The derivative of `w**3 - 4 * w + 7`, as a formula."""
    raise NotImplementedError


def slope_of_chain(w):
    """The derivative of `(3 * w - 6) ** 2`, by the chain rule."""
    raise NotImplementedError


marks.slope(measured_slope, slope_of_sum, slope_of_chain)
