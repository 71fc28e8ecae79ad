"""First-order descent. Batch, stochastic and mini-batch differ only in the rows of each step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler.backends import Loop, python_loop, step_loop
from ..optim import SGD, CosineDecay, Optimizer
from ..optim.problem import Point
from ..optim.schedules import Schedule
from ..optim.sparse import soft_threshold
from .objective import Objective
from .rates import measured_rate, sharpest_curvature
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
    state: tuple[np.ndarray, ...] | None = None
    rate: float | None = None  # the measured one, when no `lr` was given
    decay: Schedule | None = None  # what the measured rate is multiplied by
    optimizer: str = ""  # whose state this is


class Descent:
    """One run of a first-order optimizer, for at most `budget` steps."""

    def __init__(
        self,
        objective: Objective,
        optimizer: Optimizer,
        batch_size: int | None,
        budget: int,
        seed: Any,
        memory: Memory,
    ) -> None:
        self.objective, self.optimizer, self.memory = objective, optimizer, memory
        self.batch_size, self.budget, self.seed = batch_size, budget, seed
        self.loops: dict[int, tuple[str, Loop]] = {}
        self.backend: str | None = None  # of the steps on batches, once they are compiled
        self.next_look = 0

    def path(self, point: Point, every_step: bool) -> Iterator[Progress]:
        """Progress at the end of each epoch, and within it as often as `every_step` asks."""
        memory, optimizer = self.memory, self.optimizer
        if memory.state is None:
            memory.state = optimizer.start(point.w)
        if optimizer.lr is None and memory.rate is None:
            memory.rate, is_curved = measured_rate(
                self.objective, point, optimizer, self.batch_size
            )
            # Noise, kinks and steps of a fixed length never settle unless the rate dies away.
            if not (isinstance(optimizer, SGD) and is_curved and not self.batch_size):
                memory.decay = memory.decay or CosineDecay(1.0, self.budget)
        rng = np.random.default_rng(self.seed) if self.batch_size else None
        first, last, start, retries = memory.steps, memory.steps + self.budget, point.loss, 0

        while memory.steps < last:
            before, w = (memory.steps, memory.state), point.w
            if rng is None:
                w = self._whole_step(point)
            else:
                for w, is_last in self._epoch(point.w, rng, last, every_step):
                    if not is_last:
                        yield memory.steps - first, w, None
            new = self.objective.at(w)

            can_retry = retries < 50 and not (rng and every_step)
            if memory.rate is not None and can_retry and self._was_too_fast(start, point, new):
                memory.steps, memory.state = before
                memory.rate, retries = memory.rate / 2, retries + 1
                continue
            point = new
            yield memory.steps - first, w, point

    def _was_too_fast(self, start: float, old: Point, new: Point) -> bool:
        """Whether the loss curves more sharply here than where the rate was measured."""
        memory, rise = self.memory, new.loss - old.loss
        if self.batch_size:  # batches are noisy, so allow a small rise
            return not rise <= 0.1 * abs(old.loss) + 0.01 * abs(start - old.loss)
        if memory.decay is not None:
            return not new.loss <= start + abs(start)
        if rise <= 1e4 * np.finfo(new.w.dtype).eps * abs(old.loss):
            return False
        if not new.loss <= start + abs(start):
            return True
        momentum = getattr(self.optimizer, "momentum", 0)
        if momentum and memory.steps < self.next_look:  # it often overshoots, and does no harm
            return False
        self.next_look = 2 * memory.steps
        strain = self.rate(0) * sharpest_curvature(self.objective, old, None)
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
        new, state = self.optimizer.update(w, g, state, lr, t)
        if l1 is not None:
            new = soft_threshold(new, lr * l1)
        if w.dtype == np.float32:  # the rate is float64
            new, state = new.astype(w.dtype), tuple(part.astype(w.dtype) for part in state)
        return new, state

    def _whole_step(self, point: Point) -> np.ndarray:
        memory = self.memory
        lr, t = float(self.rate(memory.steps)), memory.steps + 1
        w, memory.state = self._update(point.w, point.grad, memory.state, lr, t, self.objective.l1)
        memory.steps = t
        return w

    def _epoch(
        self, w: np.ndarray, rng: np.random.Generator, last: int, every_step: bool
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """Visit each row once, in a new order. Yields `w` now and then, and whether that is all."""
        objective, memory, size = self.objective, self.memory, self.batch_size or 1
        layout, order = objective.layout, rng.permutation(len(objective.data[0]))
        order = order[: (last - memory.steps) * size]
        at_once = 1 if every_step else max(1, WORK_AT_ONCE // (size * (objective.size + 200)))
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
        work = steps * (1 + width * objective.size / NUMBERS_PER_UNIT)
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


def _groups(parts: Any, size: int) -> list[Any]:
    return [parts[start : start + size] for start in range(0, len(parts), size)]
