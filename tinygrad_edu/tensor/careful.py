"""The careful link of the chain rule, which tells an unused element from a zero gradient.

`np.where(x > 0, np.sqrt(x), 0)` at a negative x multiplies a zero gradient by a NaN slope. That
element was dropped, so the answer is 0. `np.sqrt(x) ** 2` at 0 also multiplies zero by infinity,
but nothing was dropped, and 0 would be wrong. So a mask of the used elements travels with `g`.
"""

from collections.abc import Callable

import numpy as np

from .. import core, ops
from ..core import Array
from . import diagnosis
from .mode import current_mode
from .node import Node
from .sparse import Gradients, Scattered


class Link:
    """Stands in for the core's `chain_rule` during one walk.

    Given `wrap`, which makes a Tensor of a Node, the rules run on Tensors. The gradient then has a
    graph of its own, and can be differentiated again.
    """

    def __init__(self, wrap: Callable[[Node], Array] | None = None) -> None:
        self.wrap = wrap
        self.used: dict[Node, Array] = {}  # None means that every element is used
        self.culprits: dict[Node, Node] = {}  # where each NaN or infinite gradient began

    def __call__(self, node: Node, position: int, g: Array) -> Array:
        op, parent = node.op, node.parents[position]
        g = g.total() if type(g) is Scattered else g
        out, inputs = node.data, list(node.values)
        if self.wrap is not None:
            out, inputs = (
                self.wrap(node),
                [self.wrap(x) if type(x) is Node else x for x in node.inputs],
            )

        used_out = self.used.get(node)
        if type(used_out) is Scattered:
            used_out = self.used[node] = used_out.total() != 0
        if op is ops.index_op:
            share = Scattered(parent.data.shape, g, node.values[1:])
            used = Scattered(parent.data.shape, _marks(node, used_out), node.values[1:])
        else:
            used = _used_input(node, position, used_out)
            if used is not None and op is ops.matmul:
                other = 1 - position  # a dropped row may hold NaNs, which the sums would spread
                inputs[other] = ops.keep(_used_input(node, other, used_out), inputs[other])
            share = op.rules[position](g, out, *inputs)
            if used is not None and not (op.linear or op.drops or _is_scaling(node, position)):
                share = ops.keep(used, share)

        self._mark(parent, used, share.shape)
        if diagnosis.is_spoiled(g if type(share) is Scattered else share):
            self.culprits.setdefault(parent, self.culprits.get(node, node))
        return share

    def _mark(self, parent: Node, used: Array, shape: tuple[int, ...]) -> None:
        """An element of `parent` is used if any of its uses is."""
        earlier = self.used.get(parent, False)
        if used is None or earlier is None or not parent.parents:
            self.used[parent] = None
            return
        if type(used) is not Scattered:
            used = np.broadcast_to(used, shape)
            if shape != parent.data.shape:
                used = core.unbroadcast(used, parent.data.shape) != 0
        if earlier is not False:
            is_count = Scattered in (type(used), type(earlier))
            used = earlier + used if is_count else earlier | used
        self.used[parent] = used

    def report(self, targets: list[Node], gradients: Gradients) -> None:
        """Warn if the gradient of any target is still NaN or infinite."""
        for target in targets if current_mode().warns else ():
            if target in self.culprits or diagnosis.is_spoiled(gradients.get(target)):
                lead = diagnosis.rate_advice(targets, gradients)
                if target in self.culprits:
                    return diagnosis.warn_not_finite(self.culprits[target], target, lead)
                return diagnosis.warn_overflow(target, lead)


def _is_scaling(node: Node, position: int) -> bool:
    """A product with a plain finite number keeps zeros zero, and needs no mask."""
    if node.op is not ops.multiply and (node.op is not ops.divide or position == 1):
        return False
    factor = node.values[1 - position]
    return type(factor) in (int, float) and 0 < abs(factor) < np.inf


def _marks(node: Node, used: Array) -> Array:
    """1 for each element of `node` that is used, and 0 for the others."""
    return np.broadcast_to(1.0, node.data.shape) if used is None else np.where(used, 1.0, 0.0)


def _used_input(node: Node, position: int, used: Array) -> Array:
    """Which elements of one input matter, given those of the result that do."""
    op = node.op
    if used is None and not op.drops:
        return None
    if op.drops or (op.linear and not op.elementwise):  # its rule only routes `g`, or the marks
        return core.chain_rule(node, position, _marks(node, used)) != 0
    return op.used(position, used, node.values)
