"""Rates that change as training goes on. Pass one as `lr`.

A schedule is a function of the number of steps taken so far, and any such function will do.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..options import check_count, check_number


@dataclass(frozen=True)
class Schedule:
    """A schedule that also takes an array of step numbers, so a long run asks only once."""

    lr: float

    def __call__(self, t: Any) -> Any:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("every", "steps"):
                check_count(name, value)
            else:
                check_number(name, value, positive=name in ("lr", "factor"))


@dataclass(frozen=True)
class StepDecay(Schedule):
    """The rate is multiplied by `factor` once in `every` steps.

    >>> tg.optim.StepDecay(1.0, every=10, factor=0.5)(25)
    0.25
    """

    every: int
    factor: float = 0.1

    def __call__(self, t: Any) -> Any:
        return self.lr * self.factor ** (t // self.every)


@dataclass(frozen=True)
class ExponentialDecay(Schedule):
    """The rate is multiplied by `factor` at every step.

    >>> tg.optim.ExponentialDecay(1.0, factor=0.5)(3)
    0.125
    """

    factor: float

    def __call__(self, t: Any) -> Any:
        return self.lr * self.factor**t


@dataclass(frozen=True)
class InverseTimeDecay(Schedule):
    """lr / (1 + decay * t) ** power.

    >>> tg.optim.InverseTimeDecay(1.0, decay=0.1)(30)
    0.25
    """

    decay: float
    power: float = 1.0

    def __call__(self, t: Any) -> Any:
        return self.lr / (1 + self.decay * t) ** self.power


@dataclass(frozen=True)
class CosineDecay(Schedule):
    """Half a cosine wave from `lr` down to `final`, where it stays after `steps` steps.

    >>> print(tg.optim.CosineDecay(1.0, steps=100)(50))
    0.5
    """

    steps: int
    final: float = 0.0

    def __call__(self, t: Any) -> Any:
        wave = (1 + np.cos(np.pi * np.minimum(t / self.steps, 1))) / 2
        return self.final + (self.lr - self.final) * wave
