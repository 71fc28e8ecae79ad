"""Choosing w and b by hand, and watching the line and its cost move together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import losses
from ..models import least_squares
from .canvas import RED, Range, around, as_range, legend, library, panels, some_rows, within
from .fits import draw_data
from .inputs import Data
from .landscape import contour, cost, tangent


@dataclass(eq=False)
class Interactive:
    """A live figure. `axes` show the data and the cost; the rest is what is chosen."""

    figure: Any = field(repr=False)
    axes: np.ndarray = field(repr=False)
    widget: Any = field(repr=False)
    w: float = 0.0
    b: float = 0.0
    cost: float = 0.0


def slider(
    x: Any, y: Any, w_range: Range | None = None, *, w: Any = None, b: float = 0.0, ax: Any = None
) -> Interactive:
    """A slider for w: it moves the line w·x + b and its point on J(w), which is half the MSE.

    `w` is where it starts, and `ax` a pair of axes. In a script, call `plt.show()` next. A notebook
    needs `%matplotlib widget` (ipympl, in the `plot` extra), or it shows a still picture.

    >>> live = tg.plot.slider([1, 2, 3], [1, 2, 3])
    >>> live.widget.set_val(0.5)
    >>> round(live.cost, 4)
    0.5833
    """
    b = within("b", b)
    line = Line(x, y)
    if w_range is None:
        best = least_squares(line.x, line.y - b, fit_intercept=False)[0].item()
        w_range = around([0, 2 * best, best if w is None else within("w", w)], 0.25)
    w_range = as_range(w_range, "w_range")
    w = _start("w", w, w_range)
    loss = lambda w: line.loss(w, b)
    live = line.draw(ax)
    curve = cost(loss, w_range, ax=live.axes[1])
    curve.set(xlim=w_range, ylim=curve.get_ylim())
    (touching,), (dot,) = curve.plot([], "--", color=RED), curve.plot([], "o", color=RED)

    def move(w: float) -> None:
        ends, value, slope = tangent(loss, w, w_range)
        touching.set_data(*ends)
        dot.set_data([w], [value])
        curve.set_title(f"J = {value:.4g}, slope {slope:.4g}")
        line.move(live, w, b)

    track = curve.inset_axes((0, -0.27, 1, 0.07))
    # It stops at round numbers: no pixel lies exactly at the w = 1 that a lesson asks for.
    digits = int(np.ceil(2 - np.log10(w_range[1] - w_range[0])))
    stops = np.union1d(np.linspace(*w_range, 2001).round(digits).clip(*w_range), w)
    live.widget = library("widgets").Slider(
        track, "w", *w_range, valinit=w, valstep=stops, color=RED
    )
    live.widget.valtext.set_visible(False)  # the title has it
    live.widget.on_changed(move)
    move(w)
    return _kept_alive(live)


def click(
    x: Any,
    y: Any,
    w_range: Range | None = None,
    b_range: Range | None = None,
    *,
    w: Any = None,
    b: Any = None,
    ax: Any = None,
) -> Interactive:
    """A contour map of J(w, b), which is half the MSE, where a click chooses the line w·x + b.

    `w` and `b` are where it starts, and `ax` a pair of axes. In a script, call `plt.show()` next. A
    notebook needs `%matplotlib widget` (ipympl, in the `plot` extra), or it shows a still picture.

    >>> tg.plot.click([1, 2], [300, 500], w=200, b=100)
    Interactive(w=200.0, b=100.0, cost=0.0)
    """
    line = Line(x, y)
    slopes, best_b = least_squares(line.x, line.y)
    # As far as a flat line on one side, and as far again on the other.
    w_reach = line.y.std() / line.x.std() if line.x.std() and line.y.std() else 1.0
    b_reach = w_reach * np.sqrt(np.mean(line.x**2)) or 1.0
    w_range = _range("w", w_range, slopes.item(), w_reach, w)
    b_range = _range("b", b_range, best_b, b_reach, b)
    w, b = _start("w", w, w_range), _start("b", b, b_range)
    live = line.draw(ax)
    chart = contour(line.loss, w_range, b_range, ax=live.axes[1])
    (dot,) = chart.plot([w], [b], "o", color=RED, markeredgecolor="white", markersize=9)

    def move(w: float, b: float) -> None:
        dot.set_data([w], [b])
        line.move(live, w, b)
        chart.set_title(f"J = {live.cost:.4g}. Click to choose w and b")

    def on_click(event: Any) -> None:
        is_zooming = live.figure.canvas.widgetlock.locked()
        if event.inaxes is chart and event.button == 1 and not is_zooming:
            move(event.xdata, event.ydata)
            live.figure.canvas.draw_idle()

    live.widget = library("widgets").Cursor(chart, useblit=True, color="black", linewidth=0.5)
    live.widget.connect_event("button_press_event", on_click)
    move(w, b)
    return _kept_alive(live)


class Line:
    """The data, and a line through it that can be moved."""

    def __init__(self, x: Any, y: Any) -> None:
        self.data = data = Data(x, y)
        if data.width != 1:
            raise ValueError(f"x must be one column, not {data.width}: choose one")
        self.x, self.y = data.X[:, 0].astype(float), data.y.copy()  # the figure outlives the call
        self.rows, self.sample = some_rows(len(self.y))
        table = np.column_stack([self.x, np.ones_like(self.x), self.y])
        if self.sample:  # three rows that have the same mean squared error for every line
            table = np.linalg.qr(table, "r") * np.sqrt(3 / len(table))
        self.columns = table.T

    def loss(self, w: Any, b: Any) -> Any:
        x, ones, y = self.columns
        return losses.half_mse(w * x + b * ones, y)

    def draw(self, ax: Any) -> Interactive:
        both = panels(ax, 2, size=(5.0, 4.4))
        left, x, y = both[0], self.x[self.rows], self.y[self.rows]
        self.residuals = draw_data(left, x, y, y, self.sample)
        self.ends = np.array(around(self.x, 0.1))
        (self.line,) = left.plot([], color=RED, linewidth=2, label="w·x + b")
        left.set(xlabel=self.data.x_names[0], ylabel=self.data.y_name, xlim=self.ends)
        legend(left, loc="upper left")
        return Interactive(left.figure, both, None)

    def move(self, live: Interactive, w: float, b: float) -> None:
        live.w, live.b, live.cost = float(w), float(b), float(self.loss(w, b))
        x, y = self.x[self.rows], self.y[self.rows]
        self.line.set_data(self.ends, w * self.ends + b)
        self.residuals.set_segments(np.array([[x, y], [x, w * x + b]]).transpose(2, 0, 1))
        # The frame holds still, unless the whole line would be out of sight.
        low, high = around(self.y, 0.5)
        middle = w * self.x.mean() + b
        frame = (low, high) if low < middle < high else around([low, high, middle], 0.1)
        live.axes[0].set(title=f"w = {w:.4g}, b = {b:.4g}", ylim=frame)


def _range(name: str, given: Any, best: float, reach: float, start: Any) -> Range:
    if given is not None:
        return as_range(given, f"{name}_range")
    return around(
        [best - reach, best + reach, best if start is None else within(name, start)], 0.25
    )


def _start(name: str, value: Any, limits: Range) -> float:
    """Where to begin: by default off the centre, which is often the answer."""
    return 0.7 * limits[0] + 0.3 * limits[1] if value is None else within(name, value, limits)


def _kept_alive(live: Interactive) -> Interactive:
    """Matplotlib holds widgets weakly, so one that the user does not keep would stop answering."""
    live.axes[1].interactive = live
    return live
