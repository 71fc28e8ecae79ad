"""The values of a loss along a line and over a rectangle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..tensor.mode import no_grad
from ..tensor.tensor import Tensor
from ..transforms.call import single_number
from .canvas import Range, as_range

Loss = Callable[..., Any]
Height = Callable[..., float]

FIRST_SIDE = 24  # 23 gaps, a prime number, seldom keep in step with a wave in the loss
DOUBLINGS = 5
MOST_PER_DOUBLING = 3_000  # calls of the loss


def height_of(loss: Loss, form: str) -> Height:
    """`loss` as a function of plain numbers. It is never recorded, so it may branch or change."""
    if not callable(loss):
        raise TypeError(f"loss must be a function, {form}, not {type(loss).__name__}")

    def height(*point: float) -> float:
        try:
            return single_number(loss(*map(Tensor, point))).item()
        except TypeError as error:
            error.add_note(f"This figure calls {form}.")
            raise

    return height


def values(height: Height, *coordinates: np.ndarray) -> np.ndarray:
    """The loss at each point, or NaN, which is left blank, where it is too large to draw."""
    with no_grad(), np.errstate(all="ignore"):
        found = np.array([height(*point) for point in zip(*map(np.ravel, coordinates))], float)
    return np.where(np.abs(found) < 1e300, found, np.nan).reshape(coordinates[0].shape)


def grid(height: Height, *ranges: Range, side: int) -> list[np.ndarray]:
    """Evenly spaced coordinates, followed by the loss at each."""
    named = zip(ranges, ["w_range", "b_range"])
    coordinates = np.meshgrid(*[np.linspace(*as_range(*each), side) for each in named])
    J = values(height, *coordinates)
    if np.isnan(J).all():
        raise ValueError(
            "the loss is NaN or infinite all over this range: check its data for missing values, "
            "or choose a range where it is finite"
        )
    return [*coordinates, J]


def fine_grid(height: Height, w_range: Range, b_range: Range) -> list[np.ndarray]:
    """A grid fine enough for a narrow valley, which a coarse one would break into beads.

    Each doubling guesses its new points from parabolas, which is exact in a bowl. It calls the loss
    only where that is a poor guess: where the bend changes most, for the height above the bottom.
    """
    J = grid(height, w_range, b_range, side=FIRST_SIDE)[-1]
    for _ in range(DOUBLINGS):
        above = J - np.nanmin(J)
        above += np.nanquantile(above, 0.0025) + 1e-13 * np.abs(J) + 1e-300  # the lowest ring
        with np.errstate(all="ignore"):
            doubt = (_change(J, 3) + _change(J.T, 3).T) / above
            if ((_change(J, 2) + _change(J.T, 2).T) / above).max() < 0.5 and doubt.max() < 0.03:
                break  # straight lines between the points are near enough
        doubt = _doubled(np.nan_to_num(doubt, nan=0.1, posinf=1e300))  # NaN is beside a blank part
        doubt[_doubled(np.isnan(J) * 1.0) == 1] = 0  # inside one
        doubt[::2, ::2] = 0  # known already
        J = _doubled(J, bends=True)
        doubtful = np.flatnonzero(doubt > 0.03)
        worst = doubtful[np.argsort(-doubt.flat[doubtful])[:MOST_PER_DOUBLING]]
        w, b = (np.linspace(*each, len(J)) for each in (w_range, b_range))
        J.flat[worst] = values(height, w[worst % len(J)], b[worst // len(J)])
    return [np.linspace(*w_range, len(J)), np.linspace(*b_range, len(J)), J]


def _change(J: np.ndarray, order: int) -> np.ndarray:
    """The size of the differences of this order down each column, about each point."""
    sizes = np.abs(np.diff(J, order, axis=0))
    nearest = np.arange(len(J)) - 1
    return np.maximum(sizes.take(nearest, 0, mode="clip"), sizes.take(nearest - 1, 0, mode="clip"))


def _doubled(table: np.ndarray, bends: bool = False) -> np.ndarray:
    """`table` with a guess between every two rows, and every two columns."""
    for _ in range(2):
        between = (table[:-1] + table[1:]) / 2
        if bends:  # by the gentler of the bends on either side, so as not to overshoot at a cliff
            bend = np.nan_to_num(np.pad(np.diff(table, 2, axis=0), [(1, 1), (0, 0)], "edge"))
            between -= bend[1:].clip(np.minimum(bend[:-1], 0), np.maximum(bend[:-1], 0)) / 8
        table = np.insert(table, np.arange(1, len(table)), between, axis=0).T
    return table
