"""The path of a descent over its loss, as a picture and as an animation."""

from typing import Any

import numpy as np

from ..engine.trees import flatten, leaf_paths
from ..training.history import Result
from .canvas import BLUE, RED, Range, around, as_range, legend, library, panels, text
from .grids import fine_grid, grid, values
from .inputs import is_several, labelled
from .landscape import draw_map

MOST_FRAMES = 40
MOST_DOTS = 100


def descent(
    runs: Any, *, w_range: Range | None = None, b_range: Range | None = None, ax: Any = None
) -> Any:
    """The steps of a run with one parameter on its curve, or with two on its contour map.

    `runs` is a Result or a fitted model. A list of them, or a dict by label, is drawn side by side
    and gives an array of axes. `w_range` and `b_range` frame the first and the second parameter.
    Without them the frame holds the path, or the first steps of one that diverged.

    >>> result = tg.minimize(lambda t: t**2, 2.0, optimizer=tg.optim.SGD(lr=0.25), max_steps=2)
    >>> tg.plot.descent(result).lines[1].get_xdata()
    array([2. , 1. , 0.5])
    """
    found = np.array([path.ax for path in _draw(runs, w_range, b_range, ax)])
    return found if is_several(runs) else found[0]


def animate(
    runs: Any, *, w_range: Range | None = None, b_range: Range | None = None, ax: Any = None
) -> Any:
    """`descent`, step by step, as a matplotlib animation of up to 40 frames.

    It plays in a window, or as the last line of a notebook's cell.
    `animation.save("descent.gif", writer="pillow")` saves it.

    >>> animation = tg.plot.animate(tg.minimize(lambda t: t**2 + 5 * np.sin(t), -5.0))
    >>> "<script" in animation._repr_html_()
    True
    """
    paths = _draw(runs, w_range, b_range, ax)
    figure = paths[0].ax.figure.figure  # the whole figure, if the axes are in a part of one
    steps = np.unique(np.concatenate([path.result.history.step for path in paths]))
    if len(steps) > MOST_FRAMES:  # the first steps are the long ones, so few of them are skipped
        skipped = np.geomspace(1, len(steps) - MOST_FRAMES + 1, MOST_FRAMES).round() - 1
        steps = steps[np.arange(MOST_FRAMES) + skipped.astype(int)]

    def show(step: int) -> None:
        for path in paths:
            path.show(step)

    class Animation(library("animation").FuncAnimation):  # type: ignore[misc]
        def _repr_html_(self) -> str:
            library().close(figure)  # or a notebook shows a still copy too
            return self.to_jshtml()

    if ax is None:  # a layout worked out for each frame is slow, and makes the axes tremble
        figure.draw_without_rendering()
        figure.set_layout_engine(None)
    for path in paths:  # nor should a legend hop about to avoid the growing path
        box = path.ax.get_legend()
        box.set_loc(tuple(path.ax.transAxes.inverted().transform(box.get_window_extent().p0)))
    figure.animation = Animation(figure, show, steps, interval=200)  # it plays while it is held
    return figure.animation


class Path:
    """One run: `points` has a row for each entry of its history, and `frame` a range a column."""

    def __init__(self, label: str, result: Result) -> None:
        self.label, self.result = label, result
        self.leaves, self.rebuild = flatten(result.params)
        if (count := sum(map(np.size, self.leaves))) > 2:
            raise ValueError(
                f"a path can be drawn for one or two parameters, and this run has {count:,}: "
                "use tg.plot.learning_curves"
            )
        rows = [np.concatenate(flatten(params)[0], axis=None) for params in result.history.params]
        self.points = framed = np.array(rows, float)
        if result.status == "diverged":  # its last steps would shrink all the others to a dot
            distance = np.abs(self.points - self.points[0]).max(axis=1)
            framed = self.points[: max(3, np.sum(distance <= 8 * distance[:2].max()))]
        self.frame = [around(np.clip(column, -1e150, 1e150), 0.3) for column in framed.T]

    def height(self, *point: float) -> float:
        parts = np.split(np.array(point), np.cumsum([np.size(leaf) for leaf in self.leaves]))
        params = [part.reshape(np.shape(leaf))[()] for part, leaf in zip(parts, self.leaves)]
        try:
            return self.result.loss_at(self.rebuild(params))  # type: ignore[misc]
        except (ValueError, ArithmeticError):  # the frame may reach where the loss is not defined
            return np.nan

    def draw(self, ax: Any) -> None:
        self.ax, losses, names = ax, self.result.history.loss, self._names()
        missing = self._why_no_loss()
        if missing:
            ax.text(0.02, 0.02, missing, transform=ax.transAxes, fontsize="small")
        if len(names) == 1:
            self.xy = np.column_stack([self.points, losses])
            (w,), ((low, high),) = self.points.T, self.frame
            heights = losses[(low <= w) & (w <= high)]
            if not missing:
                w, J = grid(self.height, *self.frame, side=401)
                ax.plot(w, J, color=BLUE)
                # A wall just beside the path must not flatten it.
                top = around(heights, 1.0)[1] if len(heights) else np.inf
                heights = np.append(heights, np.minimum(J[np.isfinite(J)], top))
            limits = [*self.frame, around(heights if len(heights) else losses, 0.05)]
        else:
            self.xy, limits = self.points, self.frame
            if not missing:
                draw_map(ax, fine_grid(self.height, *self.frame), label="loss")
        dots = slice(MOST_DOTS)
        (self.line,) = ax.plot(*self.xy.T, ".-", color=RED, linewidth=1.2, markevery=dots)
        ax.plot(*self.xy[0], "o", color="black", markerfacecolor="white", label="start")
        last = self.xy[np.searchsorted(self.result.history.step, self.result.best_step)]
        (self.end,) = ax.plot(*last, "*", color="black", markersize=11)
        self.end.set_label("" if self.result.status == "diverged" else "end")
        ax.set(xlim=limits[0], ylim=limits[1], xlabel=names[0], ylabel=[*names, "loss"][1])
        self._set_title(self._ending())
        legend(ax)

    def show(self, step: int) -> None:
        """Draw the path only as far as `step`."""
        history = self.result.history
        count = np.searchsorted(history.step, step, side="right")
        self.line.set_data(*self.xy[:count].T)
        self.end.set_visible(is_over := count == len(history))
        now = f"step {history.step[count - 1]:,}, loss {history.loss[count - 1]:.4g}"
        self._set_title(self._ending() if is_over else now)

    def _set_title(self, state: str) -> None:
        self.ax.set_title(f"{self.label}\n{state}", fontsize="medium")

    def _ending(self) -> str:
        result = self.result
        status = "stopped" if result.status == "max_steps" else result.status.replace("_", " ")
        return f"{status} at step {result.steps:,}, loss {result.loss:.4g}"

    def _why_no_loss(self) -> str:
        """A loss that reads a variable which has since changed is not the one of this run."""
        if self.result.loss_at is None:
            return "the loss was not kept with this run"
        some = np.linspace(0, len(self.points) - 1, 5).astype(int)
        then, now = self.result.history.loss[some], values(self.height, *self.points[some].T)
        if np.allclose(np.where(np.abs(then) < 1e300, now, then), then, 1e-4, 1e-6 * abs(then[0])):
            return ""
        return "the loss is random or has changed, so it is not drawn"

    def _names(self) -> list[str]:
        names = []
        for keys, leaf in zip(leaf_paths(self.result.params), self.leaves):
            name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)
            name = name[1:] if name.startswith(".") else f"w{name}"
            names += [name] if np.size(leaf) == 1 else [f"{name}[{i}]" for i in range(leaf.size)]
        return [text(name) for name in names]


def _draw(runs: Any, w_range: Any, b_range: Any, ax: Any) -> list[Path]:
    paths = [Path(label, result) for label, result in labelled(runs)]
    for i, (name, given) in enumerate({"w_range": w_range, "b_range": b_range}.items()):
        having = [path for path in paths if i < len(path.frame)]
        if given is not None and not having:
            raise ValueError("b_range frames a second parameter, and there is none: leave it out")
        ranges = [path.frame[i] for path in having]
        for path, (low, high) in zip(having, ranges):
            # Runs are easiest to compare in one frame, unless that would dwarf one of them.
            near = [each for each in ranges if np.ptp([*each, low, high]) < 4 * (high - low)]
            path.frame[i] = around(near, 0) if given is None else as_range(given, name)
    for path, panel in zip(paths, panels(ax, len(paths))):
        path.draw(panel)
    return paths
