"""Exercise 4: logistic regression. Read section 6 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
`X` is a table, `w` has a weight for each column, and `y` has a 0 or a 1 for each row.
There is no intercept and no penalty here.
"""

import marks
import numpy as np  # noqa: F401 (for your answers)


def probability(w, X):
    """For each row, the probability of class 1."""
    raise NotImplementedError


def log_loss(w, X, y):
    """The mean of the rows' log-losses."""
    raise NotImplementedError


def gradient(w, X, y):
    """An array with the slope of `log_loss` for each weight, by hand.

    As a row's score changes, its log-loss has the slope `p - y`. That plays the part that the error
    played in exercise 3. `X.T @ v` multiplies each column of `X` by the array `v`, and adds it up.
    """
    raise NotImplementedError


marks.logistic(probability, log_loss, gradient)
