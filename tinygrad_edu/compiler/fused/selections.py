"""NumPy's indexing. Slices only move addresses; index arrays are checked, then added to them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .formulas import call, cast
from .loops import Code
from .values import INTEGER, Shape, Unsupported, Value, common_shape, formula, literal, positions


def index(code: Code, x: Value, key: list[Any]) -> Value:
    """`x[key]`. If `x` is in memory, the result can also be assigned to."""
    x = code.stored(x) if Value in map(type, key) else x
    skipped = len(x.shape) - sum(part is not None and part is not ... for part in key)
    kept: list[int | None] = []  # the axes of `x` that survive, and None for each new one
    lookups, picks, axis, slot = [], [], 0, 0
    for number, part in enumerate(key if ... in key else [*key, ...]):
        if part is None:
            kept.append(None)
        elif part is ...:
            kept += range(axis, axis + skipped)
            axis += skipped
        elif isinstance(part, slice):
            kept.append(axis)
            x, axis = x.sliced(axis, part), axis + 1
        else:
            if type(part) is Value:
                lookups.append((_checked(code, part, x.shape[axis]), x.strides[axis]))
            else:
                x = x.sliced(axis, slice(part, part + 1 or None))
            picks.append(number)
            axis, slot = axis + 1, len(kept)
    shape = tuple(1 if axis is None else x.shape[axis] for axis in kept)
    if not lookups:
        return x.viewed(shape, kept)

    # The index arrays' axes stand where those arrays stood, or first if they stood apart.
    slot = slot if picks[-1] - picks[0] < len(picks) else 0
    new = common_shape([indices for indices, _ in lookups])
    shape = (*shape[:slot], *new, *shape[slot:])
    of_indices = [*[None] * slot, *range(len(new)), *[None] * (len(kept) - slot)]
    of_x = [*kept[:slot], *[None] * len(new), *kept[slot:]]
    lookups = [(v.broadcast(new).viewed(shape, of_indices), stride) for v, stride in lookups]
    return _looked_up(x.viewed(shape, of_x), lookups)


def pick(code: Code, table: Value, columns: Value) -> Value:
    """One column from each row."""
    table, columns = code.stored(table), _checked(code, columns, table.shape[1])
    return _looked_up(table.viewed(table.shape[:1], [0]), [(columns, table.strides[1])])


def place(code: Code, x: Value, columns: Value, shape: Shape) -> Value:
    """Zeros with `x` in one column of each row. Comparing vectorises, where storing would not."""
    spread = lambda v: v.broadcast(shape[:1]).viewed(shape, [0, None])
    is_own = call(np.equal, spread(_checked(code, columns, shape[1])), positions(shape, [1]))
    choices = spread(code.settled(x)), literal(0, x.dtype)
    return formula("select({0}, {1}, {2})", x.dtype, is_own, *choices)


def _checked(code: Code, x: Value, length: int) -> Value:
    """`x` counted from the start. It is checked now, whether or not all of it is used later."""
    if x.dtype.kind == "b":
        raise Unsupported
    return code.settled(formula(f"checked({{0}}, {length:d})", INTEGER, cast(x, INTEGER)))


def _looked_up(x: Value, lookups: Sequence[tuple[Value, int]]) -> Value:
    """`x`, which is in memory, with each address moved on by some indices times their strides."""
    start = replace(x, template="{}", pointer="")
    steps = "".join(f" + {stride} * {{{n}}}" for n, (_, stride) in enumerate(lookups, 1))
    return formula(f"{x.pointer}[{{0}}{steps}]", x.dtype, start, *[v for v, _ in lookups])
