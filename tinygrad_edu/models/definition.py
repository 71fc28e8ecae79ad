"""What a model is: its options, four small methods, and the one objective that they make."""

import copy
import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .. import losses
from ..compiler.program import compile
from ..core import Array
from ..estimator import Estimator
from ..moments import Moments
from ..training.descent import Memory
from ..training.history import Result, Snapshot
from ..training.purity import Reach, is_ours
from .features import Features

Params = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Fit:
    """All that fitting leaves on a model, apart from a classifier's `classes_`."""

    features: Features
    has_intercept: bool
    result: Result
    params: Params  # for the features, which may be centred. Those of `result` are the user's
    chosen_l2: np.ndarray | None  # for each of those weights, if `l2=None` called for a penalty
    moments: Moments  # of the features so far and then, for least squares, of the target
    memory: Memory | None = None  # of the optimizer, after `partial_fit`

    def __post_init__(self) -> None:
        if self.features.origin is None:
            vars(self)["params"] = self.result.params
        else:
            vars(self)["reported"] = copy.deepcopy(self.result.params)

    def as_edited(self) -> "Fit":
        """With whatever the user has written to `result.params` carried over to centred powers."""
        now, before, origin = self.result.params, vars(self).get("reported"), self.features.origin
        if not before or origin is None or all(np.array_equal(now[k], before[k]) for k in before):
            return self
        # Only the change is converted, since the plain weights themselves may hold few digits.
        w, b = (np.subtract(now[k], before[k]) for k in "wb")
        w, b = self.features.shifted(w, b, origin)
        return replace(self, params=now | {"w": self.params["w"] + w, "b": self.params["b"] + b})


@dataclass(kw_only=True, eq=False, repr=False)
class Definition(Estimator):
    """The part of a `Model` that its author writes. The options are explained there."""

    l1: float = 0.0
    l2: float | None = 0.0
    degree: int = 1
    fit_intercept: bool = True
    precondition: bool = True
    optimizer: Any = None
    batch_size: int | None = None
    epochs: int | None = None
    max_steps: int | None = None
    gtol: float | None = None
    validation: Any = None
    patience: int | None = None
    seed: Any = 0
    callback: Callable[[Snapshot], object] | None = None
    progress: bool | str = "auto"
    backend: str = "auto"

    def scores(self, params: Params, X: Array) -> Array:
        """The raw score of each row. `params["w"]` has one row for each column of `X`."""
        return X @ params["w"] + params["b"]

    def row_loss(self, scores: Array, y: Array) -> Array:
        """The loss of each row."""
        raise NotImplementedError(f"define {type(self).__name__}.row_loss(self, scores, y)")

    def output(self, scores: np.ndarray) -> np.ndarray:
        """What `predict` returns for these scores."""
        return scores

    def start(self, columns: int, y: np.ndarray) -> Params:
        """The first parameters, for standardised columns. Keys beyond "w" and "b" are your own."""
        return {"w": np.zeros(columns), "b": 0.0}

    def _row_losses(self, params: Params, X: Array, y: Array) -> Array:
        rows = self.row_loss(self.scores(params, X), y)
        if rows.shape != y.shape:
            raise ValueError(
                f"row_loss must return one loss for each row, {y.shape}, not {rows.shape}: leave "
                "out the mean, and pass reduce=False to a loss from tg.losses"
            )
        return rows

    @property
    def _has_decay(self) -> bool:
        return bool(getattr(self.optimizer, "weight_decay", 0))

    @property
    def _is_preconditioned(self) -> bool:
        """Weight decay acts on whatever variables the optimizer sees, so it must see the user's."""
        return self.precondition and not self._has_decay


def objective(
    model: Definition, params: Params, X: Array, y: Array, weights: Array, ridge: Array
) -> Array:
    """The mean loss of the rows, plus Σ ridge², where `ridge` is √l2 times the weights, or None.

    `fit` descends on this, and `model.loss` returns it. Each adds l1·Σ|w| too, but a descent has
    to do that by steps of its own, since no gradient leads exactly to zero.
    """
    rows = model._row_losses(params, X, y)
    # Weights have a mean of 1 over all the rows, so each batch's mean is fair to every row.
    mean = (rows if weights is None else losses.average(rows, weights, reduce=False)).mean()
    return mean if ridge is None else mean + losses.l2(ridge)


class Form(NamedTuple):
    """What a model computes, as far as that allows a shorter way to its answer."""

    is_linear: bool  # its scores are X @ w + b
    loss: str  # a key of KNOWN_LOSSES if it is linear too, or else ""
    is_classifier: bool


_LABELS = np.arange(5) % 2
KNOWN_LOSSES: dict[str, tuple[Callable[..., Array], np.ndarray, np.ndarray]] = {
    "squared error": (losses.half_mse, np.ones(5), np.ones(5)),
    "log-loss": (losses.binary_cross_entropy, np.ones(5), _LABELS),
    "softmax log-loss": (losses.cross_entropy, np.ones((5, 3)), _LABELS),
}


def form_of(model: Definition) -> Form:
    """Found from the graphs of the model's methods, so that its class does not matter."""
    is_linear, is_classifier = _computes(model.scores, "scores"), hasattr(model, "is_binary")
    name = "log-loss" if getattr(model, "is_binary", False) else "softmax log-loss"
    name = name if is_classifier else "squared error"
    return Form(is_linear, name * (is_linear and _computes(model.row_loss, name)), is_classifier)


def _computes(method: Callable[..., Array], name: str) -> bool:
    function = getattr(method, "__func__", None)
    if function and is_ours(function):  # these use no option, so they need tracing only once
        return _ours_computes(function, name)
    reach = Reach(method)
    is_same = reach.is_safe and _has_graph_of(method, name)
    return not reach.undo_changes() and is_same


@functools.cache
def _ours_computes(function: Callable[..., Array], name: str) -> bool:
    return _has_graph_of(functools.partial(function, None), name)


def _has_graph_of(method: Callable[..., Array], name: str) -> bool:
    known = functools.partial(Definition.scores, None)  # type: ignore[arg-type]
    examples: list[Array] = [{"w": np.ones(2), "b": 1.0}, np.ones((5, 2))]
    if name != "scores":
        loss, *examples = KNOWN_LOSSES[name]
        known = functools.partial(loss, reduce=False)
    source = lambda f: compile(lambda a, b: f(a, b), *examples).source
    with suppress(Exception):  # then it is some other function, whose faults `fit` will show
        return source(method) == source(known)
    return False
