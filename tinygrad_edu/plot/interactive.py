"""Choosing w and b by hand, and watching the line and its cost move together."""

from typing import Any

import numpy as np

from .. import losses
from ..models import least_squares
from .canvas import MOST_POINTS, Range, around, as_range, library, panels, within
from .fits import fit
from .grids import Loss, fine_grid
from .inputs import Data
from .landscape import cost, draw_map, tangent

STILL = (
    "This is a still picture. To make it respond in a notebook, run %matplotlib widget and then "
    "this cell again.\nA script needs a screen, and a library for windows: pip install PyQt6"
)


class Interactive:
    """A live figure. `axes` show the data and the cost; `w`, `b` and `cost` are what is chosen."""

    widget: Any

    def __init__(self, x: Any, y: Any, loss: Loss, ax: Any) -> None:
        self.axes = panels(ax, 2, 2, (0.42, 0.75))  # narrow enough for a notebook on a small screen
        left: Any = fit(lambda x: 0, x, y, ax=self.axes[0])
        left.get_legend().set_visible(len(y) > MOST_POINTS)  # it says that these are a sample
        left.locator_params(nbins=4)  # ticks that changed with the layout would push a label out
        self.figure, self._loss = left.figure, loss
        self._line, (self._residuals, self._dots) = left.lines[-1], left.collections[-2:]
        left.interactive = self  # matplotlib holds widgets weakly, and the user may not at all
        if type(self.figure.canvas.new_timer()) is library("backend_bases").TimerBase:
            print(STILL)  # a canvas with no timer of its own has no event loop

    def __repr__(self) -> str:
        return f"Interactive(w={self.w}, b={self.b}, cost={self.cost})"

    def _move(self, w: float, b: float) -> None:
        self.w, self.b, self.cost = float(w), float(b), float(self._loss(w, b))
        x, y = self._dots.get_offsets().T
        self._line.set_ydata(w * self._line.get_xdata() + b)
        self._residuals.set_segments(np.array([[x, y], [x, w * x + b]]).transpose(2, 0, 1))
        # The frame holds still, unless the whole line would be out of sight.
        (low, high), middle = around(y, 0.5), w * x.mean() + b
        frame = (low, high) if low < middle < high else around([low, high, middle], 0.1)
        self.axes[0].set(title=f"w = {w:.4g}\nb = {b:.4g}", ylim=frame)


def slider(
    x: Any, y: Any, w_range: Range | None = None, *, w: Any = None, b: float = 0.0, ax: Any = None
) -> Interactive:
    """A slider for w: it moves the line w·x + b and its point on J(w), which is half the MSE.

    `w` is where it starts, and `ax` a pair of axes. In a script, call `plt.show()` next. In a
    notebook, run `%matplotlib widget` first.

    >>> live = tg.plot.slider([1, 2, 3], [1, 2, 3])
    This is a still picture...
    >>> live.widget.set_val(0.5)
    >>> round(live.cost, 4)
    0.5833
    """
    b, (data, both) = within("b", b), _data_and_loss(x, y)
    best = least_squares(data.X, data.y - b, fit_intercept=False)[0].item()
    (low, high), w = _range_and_start("w", w_range, w, best, abs(best))
    live, loss = Interactive(x, y, both, ax), lambda w: both(w, b)
    curve = cost(loss, (low, high), ax=live.axes[1])
    curve.set(xlim=(low, high), ylim=curve.get_ylim())
    (touching,), (dot,) = curve.plot([], "--", color="C1"), curve.plot([], "o", color="C1")

    def move(w: float) -> None:
        ends, value, slope = tangent(loss, w, (low, high))
        touching.set_data(*ends)
        dot.set_data([w], [value])
        curve.set_title(f"J = {value:.4g}\nslope {slope:.4g}")
        live._move(w, b)

    def let_go(event: Any) -> None:
        """A browser does not report a button that is released outside the figure."""
        if live.widget.drag_active and event.buttons == set():
            live.widget.drag_active = False
            event.canvas.release_mouse(track)

    track = curve.inset_axes((0, -0.34, 1, 0.1))
    live.figure.canvas.mpl_connect("motion_notify_event", let_go)  # before the slider hears of it
    # It stops at round numbers: no pixel lies exactly at the w = 1 that a lesson asks for.
    stops = library("ticker").MaxNLocator(100, steps=[1, 2, 5]).tick_values(low, high)
    stops = np.union1d(stops.round(int(5 - np.log10(high - low))).clip(low, high), w)
    live.widget = library("widgets").Slider(track, "w", low, high, valinit=w, valstep=stops)
    live.widget.valtext.set_visible(False)  # the title has it
    live.widget.on_changed(move)
    move(w)
    return live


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

    `w` and `b` are where it starts, and `ax` a pair of axes. It is shown as `slider` is.

    >>> tg.plot.click([1, 2], [300, 500], w=200, b=100)
    This is a still picture...
    Interactive(w=200.0, b=100.0, cost=0.0)
    """
    data, loss = _data_and_loss(x, y)
    slopes, best_b = least_squares(data.X, data.y)
    # As far as a flat line on one side, and as far again on the other.
    w_reach = data.y.std() / data.X.std() if data.X.std() and data.y.std() else 1.0
    b_reach = w_reach * np.hypot(data.X.mean(), data.X.std())
    w_range, w = _range_and_start("w", w_range, w, slopes.item(), w_reach)
    b_range, b = _range_and_start("b", b_range, b, best_b, b_reach)
    live = Interactive(x, y, loss, ax)
    chart = live.axes[1]
    draw_map(chart, fine_grid(loss, w_range, b_range), label=None)
    chart.set(xlabel="w", ylabel="b")
    (dot,) = chart.plot([w], [b], "o", color="C1", markersize=9)

    def move(w: float, b: float) -> None:
        dot.set_data([w], [b])
        live._move(w, b)
        chart.set_title(f"J = {live.cost:.4g}\nclick to choose")

    def on_click(event: Any) -> None:
        is_zooming = live.figure.canvas.widgetlock.locked()
        if event.inaxes is chart and event.button == 1 and not is_zooming:
            move(event.xdata, event.ydata)
            live.figure.canvas.draw_idle()

    live.widget = library("widgets").Cursor(chart, useblit=True, color="C1", linewidth=0.5)
    live.widget.connect_event("button_press_event", on_click)
    move(w, b)
    return live


def _data_and_loss(x: Any, y: Any) -> tuple[Data, Loss]:
    data = Data(x, y)
    if data.width != 1:
        raise ValueError(f"x must be one column, not {data.width}: choose one")
    table = np.column_stack([data.X, np.ones(len(data.y)), data.y])
    if len(table) > MOST_POINTS:  # three rows that have the same mean squared error for every line
        table = np.linalg.qr(table, "r") * np.sqrt(3 / len(table))
    return data, lambda w, b: losses.half_mse(w * table[:, 0] + b * table[:, 1], table[:, 2])


def _range_and_start(name: str, given: Any, start: Any, best: float, reach: float) -> Any:
    """By default the range is about the best value, and the start is to one side of that."""
    if given is None:
        held = best if start is None else within(name, start)
        given = around([best - reach, best + reach, held], 0.25)
    low, high = limits = as_range(given, f"{name}_range")
    return limits, 0.7 * low + 0.3 * high if start is None else within(name, start, limits)
