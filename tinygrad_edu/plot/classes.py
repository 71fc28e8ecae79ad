"""What a classifier decides, and where it is wrong."""

from typing import Any

import numpy as np

from .. import metrics
from ..tables import as_labels
from .canvas import MARKERS, Axes, around, axes, ink, legend, library, some_rows, text
from .inputs import Data, plain

MOST_REGIONS = 20
MOST_WRITTEN = 20  # classes whose counts fit in their cells
MOST_TICKS = 30


def decision_regions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The class that is predicted all over the plane of two columns, and the data.

    `model` is a fitted classifier, or your own function from a table to a class for each row.

    >>> X, y = [[0, 0], [0, 1], [2, 0], [2, 1]], [0, 0, 1, 1]
    >>> ax = tg.plot.decision_regions(lambda X: X[:, 0] > 1, X, y)
    """
    if isinstance(model, type) or not callable(predict := getattr(model, "predict", model)):
        raise TypeError(f"pass a fitted classifier or a function of X first, not {model!r:.60}")
    data = Data(X, y, as_labels)
    classes = getattr(model, "classes_", np.unique(data.y))
    if len(classes) > MOST_REGIONS:
        raise ValueError(f"y is past the limit of {MOST_REGIONS} classes: draw a confusion_matrix")
    if data.width != 2:
        raise ValueError(f"X must have two columns, not {data.width}: fit the model on two")
    numbers = metrics.class_numbers(data.y, classes, "y")
    across, up = np.meshgrid(*[np.linspace(*around(column, 0.08), 400) for column in data.X.T])
    table = data.like_given(np.column_stack([across.ravel(), up.ravel()]))
    predicted = np.ravel(plain(predict(table)))
    if predicted.size != across.size or not set(predicted.tolist()) <= set(classes):
        raise ValueError(
            "decision regions need a fitted classifier, or a function that gives one of y's "
            "classes for each row: from probabilities, that is p > 0.5 or p.argmax(axis=1)"
        )
    regions = metrics.class_numbers(predicted, classes, "the prediction").reshape(across.shape)

    ax = axes(ax)
    shades = library("colors").ListedColormap([f"C{k}" for k in range(len(classes))])
    extent = across.min(), across.max(), up.min(), up.max()
    style: dict = {"origin": "lower", "aspect": "auto", "interpolation": "nearest", "alpha": 0.22}
    ax.imshow(regions, shades, vmin=-0.5, vmax=len(classes) - 0.5, extent=extent, **style)
    rows, sample = some_rows(len(numbers))
    size = 36 if len(rows) < 500 else 14
    for k, name in enumerate(classes):
        if 0 < (inside := regions == k).mean() < 1:
            ax.contour(across, up, inside, [0.5], colors=[ink(0.7)], linewidths=0.7)
        if inside.any() and len(classes) > 7:  # too many to tell by colour alone
            middle = np.median(across[inside]), np.median(up[inside])
            ax.text(*middle, text(name), ha="center", va="center", weight="bold")
        style = {"marker": MARKERS[k % len(MARKERS)], "edgecolor": ax.get_facecolor(), "s": size}
        points = data.X[rows[numbers[rows] == k]].T
        ax.scatter(*points, color=f"C{k}", lw=0.4, label=text(name), gid="named", **style)
    ax.set(xlabel=data.x_names[0], ylabel=data.x_names[1], title=f"Predicted class{sample}")
    legend(ax, beside=True, title=data.y_name)
    return ax


def confusion_matrix(
    y_true: Any, y_pred: Any, labels: Any = None, *, ax: Axes | None = None
) -> Axes:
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
    slant: dict = {"rotation": 60, "ha": "right", "va": "center", "rotation_mode": "anchor"}
    ax.set_xticks(ticks, shown, **(slant if is_crowded else {}))
    ax.set_yticks(ticks, shown)
    title = f"{counts.trace():,} of {counts.sum():,} right"
    ax.set(xlabel="predicted class", ylabel="true class", title=title)
    if len(names) <= MOST_WRITTEN:
        room = 72 * ax.bbox.height / ax.figure.dpi / len(names) / len(str(counts.max()))  # points
        size = min(1.2 * library().rcParams["font.size"], 1.25 * room)
        for (row, column), count in np.ndenumerate(counts):
            shade = "white" if count > 0.6 * counts.max() else "black" if count else "grey"
            ax.text(column, row, str(count), color=shade, ha="center", va="center", size=size)
    return ax
