"""What all figures share: axes, colours, legends, and names that stay text."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
else:  # matplotlib is optional, and slow to import
    Axes = Any

Range = tuple[float, float]

MARKERS = "o^sDvPX*<>"
MOST_POINTS = 2_000
MOST_PANELS = 12
LONGEST_NAME = 48


def library(module: str = "pyplot") -> Any:
    return require(f"matplotlib.{module}", "plot")


def axes(ax: Axes | None, **options: Any) -> Axes:
    """`ax`, or else the axes of a new figure."""
    if ax is None:
        return library().figure(layout="constrained").add_subplot(**options)
    if not isinstance(ax, library("axes").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def panels(ax: Any, count: int, across: int, size: Range) -> np.ndarray:
    """`count` axes: those of `ax`, or new ones that each take `size` of the style's figure size."""
    if ax is None:
        rows = math.ceil(count / across)
        columns = math.ceil(count / rows)
        inches = np.multiply(size, (columns, rows)) * library().rcParams["figure.figsize"]
        figure = library().figure(figsize=inches, layout="constrained")
        ax = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    if np.size(ax) != count:
        raise ValueError(f"this figure has {count} panels, but ax holds {np.size(ax)}")
    return np.array([axes(each) for each in np.ravel(ax)])


def text(name: Any) -> str:
    """A user's name for something, such that matplotlib does not read `$...$` as a formula."""
    name = " ".join(str(name).split())
    if len(name) > LONGEST_NAME:
        name = f"{name[: LONGEST_NAME - 16]}…{name[-15:]}"
    return name.replace("$", r"\$")


def legend(ax: Axes, beside: bool = False, **options: Any) -> None:
    """A legend of all that has a label. Those `named` by the user may start with `_`."""
    named = {
        str(artist.get_label()): artist
        for artist in (*ax.collections, *ax.lines)
        if str(artist.get_label())[:1] not in ("", "_") or artist.get_gid() in ("run", "named")
    }
    place: dict = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    box = ax.legend(named.values(), [""] * len(named), **place | options)
    for entry, name in zip(box.get_texts(), named):
        entry.set_text(name)


def ink(alpha: float = 1.0) -> tuple[str, float]:
    """The style's colour for text, which shows on any background that the style may have."""
    return library().rcParams["text.color"], alpha


def line_style(number: int) -> dict[str, Any]:
    """The style's colours in turn, and then again with other dashes."""
    turn = number // len(library().rcParams["axes.prop_cycle"])
    return {"color": f"C{number}", "linestyle": ["-", "-.", ":"][turn % 3]}


def some_rows(count: int) -> tuple[np.ndarray, str]:
    """The rows to draw, and words that say so if they are a sample."""
    if count <= MOST_POINTS:
        return np.arange(count), ""
    rows = np.random.default_rng(0).choice(count, MOST_POINTS, replace=False)
    return np.sort(rows), f" ({MOST_POINTS:,} of {count:,} rows)"


def around(values: Any, margin: float) -> Range:
    """A range that holds `values`, with a share of its width to spare on each side."""
    low, high = float(np.min(values)), float(np.max(values))
    is_one_value = high - low <= 1e-12 * abs(high)
    spare = (abs(high) or 1.0) / 2 if is_one_value else margin * (high - low)
    return low - spare, high + spare


def as_range(pair: Any, what: str) -> Range:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise ValueError(f"{what} must be two finite numbers with low < high, not {pair!r:.60}")
    return low, high


def within(name: str, value: Any, limits: Range = (-math.inf, math.inf)) -> float:
    """`value` as a float, if it is one finite number that lies in `limits`."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array):
        raise ValueError(f"{name} must be one finite number, not {value!r:.60}")
    if not limits[0] <= (number := float(array.item())) <= limits[1]:
        raise ValueError(f"{name}={number:g} is outside the range {limits}: widen the range")
    return number
