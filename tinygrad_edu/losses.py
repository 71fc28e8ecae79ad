"""Losses and penalties, each one a small graph of ops with no derivative of its own.

Every loss takes the prediction first and the target second, and returns the mean over rows.
`weights` gives each row a weight, and `reduce=False` returns the loss of each row instead.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from . import ops
from .core import Array
from .errors import ShapeError
from .ops.arrays import arraylike, as_floats
from .ops.indexing import pick_op
from .ops.log_domain import mirror_op
from .ops.reductions import mean_square
from .tensor.guards import shared_labels
from .tensor.mode import current_mode
from .tensor.operators import Operators, Symbol
from .tensor.spellings import PROBABILITIES
from .tensor.tensor import Tensor, untracked
from .trees import flatten

__all__ = [
    *("mse", "half_mse", "mae", "huber"),
    *("binary_cross_entropy", "cross_entropy", "log_loss", "l1", "l2"),
]

# True while `minimize` evaluates a loss on one batch of the rows.
on_a_batch = ContextVar("on_a_batch", default=False)


def mse(prediction: Any, target: Any, weights: Any = None, *, reduce: bool = True) -> Any:
    """The mean squared error.

    >>> print(tg.losses.mse([1.0, 2.0], [1.0, 4.0]))
    2.0
    """
    error = _error(prediction, target)
    if weights is None and reduce and 0 not in error.shape:
        return mean_square(error)
    return average(error**2, weights, reduce)


def half_mse(prediction: Any, target: Any, weights: Any = None, *, reduce: bool = True) -> Any:
    """The lessons' cost J: half the mean squared error, so that its gradient has no factor 2.

    >>> print(tg.losses.half_mse([1.0, 2.0], [1.0, 4.0]))
    1.0
    """
    return mse(prediction, target, weights, reduce=reduce) / 2


def mae(prediction: Any, target: Any, weights: Any = None, *, reduce: bool = True) -> Any:
    """The mean absolute error.

    >>> print(tg.losses.mae([1.0, 2.0], [1.0, 4.0]))
    1.0
    """
    return average(abs(_error(prediction, target)), weights, reduce)


def huber(
    prediction: Any, target: Any, weights: Any = None, *, delta: float = 1.0, reduce: bool = True
) -> Any:
    """Half the squared error up to `delta`, and a straight line beyond it.

    >>> print(tg.losses.huber([0.0], [3.0]))
    2.5
    """
    if not delta > 0:
        raise ValueError(f"delta is where the loss turns straight: pass more than 0, not {delta}")
    error = _error(prediction, target)
    size = abs(error)
    rows = ops.where(size <= delta, error**2 / 2, delta * (size - delta / 2))
    return average(rows, weights, reduce)


def binary_cross_entropy(
    logits: Any, labels: Any, weights: Any = None, *, reduce: bool = True
) -> Any:
    """The log-loss of two classes, from scores *before* the sigmoid. Labels are 0 or 1.

    >>> print(round(tg.losses.binary_cross_entropy([0.0], [1]), 4))
    0.6931
    """
    _check_logits(logits)
    logits, labels = _same_shape(logits, labels)
    # The loss is softplus(z) - y*z. Written so, its terms would cancel where y is 1 and z is large.
    # Mirroring those z, by softplus(z) = softplus(-z) + z, leaves nothing to cancel.
    if (signs := _signs(labels)) is not None:
        signs = untracked(signs) if type(logits) is Tensor else signs  # which spares a copy
        return average(ops.softplus(logits * signs), weights, reduce)
    _check(_between, labels, 0, 1, "labels", "for labels -1 and 1, pass labels > 0")
    mirrored = mirror_op(logits)
    rows = ops.softplus((1 - 2 * mirrored) * logits) + (mirrored - labels) * logits
    return average(rows, weights, reduce)


def cross_entropy(logits: Any, labels: Any, weights: Any = None, *, reduce: bool = True) -> Any:
    """The log-loss of several classes, from scores *before* the softmax, one column a class.

    Labels are class numbers 0, 1, 2..., or one-hot rows.

    >>> print(round(tg.losses.cross_entropy([[2.0, 1.0, 0.0]], [1]), 4))
    1.4076
    """
    _check_logits(logits)
    return -average(_of_true_class(ops.log_softmax(logits), labels), weights, reduce)


def log_loss(probabilities: Any, labels: Any, weights: Any = None, *, reduce: bool = True) -> Any:
    """The mean of -log(the probability given to the true class).

    Pass the probability of class 1 for each row, or one column for each class.

    >>> print(round(tg.losses.log_loss([0.9, 0.2], [1, 0]), 4))
    0.1643
    """
    _check_order(probabilities, labels)
    p, labels = as_floats(probabilities), arraylike(labels)
    _check(_between, p, 0, 1, "probabilities", "for raw scores use cross_entropy")
    with np.errstate(divide="ignore"):  # a probability of 0 is harmless for a class that is absent
        if p.ndim == 2 and p.shape[1] > 1:
            return average(-_of_true_class(p, labels, np.log), weights, reduce)
        p, labels = _same_shape(p, labels)
        _check(_between, labels, 0, 1, "labels", "for labels -1 and 1, pass labels > 0")
        rows = _times(labels, np.log(p)) + _times(1.0 - labels, np.log1p(-p))
    return average(-rows, weights, reduce)


def l1(weights: Any) -> Any:
    """Σ|w| over an array, or a list or dict of them. For exact zeros, use `minimize(l1=...)`.

    >>> print(tg.losses.l1([1.0, -2.0]))
    3.0
    """
    return sum(ops.sum(ops.abs(as_floats(w))) for w in flatten(weights)[0])


def l2(weights: Any) -> Any:
    """Σw² over an array, or a list or dict of them.

    >>> print(tg.losses.l2([1.0, -2.0]))
    5.0
    """
    return sum(ops.sum(ops.square(as_floats(w))) for w in flatten(weights)[0])


def average(rows: Any, weights: Any = None, reduce: bool = True) -> Any:
    """The mean of `rows`, weighted if there are `weights`."""
    if not reduce and weights is None:
        return rows
    if 0 in rows.shape:
        raise ValueError("there are no rows to average: pass at least one")
    if weights is None:
        return ops.mean_op(rows, None, False)
    _check_order(rows, weights)
    weights = _in_precision_of(rows, weights)
    if weights.shape != rows.shape[:1]:
        raise ShapeError(f"pass one weight for each row, {rows.shape[:1]}, not {weights.shape}")
    _check(_between, weights, 0, np.inf, "weights", "a weight says how many times a row counts")
    if reduce:
        _check(_some_weight, weights)
    if reduce and on_a_batch.get():
        raise ValueError(
            "a weighted mean of one batch divides by that batch's weights alone, so batches would "
            "descend on another loss. Scale the weights once, as weights / weights.mean(), and "
            "write the loss as tg.losses.mse(prediction, target, weights, reduce=False).mean()"
        )
    weights_by_row = weights.reshape(-1, *[1] * (rows.ndim - 1))
    # A row of weight 0 is dropped, even if its loss is infinite.
    weighted = ops.where((weights_by_row == 0) & ~(abs(rows) < np.inf), 0, rows) * weights_by_row
    return ops.mean(weighted) / ops.mean(weights) if reduce else weighted


def _error(prediction: Any, target: Any) -> Any:
    prediction, target = _same_shape(prediction, target)
    return prediction - target


def _same_shape(prediction: Any, target: Any) -> tuple[Any, Any]:
    if type(prediction) is Tensor is type(target):  # the usual case, with nothing to convert
        a, b = prediction._node.data, target._node.data
        if a.shape == b.shape and a.dtype.char == "d":
            return prediction, target
    _check_order(prediction, target)
    prediction = as_floats(prediction)  # small or unsigned integers would wrap around
    target = _in_precision_of(prediction, target)
    if prediction.shape != target.shape and prediction.ndim and target.ndim:
        raise ShapeError(
            f"predictions have shape {prediction.shape} but targets have {target.shape}: "
            "pass one target for each prediction, and flatten a column with .ravel()"
        )
    return prediction, target


def _in_precision_of(prediction: Any, x: Any) -> Any:
    """NumPy would turn float32 predictions into float64 on meeting integer labels."""
    x = arraylike(x)
    return x.astype(np.float32) if x.dtype.kind != "f" and prediction.dtype.char == "f" else x


def _times(share: Any, logarithm: Any) -> Any:
    """`share * logarithm`, where 0 * log(0) is 0."""
    return share * ops.where((share == 0) & (logarithm == -np.inf), 0, logarithm)


def _of_true_class(table: Any, labels: Any, log: Any = None) -> Any:
    """The log-probability of each row's own class. Give a `log` if the table needs one."""
    _check_order(table, labels)
    labels = arraylike(labels)
    if table.ndim and labels.shape == table.shape and table.shape[-1] > 1:
        _check(_between, labels, 0, 1, "one-hot labels", "or pass one class number for each row")
        return ops.sum(_times(_in_precision_of(table, labels), log(table) if log else table), -1)
    if table.ndim == 1 and labels.ndim == 0:
        table, labels = table[None, :], labels[None]
    if (
        table.ndim != 2
        or table.shape[1] < 2
        or labels.shape not in (table.shape[:1], (len(table), 1))
    ):
        raise ShapeError(
            f"scores of shape {table.shape} do not go with labels of shape {labels.shape}: pass "
            "one column for each class, and one class number or one-hot row for each row. For a "
            "single score a row, use binary_cross_entropy"
        )
    classes = table.shape[1]
    _check(_between, labels, 0, classes - 1, "class numbers", "number the classes from 0")
    if labels.dtype.kind == "f":
        _check(_whole, labels)
    whole = labels if labels.dtype.kind == "i" else labels.astype(np.intp)
    whole = whole.ravel() if whole.ndim == 2 else whole
    if log is None:  # a softmax has used every class of the row already
        return pick_op(table, whole)
    # An index drops the other classes, so that an infinite slope behind one of them does no harm.
    return log(table[np.arange(len(table)), whole])


def _signs(labels: Array) -> Array:
    """1 for each label 0 and -1 for each label 1. None unless those are known to be all."""
    values = labels._now() if type(labels) is Tensor and not labels.requires_grad else labels
    if current_mode().tracer is not None or not isinstance(values, np.ndarray):
        return None
    zeros, ones = values == 0, values == 1
    if np.count_nonzero(zeros) + np.count_nonzero(ones) < values.size:
        return None
    return np.subtract(zeros, ones, dtype=values.dtype if values.dtype.kind == "f" else float)


def _check_logits(logits: Array) -> None:
    if type(logits) is Tensor and (maker := PROBABILITIES(logits._current())):
        raise ValueError(
            f"these are probabilities, from a {maker}, but this loss applies its own. Pass the "
            "scores from before it, or use tg.losses.log_loss"
        )


def _check_order(a: Array, b: Array) -> None:
    if hasattr(b, "iloc") or hasattr(a, "iloc"):
        shared_labels((a, b))


def _check(check: Callable[..., None], x: Any, *settings: Any) -> None:
    """Run `check` on the values of `x`. A Program runs it again at each call."""
    values = x._now() if isinstance(x, Operators) else x
    if check is _between and values.dtype.kind == "b":
        return  # False and True are 0 and 1, which every range here allows
    if isinstance(values, Symbol):
        current_mode().tracer.check(
            lambda given: check(given, *settings), values, not x.requires_grad
        )
    else:
        check(values, *settings)


def _some_weight(weights: np.ndarray) -> None:
    if not weights.any():
        raise ValueError("every weight is 0, so there is no mean: give some row a weight above 0")


def _whole(labels: np.ndarray) -> None:
    if (labels % 1).any():
        raise ValueError("class numbers must be whole: for soft labels, pass one row of them each")


def _between(x: np.ndarray, low: float, high: float, what: str, cure: str) -> None:
    if not x.size:
        return
    # argmin and argmax are several times quicker than min and max on small arrays.
    least, most = x.item(x.argmin()), x.item(x.argmax())
    # A NaN prediction comes from a diverged descent, which needs to see a NaN loss.
    if least < low or most > high or (what != "probabilities" and not math.isfinite(most)):
        raise ValueError(f"{what} must lie from {low} to {high}, not {least} to {most}: {cure}")
