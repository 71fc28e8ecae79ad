"""Checks that turn a learner's slips into clear errors, or into the right answer."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..core import Array
from ..errors import ShapeError, TraceError
from ..ops.arrays import DotArray, as_numbers, as_operand
from ..ops.kinds import Op
from .mode import current_mode
from .node import Node
from .operators import Operators, Symbol
from .pytorch import Size

# Above this many elements, reading an array twice costs less than copying it once.
LARGEST_COPY = 1_000_000
CHECKSUM_WIDTH = 4096  # elements, few enough that their weights stay in the processor's cache
ONE = np.float64(1)


def as_value(x: Any) -> Array:
    """An input that is neither a Tensor nor a plain number, as an op should get it."""
    if type(x) is np.ndarray and x.dtype.char == "d":
        return x
    if type(x) is Size:  # as an array, it would turn float32 into float64
        return int(x)
    return as_numbers(x) if type(x) is DotArray else as_operand(x)


def check_pairing(op: Op, inputs: Sequence[Array], operands: Sequence[Array]) -> None:
    """Refuse `(n, 1)` with `(n,)`: NumPy would quietly make an n × n table of all pairs."""
    shapes: list[Any] = [getattr(x.data if type(x) is Node else x, "shape", ()) for x in operands]
    for column, shape in zip(inputs, shapes):
        if len(shape) == 2 and shape[1] == 1 and shape[0] > 1 and shape[:1] in shapes:
            flat, mode = inputs[shapes.index(shape[:1])], current_mode()
            if mode.in_rule or _is_column_of(column, flat):  # all pairs are meant
                return
            listed = " and ".join(str(each) for each in shapes if each)
            raise ShapeError(
                f"{op.name} between shapes {listed} would pair every row with every other row. "
                "To go row by row, flatten the column with .ravel(); if you do want all pairs, "
                "write flat[None, :]"
            )


def _is_column_of(column: Array, flat: Array) -> bool:
    """Whether `column` is `flat[:, None]`."""
    a, b = (x._now() if isinstance(x, Operators) else x for x in (column, flat))
    if isinstance(a, Symbol):
        return bool(a.inputs) and a.inputs[0] is b and not a.op.along_axis
    is_view = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return is_view and (a.ctypes.data, a.strides[0]) == (b.ctypes.data, b.strides[0])


def shared_rows(inputs: Sequence[Any]) -> Any:
    """The row labels that the inputs have from pandas, if any. Tensors pair rows by position."""
    shared = None
    for x in inputs:
        if hasattr(x, "iloc"):
            rows = x.index
        else:
            rows = getattr(getattr(x, "_state", None), "rows", None)
        if shared is None:
            shared = rows
        elif rows is not None and len(rows) == len(shared) and not rows.equals(shared):
            if rows.isin(shared).all() and shared.isin(rows).all():
                raise ValueError(
                    "these pandas objects have the same rows in a different order. pandas would "
                    "pair them by label, but a Tensor pairs by position: write y = y.loc[X.index] "
                    "to go by label, or pass y.to_numpy() to go by position"
                )
    return shared


def protect(operands: list[Array], sources: Mapping[int, Any]) -> list[tuple[Array, Array]]:
    """Keep the user's arrays safe from later changes: copy each, or else take its checksum."""
    checksums = []
    for position in sources:
        value = operands[position]
        if type(value) is np.ndarray:
            if value.size > LARGEST_COPY and value.flags.forc:
                checksums.append((value, _checksum(value)))
            else:
                operands[position] = value.copy("K")
    return checksums


def verify(node: Node) -> None:
    if not all(np.array_equal(_checksum(array), old) for array, old in node.checksums):
        raise RuntimeError(
            "a large array was changed between the forward pass and backward(). Change it "
            "after backward(), or wrap it once in tg.Tensor(...), which keeps its own copy"
        )


def _checksum(array: np.ndarray) -> np.ndarray:
    """Weighted sums of the array's bits. Whole numbers add up exactly, in any order."""
    bits = array.ravel("K").view(f"u{array.itemsize}")
    whole = len(bits) - len(bits) % CHECKSUM_WIDTH
    blocks = bits[:whole].reshape(-1, CHECKSUM_WIDTH)
    return np.concatenate([np.einsum("ij,j->i", blocks, _weights(bits.dtype)), bits[whole:]])


@functools.cache
def _weights(dtype: np.dtype) -> np.ndarray:
    """Random, so that reordering shows, and odd, so that a change to any one element does."""
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, CHECKSUM_WIDTH, dtype) | 1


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
