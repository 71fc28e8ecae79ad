"""The parabola that touches the loss at a point, along the eigenvectors of its Hessian."""

from typing import Any

import numpy as np

from .problem import EPSILON, Point
from .sparse import lasso_step


def natural_scale(hessian: np.ndarray) -> np.ndarray:
    """For each parameter, a factor that gives it curvature 1. This is what takes units away."""
    own = np.sqrt(np.abs(hessian.diagonal()))
    # At a saddle, one may have next to no curvature of its own, yet be coupled to a stronger one.
    stronger = np.where((own >= own[:, None]) & (own > 0), own, np.inf)
    return (np.abs(hessian) / stronger).max(axis=1)


class Quadratic:
    """Lengths are measured on `scale * w`. `basis`, if given, spans the part that `hessian` covers.

    `step` leads to the bottom of the parabola, and `gain` is how much lower that is. Where the
    loss curves downward there is no bottom, so the curvature's sign is ignored.
    """

    def __init__(
        self, point: Point, hessian: np.ndarray, scale: np.ndarray, l1: Any, basis: Any = None
    ) -> None:
        self.point, self.l1 = point, l1
        self.has_scale = scale > 0
        self.scale = np.where(self.has_scale, scale, 1)
        if basis is None:
            self.curvatures, axes = np.linalg.eigh(hessian / self.scale / self.scale[:, None])
        else:
            self.curvatures, axes = np.linalg.eigh(hessian)
            axes = basis.T @ axes
        self.directions = axes / self.scale[:, None]
        self.slopes = point.slope @ self.directions

        self.largest = float(np.abs(self.curvatures).max()) or 1.0
        rounding = 10 * float(np.finfo(hessian.dtype).eps) * self.largest
        self.flat = np.abs(self.curvatures) <= rounding
        if l1 is None:
            # In a flat direction, a slope of pure rounding error must not become a long step.
            bends = np.where(self.flat, self.largest, np.abs(self.curvatures))
            self.step = self.directions @ (-self.slopes / bends)
            self.gain = float(self.slopes**2 @ (1 / bends)) / 2
        else:
            # Here a flat direction does need a long step, to where some weight reaches zero.
            bends = np.where(self.flat, 1e6 * rounding, np.abs(self.curvatures))
            stretched = axes * self.scale[:, None]
            self.matrix = (stretched * bends) @ stretched.T
            self.step = lasso_step(point.w, point.grad, self.matrix, l1)
            self.gain = abs(self.gain_of(self.step))

    def length(self, step: np.ndarray) -> float:
        return float(np.linalg.norm(self.scale * step))

    def gain_of(self, step: np.ndarray) -> float:
        """The fall in the loss that the parabola predicts for `step`."""
        if self.l1 is None:
            along = (step * self.scale**2) @ self.directions
            return -float(along @ (self.slopes + self.curvatures * along / 2))
        w = self.point.w
        penalty = self.l1 @ (np.abs(w + step) - np.abs(w))
        return -float(step @ (self.point.grad + self.matrix @ step / 2) + penalty)

    def step_within(self, radius: float) -> np.ndarray:
        """The best step that is no longer than about `radius`."""
        # Levenberg's damping: more curvature makes the step shorter, and turns it downhill.
        bends = self.curvatures - 2 * min(self.curvatures[0], 0)
        bends = np.maximum(bends, EPSILON * self.largest)
        slopes = np.where(self.flat & (self.slopes**2 < 1e-20 * self._size()), 0, self.slopes)
        for _ in range(50):
            along = slopes / bends
            length = np.linalg.norm(along)
            if not length > 1.05 * radius:
                break
            bends = bends + (length / radius - 1) / ((along / length) ** 2 @ (1 / bends))
        if self.curvatures[0] < 0 and not self.flat[0] and abs(along[0]) < 1e-6 * length:
            along[0] = length  # balanced on a ridge, the slope alone would never lead off it
        return -self.directions @ along

    def _size(self) -> float:
        """The square of a slope that would count as large here."""
        return float(self.slopes @ self.slopes) + abs(self.point.loss) * self.largest
