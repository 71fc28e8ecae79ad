"""`tg.check_gradient`: marking a gradient that was derived by hand."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import length_hint
from typing import Any

import numpy as np

from ..transforms.call import Argnums
from ..trees import flatten
from .comparison import Comparison
from .mistakes import RTOL, explain_mistake
from .point import Point, join, plain


@dataclass(frozen=True, repr=False)
class Report:
    """What `tg.check_gradient` found. It is true if the gradient is right, and prints its finding.

    `mistake` is None, "sign", "factor", "transposed", "shape", "penalty", "elements" or "other".
    `is_conclusive` is False if rounding or a kink hid the slope; `mistake` is then "other".
    """

    mistake: str | None
    finding: str
    is_conclusive: bool = True

    def __bool__(self) -> bool:
        return self.mistake is None

    def __repr__(self) -> str:
        return self.finding


def check_gradient(
    cost: Callable[..., Any], gradient: Callable[..., Any] | None, *args: Any, argnums: Argnums = 0
) -> Report:
    """Mark `gradient(*args)` as the gradient of `cost(*args)`, and name the mistake if it is not.

    With `gradient=None`, `cost` returns both. Neither is given a Tensor, so any NumPy code will do.
    `argnums` says which arguments are the parameters.

    >>> tg.check_gradient(lambda w: np.sum(w**2), lambda w: -2 * w, np.array([1.0, 3.0])).mistake
    'sign'
    """
    if not callable(cost) or not (gradient is None or callable(gradient)):
        raise TypeError(
            "check_gradient takes two functions and then their arguments: write "
            "tg.check_gradient(cost, gradient, theta, X, y), not gradient(theta, X, y)"
        )
    point = Point(args, argnums)

    def arguments(x: np.ndarray) -> tuple[Any, ...]:
        arrays = [
            np.asmatrix(array) if type(point.leaves[i]) is np.matrix else array[()]  # keep its `*`
            for i, array in zip(point.chosen, point.split(x))
        ]
        return point.arguments(arrays)

    def values(x: np.ndarray) -> np.ndarray:
        return _cost_from(cost(*arguments(x)), has_gradient=gradient is None)

    value = values(point.x.copy())
    if not np.isfinite(value[0]):
        raise ValueError(
            f"the cost is {value[0]} at this point, so it has no slope. If an exp overflows or a "
            "log gets 0, check with smaller parameters, or standardise the columns"
        )
    start = arguments(point.x.copy())
    answer = gradient(*start) if gradient else cost(*start)[1]
    params = start[argnums] if isinstance(argnums, int) else [start[i] for i in np.ravel(argnums)]
    try:
        parts = _matched(answer, params)
    except LookupError as error:
        return Report("shape", f"Wrong shape: {error}.")
    for part, array, name in zip(parts, point.arrays, point.names):
        if part.shape != array.shape and not part.size == array.size == 1:
            return _wrong_shape(part.shape, array.shape, name)
    claimed = join(parts)
    if not np.allclose(values(point.x.copy()), value, rtol=1e-12, atol=0):
        raise ValueError(
            "the cost changed between two calls with the same arguments: fix its random seed, "
            "and let neither function write to the data"
        )

    # On raw data a penalty is a tiny part of the slope. Look closely enough to see a weak one.
    weak_penalty = 1e-6 * min(abs(point.x).max() or 1, 1)
    with np.errstate(all="ignore"):
        rtol = np.fmin(weak_penalty / abs(claimed), RTOL / 10)
    found = Comparison(values, point, np.ones(1), claimed, rtol, longest_step=300)
    data = [args[i] for i in np.delete(range(len(args)), argnums)]
    if named := explain_mistake(found, [m for m in map(length_hint, data) if m > 1]):
        return Report(*named)
    return _no_mistake(found)


def _cost_from(result: Any, has_gradient: bool) -> np.ndarray:
    if has_gradient:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("with gradient=None, the cost must return a pair: (cost, gradient)")
        result = result[0]
    if result is None or isinstance(result, tuple) or np.size(result) != 1:
        what = f"shape {result.shape}" if hasattr(result, "shape") else type(result).__name__
        raise TypeError(
            f"the cost must return one number, not {what}: return a sum or a mean, or pass "
            "gradient=None if it returns (cost, gradient)"
        )
    return join([result])


def _matched(answer: Any, params: Any) -> list[np.ndarray]:
    """The part of `answer` that belongs to each array of `params`."""
    if answer is None:
        raise TypeError("the gradient is None: does its function end with a return?")
    if isinstance(params, dict):
        if not isinstance(answer, dict) or answer.keys() != params.keys():
            raise LookupError(f"the gradient must be a dict with the keys {list(params)}")
        return [part for key in params for part in _matched(answer[key], params[key])]
    if isinstance(params, list | tuple):
        if isinstance(answer, dict) or length_hint(answer) != len(params):
            raise LookupError(f"the gradient must have {len(params)} parts, like the parameters")
        return [part for pair in zip(answer, params) for part in _matched(*pair)]
    leaves, rebuild = flatten(answer)
    try:
        return [np.array(rebuild(map(plain, leaves)), float)]
    except (TypeError, ValueError):
        raise LookupError(
            f"the gradient must be one array of shape {np.shape(params)}. If it is for several "
            "arguments, say which, as in argnums=(0, 1)"
        ) from None


def _wrong_shape(got: tuple[int, ...], wanted: tuple[int, ...], name: str) -> Report:
    shapes = f"your gradient has shape {got}, but {name} has shape {wanted}"
    if got == wanted[::-1]:
        return Report("transposed", f"Transposed: {shapes}. Remember that (A @ B).T is B.T @ A.T.")
    if np.prod(got) == np.prod(wanted):
        advice = "Reshape it, or an update may broadcast to the wrong shape."
    elif np.prod(got) > np.prod(wanted):
        advice = "Is a sum over the rows missing, or was a flat array subtracted from a column?"
    else:
        advice = "Is a slope left out, or does argnums name the wrong argument?"
    return Report("shape", f"Wrong shape: {shapes}. {advice}")


def _no_mistake(found: Comparison) -> Report:
    hidden = found.hidden
    doubt = "rounding or a kink hides the slope of {} of the {} elements. Check at another point."
    doubt = doubt.format(hidden.sum(), hidden.size)
    if found.is_blind:
        return Report("other", f"Cannot tell: {doubt}", is_conclusive=False)
    numbers = np.array2string(found.claimed, precision=6, threshold=6, edgeitems=2)
    lines = [f"Right: your gradient, {numbers}, agrees with the slope of the cost."]
    if hidden.any():
        lines.append(f"But {doubt}")
    elif not found.point.x.any() or not found.error.any():
        lines.append("Many mistakes vanish at zeros or at a minimum, so check elsewhere too.")
    return Report(None, "\n".join(lines))
