"""The Numba back end: a whole Graph as one function of plain loops, compiled to machine code.

    kernels.py      the three entry points, and the Python around each compiled function
    lower.py        which loops each op needs, and the loop over tiles of rows
    formulas.py     elementwise ops as formulas for one element
    selections.py   slices and index arrays
    loops.py        the source being written: memory, loops and reductions
    values.py       arrays as formulas of their indices, so that a view costs nothing
    products.py     matrix products, a block of vector registers at a time
    elementary.py   exp, log and tanh, in a form that LLVM can vectorise
    intrinsics.py   the few machine instructions that Python cannot spell

Each entry point returns None for a graph that it cannot lower, and NumPy runs that graph instead.
Importing this package imports Numba, so only `backends` does, and only when asked to.
"""

from .kernels import repeated, tiled, whole

__all__ = ["repeated", "tiled", "whole"]
