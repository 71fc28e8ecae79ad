"""Matrix products."""

import math
from typing import Any

import numpy as np

from ..arrays import arraylike
from ..op import Op
from .shapes import moveaxis, ravel


def is_tall(rows: int, columns: int) -> bool:
    """Whether to store a product column by column.

    NumPy is slow across short rows, and what follows a tall product (adding an intercept, a
    softmax over a few classes) runs across them. Column by column, its inner loops are long.
    """
    return 1 < columns <= 16 and rows > 2 * columns


def _matmul(a: Any, b: Any) -> Any:
    try:
        if b.ndim == 2 == a.ndim and is_tall(len(a), b.shape[1]):
            return b.T.dot(a.T).T
        return a.dot(b) if 0 < a.ndim < 3 and 0 < b.ndim < 3 else np.matmul(a, b)
    except (ValueError, AttributeError):
        raise ValueError(
            f"cannot multiply shapes {np.shape(a)} @ {np.shape(b)}: the left side needs as many "
            "columns as the right side has rows. Check the order, or transpose with .T"
        ) from None


def _times(g: Any, a: Any) -> Any:
    """`g @ a`. An array's `.dot` is quicker when small, but cannot hand over to a Tensor."""
    return g.dot(a) if type(a) is np.ndarray else g @ a


def _by_left(g: Any, out: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return g @ b.swapaxes(-1, -2)


def _by_right(g: Any, out: Any, a: Any, b: Any) -> Any:
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return _times(g, a) if a.ndim == 2 else g[..., None] * a
    # BLAS is quicker this way round than with a.T @ g.
    return _times(g.T, a).T if g.ndim == 2 else a.swapaxes(-1, -2) @ g


matmul = Op("matmul", _matmul, "{0} @ {1}", _by_left, _by_right)


def dot(a: Any, b: Any) -> Any:
    """`np.dot`.

    >>> tg.dot(tg.Tensor([1.0, 2.0]), [3.0, 4.0])
    Tensor(11.)
    """
    a, b = arraylike(a), arraylike(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim <= 2:
        return matmul(a, b)
    b = moveaxis(b, -2, 0)  # np.dot pairs every matrix of `a` with every matrix of `b`
    return matmul(a, b.reshape(len(b), math.prod(b.shape[1:]))).reshape(a.shape[:-1] + b.shape[1:])


def outer(a: Any, b: Any) -> Any:
    """`np.outer`.

    >>> tg.outer(tg.Tensor([1.0, 2.0]), [1.0, 10.0, 100.0]).shape
    (2, 3)
    """
    return ravel(a)[:, None] * ravel(b)[None, :]
