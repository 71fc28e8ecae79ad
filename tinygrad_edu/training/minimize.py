"""`tg.minimize`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ops.arrays import as_numbers
from ..options import signature
from ..tables import check_same_order
from ..tensor.tensor import Tensor
from ..trees import flatten
from .history import Result, Snapshot
from .layout import Layout
from .loop import Run, warn_if_unfinished
from .objective import Objective
from .settings import Settings
from .staging import Stager
from .stopping import Knowledge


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
    callback: Callable[[Snapshot], object] | None = None,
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
    stager = Stager(settings.backend, (loss, settings.optimizer))
    arrays = _as_data(data, "data")
    _check_arguments(loss, len(arrays))
    objective = Objective(loss, layout, arrays, stager, layout.penalties(l1), settings.pull)

    validate = None
    if validation is not None:
        if isinstance(validation, float):
            raise TypeError(
                "validation is data, laid out like `data`: hold out some rows with "
                "tg.preprocessing.train_test_split"
            )
        held_out = _as_data(validation, "validation")
        if [x.shape[1:] for x in held_out] != [x.shape[1:] for x in arrays]:
            raise ValueError(
                f"validation has shapes {[x.shape for x in held_out]} but data has "
                f"{[x.shape for x in arrays]}: pass the same arrays and columns, with other rows"
            )
        validate = Objective(loss, layout, held_out, stager).value

    @np.errstate(all="ignore")
    def loss_at(params: Any) -> float:
        return objective.value(np.concatenate(flatten(params)[0], None, dtype=layout.start.dtype))

    run = Run(objective, settings, validate, lambda ws: [*map(layout.params, ws)], Knowledge())
    result = run.result(loss_at if objective.size <= 2 else None)
    warn_if_unfinished(result, settings)
    return result


def _check_arguments(loss: Callable[..., Any], arrays: int) -> None:
    if inspect.isfunction(loss):
        try:
            signature(loss, follow_wrapped=False).bind(*range(1 + arrays))
        except TypeError as error:
            raise TypeError(
                f"the loss is called with all the parameters as one argument, and then the "
                f"{arrays} arrays of data ({error}). For a loss f(w, b), pass lambda p: f(*p)"
            ) from None


def _as_data(data: Any, name: str) -> list[np.ndarray]:
    """A tuple of arrays, or one alone, as arrays of numbers. Memory maps are not read."""
    is_group = isinstance(data, tuple) or (
        isinstance(data, list) and all(hasattr(x, "shape") and x.shape for x in data)
    )
    parts, arrays = {f"{name}[{i}]": x for i, x in enumerate(data if is_group else [data])}, []
    check_same_order(**parts)
    for place, x in parts.items():
        try:
            arrays.append(np.asarray(x.numpy() if isinstance(x, Tensor) else as_numbers(x)))
        except TypeError as error:
            raise TypeError(f"{place}: {error}") from None
    if any(x.ndim and not len(x) for x in arrays):
        raise ValueError(f"{name} has no rows: pass at least one")
    return arrays
