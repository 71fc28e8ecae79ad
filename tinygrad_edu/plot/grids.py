"""The values of a loss along a line and over a rectangle."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.mode import no_grad
from ..engine.tensor import Tensor
from ..engine.transforms import single_number
from .canvas import Range

Height = Callable[..., float]

FIRST_SIDE, DOUBLINGS = 21, 5
MOST_PER_DOUBLING = 2_000  # calls of the loss
MOST_SECONDS = 5.0  # of processor time, after which a costly loss keeps the grid that it has


def height_of(loss: Any, form: str) -> Height:
    """`loss` as a function of plain numbers. It is never recorded, so it may branch or change."""
    if not callable(loss):
        raise TypeError(f"loss must be a function, {form}, not {type(loss).__name__}")

    def height(*point: float) -> float:
        try:
            return single_number(loss(*map(Tensor, point))).item()
        except TypeError as error:
            error.add_note(f"This figure calls {form}, with one number for each argument.")
            raise

    return height


def values(height: Height, *coordinates: np.ndarray) -> np.ndarray:
    """The loss at each point, or NaN, which is left blank, where it is too large to draw."""
    with no_grad(), np.errstate(all="ignore"):
        found = np.array([height(*point) for point in zip(*map(np.ravel, coordinates))], float)
    return np.where(np.abs(found) < 1e300, found, np.nan).reshape(coordinates[0].shape)


def grid(height: Height, *ranges: Range, side: int) -> list[np.ndarray]:
    """Evenly spaced coordinates, followed by the loss at each."""
    coordinates = np.meshgrid(*[np.linspace(*each, side) for each in ranges])
    J = values(height, *coordinates)
    if np.isnan(J).all():
        raise ValueError(
            "the loss is NaN or infinite all over this range: check its data for missing values, "
            "or choose a range where it is finite"
        )
    return [*coordinates, J]


def fine_grid(height: Height, w_range: Range, b_range: Range) -> list[np.ndarray]:
    """A grid fine enough for a narrow valley, which a coarse one would break into beads.

    Each doubling fills in its new points along straight lines, and calls the loss only where that
    is a poor guess: where the loss bends most, for its height above the lowest point.
    """
    deadline = time.process_time() + MOST_SECONDS
    w, b, J = grid(height, w_range, b_range, side=FIRST_SIDE)
    for doubling in range(DOUBLINGS):
        if time.process_time() > deadline:
            break
        bend = _bend(J, 0) + _bend(J, 1)
        w, b, J, bend, blank = map(_doubled, (w, b, J, bend, np.isnan(J) * 1.0))
        with np.errstate(all="ignore"):
            doubt = np.where(bend == 0, 0, bend / (J - np.nanmin(J)))
        doubt[np.isnan(doubt)] = 1  # at the edge of a blank part
        doubt[blank == 1] = 0
        if not doubling:  # the first grid is too coarse to say where the loss bends
            doubt[:] = 1
        doubt[::2, ::2] = 0  # known already
        doubtful = np.flatnonzero(doubt > 0.02)
        worst = doubtful[np.argsort(-doubt.flat[doubtful])[:MOST_PER_DOUBLING]]
        J.flat[worst] = values(height, w.flat[worst], b.flat[worst])
    return [w, b, J]


def _bend(J: np.ndarray, axis: int) -> np.ndarray:
    inner = np.abs(np.diff(J, 2, axis))
    return inner.take(np.arange(-1, len(J) - 1), axis, mode="clip")


def _doubled(table: np.ndarray) -> np.ndarray:
    """`table` with the mean of its neighbours between every two rows, and every two columns."""
    for _ in range(2):
        table = np.insert(table, range(1, len(table)), (table[:-1] + table[1:]) / 2, axis=0).T
    return table
