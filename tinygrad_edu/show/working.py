"""One backward pass, kept for a reader: the names, the values and what flowed along each link."""

from collections import Counter
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ..core import ancestors
from ..tensor import careful, guards
from ..tensor.mode import switched
from ..tensor.node import Node
from ..tensor.sparse import Scattered, walk
from ..tensor.tensor import Tensor
from .names import Names, shown
from .notation import Plain, Term

MOST_STEPS = 40  # of a longer graph, only the two ends are shown
ENDS = 10


class Link(NamedTuple):
    """One use of the chain rule: the gradient `g` of `node` became a `share` for one input."""

    node: Any
    position: int
    g: Any
    share: Any


class Working:
    """The engine's own walk over `loss`, watched. It writes to no `.grad`.

    The variables of the `caller` name whatever has no name of its own.
    """

    def __init__(self, loss: Any, gradient: Any, caller: FrameType) -> None:
        if not isinstance(loss, Tensor):
            raise TypeError(
                f"expected a Tensor, but got a {type(loss).__name__}: compute the loss from "
                "tg.Tensor(..., requires_grad=True) and pass that. For a function, use tg.formula"
            )
        loss = loss._current()
        seed, nodes = guards.first_gradient(loss, gradient), ancestors(loss)
        self.loss = loss
        self.parameters = [node for node in nodes[::-1] if not node.parents]
        self.all_steps = [node for node in nodes[::-1] if node.parents]
        self.hidden = self.all_steps[ENDS:-ENDS] if len(self.all_steps) > MOST_STEPS else []
        self.steps = list(self.all_steps)
        del self.steps[ENDS : ENDS + len(self.hidden)]
        self.uses = Counter(parent for node in nodes for parent in node.parents.values())

        self.links: list[Link] = []
        pull, on_show = careful.Link(), set(self.steps)

        def watched(node: Node, position: int, g: Any) -> Any:
            g = g.total() if type(g) is Scattered else g
            share = pull(node, position, g)
            if node in on_show:
                share = share.total() if type(share) is Scattered else share
                self.links.append(Link(node, position, g, share))
            return share

        with switched(rewrite=None):
            self.gradients = walk(nodes, seed, watched)
        pull.report(self.parameters, self.gradients)
        self._name_everything(caller)

    def _name_everything(self, caller: FrameType) -> None:
        variables = [*caller.f_locals.items(), *caller.f_globals.items()][::-1]  # the first wins
        # A notebook keeps its old results in _, _1 and so on, and those would say nothing.
        called = {
            id(x._node if type(x) is Tensor else x): name
            for name, x in variables
            if name.isidentifier() and name[0] != "_"
        }
        self.names = Names()
        self.name: dict[Any, str] = {}
        self.operands: dict[Node, list[Any]] = {}  # of each step: a key of `name`, or None
        self.given: dict[Any, Any] = {}  # the parameters and data, at the values that were used

        wishes: dict[Any, tuple[Any, str]] = {}
        for node in self.steps:
            keys = self.operands[node] = [None] * len(node.inputs)
            for position, (x, value) in enumerate(zip(node.inputs, node.values)):
                x = node.sources.get(position, x)
                if isinstance(x, Node) or (isinstance(value, np.ndarray) and value.ndim):
                    # The user may refill one array between two uses, and then it is two values.
                    is_node = isinstance(x, Node) and x in self.gradients
                    key = keys[position] = x if is_node else (id(x), shown(value))
                    if not (is_node and x.parents):
                        self.given.setdefault(key, value)
                        wishes[key] = _own_name(x) or called.get(id(x)), "p" if is_node else "c"
        for node in self.parameters + self.all_steps:
            wish = node.name or called.get(id(node)) or ("loss" if node is self.loss else None)
            wishes[node] = wish, "v" if node.parents else "p"
        if not self.steps:
            self.given[self.loss] = self.loss.data
        # Chosen names come first, so that a numbered one never takes theirs.
        is_numbered = lambda key: (not _own_name(key), wishes[key][0] is None)
        for key in sorted(wishes, key=is_numbered):
            self.name[key] = self.names.claim(*wishes[key])

    def expression(self, node: Any) -> str:
        """How `node` was computed from its inputs, such as `w*x`."""
        inputs, names = list(node.values), {}
        for position, key in enumerate(self.operands[node]):
            if key is not None:
                inputs[position] = term = Term(None, (), np.shape(inputs[position]))
                names[term] = self.name[key]
        return Plain(names).spell(Term(node.op, tuple(inputs), node.data.shape))[0]


def _own_name(x: Any) -> Any:
    return x.name if isinstance(x, Node) else None
