"""Data, the line or curve fitted to it, and the residuals between them."""

from typing import Any

import numpy as np

from ..metrics import class_numbers
from ..options import check_flag
from ..tables import as_column, as_labels, check_lengths
from .canvas import BLUE, GREY, around, axes, colour, legend, some_rows, text
from .inputs import Data


def fit(model_or_function: Any, X: Any, y: Any, *, residuals: bool = True, ax: Any = None) -> Any:
    """The data, the predictions of a fitted model or of a function of X, and the residuals.

    With several columns, `y` is drawn against its prediction. A classifier of two classes shows
    the probability of the second. Of more than 2,000 rows, a sample is drawn.

    >>> ax = tg.plot.fit(lambda x: 2 * x, [1, 2], [3, 3])
    >>> ax.collections[0].get_segments()[0]
    array([[1., 3.],
           [1., 2.]])
    """
    model = model_or_function
    check_flag("residuals", residuals)
    if isinstance(model, type) or not (hasattr(model, "predict") or callable(model)):
        raise TypeError(f"pass a fitted model or a function of X first, not {model!r:.60}")
    classes = getattr(model, "classes_", None)
    if classes is not None and len(classes) != 2:
        raise ValueError(
            f"one curve cannot show {len(classes)} classes: use tg.plot.decision_regions or "
            "tg.plot.confusion_matrix"
        )
    if hasattr(model, "_check_fitted"):
        model._check_fitted()
    data = Data(X, y, as_column if classes is None else as_labels)
    rows, sample = some_rows(len(data.y))
    targets = (data.y if classes is None else class_numbers(data.y, classes, "y"))[rows]
    y_name = data.y_name if classes is None else f"probability of {text(classes[1])}"

    predicted = _predict(model, data, data.X[rows])
    if data.width == 1:
        x, x_name = data.X[rows, 0], data.x_names[0]
        along = np.union1d(x, np.linspace(data.X.min(), data.X.max(), 401))
        curve, label = _predict(model, data, along[:, None]), "fit"
    else:
        x, x_name = predicted, f"predicted {y_name}"
        along = curve = np.array([np.nanmin(x), np.nanmax(x)])
        label = "perfect prediction"

    ax = axes(ax)
    # Fits that share their axes differ in colour and name.
    earlier = sum(line.get_label().startswith(label) for line in ax.lines)
    draw_data(ax, x, targets, predicted if residuals else None, sample)
    label += f" {earlier + 1}" * (earlier > 0)
    ax.plot(along, curve, color=colour(earlier + 1), linewidth=2, label=label)
    ax.set(xlabel=x_name, ylabel=y_name)
    # Between the points, an overfitted curve can swing far enough to flatten them.
    low, high = around(np.append(targets, predicted[np.isfinite(predicted)]), 1.0)
    if (curve < low).any() or (curve > high).any():
        ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))
    legend(ax)
    return ax


def draw_data(ax: Any, x: np.ndarray, y: np.ndarray, predicted: Any, sample: str) -> Any:
    """Draw the points, and return the lines that join them to `predicted`, if that is given."""
    few, lines = len(x) <= 100, None
    if predicted is not None:
        width = 1.2 if few else 0.3
        lines = ax.vlines(x, y, predicted, color=GREY, lw=width, label="residuals", zorder=1)
    ax.scatter(x, y, s=30 if few else 6, color=BLUE, label=f"data{sample}", zorder=3 if few else 1)
    return lines


def _predict(model: Any, data: Data, table: np.ndarray) -> np.ndarray:
    X = data.like_given(table)
    if hasattr(model, "classes_"):
        return model.predict_proba(X)[:, 1]
    if hasattr(model, "predict"):
        found = model.predict(X)
    else:
        found = model(table[:, 0] if X is table and np.ndim(data.given) == 1 else X)
    found = as_column([found] * len(table) if np.ndim(found) == 0 else found, "the prediction")
    check_lengths(len(table), found, "the prediction")
    if not np.isfinite(found).any():
        raise ValueError("every prediction is NaN or infinite: check the function's parameters")
    return found
