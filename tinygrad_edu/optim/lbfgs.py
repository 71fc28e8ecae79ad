"""Quasi-Newton methods: learn the curvature from how the gradient changed along each step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..options import check_count, check_number
from .line_search import line_search
from .problem import Point, Problem, SecondOrder


@dataclass(kw_only=True, eq=False)
class LBFGS(SecondOrder):
    """Limited-memory BFGS. With an L1 penalty it is Andrew and Gao's orthant-wise variant.

    It remembers `history_size` steps: by default 100, or as few as 10 if there are very many
    parameters. `lr` is the rate to try first; a line search chooses every step.

    >>> rosenbrock = lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2
    >>> tg.minimize(rosenbrock, np.zeros(2), optimizer=tg.optim.LBFGS()).params.round(5)
    array([1., 1.])
    """

    lr: float | None = None
    history_size: int | None = None

    def __post_init__(self) -> None:
        if self.lr is not None:
            check_number("lr", self.lr, positive=True)
        if self.history_size is not None:
            check_count("history_size", self.history_size)

    def memory(self, start: Point) -> Any:
        size = len(start.w)
        return RecentSteps(size, self.history_size or min(100, max(10, 200_000 // size)))

    def path(self, problem: Problem, point: Point) -> Iterator[Point]:
        memory, is_empty = self.memory(point), True
        while point.slope_norm > 0:
            if is_empty:  # without `lr`, try a step as long as the parameters
                rate = self.lr or (float(np.linalg.norm(point.w)) or 1) / point.slope_norm
                direction = -rate * point.slope
            else:
                direction = -memory.inverse_hessian_times(point.slope)
            is_negligible = not is_empty and (np.abs(direction) <= 1e-10 * np.abs(point.w)).all()
            if is_negligible or (found := line_search(problem, point, direction)) is None:
                return
            s, y = found.w - point.w, found.grad - point.grad
            if problem.l1 is not None:
                y[s == 0] = 0  # weights that are held at zero have no part in the curvature
            if (sy := s.dot(y)) > 0:
                memory.learn(s, y, sy)
                is_empty = False
            point = found
            yield point


class RecentSteps:
    """The latest steps `S` and changes of gradient `Y`, one to a row.

    Each loop of the usual two-loop recursion solves a system in R, the triangle of S·Yᵀ. Keeping
    R⁻¹ turns both into matrix products (Byrd, Nocedal and Schnabel's compact form).
    """

    def __init__(self, size: int, most: int) -> None:
        self.whole = np.empty((most, size)), np.empty((most, size)), np.empty(most)
        self.whole_inverse = np.zeros((most, most))
        self.count = 0

    def learn(self, s: np.ndarray, y: np.ndarray, sy: float) -> None:
        S, Y, products = self.whole
        new = self.count % len(S)  # once full, the newest takes the place of the oldest
        self.count = count = self.count + 1
        S[new], Y[new], products[new] = s, y, sy
        self.S, self.Y, self.products = S[:count], Y[:count], products[:count]
        self.R_inverse = inverse = self.whole_inverse[:count, :count]
        if count > len(S):
            inverse[new] = inverse[:, new] = 0
        inverse[:, new] = inverse @ self.S.dot(y) / -sy
        inverse[new, new] = 1 / sy
        self.gamma = sy / y.dot(y)

    def inverse_hessian_times(self, g: np.ndarray) -> np.ndarray:
        alpha = self.R_inverse @ self.S.dot(g)
        r = self.gamma * (g - alpha.dot(self.Y))
        beta = (self.products * alpha - self.Y.dot(r)) @ self.R_inverse
        return r + beta.dot(self.S)


class BFGS(LBFGS):
    """BFGS that forgets nothing. It can follow a kink, such as a hinge loss has, to its bottom."""

    def memory(self, start: Point) -> Any:
        # Each parameter may move as far as would, at its present slope, change the loss as much as
        # all of them do. That is generous, as it should be: the updates shrink H more than grow it.
        slopes = np.maximum(np.abs(start.slope), 1e-6 * start.slope_norm) + (not start.slope_norm)
        return AllSteps(np.diag((slopes @ np.abs(start.w) or slopes.max()) / slopes**2))

    def path(self, problem: Problem, point: Point) -> Iterator[Point]:
        # From exactly on a crease no gradient leads down, so begin a little way off it.
        nudge = 1e-2 * np.random.default_rng(0).normal(size=len(point.w))
        beside = problem.at((point.w * (1 + nudge)).astype(point.w.dtype))
        is_idle = (point.grad == 0) & (beside.grad == 0)
        beside, waited = problem.at(np.where(is_idle, point.w, beside.w)), 0
        for found in super().path(problem, beside if np.isfinite(beside.loss) else point):
            if found.loss < point.loss - point.rounding:
                point, waited = found, 0
                yield point
            elif (waited := waited + 1) > 100 + 20 * len(point.w):
                return


@dataclass
class AllSteps:
    H: np.ndarray  # the whole inverse Hessian

    def learn(self, s: np.ndarray, y: np.ndarray, sy: float) -> None:
        Hy = self.H.dot(y)
        half = np.outer(s, (1 + y.dot(Hy) / sy) / 2 * s - Hy) / sy
        self.H += half + half.T

    def inverse_hessian_times(self, g: np.ndarray) -> np.ndarray:
        return self.H.dot(g)
