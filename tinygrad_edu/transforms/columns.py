"""A tall Jacobian, column by column: one walk for each input instead of one for each output.

A backward walk that starts from `u` gives `u @ J`, which is linear in `u`. Its own Jacobian by `u`
is therefore `J.T`, whatever `u` is. So the backward rules do the work of forward mode too.
"""

import numpy as np

from .. import core
from ..ops.arrays import as_floats, is_finite
from ..tensor.mode import switched
from ..tensor.node import Node
from ..tensor.sparse import walk
from ..tensor.tensor import wrap
from . import stacks

# Recording the first walk has a price, which fewer outputs than this do not repay.
FEWEST_OUTPUTS = 200
OUTPUTS_PER_INPUT = 2


def jacobians(nodes: list[Node], inputs: list[Node]) -> list[np.ndarray] | None:
    """The Jacobian of the first node by each input, or None if rows are better or safer."""
    output = nodes[0].data
    if output.size < max(FEWEST_OUTPUTS, OUTPUTS_PER_INPUT * sum(x.data.size for x in inputs)):
        return None
    if any(node.op and node.op.by_user for node in nodes):  # its rule may clip `g`, or read it
        return None
    u = Node(np.zeros(output.shape, as_floats(output).dtype), requires_grad=True)
    with switched(recording=True, in_rule=True, rewrite=None):
        products = walk(nodes, wrap(u))
    found = []
    for x in inputs:
        size = x.data.size, output.size
        columns = _columns(products[x]._current(), u) if x in products else np.zeros(size)
        if not is_finite(columns):  # the careful walk tells unused elements from real trouble
            return None
        table = columns.reshape(size).T.astype(x.data.dtype, order="C")
        found.append(table.reshape(output.shape + x.data.shape))
    return found


def _columns(product: Node, u: Node) -> np.ndarray:
    """The gradient by `u` of each element of `product`."""
    nodes, value = core.ancestors(product), product.data
    if (found := stacks.jacobians(nodes, [u])) is not None:
        return found[0]
    columns = np.empty((value.size, *u.data.shape), u.data.dtype)
    for element in range(value.size):
        seed = np.eye(1, value.size, element, value.dtype).reshape(value.shape)
        columns[element] = walk(nodes, seed)[u]
    return columns
