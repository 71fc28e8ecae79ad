"""Measuring how sharply a loss curves, which is what limits the rate."""

import numpy as np

from ..optim.optimizer import Optimizer
from ..optim.problem import Point
from .objective import Objective


def sharpest_curvature(objective: Objective, point: Point, batch_size: int | None) -> float:
    """The Hessian's largest eigenvalue in size; for batches, the largest among a few of them."""
    rng = np.random.default_rng(0)
    samples, rounds = [None], min(objective.size, 12)
    if batch_size is not None:
        samples = list(rng.integers(len(objective.data[0]), size=(4, batch_size)))
        rounds = min(batch_size + 1, 3)
    sharpest = 0.0
    for rows in samples:
        v = rng.normal(size=objective.size)
        v /= np.linalg.norm(v)
        for _ in range(rounds + (rows is None) * 4):  # the power method
            v = objective.hvp(point.w, v, rows)
            if not (length := float(np.linalg.norm(v))):
                break
            v = v / length
        sharpest = max(sharpest, length)
    return sharpest


def measured_rate(
    objective: Objective, point: Point, optimizer: Optimizer, batch_size: int | None
) -> tuple[float, bool]:
    """A rate to start with, and whether the loss had any curvature to set it from."""
    curvature = sharpest_curvature(objective, point, batch_size)
    is_curved = curvature > 0
    if not is_curved:  # as for an absolute error: take a parabola whose bottom is a loss of zero
        curvature = point.slope_norm**2 / (abs(point.loss) or 1) or 1.0
    rate = optimizer.rate_for(curvature, float(np.abs(point.slope).max()) or curvature)
    if batch_size is not None:  # momentum adds up the noise of many batches
        rate *= 1 - getattr(optimizer, "momentum", 0)
    return rate, is_curved
