"""The training loop: take steps, keep the record, and decide when to stop."""

import contextvars
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..optim import SGD, Newton
from ..optim.newton import is_textbook_newton
from ..optim.problem import Point, SecondOrder
from ..tensor.mode import switched
from . import judge, verdict
from .descent import Descent, Memory, Progress
from .history import Log, Result, Snapshot
from .objective import Objective
from .progress import ProgressBar
from .search import default_methods, search
from .settings import Settings
from .verdict import Verdict


class Run:
    """One descent on an Objective.

    The keywords are for models, which descend in variables of their own: `present` turns rows of
    flat vectors into the user's parameters, `enough` goes to the Judge, `methods` replace the
    default ones, and `memory` carries on from an earlier run.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        validate: Callable[[np.ndarray], float] | None,
        *,
        present: Callable[[np.ndarray], list[Any]] | None = None,
        enough: judge.Enough = None,
        methods: Sequence[SecondOrder] = (),
        memory: Memory | None = None,
    ) -> None:
        if objective.l1 is not None:
            settings.check_l1()
        if settings.patience is not None and validate is None:
            raise ValueError("patience watches the validation loss: pass validation=(X, y) too")
        self.objective, self.settings, self.validate = objective, settings, validate
        self.present = present or (lambda ws: [objective.layout.params(w) for w in ws])
        self.enough = enough
        self.batch_size = settings.batch_for(objective.data)
        self.per_epoch = (
            math.ceil(len(objective.data[0]) / self.batch_size) if self.batch_size else 1
        )
        self.budget = settings.budget(self.per_epoch)

        self.descent: Descent | None = None
        self.methods = [settings.optimizer]
        if settings.is_first_order:
            options = self.batch_size, self.budget, settings.seed, memory or Memory()
            self.descent = Descent(objective, settings.optimizer, *options)
        elif settings.optimizer is None:
            self.methods = list(methods or default_methods(objective))

        self.log = Log(objective.size)
        self.steps = 0
        self.has_risen = False
        self.first_change: float | None = None

    def result(self) -> Result:
        # Ctrl-C can land anywhere. In a copy of the context, it leaves no mode half switched.
        return contextvars.copy_context().run(self._result)

    @np.errstate(all="ignore")  # a step that overflows is noticed and reported in our own words
    def _result(self) -> Result:
        if self.descent is not None and self.settings.gtol == 0 and not self.batch_size:
            self.objective.expect(self.budget)
        self.start = self.point = self.objective.first_point()
        self.judge = judge.Judge(self.objective, self.start, self._tolerance(), self.enough)
        self._record(self.start)
        if self.validate is not None and not math.isfinite(self.best[4]):
            raise ValueError(
                "the validation loss is NaN or infinite at the start: drop or fill the validation "
                "rows that hold such values"
            )
        self.latest: Progress = 0, self.start.w, self.start
        bar = ProgressBar(self.settings.progress, self.budget if self.descent else None)
        try:
            with switched(warns=False):  # nor does a bad gradient at a trial point deserve one
                status, message = self._descend(bar)
        except KeyboardInterrupt:
            self._catch_up()
            status, message = "interrupted", f"interrupted at step {self.steps}"
        finally:
            bar.close()

        chosen = self.log.latest
        if self.settings.patience is not None and self.best is not chosen:
            chosen = self.best
            if status == "converged":
                status, message = "early_stopped", f"stopped early: the training loss {message}"
            message += f"; kept step {chosen[0]}, whose validation loss was lowest"
        history = self.log.history(chosen, self.present)
        return Result(
            params=self.present(chosen[-1][None])[0],
            loss=chosen[2],
            steps=self.steps,
            status=status,
            message=message,
            history=history,
            best_step=chosen[0],
            optimizer=type(self.methods[0]).__name__,
            backend=(self.descent and self.descent.backend) or self.objective.stager.used,
        )

    def _descend(self, bar: ProgressBar) -> Verdict:
        if ending := self._ending(self.start, math.inf if self.start.slope_norm else 0):
            return ending
        if not self.budget:
            return verdict.out_of_steps(self)
        callback = self.settings.callback
        for steps, w, point in self._path():
            self.latest = steps, w, point
            bar.show(steps, self.point.loss)
            if point is not None:
                if not math.isfinite(point.loss):
                    self.objective.name_the_fault(w)
                    return verdict.diverged(self, steps)
                before, self.steps = self.point, steps
                self._record(point)
            if callback is not None and self._callback_says_stop(callback, steps, w, point):
                self._catch_up()
                return "early_stopped", f"stopped by the callback at step {self.steps}"
            if point is not None:
                if ending := self._ending(point, point.loss - before.loss):
                    return ending
                if steps >= self.budget:
                    return verdict.out_of_steps(self)
                if self._cannot_move(before, point):
                    break
        return verdict.stuck(self)

    def _path(self) -> Iterator[Progress]:
        if self.descent is not None:
            return self.descent.path(self.start, every_step=self.settings.callback is not None)
        return search(self.objective, self.methods, self.judge, self.start)

    def _ending(self, point: Point, change: float) -> Verdict | None:
        """A reason to stop at `point`, whose loss differs by `change` from the one before."""
        settings = self.settings
        if self.steps and (ending := self._runaway(point, change)):
            return ending
        if settings.gtol is None:
            has_hessian = type(self.methods[0]) is Newton and self.steps > 0
            if self.judge.has_arrived(point, change, self.steps, has_hessian):
                return verdict.converged(self)
            if self.judge.has_run_away:
                return verdict.levels_off(self)
        elif point.slope_norm < settings.gtol:
            if self.enough or not self.judge.is_saddle(point):
                return verdict.converged(self)
            if self.descent is not None or is_textbook_newton(settings.optimizer):
                return verdict.saddle(self)
        if settings.patience is not None and self._epoch() - self.best[1] >= settings.patience:
            return "early_stopped", (
                f"stopped early at step {self.steps}: the validation loss had not improved for "
                f"{settings.patience} epochs"
            )
        return None

    def _runaway(self, point: Point, change: float) -> Verdict | None:
        start = self.start.loss
        self.has_risen = self.has_risen or change > point.rounding
        if self.first_change is None:
            self.first_change = abs(change)
        size, rise = abs(start) + self.first_change, point.loss - start
        # Only SGD's steps grow with the gradient, so only its rise feeds on itself.
        if rise > 1e6 * size > 0 and change > 0 and isinstance(self.settings.optimizer, SGD):
            return verdict.diverged(self, self.steps)
        if -rise > 1e30 * size > 0:
            return verdict.no_minimum(self)
        if self.descent is None and not self.enough and 0 < point.loss < 1e-13 * start:
            if self.judge.runs_away(point):
                return verdict.levels_off(self)
        return None

    def _cannot_move(self, before: Point, point: Point) -> bool:
        """Whether every later step of a first-order descent would be the same as this one: none."""
        if self.descent is None or self.settings.gtol == 0 or before.loss != point.loss:
            return False
        is_steady = not callable(self.settings.optimizer.lr) and self.settings.callback is None
        return is_steady and not self.batch_size and np.array_equal(before.w, point.w)

    def _callback_says_stop(
        self, callback: Callable[..., Any], steps: int, w: np.ndarray, point: Point | None
    ) -> bool:
        known = None if point is None else point.loss
        loss = lambda: self.objective.at(w).loss if known is None else known
        epoch = math.ceil(steps / self.per_epoch)
        with switched(warns=True):
            answer = callback(Snapshot(steps, epoch, self.present(w[None])[0], loss))
        if point is not None:
            self.objective.refresh(point)
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _record(self, point: Point) -> None:
        val_loss = None if self.validate is None else self.validate(point.w)
        self.point, entry = point, self.log.add(self.steps, self._epoch(), point, val_loss)
        if not self.steps or (val_loss is not None and val_loss < self.best[4]):
            self.best: Any = entry

    def _catch_up(self) -> None:
        """Record the steps since the last whole epoch."""
        steps, w, point = self.latest
        if steps > self.log.latest[0]:
            point = point or self.objective.at(w)
            if math.isfinite(point.loss):
                self.steps = steps
                self._record(point)

    def _epoch(self) -> int:
        return math.ceil(self.steps / self.per_epoch)

    def _tolerance(self) -> judge.Tolerance:
        if self.batch_size:
            return judge.NOISY
        if self.start.w.dtype == np.float32:
            return judge.SINGLE_PRECISION
        return judge.FIRST_ORDER if self.descent else judge.SECOND_ORDER
