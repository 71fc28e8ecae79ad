"""Finite differences: the judge of every derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops
from .arrays import as_numbers
from .tensor import Tensor
from .transforms import grad, jacobian
from .trees import flatten, leaf_paths


def gradcheck(
    f: Callable[..., Any],
    *args: Any,
    order: int = 1,
    eps: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
) -> bool:
    """Compare the derivatives of `f`, up to `order`, with central differences in float64.

    Every argument is checked, integers too: close over labels and indices. Returns True, or raises
    an AssertionError that names the worst element. Choose a point away from kinks.

    >>> tg.gradcheck(lambda a, b: np.sin(a) * b, np.array([1.0, 2.0]), 3.0, order=2)
    True
    """
    if order < 1 or not eps > 0 or not (rtol >= 0 and atol >= 0):
        raise ValueError("gradcheck needs order >= 1, eps > 0, rtol >= 0 and atol >= 0")
    leaves, rebuild = flatten(args)
    point = [
        np.array(as_numbers(x.numpy() if isinstance(x, Tensor) else x), np.float64) for x in leaves
    ]
    if not point:
        raise ValueError("gradcheck needs a point to check at: tg.gradcheck(f, x)")
    names = [f"argument {p[0]}" + "".join(f"[{k!r}]" for k in p[1:]) for p in leaf_paths(args)]

    function = _as_vector(lambda leaves: f(*rebuild(leaves)))
    for level in range(1, order + 1):
        worst, complaint = 1.0, None
        for leaf, exact in enumerate(jacobian(function)(point)):
            exact = exact.numpy() if isinstance(exact, Tensor) else exact
            for index in np.ndindex(point[leaf].shape):
                ours, measured = exact[:, *index], _difference(function, point, leaf, index, eps)
                gap = np.abs(ours - measured)
                with np.errstate(all="ignore"):
                    excess = np.where(gap == 0, 0, gap / (atol + rtol * np.abs(measured)))
                excess = np.where(np.isnan(excess), np.inf, excess)
                if excess.size and excess.max() > worst:
                    worst, output = excess.max(), excess.argmax()
                    place = f"{names[leaf]}, element {index}" if index else names[leaf]
                    complaint = (
                        f"derivative of order {level} is wrong at {place}, "
                        f"output {output}: the rules give {ours[output]:.10g}, but finite "
                        f"differences give {measured[output]:.10g}"
                    )
        if complaint:
            raise AssertionError(f"{complaint}. Check the rules, or move away from a kink")
        function = _next_order(function)
    return True


def _as_vector(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda point: ops.concatenate([ops.ravel(y) for y in flatten(function(point))[0]])


def _next_order(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The gradient of a weighted sum of the outputs. Uneven weights keep errors from cancelling."""

    def weighted(point: Any) -> Any:
        outputs = function(point)
        return (outputs * np.random.default_rng(0).uniform(0.5, 1.5, outputs.size)).sum()

    return _as_vector(grad(weighted))


def _difference(function: Any, point: list[Any], leaf: int, index: Any, eps: float) -> np.ndarray:
    """(f(x + h) - f(x - h)) / 2h for one element of the input."""
    here = point[leaf][index]
    step = max(eps, abs(here) * eps / 1000)  # a fixed step would be lost in a large number
    sides = []
    for moved in (here + step, here - step):
        values = [x.copy() for x in point]
        values[leaf][index] = moved
        result = function([Tensor(x) for x in values])
        sides.append(np.array(result.numpy() if isinstance(result, Tensor) else result, float))
    return (sides[0] - sides[1]) / ((here + step) - (here - step))
