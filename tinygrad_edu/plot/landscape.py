"""The shape of a loss: a curve, a contour map and a surface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.mode import switched
from ..engine.transforms import value_and_grad
from .canvas import BLUE, RED, Range, as_range, axes, legend, library, within
from .grids import fine_grid, grid, height_of

Loss = Callable[..., Any]


def cost(loss: Loss, w_range: Range, *, at: float | None = None, ax: Any = None) -> Any:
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
    ax.plot(w, J, color=BLUE)
    ax.set(xlabel="w", ylabel="J(w)")
    if touching:
        ends, value, slope = touching
        label = f"tangent at w = {at:.4g}: slope {slope:.4g}"
        ax.plot(*ends, "--", color=RED, label=label)
        ax.plot([at], [value], "o", color=RED)
        legend(ax)
    return ax


def contour(loss: Loss, w_range: Range, b_range: Range, *, ax: Any = None) -> Any:
    """A contour map of `loss(w, b)`. Levels crowd towards the lowest, so narrow valleys show.

    >>> ax = tg.plot.contour(lambda w, b: w**2 + 3 * b**2, (-2, 2), (-1, 1))
    """
    found = fine_grid(height_of(loss, "loss(w, b)"), *_ranges(w_range, b_range))
    ax = axes(ax)
    draw_map(ax, found, label="J(w, b)")
    ax.set(xlabel="w", ylabel="b")
    return ax


def surface(loss: Loss, w_range: Range, b_range: Range, *, ax: Any = None) -> Any:
    """`loss(w, b)` in three dimensions. An `ax` of your own needs `projection="3d"`.

    >>> ax = tg.plot.surface(lambda w, b: w**2 + 3 * b**2, (-2, 2), (-1, 1))
    """
    if ax is not None and axes(ax).name != "3d":
        raise ValueError('a surface needs 3-D axes: pass ax=figure.add_subplot(projection="3d")')
    found = grid(height_of(loss, "loss(w, b)"), *_ranges(w_range, b_range), side=49)
    ax = axes(ax, projection="3d")
    ax.plot_surface(*found, cmap="viridis", edgecolor="#00000030", linewidth=0.2)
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
        raise ValueError(
            f"there is no tangent at w = {at:g}, where the loss is {value:g} and its slope is "
            f"{slope:g}: choose a point where both are finite"
        )
    w = np.clip(at + np.array([-0.15, 0.15]) * (w_range[1] - w_range[0]), *w_range)
    return (w, value + slope * (w - at)), value, slope


def draw_map(ax: Any, found: list[np.ndarray], label: str) -> None:
    w, b, J = found
    levels = _levels(J)
    shades = library().get_cmap("Blues")(np.linspace(0.72, 0.08, len(levels) - 1))
    bands = ax.contourf(w, b, J, levels, colors=shades)
    ax.contour(bands, colors="#08306B80", linewidths=0.5, linestyles="solid")
    labels = [_written(level) for level in levels[1:-1]]
    ax.figure.colorbar(bands, ax=ax, ticks=levels[1:-1], label=label).set_ticklabels(labels)
    ax.locator_params(nbins=6)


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


def _written(number: float) -> str:
    plain, scientific = f"{number:.14g}", np.format_float_scientific(number, 13, trim="-")
    return plain if len(plain) <= max(7, len(scientific)) else scientific


def _ranges(w_range: Any, b_range: Any) -> tuple[Range, Range]:
    return as_range(w_range, "w_range"), as_range(b_range, "b_range")
