"""Running a RowSplit: cache-sized blocks of rows, shared among the cores."""

import contextvars
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from .emit import numpy_function
from .rows import RowSplit

# Each block is read from memory once and then stays in cache. Smaller blocks fit better, but spend
# more of their time in Python, where threads must take turns.
BLOCK_BYTES = 3_000_000
MOST_TASKS = 64

Kernel = Callable[..., Sequence[Any]]


def blocked(split: RowSplit, length: int, kernel: Kernel | None = None) -> Kernel:
    """The split graph as one function. `kernel`, if given, replaces NumPy on every block."""
    before = _uncopied(split)
    after = numpy_function(split.after())
    on_block = functools.cache(lambda rows: kernel or numpy_function(split.block(rows)))
    n, count = split.rows, len(split.totals)
    sliced_axes = [(slice(None),) * split.axis(x) for x in split.sliced]
    output_axes = [(slice(None),) * split.axis(x) for x in split.per_row]
    # The tasks do not depend on the number of cores, so neither does the rounding.
    starts = range(0, n, length)
    each = -(-len(starts) // MOST_TASKS)
    tasks = [starts[i : i + each] for i in range(0, len(starts), each)]

    def run(*inputs: Any) -> Sequence[Any]:
        shared, sliced = before(*inputs)
        per_row = [np.empty(x.shape, x.dtype) for x in split.per_row]

        def add_up(task: range) -> Sequence[Any]:
            totals: Sequence[Any] = ()
            for start in task:
                rows = slice(start, min(start + length, n))
                block = [x[(*axes, rows)] for x, axes in zip(sliced, sliced_axes)]
                results = on_block(rows.stop - start)(*shared, *block)
                totals = _added(totals, results[:count])
                for whole, axes, part in zip(per_row, output_axes, results[count:]):
                    whole[(*axes, rows)] = part
            return totals

        return after(*inputs, *functools.reduce(_added, in_parallel(add_up, tasks)), *per_row)

    return run


def _uncopied(split: RowSplit) -> Callable[..., tuple[Any, list[Any]]]:
    """The stage before the rows. The data passes by it, since a function's results are copies."""
    shared = numpy_function(split.before())
    position = {x: i for i, x in enumerate(split.graph.inputs)}
    return lambda *inputs: (
        shared(*inputs),
        [inputs[position[x]] if x.value is None else x.value for x in split.sliced],
    )


def _added(totals: Sequence[Any], more: Sequence[Any]) -> Sequence[Any]:
    return [a + b for a, b in zip(totals, more)] if totals else more


def in_parallel(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """`function` on every task, in order, using all cores. This thread is one of the workers."""
    results: list[Any] = [None] * len(tasks)
    waiting = list(range(len(tasks)))[::-1]

    def work() -> None:
        try:
            while True:
                with _lock:
                    if not waiting:
                        return
                    number = waiting.pop()
                results[number] = function(tasks[number])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    others = min(cores(), len(tasks)) - 1
    with one_blas_thread():
        # The copied context carries NumPy's error settings into each thread.
        helpers = [
            _pool(os.getpid()).submit(contextvars.copy_context().run, work) for _ in range(others)
        ]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(cores(), "tinygrad_edu")


_lock = threading.RLock()
_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads of its own on top of ours, if threadpoolctl is installed."""
    blas = _blas()
    with _lock:  # the setting is global: the first caller sets it, and the last restores it
        _limits.append(blas.limit(limits=1) if blas and not _limits else None)
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


@functools.cache
def _blas() -> Any:
    if importlib.util.find_spec("threadpoolctl") is None:
        return None
    return importlib.import_module("threadpoolctl").ThreadpoolController().select(user_api="blas")
