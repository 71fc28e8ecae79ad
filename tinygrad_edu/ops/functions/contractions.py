"""Sums of products. Each is spelled as an `einsum`, and that as matrix products."""

import math
import string
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Array
from .. import products, shapes
from ..arrays import arraylike
from ..names import answers
from .rearranging import rearranged

LETTERS = string.ascii_uppercase + string.ascii_lowercase
Term = tuple[Array, str]  # an array, and a letter for each of its axes


@answers(np.einsum)
def einsum(*operands: Any, optimize: Any = False) -> Array:
    if not isinstance(operands[0], str):  # the spelling einsum(a, [0, 1], b, [1], [0])
        spell = lambda axes: "".join("..." if a is ... else LETTERS[a] for a in axes)
        result = f"->{spell(operands[-1])}" if len(operands) % 2 else ""
        operands = ",".join(map(spell, operands[1::2])) + result, *operands[:-1:2]
    subscripts, arrays = operands[0].replace(" ", ""), [arraylike(x) for x in operands[1:]]
    # NumPy checks the subscripts, on arrays that cost nothing.
    np.einsum(subscripts, *[np.ones([1] * x.ndim) for x in arrays])
    inputs, output = _letters(subscripts, arrays)
    if len(arrays) == 1 and set(inputs[0]) == set(output):
        return rearranged(lambda numbers: np.einsum(subscripts, numbers), arrays[0])

    term = _diagonal(arrays[0], inputs[0])
    for i in range(1, len(arrays)):
        needed = output + "".join(inputs[i + 1 :])
        term = _contracted(term, _diagonal(arrays[i], inputs[i]), needed)
    return _arranged(term, output)


def _letters(subscripts: str, arrays: list[Array]) -> tuple[list[str], str]:
    """The letters of each input and of the output, with `...` spelled out."""
    left, arrow, output = subscripts.partition("->")
    parts = left.split(",")
    hidden = [x.ndim - len(part.replace("...", "")) for x, part in zip(arrays, parts)]
    spare = "".join(c for c in LETTERS if c not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(c for c in LETTERS if left.count(c) == 1)
    inputs = [part.replace("...", spare[len(spare) - n :]) for part, n in zip(parts, hidden)]
    return inputs, output.replace("...", spare)


def _diagonal(x: Array, letters: str) -> Term:
    """A letter that one array has twice picks its diagonal."""
    once = "".join(dict.fromkeys(letters))
    if once != letters:
        x = rearranged(lambda numbers: np.einsum(f"{letters}->{once}", numbers), x)
    return x, once


def _arranged(term: Term, wanted: str) -> Array:
    """The array with its axes in the `wanted` order, and summed over the others."""
    x, letters = term
    if summed := tuple(axis for axis, c in enumerate(letters) if c not in wanted):
        x = x.sum(summed)
    left = [c for c in letters if c in wanted]
    return x if left == list(wanted) else x.transpose([left.index(c) for c in wanted])


def _contracted(a: Term, b: Term, needed: str) -> Term:
    """The product of two terms, summed over the letters that are not `needed` later."""
    lengths: dict[str, int] = {}
    for x, letters in (a, b):
        lengths |= {c: n for c, n in zip(letters, x.shape) if lengths.get(c, 1) == 1}
    batch = "".join(c for c in a[1] if c in b[1] and c in needed)
    inner = "".join(c for c in a[1] if c in b[1] and c not in needed)
    rows = "".join(c for c in a[1] if c not in b[1] and c in needed)
    columns = "".join(c for c in b[1] if c not in a[1] and c in needed)

    def matrices(term: Term, *groups: str) -> Array:
        x, shape = _arranged(term, "".join(groups)), tuple(lengths[c] for c in "".join(groups))
        sizes = tuple(math.prod(lengths[c] for c in group) for group in groups)
        x = x if x.shape == shape else shapes.broadcast_op(x, shape)
        return _reshaped(x, sizes if batch else sizes[1:])

    product = products.matmul(matrices(a, batch, rows, inner), matrices(b, batch, inner, columns))
    letters = batch + rows + columns
    return _reshaped(product, tuple(lengths[c] for c in letters)), letters


def _reshaped(x: Array, shape: tuple[int, ...]) -> Array:
    return x if x.shape == shape else shapes.reshape_op(x, shape)


@answers(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = arraylike(a), arraylike(b)
    mine, theirs = axes if np.iterable(axes) else (range(a.ndim - axes, a.ndim), range(axes))
    mine, theirs = normalize_axis_tuple(mine, a.ndim), normalize_axis_tuple(theirs, b.ndim)
    if [a.shape[i] for i in mine] != [b.shape[j] for j in theirs]:
        raise ValueError(f"the axes to sum over must be equally long, in {a.shape} and {b.shape}")
    right = [mine[theirs.index(j)] if j in theirs else a.ndim + j for j in range(b.ndim)]
    return einsum(a, range(a.ndim), b, right)


@answers(np.inner)
def inner(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@answers(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, axis: int = -1) -> Array:
    a, b = shapes.moveaxis(arraylike(a), axis, -1), shapes.moveaxis(arraylike(b), axis, -1)
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


answers(np.linalg.matmul)(products.matmul)
answers(np.linalg.outer)(products.outer)
answers(np.vdot)(lambda a, b: shapes.ravel(a) @ shapes.ravel(b))
if hasattr(np, "matvec"):  # these came with NumPy 2.2
    answers(np.matvec)(lambda a, x: vecdot(a, arraylike(x)[..., None, :]))
    answers(np.vecmat)(lambda x, a: vecdot(arraylike(x)[..., None, :], arraylike(a).mT))


@answers(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return np.diagonal(arraylike(a), offset, axis1, axis2).sum(-1)


answers(np.linalg.trace)(lambda x, offset=0: trace(x, offset, -2, -1))


@answers(np.kron)
def kron(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    ndim = max(a.ndim, b.ndim)
    outer, inner = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([length for n in outer for length in (n, 1)])
    b = b.reshape([length for n in inner for length in (1, n)])
    return (a * b).reshape([m * n for m, n in zip(outer, inner)])


@answers(np.cross, np.linalg.cross)
def cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    a, b = shapes.moveaxis(arraylike(a), axis, -1), shapes.moveaxis(arraylike(b), axis, -1)
    if (a.shape[-1], b.shape[-1]) == (2, 2):
        return (a[..., :1] * b[..., 1:] - a[..., 1:] * b[..., :1])[..., 0]
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise NotImplementedError(f"vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    after, before = [1, 2, 0], [2, 0, 1]
    return shapes.moveaxis(
        a[..., after] * b[..., before] - a[..., before] * b[..., after], -1, axis
    )


@answers(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    short, long = sorted((shapes.ravel(a), shapes.ravel(v)), key=len)
    n, m = len(long), len(short)
    spans = {"full": (0, n + m - 1), "same": ((m - 1) // 2, n), "valid": (m - 1, n - m + 1)}
    if mode not in spans:
        raise ValueError(f'mode must be "full", "same" or "valid", not {mode!r}')
    first, count = spans[mode]
    windows = np.arange(first, first + count)[:, None] + np.arange(m)[::-1]
    return np.pad(long, m - 1)[windows] @ short


@answers(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = arraylike(a), arraylike(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else correlate(v, a, mode)[::-1]
