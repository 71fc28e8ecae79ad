"""What a classifier decides, and where it is wrong."""

from typing import Any

import numpy as np

from .. import metrics
from ..tables import as_labels
from .canvas import COLOURS, MARKERS, around, axes, colour, legend, library, some_rows, text
from .inputs import Data

MOST_REGIONS = 20
MOST_WRITTEN = 20  # classes whose counts fit in their cells
MOST_TICKS = 30


def decision_regions(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The class that a fitted classifier predicts all over the plane of two columns, and the data.

    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], ["a", "a", "b", "b"]
    >>> ax = tg.plot.decision_regions(tg.models.LogisticRegression().fit(X, y), X, y)
    """
    classes = getattr(model, "classes_", None)
    if classes is None:
        raise ValueError(
            "decision regions need a fitted classifier: call fit(X, y) on a LogisticRegression or "
            "SoftmaxRegression, or use tg.plot.fit for a quantity"
        )
    if len(classes) > MOST_REGIONS:
        raise ValueError(
            f"{len(classes):,} classes are past the limit of {MOST_REGIONS} that can be told "
            "apart: use tg.plot.confusion_matrix"
        )
    data = Data(X, y, as_labels)
    if data.width != 2:
        raise ValueError(f"X must have two columns, not {data.width}: fit the model on two")
    numbers = metrics.class_numbers(data.y, classes, "y")
    across, up = np.meshgrid(*[np.linspace(*around(column, 0.08), 400) for column in data.X.T])
    predicted = model.predict(data.like_given(np.column_stack([across.ravel(), up.ravel()])))
    regions = metrics.class_numbers(np.asarray(predicted), classes, "the prediction")
    regions = regions.reshape(across.shape)

    ax = axes(ax)
    shades = library("colors").ListedColormap([colour(k) for k in range(len(classes))])
    extent = across.min(), across.max(), up.min(), up.max()
    style = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "alpha": 0.22}
    ax.imshow(regions, shades, vmin=-0.5, vmax=len(classes) - 0.5, extent=extent, **style)
    rows, sample = some_rows(len(numbers))
    dots, size = [], 36 if len(rows) < 500 else 14
    for k, name in enumerate(classes):
        if 0 < (inside := regions == k).mean() < 1:
            ax.contour(across, up, inside, [0.5], colors="#555555", linewidths=0.7)
        if inside.any() and len(classes) > len(COLOURS):  # colours repeat, so name the region
            middle = np.median(across[inside]), np.median(up[inside])
            ax.text(*middle, text(name), ha="center", va="center", weight="bold")
        points = data.X[rows[numbers[rows] == k]].T
        style = {"marker": MARKERS[k % len(MARKERS)], "edgecolor": "white", "linewidth": 0.4}
        dots.append(ax.scatter(*points, size, colour(k), label=text(name), **style))
    ax.set(xlabel=data.x_names[0], ylabel=data.x_names[1], title=f"Predicted class{sample}")
    legend(ax, beside=True, named_by_user=dots, title=data.y_name)
    return ax


def confusion_matrix(y_true: Any, y_pred: Any, labels: Any = None, *, ax: Any = None) -> Any:
    """`tg.metrics.confusion_matrix` as a picture. `labels` lists the classes in the order to show.

    >>> ax = tg.plot.confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> [cell.get_text() for cell in ax.texts]
    ['1', '1', '0', '1']
    """
    true, predicted = as_labels(y_true, "y_true"), as_labels(y_pred, "y_pred")
    if not len(true):
        raise ValueError("y_true has no rows: pass at least one")
    counts = metrics.confusion_matrix(true, predicted, labels)
    names = np.union1d(true, predicted) if labels is None else as_labels(labels, "labels")

    ax = axes(ax)
    image = ax.imshow(counts, "Blues", vmin=0, interpolation_stage="data")
    whole_numbers = library("ticker").MaxNLocator(6, integer=True)
    ax.figure.colorbar(image, ax=ax, label="rows", ticks=whole_numbers)
    ticks = range(0, len(names), -(-len(names) // MOST_TICKS))
    shown = [text(names[i]) for i in ticks]
    is_crowded = len(shown) * max(map(len, shown)) > 40
    slant = {"rotation": 60, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, shown, **(slant if is_crowded else {}))
    ax.set_yticks(ticks, shown)
    title = f"{counts.trace():,} of {counts.sum():,} right"
    ax.set(xlabel="predicted class", ylabel="true class", title=title)
    if len(names) <= MOST_WRITTEN:
        size = min(12, 300 / len(names) / len(str(counts.max())))
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if count > 0.6 * counts.max() else "black" if count else "#999999"
            ax.text(column, row, str(count), color=ink, ha="center", va="center", fontsize=size)
    return ax
