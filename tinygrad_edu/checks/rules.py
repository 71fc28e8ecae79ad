"""`tg.gradcheck`: the engine's derivative rules, and yours, against finite differences."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import warn
from ..ops.arrays import with_dot
from ..tensor.mode import switched
from ..tensor.tensor import Tensor
from ..transforms.derivatives import grad
from ..trees import flatten
from .comparison import Comparison
from .differences import NEGLIGIBLE
from .point import Argnums, Point, join

Function = Callable[[list[Any]], list[Any]]  # from the chosen arrays to the outputs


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
    is_checked, doubt = check_rules(f, Point(args, argnums), order, rtol, atol, eps)
    if doubt:
        warn(doubt, RuntimeWarning)
    return is_checked


def check_rules(
    f: Callable[..., Any],
    point: Point,
    order: int,
    rtol: float = 1e-5,
    atol: float = 0.0,
    eps: float | None = None,
) -> tuple[bool, str]:
    """Raise if a derivative is wrong. Return whether all could be seen, and any doubt, in words."""
    function: Function = lambda arrays: flatten(f(*map(with_dot, point.arguments(arrays))))[0]
    random, is_checked, doubt = np.random.default_rng(0), True, ""
    for level in range(1, order + 1):
        values = _on_vectors(function, point)
        outputs = values(point.x.copy())
        if not np.isfinite(outputs).all():
            return False, "gradcheck cannot tell: the function is NaN or infinite at this point"
        # The rules receive these weights as `g`. Large outputs get small ones, to hide no others.
        sizes = np.maximum(abs(outputs), 1)
        weights = random.uniform(-1, 1, outputs.size)
        weights = (weights + np.copysign(0.5, weights)) * sizes.min(initial=np.inf) / sizes
        rtols = np.full(point.x.size, rtol)
        claims = [_gradient(function, point, k * weights) / k for k in (1, -4)]
        # Right rules give the same claim twice, since each is linear in g, whatever its sign.
        for claimed in claims[: 1 if np.array_equal(claims[0], claims[1]) else 2]:
            found = Comparison(values, point, outputs, weights, claimed, rtols, atol, eps)
            if level > 1 and found.wrong(rtol).any():
                # We are differencing rules, which subtract numbers near 1, as in p - y. The size
                # of their result does not show the rounding that this leaves.
                found = replace(found, inner_size=1.0)
            if found.wrong(rtol).any():
                raise AssertionError(_complaint(found, function, level))
            if (hidden := found.hidden()).any():
                doubt = (
                    f"gradcheck cannot tell if the derivative of order {level} is right at "
                    f"{point.place(hidden.argmax())}: rounding or a kink hides the slope there. "
                    "Check at another point"
                )
                is_checked &= not found.is_blind()
        function = _derivative(function, weights)
        atol = max(atol, 1e-10)  # a higher derivative that should be 0 is seldom exactly so
    return is_checked, doubt


def _on_vectors(function: Function, point: Point) -> Callable[[np.ndarray], np.ndarray]:
    def values(x: np.ndarray) -> np.ndarray:
        with switched(differentiating=True):  # so that f runs as it does under tg.grad
            outputs = function([Tensor(array) for array in point.split(x)])
        if any(output is None for output in outputs):
            raise TypeError("the function returned None: return the numbers to differentiate")
        return join(outputs)

    return values


def _derivative(function: Function, weights: np.ndarray) -> Function:
    """The gradient of the weighted sum of the outputs."""

    def weighted_sum(arrays: list[Any]) -> Any:
        total, start = 0.0, 0
        for output in function(arrays):
            shape = np.shape(output)
            stop = start + np.size(output)
            total, start = total + (output * weights[start:stop].reshape(shape)).sum(), stop
        return total

    return grad(weighted_sum)


def _gradient(function: Function, point: Point, weights: np.ndarray) -> np.ndarray:
    return join(_derivative(function, weights)(point.arrays))


def _complaint(found: Comparison, function: Function, level: int) -> str:
    """The worst element, with the unweighted slopes that the reader can work out, if they fail."""
    ones, point = np.ones(found.outputs.size), found.point
    unweighted = replace(found, weights=ones, claimed=_gradient(function, point, ones))
    if unweighted.wrong(found.rtol).any():
        found, advice = unweighted, "Check the rules"
        context = "for the sum of the outputs, " if ones.size > 1 else ""
    else:
        context = "with random weights on the outputs, "
        advice = "They agree when every weight is 1, so a rule forgets or misuses its g"
    with np.errstate(all="ignore"):
        gaps = abs(found.claimed - found.measured) / (abs(found.measured) + found.error)
    worst = np.where(found.wrong(found.rtol), gaps, -1).argmax()
    return (
        f"derivative of order {level} is wrong at {point.place(worst)}: {context}the rules give "
        f"{found.claimed[worst]:.7g}, but finite differences give {found.measured[worst]:.7g}. "
        f"{advice}"
    )
