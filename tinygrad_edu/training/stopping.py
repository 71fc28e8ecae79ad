"""The one stopping test. It is shown each point of a run, and returns what it finds as data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..optim import SGD, Newton
from ..optim.newton import is_textbook_newton
from ..optim.problem import Point
from .curvature import extreme_curvatures, parabola_at, scatter, unexplained
from .descent import Descent
from .objective import Objective
from .settings import Settings
from .survey import Survey, Tolerance
from .verdict import Finding, status_of

# Each is about what that kind of descent can reach in a reasonable time.
SECOND_ORDER = Tolerance(step=1e-9, gain=1e-13)
FIRST_ORDER = Tolerance(step=1e-6, gain=1e-10)
ROUNDED = Tolerance(step=1e-4, gain=1e-9)  # when the descent can go no further
SINGLE_PRECISION = Tolerance(step=1e-3, gain=1e-5)
NOISY = Tolerance(step=3e-2, gain=1e-3)  # here the gain is beside the loss that is unexplained


@dataclass(frozen=True)
class Knowledge:
    """What a model knows about its own loss, and the test would find slowly or not at all."""

    shortcut: Callable[[Point, bool], Finding | None] = lambda point, is_last: None
    is_convex: bool = False
    explain: Callable[[Finding], Finding] = lambda finding: finding  # gives the cause behind one
    leeway: Callable[[], float] = lambda: 0.0  # a rise in the loss that is no divergence
    is_rescaled: bool = False  # whether the columns have been standardised already


class StoppingTest:
    """`descent` is None for a second-order method, which may take the point `onward` next."""

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        start: Point,
        descent: Descent | None,
        knowledge: Knowledge,
    ) -> None:
        self.objective, self.settings, self.knowledge = objective, settings, knowledge
        self.start, self.descent = start, descent
        self.batch_size = descent.batch_size if descent else None
        self.tolerance = FIRST_ORDER if descent else SECOND_ORDER
        if start.w.dtype == np.float32:
            self.tolerance = SINGLE_PRECISION
        self.is_textbook = descent is not None or is_textbook_newton(settings.optimizer)
        self.onward: Point | None = None
        self.next_look = self.first_change = 0.0
        self.unexplained = math.inf
        self.has_risen = self.has_levelled_off = False
        self.has_hessians = False  # whether the method needs the Hessian at each point in any case
        self._survey: Survey | None = None
        self._last: tuple[np.ndarray, Finding] | None = None

    def after_step(
        self, steps: int, before: Point, point: Point, waited: int, is_last: bool
    ) -> Finding | None:
        """A reason to stop at `point`, which followed `before`. At the start they are the same.

        `waited` is the number of epochs since the validation loss was at its lowest.
        """
        settings, change = self.settings, point.loss - before.loss
        self.has_risen = self.has_risen or change > point.rounding
        self.first_change = self.first_change or abs(change)
        # Only SGD's steps grow with the gradient, so only its rise feeds on itself.
        if change > 0 and point.loss - self.start.loss > 1e6 * self.first_change:
            if isinstance(settings.optimizer, SGD):
                return self.blow_up()

        finding, self.onward = self._look(steps, change, point), None
        if finding and self._is_open(finding) and (self.onward or settings.gtol is None):
            finding = None
        if finding:
            return finding
        if settings.patience is not None and waited >= settings.patience:
            return Finding("patience")
        if is_last:
            return self._when_out_of_steps(point)
        if steps and settings.gtol != 0 and self.descent and self.descent.is_stuck(before, point):
            return self.when_stuck(point)
        return None

    def _look(self, steps: int, change: float, point: Point) -> Finding | None:
        """A survey needs the Hessian, so make one only when it is likely to find something."""
        gtol = self.settings.gtol
        if gtol is not None and point.slope_norm < gtol:
            return self._saddle(point) or Finding("small gradient")
        if gtol is None and (known := self.knowledge.shortcut(point, False)):
            return known
        if point.slope_norm and not steps:
            return None
        is_level = gtol is None and abs(change) <= self._negligible(point)
        is_due = steps >= self.next_look and (is_level or self._has_run_far(point))
        if is_due:
            self.next_look = 1.25 * steps + 1
        is_due = is_due or (is_level and point is self.onward)
        if is_due or (gtol is None and (self.has_hessians or point is self.onward)):
            finding = self._examine(point, is_due)
            return finding if gtol is None or (finding and finding.kind == "bottomless") else None
        return None

    def when_stuck(self, point: Point) -> Finding:
        """The optimizer can go no further."""
        finding = self._at_end(point)
        self._is_open(finding)
        if finding.kind in ("falling", "unconfirmed") and self.is_textbook:
            kind = "tiny steps" if self.descent else "no curvature"
            finding = Finding(kind if point.slope_norm else "plateau")
        return finding

    def _when_out_of_steps(self, point: Point) -> Finding:
        settings, descent = self.settings, self.descent
        if descent and point.loss > self.start.loss and (finding := self._rise(point)):
            return finding
        if known := self.knowledge.shortcut(point, True):
            return known
        if settings.gtol == 0:
            return Finding("as asked")
        # A user who set the budget is owed a quick return more than a diagnosis.
        if settings.has_budget and self.objective.size * self.objective.numbers > 1_000_000:
            return Finding("unexamined")
        finding = self._at_end(point) if descent else self._examine(point, is_level=True)
        if finding and settings.gtol is None and status_of(finding) == "converged":
            return finding
        if finding and finding.kind == "levels off":
            return Finding("perfect")
        if descent:
            return self._why_slow(point, descent)
        return Finding("leaps" if self.is_textbook and self.has_risen else "slow")

    def _is_open(self, finding: Finding) -> bool:
        """Whether there is a lower point to go on to. If the method may jump, it is `onward`."""
        if finding.lower is None or finding.kind == "bottomless":
            return False
        if not self.is_textbook:
            # At the end of a tail the other parameters may have more to gain. Once is enough.
            if finding.kind == "levels off" and self.has_levelled_off:
                return False
            self.has_levelled_off |= finding.kind == "levels off"
            self.onward = finding.lower
        return True

    # Is this a minimum?

    def _examine(self, point: Point, is_level: bool) -> Finding | None:
        """None if the descent should simply go on."""
        survey = self._survey_at(point)
        parabola, kind = survey.parabola, "minimum"
        is_near = survey.is_near(self.tolerance)
        if not self.is_textbook:  # these can cheaply have any gain that the loss is able to show
            is_near = is_near and parabola.gain <= 10 * survey.rounding
        if self.batch_size and not is_near:
            self.unexplained = unexplained(self.objective, parabola, self.batch_size)
            survey.allowance, kind = 2 * NOISY.gain * self.unexplained, "noisy minimum"
            longest = NOISY.step * (survey.height + self.unexplained) ** 0.5
            is_short = np.linalg.norm(parabola.scale * parabola.step) <= longest
            is_near = is_short and parabola.gain <= NOISY.gain * self.unexplained
        if is_near:
            return survey.doubt(is_near) or Finding(kind)
        if not is_level:
            return None
        if not self.is_textbook and not self.has_hessians:
            # Near the bottom, one Newton step does the work of many.
            trial = self.objective.at(point.w + parabola.step)
            is_lower = trial.loss <= point.loss + 100 * point.rounding
            if is_lower and trial.slope_norm < point.slope_norm / 10:
                return Finding("falling", trial)
        if self._has_run_far(point) or parabola.gain <= self._negligible(point):
            return survey.doubt(is_near)
        return None

    def _at_end(self, point: Point) -> Finding:
        """`_examine` with allowance for rounding and kinks."""
        if self._last is None or self._last[0] is not point.slope:
            self._last = point.slope, self.knowledge.shortcut(point, True) or self._settled(point)
        return self._last[1]

    def _settled(self, point: Point) -> Finding:
        if self.batch_size:
            return self._examine(point, is_level=True) or Finding("falling")
        survey = self._survey_at(point, is_last=True)
        loose = max(self.tolerance, ROUNDED, key=lambda tolerance: tolerance.step)
        is_near = survey.is_near(loose)
        survey.allowance = 2 * survey.parabola.gain * (is_near and self.is_textbook)
        if finding := survey.doubt(is_near):
            return finding
        if is_near or survey.is_in_trough():
            return Finding("minimum")
        if survey.is_on_kink(loose):
            return Finding("kink")
        return Finding("unconfirmed" if survey.parabola.gain <= 1e3 * survey.noise else "falling")

    def _saddle(self, point: Point) -> Finding | None:
        """With `gtol`, a small gradient is enough, unless the loss plainly curves downward."""
        if self.knowledge.is_convex:
            return None
        if point.hessian is None and self.objective.size * self.objective.numbers > 1_000_000:
            lowest, largest = extreme_curvatures(self.objective, point)
            if lowest > 0.01 * largest:
                return None
        survey = self._survey_at(point, is_last=True)
        finding = None if survey.parabola.is_bowl else survey.doubt(is_near=True)
        return finding if finding and finding.kind in ("saddle", "bottomless") else None

    def _has_run_far(self, point: Point) -> bool:
        """Whether the loss may have no bottom. Its slope then tends to vanish or to explode."""
        fall, first = self.start.loss - point.loss, self.start.slope_norm
        return fall > 1e30 * self.first_change or (fall > 0 and point.slope_norm < 1e-30 * first)

    def _negligible(self, point: Point) -> float:
        fall = abs(self.start.loss - point.loss)
        if self.batch_size:
            return NOISY.gain * min(fall, self.unexplained)
        return self.tolerance.gain * fall + 2 * point.rounding

    def _survey_at(self, point: Point, is_last: bool = False) -> Survey:
        known = self._survey
        if known is not None and point.hessian is None and known.is_beside(point):
            point.hessian = known.point.hessian  # so short a move has left it as it was
        too_much = math.inf if is_last or not self.descent else self._negligible(point)
        parabola = parabola_at(self.objective, point, too_much)
        self._survey = Survey(self.objective, self.start, parabola)
        return self._survey

    # Why not?

    def blow_up(self) -> Finding:
        if self.descent is None:
            return Finding("overleapt" if self.is_textbook else "falling")
        return self._unstable(self.start, self.descent.rate(0), self.batch_size) or Finding("grew")

    def _unstable(self, point: Point, rate: float, batch_size: int | None) -> Finding | None:
        optimizer = self.settings.optimizer
        if isinstance(optimizer, SGD):
            curvature = (
                extreme_curvatures(self.objective, point, batch_size)[1] - self.objective.pull
            )
            if curvature > 0 and rate > 0.999 * (limit := optimizer.stable_rate(curvature)):
                return Finding("unstable", facts={"limit": limit})
        return None

    def _rise(self, point: Point) -> Finding | None:
        """Whether a descent that has ended above its start has diverged."""
        objective, start, rise = self.objective, self.start, point.loss - self.start.loss
        if rise <= self.knowledge.leeway():
            return None
        curvature = extreme_curvatures(objective, start, self.batch_size)[1]
        squares, size = start.slope_norm**2, float(np.linalg.norm(start.w))
        if self.batch_size:
            squares += scatter(objective, start, self.batch_size).sum()
        # How much the loss changes in the ordinary course of things.
        swing = (
            squares / curvature + curvature * size**2 / 100 if curvature else squares**0.5 * size
        )
        is_large = rise > 10 * swing
        if (is_large or not self.batch_size) and (finding := self.blow_up()).kind == "unstable":
            return finding
        return Finding("rose") if is_large and self.settings.gtol != 0 else None

    def _why_slow(self, point: Point, descent: Descent) -> Finding:
        objective, bottom = self.objective, point
        step = self._survey_at(point, is_last=True).parabola.step
        if self.has_risen and objective.size <= 50:  # it bounces by the curvature at the bottom
            bottom = [point, *islice(Newton().path(objective, point), 20)][-1]
        if unstable := self._unstable(bottom, float(descent.rate(descent.memory.steps)), None):
            return replace(unstable, kind="bounces")
        sharpest = extreme_curvatures(objective, bottom)[1]
        gentlest = abs(step @ objective.hvp(point.w, step)) / (step @ step or 1)
        if 0 < 1e3 * gentlest < sharpest:
            return Finding("valley", facts={"ratio": sharpest / gentlest})
        if descent.optimizer.lr is None:
            return Finding("slow")
        return Finding("wanders" if self.has_risen else "slow rate")
