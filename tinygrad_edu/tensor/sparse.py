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


@np.errstate(all="ignore")  # NumPy's warnings would point here; the careful walk names the cause
def walk(nodes: list[Node], seed: Array, link: Callable[..., Array]) -> Gradients:
    """The core's walk, for a `link` whose shares may be Scattered."""
    gradients = core.walk(nodes, seed, link)
    for node, gradient in gradients.items():
        if type(gradient) is Scattered:
            gradients[node] = gradient.total()
    return gradients
