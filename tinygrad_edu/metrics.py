"""Scores for judging a fit. As in scikit-learn, the true values come first.

The formulas are those of `tg.losses`; these add input checks and return plain numbers.
"""

import math
from typing import Any

import numpy as np

from . import losses
from .tables import (
    as_column,
    as_labels,
    as_table,
    as_weights,
    check_finite,
    check_lengths,
    check_same_order,
)

__all__ = ["mse", "rmse", "mae", "r2", "accuracy", "log_loss", "confusion_matrix"]

MOST_CLASSES = 10_000  # in a confusion matrix


def mse(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """The mean squared error.

    >>> tg.metrics.mse([1, 2], [1, 4])
    2.0
    """
    return float(losses.mse(*_quantities(y_true, y_pred, sample_weight)))


def rmse(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """The root of the mean squared error, in the units of `y`.

    >>> tg.metrics.rmse([1, 2], [4, 5])
    3.0
    """
    return math.sqrt(mse(y_true, y_pred, sample_weight))


def mae(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """The mean absolute error.

    >>> tg.metrics.mae([1, 2], [1, 4])
    1.0
    """
    return float(losses.mae(*_quantities(y_true, y_pred, sample_weight)))


def r2(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """The share of the variance of `y_true` that is explained: 1 is perfect, 0 is as the mean does.

    If `y_true` is constant, it is 1 for a perfect prediction and 0 for any other.

    >>> tg.metrics.r2([1, 2, 3], [1, 2, 4])
    0.5
    """
    predicted, true, weights = _quantities(y_true, y_pred, sample_weight)
    error = losses.mse(predicted, true, weights)
    offsets = true - true[0 if weights is None else weights.argmax()]  # exactly 0 if constant
    variance = losses.mse(losses.average(offsets, weights), offsets, weights)
    return float(1 - error / variance if variance else error == 0)


def accuracy(y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    """The share of rows whose class is right.

    >>> tg.metrics.accuracy(["cat", "dog"], ["cat", "cat"])
    0.5
    """
    true, predicted = _classes(y_true, y_pred, sample_weight)
    return float(losses.average(true == predicted, as_weights(sample_weight, len(true))))


def log_loss(
    y_true: Any, probabilities: Any, sample_weight: Any = None, labels: Any = None
) -> float:
    """The mean of -log(the probability given to the true class).

    Pass one column for each class, in the order of `labels`, or only the column of the second
    class. Without `labels`, classes are 0, 1, 2... if `y_true` has a 0, or else its own, sorted.

    >>> round(tg.metrics.log_loss(["no", "yes"], [0.2, 0.9]), 4)
    0.1643
    """
    check_same_order(y_true=y_true, probabilities=probabilities, sample_weight=sample_weight)
    true, table = as_labels(y_true, "y_true"), as_table(probabilities)[0]
    check_lengths(len(true), table, "probabilities", "y_true")
    check_finite(table, "probabilities")
    count = max(table.shape[1], 2)
    if labels is None:
        # Without a 0, [1, 2] may come from the classes 0, 1, 2 or from 1, 2, 3.
        labels = likely_classes(true, count) if count == 2 or (true == 0).any() else distinct(true)
    if len(labels) != count:
        raise ValueError(
            f"there are probabilities for {count} classes, but {len(labels)} labels: "
            "pass labels=model.classes_"
        )
    if count == table.shape[1] and np.abs(table.sum(axis=1) - 1).max() > 0.01:
        raise ValueError("each row of probabilities must sum to 1: apply tg.softmax to raw scores")
    table = table if count == table.shape[1] else table[:, 0]
    numbers = class_numbers(true, labels, "y_true")
    return float(losses.log_loss(table, numbers, as_weights(sample_weight, len(true))))


def confusion_matrix(y_true: Any, y_pred: Any, labels: Any = None) -> np.ndarray:
    """Counts, with a row for each true class and a column for each predicted one.

    Classes are in the order of `labels`, or else sorted.

    >>> tg.metrics.confusion_matrix([0, 0, 1], [0, 1, 1])
    array([[1, 1],
           [0, 1]])
    """
    true, predicted = _classes(y_true, y_pred)
    labels = np.union1d(distinct(true), distinct(predicted)) if labels is None else labels
    if (count := len(labels)) > MOST_CLASSES:
        raise ValueError(
            f"{count:,} classes are past the limit of {MOST_CLASSES:,} for a confusion matrix: "
            "use accuracy, or rmse if these are quantities"
        )
    rows = class_numbers(true, labels, "y_true")
    columns = class_numbers(predicted, labels, "y_pred")
    return np.bincount(rows * count + columns, minlength=count**2).reshape(count, count)


def class_numbers(values: np.ndarray, classes: Any, what: str) -> np.ndarray:
    """The position of each of `values` among `classes`."""
    place = {label: number for number, label in enumerate(as_labels(classes, "labels").tolist())}
    if len(place) < len(classes):
        raise ValueError("labels names a class more than once: pass each class once")
    found = distinct(values)
    for label in found.tolist():
        if label not in place:
            raise ValueError(
                f"{what} has the label {label!r}, which is not among the classes "
                f"{list(place)[:20]}: name every class at the start"
            )
    return np.array([place[label] for label in found.tolist()], np.intp)[found.searchsorted(values)]


def likely_classes(labels: np.ndarray, count: int) -> np.ndarray:
    """0, 1, 2... if that many classes cover the labels, and otherwise the labels in order."""
    is_numbered = labels.dtype.kind in "biuf" and 0 <= labels.min() and labels.max() < count
    return np.arange(count) if is_numbered else distinct(labels)


def distinct(labels: np.ndarray) -> np.ndarray:
    """`np.unique`, without sorting a whole column of Python strings."""
    return np.unique(np.array(list(set(labels)), object) if labels.dtype == object else labels)


def _quantities(y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    true, predicted = _paired(as_column, y_true, y_pred, sample_weight)
    check_finite(true, "y_true")
    check_finite(predicted, "y_pred")
    return predicted, true, as_weights(sample_weight, len(true))


def _classes(y_true: Any, y_pred: Any, sample_weight: Any = None) -> tuple[Any, Any]:
    true, predicted = _paired(as_labels, y_true, y_pred, sample_weight)
    if (true.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
        raise ValueError("one side has text labels and the other numbers: use the same for both")
    return true, predicted


def _paired(convert: Any, y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Any, Any]:
    check_same_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight)
    true, predicted = convert(y_true, "y_true"), convert(y_pred, "y_pred")
    check_lengths(len(true), predicted, "y_pred", "y_true")
    if not len(true):
        raise ValueError("y_true has no rows: pass at least one")
    return true, predicted
