"""The options of a run, checked before any work is done."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.backends import check_backend
from ..errors import require
from ..optim import SGD, Optimizer
from ..optim.newton import is_textbook_newton
from ..optim.problem import SecondOrder
from ..options import check_count, check_number
from .purity import Reach


@dataclass
class Settings:
    """See `minimize` for the meaning of each."""

    optimizer: Any = None
    batch_size: int | None = None
    epochs: int | None = None
    max_steps: int | None = None
    gtol: float | None = None
    patience: int | None = None
    seed: Any = 0
    callback: Callable[..., Any] | None = None
    progress: bool | str = "auto"
    backend: str = "auto"

    def __post_init__(self) -> None:
        for name, least in (("batch_size", 1), ("epochs", 0), ("max_steps", 0), ("patience", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        if self.gtol is not None:
            check_number("gtol", self.gtol)
        if not isinstance(self.seed, np.random.Generator | None):
            check_count("seed", self.seed, 0)
        if self.callback is not None and not callable(self.callback):
            raise TypeError("callback must be a function of one argument, or None")
        if self.progress not in (True, False, "auto"):
            raise ValueError(f"progress must be True, False or 'auto', not {self.progress!r}")
        if self.progress is True:
            require("tqdm", "plot")
        check_backend(self.backend, ("auto", "eager", "numpy", "numba"))
        if self.callback is not None:  # it may change what the loss closes over
            self.backend = "eager"
        self._check_optimizer()
        if callable(rate := getattr(self.optimizer, "lr", None)):  # and so may a schedule
            if not (reach := Reach(rate)).is_safe or reach.copies:
                self.backend = "eager"

    def _check_optimizer(self) -> None:
        if self.optimizer is None and self.batch_size is not None:
            self.optimizer = SGD()
        optimizer = self.optimizer
        if not isinstance(optimizer, Optimizer | SecondOrder | None):
            raise TypeError(
                f"optimizer must be made by tg.optim, as in tg.optim.SGD(lr=0.1), not {optimizer!r}"
            )
        if getattr(optimizer, "params", None) is not None:
            raise ValueError(
                "this optimizer holds parameters for a hand-written loop. Here, leave them out: "
                f"{type(optimizer).__name__}(lr=...)"
            )
        if self.batch_size is not None and not self.is_first_order:
            raise ValueError(
                f"{type(optimizer).__name__} needs the loss on all the rows: leave out batch_size, "
                "or use tg.optim.SGD or tg.optim.Adam"
            )

    @property
    def is_first_order(self) -> bool:
        return isinstance(self.optimizer, Optimizer)

    @property
    def has_budget(self) -> bool:
        return self.epochs is not None or self.max_steps is not None

    @property
    def pull(self) -> float:
        """The weight decay that the optimizer adds to the gradient."""
        return self.optimizer.decayed(1.0, 0.0) if self.is_first_order else 0.0

    def name_of_budget(self, steps_per_epoch: int) -> str:
        """The option that limits the run."""
        if self.max_steps is not None and self.max_steps == self.budget(steps_per_epoch):
            return "max_steps"
        return "epochs" if steps_per_epoch > 1 or self.epochs is not None else "max_steps"

    def check_for(self, has_l1: bool, has_validation: bool) -> None:
        if self.patience is not None and not has_validation:
            raise ValueError("patience watches the validation loss: pass validation=(X, y) too")
        optimizer = self.optimizer
        is_plain = getattr(type(optimizer), "update", None) is SGD.update and not optimizer.momentum
        if has_l1 and ((self.is_first_order and not is_plain) or is_textbook_newton(optimizer)):
            raise ValueError(
                f"{optimizer!r} would reach the wrong optimum with l1: leave out optimizer, or use "
                "LBFGS(), Newton() or SGD() without momentum"
            )

    def batch_for(self, data: Sequence[np.ndarray]) -> int | None:
        """The rows in a step, or None if that is all of them."""
        if self.batch_size is None:
            return None
        lengths = [len(x) if x.ndim else None for x in data]
        if not data or None in lengths or len(set(lengths)) > 1:
            raise ValueError(
                f"batch_size needs data=(X, y, ...) with the same number of rows in each, but the "
                f"lengths are {lengths}. Let the loss close over anything that has no rows"
            )
        return int(self.batch_size) if self.batch_size < len(data[0]) else None

    def budget(self, steps_per_epoch: int) -> int:
        """The most steps that the run may take."""
        if self.has_budget:
            by_epochs = math.inf if self.epochs is None else self.epochs * steps_per_epoch
            return int(min(by_epochs, math.inf if self.max_steps is None else self.max_steps))
        if steps_per_epoch == 1:
            return 10_000
        return steps_per_epoch * min(max(50_000 // steps_per_epoch, 10), 1000)
