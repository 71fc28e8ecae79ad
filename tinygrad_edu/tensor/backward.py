"""`backward()`: the core's walk, with guards before it and the gradients stored after it."""

from typing import Any

from .. import core
from ..core import Array
from ..ops.arrays import is_finite
from . import careful, guards, loops, parameters
from .node import Node
from .sparse import Gradients, walk


def backward(root: Node, gradient: Any) -> None:
    """Differentiate `root`, and leave the results in the `.grad` of the Tensors behind it."""
    seed = guards.first_gradient(root, gradient)
    nodes = core.ancestors(root)
    leaves = []
    for node in nodes:
        if node.parameter is not None:
            leaves.append(node)
            node.parameter.take_in_data()  # first, since an update decides what is added to
    gradients = differentiate(nodes, seed, leaves)
    parameters.deposit(root, leaves, gradients)
    for node, found in gradients.items():
        node.grad = found
    loops.count_pass(gradients)


def differentiate(
    nodes: list[Node], seed: Array, targets: list[Node], used: Array = None
) -> Gradients:
    """Walk fast, and walk again with care only if a target's gradient is NaN or infinite.

    `used` marks the elements of the first node that are being differentiated, if not all are.
    """
    gradients = walk(nodes, seed)
    for target in targets:
        if not is_finite(gradients[target]):
            careful_link = careful.Link()
            careful_link.used[nodes[0]] = used
            gradients = walk(nodes, seed, careful_link)
            careful_link.report(targets, gradients)
            break
    return gradients
