"""Is this point a minimum? A small gradient does not say: in other units it would be large.

Newton's step does say, since it is the distance to the bottom in any units. A point passes if
that step is short beside the parameters, would gain little beside the loss, and no flat or
downward direction leads anywhere lower.
"""

from dataclasses import dataclass

import numpy as np

from ..optim.problem import Point
from ..optim.quadratic import Quadratic, natural_scale
from .kinks import is_bottom_of_kink
from .objective import Objective

LARGEST_DENSE = 200  # with more parameters, only the part of the Hessian that the gradient meets
PROBES = (1e-5, 1e-3, 0.03, 0.25, 0.45, 0.49, 1.0, 30.0, 1e4)


@dataclass(frozen=True)
class Tolerance:
    step: float
    gain: float


# Each is about what that kind of descent can reach in a reasonable time.
SECOND_ORDER = Tolerance(step=1e-9, gain=1e-13)
FIRST_ORDER = Tolerance(step=1e-6, gain=1e-10)
ROUNDED = Tolerance(step=1e-5, gain=1e-8)  # when rounding error has ended a descent
SINGLE_PRECISION = Tolerance(step=1e-3, gain=1e-5)
NOISY = Tolerance(step=3e-2, gain=1e-3)


class Judge:
    """`enough` is a gradient norm known to mean a minimum, as it can be for a convex model."""

    def __init__(
        self, objective: Objective, start: Point, tolerance: Tolerance, enough: float = 0.0
    ) -> None:
        self.objective, self.tolerance, self.enough = objective, tolerance, enough
        self.start_w, self.start_loss = start.w, start.loss
        self.next_look = 0.0
        self._parabola: Quadratic | None = None
        self._verdict: tuple[object, bool] = None, False

    def size_of_loss(self, point: Point) -> float:
        return abs(point.loss) + 1e-3 * abs(self.start_loss - point.loss)

    def has_arrived(self, point: Point, change: float, steps: int, is_cheap: bool) -> bool:
        """`is_minimum`, asked only when the latest `change` in the loss makes it likely."""
        if point.slope_norm < self.enough:
            return True
        if not is_cheap:
            is_level = abs(change) <= self.tolerance.gain * self.size_of_loss(point)
            if steps < self.next_look or not is_level:
                return False
            if self.enough and self.tolerance is not NOISY:
                return False  # the gradient will tell soon, at no cost
            self.next_look = 1.25 * steps + 1
        return self.is_minimum(point)

    def is_minimum(self, point: Point, at_end: bool = False) -> bool:
        """`at_end` says that the descent can do no better, and allows for rounding and kinks."""
        if point.slope_norm < self.enough:
            return True
        if not at_end:
            return self.is_near(point, self.tolerance) and self.way_down(point) is None
        if self._verdict[0] is not point.slope:
            loose = max(self.tolerance, ROUNDED, key=lambda tolerance: tolerance.step)
            if self.is_near(point, loose):
                found = self.way_down(point) is None
            else:
                found = self.objective.size <= LARGEST_DENSE and is_bottom_of_kink(
                    self.objective, point, self.sizes(point), loose.step / 10, loose.step / 10
                )
            self._verdict = point.slope, found
        return self._verdict[1]

    def is_near(self, point: Point, tolerance: Tolerance) -> bool:
        step = self.relative_step(point)
        if step <= 100 * np.finfo(point.w.dtype).eps:
            return True
        gain = self.parabola(point).gain
        return step <= tolerance.step and gain <= tolerance.gain * self.size_of_loss(point)

    def relative_step(self, point: Point) -> float:
        parabola = self.parabola(point)
        size = parabola.length(point.w) + parabola.length(point.w - self.start_w)
        size += 1e-4 * abs(point.loss) ** 0.5  # for a minimum at zero, where the start was too
        step = parabola.length(parabola.step)
        return step / size if size else np.inf if step else 0.0

    def is_saddle(self, point: Point) -> bool:
        """Whether the loss plainly curves downward in some direction, as it does at a maximum."""
        parabola = self.parabola(point)
        return parabola.curvatures[0] < -0.01 * parabola.largest and bool(self.way_down(point))

    def way_down(self, point: Point) -> Point | None:
        """A lower point, looked for along the directions where the parabola promises nothing."""
        parabola = self.parabola(point)
        unsure = parabola.flat | (parabola.curvatures < 0)
        if not unsure.any():
            return None
        candidates = parabola.directions[:, unsure]
        mixed = candidates @ np.random.default_rng(0).normal(size=unsure.sum())
        directions = [*candidates.T[:3], candidates @ parabola.slopes[unsure], mixed]
        sizes, best = self.sizes(point), point
        for direction in directions if unsure.sum() > 1 else directions[:1]:
            if reach := np.abs(direction / sizes).max():
                for length in (*PROBES, *np.negative(PROBES)):
                    w = point.w + length / reach * direction
                    trial = self.objective.at(w.astype(point.w.dtype))
                    best = trial if trial.loss < best.loss else best
        worthwhile = max(self.tolerance.gain, ROUNDED.gain) * abs(point.loss)
        worthwhile += 1e-20 * abs(self.start_loss - point.loss)
        return best if point.loss - best.loss > worthwhile else None

    def sizes(self, point: Point) -> np.ndarray:
        """A typical size for each parameter."""
        sizes = np.abs(point.w) + np.abs(point.w - self.start_w)
        return np.where(sizes > 1e-12 * sizes.max(), sizes, sizes.max() or 1)

    def parabola(self, point: Point) -> Quadratic:
        known = self._parabola
        if known is None or known.point is not point or self._slope is not point.slope:
            objective = self.objective
            if objective.size <= LARGEST_DENSE or point.hessian is not None:
                hessian = objective.hessian(point)
                known = Quadratic(point, hessian, natural_scale(hessian), objective.l1)
            else:
                basis, hessian = _krylov(objective, point)
                known = Quadratic(point, hessian, np.ones(objective.size), None, basis)
            self._parabola, self._slope = known, point.slope
        return known

    _slope: np.ndarray | None = None


def _krylov(objective: Objective, point: Point) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos's method: a basis for g, Hg, H²g..., where Newton's step lies, and H within it."""
    free = True if objective.l1 is None else (point.w != 0) | (point.slope != 0)
    most = min(
        100, max(10, 5_000_000 // objective.size), int(np.sum(free | np.zeros_like(point.w, bool)))
    )
    basis = np.zeros((max(most, 1), objective.size), point.w.dtype)
    hessian = np.zeros((len(basis), len(basis)), point.w.dtype)
    rng, v = np.random.default_rng(0), point.slope
    for k in range(most):
        for candidate in (v, rng.normal(size=objective.size) * free):  # if v has nothing new
            v = candidate - basis.T @ (basis @ candidate)
            v -= basis.T @ (basis @ v)  # twice, to remove the rounding of the first time
            if np.linalg.norm(v) > 1e4 * np.finfo(basis.dtype).eps * np.linalg.norm(candidate):
                break
        basis[k] = v / np.linalg.norm(v)
        v = objective.hvp(point.w, basis[k]) * free
        hessian[k] = hessian[:, k] = basis @ v
    return basis, hessian
