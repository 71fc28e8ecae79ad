"""Choosing how far to go in a downhill direction."""

import math

import numpy as np

from .problem import Point, Problem


def line_search(problem: Problem, start: Point, direction: np.ndarray) -> Point | None:
    """A point where the loss has fallen and the slope has eased (Wolfe's conditions), or None."""
    signs = None
    if problem.l1 is not None:  # no penalised weight may pass through zero in one step
        signs = np.sign(np.where(start.w == 0, -start.slope, start.w))
        penalised = problem.l1 > 0
        direction = np.where(penalised & (start.w == 0) & (direction * signs <= 0), 0, direction)
    first_slope = float(start.slope.dot(direction))
    if not first_slope < 0:
        return None

    t, too_short, too_long, best = 1.0, 0.0, math.inf, None
    for _ in range(60):
        w = start.w + (direction if t == 1 else t * direction)
        if signs is None:
            trial = problem.at(w)
            slope = float(trial.grad.dot(direction))
        else:
            stopped = penalised & (w * signs <= 0)
            trial = problem.at(np.where(stopped, 0, w))
            slope = float(np.where(stopped, 0, trial.slope).dot(direction))
        rise = trial.loss - start.loss

        if rise < 1e-4 * t * first_slope:
            if slope >= 0.9 * first_slope:
                return trial
            too_short, best = t, trial
        elif abs(rise) <= start.rounding:  # the loss can show no progress, but the gradient can
            if trial.slope_norm < 0.9 * start.slope_norm:
                return trial
            if too_long < math.inf or slope > 0.9 * first_slope:
                break
            too_short = t
        else:
            too_long = t

        if too_long == math.inf:
            t *= 4
        elif too_short or not math.isfinite(rise):
            t = too_short + (too_long - too_short) / (2 if too_short else 10)
        else:  # the bottom of the parabola through what we know
            t *= min(max(-first_slope * t / (2 * (rise - first_slope * t)), 0.01), 0.5)
    return best
