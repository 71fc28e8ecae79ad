"""Newton's method: go to where the touching parabola is level."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..options import check_flag
from .problem import EPSILON, Point, Problem, SecondOrder
from .quadratic import Quadratic, natural_scale


@dataclass(kw_only=True, eq=False)
class Newton(SecondOrder):
    """w ← w − H⁻¹g, with the Hessian H from `tg.hessian`.

    `damped=False` is that textbook step, which can leap far away or climb to a maximum. The
    default goes only as far as the parabola has been found to hold, and only downhill.

    >>> tg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=tg.optim.Newton()).steps
    1
    """

    damped: bool = True

    def __post_init__(self) -> None:
        check_flag("damped", self.damped)

    def path(self, problem: Problem, point: Point) -> Iterator[Point]:
        return _trust_region(problem, point) if self.damped else _textbook(problem, point)


def _textbook(problem: Problem, point: Point) -> Iterator[Point]:
    while True:
        hessian = problem.hessian(point)
        scale = natural_scale(hessian)
        scale[scale == 0] = 1
        # Least squares, because the Hessian is singular when two parameters do the same job.
        step = np.linalg.lstsq(hessian / scale / scale[:, None], point.grad / scale)[0] / scale
        if (np.abs(step) <= 100 * EPSILON * np.abs(point.w)).all():
            return
        point = problem.at(point.w - step)
        yield point


def _trust_region(problem: Problem, point: Point) -> Iterator[Point]:
    scale, radius = np.zeros_like(point.w), np.inf
    while True:
        hessian = problem.hessian(point)
        # A parameter keeps its largest scale, so that it cannot run away over a plateau.
        scale = np.maximum(scale, natural_scale(hessian))
        parabola = Quadratic(point, hessian, scale, problem.l1)
        if radius == np.inf and (parabola.flat.any() or parabola.curvatures[0] < 0):
            radius = parabola.length(point.w) or abs(point.loss) ** 0.5 or 1.0

        for _ in range(60):
            step = parabola.step_within(radius)
            promised = parabola.gain_of(step)
            trial = problem.at(point.w + step)
            if not promised > point.rounding:
                # The loss can no longer show progress, but the gradient still can.
                is_level = trial.loss <= point.loss + 100 * point.rounding
                if is_level and trial.slope_norm < point.slope_norm / 2:
                    break
                return
            kept = (point.loss - trial.loss) / promised
            if not kept > 0.25:
                radius = parabola.length(step) / 4
            elif kept > 0.75:
                radius = min(radius, 1e3 * parabola.length(step))
                radius = max(radius, 2 * parabola.length(step))
            if kept > 1e-4:
                break
        else:
            return
        point = trial
        yield point
