"""A model's weights: as a penalty shrinks them, and as images."""

import copy
import math
from typing import Any

import numpy as np

from ..models import Model
from ..preprocessing import polynomial_features, polynomial_names
from ..tables import as_column, as_table
from ..transforms.derivatives import grad
from .canvas import Axes, axes, ink, legend, library, line_style, panels, text
from .inputs import column_names

MOST_NAMED = 14
MOST_LINES = 300
MOST_IMAGES = 40


def regularization_path(
    model: Model, X: Any, y: Any, *, penalty: str = "l1", strengths: Any = None, ax: Any = None
) -> Axes:
    """Each weight against the strength of `penalty`, "l1" or "l2", from fits of copies of `model`.

    By default the strengths run from almost no effect to weights of (almost) zero. The 14 largest
    weights are named, and up to 300 are drawn.

    >>> model = tg.models.LinearRegression()
    >>> ax = tg.plot.regularization_path(model, [-1, 1], [-2, 2], strengths=[0.5, 1, 3])
    >>> ax.lines[0].get_ydata().round(6)
    array([1.5, 1. , 0. ])
    """
    if not isinstance(model, Model):
        raise TypeError(f"pass a model such as tg.models.LinearRegression(), not {model!r:.60}")
    if penalty not in ("l1", "l2"):
        raise ValueError(f'penalty must be "l1" or "l2", not {penalty!r}')
    if not model.degree:
        raise ValueError("with degree=0 there are no weights to draw: raise the degree")
    if strengths is None:
        strengths = _strengths(model, X, y, penalty)
    strengths = np.unique(as_column(strengths, "strengths"))
    if not len(strengths) or not ((strengths >= 0) & (strengths < np.inf)).all():
        raise ValueError("strengths must be finite numbers of 0 or more, such as [0.01, 0.1, 1]")
    fits = [copy.copy(model).set_params(**{penalty: s}).fit(X, y) for s in strengths.tolist()]
    weights = np.array([each.coef_.ravel() for each in fits]).T

    table, columns = as_table(X)
    names = polynomial_names(column_names(columns, table.shape[1]), model.degree)
    if len(weights) > len(names):
        names = [f"{name} ({row})" for row in _row_names(fits[0]) for name in names]
    ax = axes(ax)
    order = np.argsort(-np.abs(weights).max(axis=1), kind="stable")
    for rank, j in enumerate(np.sort(order[:MOST_NAMED])):
        style = line_style(rank) | {"marker": "." if len(strengths) < 10 else None}
        ax.plot(strengths, weights[j], label=text(names[j]), gid="named", **style)
    if len(rest := order[MOST_NAMED:MOST_LINES]):
        label = f"the next {len(rest):,}, of {len(order):,}"
        ax.plot(strengths, weights[rest].T, color=ink(0.3), lw=0.6, zorder=1)[0].set_label(label)
    if strengths[0] > 0:
        ax.set_xscale("log")
    elif len(strengths) > 1:
        ax.set_xscale("symlog", linthresh=strengths[1])
    ax.set(xlabel=f"strength of the penalty, {penalty}", ylabel="weight")
    ax.grid(axis="y", alpha=0.3)
    legend(ax, beside=True)
    return ax


def weight_images(model: Model, shape: tuple[int, int] | None = None, *, ax: Any = None) -> Any:
    """The weights of each class as an image of `shape`, square by default. Gives an array of axes.

    Red pixels speak for the class and blue ones against it, on one scale. Up to 40 are drawn.

    >>> model = tg.models.SoftmaxRegression().fit(np.eye(4), list("abcd"))
    >>> [ax.get_title() for ax in tg.plot.weight_images(model)]
    ['a', 'b', 'c', 'd']
    """
    if not isinstance(model, Model):
        raise TypeError(f"pass a fitted model from tg.models, not {type(model).__name__}")
    weights = np.atleast_2d(model.coef_)
    count = weights.shape[1]
    sides = np.asarray((math.isqrt(count),) * 2 if shape is None else shape)
    is_shape = sides.shape == (2,) and sides.dtype.kind in "iu" and min(sides) > 0
    if not is_shape or sides.prod() != count:
        raise ValueError(
            f"{count:,} weights do not make an image of shape {sides.tolist()}: pass "
            f"shape=(rows, columns) with rows * columns = {count}"
        )
    shown = weights[:MOST_IMAGES]
    found = panels(ax, len(shown), across=5 if len(shown) <= 20 else 8, size=(0.25, 0.34))
    # A pixel that is almost always blank can have a huge weight, which would wash out the rest.
    limit = np.quantile(np.abs(shown), 0.95, method="higher") or np.abs(shown).max() or 1.0
    scale = library("colors").Normalize(-limit, limit)
    for panel, row, name in zip(found, shown, _row_names(model)):
        image = panel.imshow(row.reshape(sides), "RdBu_r", scale, interpolation="nearest")
        panel.set(title=text(name), xticks=[], yticks=[])
    label = "weight"
    label += f" (first {len(shown)} of {len(weights):,} classes)" * (len(weights) > len(shown))
    extend = "both" if np.abs(shown).max() > limit else "neither"
    found[0].figure.colorbar(image, ax=list(found), label=label, extend=extend)
    return found


def _strengths(model: Model, X: Any, y: Any, penalty: str) -> np.ndarray:
    if penalty == "l2":  # it halves a weight when it is about the variance of the weight's column
        variance = polynomial_features(as_table(X)[0], model.degree).var(axis=0)
        variance = variance[variance > 1e-20 * variance.max()] if variance.any() else np.ones(1)
        return np.geomspace(1e-3 * variance.min(), 1e2 * variance.max(), 25)
    # L1 holds a weight at zero for as long as it is stronger than the slope there.
    empty = copy.copy(model).set_params(l1=1e100).fit(X, y).set_params(l1=0.0)
    slopes = np.abs(grad(lambda params: empty.loss(params, X, y))(empty.result_.params)["w"])
    slopes = slopes[slopes > 1e-8 * slopes.max()] if slopes.any() else np.ones(1)
    # A column that others nearly explain comes in late. With more columns than rows, many never do.
    weakest = 1e-3 * (slopes.min() if empty.n_features_in_ < len(y) else slopes.max())
    return np.geomspace(weakest, 1.5 * slopes.max(), 25)


def _row_names(model: Model) -> Any:
    """What each row of `coef_` scores. With two classes, a single row scores the second."""
    return getattr(model, "classes_", ["weights"])[-len(np.atleast_2d(model.coef_)) :]
