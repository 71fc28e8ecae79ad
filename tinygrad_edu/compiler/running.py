"""Turning a Graph into a function that runs on NumPy."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from .. import ops
from .emit import REDUCTIONS, Writer, is_operator
from .graph import Graph, Node
from .spelling import ATOM, Text

LARGEST_HOISTED = 10_000  # elements. On more, the cost of a call no longer matters


class QuickWriter(Writer):
    """The same steps as the source shows, with the small things that they need made in advance.

    On small arrays nearly all of NumPy's time goes on preparing each call.
    """

    reducers = {op: f"np.{ufunc.__name__}.reduce" for op, ufunc in REDUCTIONS.items()}

    def _hoisted(self, value: np.ndarray) -> Node:
        made = Node(None, (), value.shape, value.dtype, value)
        self.text[made] = self.name("", "C"), ATOM
        self.constants[self.text[made][0]] = value
        return made

    def _operands(self, x: Node) -> Sequence[Any]:
        """A Python number would be converted to an array at every call."""
        if (
            not x.ndim
            or x.op is ops.power
            or any(a.dtype != np.float64 for a in x.parents.values())
        ):
            return x.inputs
        numbers = (int, float) if is_operator(x.op) else (float,)
        return [self._hoisted(np.array(float(a))) if type(a) in numbers else a for a in x.inputs]

    def _expression(self, x: Node) -> Text:
        """A product with ones is a quicker sum. It rounds differently, so only in a gradient."""
        a = x.inputs[0]
        if x.op is ops.sum_op and x.backward and a.dtype == np.float64 and 1 <= a.ndim <= 2:
            if x.shape == a.shape[1:] and x.inputs[1] != (1,) and len(a) <= LARGEST_HOISTED:
                return self._product(self._hoisted(np.ones(len(a))), a)
        return super()._expression(x)


def define(lines: list[str], name: str, namespace: dict[str, Any]) -> Callable[..., Any]:
    """Run the source in `lines`, and return the function `name` that it defines."""
    namespace = {"np": np, **namespace}
    exec(compile("\n".join(lines), f"<compiled {name}>", "exec"), namespace)
    return namespace[name]


def numpy_function(graph: Graph, uncopied: Collection[Node] = ()) -> Callable[..., Any]:
    """`graph` as a function that trusts its caller to pass the right shapes."""
    writer = QuickWriter(graph, uncopied)
    lines = [*writer.imports(), *writer.definition()]
    return define(lines, writer.function, writer.constants | writer.foreign)
