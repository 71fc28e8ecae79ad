"""The parabola that touches the loss at a point."""

from functools import cached_property

import numpy as np

from .problem import EPSILON, Point
from .sparse import lasso_step


def natural_scale(hessian: np.ndarray) -> np.ndarray:
    """For each parameter, a factor that gives it curvature 1. This is what takes units away."""
    own = np.sqrt(np.abs(hessian.diagonal()))
    # At a saddle, one may have next to no curvature of its own, yet be coupled to a stronger one.
    stronger = np.where((own >= own[:, None]) & (own > 0), own, np.inf)
    scale = (np.abs(hessian) / stronger).max(axis=1)
    return np.where(scale > 0, scale, np.sqrt(np.abs(hessian).max(axis=1)))  # as x·y has at zero


class Quadratic:
    """Lengths are measured on `scale * w`.

    `step` leads to the bottom of the parabola, and `gain` is how much lower that is. Where the
    loss curves downward there is no bottom, so the curvature's sign is ignored. With a `basis`,
    `hessian` is already scaled, and covers only the span of its rows.
    """

    def __init__(
        self,
        point: Point,
        hessian: np.ndarray,
        scale: np.ndarray,
        l1: np.ndarray | None = None,
        basis: np.ndarray | None = None,
    ) -> None:
        self.point, self.hessian, self.l1, self.basis = point, hessian, l1, basis
        self.has_scale = scale > 0
        self.scale = np.where(self.has_scale, scale, 1)
        self.matrix, self.slope = hessian, point.slope / self.scale
        if basis is None:
            self.matrix = hessian / self.scale / self.scale[:, None]
            # A parameter that the loss ignores should not make a bowl look like a trough.
            self.matrix.flat[:: len(scale) + 1] += ~hessian.any(axis=1) & (point.grad == 0)
        else:
            self.slope = basis @ self.slope
        self.is_bowl = self.is_plain_bowl = _is_clearly_positive(self.matrix)

        if l1 is not None:
            bowl = self.matrix
            if not self.is_bowl:  # a flat direction needs a long step, to where a weight is zero
                bends = np.where(self.flat, 1e6 * self.rounding, np.abs(self.curvatures))
                bowl = (self._eigen[1] * bends) @ self._eigen[1].T
            self.hessian = bowl * self.scale * self.scale[:, None]
            self.step = lasso_step(point.w, point.grad, self.hessian, l1)
            self.gain = abs(self.gain_of(self.step))
        elif self.is_bowl:
            along = np.linalg.solve(self.matrix, -self.slope)
            self.step, self.gain = self._unscaled(along), -float(along @ self.slope) / 2
        else:
            # In a flat direction, a slope of pure rounding error must not become a long step.
            bends = np.where(self.flat, self.largest, np.abs(self.curvatures))
            self.step = self.directions @ (-self.slopes / bends)
            self.gain = float(self.slopes**2 @ (1 / bends)) / 2
            self.is_bowl = self.curvatures[0] > self.rounding

    def _unscaled(self, along: np.ndarray) -> np.ndarray:
        return ((along if self.basis is None else self.basis.T @ along).T / self.scale).T

    # Only what is not plainly a bowl needs the eigenvectors, which cost ten times as much.

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self.matrix)

    @property
    def curvatures(self) -> np.ndarray:
        """Along each of `directions`, lowest first."""
        return self._eigen[0]

    @cached_property
    def directions(self) -> np.ndarray:
        return self._unscaled(self._eigen[1])

    @cached_property
    def slopes(self) -> np.ndarray:
        return self.slope @ self._eigen[1]

    @cached_property
    def largest(self) -> float:
        return float(np.abs(self.curvatures).max()) or 1.0

    @property
    def rounding(self) -> float:
        """The error in a curvature. Each vector of a `basis` adds some of its own."""
        count = 10 if self.basis is None else max(10, len(self.basis))
        return count * float(np.finfo(self.matrix.dtype).eps) * self.largest

    @property
    def flat(self) -> np.ndarray:
        return np.abs(self.curvatures) <= self.rounding

    def gain_of(self, step: np.ndarray) -> float:
        """The fall in the loss that the parabola predicts for `step`."""
        point, bend = self.point, self.hessian @ step / 2
        if self.l1 is None:
            return -float(step @ (point.slope + bend))
        penalty = self.l1 @ (np.abs(point.w + step) - np.abs(point.w))
        return -float(step @ (point.grad + bend) + penalty)

    def step_within(self, radius: float) -> np.ndarray:
        """The best step that is no longer than about `radius`."""
        # Levenberg's damping: more curvature makes the step shorter, and turns it downhill.
        bends = self.curvatures - 2 * min(self.curvatures[0], 0)
        bends = np.maximum(bends, EPSILON * self.largest)
        # Rounding leaves a slope of about this square in a direction that has none.
        noise = 1e-20 * (self.slopes @ self.slopes) + np.square(100 * EPSILON * self.largest)
        slopes = np.where(self.flat & (self.slopes**2 < noise), 0, self.slopes)
        for _ in range(50):
            along = slopes / bends
            length = np.linalg.norm(along)
            if not length > 1.05 * radius:
                break
            bends = bends + (length / radius - 1) / ((along / length) ** 2 @ (1 / bends))
        if self.curvatures[0] < 0 and not self.flat[0] and abs(along[0]) < 1e-6 * length:
            along[0] = length  # balanced on a ridge, the slope alone would never lead off it
        return -self.directions @ along


def _is_clearly_positive(matrix: np.ndarray) -> bool:
    """Whether every eigenvalue is well above rounding, as a Cholesky factor shows cheaply."""
    margin = float(np.finfo(matrix.dtype).eps) ** 0.5 * matrix.diagonal().max()
    try:
        np.linalg.cholesky(matrix - margin * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True
