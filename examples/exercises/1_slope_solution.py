"""A solution to exercise 1. Try 1_slope.py first."""

import marks


def measured_slope(f, w):
    """The slope of any function `f` at `w`, measured with a nudge such as 0.000001."""
    nudge = 0.000001
    return (f(w + nudge) - f(w)) / nudge


def slope_of_sum(w):
    """The derivative of `w**3 - 4 * w + 7`, as a formula."""
    return 3 * w**2 - 4


def slope_of_chain(w):
    """The derivative of `(3 * w - 6) ** 2`, by the chain rule."""
    return 2 * (3 * w - 6) * 3


marks.slope(measured_slope, slope_of_sum, slope_of_chain)
