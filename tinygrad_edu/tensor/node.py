"""A node of the graph: the core's Tensor, with what messages and displays want to know of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import core
from ..core import Array

NO_SOURCES: Mapping[int, Array] = {}


class Node(core.Tensor):
    """One value at one moment. Its `data` never changes, so a graph can rely on it for good."""

    __slots__ = ("name", "sources", "checksums", "parameter", "first_pass")
    op: Any

    def __init__(self, data: Array, requires_grad: bool = False) -> None:
        core.Tensor.__init__(self, data, requires_grad)
        self.name: str | None = None
        self.sources = NO_SOURCES  # by position: untracked Nodes, and the user's own arrays
        self.checksums: Sequence[tuple[Array, Array]] = ()  # of arrays that were too large to copy
        self.parameter: Any = None  # the Parameter whose value this is, or once was
        self.first_pass: Any = None  # the backward pass that first came through here

    @property
    def inputs(self) -> list[Array]:
        """What the op was given: Nodes, and plain values."""
        return inputs_of(self.values, self.parents, self.sources)


def inputs_of(
    values: Sequence[Array], parents: Mapping[int, Node], sources: Mapping[int, Array]
) -> list[Array]:
    """`values`, with each one that came from a Node as that Node."""
    inputs = list(values)
    for position, x in (*parents.items(), *sources.items()):
        if type(x) is Node:
            inputs[position] = x
    return inputs


def constant(value: Array, name: str | None = None) -> Node:
    """A Node with no history."""
    node = Node(value)
    node.name = name
    return node
