"""First-order descent. Batch, stochastic and mini-batch differ only in the rows of each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler.backends import Loop, python_loop, step_loop
from ..optim import SGD, CosineDecay
from ..optim.line_search import line_search
from ..optim.optimizer import Optimizer, State
from ..optim.problem import Point
from ..optim.schedules import Schedule
from ..optim.sparse import soft_threshold
from .curvature import extreme_curvatures, scatter
from .objective import Objective
from .settings import Settings
from .staging import NUMBERS_PER_UNIT

# The steps so far, the parameters, and the loss on all rows if an epoch has just ended.
Progress = tuple[int, np.ndarray, Point | None]

# Compiled code cannot hear Ctrl-C, so it gets about this many multiplications at a time.
WORK_AT_ONCE = 20_000_000
STEPS_AT_ONCE = 1_000  # in Python, which hears it but then loses the steps that were under way


@dataclass
class Memory:
    """What a later run needs in order to go on where this one stopped."""

    steps: int = 0
    state: State | None = None
    rate: float | None = None  # the measured one, when no `lr` was given
    decay: Callable[[Any], Any] | None = None  # what the measured rate is multiplied by
    optimizer: str = ""  # whose state this is


def measured_rate(
    objective: Objective, point: Point, optimizer: Optimizer, batch_size: int | None
) -> tuple[float, bool]:
    """A rate to start with, and whether the loss had any curvature to set it from."""
    curvature = extreme_curvatures(objective, point, batch_size)[1]
    is_curved = curvature > 0
    if not is_curved:  # as for an absolute error: take a parabola whose bottom is as far away
        bottom = line_search(objective, point, -point.slope / (point.slope_norm or 1))
        curvature = point.slope_norm / float(np.linalg.norm(bottom.w - point.w)) if bottom else 1.0
    rate = optimizer.rate_for(curvature, float(np.abs(point.slope).max()) or curvature)
    if batch_size is not None:  # momentum adds up the noise of many batches
        rate *= 1 - getattr(optimizer, "momentum", 0)
    return rate, is_curved


class Descent:
    """One run of a first-order optimizer, for at most `budget` steps."""

    def __init__(
        self,
        objective: Objective,
        settings: Settings,
        batch_size: int | None,
        budget: int,
        memory: Memory,
    ) -> None:
        self.objective, self.settings, self.optimizer = objective, settings, settings.optimizer
        self.batch_size, self.budget, self.memory = batch_size, budget, memory
        self.loops: dict[int, tuple[str, Loop]] = {}
        self.backend: str | None = None  # of the steps on batches, once they are compiled
        self.next_look, self.harmless = 0, 0.0
        self.earlier = memory.steps  # a long stream repays compiling, though each call is short

    def path(self, start: Point) -> Iterator[Progress]:
        """Progress at the end of each epoch, and after each step if there is a callback."""
        memory, optimizer, size = self.memory, self.optimizer, self.batch_size
        if memory.state is None:
            memory.state = optimizer.start(start.w)
        if optimizer.lr is None and memory.rate is None:
            memory.rate, is_curved = measured_rate(self.objective, start, optimizer, size)
            # Noise, kinks and steps of a fixed length never settle unless the rate dies away.
            if not (isinstance(optimizer, SGD) and is_curved and not size):
                memory.decay = memory.decay or CosineDecay(1.0, self.budget)
        rng = np.random.default_rng(self.settings.seed) if size else None
        first, last, point = memory.steps, memory.steps + self.budget, start
        retries = 0 if rng and self.settings.callback else 50  # a callback has seen the steps

        while memory.steps < last:
            before, w = (memory.steps, memory.state), point.w
            if rng is None:
                lr, memory.steps = float(self.rate(memory.steps)), memory.steps + 1
                l1 = self.objective.l1
                w, memory.state = self._update(w, point.grad, memory.state, lr, memory.steps, l1)
            else:
                for w, is_last in self._epoch(point.w, rng, last):
                    if not is_last:
                        yield memory.steps - first, w, None
            new = self.objective.at(w)
            if memory.rate is not None and retries and self._was_too_fast(start, point, new):
                memory.steps, memory.state = before
                memory.rate, retries = memory.rate / 2, retries - 1
                continue
            point = new
            yield memory.steps - first, w, point

    def is_stuck(self, before: Point, point: Point) -> bool:
        """Whether every later step would be the same as this one: none."""
        if before.loss != point.loss or self.batch_size or self.settings.callback:
            return False
        return not callable(self.optimizer.lr) and np.array_equal(before.w, point.w)

    def _was_too_fast(self, start: Point, old: Point, new: Point) -> bool:
        """Whether the loss curves more sharply here than where the rate was measured."""
        objective, memory, rise = self.objective, self.memory, new.loss - old.loss
        if rise <= 1e3 * old.rounding:
            return False
        if self.batch_size:  # allow for the noise of batches
            rise -= 0.01 * abs(start.loss - old.loss)
            if not rise <= self.harmless:
                curvature = extreme_curvatures(objective, old, self.batch_size)[1]
                noise = scatter(objective, old, self.batch_size).sum()
                self.harmless = noise / curvature if curvature else noise * self.rate(0)
            return not rise <= self.harmless
        if not new.loss <= start.loss:
            return True
        momentum = getattr(self.optimizer, "momentum", 0)
        if memory.decay or (momentum and memory.steps < self.next_look):
            return False  # these often overshoot, which does no harm
        self.next_look = 2 * memory.steps
        strain = self.rate(0) * extreme_curvatures(objective, old)[1]
        if strain < 0.01:  # no curvature explains the rise, so it was a kink
            memory.decay = CosineDecay(1.0, self.budget)
        return strain > 1.2 if momentum else strain >= 0.01

    def rate(self, steps: Any) -> Any:
        """The rate after `steps` steps, which may be an array."""
        memory, lr = self.memory, self.optimizer.lr
        if memory.rate is not None:
            return memory.rate * memory.decay(steps) if callable(memory.decay) else memory.rate
        if not callable(lr):
            return lr
        if isinstance(lr, Schedule):
            return lr(steps)
        return np.vectorize(lambda t: self.optimizer.rate(int(t)), otypes=[float])(steps)

    def _update(self, w: Any, g: Any, state: Any, lr: Any, t: Any, l1: Any) -> tuple[Any, Any]:
        new, state = self.optimizer.updated(w, g, state, lr, t)
        if l1 is not None:
            new = soft_threshold(new, lr * l1)
        if w.dtype == np.float32:  # the rate is float64
            new, state = new.astype(w.dtype), tuple(part.astype(w.dtype) for part in state)
        return new, state

    def _epoch(
        self, w: np.ndarray, rng: np.random.Generator, last: int
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Visit each row once, in a new order. Yields `w` now and then, and whether that is all."""
        objective, memory, size = self.objective, self.memory, self.batch_size or 1
        layout, order = objective.layout, rng.permutation(len(objective.data[0]))
        order = order[: (last - memory.steps) * size]
        at_once = max(1, WORK_AT_ONCE // (size * (objective.size + 200)))
        at_once = 1 if self.settings.callback else at_once
        while len(order):
            most = at_once if self.backend == "numba" else min(at_once, STEPS_AT_ONCE)
            width = min(size, len(order))  # the last batch takes what is left
            count = min(most, len(order) // width)
            batches, order = order[: count * width].reshape(count, width), order[count * width :]
            steps = memory.steps + np.arange(count, dtype=float)
            settings = np.zeros(count) + self.rate(steps), steps + 1

            carried = [part for whole in (w, *(memory.state or ())) for part in layout.split(whole)]
            moving, carried = len(carried), [*carried, *objective.constants]
            loop = self._loop(carried, batches)
            carried = loop(carried, settings, objective.data, batches)[:moving]
            w, *state = [layout.join(list(parts)) for parts in _groups(carried, len(layout.shapes))]
            memory.steps, memory.state = memory.steps + count, tuple(state)
            yield w, not len(order)

    def _step(self, *arguments: Any) -> tuple[Any, ...]:
        """The gradient and the update as one pure function, so that they compile as one."""
        objective, layout = self.objective, self.objective.layout
        *carried, lr, t = arguments[: -len(objective.data)]
        moving, rows = len(carried) - len(objective.constants), arguments[-len(objective.data) :]
        parts, *states = _groups(carried[:moving], len(layout.shapes))
        constants = carried[moving:]
        _, gradients = objective.value_and_grad(parts, *rows, *constants)
        l1 = [None] * len(parts) if objective.l1 is None else layout.split(objective.l1)
        updated = []
        for i, w in enumerate(parts):
            state = tuple(whole[i] for whole in states)
            w, state = self._update(w, gradients[i], state, lr, t, l1[i])
            updated.append((w, *state))
        return (*[part for group in zip(*updated) for part in group], *constants)

    def _loop(self, carried: list[Any], batches: np.ndarray) -> Loop:
        """What runs batches of this width, compiled if the steps ahead will repay that."""
        objective, width = self.objective, batches.shape[1]
        stager, rows = objective.stager, len(objective.data[0])
        steps = (
            self.budget if width == self.batch_size else self.budget * (self.batch_size or 1) / rows
        )
        work = (steps + self.earlier) * (1 + width * objective.size / NUMBERS_PER_UNIT)
        wanted = stager.choose(work + stager.head_start * (width == self.batch_size))
        if wanted == "numba" and width != self.batch_size:
            wanted = "numpy"  # one step an epoch
        if self.loops.get(width, ("", None))[0] != wanted:
            loop: Callable[..., Any] = python_loop(self._step)
            examples = [*carried, 1.0, 1.0, *[x[batches[0]] for x in objective.data]]
            build = lambda graph: step_loop(graph, 2, wanted)
            # A user's optimizer may read anything, and `l1` is a constant of the graph.
            is_known = type(self.optimizer).__module__ == SGD.__module__ and objective.l1 is None
            purpose = (repr(replace(self.optimizer, lr=None)), wanted) if is_known else None
            if wanted != "eager" and (
                made := stager.compiled(self._step, examples, build, purpose)
            ):
                loop, name = made
                self.backend = name if width == self.batch_size else self.backend
            self.loops[width] = wanted, loop
        return self.loops[width][1]


def _groups(parts: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [parts[start : start + size] for start in range(0, len(parts), size)]
