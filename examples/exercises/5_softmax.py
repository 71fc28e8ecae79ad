"""Exercise 5: softmax regression. Read section 7 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
`scores` and the one-hot `Y` have a row for each row of the data, and a column for each class.
"""

import marks
import numpy as np  # noqa: F401 (for your answers)


def softmax(scores):
    """Each row's probabilities.

    `np.exp(1000)` is too large for a computer. Subtracting one number from all of a row's scores
    does not change its probabilities, so subtract the row's largest first. `.max` works as `.sum`.
    """
    raise NotImplementedError


def cross_entropy(W, X, Y):
    """The mean of the rows' log-losses, where the scores are `X @ W`."""
    raise NotImplementedError


def gradient(W, X, Y):
    """A table shaped like `W`, with the slope of `cross_entropy` for each weight, by hand.

    As a row's scores change, its log-loss has the slopes `p - Y`. Compare exercise 4.
    """
    raise NotImplementedError


marks.softmax(softmax, cross_entropy, gradient)
