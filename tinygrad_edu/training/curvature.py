"""Measuring how a loss curves, and how much its batches disagree."""

from collections.abc import Iterator

import numpy as np

from ..optim.problem import Point
from ..optim.quadratic import Quadratic, natural_scale
from .objective import Objective, Product


def lanczos(
    product: Product, v: np.ndarray, most: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """A growing basis for v, Hv, H²v..., H within that basis, and the part of Hv that is new.

    The next vector is made from that part, so the caller may overwrite it to start a new chain.
    """
    basis, matrix = np.zeros((most, len(v))), np.zeros((most, most))
    for k in range(most):
        if not v.any():
            v = np.random.default_rng(k).normal(size=len(v))
        for _ in range(2):  # the second time removes the rounding of the first
            v = v - (basis[:k] @ v) @ basis[:k]
            v /= np.linalg.norm(v) or 1
        basis[k], v = v, product(v).astype(float)
        matrix[k, : k + 1] = matrix[: k + 1, k] = basis[: k + 1] @ v
        v -= matrix[k, : k + 1] @ basis[: k + 1]
        v *= np.linalg.norm(v) > 1e-12 * np.abs(matrix[k]).max()
        yield basis[: k + 1], matrix[: k + 1, : k + 1], v


def extreme_curvatures(
    objective: Objective, point: Point, batch_size: int | None = None
) -> tuple[float, float]:
    """The Hessian's lowest eigenvalue and its largest in size; for batches, among a few of them."""
    samples = [None] if batch_size is None else _batches(objective, batch_size, 4)
    most, found = min(objective.size, 10 if batch_size is None else min(batch_size + 1, 3)), []
    first = np.random.default_rng(0).normal(size=objective.size)
    for rows in samples:
        *_, (_, matrix, _) = lanczos(objective.hvp(point.w, rows), first, most)
        found += [*np.linalg.eigvalsh(matrix)]
    return float(min(found)), float(np.abs(found).max())


def parabola_at(objective: Objective, point: Point, too_much: float) -> Quadratic:
    """The touching parabola. With many parameters, it covers only the directions that matter.

    Those are the ones that hold Newton's step, and a few chosen at random. The search for them ends
    early once it promises a gain of `too_much`, since the whole parabola promises more still.
    """
    size = objective.size
    if objective.has_cheap_hessian or point.hessian is not None:
        hessian = objective.hessian(point)
        return Quadratic(point, hessian, natural_scale(hessian), objective.l1)

    free, hvp = objective.free(point), objective.hvp(point.w)
    scale = _equilibrated(lambda v: hvp(v * free) * free, size)
    inverse = (scale > 0) / np.where(scale > 0, scale, 1)
    product = lambda v: hvp(v * inverse) * inverse
    most, slope = min(size, max(30, min(500, 10_000_000 // size))), point.slope * inverse
    end = most
    for basis, matrix, new in lanczos(product, slope, most):
        if end == most and (len(basis) % 5 == 1 or not new.any()):
            along = np.linalg.lstsq(matrix, basis @ slope)[0]
            if abs(along @ basis @ slope) / 2 > too_much:
                break
            residual = np.linalg.norm(new) * abs(along[-1])
            if residual <= 1e-6 * np.linalg.norm(slope) or len(basis) > most - 25:
                # Gradients share any symmetry of the start, and the way down may break it.
                new[:], end = 0, min(len(basis) + 20, most - 1)
        if len(basis) >= end:
            break
    return Quadratic(point, matrix, scale, basis=basis)


def _equilibrated(product: Product, size: int) -> np.ndarray:
    """Like `natural_scale`, from products alone: it gives the Hessian rows of about one length."""
    rng, scale = np.random.default_rng(0), np.ones(size)
    for _ in range(10):  # each round halves the exponent of what is left to mend
        inverse = (scale > 0) / np.where(scale > 0, scale, 1)
        rows = [product(signs * inverse) for signs in rng.uniform(-1.7, 1.7, (4, size))]
        lengths = np.hypot.reduce(rows) / 2 * inverse
        if lengths.max() <= 100 * lengths[lengths > 0].min(initial=np.inf):
            return scale * (lengths > 0) * lengths.max() ** 0.5
        scale = scale * lengths**0.5
    return scale


def scatter(objective: Objective, point: Point, batch_size: int) -> np.ndarray:
    """The variance of each element of the gradient, from one batch to another."""
    slopes = [objective.batch_gradient(point.w, x) for x in _batches(objective, batch_size, 8)]
    return np.var(slopes, axis=0, ddof=1)


def unexplained(objective: Objective, parabola: Quadratic, batch_size: int) -> float:
    """The part of the loss that comes of rows disagreeing: for least squares, the least loss.

    Unlike the loss itself, it does not change when a constant is added.
    """
    point, live = parabola.point, parabola.has_scale
    each = scatter(objective, point, batch_size)[live] / parabola.scale[live] ** 2
    # If the loss is a sum, repeating its rows doubles it, and a batch holds only a part of it.
    pair = _batches(objective, batch_size, 2)
    gap = lambda times: np.subtract(
        *[objective.batch_gradient(point.w, x.repeat(times)) for x in pair]
    )
    is_sum = np.linalg.norm(gap(2)) > 1.5 * np.linalg.norm(gap(1))
    share = batch_size / len(objective.data[0]) if is_sum else 1
    return float(batch_size * each.sum() / max(len(each), 1) / 2 / share**2)


def _batches(objective: Objective, batch_size: int, count: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).integers(len(objective.data[0]), size=(count, batch_size)))
