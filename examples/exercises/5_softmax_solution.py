"""A solution to exercise 5. Try 5_softmax.py first."""

import marks
import numpy as np


def softmax(scores):
    """Each row's probabilities.

    `np.exp(1000)` is too large for a computer. Subtracting one number from all of a row's scores
    does not change its probabilities, so subtract the row's largest first. `.max` works as `.sum`.
    """
    e = np.exp(scores - scores.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def cross_entropy(W, X, Y):
    """The mean of the rows' log-losses, where the scores are `X @ W`."""
    return -(Y * np.log(softmax(X @ W))).sum(axis=1).mean()


def gradient(W, X, Y):
    """A table shaped like `W`, with the slope of `cross_entropy` for each weight, by hand.

    As a row's scores change, its log-loss has the slopes `p - Y`. Compare exercise 4.
    """
    return X.T @ (softmax(X @ W) - Y) / len(X)


marks.softmax(softmax, cross_entropy, gradient)
