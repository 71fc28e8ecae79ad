"""Writing into an array without changing any node of the graph.

`t[key] = v` copies nothing and records nothing. It notes which elements of `t` now come from `v`.
Reading then picks each element from where it came, by ordinary indexing, whose rule gives the
gradient. So writes need no rule of their own, and each costs only as much as it writes.
"""

import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import ops
from ..core import Array
from ..ops.arrays import Operand, Step, as_numbers, numbered


def follow(steps: Sequence[Step], whole: Array) -> Array:
    """The part of `whole` that a view made by these `steps` shows."""
    for step in steps:
        whole = step(whole)
    return whole


def places(steps: Sequence[Step], numbers: np.ndarray, key: Any) -> np.ndarray:
    """Which of the element `numbers` a write to `view[key]` would reach."""
    shown = np.asarray(follow(steps, numbers))
    if not shown.flags.writeable:
        raise ValueError(
            "this view is read-only, as np.broadcast_to and np.diagonal make it in NumPy too: "
            "write to a .copy() of it"
        )
    return shown[key]


def is_stored_by_rows(layout: Array) -> bool:
    """A traced value has no memory, and is taken to be."""
    return isinstance(layout, Operand) or layout.flags.c_contiguous


class Writes:
    """An array as it was, and the values that were written into it since, all laid end to end."""

    def __init__(self, original: Array, layout: Array) -> None:
        self.pieces = [ops.reshape_op(original, (int(original.size),))]
        self.starts = [0, int(original.size)]  # of each piece, and then of the next
        # Where each element comes from. What is picked with it is then stored in the same order.
        self.origin = numbered(original.shape)
        if not is_stored_by_rows(layout):
            self.origin = np.empty_like(layout, np.intp)
            self.origin[...] = self.numbers

    @cached_property
    def numbers(self) -> np.ndarray:
        return numbered(self.origin.shape)

    def write(self, steps: Sequence[Step], key: Any, value: Array) -> None:
        """`view[key] = value`. NumPy itself assigns the numbers, so it has NumPy's meaning."""
        fresh = numbered(value.shape, self.starts[-1])
        if steps:
            reached = places(steps, self.numbers, key)
            self.origin[np.unravel_index(reached, self.origin.shape)] = fresh
        else:
            self.origin[key] = fresh
        self.pieces.append(ops.reshape_op(value, (fresh.size,)))
        self.starts.append(self.starts[-1] + fresh.size)

    def is_wasteful(self) -> bool:
        """Whether most of what is kept has been written over, as when a loop reuses a buffer."""
        return self.starts[-1] > 3 * self.origin.size

    def whole(self) -> Array:
        return ops.concatenate(self.pieces)[self.origin]

    def read(self, steps: Sequence[Step]) -> Array:
        """A part of the array, at a cost that does not grow with the rest."""
        wanted = as_numbers(follow(steps, self.origin))
        if isinstance(wanted, Operand):  # traced, so it could be any of the pieces
            return ops.concatenate(self.pieces)[wanted]
        if not wanted.size:
            return self.pieces[0][wanted]
        piece = bisect.bisect_right(self.starts, wanted.min()) - 1
        if wanted.max() < self.starts[piece + 1]:
            return self.pieces[piece][wanted - self.starts[piece]]
        distinct, order = np.unique(wanted, return_inverse=True)
        parts = []
        while distinct.size:
            piece = bisect.bisect_right(self.starts, distinct[0]) - 1
            count = distinct.searchsorted(self.starts[piece + 1])
            parts.append(self.pieces[piece][distinct[:count] - self.starts[piece]])
            distinct = distinct[count:]
        return ops.concatenate(parts)[order.reshape(wanted.shape)]


def written(whole: Array, key: Any, value: Array) -> Array:
    """`whole` after `whole[key] = value`, for a key that is traced and so has no values yet."""
    settings, arrays = ops.split_key(key)
    origin = ops.put_op(numbered(value.shape, 1), whole.shape, settings, *arrays)  # 0: not written
    return ops.where(origin > 0, ops.ravel(value)[origin - 1] if value.ndim else value, whole)
