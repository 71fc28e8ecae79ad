"""A solution to exercise 2. Try 2_descent.py first."""

import marks


def step(slope, w, rate):
    """The next `w`, after one step downhill. `slope` is a function: call it as `slope(w)`."""
    return w - rate * slope(w)


def descend(slope, w, rate):
    """Take steps until the slope is between -0.001 and 0.001. Return the `w` where it is.

    A slope can be negative: `abs(s)` is the size of `s`.
    """
    while abs(slope(w)) >= 0.001:
        w = step(slope, w, rate)
    return w


def good_rate():
    """A rate that takes `50 * (w - 1) ** 2` from w = 0 to within 0.01 of its bottom in 10 steps.

    Try one: the marker tells you what became of it.
    """
    return 0.01


marks.descent(step, descend, good_rate)
