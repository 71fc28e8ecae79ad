"""The training loop: take steps, keep the record, and ask the stopping test after each one."""

import contextvars
import copy
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np

from ..compiler.cores import one_blas_thread
from ..errors import ConvergenceWarning, warn
from ..optim.lbfgs import BFGS, LBFGS
from ..optim.newton import Newton
from ..optim.problem import Point, SecondOrder
from ..tensor.mode import switched
from ..trees import tree_map
from .descent import Descent, Memory, Progress
from .history import Log, Result, Snapshot
from .objective import Objective
from .progress import ProgressBar
from .settings import Settings
from .stopping import Knowledge, StoppingTest
from .verdict import Finding, message_of, status_of

Present = Callable[[np.ndarray], list[Any]]  # turns rows of flat vectors into the user's parameters


def _methods(objective: Objective, settings: Settings, first: SecondOrder | None) -> list[Any]:
    """Newton while a Hessian is cheap, since units do not slow it. BFGS takes over at a kink."""
    if settings.optimizer is not None:
        return [settings.optimizer]
    if first is None and objective.size <= 50 and objective.size * objective.numbers <= 20_000_000:
        return [Newton(reuse=True), BFGS()]
    return [first or LBFGS(), *([Newton(reuse=True), BFGS()] if objective.size <= 500 else [])]


class Run:
    """One descent on an Objective. Making it runs it; `finding` then says how it ended.

    Models descend in variables of their own, and give the arguments from `present` on. `memory`
    carries on from an earlier run, and `first` is the second-order method to begin with.
    """

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        validate: Callable[[np.ndarray], float] | None,
        present: Present,
        knowledge: Knowledge,
        first: SecondOrder | None = None,
        memory: Memory | None = None,
        shown_size: int = 0,
    ) -> None:
        settings.check_for(objective.l1 is not None, validate is not None)
        self.objective, self.settings, self.knowledge = objective, settings, knowledge
        self.validate, self.present = validate, present
        self.batch_size = batch_size = settings.batch_for(objective.data)
        self.per_epoch = math.ceil(len(objective.data[0]) / batch_size) if batch_size else 1
        self.budget = settings.budget(self.per_epoch)
        self.methods = _methods(objective, settings, first)
        self.descent: Descent | None = None
        if settings.is_first_order:
            self.descent = Descent(objective, settings, batch_size, self.budget, memory or Memory())
        self.point: Point  # the latest that was recorded
        self.log = Log(max(objective.size, shown_size))
        # Ctrl-C can land anywhere. In a copy of the context, it leaves no mode half switched.
        self.finding = knowledge.explain(contextvars.copy_context().run(self._run))
        self.chosen = self.log.latest if settings.patience is None else self.log.best

    def result(self, loss_at: Callable[[Any], float] | None = None) -> Result:
        settings, finding, chosen = self.settings, self.finding, self.chosen
        latest = self.log.latest
        if chosen is not latest and status_of(finding) == "converged":
            finding = Finding("overfitted")
        message = message_of(
            finding,
            self.steps,
            gtol=settings.gtol,
            patience=settings.patience,
            budget=settings.name_of_budget(self.per_epoch),
            first_order="optimizer" + " and batch_size" * bool(settings.batch_size),
            rescale_or="standardise the columns or " * (not self.knowledge.is_rescaled),
        )
        if chosen is not latest:
            message += f"; kept step {chosen.step}, whose validation loss was lowest"
        history = self.log.history(chosen, self.present)
        return Result(
            params=tree_map(copy.copy, history.params[history.step.searchsorted(chosen.step)]),
            loss=chosen.loss,
            steps=self.steps,
            status=status_of(finding),
            message=message,
            history=history,
            best_step=chosen.step,
            optimizer=type(self.methods[0]).__name__,
            backend=(self.descent and self.descent.backend) or self.objective.stager.used,
            loss_at=loss_at,
        )

    @np.errstate(all="ignore")  # a step that overflows is noticed and reported in our own words
    def _run(self) -> Finding:
        if self.descent is not None and self.settings.gtol == 0 and not self.batch_size:
            self.objective.expect(self.budget)
        # After any product, BLAS's threads spin for a tenth of a second, which would slow ours.
        with one_blas_thread() if self.objective.runs_in_blocks() else nullcontext():
            return self._run_from(self.objective.first_point())

    def _run_from(self, start: Point) -> Finding:
        self.test = StoppingTest(self.objective, self.settings, start, self.descent, self.knowledge)
        self._record(0, start)
        if not math.isfinite(self.log.best.val_loss or 0):
            raise ValueError(
                "the validation loss is NaN or infinite at the start: drop or fill the validation "
                "rows that hold such values"
            )
        self.latest: Progress = 0, start.w, start
        bar = ProgressBar(self.settings.progress, self.budget if self.descent else None)
        try:
            with switched(warns=False):  # nor does a bad gradient at a trial point deserve one
                return self._ending(0, start, start) or self._descend(start, bar)
        except KeyboardInterrupt:
            self._catch_up()
            return Finding("interrupted")
        finally:
            bar.close()

    def _descend(self, start: Point, bar: ProgressBar) -> Finding:
        callback = self.settings.callback
        path = self.descent.path(start) if self.descent else self._search(start)
        for self.latest in path:
            steps, w, point = self.latest
            before = self.point
            bar.show(steps, before.loss)
            if point is not None and not math.isfinite(point.loss):
                self.objective.name_the_fault(w)
                self.steps = steps
                return self.test.blow_up()
            if point is not None:
                self._record(steps, point)
            if callback is not None and self._callback_says_stop(callback):
                self._catch_up()
                return Finding("callback")
            if point is not None and (finding := self._ending(steps, before, point)):
                return finding
        return self.finding

    def _ending(self, steps: int, before: Point, point: Point) -> Finding | None:
        waited = self.log.latest.epoch - self.log.best.epoch
        finding = self.test.after_step(steps, before, point, waited)
        return finding or (self.test.when_out_of_steps(point) if steps >= self.budget else None)

    def _search(self, point: Point) -> Iterator[Progress]:
        """The second-order methods in turn, until the test leaves its `finding`."""
        test, methods = self.test, self.methods
        while True:
            for point in methods[0].path(self.objective, point):  # noqa: B020 (it goes on from here)
                yield self.steps + 1, point.w, point
                if test.onward:
                    break
            else:
                if finding := test.when_stuck(point, len(methods)):
                    self.finding = finding
                    return
                methods = [*methods[1:], methods[0]] if test.is_unsettled else self.methods
            while test.onward:  # off a saddle or a plateau
                point = test.onward
                yield self.steps + 1, point.w, point

    def _callback_says_stop(self, callback: Callable[[Snapshot], object]) -> bool:
        steps, w, point = self.latest
        known = None if point is None else point.loss
        loss = lambda: self.objective.at(w).loss if known is None else known
        epoch = math.ceil(steps / self.per_epoch)
        with switched(warns=True):
            answer = callback(Snapshot(steps, epoch, self.present(w[None])[0], loss))
        if point is not None:
            self.objective.refresh(point)
        return isinstance(answer, bool | np.bool_) and bool(answer)

    def _record(self, steps: int, point: Point) -> None:
        val_loss = None if self.validate is None else self.validate(point.w)
        self.log.add(steps, math.ceil(steps / self.per_epoch), point, val_loss)
        self.steps, self.point = steps, point

    def _catch_up(self) -> None:
        """Record the steps since the last whole epoch."""
        steps, w, point = self.latest
        if steps > self.steps and math.isfinite((found := point or self.objective.at(w)).loss):
            self._record(steps, found)


def warn_if_unfinished(result: Result, settings: Settings) -> None:
    ran_out = result.status == "max_steps" and not settings.has_budget
    if ran_out or result.status in ("diverged", "stalled", "interrupted"):
        warn(result.message, ConvergenceWarning)
