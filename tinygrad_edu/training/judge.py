"""Is this point a minimum? A small gradient does not say: in other units it would be large.

Newton's step does say, since it is the distance to the bottom in any units. A point passes if
that step is short beside the parameters, would gain little beside the loss, and no flat or
downward direction leads anywhere lower.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ..optim.lbfgs import BFGS
from ..optim.problem import Point
from ..optim.quadratic import Quadratic, natural_scale
from .kinks import is_bottom_of_kink
from .objective import Objective

LARGEST_DENSE = 200  # with more parameters, only the part of the Hessian that the gradient meets
PROBES = (1e-5, 1e-3, 0.03, 0.25, 0.45, 0.49, 1.0, 30.0, 1e4)

Enough = Callable[[float], float] | None


@dataclass(frozen=True)
class Tolerance:
    step: float
    gain: float


# Each is about what that kind of descent can reach in a reasonable time.
SECOND_ORDER = Tolerance(step=1e-9, gain=1e-13)
FIRST_ORDER = Tolerance(step=1e-6, gain=1e-10)
ROUNDED = Tolerance(step=1e-4, gain=1e-9)  # when rounding error has ended a descent
SINGLE_PRECISION = Tolerance(step=1e-3, gain=1e-5)
NOISY = Tolerance(step=3e-2, gain=1e-3)


class Judge:
    """`enough(loss)` is a gradient norm known to mean a minimum, as a convex model can have."""

    def __init__(
        self, objective: Objective, start: Point, tolerance: Tolerance, enough: Enough = None
    ) -> None:
        self.objective, self.tolerance, self.enough = objective, tolerance, enough
        self.start_w, self.start_loss = start.w, start.loss
        self.next_look = 0.0
        self.has_run_away = False
        self.lowest_seen = np.inf  # by `way_down`
        self._parabola: Quadratic | None = None
        self._slope: np.ndarray | None = None  # a callback can change the loss under a point
        self._verdict: tuple[object, bool] = None, False

    def size_of_loss(self, point: Point) -> float:
        """A loss whose minimum is 0 needs a floor, but a bad start must not excuse a poor end."""
        return abs(point.loss) + 1e-12 * self.fall(point)

    def fall(self, point: Point) -> float:
        return abs(self.start_loss - point.loss)

    def has_arrived(self, point: Point, change: float, steps: int, is_cheap: bool) -> bool:
        """`is_minimum`, asked only when the latest `change` in the loss makes it likely."""
        if self.enough and point.slope_norm < self.enough(point.loss):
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
        if self.enough and point.slope_norm < self.enough(point.loss):
            return True
        if not at_end:
            return self.is_near(point, self.tolerance) and self._is_lowest(point)
        if self._verdict[0] is not point.slope:
            loose = max(self.tolerance, ROUNDED, key=lambda tolerance: tolerance.step)
            tests = self.is_near, self._is_in_level_trough, self._is_on_kink
            found = any(test(point, loose) for test in tests)
            found = found and self._is_lowest(point)
            self._verdict = point.slope, found
        return self._verdict[1]

    def is_near(self, point: Point, tolerance: Tolerance) -> bool:
        parabola = self.parabola(point)
        step, size = parabola.length(parabola.step), parabola.length(point.w * parabola.has_scale)
        if step <= 100 * np.finfo(point.w.dtype).eps * size:
            return True
        size += 1e-3 * parabola.length((point.w - self.start_w) * parabola.has_scale)
        size += 1e-4 * abs(point.loss) ** 0.5  # for a minimum at zero, where the start was too
        is_small = parabola.gain <= tolerance.gain * self.size_of_loss(point)
        return is_small and step <= tolerance.step * size

    def _is_lowest(self, point: Point) -> bool:
        parabola = self.parabola(point)
        if self.way_down(point) or self.runs_away(point, parabola.step):
            return False
        return not self.is_on_plateau(point)

    def is_on_plateau(self, point: Point) -> bool:
        """Whether some parameter has no effect here, and none for ever one way, but has one the
        other way. A saturated sigmoid is like that, and what lies beyond it may well be lower."""
        if point.hessian is None or abs(point.loss) <= 1e-12 * self.fall(point):
            return False
        sizes, nothing = self.sizes(point), 1e-12 * abs(point.loss)
        effect = np.abs(point.grad) * sizes + np.abs(point.hessian.diagonal()) * sizes**2
        idle, unused = np.flatnonzero(effect <= 1e-8 * nothing)[:20], 0
        for j in idle:
            along: Any = self._line(point, np.arange(len(sizes)) == j)
            level = [abs(along(far).loss - point.loss) <= nothing for far in (1e4, -1e4)]
            if level[0] != level[1]:
                return True
            unused += level[0]
        return unused == len(sizes)

    def _is_in_level_trough(self, point: Point, tolerance: Tolerance) -> bool:
        """Rounding can send Newton's step far along a direction that has no effect at all, such
        as adding one number to every score of a softmax."""
        parabola, nothing = self.parabola(point), tolerance.gain * abs(point.loss)
        if not parabola.gain <= nothing or not (along := self._line(point, parabola.step)):
            return False
        return all(abs(along(side).loss - point.loss) <= nothing for side in (1, -1))

    def _is_on_kink(self, point: Point, tolerance: Tolerance) -> bool:
        objective, small = self.objective, tolerance.step / 10
        if objective.size > LARGEST_DENSE:
            return False
        if not is_bottom_of_kink(objective, point, self.sizes(point), small, small):
            return False
        # A crease may still slope gently along its length, and BFGS can follow one.
        enough = point.loss - max(tolerance.gain, 1e-6) * abs(point.loss) - 1e-9 * self.fall(point)
        onward = islice(BFGS().path(objective, point), 20 + 5 * objective.size)
        return all(later.loss >= enough for later in onward)

    def runs_away(self, point: Point, *directions: np.ndarray) -> bool:
        """Whether the loss levels off for ever, as exp(-x) does: ahead along one of `directions`,
        or along the way that the descent has come."""
        for direction in (*directions, point.w - self.start_w):
            along = self._line(point, direction)
            if along is None or not along(1.0).slope @ direction < 0:
                continue
            low, high = point.loss - 1e-6 * self.fall(point), point.loss + point.rounding
            if all(low <= along(far).loss <= high for far in (1.0, 5.0, 30.0, 1e4)):
                # Level all the way back too, it would be a parameter with no effect.
                lead = np.abs(direction / self.sizes(point)).argmax()
                way_back = abs(point.w - self.start_w)[lead] / self.sizes(point)[lead]
                if not along(-way_back).loss <= high + 1e-9 * self.size_of_loss(point):
                    self.has_run_away = True
                    return True
        return False

    def is_saddle(self, point: Point) -> bool:
        """Whether the loss plainly curves downward in some direction, as it does at a maximum."""
        if point.hessian is None and self.objective.size * self.objective.numbers > 1_000_000:
            bends = np.linalg.eigvalsh(_krylov(self.objective, point, 0 * point.w, 8)[1])
            if bends[0] > 0.01 * bends[-1]:
                return False  # a few products find the extreme curvatures, and neither is in doubt
        parabola = self.parabola(point)
        return parabola.curvatures[0] < -0.01 * parabola.largest and bool(self.way_down(point))

    def way_down(self, point: Point) -> Point | None:
        """A lower point, looked for along the directions where the parabola promises nothing."""
        parabola = self.parabola(point)
        unsure = parabola.flat | (parabola.curvatures < 0)
        candidates = parabola.directions[:, unsure]
        directions = [*candidates.T[:3]]
        if len(directions) > 1:
            mixed = np.random.default_rng(0).normal(size=unsure.sum())
            directions += [candidates @ parabola.slopes[unsure], candidates @ mixed]
        best = point
        for direction in directions:
            if along := self._line(point, direction):
                for trial in map(along, (*PROBES, *np.negative(PROBES))):
                    best = trial if trial.loss < best.loss else best
        # Just past the parabola's bottom, a loss such as x³ goes on falling.
        if (along := self._line(point, parabola.step)) and (trial := along(1e-3)).loss < best.loss:
            best = trial
        worthwhile = max(self.tolerance.gain, ROUNDED.gain) * abs(point.loss)
        worthwhile += 1e-20 * self.fall(point)
        if not point.loss - best.loss > worthwhile:
            return None
        self.lowest_seen = best.loss
        return best

    def _line(self, point: Point, direction: np.ndarray) -> Callable[[float], Point] | None:
        """Points along `direction`. A length of 1 changes some parameter by its own size."""
        if not 0 < (reach := np.abs(direction / self.sizes(point)).max()) < np.inf:
            return None
        unit = (direction / reach).astype(point.w.dtype)
        return lambda length: self.objective.at(point.w + float(length) * unit)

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
                basis, hessian = _krylov(objective, point, point.slope, 130)
                known = Quadratic(point, hessian, np.ones(objective.size), None, basis)
            self._parabola, self._slope = known, point.slope
        return known


def _krylov(
    objective: Objective, point: Point, v: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos's method: a basis for v, Hv, H²v..., and H within it. A zero `v` means a random one.

    If `v` is the gradient, Newton's step lies in that basis.
    """
    free = True if objective.l1 is None else (point.w != 0) | (point.slope != 0)
    room = max(10, 5_000_000 // objective.size)
    most = min(most, room, int(np.broadcast_to(free, objective.size).sum()))
    basis = np.zeros((max(most, 1), objective.size), point.w.dtype)
    hessian = np.zeros((len(basis), len(basis)), point.w.dtype)
    rng = np.random.default_rng(0)
    for k in range(most):
        if k == most * 3 // 4 and k > 8:
            v = 0 * v  # gradients share any symmetry of the start, and the way down may break it
        for candidate in (v, rng.normal(size=objective.size) * free):  # if v has nothing new
            v = candidate - basis.T @ (basis @ candidate)
            v -= basis.T @ (basis @ v)  # twice, to remove the rounding of the first time
            if np.linalg.norm(v) > 1e4 * np.finfo(basis.dtype).eps * np.linalg.norm(candidate):
                break
        basis[k] = v / np.linalg.norm(v)
        v = objective.hvp(point.w, basis[k]) * free
        hessian[k] = hessian[:, k] = basis @ v
    return basis, hessian
