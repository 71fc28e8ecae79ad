"""Running a RowSplit: cache-sized blocks of rows, shared among the cores."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .cores import in_parallel
from .graph import Node
from .rows import RowSplit
from .running import numpy_function

# Each block is read from memory once and then stays in cache. Smaller blocks fit better, but spend
# more of their time in Python, where threads must take turns.
BLOCK_BYTES = 3_000_000
FEWEST_TASKS, MOST_TASKS = 4, 64

Kernel = Callable[..., Sequence[Any]]


def block_length(split: RowSplit) -> int:
    """Rows in a block on NumPy. An even number of equal blocks keeps a pair of cores busy."""
    room = max(BLOCK_BYTES, 4 * _bytes(split.totals))  # adding up must not be most of the work
    pairs = math.ceil(split.rows * split.row_bytes / room / 2)
    return max(16, math.ceil(split.rows / pairs / 2))


def blocked(split: RowSplit, length: int, kernel: Kernel | None = None) -> Kernel:
    """The split graph as one function. `kernel`, if given, replaces NumPy on every block."""
    first, last = split.before(), split.after()
    before = numpy_function(first, uncopied=first.outputs)
    after = numpy_function(last, uncopied=last.inputs[len(split.graph.inputs) :])
    n, count = split.rows, len(split.totals)
    lengths = {min(length, n), n % length} - {0}
    on_block = {rows: kernel or numpy_function(split.block(rows)) for rows in lengths}
    sliced_axes = [(slice(None),) * split.axis(x) for x in split.sliced]
    output_axes = [(slice(None),) * split.axis(x) for x in split.per_row]
    tasks = _tasks(split, length)

    def one_pass(ready: Sequence[Any], per_row: list[np.ndarray]) -> Sequence[Any]:
        shared, sliced = ready[: len(split.shared)], ready[len(split.shared) :]

        def add_up(task: range) -> Sequence[Any]:
            totals: Sequence[Any] = ()
            for start in task:
                rows = slice(start, min(start + length, n))
                block = [x[(*axes, rows)] for x, axes in zip(sliced, sliced_axes)]
                results = on_block[rows.stop - start](*shared, *block)
                totals = _added(totals, results[:count])
                for whole, axes, part in zip(per_row, output_axes, results[count:]):
                    whole[(*axes, rows)] = part
            return totals

        return functools.reduce(_added, in_parallel(add_up, tasks))

    def run(*inputs: Any) -> Sequence[Any]:
        per_row = [np.empty(x.shape, x.dtype) for x in split.per_row]
        guesses: Sequence[Any] = [np.ones(x.shape, bool)[()] for x in split.guessed]
        while True:  # a mask needs only earlier ones, so each pass gets at least one more right
            totals = one_pass(before(*inputs, *guesses), per_row)
            found = totals[count - len(guesses) :]
            if all(map(np.array_equal, guesses, found)):
                return after(*inputs, *guesses, *totals, *per_row)
            guesses = found

    return run


def _tasks(split: RowSplit, length: int) -> list[range]:
    """The first row of each block, in groups. Neither they nor the rounding depend on the cores."""
    # Each task keeps its own totals to the end, and together these should be small beside the data.
    room, kept = _bytes(split.sliced) // 50, _bytes(split.totals)
    count = min(max(room // max(kept, 1), FEWEST_TASKS), MOST_TASKS)
    starts = range(0, split.rows, length)
    each = math.ceil(len(starts) / count)
    return [starts[i : i + each] for i in range(0, len(starts), each)]


def _bytes(arrays: Sequence[Node]) -> int:
    return sum(x.size * x.dtype.itemsize for x in arrays)


def _added(totals: Sequence[Any], more: Sequence[Any]) -> Sequence[Any]:
    return [a + b for a, b in zip(totals, more)] if totals else more
