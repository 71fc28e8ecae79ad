"""What ops act on, and turning what users hold into that."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import Array

# Values that cannot change after we read them, and that NumPy takes as they are.
PLAIN = frozenset({float, int, bool, np.float64, np.float32})
SMALL = 9  # an array with more elements than this is summarised when it is shown

Step = Callable[[Array], Array]  # picks or rearranges the elements of any array of one shape


class Operand:
    """Something that stands in for an array: a Tensor, or one of the compiler's Symbols."""

    __slots__ = ()

    def _apply(self, op: Any, inputs: Sequence[Array]) -> Array:
        """Run `op` on `inputs`, of which this is one."""
        raise NotImplementedError

    def _numbers(self) -> Array:
        """The values alone, unless that would lose a gradient."""
        raise NotImplementedError

    def _select(self, step: Step, is_view: bool | None) -> Array:
        """`step(self)`. None says that NumPy gives a view or a copy, as its memory allows."""
        return step(self)


class DotArray(np.ndarray):
    """A NumPy array on which `X.dot(w)` works for a Tensor `w`, as `np.dot(X, w)` does on any."""

    def dot(self, b: Array, out: Array = None) -> Array:
        return np.dot(self, b, out=out)

    def __setitem__(self, key: Any, value: Array) -> None:
        # NumPy would hide a Tensor's refusal behind a message of its own.
        super().__setitem__(key, np.asarray(value) if isinstance(value, Operand) else value)

    def __array_function__(self, *call: Any) -> Array:
        return with_dot(super().__array_function__(*call))

    def __array_wrap__(self, result: Array, context: Any = None, is_number: bool = False) -> Array:
        return result[()] if is_number else with_dot(result)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)  # so that it opens without this library


def with_dot(x: Any) -> Any:
    """An array as a DotArray on the same memory, and anything else as it is."""
    return x.view(DotArray) if type(x) is np.ndarray else x


def select(x: Array, step: Step, is_view: bool | None = True) -> Array:
    """`step(x)`. If it `is_view`, a write to either of the two shows in the other."""
    return x._select(step, is_view) if isinstance(x, Operand) else step(x)


def holds_operands(data: Any) -> bool:
    """Whether `data` is a Tensor, or has one somewhere in its lists."""
    if not isinstance(data, (list, tuple)):
        return isinstance(data, Operand)
    return not PLAIN.issuperset(map(type, data)) and any(map(holds_operands, data))


def arraylike(x: Any) -> Array:
    """`x` as something with a shape and NumPy's methods."""
    if type(x) is np.ndarray or isinstance(x, Operand):
        return x
    return as_operand(x)


def as_operand(data: Any) -> Array:
    """`as_numbers`, except that a list of Tensors is stacked, which keeps their gradients."""
    if isinstance(data, np.matrix):
        raise TypeError(
            "np.matrix gives * and ** other meanings than arrays and Tensors do: convert it "
            "with np.asarray(M), and write @ for each matrix product"
        )
    if holds_operands(data):
        return np.stack([arraylike(part) for part in data])
    return with_dot(as_numbers(data)) if type(data) is DotArray else as_numbers(data)


def as_numbers(data: Any, copy: bool = False) -> Array:
    """`data` as an array of booleans, integers, float32 or float64. Anything else is refused."""
    if isinstance(data, Operand):
        return data._numbers()
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError("a masked array would lose its mask here: pass array.filled(value)")
    if hasattr(data, "toarray"):
        raise TypeError("a sparse matrix cannot be used here: pass X.toarray()")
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


def as_floats(x: Any) -> Array:
    """`x` as float32 or float64. float16 is widened, since it overflows at exp(12) and 256**2."""
    x = arraylike(x)
    code = x.dtype.char
    return x if code in "df" else x.astype(np.float32 if code == "e" else np.float64)


def numbered(shape: tuple[int, ...], first: int = 0) -> np.ndarray:
    """The element numbers of an array: 0, 1, 2... row by row."""
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def is_finite(x: Array) -> bool:
    """Whether `x` has no NaN or infinity."""
    if not x.ndim:
        return math.isfinite(x)
    return b"\0" not in np.isfinite(x).tobytes()  # several times quicker than .all() when small


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """Compared by their bits, NaN is NaN and 0.0 is not -0.0."""
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.size < 10_000 or a.itemsize not in (1, 2, 4, 8):  # bytes are quick to ask for, but a copy
        return a.tobytes() == b.tobytes()
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))


def summary(value: Array) -> str:
    """A small value in full; of a large one, the shape and the range."""
    value = np.asarray(value)
    if not value.ndim:
        return rounded(value[()], 6)
    if not value.size:
        return "[]"
    if value.size <= SMALL:
        return "[" + " ".join(summary(x) if x.ndim else rounded(x) for x in value) + "]"
    missing = np.isnan(value)
    known = value[~missing] if missing.any() and not missing.all() else value
    low, high = rounded(known.min()), rounded(known.max())
    spread = f"all {low}" if low == high else f"{low} to {high}"
    return f"[{'×'.join(map(str, value.shape))} values, {spread}{' or nan' * (known is not value)}]"


def rounded(x: Array, digits: int = 4) -> str:
    """One of NumPy's numbers, as text."""
    if x.dtype.kind != "f":
        return str(x)
    whole_digits = len(f"{abs(x):.0f}") if abs(x) < 1e6 else 0  # 12345 reads better than 1.234e+04
    return f"{x + 0:.{max(digits, whole_digits)}g}"  # -0.0 + 0 is 0.0
