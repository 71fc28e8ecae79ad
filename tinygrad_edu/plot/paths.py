"""The path of a descent over its loss, as a picture and as an animation."""

from typing import Any

import numpy as np

from ..options import signature
from ..tensor.tensor import Tensor
from ..training.history import Result
from ..trees import flatten, leaf_paths, tree_map
from .canvas import Range, around, as_range, axes, ink, legend, library, line_style, panels, text
from .grids import Loss, fine_grid, grid, height_of, values
from .inputs import is_several, labelled, own_run, plain
from .landscape import draw_map

MOST_FRAMES = 40
MOST_DOTS = 100


def descent(
    runs: Any,
    *,
    loss: Loss | None = None,
    w_range: Range | None = None,
    b_range: Range | None = None,
    ax: Any = None,
) -> Any:
    """The steps of a run with one parameter on its curve, or with two on its contour map.

    `runs` is a Result, a fitted model, or your own list of points, which is drawn on `loss(point)`
    or `loss(w, b)`. A dict of runs is drawn side by side and gives an array of axes, unless `ax` is
    one Axes for all to share. `w_range` and `b_range` frame the first and the second parameter.

    >>> tg.plot.descent([2, 1, 0.5], loss=lambda w: w**2).lines[1].get_ydata()
    array([4.  , 1.  , 0.25])
    """
    is_shared = ax is not None and not np.ndim(ax)
    earlier = getattr(axes(ax), "panel", None) if is_shared else None
    paths = list(earlier.paths) if earlier and earlier.lines[0] in ax.lines else []
    taken = [path.label for path in paths]
    for label, run in labelled(runs, lambda points: _own_points(points, loss), taken).items():
        paths.append(Path(label, run, like=paths[0].names if paths else []))
    counts = {len(path.names) for path in paths}
    if is_shared and len(counts) > 1:
        raise ValueError("runs of one parameter and of two cannot share an Axes: leave out ax")
    if b_range is not None and 2 not in counts:
        raise ValueError("b_range frames a second parameter, and there is none: leave it out")
    frames = {n: _frame([p for p in paths if len(p.names) == n], w_range, b_range) for n in counts}

    groups = [paths] if is_shared else [[path] for path in paths]
    across = 2 if 2 in counts or len(groups) in (2, 4) else 3
    found = panels(ax, len(groups), across, (1.5 / across, 0.85) if len(groups) > 1 else (1, 1))
    for artist in earlier.artists if earlier and taken else []:
        artist.remove()  # the loss is drawn anew, in a frame that holds the new paths too
    for i, (each, group) in enumerate(zip(found, groups)):
        each.panel = Panel(each, group, frames[len(group[0].names)], i)
    if counts == {1}:  # on a curve, each panel has chosen its own heights
        library().setp(found, ylim=around([each.get_ylim() for each in found], 0))
    return found if is_several(runs) and not is_shared else found[0]


def animate(runs: Any, **options: Any) -> Any:
    """`descent`, with the same options, step by step: a matplotlib animation of up to 40 frames.

    It plays in a window, or as the last line of a notebook's cell.
    `animation.save("descent.gif", writer="pillow")` saves it.

    >>> animation = tg.plot.animate(tg.minimize(lambda t: t**2 + 5 * np.sin(t), -5.0))
    >>> "<script" in animation._repr_html_()
    True
    """
    drawn = [ax.panel for ax in np.ravel(descent(runs, **options))]
    figure = drawn[0].ax.figure.figure  # the whole figure, if the axes are in a part of one
    steps = np.unique(np.hstack([p.run.history.step for panel in drawn for p in panel.paths]))
    if len(steps) > MOST_FRAMES:  # the first steps are the long ones, so few of them are skipped
        skipped = np.geomspace(1, len(steps) - MOST_FRAMES + 1, MOST_FRAMES).round() - 1
        steps = steps[np.arange(MOST_FRAMES) + skipped.astype(int)]

    class Animation(library("animation").FuncAnimation):  # type: ignore[misc]
        def _repr_html_(self) -> str:
            library().close(figure)  # or a notebook shows a still copy too
            return self.to_jshtml()

    if options.get("ax") is None:  # a layout for each frame is slow, and makes the axes tremble
        figure.draw_without_rendering()
        figure.set_layout_engine(None)
    for panel in drawn:  # nor should a legend hop about to avoid the growing path
        box = panel.ax.get_legend()
        box.set_loc(tuple(panel.ax.transAxes.inverted().transform(box.get_window_extent().p0)))
    show = lambda step: [panel.show(step) for panel in drawn]
    figure.animation = Animation(figure, show, steps, interval=200)  # it plays while it is held
    return figure.animation


class Path:
    """`points` has a row for each entry of the history, and a column for each of `names`."""

    def __init__(self, label: str, run: Result, like: list[str]) -> None:
        self.label, self.run, self.losses = label, run, run.history.loss
        self.leaves, self.rebuild = flatten(run.history.params[0])
        if (count := sum(map(np.size, self.leaves))) > 2:
            raise ValueError(
                f"a path can be drawn for one or two parameters, and this run has {count:,}: "
                "use tg.plot.learning_curves, or a dict if these are several paths"
            )
        if count == 1 and np.isnan(self.losses[0]):
            raise ValueError("a path of one parameter lies on its loss: pass a finite loss=")
        self.order = -1 if self._names()[::-1] == like else 1  # a run of {b, w} among {w, b}
        self.names = self._names()[:: self.order]
        self.points = np.array([_numbers(params)[:: self.order] for params in run.history.params])
        self.xy = np.column_stack([self.points, self.losses])[:, :2]
        rise = self.losses[~np.isnan(self.losses)][-1:] - self.losses[0]
        self.blows_up = run.status == "diverged" or any(rise > 100 * abs(self.losses[0]))

    def height(self, *point: float) -> float:
        parts = np.split(np.array(point[:: self.order]), [np.size(self.leaves[0])])
        params = [part.reshape(np.shape(leaf))[()] for part, leaf in zip(parts, self.leaves)]
        try:
            return self.run.loss_at(self.rebuild(params))  # type: ignore[misc]
        except (ValueError, ArithmeticError):  # the frame may reach where the loss is not defined
            return np.nan

    def lies_on(self, other: "Path") -> bool:
        """Whether the other's loss, as it is now, is the one that this path went down."""
        some = np.linspace(0, len(self.points) - 1, 5).astype(int)
        then, now = self.losses[some], values(other.height, *self.points[some].T)
        return all((abs(now - then) <= 1e-4 * abs(then) + 1e-6 * abs(then[0]))[abs(then) < 1e300])

    def title(self, entries: int) -> str:
        """Where the run is after this many entries, or how it ended."""
        run, loss = self.run, self.losses[entries - 1]
        state = f"step {run.history.step[entries - 1]:,}"
        if entries == len(self.points):
            status = "stopped" if run.status == "max_steps" else run.status.replace("_", " ")
            state, loss = f"{status} at {state}", run.loss
        return f"{self.label}\n{state}" + f"\nloss {loss:.4g}" * (not np.isnan(loss))

    def _names(self) -> list[str]:
        names = []
        for keys, leaf in zip(leaf_paths(self.run.history.params[0]), self.leaves):
            name = "".join(f".{key}" if isinstance(key, str) else f"[{key}]" for key in keys)
            name = name[1:] if name.startswith(".") else f"w{name}"
            names += [name] if np.size(leaf) == 1 else [f"{name}[{i}]" for i in range(leaf.size)]
        return [text(name) for name in names]


class Panel:
    """Paths on one Axes, over the loss of the first that has one."""

    def __init__(self, ax: Any, paths: list[Path], limits: list[Range], number: int) -> None:
        self.ax, self.paths, before = ax, paths, set(ax.get_children())
        self.artists, self.lines, self.ends = list[Any](), list[Any](), list[Any]()
        if not any(artist.get_gid() == "loss" for artist in before):  # from `cost` or `contour`
            self._draw_loss(limits)
        ax.axis(ax.axis())  # the frame stays, wherever the paths go
        for i, path in enumerate(paths, number):
            label = path.label + " (diverged)" * (path.run.status == "diverged")
            style = line_style(i) | {"marker": ".", "markevery": slice(MOST_DOTS)}
            style |= {"label": label, "gid": "named"} if len(paths) > 1 else {}
            self.lines += ax.plot(*path.xy.T, **style)
        for path in paths:
            last = path.xy[np.searchsorted(path.run.history.step, path.run.best_step)]
            end = "" if path.run.status == "diverged" else "end"
            ax.plot(*path.xy[0], "o", color=ink(), mfc=ax.get_facecolor(), mew=1.5, label="start")
            self.ends += ax.plot(*last, "*", color=ink(), ms=11, label=end)
        legend(ax)
        self.artists += set(ax.get_children()) - before
        self.show()

    def show(self, step: float = np.inf) -> None:
        """Draw the paths only as far as `step`."""
        for path, line, end in zip(self.paths, self.lines, self.ends):
            count = int(np.searchsorted(path.run.history.step, step, side="right"))
            line.set_data(*path.xy[:count].T)
            end.set_visible(count == len(path.xy))
        shared = f"step {step:,}" if step < np.inf else ""
        self.ax.set_title(path.title(count) if len(self.paths) == 1 else shared)

    def _draw_loss(self, limits: list[Range]) -> None:
        ax, names, label, curve = self.ax, self.paths[0].names, "loss", np.array([])
        first = next((path for path in self.paths if path.run.loss_at), None)
        if first is None or not first.lies_on(first):  # it may read a variable that has changed
            why = "is random or has changed" if first else "was not given, or not kept"
            ax.text(0.02, 0.02, f"the loss {why}", transform=ax.transAxes)
        else:
            label += f" of {first.label}" * (not all(path.lies_on(first) for path in self.paths))
            if len(names) == 2:
                self.artists += [draw_map(ax, fine_grid(first.height, *limits), label).colorbar]
            else:
                w, curve = grid(first.height, *limits, side=401)
                ax.plot(w, curve, color=ink(0.6))
        if len(names) == 1:
            w, J = np.concatenate([path.xy for path in self.paths]).T
            inside = (limits[0][0] <= w) & (w <= limits[0][1]) & (abs(J) < 1e300)
            J = J[inside] if inside.any() else J[:1]
            curve = np.minimum(curve[np.isfinite(curve)], around(J, 1.0)[1])  # or a wall dwarfs J
            limits = [*limits, around([*J, *curve], 0.05)]
        ax.set(xlim=limits[0], ylim=limits[1], xlabel=names[0], ylabel=[*names, label][1])


def _own_points(points: list, loss: Loss | None) -> Result:
    """The run that a user's own loop left in a list."""
    ends = zip(flatten(points[0])[0], flatten(points[-1])[0])
    if len(points) > 1 and any(a is b and isinstance(a, np.ndarray | Tensor) for a, b in ends):
        raise ValueError("this list holds one array again and again: append w.tolist(), a copy")
    params = tree_map(lambda leaf: np.array(plain(leaf), float), points)
    shapes = {repr(tree_map(np.shape, point)) for point in params}
    if len(shapes) > 1 or not np.isfinite(_numbers(params[0])).all():
        raise ValueError("a path starts at a finite point, and all its points are shaped alike")
    if loss is None:
        return own_run(params, np.full(len(params), np.nan))
    is_pair = sum(p.default is p.empty for p in signature(loss).parameters.values()) == 2
    rebuild = flatten(params[0])[1]
    height = height_of(loss if is_pair else lambda *leaves: loss(rebuild(leaves)), "loss(point)")
    loss_at = lambda point: height(*(_numbers(point) if is_pair else flatten(point)[0]))
    return own_run(params, values(lambda i: loss_at(params[i]), np.arange(len(params))), loss_at)


def _frame(paths: list[Path], w_range: Any, b_range: Any) -> list[Range]:
    """A range for each parameter. A run that blows up would shrink all else to a dot."""
    calm = np.concatenate([path.points[: 1 if path.blows_up else None] for path in paths])
    shown = np.concatenate([calm, *[path.points[:4] for path in paths]])
    if not all(path.blows_up for path in paths):
        shown = shown.clip(*np.transpose([around(x[np.isfinite(x)], 2.0) for x in calm.T]))
    own = [around(x[np.isfinite(x)].clip(-1e150, 1e150), 0.3) for x in shown.T]
    given = zip(own, [w_range, b_range], ["w_range", "b_range"])
    return [own if pair is None else as_range(pair, name) for own, pair, name in given]


def _numbers(params: Any) -> np.ndarray:
    return np.concatenate(flatten(params)[0], axis=None, dtype=float)
