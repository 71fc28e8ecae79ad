"""Putting the end of a run into words: its status, its cause and its cure."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ..optim import SGD, Newton
from ..optim.newton import is_textbook_newton
from ..optim.problem import Point
from .judge import NOISY
from .rates import sharpest_curvature

if TYPE_CHECKING:
    from .loop import Run

Verdict = tuple[str, str]

RESCALE = "standardise the columns"
PERFECT = (
    "the loss is all but zero, so the data is fitted perfectly, and larger weights may lower it "
    "for ever. Add a penalty, or stop early on validation data"
)


def converged(run: Run) -> Verdict:
    reason = "no step nearby lowers the loss"
    if run.settings.gtol and run.point.slope_norm < run.settings.gtol:
        reason = f"the gradient's norm is under gtol={run.settings.gtol:g}"
    elif run.judge.tolerance is NOISY:
        reason = "the loss is as near its minimum as noisy batches allow"
    return "converged", f"converged after {_steps(run.steps)}: {reason}"


def saddle(run: Run) -> Verdict:
    return "stalled", (
        f"stalled at step {run.steps}: this is a maximum or a saddle, not a minimum. Start "
        "somewhere else (at random, if all the parameters began equal), or leave out optimizer"
    )


def no_minimum(run: Run) -> Verdict:
    return "diverged", (
        f"diverged at step {run.steps}: the loss falls without limit, so it has no minimum. "
        "Check its sign, or add a penalty"
    )


def levels_off(run: Run) -> Verdict:
    return "stalled", (
        f"stalled at step {run.steps}: the loss levels off as the parameters grow without limit, "
        "so there is no minimum this way. Add a penalty (separable classes need one), or start "
        "somewhere else"
    )


def diverged(run: Run, step: int) -> Verdict:
    cure = "the loss became NaN or infinite; "
    if run.descent is None:
        cure += "use Newton(damped=True), or start nearer the minimum"
    elif (limit := _stable_rate(run)) is None:
        cure += f"{RESCALE} or lower `lr`"
    elif run.descent.rate(0) > limit:
        cure = f"rates above {limit:.2g} are unstable here; {RESCALE} or lower `lr`"
    else:
        cure = f"the loss grows without bound, or left its domain; {RESCALE} or lower `lr`"
    return "diverged", f"diverged at step {step}: {cure}"


def stuck(run: Run) -> Verdict:
    """The optimizer can go no further."""
    judge, point = run.judge, run.point
    if judge.is_minimum(point, at_end=True):
        return converged(run)
    if judge.is_saddle(point):
        return saddle(run)
    parabola = judge.parabola(point)
    if judge.has_run_away or judge.runs_away(point, parabola.step):
        return levels_off(run)
    if _is_perfect(run):
        cause = PERFECT
    elif judge.is_on_plateau(point):
        cause = (
            "the loss is level here, because some parameter has no effect, as in a saturated "
            f"sigmoid or a dead ReLU. Start nearer the answer, or {RESCALE}"
        )
    elif is_textbook_newton(run.settings.optimizer):
        cause = "the loss has no curvature here for Newton's step to use. Leave out optimizer"
    elif run.descent is not None and point.slope_norm:
        cause = f"the steps are too small to change the parameters. Raise `lr`, or {RESCALE}"
    elif parabola.gain <= 1e-10 * judge.size_of_loss(point):
        cause = (
            "the loss is level here, but this is no minimum that can be confirmed. Start "
            f"somewhere else, or {RESCALE}"
        )
    else:
        cause = (
            "no step lowers the loss, though its gradient says that one should. If the loss is "
            "random or has jumps, use tg.optim.SGD or Adam. If it is undefined just beyond here, "
            f"fit the log of a parameter that must stay positive. Otherwise {RESCALE}"
        )
    return "stalled", f"stalled at step {run.steps}: {cause}"


def out_of_steps(run: Run) -> Verdict:
    settings, judge, point, start = run.settings, run.judge, run.point, run.start
    is_sgd = isinstance(settings.optimizer, SGD)
    if is_sgd and run.descent is not None and point.loss > start.loss:
        if point.loss - start.loss > 10 * abs(start.loss) or not run.descent.batch_size:
            if run.descent.rate(0) > (_stable_rate(run) or np.inf):
                return diverged(run, run.steps)

    stopped = f"stopped after {_steps(run.steps)}"
    more = "raise `epochs`" if run.batch_size or settings.epochs else "raise `max_steps`"
    if settings.gtol == 0:
        return "max_steps", f"{stopped}, as asked"
    if run.descent is not None and point.loss > start.loss + abs(start.loss) / 2:
        cause = "the loss ended well above where it began; lower `lr`"
        return "diverged", f"diverged at step {run.steps}: {cause}"
    if settings.gtol is None and _is_perfect(run) and not judge.is_minimum(point):
        return "max_steps", f"{stopped}: {PERFECT}"
    # A user who set the budget is owed a quick return more than a diagnosis.
    if settings.has_budget and run.objective.size * run.objective.numbers > 1_000_000:
        return "max_steps", f"{stopped}, before a minimum was confirmed: {more} to go on"
    if settings.gtol is None and judge.is_minimum(point, at_end=run.descent is not None):
        return converged(run)

    cause = f"the loss is still falling; {more}"
    if run.descent is not None:
        rate = float(run.descent.rate(run.descent.memory.steps))
        sharpest = sharpest_curvature(run.objective, _bottom(run) if run.has_risen else point, None)
        step = judge.parabola(point).step
        gentlest = abs(step @ run.objective.hvp(point.w, step)) / (step @ step or 1)
        if (
            is_sgd
            and sharpest
            and rate > 0.999 * (limit := settings.optimizer.stable_rate(sharpest))
        ):
            cause = f"it bounces, since rates above {limit:.2g} are unstable here; lower `lr`"
        elif 0 < 1e3 * gentlest < sharpest:
            cause = (
                f"the loss is a narrow valley, {sharpest / gentlest:.1g} times more curved across "
                f"than along, so descent crawls; {RESCALE}, or leave out optimizer"
            )
        elif run.has_risen:
            cure = "lower `lr`, or give it a schedule" if settings.optimizer.lr else more
            cause = f"it wanders around the minimum; {cure}"
        elif settings.optimizer.lr is not None:
            cause += " or `lr`"
    elif is_textbook_newton(settings.optimizer) and run.has_risen:
        cause = "the textbook step leaps about; use Newton(damped=True), or start nearer"
    return "max_steps", f"{stopped}, short of a minimum: {cause}"


def _is_perfect(run: Run) -> bool:
    """Whether the loss has all but vanished, and scaling the parameters up does it no harm."""
    point = run.point
    return 0 <= point.loss < 1e-6 * run.start.loss and (
        run.objective.at(1.1 * point.w).loss < point.loss
    )


def _bottom(run: Run) -> Point:
    """The minimum that a descent is bouncing around, whose curvature is the one that matters."""
    if run.objective.size > 50:
        return run.point
    return [run.point, *islice(Newton().path(run.objective, run.point), 20)][-1]


def _stable_rate(run: Run) -> float | None:
    if not isinstance(run.settings.optimizer, SGD):
        return None
    curvature = sharpest_curvature(run.objective, run.start, run.batch_size) - run.objective.pull
    return run.settings.optimizer.stable_rate(curvature) if curvature > 0 else None


def _steps(count: int) -> str:
    return f"{count:,} step{'s' * (count != 1)}"
