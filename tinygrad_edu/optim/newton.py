"""Newton's method: go to where the touching parabola is level."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from ..options import check_flag
from .lbfgs import AllSteps
from .problem import Point, Problem, SecondOrder
from .quadratic import Quadratic, natural_scale


@dataclass(kw_only=True, eq=False)
class Newton(SecondOrder):
    """w ← w − H⁻¹g, with the Hessian H from `tg.hessian`.

    `damped=False` is that textbook step, which can leap far away or climb to a maximum. The
    default goes only as far as the parabola has been found to hold, and only downhill.
    With `reuse`, cheaper BFGS steps go on from each Hessian for as long as they close in fast.

    >>> tg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=tg.optim.Newton()).steps
    1
    """

    damped: bool = True
    reuse: bool = False

    def __post_init__(self) -> None:
        check_flag("damped", self.damped)
        check_flag("reuse", self.reuse)

    def path(self, problem: Problem, point: Point) -> Iterator[Point]:
        if not self.damped:
            return _textbook(problem, point)
        return _trust_region(problem, point, self.reuse and problem.l1 is None)


def is_textbook_newton(optimizer: object) -> bool:
    """The one second-order method with no safeguard: it may climb, and cannot handle `l1`."""
    return isinstance(optimizer, Newton) and not optimizer.damped


def _is_negligible(step: np.ndarray, point: Point) -> bool:
    return bool((np.abs(step) <= 1e-11 * np.abs(point.w)).all())


def _textbook(problem: Problem, point: Point) -> Iterator[Point]:
    while True:
        hessian = problem.hessian(point)
        scale = natural_scale(hessian)
        scale[scale == 0] = 1
        # Least squares, because the Hessian is singular when two parameters do the same job.
        step = np.linalg.lstsq(hessian / scale / scale[:, None], point.grad / scale)[0] / scale
        if _is_negligible(step, point):
            return
        point = problem.at(point.w - step)
        yield point


def _trust_region(problem: Problem, point: Point, reuse: bool) -> Iterator[Point]:
    """Step only as far as `radius`, which grows while the parabola keeps its promises."""
    ruler, radius = Ruler(point, problem.hessian(point)), np.inf
    kinks = 0
    while kinks < 10:  # across kinks, a parabola can only crawl
        hessian = problem.hessian(point)
        bowl = Quadratic(point, hessian, natural_scale(hessian), problem.l1)
        if (is_bowl := bowl.is_bowl) and _is_negligible(bowl.step, point):
            return
        scale = ruler.scale(point, hessian)
        if radius == np.inf and not is_bowl:
            radius = 0.1 * (bowl.has_scale.sum() or 1) ** 0.5  # a tenth of each parameter

        ruled = None  # the same parabola in the ruler's units, made once if a step must be cut
        for _ in range(60):
            parabola, step = bowl, bowl.step
            length = float(np.linalg.norm(scale * step))
            if problem.l1 is not None:
                step = step * min(1, radius / (length or radius))
            elif not is_bowl or length > radius:
                parabola = ruled = ruled or Quadratic(point, hessian, scale)
                step = parabola.step_within(radius)
            length, promised = float(np.linalg.norm(scale * step)), parabola.gain_of(step)
            trial = problem.at(point.w + step)
            if not promised > point.rounding:
                # The loss can no longer show progress, but the gradient still can.
                is_level = trial.loss <= point.loss + 100 * point.rounding
                if is_level and trial.slope_norm < point.slope_norm / 2:
                    break
                return
            kept = (point.loss - trial.loss) / promised
            if not kept > 0.25:
                radius = length / 4
            elif kept > 0.75:
                radius = 2 * length
            if kept > 1e-4:
                break
        else:
            return
        yield trial
        if reuse and bowl.is_plain_bowl:
            trial = yield from _follow_up(problem, bowl, trial)
        # On a short, smooth step, the mean curvature accounts for how the gradient changed.
        change = (trial.grad - point.grad) / scale
        explained = (hessian + problem.hessian(trial)) @ (trial.w - point.w) / 2 / scale
        kinks += length < 0.1 and np.linalg.norm(change - explained) > np.linalg.norm(change) / 2
        point = trial


def _follow_up(problem: Problem, bowl: Quadratic, point: Point) -> Generator[Point, None, Point]:
    """BFGS from the Hessian of `bowl`, while each step promises under a quarter of the last."""
    memory = AllSteps(np.linalg.inv(bowl.matrix) / bowl.scale / bowl.scale[:, None])
    before, promised = bowl.point, bowl.gain
    while True:
        s, y = point.w - before.w, point.grad - before.grad
        if not s.dot(y) > 0:  # the loss did not curve upward along the last step
            break
        memory.learn(s, y, s.dot(y))
        step = -memory.inverse_hessian_times(point.slope)
        most, promised = promised / 4, -step.dot(point.slope) / 2
        if not 0 < promised < most or _is_negligible(step, point):
            break
        trial = problem.at(point.w + step)
        if not trial.loss <= point.loss - promised / 4 + point.rounding:
            break
        before, point = point, trial
        yield point
    return point


class Ruler:
    """Measures a step against the size of each parameter, so that units do not matter."""

    def __init__(self, start: Point, hessian: np.ndarray) -> None:
        self.sharpest = natural_scale(hessian)
        # A parameter that starts at zero has no size yet: give it the length of a Newton step.
        guess = _over(float(np.linalg.norm(_over(start.slope, self.sharpest))), self.sharpest)
        self.least = np.where(start.w != 0, np.abs(start.w), np.where(guess > 0, guess, 1))

    def scale(self, point: Point, hessian: np.ndarray) -> np.ndarray:
        self.sharpest = np.maximum(self.sharpest, natural_scale(hessian))
        sizes = np.maximum(self.least, np.abs(point.w))
        # One that is tiny by chance must still be able to move.
        floor = _over(1e-4 * (sizes * self.sharpest).max(), self.sharpest)
        return 1 / np.maximum(sizes, np.minimum(floor, max(sizes.max(), 1)))


def _over(a: float | np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / np.where(b > 0, b, np.inf)
