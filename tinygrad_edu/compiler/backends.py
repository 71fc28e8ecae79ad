"""Choosing what runs a Graph: NumPy or Numba, whole or in row blocks."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import require
from .blocks import Kernel, block_length, blocked
from .graph import Graph
from .rows import split_rows
from .running import numpy_function

# Less than this stays in cache as it is, and would not repay starting threads.
SMALLEST_SPLIT = 8_000_000


def check_backend(backend: str, allowed: Sequence[str]) -> None:
    if backend not in allowed:
        raise ValueError(f"backend must be one of {', '.join(map(repr, allowed))}, not {backend!r}")
    if backend == "numba":
        require("numba", "fast")


@functools.cache
def has_numba() -> bool:
    """Whether Numba is installed, imports, and has not been switched off."""
    try:
        return not importlib.import_module("numba").config.DISABLE_JIT
    except Exception:  # a version that does not suit NumPy fails in several ways
        return False


def tuned_function(graph: Graph, backend: str) -> tuple[Kernel | None, str]:
    """A function from the flat inputs to the flat outputs, and its name; None for plain NumPy."""
    sizes = [x.size for x in [*graph.inputs, *graph.nodes]]
    # A long chain of small arrays adds up too, but never leaves the cache.
    is_large = sum(sizes) * 8 > SMALLEST_SPLIT and max(sizes) * 8 > SMALLEST_SPLIT / 16
    split = split_rows(graph) if is_large else None
    if split is not None and (split.rows * split.row_bytes < SMALLEST_SPLIT or split.rows < 64):
        split = None
    if backend == "numba" or (backend == "auto" and split is not None and has_numba()):
        from . import fused

        if split is None and (whole := fused.whole(graph)):
            return whole, "numba"
        if split is not None and (tiled := fused.tiled(split)):
            return blocked(split, *tiled), "numba in row blocks"
    if split is None:
        return None, "numpy"
    return blocked(split, block_length(split)), "numpy in row blocks"


def flat_function(graph: Graph, backend: str) -> tuple[Kernel, str]:
    """The same for a graph whose arguments and results are flat tuples, and never None."""
    function, name = tuned_function(graph, backend)
    return function or numpy_function(graph), name


Loop = Callable[[Sequence[Any], Sequence[np.ndarray], Sequence[np.ndarray], np.ndarray], Any]


def step_loop(graph: Graph, settings: int, backend: str) -> tuple[Loop, str]:
    """Repeat a graph `step(*carried, *settings, *batch) -> carried`, as `python_loop` does."""
    if backend == "numba":
        from . import fused

        if loop := fused.repeated(graph, settings):
            return loop, "numba"
    step, name = tuned_function(graph, "numpy")
    return python_loop(step or numpy_function(graph, uncopied=graph.inputs)), name


def python_loop(step: Kernel) -> Loop:
    """One step for each line of `batches`, which lists rows of `data`, and of each setting."""

    def loop(carried: Any, settings: Any, data: Any, batches: np.ndarray) -> Any:
        # Gathering many batches at once is quicker than one by one, and still fits in cache.
        batch_bytes = batches.shape[1] * sum(x[:1].nbytes for x in data)
        group = max(1, 500_000 // max(batch_bytes, 1))
        for start in range(0, len(batches), group):
            part = slice(start, start + group)
            for arguments in zip(*[x[part] for x in settings], *[x[batches[part]] for x in data]):
                carried = step(*carried, *arguments)
        return carried

    return loop
