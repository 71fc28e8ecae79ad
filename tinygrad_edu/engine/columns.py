"""A tall Jacobian, column by column: one walk for each input instead of one for each output.

A backward walk that starts from `u` gives `u @ J`, which is linear in `u`. Its own Jacobian by `u`
is therefore `J.T`, whatever `u` is. So the backward rules do the work of forward mode too.
"""

from typing import Any

import numpy as np

from . import many
from .arrays import as_floats, is_finite
from .backward import ancestors, pull_back, walk
from .mode import switched
from .tensor import Tensor

# Recording the first walk has a price, which fewer outputs than this do not repay.
FEWEST_OUTPUTS = 200
OUTPUTS_PER_INPUT = 2


def jacobians(output: Tensor, nodes: list[Any], inputs: list[Tensor]) -> list[Any] | None:
    """The Jacobian by each input, or None if it is better or safer to take it row by row."""
    if output.size < max(FEWEST_OUTPUTS, OUTPUTS_PER_INPUT * sum(x.size for x in inputs)):
        return None
    if any(node._op.by_user for node in nodes):  # such a rule may clip `g`, or read its values
        return None
    u = Tensor(np.zeros(output.shape, as_floats(output._value).dtype), requires_grad=True)
    with switched(recording=True, in_rule=True, rewrite=None):
        products = walk(output, u, nodes, pull_back)
    found = []
    for x in inputs:
        columns = _columns(products[x], u) if x in products else np.zeros(x.size * u.size)
        if not is_finite(columns):  # the careful walk tells unused elements from real trouble
            return None
        table = columns.reshape(x.size, u.size).T.astype(x.dtype, order="C")
        found.append(table.reshape(output.shape + x.shape))
    return found


def _columns(product: Tensor, u: Tensor) -> np.ndarray:
    """The gradient by `u` of each element of `product`."""
    nodes = ancestors(product)
    if (found := many.jacobians(product, nodes, [u])) is not None:
        return found[0]
    columns = np.empty((product.size, *u.shape), u.dtype)
    for element in range(product.size):
        seed = np.eye(1, product.size, element, product.dtype).reshape(product.shape)
        columns[element] = walk(product, seed, nodes, pull_back)[u]
    return columns
