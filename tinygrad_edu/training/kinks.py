"""Recognising a minimum at a kink, where the gradient is not small and curvature says nothing.

At the bottom of |x|, the slopes on the two sides are -1 and 1, and their average is zero. In
general, a point is a minimum when some weighted average of the gradients around it, which is called
a subgradient, is zero.
"""

import numpy as np

from ..optim.problem import Point
from .objective import Objective


def is_bottom_of_kink(objective: Objective, point: Point, sizes: np.ndarray) -> bool:
    """Whether gradients within a `small` part of `sizes` average to a `small` part of their own."""
    small = 1e-5 if point.w.itemsize == 8 else 1e-4
    gradients, shares = (point.slope * sizes)[None].astype(float), np.ones(1)
    steepest = np.linalg.norm(gradients)
    hvp = objective.hvp(point.w) if point.hessian is None else point.hessian.dot
    for _ in range(min(10 * len(sizes) + 20, 300)):
        average = shares @ gradients
        length = np.linalg.norm(average)
        if length <= small * steepest < np.inf:
            return True
        # The average says which way is down. Look there: either it is, or we meet a new gradient.
        trial = objective.at((point.w - small * sizes * average / length).astype(point.w.dtype))
        move = trial.w - point.w
        bend = hvp(move)
        new = (trial.slope - bend) * sizes
        if np.linalg.norm(new - point.slope * sizes) < np.linalg.norm(bend * sizes):
            return False  # the gradient turned smoothly, where a kink would make it jump
        if not (np.isfinite(trial.loss) and new @ average < 0.99 * length**2):
            return False
        steepest = max(steepest, np.linalg.norm(new))
        gradients, shares = _shortest_average(np.vstack([gradients, new]), np.append(shares, 0))
    return False


def _shortest_average(gradients: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wolfe's method: improve `shares`, which sum to 1, dropping any that would turn negative."""
    while True:
        rest = np.linalg.lstsq((gradients[1:] - gradients[0]).T, -gradients[0])[0]
        best = np.append(1 - rest.sum(), rest)
        if (best >= 0).all():
            return gradients, best
        fractions = np.where(best < 0, shares / (shares - best), np.inf)
        shares = shares + fractions.min() * (best - shares)
        kept = np.arange(len(shares)) != fractions.argmin()
        gradients, shares = gradients[kept], shares[kept]
