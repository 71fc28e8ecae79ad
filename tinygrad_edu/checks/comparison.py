"""A claimed gradient beside the one that finite differences measure, element by element."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .differences import EPSILON, NEGLIGIBLE, SAFETY, SHARP, Ladder
from .point import Point

FEW = 100  # an array of up to this many elements is cheap enough to measure whole
SAMPLE = 3  # elements measured from each suspect group of a larger array


@dataclass
class Comparison:
    """`claimed` against the gradient of `weights @ f(x)`, where `f` maps a vector to a vector.

    `measured` and `error` hold a number for each element. Both are NaN for one that was skipped.
    """

    f: Callable[[np.ndarray], np.ndarray]
    point: Point
    outputs: np.ndarray  # f(point.x)
    weights: np.ndarray
    claimed: np.ndarray
    rtol: np.ndarray  # how closely to look at each element
    atol: float = 0.0
    eps: float | None = None  # one step, in place of the ladder
    longest_step: float = 1.0
    inner_size: float = 0.0  # of numbers that may have cancelled inside f

    def __post_init__(self) -> None:
        self.measured, self.error = np.full((2, self.claimed.size), np.nan)
        self.size = float(abs(self.weights) @ abs(self.outputs)) + self.inner_size
        self.random = np.random.default_rng(0)
        # A step of fixed length would be lost in a large number. Each element moves uphill, so
        # that errors add up, and by a random amount, so that no two cancel.
        lengths = np.maximum(1, abs(self.point.x) / 1000)
        amounts = 1 if self.eps else self.random.uniform(0.5, 1.5, lengths.size)
        self.direction = np.copysign(lengths * amounts, self.claimed)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for span in self.point.spans:
                for group in self._groups(span):
                    self._check(group, one_by_one=span.stop - span.start <= FEW)

    def wrong(self, rtol: float | np.ndarray) -> np.ndarray:
        """Which elements differ by more than the measurement can explain."""
        with np.errstate(invalid="ignore"):
            room = self.error + rtol * abs(self.measured) + self.atol
            return np.isnan(self.claimed) | (abs(self.claimed - self.measured) > room)

    def hidden(self) -> np.ndarray:
        """Which elements could be 0.1% wrong, or worse, without our knowing."""
        sharp = self.error <= np.maximum(SHARP, self.rtol) * abs(self.measured) + self.atol
        vague = ~sharp & ~np.isnan(self.error)
        # A negligible slope does not matter, unless there was no other to see.
        return vague & (self.error > NEGLIGIBLE) if self.error[sharp].any() else vague

    def is_blind(self) -> bool:
        """Whether some array has hidden elements, and no slope that was seen."""
        hidden = self.hidden()
        seen = ~hidden & (SHARP * abs(self.measured) > self.error) & (self.error > 0)
        return any(hidden[span].any() and not seen[span].any() for span in self.point.spans)

    def _groups(self, span: slice) -> Iterator[np.ndarray]:
        """Elements whose slopes are within a factor of 100, so that none drowns out another."""
        orders = np.log10(abs(self.claimed[span]))
        orders = np.fmin((orders.max(initial=-400, where=np.isfinite(orders)) - orders) // 2, 6)
        for order in np.unique(orders):
            yield span.start + np.flatnonzero(orders == order)

    def _check(self, group: np.ndarray, one_by_one: bool) -> None:
        """Move all of `group` at once, in a random direction. Look closer only if that fails."""
        ladder, claim, tolerance = self._along(group)
        if group.size > 1 and not self.eps and ladder.confirms(claim, tolerance):
            self.measured[group] = self.claimed[group]
            self.error[group] = EPSILON * abs(self.claimed[group])
        elif one_by_one or self.eps or group.size <= SAMPLE:
            self._measure(group)
        else:
            slope, error = ladder.measure(claim, tolerance, 1e-6 * abs(claim) / group.size)
            if abs(slope - claim) <= error + tolerance:
                self.measured[group] = self.claimed[group]
                self.error[group] = error / abs(self.direction[group])
                return
            self._measure(self.random.choice(group, SAMPLE, replace=False))
            for _ in range(2 - self.wrong(self.rtol)[group].sum()):  # a pattern takes two
                if (rest := group[np.isnan(self.error[group])]).size:
                    self._measure(self._worst(rest, ladder.best_step))

    def _measure(self, elements: np.ndarray) -> None:
        for i in elements:
            ladder, claim, tolerance = self._along(np.array([i]))
            if self.eps:
                slope = ladder.central(self.eps)
                error = SAFETY * ladder.rounding / self.eps
            else:
                slope, error = ladder.measure(claim, tolerance, 1e-6 * abs(claim))
            self.measured[i] = slope / self.direction[i]
            self.error[i] = error / abs(self.direction[i])

    def _worst(self, group: np.ndarray, step: float) -> np.ndarray:
        """One element that accounts for the group's failure, found by bisection."""

        def gap(half: np.ndarray) -> float:
            ladder, claim, _ = self._along(half)
            return abs(ladder.central(step) - claim)

        while group.size > 1:
            group = max(np.array_split(group, 2), key=gap)
        return group

    def _along(self, group: np.ndarray) -> tuple[Ladder, float, float]:
        """The differences as `group` moves, the slope that is claimed, and its tolerance."""
        start, direction = self.point.x[group], self.direction[group]

        def change(step: float) -> float:
            x = self.point.x.copy()
            x[group] = start + step * direction
            try:  # subtracting first keeps the outputs that did not move out of the rounding
                return self.weights @ (self.f(x) - self.outputs)
            except (ArithmeticError, ValueError):  # the step has left the function's domain
                return np.nan

        nearest_to_zero = abs(start).min(initial=1e-5, where=abs(start) > 1e-100)
        parts = self.claimed[group] * direction
        tolerance = (self.rtol[group] * abs(parts) + self.atol * abs(direction)).min()
        ladder = Ladder(change, self.size, 1e-7 * nearest_to_zero, self.longest_step)
        return ladder, parts.sum(), tolerance if np.isfinite(tolerance) else 0.0
