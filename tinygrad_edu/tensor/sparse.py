"""Gradients that are zero nearly everywhere, as that of `E[i]` by `E` is.

Index's rule scatters `g` into a full-size array of zeros. A loop over n rows would make n of those,
and take time n². So the scattering waits until all the shares of `E` are in, and is done once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import core, ops
from ..core import Array
from ..ops.arrays import numbered
from . import guards
from .node import Node
from .operators import Symbol

Gradients = dict[Node, Array]

# Numbering the elements costs about as much as scattering this many parts one by one.
FEW = 8


class Scattered:
    """A sum of shares, of which those that came from indexing are not yet scattered."""

    __array_ufunc__ = None  # so that `array + scattered` comes to us

    def __init__(self, shape: tuple[int, ...], g: Array, index: Sequence[Any]) -> None:
        self.shape = shape
        self.parts = [(g, index)]
        self.rest: Array = None

    def __add__(self, other: Array) -> Scattered:
        if type(other) is Scattered:
            self.parts += other.parts
            other = other.rest
        if other is not None:
            self.rest = other if self.rest is None else self.rest + other
        return self  # no copy is needed: only the walk holds it

    __radd__ = __add__

    def total(self) -> Array:
        (rule,) = ops.index_op.rules  # which reads only the shape of what was indexed
        parts, self.parts = self.parts, []
        if len(parts) > FEW and not any(isinstance(x, Symbol) for _, at in parts for x in at):
            numbers = numbered(self.shape)
            places = np.concatenate([ops.index_op.forward(numbers, *at).ravel() for _, at in parts])
            shares = ops.concatenate([ops.ravel(g) for g, _ in parts])
            flat = rule(shares, None, numbers.ravel(), (ops.ARRAY,), places)
            self += flat.reshape(self.shape)
        else:
            for g, at in parts:
                self += rule(g, None, self, *at)
        return self.rest


def _link(node: Node, position: int, g: Array) -> Array:
    if type(g) is Scattered:
        g = g.total()
    if node.op is ops.index_op:
        return Scattered(node.values[0].shape, g, node.values[1:])
    return core.chain_rule(node, position, g)


@np.errstate(all="ignore")  # NumPy's warnings would point here; the careful walk names the cause
def walk(nodes: list[Node], seed: Array, link: Callable[..., Array] | None = None) -> Gradients:
    """The core's walk, on arrays that have not changed, with shares that may be Scattered."""
    for node in nodes:
        if node.checksums:
            guards.verify(node)
        if node.op is ops.index_op:
            link = link or _link
    if link is None:
        return core.walk(nodes, seed, core.chain_rule)
    gradients = core.walk(nodes, seed, link)
    for node, gradient in gradients.items():
        if type(gradient) is Scattered:
            gradients[node] = gradient.total()
    return gradients
