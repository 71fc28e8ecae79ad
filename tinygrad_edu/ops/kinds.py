"""The five kinds of op. What is true of a whole kind is written here, and not beside each op."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .. import core
from ..core import Array, Rule
from .arrays import PLAIN, Operand, as_operand

Axis = tuple[int, ...] | None  # sorted and not negative; None means all
Layout = tuple[tuple[int, ...], np.dtype]  # a shape and a dtype


class Op(core.Op):
    """The core's op, made callable and printable. Of this kind, nothing more is known.

    `form` is how it prints, with `{0}` for the first input. A rule of None marks an input that gets
    no gradient. Rules are plain NumPy, so they run on arrays, on Tensors (which gives higher
    derivatives) and on the compiler's Symbols (which gives source code).
    """

    elementwise = along_axis = keeps_axes = False

    def __init__(
        self,
        name: str,
        forward: Callable[..., Array],
        form: str,
        *rules: Rule | None,
        linear: bool = False,  # its rules move or rescale `g` without reading the inputs' values
        drops: bool = False,  # some elements of an input may have no part in the result
        by_user: bool = False,  # made by `primitive`, so its rules may not be differentiable
        on_stack: Callable[..., Array] | None = None,  # `forward`, with one more axis in front
        keeps_axes: bool = False,  # each axis of its result is one of an input's, or has length 1
        source: str | None = None,  # its code, if `forward` is not simply a function of NumPy's
    ) -> None:
        super().__init__(name, forward, *rules)  # type: ignore[arg-type]
        self.__name__, self.__module__ = name, __package__
        self.form = form
        self.linear = linear
        self.drops = drops
        self.by_user = by_user
        self.on_stack = on_stack
        self.keeps_axes = keeps_axes or self.keeps_axes
        self.source = source

    @classmethod
    def from_core(cls, op: core.Op, form: str, **traits: Any) -> Self:
        return cls(op.name, op.forward, form, *op.rules, **traits)

    def __call__(self, *inputs: Any) -> Array:
        """Bare inputs give a bare result. A Tensor among them records the step."""
        for x in inputs:
            if isinstance(x, Operand):
                return x._apply(self, inputs)
        values = self.converted(inputs)
        if values is not inputs and any(isinstance(x, Operand) for x in values):
            return self(*values)  # there was a list of Tensors
        return self.forward(*values)

    def converted(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """`inputs`, with lists, frames and float16 turned into what ops compute on."""
        for position, x in enumerate(inputs[: len(self.rules)]):
            is_ready = x.dtype.char in "dfl?" if type(x) is np.ndarray else type(x) in PLAIN
            if not is_ready and not isinstance(x, Operand):
                inputs = [*inputs[:position], as_operand(x), *inputs[position + 1 :]]
        return inputs

    def used(self, position: int, used: Array, values: Sequence[Array]) -> Array:
        """Which elements of one input matter, given the mask of those of the result that do."""
        return np.any(used)

    def stacked(self, inputs: Sequence[Array], is_stack: Sequence[bool]) -> Array:
        """The results for a stack of inputs at once, or None if that takes a loop."""
        moved = len(self.rules)
        if self.on_stack is None or not all(is_stack[:moved]) or any(is_stack[moved:]):
            return None
        return self.on_stack(*inputs)

    def layout(self, inputs: Sequence[Any]) -> Layout | None:
        """The shape and dtype of the result, from those of the Symbols among `inputs` alone.

        None means that the op must be run on real values.
        """
        if not self.keeps_axes:
            return None
        lengths = {n for x in inputs for n in getattr(x, "shape", ())} - {0, 1}
        # Lengths 0 and 1 are special to NumPy. The others only need to stay different.
        real = [0, 1, *sorted(lengths)]
        short = lambda x: np.zeros([real.index(n) for n in x.shape], x.dtype)
        try:
            result = self._run_on(short, inputs)
        except ValueError:  # fail again on the real shapes, so that the message shows those
            self._run_on(lambda x: np.broadcast_to(x.dtype.type(0), x.shape), inputs)
            raise
        return tuple(real[n] for n in result.shape), result.dtype

    def _run_on(self, stand_in: Callable[[Array], Array], inputs: Sequence[Any]) -> np.ndarray:
        values = [stand_in(x) if isinstance(x, Operand) else x for x in inputs]
        return np.asarray(self.forward(*values))

    def keeps_rows_apart(self, inputs: Sequence[Any], rows: int) -> bool:
        """Whether each row of the result needs only that row of the inputs that have `rows` rows.

        It is asked only if the result has that many too. No other axis has the same length.
        """
        return False

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> str:
        return self.name  # copied and pickled by name, as a function is


class Elementwise(Op):
    """Each element of the result needs only the same element of each input, once broadcast."""

    elementwise = True

    def used(self, position: int, used: Array, values: Sequence[Array]) -> Array:
        return used

    def stacked(self, inputs: Sequence[Array], is_stack: Sequence[bool]) -> Array:
        ndim = max(np.ndim(x) - stack for x, stack, _ in zip(inputs, is_stack, self.rules))
        lined_up = [padded(x, ndim) if stack else x for x, stack in zip(inputs, is_stack)]
        return self(*lined_up)

    def layout(self, inputs: Sequence[Any]) -> Layout | None:
        if any(isinstance(x, Operand) for x in inputs[len(self.rules) :]):
            return None  # a setting such as a table to look values up in
        shapes = [x.shape for x in inputs[: len(self.rules)] if getattr(x, "shape", ())]
        shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        return shape, self._run_on(lambda x: np.ones(1, x.dtype), inputs).dtype

    def keeps_rows_apart(self, inputs: Sequence[Any], rows: int) -> bool:
        return True


class Reduction(Op):
    """Mixes elements only along the axes in its first setting."""

    along_axis = keeps_axes = True

    def used(self, position: int, used: Array, values: Sequence[Array]) -> Array:
        x, axis = values[:2]
        if used.ndim < x.ndim:
            return with_axes(used, x.shape, axis)
        return np.any(used, axis, keepdims=True)

    def stacked(self, inputs: Sequence[Array], is_stack: Sequence[bool]) -> Array:
        stack, axis, *settings = inputs
        axes = range(stack.ndim - 1) if axis is None else axis
        return self(stack, tuple(a + 1 for a in axes), *settings)

    def keeps_rows_apart(self, inputs: Sequence[Any], rows: int) -> bool:
        x, axis = inputs[:2]
        return axis is not None and x.shape.index(rows) not in axis


class Rearranging(Op):
    """Moves, repeats or leaves out elements, and does no arithmetic."""

    def __init__(self, *declaration: Any, **traits: Any) -> None:
        super().__init__(*declaration, linear=True, **traits)

    def layout(self, inputs: Sequence[Any]) -> Layout | None:
        moved, settings = inputs[: len(self.rules)], inputs[len(self.rules) :]
        outlines = [np.empty(x.shape, dtype=[]) for x in moved]  # elements that take no memory
        result = self._run_on(lambda index: np.broadcast_to(0, index.shape), [*outlines, *settings])
        return result.shape, np.result_type(*[x.dtype for x in moved])


class Product(Op):
    """A matrix product: each row on the left meets each column on the right."""

    keeps_axes = True

    def keeps_rows_apart(self, inputs: Sequence[Any], rows: int) -> bool:
        return inputs[0].shape[-1] != rows

    def used(self, position: int, used: Array, values: Sequence[Array]) -> Array:
        if values[position].ndim == 1:
            return np.any(used)
        if values[1 - position].ndim == 1:
            return used[..., None] if position == 0 else used[..., None, :]
        return np.any(used, -1 - position, keepdims=True)

    def stacked(self, inputs: Sequence[Array], is_stack: Sequence[bool]) -> Array:
        a, b = inputs
        if not is_stack[1] and b.ndim <= 2:
            return a @ b
        if not is_stack[0] and a.ndim <= 2:
            return b @ a.T if b.ndim == 2 else a @ b
        return None


def padded(stack: Array, ndim: int) -> Array:
    """The stack, with the axes that broadcasting to `ndim` would add put in after its first."""
    return stack.reshape(len(stack), *[1] * (ndim + 1 - stack.ndim), *stack.shape[1:])


def with_axes(reduced: Array, shape: tuple[int, ...], axis: Axis) -> Array:
    """Put the reduced axes back with length 1, so that `reduced` lines up with the input."""
    if axis is None or reduced.ndim == len(shape):
        return reduced
    return reduced.reshape([1 if a in axis else length for a, length in enumerate(shape)])


def call_form(name: str, inputs: int) -> str:
    """The form of an op that prints as a call, such as `logaddexp({0}, {1})`."""
    slots = ", ".join(f"{{{position}}}" for position in range(inputs))
    return f"{name.replace('{', '{{').replace('}', '}}')}({slots})"
