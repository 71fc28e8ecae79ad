"""Checks that turn a learner's slips into clear errors, or into the right answer."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import ShapeError, TraceError
from .arrays import as_numbers
from .mode import current_mode
from .operators import Symbol
from .pytorch import Size

if TYPE_CHECKING:
    from .op import Op
    from .tensor import Tensor

# Above this many elements, reading a table twice costs less than copying it once.
LARGEST_COPY = 1_000_000
ONE = np.float64(1)


def check_pairing(op: Op, a: Any, b: Any) -> None:
    """Refuse `(n, 1)` with `(n,)`: NumPy would quietly make an n × n table of all pairs."""
    flat, column = sorted((np.shape(a), np.shape(b)), key=len)
    mode = current_mode()
    if mode.in_rule or (mode.tracer is not None and mode.tracer.depth):
        return  # these shapes are the library's own doing
    if len(flat) == 1 and column == (flat[0], 1) and flat[0] > 1:
        raise ShapeError(
            f"{op.name} between shapes {a.shape} and {b.shape} would pair every row with every "
            "other row. To go row by row, flatten the column with .ravel(); if you do want all "
            "pairs, write flat[None, :]"
        )


def protect(inputs: tuple[Any, ...], values: list[Any], keep: bool) -> tuple[Any, ...]:
    """Check the bare arrays in `values`, and `keep` them safe from the user's later changes."""
    watched = []
    for position, value in enumerate(values):
        if type(value) is not np.ndarray or getattr(inputs[position], "_value", None) is value:
            continue
        if value.dtype.char != "d":
            if type(inputs[position]) is Size:  # as an array, it would turn float32 into float64
                values[position] = int(value)
                continue
            value = values[position] = as_numbers(value)
        if not keep:
            continue
        if value.size > LARGEST_COPY and value.ndim == 2 and value.dtype.kind == "f":
            checksum = _checksum(value)
            if np.isfinite(checksum).all():  # a NaN would hide changes to its column
                watched.append((value, checksum))
                continue
        values[position] = value.copy("K")
    return Watched(inputs, watched) if watched else inputs


class Watched(tuple):
    """An op's inputs, with checksums of the tables that were too large to copy."""

    checksums: list[tuple[np.ndarray, np.ndarray]]

    def __new__(cls, inputs: tuple[Any, ...], checksums: list[Any]) -> Watched:
        self = super().__new__(cls, inputs)
        self.checksums = checksums
        return self

    def verify(self) -> None:
        if not all(np.array_equal(_checksum(table), old) for table, old in self.checksums):
            raise RuntimeError(
                "a large array was changed between the forward pass and backward(). Change it "
                "after backward(), or wrap it once in tg.Tensor(...), which keeps its own copy"
            )


@np.errstate(all="ignore")
def _checksum(table: np.ndarray) -> np.ndarray:
    """Each column's sum under random weights, so that reordering the rows shows too."""
    return _weights(len(table), table.dtype) @ table


@functools.lru_cache(maxsize=2)
def _weights(count: int, dtype: np.dtype) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, count).astype(dtype)


def first_gradient(root: Tensor, gradient: Any) -> Any:
    """The gradient that `root.backward(gradient)` starts from."""
    value = root._value
    if isinstance(value, Symbol):
        raise TraceError("backward() cannot be recorded: compile tg.grad(f) instead")
    if not root._tracked:
        raise RuntimeError(
            "this Tensor depends on no parameter, so there is nothing to differentiate. Make "
            "parameters with tg.Tensor(..., requires_grad=True), compute the loss outside "
            "no_grad(), and update them with w -= lr * w.grad"
        )
    if gradient is None:
        if not value.ndim:
            return ONE if type(value) is np.float64 else value.dtype.type(1)
        if value.size == 1:
            return np.ones_like(value)
        raise ValueError(
            f"backward() needs a single number, but this Tensor has shape {value.shape}: "
            "take .mean() or .sum() first, or pass a gradient of that shape"
        )
    seed = as_numbers(gradient).astype(value.dtype)
    if seed.shape != value.shape:
        raise ValueError(f"pass a gradient of the Tensor's shape {value.shape}, not {seed.shape}")
    return seed
