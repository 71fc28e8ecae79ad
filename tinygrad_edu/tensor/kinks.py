"""The square of a length is smooth, though the length itself has a kink at zero.

The chain rule would go through that kink, and find no curvature in `norm(w)**2` at w = 0. So such
a square is computed without the root.
"""

from collections.abc import Callable, Sequence

from .. import ops
from ..core import Array
from ..ops.arrays import PLAIN
from ..ops.kinds import Op
from .node import Node

# Each op with that kink, and its square.
AT_ZERO: dict[Op, Callable[..., Array]] = {
    ops.abs: ops.square,
    ops.norm_op: lambda x, axis, keepdims: ops.sum_op(ops.square(x), axis, keepdims),
}


def squared(op: Op, operands: Sequence[Array], wrap: Callable[[Node], Array]) -> Array:
    """The smooth spelling, if `op` squares the result of one of those ops. Otherwise None."""
    length, other = operands[0], operands[-1]
    if type(length) is not Node or length.op not in AT_ZERO or not length.requires_grad:
        return None
    if op is ops.multiply:
        is_square = (
            type(other) is Node and other.op is length.op and other.parents == length.parents
        )
        is_square = is_square and other.inputs[1:] == length.inputs[1:]
    else:
        is_square = op is ops.square or (op is ops.power and type(other) in PLAIN and other == 2)
    return AT_ZERO[length.op](wrap(length.inputs[0]), *length.inputs[1:]) if is_square else None
