"""The shape of a loss: a curve, a contour map and a surface."""

from typing import Any

import numpy as np

from ..tensor.mode import switched
from ..transforms.derivatives import value_and_grad
from .canvas import Axes, Range, as_range, axes, ink, legend, library, within
from .grids import Loss, fine_grid, grid, height_of


def cost(loss: Loss, w_range: Range, *, at: float | None = None, ax: Axes | None = None) -> Axes:
    """The curve of `loss(w)` over `w_range`, a pair (low, high), with its tangent at `at`.

    >>> ax = tg.plot.cost(lambda w: (w - 1) ** 2, (-1, 3), at=2)
    >>> ax.lines[1].get_label()
    'tangent at w = 2: slope 2'
    """
    w_range = as_range(w_range, "w_range")
    at = None if at is None else within("at", at, w_range)
    w, J = grid(height_of(loss, "loss(w)"), w_range, side=401)
    touching = None if at is None else tangent(loss, at, w_range)
    ax = axes(ax)
    ax.plot(w, J, color="C0", gid="loss")
    ax.set(xlabel="w", ylabel="J(w)")
    if touching:
        ends, value, slope = touching
        label = f"tangent at w = {at:.4g}: slope {slope:.4g}"
        ax.plot(*ends, "--", color="C1", label=label)
        ax.plot(np.array([at]), [value], "o", color="C1")
        legend(ax)
    return ax


def contour(loss: Loss, w_range: Range, b_range: Range, *, ax: Axes | None = None) -> Axes:
    """A contour map of `loss(w, b)`. Levels crowd towards the lowest, so narrow valleys show.

    >>> ax = tg.plot.contour(lambda w, b: w**2 + 3 * b**2, (-2, 2), (-1, 1))
    """
    found = fine_grid(height_of(loss, "loss(w, b)"), w_range, b_range)
    ax = axes(ax)
    draw_map(ax, found, label="J(w, b)").set_gid("loss")
    ax.set(xlabel="w", ylabel="b")
    return ax


def surface(loss: Loss, w_range: Range, b_range: Range, *, ax: Any = None) -> Any:
    """`loss(w, b)` in three dimensions. An `ax` of your own needs `projection="3d"`.

    >>> ax = tg.plot.surface(lambda w, b: w**2 + 3 * b**2, (-2, 2), (-1, 1))
    """
    if ax is not None and axes(ax).name != "3d":
        raise ValueError('a surface needs 3-D axes: pass ax=figure.add_subplot(projection="3d")')
    found = grid(height_of(loss, "loss(w, b)"), w_range, b_range, side=49)
    ax = axes(ax, projection="3d")
    ax.plot_surface(*found, cmap=library().get_cmap(), edgecolor=ink(0.2), linewidth=0.2)
    ax.set(xlabel="w", ylabel="b")
    ax.set_zlabel("J(w, b)", labelpad=16)
    ax.tick_params("z", pad=7)
    ax.locator_params(nbins=5)
    ax.set_box_aspect(None, zoom=0.9)  # or the label of the third axis is cut off
    return ax


def tangent(loss: Loss, at: float, w_range: Range) -> tuple[Any, float, float]:
    """The two ends of a short tangent, with the loss and its slope where it touches."""
    with switched(recording=True, warns=False), np.errstate(all="ignore"):
        value, slope = (x.item() for x in value_and_grad(loss)(float(at)))
    if not np.isfinite([value, slope]).all():
        raise ValueError(f"there is no tangent at w = {at:g}: loss {value:g}, slope {slope:g}")
    w = np.clip(at + np.array([-0.15, 0.15]) * (w_range[1] - w_range[0]), *w_range)
    return (w, value + slope * (w - at)), value, slope


def draw_map(ax: Axes, found: list[np.ndarray], label: str | None) -> Any:
    """Shaded rings, with a colour bar if it has a label. They are grey, so that any path shows."""
    levels = _levels(found[-1])
    shades = [ink(alpha) for alpha in np.linspace(0.36, 0.02, len(levels) - 1)]
    bands = ax.contourf(*found, levels, colors=shades)
    ax.contour(bands, colors=[ink(0.45)], linewidths=0.5, linestyles="solid")
    if label is not None:
        ax.figure.colorbar(bands, ax=ax, label=label, ticks=levels[1:-1], format="%.14g")
    ax.locator_params(nbins=5)
    return bands


def _levels(J: np.ndarray) -> np.ndarray:
    """Round values of J. Ring k encloses a share k² of the map, as even rings in a bowl do."""
    finite = J[np.isfinite(J)]
    low, high = finite.min(), finite.max()
    if high - low <= 1e-13 * abs(high):
        return low + np.array([-1, 0, 1]) * (abs(low) or 1.0)
    levels = np.quantile(finite, np.linspace(0.05, 0.95, 11) ** 2)
    levels = np.unique(levels[levels > low])
    if len(levels) < 5:  # most of the map is flat
        levels = np.linspace(low, high, 12)[1:-1]
    digits = np.ceil(-np.log10(np.diff(levels, prepend=low) / 3))
    rounded = [round(float(level), int(n)) for level, n in zip(levels, digits)]
    return np.unique(np.clip([low, *rounded, high], low, high))
