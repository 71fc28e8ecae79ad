"""Descent on gradients alone. Names, defaults and iterates are PyTorch's.

Each `update` is a pure function in plain NumPy, so the same lines serve a hand-written loop,
`tg.minimize` and compiled code.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..options import check_flag, check_number
from .optimizer import Optimizer, State


@dataclass(kw_only=True, eq=False)
class SGD(Optimizer):
    """Gradient descent, with Polyak's or Nesterov's momentum if asked.

    >>> result = tg.minimize(lambda x: x**2, 1.0, optimizer=tg.optim.SGD(lr=0.1), max_steps=2)
    >>> print(result.params)
    0.64
    """

    momentum: float = 0.0
    nesterov: bool = False

    def start(self, w: np.ndarray) -> State:
        return (np.zeros_like(w),) if self.momentum else ()

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        g = self.decayed(w, g)
        if not self.momentum:
            return w - lr * g, ()
        velocity = self.momentum * state[0] + g
        direction = g + self.momentum * velocity if self.nesterov else velocity
        return w - lr * direction, (velocity,)

    def stable_rate(self, curvature: float) -> float:
        """The rate above which descent runs away on a parabola of this curvature."""
        lookahead = 1 + 2 * self.momentum if self.nesterov else 1
        return 2 * (1 + self.momentum) / (lookahead * (curvature + self.weight_decay))

    def __post_init__(self) -> None:
        check_number("momentum", self.momentum, below=1)
        check_flag("nesterov", self.nesterov)
        if self.nesterov and not self.momentum:
            raise ValueError("nesterov is a kind of momentum: pass momentum=0.9 too")
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class Adagrad(Optimizer):
    """Each parameter's step is divided by the root of the sum of its squared gradients.

    >>> tg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=tg.optim.Adagrad()).converged
    True
    """

    lr_decay: float = 0.0
    initial_accumulator_value: float = 0.0
    eps: float = 1e-10

    def start(self, w: np.ndarray) -> State:
        return (np.full_like(w, self.initial_accumulator_value),)

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        g = self.decayed(w, g)
        squares = state[0] + g**2
        lr = lr / (1 + (t - 1) * self.lr_decay)
        return w - lr * g / (np.sqrt(squares) + self.eps), (squares,)

    def rate_for(self, curvature: float, slope: float) -> float:
        # A first step is about `lr` long, and slope / curvature is the way to a parabola's bottom.
        return slope / curvature

    def __post_init__(self) -> None:
        check_number("lr_decay", self.lr_decay)
        check_number("initial_accumulator_value", self.initial_accumulator_value)
        check_number("eps", self.eps)
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class RMSprop(Optimizer):
    """Adagrad with a running mean in place of the sum, so that steps do not die away.

    >>> tg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=tg.optim.RMSprop()).converged
    True
    """

    alpha: float = 0.99
    eps: float = 1e-8
    momentum: float = 0.0
    centered: bool = False

    def start(self, w: np.ndarray) -> State:
        return np.zeros_like(w), np.zeros_like(w), np.zeros_like(w)

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        g = self.decayed(w, g)
        square, mean, velocity = state
        variance = square = self.alpha * square + (1 - self.alpha) * g**2
        if self.centered:
            mean = self.alpha * mean + (1 - self.alpha) * g
            variance = np.maximum(square - mean**2, 0)  # rounding could take it below zero
        direction = g / (np.sqrt(variance) + self.eps)
        if self.momentum:
            direction = velocity = self.momentum * velocity + direction
        return w - lr * direction, (square, mean, velocity)

    def rate_for(self, curvature: float, slope: float) -> float:
        return (1 - self.alpha) ** 0.5 * slope / curvature

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, below=1)
        check_number("eps", self.eps)
        check_number("momentum", self.momentum, below=1)
        check_flag("centered", self.centered)
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class Adam(Optimizer):
    """Running means of the gradient and of its square, corrected for starting at zero.

    >>> tg.minimize(lambda x: (x - 3) ** 2, 0.0, optimizer=tg.optim.Adam(lr=0.1)).converged
    True
    """

    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    amsgrad: bool = False

    def start(self, w: np.ndarray) -> State:
        return tuple(np.zeros_like(w) for _ in range(3 if self.amsgrad else 2))

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        g = self.decayed(w, g)
        beta1, beta2 = self.betas
        m = beta1 * state[0] + (1 - beta1) * g
        v = beta2 * state[1] + (1 - beta2) * g**2
        state = (m, v, np.maximum(state[2], v)) if self.amsgrad else (m, v)
        m_hat = m / (1 - beta1**t)
        v_hat = state[-1] / (1 - beta2**t)
        return w - lr * m_hat / (np.sqrt(v_hat) + self.eps), state

    def rate_for(self, curvature: float, slope: float) -> float:
        return 0.1 * slope / curvature  # every step is about `lr` long, so it takes ten of them

    def __post_init__(self) -> None:
        if np.shape(self.betas) != (2,):
            raise ValueError(f"betas must be a pair such as (0.9, 0.999), not {self.betas!r}")
        for beta in self.betas:
            check_number("each of betas", beta, below=1)
        check_number("eps", self.eps)
        check_flag("amsgrad", self.amsgrad)
        super().__post_init__()


@dataclass(kw_only=True, eq=False)
class AdamW(Adam):
    """Adam, with weight decay that shrinks the weights directly instead of joining the gradient.

    That minimises no fixed objective, so give it a number of steps.

    >>> adamw = tg.optim.AdamW(lr=0.1)
    >>> print(tg.minimize(lambda x: x, 1.0, optimizer=adamw, max_steps=1).params.round(3))
    0.899
    """

    weight_decay: float = 0.01

    def update(self, w: Any, g: Any, state: State, lr: Any, t: Any) -> tuple[Any, State]:
        return super().update(w * (1 - lr * self.weight_decay), g, state, lr, t)

    def decayed(self, w: Any, g: Any) -> Any:
        return g
