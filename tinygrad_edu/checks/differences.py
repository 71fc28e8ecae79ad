"""The slope of a function of one number, by finite differences, with a bound on its error.

A long step measures the curve, not the slope (truncation error). A short step is lost in the
rounding of the function. No one step suits every function, so we climb a ladder of them.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

EPSILON = float(np.finfo(float).eps)
RATIO = 4.1  # between neighbouring steps. A power of two would repeat the same rounding errors
USUAL, LONGEST = RATIO**-8, RATIO**9  # about 1e-5, which suits most functions, and 300,000
SAFETY = 4  # an error is estimated from a few samples, which may have been lucky
SHARP = 4e-4  # with a smaller relative error than this, a slope that is 0.1% wrong stands out
NEGLIGIBLE = 1e-7  # a slope that is known to be smaller than this counts as zero


class Estimate(NamedTuple):
    slope: float
    error: float  # 0 means that the function is level, as was claimed
    step: float = USUAL
    curvature: float = 0.0


class Ladder:
    """Differences of a function with `change(h) = f(h) - f(0)`. `size` is the size of f(0)."""

    def __init__(self, change: Callable[[float], float], size: float) -> None:
        self.change = functools.cache(change)
        self.rounding = EPSILON * size

    def sides(self, h: float) -> tuple[float, float]:
        return self.change(h), self.change(-h)

    def central(self, h: float) -> Estimate:
        """(f(h) - f(-h)) / 2h. One step knows its rounding error, but not its truncation error."""
        ahead, behind = self.sides(h)
        return Estimate((ahead - behind) / (2 * h), SAFETY * self.rounding / h, h)

    def one_sided(self, side: float) -> "Ladder":
        """A ladder that calls f on one side only, and continues it to the other as a parabola."""
        at = lambda h: self.change(side * abs(h))
        change = lambda h: at(h) if h * side > 0 else at(2 * h) - 3 * at(h)
        return Ladder(change, 2 * self.rounding / EPSILON)

    def measure(self, claim: float, tolerance: float, shortest: float, longest: float) -> Estimate:
        """The slope. Calls of f are dear, so stop once it is known to within `tolerance`."""
        found = self.central(USUAL)
        if abs(found.slope - claim) <= tolerance and found.error < SHARP * abs(claim):
            return Estimate(claim, EPSILON * abs(claim))  # many digits do not agree by chance
        still = itertools.takewhile(lambda h: not any(self.sides(h)), _steps(USUAL, LONGEST))
        if not claim and any(self.rounding / h <= NEGLIGIBLE for h in still):
            return Estimate(claim, 0.0)
        for steps in _steps(USUAL, RATIO * USUAL), _steps(shortest, longest):
            found = self._best(steps, claim)
            if found.error < min(tolerance, SHARP * abs(found.slope)):
                break
        if found.error >= SHARP * abs(found.slope):
            # Longer steps escape rounding but may stride over a ripple: they confirm, never refute.
            far = self._best(_steps(shortest, LONGEST), claim)
            found = far if abs(far.slope - claim) <= far.error + tolerance else found
        curvature = self._best(_steps(USUAL, max(found.step, USUAL)), claim).curvature
        is_minimum = abs(claim) + abs(found.slope) + found.error < 1e-9 * curvature
        if is_minimum or self._is_flat(found, claim):
            return Estimate(claim, 0.0)
        if not claim and not any(self.sides(USUAL)):
            return found._replace(error=np.inf)  # a staircase: np.round, or a rounded slope?
        # Rounding also moves the point a little, and the slope with it.
        return found._replace(error=found.error + 1e-14 * curvature)

    def _is_flat(self, found: Estimate, claim: float) -> bool:
        """Whether the slope and the claim are both 0, but for rounding."""
        if not abs(found.slope) <= found.error <= NEGLIGIBLE or abs(claim) > NEGLIGIBLE:
            return False
        # A tiny claim is rounding if f is constant. If f moves anywhere, it may be a real slope.
        return not claim or not any(
            1000 * (self.rounding + EPSILON * (1 + h)) < abs(change) < np.inf
            for h in _steps(USUAL, LONGEST)
            for change in self.sides(h)
        )

    def _best(self, steps: list[float], claim: float) -> Estimate:
        """The estimate from the three neighbouring steps that agree best."""
        ahead, behind = np.array([self.sides(h) for h in steps]).T
        h = np.array(steps)
        slopes = _extrapolated((ahead - behind) / (2 * h))
        bends = _extrapolated((ahead + behind) / h**2)
        # Where f is smooth, neighbours agree on both. At a kink they agree on the slope alone.
        h = h[:-2]
        misfit = abs(np.diff(slopes)) * h + abs(np.diff(bends)) * h**2 / 2
        # Cancellation inside f can leave far more noise than its size suggests. Whatever showed
        # at a shorter step is still there at a longer one.
        noise = np.fmax.accumulate(misfit) + self.rounding + EPSILON * abs(ahead[:-2])
        # If a step leaves f unchanged, it moves in jumps, such as the least that we saw. The
        # jumps of log(1 + tiny) are those of the 1 inside it.
        moved = (abs(ahead) > 0) & (abs(behind) > 0)
        jump = min(np.maximum(abs(ahead), abs(behind))[moved], default=0)
        noise += np.where(moved[:-2], 0, np.maximum(jump, EPSILON * (1 + 1000 * h)))
        errors = np.where(np.isfinite(misfit), SAFETY * noise / h, np.inf)
        # Long steps can agree with each other far from the point, so shorter ones overrule them.
        # Short ones can miss a term that moves in jumps, so those that bear out the claim do too.
        slopes = slopes[:-1]
        bears_out = (abs(slopes - claim) <= errors) & (errors < abs(claim) / 5) & (h <= 1)
        conflicts = (abs(slopes[:, None] - slopes) - errors) * (np.tri(h.size) + bears_out > 0)
        errors = np.fmax(errors, 2 * np.fmax.reduce(conflicts, axis=1))
        i = errors.argmin()
        curvature = abs(bends[i]) if abs(bends[i]) * h[i] > SAFETY * errors[i] else 0.0
        return Estimate(slopes[i], errors[i], h[i], curvature)


def _extrapolated(differences: np.ndarray) -> np.ndarray:
    """Truncation error grows as step², so neighbours can cancel it (Richardson extrapolation)."""
    return differences[:-1] - np.diff(differences) / (RATIO**2 - 1)


def _steps(shortest: float, longest: float) -> list[float]:
    """The powers of RATIO in that range, and two more, since an estimate takes three."""
    low, high = (round(math.log(h, RATIO)) for h in (shortest, longest))
    return [RATIO**power for power in range(low, high + 3)]
