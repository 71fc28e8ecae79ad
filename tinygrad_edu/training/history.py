"""What a run leaves behind: its Result and its History."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..ops.arrays import summary
from ..optim.problem import Point
from ..trees import tree_map

MOST_ENTRIES = 10_000
MOST_NUMBERS = 2_000_000  # of parameters, over all entries


@dataclass(eq=False)
class History:
    """The run at its start and after each epoch, which for batch descent is each step.

    A long run keeps every second entry, then every fourth, and so on: `step` and `epoch` say which.
    `val_loss` is empty without validation data.

    >>> tg.minimize(lambda x: x**2, 2.0, optimizer=tg.optim.SGD(lr=0.25), max_steps=2).history.loss
    array([4.  , 1.  , 0.25])
    """

    step: np.ndarray
    epoch: np.ndarray
    loss: np.ndarray
    grad_norm: np.ndarray
    val_loss: np.ndarray
    params: list[Any]

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<History of {len(self)} entries>"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """How a run ended.

    `status` is "converged", "early_stopped", "max_steps", "stalled", "diverged" or "interrupted",
    and `message` gives the cause and the cure. `params` are those after `best_step` steps, which is
    less than `steps` only when `patience` went back to the best validation loss. With one or two
    parameters, `loss_at(params)` evaluates the loss elsewhere, for figures; it is not pickled.

    >>> result = tg.minimize(lambda x: (x - 3) ** 2, 0.0)
    >>> print(result.params, result.status, result.loss_at(1.0))
    3.0 converged 4.0
    """

    params: Any
    loss: float
    steps: int
    status: str
    message: str
    history: History
    best_step: int
    optimizer: str
    backend: str
    loss_at: Callable[[Any], float] | None = None

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    def __repr__(self) -> str:
        show = lambda x: summary(x) if np.size(x) <= 6 else f"array of shape {np.shape(x)}"
        params = str(tree_map(show, self.params)).replace("'", "")
        params = textwrap.shorten(params, 300, placeholder=" ...")
        lines = [f"message: {self.message}", f"loss: {self.loss:.6g}", f"params: {params}"]
        lines = [textwrap.fill(x, 88, initial_indent="  ", subsequent_indent="    ") for x in lines]
        return "\n".join([f"Result: {self.status} ({self.optimizer})", *lines])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"loss_at": None}  # it holds the user's function and data


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What a callback is given after each step. `loss` is on all the rows, worked out if asked for.

    >>> seen = []
    >>> sgd = tg.optim.SGD(lr=0.25)
    >>> _ = tg.minimize(lambda x: x**2, 2.0, optimizer=sgd, max_steps=2, callback=seen.append)
    >>> [(snapshot.step, snapshot.loss) for snapshot in seen]
    [(1, 1.0), (2, 0.25)]
    """

    step: int
    epoch: int
    params: Any
    _loss: Callable[[], float] = field(repr=False)

    @property
    def loss(self) -> float:
        return self._loss()


class Entry(NamedTuple):
    step: int
    epoch: int
    loss: float
    grad_norm: float
    val_loss: float | None
    w: np.ndarray


class Log:
    """Collects entries, thinning them evenly so that memory stays bounded."""

    def __init__(self, size: int) -> None:
        self.room = min(MOST_ENTRIES, max(16, MOST_NUMBERS // size))
        self.entries: list[Entry] = []
        self.count, self.stride = 0, 1

    def add(self, steps: int, epoch: int, point: Point, val_loss: float | None) -> None:
        self.latest = Entry(steps, epoch, point.loss, point.slope_norm, val_loss, point.w)
        if not steps or (val_loss is not None and val_loss < self.best.val_loss):
            self.best: Any = self.latest
        if self.count % self.stride == 0:
            self.entries.append(self.latest)
            if len(self.entries) > self.room:
                self.entries, self.stride = self.entries[::2], 2 * self.stride
        self.count += 1

    def history(self, chosen: Entry, present: Callable[[np.ndarray], list[Any]]) -> History:
        """The entries, with the `chosen` and the latest. `present` turns rows into params."""
        by_step = {entry.step: entry for entry in (*self.entries, chosen, self.latest)}
        *columns, val_loss, ws = zip(*[by_step[step] for step in sorted(by_step)])
        step, epoch, loss, grad_norm = map(np.array, columns)
        val_losses = np.array([] if val_loss[0] is None else val_loss)
        return History(step, epoch, loss, grad_norm, val_losses, present(np.array(ws)))
