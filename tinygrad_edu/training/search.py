"""Second-order descent: which method to use, and what to try when it can go no further."""

from collections.abc import Iterator, Sequence

from ..optim.lbfgs import BFGS, LBFGS
from ..optim.newton import Newton, is_textbook_newton
from ..optim.problem import Point, SecondOrder
from .descent import Progress
from .judge import Judge
from .objective import Objective


def default_methods(objective: Objective) -> list[SecondOrder]:
    """Newton while a Hessian is cheap, since units do not slow it. BFGS takes over at a kink."""
    if objective.size <= 50 and objective.size * objective.numbers <= 20_000_000:
        return [Newton(), BFGS()]
    return [LBFGS(), *fallbacks(objective)]


def fallbacks(objective: Objective) -> list[SecondOrder]:
    return [Newton(), BFGS()] if objective.size <= 500 else []


def search(
    objective: Objective, methods: Sequence[SecondOrder], judge: Judge, point: Point
) -> Iterator[Progress]:
    """The methods in turn, for as long as any of them gets somewhere."""
    steps = 0
    while True:
        before = point
        for method in methods:
            for point in method.path(objective, point):  # noqa: B020 (the path goes on from here)
                steps += 1
                yield steps, point.w, point
                if judge.lowest_seen < point.loss:
                    break
            if is_textbook_newton(method) or judge.is_minimum(point, at_end=True):
                return
            if judge.lowest_seen < point.loss:
                break
        if lower := judge.way_down(point):  # off a saddle or a plateau
            point, steps = lower, steps + 1
            yield steps, point.w, point
        if not before.loss - point.loss > 1e4 * point.rounding:
            return
