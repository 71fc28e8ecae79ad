"""The careful link of the chain rule, which tells an unused element from a zero gradient.

`np.where(x > 0, np.sqrt(x), 0)` at a negative x multiplies a zero gradient by a NaN slope. That
element was dropped, so the answer is 0. `np.sqrt(x) ** 2` at 0 also multiplies zero by infinity,
but nothing was dropped, and 0 would be wrong. So a mask of the used elements travels with `g`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import engine
from . import diagnosis, guards
from .arrays import is_finite
from .mode import current_mode

if TYPE_CHECKING:
    from .tensor import Tensor


class Pull:
    """Stands in for `pull_back` during one walk.

    With `on_tensors`, the rules run on Tensors, so that the gradient has a graph of its own.
    """

    def __init__(self, on_tensors: bool = False) -> None:
        self.on_tensors = on_tensors
        self.used: dict[Tensor, Any] = {}  # None means that every element is used
        self.culprits: dict[Tensor, Tensor] = {}  # where each NaN or infinite gradient began

    def __call__(self, node: Any, position: int, g: Any) -> Any:
        if type(node._inputs) is guards.Watched:
            node._inputs.verify()
        op, parent, keep = node._op, node._inputs[position], engine.ops.keep
        out, inputs = (node, operands(node)) if self.on_tensors else (node._value, [*node._values])

        used_out = self.used.get(node)
        used = _used_input(node, position, used_out)
        if used is not None and op is engine.ops.matmul:
            other = 1 - position  # a dropped row may hold NaNs, which the sums would spread
            inputs[other] = keep(_used_input(node, other, used_out), inputs[other])
        share = op.rules[position](g, out, *inputs)
        if used is not None and not (op.linear or op.drops or _is_scaling(node, position)):
            share = keep(used, share)

        self._mark(parent, used, share.shape)
        if _is_spoiled(share):
            self.culprits.setdefault(parent, self.culprits.get(node, node))
        return share

    def _mark(self, parent: Tensor, used: Any, shape: tuple[int, ...]) -> None:
        """An element of `parent` is used if any of its uses is."""
        earlier = self.used.get(parent, False)
        if used is None or earlier is None or not parent._parents:
            self.used[parent] = None
            return
        used = np.broadcast_to(used, shape)
        if shape != parent.shape:
            used = engine.backward.unbroadcast(used, parent.shape) != 0
        self.used[parent] = used if earlier is False else used | earlier

    def report(self, targets: list[Tensor], gradients: dict[Tensor, Any]) -> None:
        """Warn if the gradient of any target is still NaN or infinite."""
        for target in targets if current_mode().warns else ():
            if target in self.culprits or _is_spoiled(gradients.get(target)):
                lead = diagnosis.rate_advice(targets, gradients)
                if target in self.culprits:
                    return diagnosis.warn_not_finite(self.culprits[target], target, lead)
                return diagnosis.warn_overflow(target, lead)


def _is_spoiled(gradient: Any) -> bool:
    value = getattr(gradient, "_value", gradient)
    return isinstance(value, np.ndarray | np.generic) and not is_finite(value)


def operands(node: Tensor) -> list[Any]:
    """The inputs of `node`: Tensors where it had Tensors, at the values that it used."""
    found = list(node._values)
    for position, (given, value) in enumerate(zip(node._inputs, node._values)):
        if isinstance(given, engine.tensor.Tensor):
            if given._value is not value:  # updated since
                link = [(0, given)] if given._tracked else []
                given = engine.tensor.node(value, engine.ops.positive, [given], [value], link)
            found[position] = given
    return found


def _is_scaling(node: Any, position: int) -> bool:
    """A product with a plain finite number keeps zeros zero, and needs no mask."""
    if node._op.name not in ("multiply", "divide"):
        return False
    factor = node._values[1 - position]
    is_plain = type(factor) in (int, float) and 0 < abs(factor) < np.inf
    return is_plain and (node._op.name == "multiply" or position == 0)


def _used_input(node: Any, position: int, used: Any) -> Any:
    """Which elements of one input matter, given those of the result that do."""
    op, values = node._op, node._values
    if used is None and not op.drops:
        return None
    if op.elementwise and not op.drops:
        return used
    if op.drops or op.linear:  # such a rule only routes `g`, so it can route the mask
        marks = np.broadcast_to(1.0, node.shape) if used is None else np.where(used, 1.0, 0.0)
        return op.rules[position](marks, node._value, *values) != 0
    if op.along_axis:
        x, axis = values[:2]
        if used.ndim < x.ndim:
            return engine.ops.reductions.with_axes(used, x.shape, axis)
        return np.any(used, axis, keepdims=True)
    if op is engine.ops.matmul:
        if values[position].ndim == 1:
            return np.any(used)
        if values[1 - position].ndim == 1:
            return used[..., None] if position == 0 else used[..., None, :]
        return np.any(used, -1 - position, keepdims=True)
    return np.any(used)  # any other op may mix all its elements
