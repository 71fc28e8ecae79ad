"""`tg.minimize`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ConvergenceWarning, warn
from ..trees import flatten
from .history import Result
from .layout import Layout
from .loop import Run
from .objective import Objective, as_data
from .settings import Settings
from .staging import Stager


def minimize(
    loss: Callable[..., Any],
    params: Any,
    data: Any = (),
    *,
    optimizer: Any = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
    gtol: float | None = None,
    l1: Any = 0.0,
    validation: Any = None,
    patience: int | None = None,
    seed: Any = 0,
    callback: Callable[..., Any] | None = None,
    progress: bool | str = "auto",
    backend: str = "auto",
) -> Result:
    """Descend on `loss(params, *rows_of_data)`, and say how it went.

    `params` is the start: a number, an array, or lists, tuples and dicts of them.

    optimizer: a recipe from `tg.optim`. None is a safeguarded second-order method, or `SGD()` if
        there is a `batch_size`.
    batch_size: rows in a step. None, 1 and k are batch, stochastic and mini-batch descent.
    epochs, max_steps: the budget, in passes over the data or in steps.
    gtol: stop when the gradient's norm is under this. 0 runs every step. None is a test that does
        not depend on units.
    l1: adds l1·Σ|params| and gives exact zeros. One number, or one for each parameter.
    validation, patience: data laid out like `data`; stop when its loss has not improved for
        `patience` epochs, and return the parameters that were best on it.
    seed: fixes the order of the rows.
    callback: gets a `Snapshot` after each step, and stops the run by returning True.
    progress: a bar: True, False, or "auto" for long runs in a terminal or notebook.
    backend: "auto", "eager", "numpy" or "numba". A loss that is unsafe to compile runs eagerly.

    >>> result = tg.minimize(lambda t: t**2 + 5 * np.sin(t), -5.0)
    >>> print(result.params.round(6), result.status)
    -1.110511 converged
    """
    if not callable(loss):
        raise TypeError("loss must be a function of the parameters, such as lambda w: (w - 3) ** 2")
    settings = Settings(
        optimizer, batch_size, epochs, max_steps, gtol, patience, seed, callback, progress, backend
    )
    layout = Layout(params, keep_float32=settings.is_first_order)
    stager = Stager(settings.backend, loss)
    arrays = as_data(data, "data")
    _check_arguments(loss, len(arrays))
    objective = Objective(loss, layout, arrays, stager, layout.penalties(l1), pull_of(settings))

    validate = None
    if validation is not None:
        if isinstance(validation, float):
            raise TypeError(
                "validation is data, laid out like `data`: hold out some rows with "
                "tg.preprocessing.train_test_split"
            )
        held_out = as_data(validation, "validation")
        if [x.shape[1:] for x in held_out] != [x.shape[1:] for x in arrays]:
            raise ValueError(
                f"validation has shapes {[x.shape for x in held_out]} but data has "
                f"{[x.shape for x in arrays]}: pass the same arrays and columns, with other rows"
            )
        validate = Objective(loss, layout, held_out, stager).value

    result = Run(objective, settings, validate).result()
    if objective.size <= 2:
        result.loss_at = lambda params: objective.penalised_value(
            np.concatenate(flatten(params)[0], axis=None, dtype=layout.start.dtype)
        )
    warn_if_unfinished(result, settings)
    return result


def _check_arguments(loss: Callable[..., Any], arrays: int) -> None:
    if inspect.isfunction(loss):
        try:
            inspect.signature(loss, follow_wrapped=False).bind(*range(1 + arrays))
        except TypeError as error:
            raise TypeError(
                f"the loss is called with all the parameters as one argument, and then the "
                f"{arrays} arrays of data ({error}). For a loss f(w, b), pass lambda p: f(*p)"
            ) from None


def pull_of(settings: Settings) -> float:
    """The weight decay that the optimizer adds to the gradient."""
    return settings.optimizer.decayed(1.0, 0.0) if settings.is_first_order else 0.0


def warn_if_unfinished(result: Result, settings: Settings) -> None:
    ran_out = result.status == "max_steps" and not settings.has_budget
    if ran_out or result.status in ("diverged", "stalled"):
        warn(result.message, ConvergenceWarning)
