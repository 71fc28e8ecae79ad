"""Turning what users hold into arrays of real numbers."""

import math
from typing import Any

import numpy as np

from .. import engine
from ..errors import TraceError
from .mode import current_mode
from .operators import Operators, Symbol
from .trees import flatten

# Values that cannot change after we read them, and that NumPy takes as they are.
PLAIN = frozenset({float, int, bool, np.float64, np.float32})


def arraylike(x: Any) -> Any:
    """`x` as something with a shape and NumPy's methods."""
    return x if type(x) is np.ndarray or isinstance(x, Operators) else as_operand(x)


def as_operand(data: Any) -> Any:
    """`as_numbers`, except that a list of Tensors is stacked, which keeps their gradients."""
    try:
        return as_numbers(data)
    except TypeError:
        is_list = isinstance(data, list | tuple)
        if not is_list or not any(isinstance(x, Operators) for x in flatten(data)[0]):
            raise
    return engine.ops.stack(data)


def as_numbers(data: Any, copy: bool = False) -> Any:
    """`data` as an array of booleans, integers, float32 or float64. Anything else is refused."""
    if isinstance(data, Symbol):
        if current_mode().tracer is None:
            raise TraceError("a traced value was kept after its trace ended: return it instead")
        return data
    if isinstance(getattr(data, "_value", None), Symbol) and not data.requires_grad:
        return data._value
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("a masked array would lose its mask here: pass array.filled(value)")
    array = np.array(data) if copy else np.asarray(data)
    kind = array.dtype.kind
    if kind == "O" and hasattr(data, "to_numpy"):  # a frame with nullable or mixed columns
        if all(isinstance(x, (int, float, np.number, np.bool_)) for x in array.flat):
            return array.astype(np.float64)
    if kind not in "biuf":
        what = {"c": "complex numbers", "U": "text", "S": "text"}.get(kind, "other objects")
        cure = (
            "keep the real and imaginary parts in two arrays"
            if kind == "c"
            else "encode text, fill missing values, then convert with .astype(float)"
        )
        raise TypeError(f"expected real numbers, but got {what} (dtype {array.dtype}): {cure}")
    if kind == "f" and array.dtype not in (np.float64, np.float32):
        return array.astype(np.float32 if array.itemsize <= 4 else np.float64)
    return array


def as_floats(x: Any) -> Any:
    """`x` as float32 or float64. float16 is widened, since it overflows at exp(12) and 256**2."""
    x = arraylike(x)
    code = x.dtype.char
    return x if code in "df" else x.astype(np.float32 if code == "e" else np.float64)


def is_finite(x: Any) -> bool:
    """Whether `x` has no NaN or infinity."""
    if not x.ndim:
        return math.isfinite(x)
    return b"\0" not in np.isfinite(x).tobytes()  # several times quicker than .all() when small


def summary(x: Any, most: int = 6) -> str:
    """One short line that shows a number or an array, however large."""
    show = {"float_kind": lambda number: f"{number:.6g}"}
    text = np.array2string(np.asarray(x), threshold=most, edgeitems=2, formatter=show)  # type: ignore[arg-type]
    return " ".join(text.split())
