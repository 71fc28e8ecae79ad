"""The slope of a function of one number, by finite differences, with a bound on its error.

A long step measures the curve, not the slope (truncation error). A short step is lost in the
rounding of the function. No one step suits every function, so we climb a ladder of them.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

EPSILON = float(np.finfo(float).eps)
RATIO = 4.1  # between neighbouring steps. A power of two would repeat the same rounding errors
FIRST = -8  # the step RATIO**-8, about 1e-5, suits most functions
LAST = 12  # the longest step is some millions
SAFETY = 4  # an error is estimated from a few samples, which may have been lucky
SHARP = 4e-4  # with a smaller relative error than this, a slope that is 0.1% wrong stands out
NEGLIGIBLE = 1e-7  # a slope that is known to be smaller than this counts as zero


class Ladder:
    """Differences at the steps RATIO**rung, for a function with `change(t) = f(t) - f(0)`.

    `size` is the size of f(0), which sets its rounding. Steps from `shortest` to `longest` judge.
    """

    def __init__(
        self, change: Callable[[float], float], size: float, shortest: float, longest: float
    ) -> None:
        self.sides = functools.cache(lambda step: (change(step), change(-step)))
        self.rounding = EPSILON * size
        self.low = int(math.log(shortest, RATIO))
        self.high = int(math.log(longest, RATIO)) + 3  # an estimate takes three steps
        self.best_step = RATIO**FIRST

    def central(self, step: float) -> float:
        """(f(h) - f(-h)) / 2h."""
        ahead, behind = self.sides(step)
        return (ahead - behind) / (2 * step)

    def confirms(self, claim: float, tolerance: float) -> bool:
        """Whether a difference or two give `claim`. Many digits do not agree by chance."""
        if not claim:  # but rounding does give 0 by chance, so that takes a longer step
            step = RATIO ** (FIRST + 3)
            return self.rounding / step <= NEGLIGIBLE and not any(self.sides(step))
        step = RATIO**FIRST
        if self.rounding / step > SHARP * abs(claim):
            return False
        if abs(self.central(step) - claim) <= tolerance:
            return True
        both = np.array([self.central(step), self.central(RATIO ** (FIRST + 1))])
        return abs(_extrapolated(both)[0] - claim) <= tolerance

    def measure(self, claim: float, tolerance: float, enough: float) -> tuple[float, float]:
        """The slope and a bound on its error, which is 0 if f is level here, as claimed.

        Calls of f are dear, so we stop at a difference within `tolerance` of `claim`, or when the
        steps near the usual one have brought the error under `enough`.
        """
        if self.confirms(claim, tolerance):
            return claim, EPSILON * abs(claim)
        for low, high in [(FIRST, FIRST + 4), (FIRST, self.high), (self.low, self.high)]:
            steps = _steps(low, high)
            slopes, errors = self._estimates(steps)
            is_sharp = errors < min(SHARP * abs(claim), 40 * tolerance)
            if (abs(slopes - claim) <= tolerance)[is_sharp].any():
                return claim, EPSILON * abs(claim)
            best = errors.argmin()
            slope, error, self.best_step = slopes[best], errors[best], steps[best]
            if error < min(enough if high == self.high else tolerance, SHARP * abs(slope)):
                break
        near, far = (abs(sum(self.sides(h))) / h**2 for h in _steps(FIRST + 3, FIRST + 5))
        curvature = far if abs(near - far) < far / 2 else 0  # at a kink or a jump they differ
        error += 1e-14 * curvature  # rounding moves the point a little, and the slope with it
        if abs(claim) + abs(slope) + error < 1e-9 * curvature:
            return claim, 0.0  # at a minimum, both slopes are mere rounding
        if abs(slope - claim) > error + tolerance or error < SHARP * abs(slope):
            # A staircase may be np.round, whose slope is 0, or a slope that is coarsely rounded.
            is_staircase = not claim and not any(self.sides(RATIO**FIRST))
            return slope, np.inf if is_staircase else error
        return self._look_further(claim, slope, error)

    def _look_further(self, claim: float, slope: float, error: float) -> tuple[float, float]:
        """Longer steps escape rounding but may stride over a ripple: they confirm, never refute."""
        if not claim and error <= NEGLIGIBLE:
            return claim, 0.0
        steps = _steps(self.low, LAST)
        ahead, behind = np.array([self.sides(step) for step in steps]).T
        near = (steps >= 1) & (abs((ahead - behind) / (2 * steps) - claim) < SHARP / 2 * abs(claim))
        if (near[1:] & near[:-1]).any():
            return claim, SHARP / 2 * abs(claim)
        moves = np.maximum.accumulate(abs(ahead) + abs(behind))
        is_flat = not claim and (self.rounding <= NEGLIGIBLE * steps[moves == 0]).any()
        is_constant = error <= NEGLIGIBLE and moves[-1] < 1e6 * (self.rounding + EPSILON)
        return (claim, 0.0) if is_flat or is_constant else (slope, error)

    def _estimates(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A slope and an error for each three neighbouring steps, from short to long."""
        ahead, behind = np.array([self.sides(step) for step in steps]).T
        central, bend = (ahead - behind) / (2 * steps), (ahead + behind) / (2 * steps**2)
        slopes, bends = _extrapolated(central), _extrapolated(bend)
        short = steps[:-2]
        # Where f is smooth, neighbours agree on both. At a kink they agree on the slope alone.
        misfit = abs(np.diff(slopes)) * short + abs(np.diff(bends)) * short**2
        # Cancellation inside f can leave far more noise than its size suggests. Whatever showed
        # at a shorter step is still there at a longer one.
        noise = np.fmax.accumulate(misfit) + self.rounding + EPSILON * abs(ahead[:-2])
        # If short steps leave f unchanged, it moves in jumps, such as the least that we saw. The
        # jumps of log(1 + tiny) are those of the 1 inside it.
        moved = (abs(ahead) > 0) & (abs(behind) > 0)
        jumps = np.maximum(abs(ahead), abs(behind))[moved]
        jump = max(jumps.min() if jumps.size else 0, EPSILON)
        noise += np.where(moved[:-2], 0, jump)
        slopes = slopes[:-1]
        errors = np.where(np.isfinite(misfit), SAFETY * noise / short, np.inf)
        # Long steps can agree with each other far from the point, so shorter ones overrule them.
        conflicts = np.tril(abs(slopes[:, None] - slopes) - errors)
        return slopes, np.fmax(errors, 2 * np.fmax.reduce(conflicts, axis=1))


def _extrapolated(differences: np.ndarray) -> np.ndarray:
    """Truncation error grows as step², so neighbours can cancel it (Richardson extrapolation)."""
    return differences[:-1] - np.diff(differences) / (RATIO**2 - 1)


def _steps(first: int, last: int) -> np.ndarray:
    return np.array([RATIO**rung for rung in range(first, last)])
