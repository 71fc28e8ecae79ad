"""Many backward walks in one, for a Jacobian or a Hessian.

The rules run as they always do, on a `Many`, which looks like one gradient but holds a stack of
them. Matrix-vector products then become matrix products, and Python's share of the time shrinks.
"""

from typing import Any

import numpy as np

from . import ops
from .arrays import is_finite
from .backward import pull_back, walk
from .mode import switched
from .op import Op
from .operators import Symbol
from .ops.indexing import index_op, scatter_op
from .ops.reductions import sum_op
from .ops.shapes import broadcast_op, reshape_op, transpose_op
from .tensor import Tensor

MOST_NUMBERS = 1_000_000  # in the stack of gradients of any one node


class Many(Symbol):
    """`stack[i]` is the value in the i-th walk."""

    __slots__ = ("stack", "shape", "dtype", "ndim", "size")
    shape: tuple[int, ...]
    dtype: np.dtype
    ndim: int
    size: int

    def __init__(self, stack: np.ndarray) -> None:
        self.stack, self.shape, self.dtype = stack, stack.shape[1:], stack.dtype
        self.ndim, self.size = stack.ndim - 1, stack.size // len(stack)

    @property
    def _value(self) -> "Many":
        return self

    def padded(self, ndim: int) -> np.ndarray:
        """The stack, with the axes that broadcasting would add put in after its first."""
        return self.stack.reshape(len(self.stack), *[1] * (ndim - self.ndim), *self.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("a stack of gradients has no single value")


def jacobians(output: Tensor, nodes: list[Tensor], inputs: list[Tensor]) -> list[Any] | None:
    """The Jacobian by each input, or None if the elements need a walk each after all."""
    count = int(output.size)
    at_once = min(count, MOST_NUMBERS // max([1, *[node.size for node in nodes]]))
    if at_once < 4 or not nodes:
        return None
    found = [np.zeros((count, *x.shape), x.dtype) for x in inputs]
    for first in range(0, count, at_once):
        seeds = np.eye(min(at_once, count - first), count, first, output.dtype)
        try:
            with switched(tracer=_on_stacks, in_rule=True, rewrite=None):
                seed = Many(seeds.reshape(len(seeds), *output.shape))
                gradients = walk(output, seed, nodes, pull_back)
        except Exception:  # a user's rule may need a real array. Any other fault will come again
            return None
        for whole, x in zip(found, inputs):
            if (gradient := gradients.get(x)) is not None:
                whole[first : first + at_once] = getattr(gradient, "stack", gradient)
    if not all(map(is_finite, found)):  # the careful walk tells unused elements from real trouble
        return None
    return [whole.reshape(output.shape + x.shape) for whole, x in zip(found, inputs)]


def _on_stacks(op: Op, values: list[Any]) -> Any:
    """Run one op for every walk."""
    stacks = [x for x in values if type(x) is Many]
    if not stacks:
        return op.forward(*values)
    count = len(stacks[0].stack)
    result = _at_once(op, count, *values)
    if result is None:
        one = lambda i: [x.stack[i] if type(x) is Many else x for x in values]
        result = np.array([op.forward(*one(i)) for i in range(count)])
    return Many(result)


def _at_once(op: Op, count: int, x: Any, *rest: Any) -> np.ndarray | None:
    """The ops that rules use most, done with the stack's axis in front."""
    if op.elementwise:
        ndim = max(getattr(a, "ndim", 0) for a in (x, *rest)[: len(op.rules)])
        return op.forward(*[a.padded(ndim) if type(a) is Many else a for a in (x, *rest)])
    if op is ops.matmul:
        other = rest[0]
        if type(other) is not Many and other.ndim <= 2:
            return x.stack @ other
        if type(x) is not Many and x.ndim <= 2:
            return other.stack @ x.T if other.ndim == 1 else x @ other.stack
    elif op is sum_op:
        axes = range(x.ndim) if rest[0] is None else rest[0]
        return np.add.reduce(x.stack, tuple(axis + 1 for axis in axes), keepdims=rest[1])
    elif op is reshape_op:
        return x.stack.reshape(count, *rest[0])
    elif op is transpose_op:
        return x.stack.transpose(0, *[axis + 1 for axis in rest[0]])
    elif op is broadcast_op:
        return np.broadcast_to(x.padded(len(rest[0])), (count, *rest[0]))
    elif op is index_op and len(rest) == 1:  # slices alone: arrays of indices can move axes
        return x.stack[:, *rest[0]]
    elif op is scatter_op and len(rest) == 2:
        return op.forward(x.stack, (count, *rest[0]), (slice(None), *rest[1]))
    return None
