"""Recognising a minimum at a kink, where the gradient is not small and curvature says nothing.

At the bottom of |x|, the slopes on the two sides are -1 and 1, and a blend of them is zero. In
general, a point is a minimum when some blend of the gradients around it is zero.
"""

import numpy as np

from ..optim.problem import Point
from .objective import Objective


def is_bottom_of_kink(
    objective: Objective, point: Point, sizes: np.ndarray, radius: float, tolerance: float
) -> bool:
    """Whether gradients within `radius` blend to nothing. Both are relative to `sizes`."""
    hessian = objective.hessian(point)
    gradients, shares = (point.slope * sizes)[None].astype(float), np.ones(1)
    steepest = np.linalg.norm(gradients)
    for _ in range(10 * len(sizes) + 20):
        blend = shares @ gradients
        length = np.linalg.norm(blend)
        if length <= tolerance * steepest < np.inf:
            return True
        # The blend says which way is down. Look there: either it is, or we meet a new gradient.
        w = point.w - radius * sizes * blend / length
        trial = objective.at(w.astype(point.w.dtype))
        bend = hessian @ (trial.w - point.w) * sizes
        new = trial.slope * sizes - bend
        if np.linalg.norm(new - point.slope * sizes) < np.linalg.norm(bend):
            return False  # the gradient turned smoothly, where a kink would make it jump
        if not (np.isfinite(trial.loss) and new @ blend < 0.99 * length**2):
            return False
        steepest = max(steepest, np.linalg.norm(new))
        gradients, shares = _shortest_blend(np.vstack([gradients, new]), np.append(shares, 0))
    return False


def _shortest_blend(gradients: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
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
