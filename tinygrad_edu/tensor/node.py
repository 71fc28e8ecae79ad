"""A node of the graph: the core's Tensor, with what messages and displays want to know of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .. import core
from ..core import Array


class Node(core.Tensor):
    """One value at one moment. Its `data` never changes, so a graph can rely on it for good."""

    op: Any
    name: str | None = None
    inputs: Sequence[Array] = ()  # the op's inputs: Nodes, and plain values
    sources: Mapping[int, Array] = {}  # the user's own arrays among them, by position
    checksums: Sequence[tuple[Array, Array]] = ()  # of the arrays that were too large to copy
    parameter: Any = None  # the Parameter whose value this is, or once was
    first_pass: Any = None  # the backward pass that first came through here


def constant(value: Array, name: str | None = None) -> Node:
    """A Node with no history."""
    node = Node(value)
    node.name = name
    return node
