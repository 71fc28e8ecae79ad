"""Seeded inputs of any shape."""

from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    """A "linear", "logistic" or "softmax" loss of the scores `X @ w + b`, and a point `w, b`."""

    kind: str
    w: np.ndarray
    b: np.ndarray
    X: np.ndarray
    y: np.ndarray

    @property
    def label(self) -> str:
        return f"{self.kind} {dimensions(*self.X.shape, *self.b.shape)}"


def dimensions(*sizes: int) -> str:
    return "×".join(f"{size:,}" for size in sizes)


def problem(kind: str, rows: int, columns: int, *classes: int) -> Problem:
    """Standard normal columns, and noisy targets from a true model of the same kind."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    truth, w = rng.standard_normal((2, columns, *classes)) / columns**0.5
    scores = X @ (2 * truth) + 0.5
    if kind == "linear":
        y = scores + rng.standard_normal(rows)
    elif kind == "logistic":
        y = (scores + rng.logistic(size=rows) > 0).astype(float)
    else:
        y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return Problem(kind, w, rng.standard_normal(classes), X, y)
