"""Exercise 2: gradient descent. Read sections 2 and 3 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
"""

import marks


def step(slope, w, rate):
    """The next `w`, after one step downhill. `slope` is a function: call it as `slope(w)`."""
    raise NotImplementedError


def descend(slope, w, rate):
    """Take steps until the slope is between -0.001 and 0.001. Return the `w` where it is.

    A slope can be negative: `abs(s)` is the size of `s`.
    """
    raise NotImplementedError


def good_rate():
    """A rate that takes `50 * (w - 1) ** 2` from w = 0 to within 0.01 of its bottom in 10 steps.

    Try one: the marker tells you what became of it.
    """
    raise NotImplementedError


marks.descent(step, descend, good_rate)
