"""A claimed gradient beside the one that finite differences measure, element by element."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .differences import NEGLIGIBLE, SHARP, Ladder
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
    weights: np.ndarray
    claimed: np.ndarray
    rtol: float | np.ndarray
    atol: float = 0.0
    eps: float | None = None  # one step, in place of the ladder
    longest_step: float = 1.0
    inner_size: float = 0.0  # of numbers that may have cancelled inside f

    def __post_init__(self) -> None:
        x, self.random = self.point.x, np.random.default_rng(0)
        self.outputs = self.f(x.copy())
        self.measured, self.error = np.full((2, x.size), np.nan)
        self.tolerance = self.rtol * np.nan_to_num(abs(self.claimed), posinf=0) + self.atol
        # A step of fixed length would be lost in a large number. Each element moves uphill, so
        # that errors add up, and by a random amount, so that no two cancel.
        amounts = 1 if self.eps else self.random.uniform(0.5, 1.5, x.size)
        self.direction = np.copysign(np.maximum(1, abs(x) / 1000) * amounts, self.claimed)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for span in self.point.spans:
                # Slopes in one group are within a factor of 100, so none drowns out another.
                sizes = np.nan_to_num(abs(self.claimed[span]), posinf=0)
                bands = np.fmin(np.log10(sizes.max(initial=0) / sizes) // 2, 6)
                for band in np.unique(bands):
                    self._check(span.start + np.flatnonzero(bands == band), sizes.size <= FEW)
            gaps = abs(self.claimed - self.measured)
            self.wrong = np.isnan(self.claimed) | (gaps > self.error + self.tolerance)

        # A hidden slope could be 0.1% wrong without our knowing. A negligible one does not
        # matter, unless there was no other to see.
        sharp = self.error <= np.maximum(SHARP * abs(self.measured), self.tolerance)
        seen = sharp & (self.error > 0)
        self.hidden = ~sharp & (self.error > (NEGLIGIBLE if seen.any() else 0))
        self.is_blind = any(self.hidden[s].any() and not seen[s].any() for s in self.point.spans)

    def _check(self, group: np.ndarray, is_cheap: bool = True) -> None:
        """Move all of `group` at once, in a random direction. Look closer only if that fails."""
        ladder, claim = self._along(group)
        start, direction = abs(self.point.x[group]), self.direction[group]
        tolerance = (self.tolerance[group] * abs(direction)).min()
        # A kink or a pole is often at 0, so the ladder starts well short of it.
        shortest = 1e-7 * start.min(initial=1e-5, where=start > 1e-100)
        if self.eps:
            found = ladder.central(self.eps)
        else:
            found = ladder.measure(claim, tolerance, shortest, self.longest_step)
        if group.size == 1 and not self.eps and tolerance < found.error < SHARP * abs(found.slope):
            # Steps across 0 meet the kink of an L1 penalty. Steps away from it can be longer.
            outwards = ladder.one_sided(np.sign(self.point.x[group] @ direction))
            finer = outwards.measure(claim, tolerance, shortest, self.longest_step)
            found = finer if finer.error < found.error and start.any() else found
        agrees = abs(found.slope - claim) <= found.error + tolerance
        if group.size == 1:
            self.measured[group] = found.slope / direction
        elif not self.eps and agrees and (found.error <= tolerance or not is_cheap):
            self.measured[group] = self.claimed[group]
        else:
            for i in group if is_cheap or self.eps else self._suspects(group, found.step):
                self._check(np.array([i]))
            return
        self.error[group] = found.error / abs(direction)

    def _suspects(self, group: np.ndarray, step: float) -> set[int]:
        """A sample of `group`, and the worst two of the rest, found by bisection."""

        def gap(part: np.ndarray) -> float:
            ladder, claim = self._along(part)
            return abs(ladder.central(step).slope - claim)

        found = set(self.random.permutation(group)[:SAMPLE])
        for _ in range(2):  # a pattern takes two
            part = np.setdiff1d(group, list(found))
            while part.size > 1:
                part = max(np.array_split(part, 2), key=gap)
            found.update(part)
        return found

    def _along(self, group: np.ndarray) -> tuple[Ladder, float]:
        """The differences as `group` moves, and the slope that is claimed for that move."""

        def change(step: float) -> float:
            x = self.point.x.copy()
            x[group] += step * self.direction[group]
            try:  # subtracting first keeps the outputs that did not move out of the rounding
                return self.weights @ (self.f(x) - self.outputs)
            except (ArithmeticError, ValueError):  # the step has left the function's domain
                return np.nan

        size = float(abs(self.weights) @ abs(self.outputs)) + self.inner_size
        return Ladder(change, size), self.claimed[group] @ self.direction[group]
