"""`tg.gradcheck`: the engine's derivative rules, and yours, against finite differences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..errors import warn
from ..ops.arrays import with_dot
from ..tensor.mode import switched
from ..tensor.tensor import Tensor
from ..transforms.call import Argnums
from ..transforms.derivatives import grad
from ..trees import flatten
from .comparison import Comparison
from .differences import NEGLIGIBLE
from .point import Point, plain

Function = Callable[[Any], Any]  # from one vector of all the arguments to one of all the outputs


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    argnums: Argnums | None = None,
    order: int = 1,
    eps: float | None = None,
    rtol: float = 1e-5,
    atol: float = 0.0,
) -> bool:
    """Compare the derivatives of `f`, up to `order`, with finite differences in float64.

    Returns True, or raises an AssertionError that names the worst element. Where rounding or a
    kink hides a slope it warns, and if that leaves an argument unchecked it returns False.

    argnums: the arguments to check. None is all, except arrays of integers or booleans beside
        some float, which are taken for labels.
    eps: one step to use for every difference. None finds the best for each.
    rtol, atol: the relative and absolute differences to allow, beyond the measurement's own error.

    >>> tg.gradcheck(lambda a, b: np.sin(a) * b, np.array([1.0, 2.0]), 3.0, order=2)
    True
    """
    if order < 1 or not (eps is None or eps > 0) or not (rtol >= 0 and atol >= 0):
        raise ValueError("gradcheck needs order >= 1, eps > 0, rtol >= 0 and atol >= 0")
    if not callable(f):
        raise TypeError("gradcheck needs a function and then its arguments: tg.gradcheck(f, x)")
    if eps:  # one step cannot tell its own truncation error, so allow for a little
        atol = max(atol, NEGLIGIBLE)
    point = Point(args, argnums)

    def on_vectors(x: Any) -> Any:
        outputs = flatten(f(*map(with_dot, point.arguments(point.split(x)))))[0]
        if any(output is None for output in outputs):
            raise TypeError("the function returned None: return the numbers to differentiate")
        return np.concatenate([np.ravel(output) for output in outputs])

    function: Function = on_vectors
    random, is_checked, doubt = np.random.default_rng(0), True, ""
    for level in range(1, order + 1):
        values = partial(_values, function)
        sizes = np.maximum(abs(values(point.x)), 1)
        if not np.isfinite(sizes).all():
            is_checked, doubt = False, ": the function is NaN or infinite at this point"
            break
        # The rules receive these weights as `g`. Large outputs get small ones, to hide no others.
        weights = random.uniform(-1, 1, sizes.size)
        weights = (weights + np.copysign(0.5, weights)) * sizes.min(initial=np.inf) / sizes
        # Right rules give the same claim twice, since each is linear in g, whatever its sign.
        claims = [plain(_derivative(function, k * weights)(point.x)) / k for k in (1, -4)]
        # Above the first order we difference rules, which subtract numbers near 1, as in p - y.
        inner_size = 0.0 if level == 1 else 1.0
        for claimed in claims[: 1 if np.array_equal(*claims) else 2]:
            found = Comparison(values, point, weights, claimed, rtol, atol, eps, 1.0, inner_size)
            if found.wrong.any():
                raise AssertionError(_complaint(found, function, level))
            if found.hidden.any():
                doubt = (
                    f" if the derivative of order {level} is right at "
                    f"{point.place(found.hidden.argmax())}: rounding or a kink hides the slope "
                    "there. Check at another point"
                )
            is_checked &= not found.is_blind
        function = _derivative(function, weights)
        atol = max(atol, 1e-10)  # a higher derivative that should be 0 is seldom exactly so
    if doubt:
        warn(f"gradcheck cannot tell{doubt}", RuntimeWarning)
    return is_checked


def _values(function: Function, x: np.ndarray) -> np.ndarray:
    with switched(differentiating=True):  # so that it runs as it does under tg.grad
        return plain(function(Tensor(x))).astype(float)


def _derivative(function: Function, weights: np.ndarray) -> Function:
    return grad(lambda x: (function(x) * weights).sum())


def _complaint(found: Comparison, function: Function, level: int) -> str:
    """The worst element, with the unweighted slopes that the reader can work out, if they fail."""
    ones, point = np.ones_like(found.weights), found.point
    unweighted = replace(found, weights=ones, claimed=plain(_derivative(function, ones)(point.x)))
    if unweighted.wrong.any():
        found, advice = unweighted, "Check the rules"
        context = "for the sum of the outputs, " if ones.size > 1 else ""
    else:
        context = "with random weights on the outputs, "
        advice = "They agree when every weight is 1, so a rule forgets or misuses its g"
    with np.errstate(all="ignore"):
        gaps = abs(found.claimed - found.measured) / (abs(found.measured) + found.error)
    worst = np.where(found.wrong, gaps, -1).argmax()
    return (
        f"derivative of order {level} is wrong at {point.place(worst)}: {context}the rules give "
        f"{found.claimed[worst]:.7g}, but finite differences give {found.measured[worst]:.7g}. "
        f"{advice}"
    )
