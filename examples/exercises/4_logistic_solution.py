"""A solution to exercise 4. Try 4_logistic.py first."""

import marks
import numpy as np


def probability(w, X):
    """For each row, the probability of class 1."""
    return 1 / (1 + np.exp(-(X @ w)))


def log_loss(w, X, y):
    """The mean of the rows' log-losses."""
    p = probability(w, X)
    return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()


def gradient(w, X, y):
    """An array with the slope of `log_loss` for each weight, by hand.

    As a row's score changes, its log-loss has the slope `p - y`. That plays the part that the error
    played in exercise 3. `X.T @ v` multiplies each column of `X` by the array `v`, and adds it up.
    """
    return X.T @ (probability(w, X) - y) / len(X)


marks.logistic(probability, log_loss, gradient)
