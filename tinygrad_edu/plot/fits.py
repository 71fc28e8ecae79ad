"""Data, the line or curve fitted to it, and the residuals between them."""

from typing import Any

import numpy as np

from ..metrics import class_numbers
from ..options import check_flag
from ..tables import as_column, as_labels, check_lengths
from .canvas import Axes, around, axes, ink, legend, some_rows, text
from .inputs import Data, plain


def fit(
    model_or_function: Any, X: Any, y: Any, *, residuals: bool = True, ax: Axes | None = None
) -> Axes:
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
    is_classifier = hasattr(model, "predict_proba")
    data = Data(X, y, as_labels if is_classifier else as_column)
    rows, sample = some_rows(len(data.y))
    predicted, targets, y_name = _predict(model, data, data.X[rows]), data.y[rows], data.y_name
    if is_classifier:
        if len(classes := model.classes_) != 2:
            raise ValueError(f"one curve cannot show {len(classes)} classes: use decision_regions")
        targets, y_name = class_numbers(targets, classes, "y"), f"probability of {text(classes[1])}"

    if data.width == 1:
        x, x_name = data.X[rows, 0], data.x_names[0]
        along = np.union1d(x, np.linspace(data.X.min(), data.X.max(), 401))
        curve, label = _predict(model, data, along[:, None]), "fit"
    else:
        x, x_name = predicted, f"predicted {y_name}"
        along = curve = np.array([np.nanmin(x), np.nanmax(x)])
        label = "perfect prediction"

    ax = axes(ax)
    width, size, layer = (1.2, 30, 3) if len(x) <= 100 else (0.3, 6, 1)
    if residuals:
        ax.vlines(x, targets, predicted, color=ink(0.5), lw=width, label="residuals", zorder=1)
    ax.scatter(x, targets, s=size, color="C0", label=f"data{sample}", zorder=layer)
    # Fits that share their axes differ in colour and name.
    earlier = sum(str(line.get_label()).startswith(label) for line in ax.lines)
    label += f" {earlier + 1}" * (earlier > 0)
    ax.plot(along, curve, color=f"C{earlier + 1}", label=label)
    ax.set(xlabel=x_name, ylabel=y_name)
    # Between the points, an overfitted curve can swing far enough to flatten them.
    low, high = around(np.append(targets, predicted[np.isfinite(predicted)]), 1.0)
    if (curve < low).any() or (curve > high).any():
        ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))
    legend(ax)
    return ax


def _predict(model: Any, data: Data, table: np.ndarray) -> np.ndarray:
    X = data.like_given(table)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    X = table[:, 0] if X is table and np.ndim(data.given) == 1 and callable(model) else X
    found = plain(getattr(model, "predict", model)(X))
    found = as_column([found] * len(table) if np.ndim(found) == 0 else found, "the prediction")
    check_lengths(len(table), found, "the prediction")
    if not np.isfinite(found).any():
        raise ValueError("every prediction is NaN or infinite: check the function's parameters")
    return found
