"""The loss against time."""

from numbers import Real
from typing import Any

import numpy as np

from ..training.history import Result
from .canvas import Axes, axes, legend, library, line_style
from .inputs import is_several, labelled, own_run, plain


def learning_curves(runs: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss of each run, its validation loss, and the point that early stopping kept.

    `runs` is a Result, a fitted model or your own list of losses, or a dict of them by label. Time
    is in epochs, which for batch descent are steps. Losses that span 20 times get a log scale.

    >>> tg.plot.learning_curves([4, 1, 0.25]).lines[0].get_ydata()
    array([4.  , 1.  , 0.25])
    """
    earlier = [line for line in getattr(ax, "lines", []) if line.get_gid() == "run"]
    found = labelled(runs, _own_losses, [line.get_label() for line in earlier])
    ax, shown = axes(ax), [line.get_ydata() for line in earlier]
    for i, (label, run) in enumerate(found.items(), len(earlier)):
        history, has_validation = run.history, len(run.history.val_loss) > 0
        prefix = f"{label}: " if is_several(runs) or earlier else ""
        name = label if prefix and not has_validation else f"{prefix}training"
        name += " (diverged)" * (run.status == "diverged")
        style: dict = line_style(i) | {"marker": "." if len(history) <= 30 else None}
        ax.plot(history.epoch, history.loss, label=name, gid="run", **style)
        if has_validation:
            style |= {"color": f"C{i if prefix else 1}", "linestyle": "--", "gid": "named"}
            ax.plot(history.epoch, history.val_loss, label=f"{prefix}validation", **style)
            if run.best_step < run.steps or run.status == "early_stopped":
                best = np.searchsorted(history.step, run.best_step)
                point = history.epoch[best], history.val_loss[best]
                kept = f"{prefix}early stopping keeps epoch {point[0]:,}"
                ax.plot(*point, "*", color=style["color"], ms=14, label=kept, gid="named")
        losses = np.append(history.loss, history.val_loss)
        if len(found) > 1:  # one that blows up would flatten the others
            losses = np.minimum(losses, losses[0] + 100 * abs(losses[0]) or np.inf)
        shown.append(losses)

    _scale(ax, np.concatenate(shown))
    by_step = all((run.history.epoch == run.history.step).all() for run in found.values())
    ax.set(xlabel="step" if by_step else "epoch", ylabel="loss")
    ax.xaxis.set_major_locator(library("ticker").MaxNLocator("auto", steps=[1, 2, 5], integer=True))
    legend(ax, beside=len(ax.lines) > 8)
    return ax


def _own_losses(entries: list) -> Result:
    losses = np.array([plain(entry) for entry in entries], object).ravel()
    if len(losses) != len(entries) or not all(isinstance(x, Real) for x in losses):
        raise ValueError("a list of losses has a number for each step: put several lists in a dict")
    return own_run([], losses.astype(float))


def _scale(ax: Axes, losses: np.ndarray) -> None:
    losses = losses[np.isfinite(losses)] if np.isfinite(losses).any() else np.zeros(1)
    positive, high = losses[losses > 0], min(losses.max(), 1e200)
    if losses.min() >= 0 and len(positive) and high > 20 * (low := positive.min()):
        ax.set(ylim=(low / 2, high * 2), yscale="log")
    elif spare := 0.05 * (high - losses.min()):
        ax.set(yscale="linear", ylim=(losses.min() - spare, high + spare))
