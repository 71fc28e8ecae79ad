"""What a right function, engine or optimizer does in every case that Hypothesis can draw."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from ..checks import check_gradient, gradcheck
from ..checks.point import Point
from ..options import check_count
from ..tensor.tensor import Tensor
from ..training.minimize import minimize
from .strategies import Arrays, Bowl, Graph, bowls, graphs, points

STEPS = 30  # enough for momentum to carry a descent past the bottom and back


def check_function(
    f: Callable[..., Any],
    *examples: Any,
    gradient: Callable[..., Any] | None = None,
    order: int = 1,
    bounds: tuple[float, float] = (-3, 3),
) -> None:
    """`tg.gradcheck` at many points that are shaped like `examples` and lie within `bounds`.

    With `gradient`, it is `tg.check_gradient` instead, and only the first argument varies.

    >>> tg.testing.check_function(np.log, np.ones(2), order=2, bounds=(0.001, 1000))
    """
    check_count("order", order)
    if gradient is not None and order != 1:
        raise ValueError("a hand-derived gradient is a first derivative: leave order at 1")
    if np.shape(bounds) != (2,) or not -np.inf < bounds[0] < bounds[1] < np.inf:
        raise ValueError(f"bounds must be two finite numbers, the lower first, not {bounds!r}")
    example = Point(examples, None if gradient is None else 0)

    def check(arrays: Arrays) -> bool:
        args = example.arguments([array[()] for array in arrays])
        try:
            if gradient is None:
                return gradcheck(f, *args, order=order)
            return bool(np.isfinite(f(*args)).all()) and _is_right(f, gradient, *args)
        except AssertionError as error:
            raise AssertionError(f"at {', '.join(map(_short, arrays))}:\n{error}") from None

    if not _for_all(points(*[array.shape for array in example.arrays], bounds=bounds), check):
        raise ValueError(
            f"no point within bounds={bounds} could be checked: the function was NaN, infinite or "
            "hidden by rounding at each. Pass bounds that lie inside its domain"
        )


def check_engine(grad: Callable[[Callable[[Any], Any], float], Any]) -> None:
    """Check your own `grad(f, x)`, which gives the slope of `f` at the number `x`.

    Each `f` is a random expression of `+ - * /`, `.exp()` and `.log()`, with no constants.

    >>> tg.testing.check_engine(lambda f, x: tg.grad(f)(x))
    """

    def check(case: tuple[Graph, Arrays, Arrays]) -> bool:
        f, x = case[0], float(case[1][0])
        try:
            return _is_right(lambda x: f(Tensor(x)), lambda x: grad(f, float(x)), x)
        except Exception as error:  # a missing op is a failure too, and worth shrinking
            kind = "" if isinstance(error, AssertionError) else f"{type(error).__name__}: "
            raise AssertionError(f"at x = {x:.6g}, for{f!r}{kind}{error}") from error

    _for_all(graphs(()), check, examples=200)


def check_optimizer(optimizer: Any) -> None:
    """Check that on random bowls a recipe descends, stays at the bottom, and repeats itself.

    No curvature is above 1, so plain gradient descent passes with any rate up to 1.

    >>> tg.testing.check_optimizer(tg.optim.SGD(lr=0.5, momentum=0.5))
    """

    def end(bowl: Bowl, start: np.ndarray) -> np.ndarray:
        run = minimize(bowl, start, optimizer=optimizer, max_steps=STEPS, gtol=0, backend="eager")
        return run.params * np.nan if run.status == "diverged" else run.params

    def check(case: tuple[Bowl, np.ndarray]) -> bool:
        bowl, start = case
        if getattr(optimizer, "weight_decay", 0):  # it pulls towards 0, so put the bottom there
            bowl, start = Bowl(bowl.curvature, 0 * start), start - bowl.bottom
        first, second, rest = end(bowl, start), end(bowl, start), end(bowl, bowl.bottom)
        if not bowl(first) < bowl(start):
            failure = f"does not descend: the loss went from {bowl(start):.6g} to {bowl(first):.6g}"
        elif not np.array_equal(first, second):
            failure = f"does not repeat itself: it ended at {_short(first)}, then {_short(second)}"
        elif not np.allclose(rest, bowl.bottom, rtol=0, atol=1e-9):
            failure = f"does not stay at the bottom: started there, it ended at {_short(rest)}"
        else:
            return True
        raise AssertionError(
            f"the optimizer {failure}. The bowl has curvature {_short(bowl.curvature)} and its "
            f"bottom at {_short(bowl.bottom)}, and descents take {STEPS} steps from {_short(start)}"
        )

    _for_all(bowls(), check, examples=25)


def _is_right(cost: Callable[..., Any], gradient: Callable[..., Any], *args: Any) -> bool:
    """Raise if the gradient is wrong, and return False if that could not be told."""
    report = check_gradient(cost, gradient, *args)
    if report.is_conclusive and not report:
        raise AssertionError(str(report))
    return report.is_conclusive


def _for_all(
    cases: st.SearchStrategy[Any], check: Callable[[Any], bool], examples: int = 100
) -> bool:
    """Run `check` on the same cases every time, and return whether it could judge any."""
    judged = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(cases)
    def run(case: Any) -> None:
        with warnings.catch_warnings(action="ignore"):  # some points are outside the domain
            judged.append(check(case))

    run()
    return any(judged)


def _short(array: np.ndarray) -> str:
    return np.array2string(array, precision=6, separator=", ", threshold=30)
