"""One backward pass, kept for a reader: the names, the values and what flowed along each link."""

import re
from collections import Counter
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..compiler import graph
from ..compiler.spelling import Names
from ..core import Array, ancestors
from ..ops.arrays import summary
from ..tensor import careful, guards
from ..tensor.mode import switched
from ..tensor.node import Node
from ..tensor.sparse import Scattered, walk
from ..tensor.tensor import Tensor
from .formulas import Page
from .names import printable
from .notation import Plain
from .simplify import Simplifier

MOST_STEPS = 40  # of a longer graph, only the two ends are shown
ENDS = 10


class Link(NamedTuple):
    """One use of the chain rule: the gradient `g` of `node` became a `share` for one input."""

    node: Node
    position: int
    g: Array
    share: Array


class LocalRule(NamedTuple):
    """What one link does to the gradient that comes in."""

    text: str  # the formula of its `slope`, or else that of its share in terms of the gradient
    slope: Array = None  # what it multiplies by, if that is all that it does
    drops: bool = False  # whether some elements got 0 in spite of their slope

    @property
    def is_number(self) -> bool:
        return bool(re.fullmatch(r"-?[\d./]+(e[-+]\d+)?", self.text))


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
            keys = self.operands[node] = [None] * len(node.values)
            for position, (x, value) in enumerate(zip(node.inputs, node.values)):
                x = node.sources.get(position, x)
                if isinstance(x, Node) or (isinstance(value, np.ndarray) and value.ndim):
                    # The user may refill one array between two uses, and then it is two values.
                    is_node = isinstance(x, Node) and x in self.gradients
                    key = keys[position] = x if is_node else (id(x), summary(value))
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
            wish, stem = wishes[key]
            self.name[key] = self.names.claim(wish and printable(str(wish)), stem)
        self.incoming = "g" if "g" not in self.names.taken else "(incoming)"

    def expression(self, node: Node) -> str:
        """How `node` was computed from its inputs, such as `w*x`."""
        inputs, plain = list(node.values), Plain()
        for position, key in enumerate(self.operands[node]):
            if key is not None:
                inputs[position] = graph.Node(None, (), np.shape(inputs[position]), np.dtype(float))
                plain.call_it(inputs[position], self.name[key])
        return plain.spell(graph.Node(node.op, inputs, node.data.shape, node.data.dtype))[0]

    @np.errstate(all="ignore")
    def local_rule(self, link: Link) -> LocalRule:
        node, position, g, share = link
        # Where the rule only multiplies, giving it ones leaves the local slope.
        if node.op.elementwise or (node.data.size == 1 and node.op is not ops.index_op):
            slope = node.op.rules[position](np.ones_like(g)[()], node.data, *node.values)
            dropped = np.isnan(g * slope) & (share == 0)
            if np.allclose(np.where(dropped, 0, g * slope), share, 1e-5, 0, equal_nan=True):
                text, is_single = self._traced_rule(link, on_ones=True)
                shown = slope.flat[0] if is_single and slope.size else slope
                return LocalRule(text, shown, dropped.any())
        return LocalRule(self._traced_rule(link, on_ones=False)[0])

    def _traced_rule(self, link: Link, on_ones: bool) -> tuple[str, bool]:
        """The op's own rule as a formula, and whether that is one number for every element."""
        node, keys = link.node, self.operands[link.node]
        named = {key: value for key, value in zip(keys, node.values) if key is not None}
        simplifier = Simplifier({})

        def rule(g: Tensor, out: Tensor, *tensors: Tensor) -> Array:
            symbols = {key: x._now() for key, x in zip(named, tensors)}
            inputs = [symbols.get(key, value) for key, value in zip(keys, node.values)]
            with switched(in_rule=True):
                incoming = simplifier.constant(np.ones_like(link.g)) if on_ones else g._now()
                if node.op is ops.keep:  # a formula would leave this mask out; here it is a step
                    return ops.where(inputs[0], incoming, 0)
                return node.op.rules[link.position](incoming, out._now(), *inputs)

        try:
            traced = simplifier.simplify(
                rule, [link.g, node.data, *named.values()], uses_facts=False
            )
        except Exception:  # a user's rule may do anything, and its numbers are still worth showing
            return f"the rule of {printable(node.op.name)}", False
        wishes = [self.incoming, self.name[node], *[self.name[key] for key in named]]
        lines = Page(traced, wishes, simplifier).text().split("\n")
        text = ", with ".join(line.removeprefix("# ") for line in lines[::-1])
        return text, not traced.result.ndim


def _own_name(x: Any) -> Any:
    return x.name if isinstance(x, Node) else None
