"""Many backward walks in one, for a Jacobian or a Hessian.

The rules run as they always do, on a `Stack`, which looks like one gradient but holds a stack of
them. Matrix-vector products then become matrix products, and Python's share of the time shrinks.
"""

from typing import Any

import numpy as np

from ..core import Array
from ..ops.arrays import is_finite
from ..ops.kinds import Op
from ..tensor.mode import current_mode, switched
from ..tensor.node import Node
from ..tensor.operators import Symbol
from ..tensor.sparse import walk

MOST_NUMBERS = 1_000_000  # in the stack of gradients of any one node


class Stack(Symbol):
    """`layers[i]` is the value in the i-th walk."""

    __slots__ = ("layers", "shape", "dtype", "ndim", "size")

    def __init__(self, layers: Array) -> None:
        self.layers, self.shape, self.dtype = layers, layers.shape[1:], layers.dtype
        self.ndim, self.size = layers.ndim - 1, layers.size // len(layers)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        raise TypeError("a stack of gradients has no single value")


def jacobians(nodes: list[Node], inputs: list[Node]) -> list[np.ndarray] | None:
    """The Jacobian of the first node by each input, or None if it needs a walk for each row."""
    output = nodes[0].data
    at_once = min(output.size, MOST_NUMBERS // max(1, *[node.data.size for node in nodes]))
    if at_once < 4:
        return None
    found = [np.zeros((output.size, *x.data.shape), x.data.dtype) for x in inputs]
    for first in range(0, output.size, at_once):
        seeds = np.eye(min(at_once, output.size - first), output.size, first, output.dtype)
        try:
            parts = gradients(nodes, seeds.reshape(-1, *output.shape), inputs)
        except Exception:  # a user's rule may need a real array. Any other fault will come again
            return None
        for whole, part in zip(found, parts):
            whole[first : first + at_once] = part
    if not all(map(is_finite, found)):  # the careful walk tells unused elements from real trouble
        return None
    return [whole.reshape(output.shape + x.data.shape) for whole, x in zip(found, inputs)]


def gradients(nodes: list[Node], seeds: np.ndarray, inputs: list[Node]) -> list[Array]:
    """For each input, a stack of its gradients: one for each of the `seeds` of the first node."""
    outer = current_mode().tracer  # the compiler's, if the layers are themselves being traced

    def tracer(op: Op, values: list[Array]) -> Array:
        if outer is None:
            return _on_stacks(op, values)
        with switched(tracer=outer):
            return _on_stacks(op, values)

    first = seeds if outer is None else outer.constant(seeds)
    with switched(tracer=tracer, in_rule=True, rewrite=None):
        found = walk(nodes, Stack(first))
    return [getattr(g, "layers", g) for g in (found.get(x, 0.0) for x in inputs)]


def _on_stacks(op: Op, values: list[Array]) -> Array:
    """Run one op for every walk."""
    is_stack = [type(x) is Stack for x in values]
    if not any(is_stack):
        return op(*values)
    inputs = [x.layers if type(x) is Stack else x for x in values]
    result = op.stacked(inputs, is_stack)
    if result is None:
        one = lambda i: [x[i] if stack else x for x, stack in zip(inputs, is_stack)]
        result = np.stack([op(*one(i)) for i in range(len(inputs[is_stack.index(True)]))])
    return Stack(result)
