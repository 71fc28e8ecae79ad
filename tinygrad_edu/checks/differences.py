"""The slope of a function of one number, by finite differences, with a bound on its error.

A long step measures the curve, not the slope (truncation error). A short step is lost in the
rounding of the function. No one step suits every function, so we climb a ladder of them.
"""

import functools
from collections.abc import Callable

import numpy as np

EPSILON = float(np.finfo(float).eps)
RATIO = 4.1  # between neighbouring steps. A power of two would repeat the same rounding errors
FIRST = -8  # the step RATIO**-8, about 1e-5, suits most functions
SAFETY = 4  # an error is estimated from a few samples, which may have been lucky
SHARP = 4e-4  # with a smaller relative error than this, a slope that is 0.1% wrong stands out
NEGLIGIBLE = 1e-7  # a slope that is known to be smaller than this counts as zero


class Ladder:
    """Differences at the steps RATIO**rung, for a function with `change(t) = f(t) - f(0)`.

    `size` is the size of f(0), which sets its rounding. `shortest` is the last step worth trying.
    """

    def __init__(self, change: Callable[[float], float], size: float, shortest: float) -> None:
        self.sides = functools.cache(lambda step: (change(step), change(-step)))
        self.rounding = EPSILON * size
        self.rungs = range(int(np.log(shortest) / np.log(RATIO)), 3)

    def central(self, step: float) -> float:
        """(f(h) - f(-h)) / 2h."""
        ahead, behind = self.sides(step)
        return (ahead - behind) / (2 * step)

    def confirms(self, claim: float, tolerance: float) -> bool:
        """Whether one difference gives `claim`. Many digits do not agree by chance."""
        # Rounding gives 0 by chance, though, so a claim of 0 is tried with a longer step.
        step = RATIO ** (FIRST if claim else FIRST + 3)
        can_see = bool(claim) or self.rounding / step <= NEGLIGIBLE
        return can_see and abs(self.central(step) - claim) <= tolerance

    def measure(self, claim: float, tolerance: float) -> tuple[float, float]:
        """The slope and a bound on its error, found only as exactly as is needed to judge `claim`.

        An error of 0 means that the function is level here, as claimed.
        """
        if self.confirms(claim, tolerance):
            return claim, EPSILON * abs(claim)
        for rungs in (range(FIRST, FIRST + 4), self.rungs):
            slopes, errors = self._estimates(rungs)
            if claim and (abs(slopes - claim) <= tolerance).any():
                return claim, EPSILON * abs(claim)
            slope, error = slopes[errors.argmin()], errors.min()
            if error <= min(tolerance, 1e-6 * abs(slope)) and slope:
                break
        if abs(slope - claim) > error + tolerance or error < SHARP * abs(slope):
            return slope, error
        if error <= NEGLIGIBLE and (not claim or self._is_level()):
            return claim, 0.0
        # Still longer steps escape the rounding, but may stride over a small ripple. So they can
        # confirm a claim, but never refute one.
        gap = min(abs(self.central(RATIO**rung) - claim) for rung in range(11))
        if claim and gap < SHARP / 10 * abs(claim):
            return claim, gap + SHARP / 10 * abs(claim)
        return slope, error

    def _estimates(self, rungs: range) -> tuple[np.ndarray, np.ndarray]:
        """A slope and an error for each three neighbouring steps, from short to long."""
        steps = RATIO ** np.array(rungs, float)
        ahead, behind = np.array([self.sides(RATIO**rung) for rung in rungs]).T
        central, bend = (ahead - behind) / (2 * steps), (ahead + behind) / (2 * steps**2)
        # The error of a central difference grows as step², so two of them can cancel it
        # (Richardson extrapolation). The same goes for the second differences.
        slopes, bends = (d[:-1] - np.diff(d) / (RATIO**2 - 1) for d in (central, bend))
        short = steps[:-2]
        # Where f is smooth, neighbours agree on both. At a kink they agree on the slope alone.
        misfit = abs(np.diff(slopes)) * short + abs(np.diff(bends)) * short**2
        # Cancellation inside f can leave far more noise than its size suggests. Whatever showed
        # at a shorter step is still there at a longer one.
        noise = np.fmax.accumulate(misfit) + self.rounding + EPSILON * abs(ahead[:-2])
        # If short steps leave f unchanged, it moves in jumps, such as the least that we saw. The
        # jumps of log(1 + tiny) are those of the 1 inside it.
        jumps = np.maximum(abs(ahead), abs(behind))[abs(ahead * behind) > 0]
        jump = max(jumps.min() if jumps.size else 0, EPSILON)
        noise += np.where((ahead * behind)[:-2] == 0, jump, 0)
        slopes = slopes[:-1]
        errors = np.where(np.isfinite(misfit), SAFETY * noise / short, np.inf)
        # Long steps can agree with each other far from the point, so shorter ones overrule them.
        conflicts = np.tril(abs(slopes[:, None] - slopes) - errors)
        return slopes, np.fmax(errors, 2 * np.fmax.reduce(conflicts, axis=1))

    def _is_level(self) -> bool:
        """Whether f is constant, or first moves the same way on both sides, as at a minimum."""
        for rung in range(self.rungs.start, 11):
            ahead, behind = self.sides(RATIO**rung)
            if abs(ahead) + abs(behind) > 1e6 * (self.rounding + EPSILON):
                return abs(ahead - behind) < 0.1 * abs(ahead + behind)
        return True
