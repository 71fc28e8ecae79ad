"""The loss against time."""

from typing import Any

import numpy as np

from .canvas import COLOURS, axes, colour, legend, library
from .inputs import is_several, labelled


def learning_curves(runs: Any, *, ax: Any = None) -> Any:
    """The training loss of each run, its validation loss, and the point that early stopping kept.

    `runs` is a Result or a fitted model, or a list of them, or a dict by label. Time is in epochs,
    which for batch descent are steps. Losses that span a factor of 20 get a log scale.

    >>> result = tg.minimize(lambda t: t**2, 2.0, optimizer=tg.optim.SGD(lr=0.25), max_steps=2)
    >>> tg.plot.learning_curves(result).lines[0].get_ydata()
    array([4.  , 1.  , 0.25])
    """
    pairs, ax = labelled(runs), axes(ax)
    shown, earlier = [], len(ax.lines)
    for i, (label, result) in enumerate(pairs):
        history, has_validation = result.history, len(result.history.val_loss) > 0
        prefix = f"{label}: " if is_several(runs) else ""
        name = label if prefix and not has_validation else f"{prefix}training"
        name += " (diverged)" * (result.status == "diverged")
        style = {"color": colour(i), "marker": "." if len(history) <= 30 else None}
        dashes = "-" if i < len(COLOURS) else "-."
        ax.plot(history.epoch, history.loss, linestyle=dashes, label=name, **style)
        if has_validation:
            style["color"] = colour(i if len(pairs) > 1 else 1)
            ax.plot(history.epoch, history.val_loss, "--", label=f"{prefix}validation", **style)
            if result.best_step < result.steps or result.status == "early_stopped":
                best = np.searchsorted(history.step, result.best_step)
                point = history.epoch[best], history.val_loss[best]
                kept = f"{prefix}early stopping keeps epoch {point[0]:,}"
                ax.plot(*point, "*", color=style["color"], mec="black", ms=13, label=kept, zorder=3)
        losses = np.append(history.loss, history.val_loss)
        if result.status == "diverged" and len(pairs) > 1:  # it would flatten the others
            losses = np.minimum(losses, losses[0] + 100 * abs(losses[0]))
        shown.append(losses[np.isfinite(losses)])

    _scale(ax, np.concatenate(shown))
    by_step = all((result.history.epoch == result.history.step).all() for _, result in pairs)
    ax.set(xlabel="step" if by_step else "epoch", ylabel="loss")
    ax.xaxis.set_major_locator(library("ticker").MaxNLocator("auto", steps=[1, 2, 5], integer=True))
    legend(ax, beside=len(ax.lines) > 8, named_by_user=ax.lines[earlier:])
    return ax


def _scale(ax: Any, losses: np.ndarray) -> None:
    positive, high = losses[losses > 0], min(losses.max(), 1e200)
    if losses.min() >= 0 and len(positive) and high > 20 * (low := positive.min()):
        ax.set_ylim(low / 2, high * 2)
        ax.set_yscale("log")
    elif spare := 0.05 * (high - losses.min()):
        ax.set_ylim(losses.min() - spare, high + spare)
