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
from .kinks import is_bottom_of_kink
from .objective import Objective
from .settings import Settings
from .survey import Survey, Tolerance
from .verdict import Finding, status_of

# Each is about what that kind of descent can reach in a reasonable time.
FIRST_ORDER = Tolerance(step=1e-6, gain=1e-10)
ROUNDED = Tolerance(step=1e-4, gain=1e-9)  # when the descent can go no further
SINGLE_PRECISION = Tolerance(step=1e-3, gain=1e-5)
NOISY = Tolerance(step=3e-2, gain=1e-3)  # here the gain is beside the loss that is unexplained
UNSETTLED = "falling", "unconfirmed"


@dataclass(frozen=True)
class Knowledge:
    """What a model knows about its own loss, and the test would find slowly or not at all."""

    shortcut: Callable[[Point, bool], Finding | None] = lambda point, is_last: None
    explain: Callable[[Finding], Finding] = lambda finding: finding  # gives the cause behind one
    leeway: Callable[[], float] = lambda: 0.0  # a rise in the loss that is no divergence
    is_rescaled: bool = False  # whether the columns have been standardised already


@dataclass(eq=False)
class StoppingTest:
    """`descent` is None for a second-order method, which may be sent on to the point `onward`."""

    objective: Objective
    settings: Settings
    start: Point
    descent: Descent | None
    knowledge: Knowledge

    def __post_init__(self) -> None:
        self.batch_size = self.descent.batch_size if self.descent else None
        self.may_jump = not (self.descent or is_textbook_newton(self.settings.optimizer))
        self.onward: Point | None = None
        self.next_look = self.first_change = 0.0
        self.unexplained = self.stuck_at = math.inf
        self.has_risen = self.has_levelled_off = self.is_unsettled = False
        self.tries = self.failures = 0  # of methods: in all, and in a row without getting anywhere

    def after_step(self, steps: int, before: Point, point: Point, waited: int) -> Finding | None:
        """A reason to stop at `point`, which followed `before`. At the start they are the same.

        `waited` is the number of epochs since the validation loss was at its lowest.
        """
        settings, change, self.onward = self.settings, point.loss - before.loss, None
        self.has_risen = self.has_risen or change > point.rounding
        self.first_change = self.first_change or abs(change)
        # Only SGD's steps grow with the gradient, so only its rise feeds on itself.
        if change > 0 and point.loss - self.start.loss > 1e6 * self.first_change:
            if isinstance(settings.optimizer, SGD):
                return self.blow_up()
        if finding := self._look(steps, change, point):
            return finding
        if settings.patience is not None and waited >= settings.patience:
            return Finding("patience")
        if steps and settings.gtol != 0 and self.descent and self.descent.is_stuck(before, point):
            return self.when_stuck(point, methods=0)
        return None

    def when_stuck(self, point: Point, methods: int) -> Finding | None:
        """The optimizer can go no further. None if another of the run's `methods` should try."""
        finding = self.knowledge.shortcut(point, True) or self._examine(point, is_last=True)
        if not self.may_jump:
            kind = "tiny steps" if self.descent else "no curvature"
            is_unsettled = finding.kind in UNSETTLED
            return Finding(kind if point.slope_norm else "plateau") if is_unsettled else finding
        has_moved, self.stuck_at = self.stuck_at - point.loss > 1e4 * point.rounding, point.loss
        self.failures = 0 if has_moved else self.failures + 1
        # A crease may still slope gently along its length, which the next method can follow.
        is_open = self._is_open(finding) or (finding.kind == "kink" and has_moved)
        self.is_unsettled = finding.kind in (*UNSETTLED, "kink")
        self.tries += 1  # along a crease, each may gain a little for ever
        return None if is_open and self.failures <= methods and self.tries < 60 else finding

    def when_out_of_steps(self, point: Point) -> Finding:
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
        finding = self._examine(point, is_last=True)
        if settings.gtol is None and status_of(finding) == "converged":
            return finding
        if finding.kind == "levels off":
            return Finding("perfect")
        if descent:
            return self._why_slow(point, descent)
        return Finding("leaps" if self.has_risen and not self.may_jump else "slow")

    def _look(self, steps: int, change: float, point: Point) -> Finding | None:
        """A survey needs the Hessian, so make one only when it is likely to find something."""
        gtol, fall = self.settings.gtol, self.start.loss - point.loss
        if gtol is not None and point.slope_norm < gtol:
            return self._unless_saddle(point, Finding("small gradient"))
        if gtol is None and (known := self.knowledge.shortcut(point, False)):
            return known
        # Newton's method can take a thousand steps down a wall, each nothing beside the first.
        negligible = self._negligible(point, most=math.inf if self.descent else abs(point.loss))
        is_level = gtol is None and abs(change) <= negligible
        # On the way to no bottom at all, the loss explodes or its slope vanishes.
        is_far = fall > 1e30 * self.first_change or point.slope_norm < 1e-30 * self.start.slope_norm
        is_far = is_far or abs(point.loss) < 1e-30 * fall
        if not (is_level or is_far) or steps < self.next_look or (point.slope_norm and not steps):
            return None
        if not (self.descent or self.next_look):  # these soon end by themselves at a plain minimum
            self.next_look = 2 * steps + 10
            return None
        self.next_look = 1.25 * steps + 1
        finding = self._examine(point, is_last=not self.descent)
        if finding.kind == "bottomless":
            return finding
        is_early = (finding.lower and not is_level) or (finding.kind == "kink" and not is_far)
        return None if gtol is not None or is_early or self._is_open(finding) else finding

    def _is_open(self, finding: Finding) -> bool:
        """Whether the descent should go on. If it may jump to a lower point, that is `onward`."""
        if finding.lower is None or finding.kind == "bottomless":
            return finding.kind in UNSETTLED
        if self.may_jump:
            # At the end of a tail the other parameters may have more to gain. Once is enough.
            if finding.kind == "levels off" and self.has_levelled_off:
                return False
            self.has_levelled_off |= finding.kind == "levels off"
            self.onward = finding.lower
        return True

    def _examine(self, point: Point, is_last: bool) -> Finding:
        """What kind of place `point` is. `is_last` allows for rounding and for kinks."""
        is_last, negligible = is_last and not self.batch_size, self._negligible(point)
        parabola = parabola_at(self.objective, point, math.inf if is_last else negligible)
        survey, kind = Survey(self.objective, self.start, parabola), "minimum"
        tolerance = ROUNDED if is_last else FIRST_ORDER
        is_near = survey.is_near(tolerance if point.w.itemsize == 8 else SINGLE_PRECISION)
        # A method that may jump can cheaply have any gain that the loss is able to show.
        survey.allowance = 2 * parabola.gain * (is_near and is_last and not self.may_jump)
        if self.batch_size and not is_near:
            self.unexplained = unexplained(self.objective, parabola, self.batch_size)
            survey.allowance, kind = 2 * NOISY.gain * self.unexplained, "noisy minimum"
            longest = NOISY.step * (survey.height + self.unexplained) ** 0.5
            is_short = np.linalg.norm(parabola.scale * parabola.step) <= longest
            is_near = is_short and parabola.gain <= NOISY.gain * self.unexplained
        is_worth_a_walk = is_near or is_last or parabola.gain <= negligible or not parabola.is_bowl
        if is_worth_a_walk and (finding := survey.doubt(is_near)):
            return finding
        if is_near:
            return Finding(kind)
        if is_last and is_bottom_of_kink(self.objective, point, survey.sizes):
            return Finding("kink")
        return Finding("unconfirmed" if parabola.gain <= 1e3 * survey.noise else "falling")

    def _unless_saddle(self, point: Point, finding: Finding) -> Finding | None:
        """With `gtol`, a small gradient is enough, unless the loss plainly curves downward."""
        if not self.objective.has_cheap_hessian:  # then a few products with it may settle this
            lowest, largest = extreme_curvatures(self.objective, point)
            if lowest > 0.01 * largest:
                return finding
        if parabola_at(self.objective, point, math.inf).is_bowl:
            return finding
        if (found := self._examine(point, is_last=True)).kind != "saddle":
            return finding
        return None if self._is_open(found) and self.may_jump else found

    def _negligible(self, point: Point, most: float = math.inf) -> float:
        fall = min(abs(self.start.loss - point.loss), most)
        if self.batch_size:
            return NOISY.gain * min(fall, self.unexplained)
        return FIRST_ORDER.gain * fall + 2 * point.rounding

    # Why has it not arrived?

    def blow_up(self) -> Finding:
        if self.descent is None:
            return Finding("falling" if self.may_jump else "overleapt")
        return self._unstable(self.start, self.descent.rate(0), self.batch_size) or Finding("grew")

    def _unstable(self, point: Point, rate: float, batch_size: int | None) -> Finding | None:
        optimizer = self.settings.optimizer
        if isinstance(optimizer, SGD):
            _, curvature = extreme_curvatures(self.objective, point, batch_size)
            curvature -= self.objective.pull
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
        swing = squares / curvature if curvature else squares**0.5 * size
        is_large = rise > 10 * swing + curvature * size**2 / 10
        if (is_large or not self.batch_size) and (finding := self.blow_up()).kind == "unstable":
            return finding
        return Finding("rose") if is_large and self.settings.gtol != 0 else None

    def _why_slow(self, point: Point, descent: Descent) -> Finding:
        objective, bottom = self.objective, point
        step = parabola_at(objective, point, math.inf).step
        if self.has_risen and objective.size <= 50:  # it bounces by the curvature at the bottom
            bottom = [point, *islice(Newton().path(objective, point), 20)][-1]
        if unstable := self._unstable(bottom, float(descent.rate(descent.memory.steps)), None):
            return replace(unstable, kind="bounces")
        sharpest = extreme_curvatures(objective, bottom)[1]
        gentlest = abs(step @ objective.hvp(point.w)(step)) / (step @ step or 1)
        if 0 < 1e3 * gentlest < sharpest:
            return Finding("valley", facts={"ratio": sharpest / gentlest})
        if descent.optimizer.lr is None:
            return Finding("slow")
        return Finding("wanders" if self.has_risen else "slow rate")
