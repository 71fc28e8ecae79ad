"""What a second-order method may ask of a loss. The parameters are one flat vector `w`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

EPSILON = float(np.finfo(float).eps)


@dataclass(slots=True, eq=False)
class Point:
    """The loss at one place."""

    w: np.ndarray
    loss: float  # with any L1 penalty and weight decay. NaN if the gradient is not finite
    grad: np.ndarray  # without them
    slope: np.ndarray  # with them: zero at a minimum
    slope_norm: float
    hessian: np.ndarray | None = None  # kept once it has been asked for

    @property
    def rounding(self) -> float:
        """A change in the loss that is too small to trust."""
        return 8 * (EPSILON if self.w.itemsize == 8 else 2.0**-23) * abs(self.loss)


class Problem(Protocol):
    l1: Any  # None, or the penalty on each |w|

    def at(self, w: np.ndarray) -> Point: ...

    def hessian(self, point: Point) -> np.ndarray: ...


class SecondOrder:
    """A method that chooses its own step lengths, and so needs the whole loss."""

    def path(self, problem: Problem, point: Point) -> Iterator[Point]:
        """Each point after `point`, until the method can go no further."""
        raise NotImplementedError

    def __new__(cls, *params: Any, **options: Any) -> Any:
        if params:
            raise TypeError(
                f"{cls.__name__} evaluates the loss itself, so it has no hand-written loop and its "
                f"options are keywords: tg.minimize(loss, params, optimizer={cls.__name__}())"
            )
        return super().__new__(cls)
