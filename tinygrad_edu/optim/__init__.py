"""Update rules. None of them knows a model, and none takes a derivative.

`SGD(lr=0.1)` is a recipe for `tg.minimize` and the models. `SGD([w, b], lr=0.1)` has `.step()`
and `.zero_grad()`, for a loop of your own.

>>> w = tg.Tensor(1.0, requires_grad=True)
>>> optimizer = tg.optim.SGD([w], lr=0.1)
>>> (w**2).backward()
>>> optimizer.step()
>>> w.item()
0.8
"""

from .first_order import SGD, Adagrad, Adam, AdamW, RMSprop
from .lbfgs import LBFGS
from .newton import Newton
from .optimizer import Optimizer
from .schedules import CosineDecay, ExponentialDecay, InverseTimeDecay, StepDecay

__all__ = [
    "Optimizer",
    "SGD",
    "Adagrad",
    "RMSprop",
    "Adam",
    "AdamW",
    "Newton",
    "LBFGS",
    "StepDecay",
    "ExponentialDecay",
    "InverseTimeDecay",
    "CosineDecay",
]
