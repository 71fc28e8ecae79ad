"""What every first-order optimizer shares: its options, and the hand-written loop's `step`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..options import check_number
from ..tensor.tensor import Tensor
from ..trees import flatten

State = tuple[Any, ...]


@dataclass(kw_only=True, eq=False)
class Optimizer:
    """The base of first-order optimizers. A new one defines `update`, and `start` if it has state.

    `lr` is a number or a schedule. In `tg.minimize`, None sets it from the measured curvature.

    >>> class SignDescent(tg.optim.Optimizer):
    ...     def update(self, w, g, state, lr, t):
    ...         return w - lr * np.sign(g), state
    >>> print(tg.minimize(lambda x: x**2, 1.0, optimizer=SignDescent(lr=0.25)).params)
    0.0
    """

    params: Any = field(default=None, kw_only=False, repr=False)
    lr: float | Callable[[Any], Any] | None = None
    weight_decay: float = 0.0

    def start(self, w: np.ndarray) -> State:
        """What is remembered about `w` before the first step: arrays of its shape."""
        return ()

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        """The next `w` and state, at step `t` = 1, 2, 3..."""
        raise NotImplementedError(f"define {type(self).__name__}.update, or use tg.optim.SGD")

    def updated(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        """`update`, on copies unless it is one of ours: `w -= lr * g` must not alter the past."""
        if not self.update.__module__.startswith(f"{__package__}."):
            w, g, state = _own(w), _own(g), tuple(map(_own, state))
        return self.update(w, g, state, lr, t)

    def rate_for(self, curvature: float, slope: float) -> float:
        """A safe rate where the loss has this largest curvature and this largest slope."""
        return 1 / curvature

    def decayed(self, w: Any, g: Any) -> Any:
        """`g` with the pull of weight decay: the gradient that this optimizer drives to zero."""
        return g + self.weight_decay * w if self.weight_decay else g

    def __new__(cls, *args: Any, **options: Any) -> Self:
        # Python's own message would only count the arguments. A hand-written __init__ is let be.
        maker = next(base for base in cls.__mro__ if "__init__" in vars(base))
        if len(args) > 1 and "__dataclass_fields__" in vars(maker):
            raise TypeError(
                "the parameters go in one list, and lr and the other options are keywords: "
                f"write {cls.__name__}([w, b], lr=0.1)"
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if self.lr is not None and not callable(self.lr):
            check_number("lr", self.lr, positive=True)
        check_number("weight_decay", self.weight_decay)
        if self.params is not None:
            self.params = _parameters(self.params, type(self).__name__)
            if self.lr is None:
                raise ValueError("a hand-written loop needs a rate: pass lr=0.01, for example")
            self.steps = 0
            self._progress = [(0, self.start(w.numpy())) for w in self.params]
            self._applied = [None] * len(self.params)

    def rate(self, steps: int) -> float:
        """The rate after `steps` steps."""
        rate = self.lr(steps) if callable(self.lr) else self.lr
        check_number(f"the rate after {steps} steps", rate)
        return float(rate)  # type: ignore[arg-type]

    def step(self) -> None:
        """Update each parameter from its `.grad`."""
        ready = [i for i, w in enumerate(self._bound()) if w.grad is not None]
        if not ready:
            raise RuntimeError("no parameter has a gradient: call loss.backward() before step()")
        # Without zero_grad, a parameter that the latest loss did not use keeps an old gradient.
        fresh = [i for i in ready if self.params[i].grad is not self._applied[i]]
        lr = self.rate(self.steps)
        for i in fresh or ready:
            w, (t, state) = self.params[i], self._progress[i]
            value, state = self.updated(w._now(), w.grad, state, lr, t + 1)
            w._assign(value, is_step=not fresh)  # only an old gradient needs counting
            self._progress[i] = t + 1, tuple(np.array(part) for part in state)
            self._applied[i] = w.grad
        self.steps += 1

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients. Leaving this out does no harm: `step` starts them afresh."""
        for w in self._bound():
            w.grad = None if set_to_none or w.grad is None else np.zeros(w.shape)

    def _bound(self) -> list[Tensor]:
        if self.params is None:
            raise RuntimeError(
                "this optimizer is a recipe for tg.minimize. For a loop of your own, give it the "
                f"parameters: {type(self).__name__}([w, b], lr=0.1)"
            )
        return self.params


def _own(x: Any) -> Any:
    return np.array(x) if isinstance(x, np.ndarray) else x


def _parameters(params: Any, name: str) -> list[Tensor]:
    is_generator = hasattr(params, "__iter__") and not isinstance(params, Tensor | dict)
    found = flatten(list(params) if is_generator else params)[0]
    if any(type(w) is Tensor and w._is_computed() for w in found):
        raise TypeError(
            f"{name} cannot update a Tensor that was computed from another. Scale or reshape the "
            "array before you make the parameter: tg.Tensor(a * 0.01, requires_grad=True)"
        )
    if not found or not all(type(w) is Tensor and w.requires_grad for w in found):
        raise TypeError(
            f"{name}'s first argument is its parameters, made with tg.Tensor(..., "
            f"requires_grad=True). The rest are keywords: {name}([w, b], lr=0.1) or {name}(lr=0.1)"
        )
    return list({id(w): w for w in found}.values())  # a shared parameter takes one step, not two
