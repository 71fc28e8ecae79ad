"""Steps for a loss plus l1·Σ|w|. They land exactly on the kink at zero, which gradients cannot."""

from typing import Any

import numpy as np


def soft_threshold(w: Any, amount: Any) -> Any:
    """Move each element towards zero by `amount`, and stop there: the proximal step of |w|."""
    return w - np.minimum(np.maximum(w, -amount), amount)


def proximal_residual(w: np.ndarray, grad: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """How far a short proximal step moves `w`, for each unit of rate. Zero only at a minimum."""
    return np.where(w == 0, soft_threshold(grad, l1), grad + l1 * np.sign(w))


def lasso_step(w: np.ndarray, grad: np.ndarray, matrix: np.ndarray, l1: np.ndarray) -> np.ndarray:
    """The `d` that minimises grad·d + ½ d·matrix·d + l1·|w + d|, for a positive `matrix`.

    Once the signs of the answer are known, it is a linear system. So guess the signs, go towards
    that system's solution, and mend the guess.
    """
    x, signs, settled = w.copy(), np.sign(w), np.empty(0)
    for _ in range(10 * len(w) + 10):  # rounding could make the guesses go round in a circle
        free = (signs != 0) | (l1 == 0)
        slope = grad + matrix @ (x - w) + l1 * signs
        move = np.zeros_like(x)
        move[free] = -np.linalg.solve(matrix[free][:, free], slope[free])

        crossing = np.flatnonzero((l1 > 0) & (signs * (x + move) < 0))
        if len(crossing):  # stop where the first of them reach zero, and hold them there
            fractions = -x[crossing] / move[crossing]
            x += fractions.min() * move
            first = crossing[fractions == fractions.min()]
            x[first] = signs[first] = 0
            continue

        x += move
        slope = grad + matrix @ (x - w)
        is_pushed = ~free & (np.abs(slope) > l1 * (1 + 1e-12))
        if not is_pushed.any() or np.array_equal(signs, settled):
            break
        settled, signs = signs, np.where(is_pushed, -np.sign(slope), signs)
    return x - w
