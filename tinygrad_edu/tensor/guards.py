"""Checks that turn a learner's slips into clear errors, or into the right answer."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..core import Array
from ..errors import ShapeError, TraceError
from ..ops.arrays import DotArray, as_numbers, as_operand, is_finite
from ..ops.kinds import Op
from .mode import current_mode
from .node import Node
from .operators import Symbol
from .pytorch import Size

# Above this many elements, reading an array twice costs less than copying it once.
LARGEST_COPY = 1_000_000
# BLAS would share a longer sum among its threads, and round it differently as their number changes
STRETCH = 1024
ONE = np.float64(1)


def as_value(x: Any) -> Array:
    """An input that is neither a Tensor nor a plain number, as an op should get it."""
    if type(x) in (np.ndarray, DotArray):
        return np.asarray(x) if x.dtype.char == "d" else as_numbers(x)
    if type(x) is Size:  # as an array, it would turn float32 into float64
        return int(x)
    return x if isinstance(x, Symbol) else as_operand(x)


def check_pairing(op: Op, values: Sequence[Array]) -> None:
    """Refuse `(n, 1)` with `(n,)`: NumPy would quietly make an n × n table of all pairs."""
    for column in values:
        shape: Any = getattr(column, "shape", ())
        if len(shape) != 2 or shape[1] != 1 or shape[0] < 2:
            continue
        shapes = [getattr(x, "shape", ()) for x in values]
        if shape[:1] in shapes:
            is_bound = op in (ops.maximum, ops.minimum)  # a bound for each row is usual
            flat = values[shapes.index(shape[:1])]
            if is_bound or current_mode().in_rule or _is_column_of(column, flat):
                return
            listed = " and ".join(str(each) for each in shapes if each)
            raise ShapeError(
                f"{op.name} between shapes {listed} would pair every row with every other row. "
                "To go row by row, flatten the column with .ravel(); if you do want all pairs, "
                "write flat[None, :]"
            )


def _is_column_of(column: Array, flat: Array) -> bool:
    """Whether `column` is `flat[:, None]`, so that all pairs are plainly meant."""
    if isinstance(column, Symbol):
        return column.op in (ops.index_op, ops.reshape_op) and column.inputs[0] is flat
    start = lambda x: isinstance(x, np.ndarray) and (x.ctypes.data, x.strides[0])
    if start(column) != start(flat):
        return False
    # `column.ravel()` shares its memory too, but that memory began as a column.
    has_new_axis = column.strides[1] == 0
    return has_new_axis or 1 not in getattr(column.base, "shape", column.shape)


def shared_labels(inputs: Sequence[Any]) -> list[Any]:
    """The row and column labels that the inputs have from pandas, which must not disagree."""
    shared: list[Any] = []
    for x in inputs:
        labels = x.axes if hasattr(x, "iloc") else getattr(getattr(x, "_state", 0), "labels", ())
        new = [mine for mine in labels if not any(map(mine.equals, shared))]
        if any(len(a) == len(b) and a.isin(b).any() for a in new for b in shared):
            raise ValueError(
                "these pandas objects have their rows or columns in a different order. pandas "
                "would pair them by label, but a Tensor pairs by position: write "
                "y = y.loc[X.index] to go by label, or pass y.to_numpy() to go by position"
            )
        shared += new
    return shared


def protect(values: list[Array], sources: dict[int, Array]) -> list[tuple[Array, Array]]:
    """Keep the user's arrays safe from later changes: copy each, or else take its checksum."""
    checksums = []
    for position, source in sources.items():
        value = values[position]
        if type(source) is not Node and type(value) is np.ndarray:
            is_large = value.size > LARGEST_COPY and value.dtype.kind == "f" and value.flags.forc
            if is_large and is_finite(checksum := _checksum(value)):  # a NaN would hide changes
                checksums.append((value, checksum))
            else:
                values[position] = value.copy("K")
    return checksums


def verify(node: Node) -> None:
    if not all(np.array_equal(_checksum(array), old) for array, old in node.checksums):
        raise RuntimeError(
            "a large array was changed between the forward pass and backward(). Change it "
            "after backward(), or wrap it once in tg.Tensor(...), which keeps its own copy"
        )


@np.errstate(all="ignore")
def _checksum(array: np.ndarray) -> np.ndarray:
    """The sum of each stretch of elements, under random weights so that reordering shows too."""
    flat = array.ravel("K")
    whole = len(flat) - len(flat) % STRETCH
    sums = np.vecdot(flat[:whole].reshape(-1, STRETCH), _weights(flat.dtype))
    return np.concatenate([sums, flat[whole:]])


@functools.cache
def _weights(dtype: np.dtype) -> np.ndarray:
    return np.random.default_rng(0).uniform(1, 2, STRETCH).astype(dtype)


def first_gradient(root: Node, gradient: Any) -> Array:
    """The gradient that `root.backward(gradient)` starts from."""
    value = root.data
    if isinstance(value, Symbol):
        raise TraceError("backward() cannot be recorded: compile tg.grad(f) instead")
    if not root.requires_grad:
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
