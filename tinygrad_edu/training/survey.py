"""What kind of place is this point? A small gradient does not say: in other units it is large.

Newton's step does say, since it is the way to the bottom in any units. Where the parabola is too
flat to be believed, we walk along a line and watch the loss itself. Nothing here compares with the
value of the loss, except to allow for its rounding: a constant added to it must change nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..optim.problem import Point
from ..optim.quadratic import Quadratic
from .kinks import is_bottom_of_kink
from .objective import Objective
from .verdict import Finding

# A length of 1 changes some parameter by its own size.
LENGTHS = (1e-5, 1e-3, 0.03, 0.25, 0.45, 1.0, 2.0, 5.0, 30.0, 1e4, 1e8, 1e12, 1e16, 1e20)


@dataclass(frozen=True)
class Tolerance:
    step: float  # Newton's step, beside each parameter
    gain: float  # what that step would gain, beside the fall so far


class Walk(NamedTuple):
    lowest: Point
    level_until: float  # the last length before the loss rose
    rises_at: float  # infinite if it never did
    is_bottomless: bool = False


class Survey:
    """The surroundings of one point, which a descent from `start` has reached."""

    def __init__(self, objective: Objective, start: Point, parabola: Quadratic) -> None:
        self.objective, self.parabola, self.point = objective, parabola, parabola.point
        self.travel, self.fall = self.point.w - start.w, abs(start.loss - self.point.loss)
        sizes = np.abs(self.point.w) + np.abs(self.travel)
        self.scale = parabola.scale * parabola.has_scale
        # About how much the loss would change if each parameter changed by its own size.
        self.height = float(np.sum((self.scale * sizes) ** 2))
        self.sizes = np.where(sizes > 0, sizes, (self.height**0.5 or 1) / parabola.scale)
        self.eps = 16 * float((precision := np.finfo(self.point.w.dtype)).eps)
        # The loss is rounded, and so are the parameters that it is computed from.
        loss, terms = abs(self.point.loss), float(np.linalg.norm(self.scale * self.point.w))
        self.rounding = self.eps * (loss + loss**0.5 * terms / 4 + 10 * self.eps * terms**2)
        self.rounding += 1e-22 * min(self.height, self.fall) + float(precision.tiny) / self.eps
        # Terms that cancel inside the loss round by more than its value shows.
        self.noise = self.rounding + 30 * self.eps * min(self.height, self.fall)
        self.allowance = 0.0  # a fall that is not worth having

    def is_beside(self, point: Point) -> bool:
        """Whether `point` is too close to this one to have another Hessian."""
        move = point.w - self.point.w
        is_short = np.sum((self.scale * move) ** 2) <= 1e-10 * self.fall
        return bool(is_short and (np.abs(move) <= 1e-5 * self.sizes).all())

    def is_near(self, tolerance: Tolerance) -> bool:
        """Whether Newton's step is short beside each parameter, and would gain little."""
        point, parabola = self.point, self.parabola
        if point.slope[~parabola.has_scale].any():  # a slope with no curvature to end it
            return False
        step, w = self.scale * np.abs(parabola.step), self.scale * np.abs(point.w)
        if np.linalg.norm(step) <= 6 * self.eps * (np.linalg.norm(w) + abs(point.loss) ** 0.5):
            return True
        # A parameter whose best value is zero has no size, so it borrows a little from the others.
        is_short = (step <= tolerance.step * (w + 1e-3 * self.height**0.5)).all()
        return is_short and parabola.gain <= tolerance.gain * self.fall + self.rounding

    def doubt(self, is_near: bool) -> Finding | None:
        """A lower point, or a way in which the loss levels off for ever, or None."""
        found, is_used, is_odd = None, False, not self.parabola.is_plain_bowl
        for direction, reach in self._lines(is_near):
            if not 0 < (longest := np.abs(direction / self.sizes).max()) < np.inf:
                continue
            unit = direction / longest
            ahead = self._walk(unit, reach)
            is_used, is_odd = is_used or ahead.rises_at < math.inf, is_odd or reach == math.inf
            is_plain = reach == 1 or (direction is self.travel and not ahead.level_until)
            if is_near and is_plain and ahead.lowest is self.point:
                continue  # the parabola vouches for the other side
            behind = self._walk(-unit, reach)
            if direction is self.travel and behind.rises_at > longest and self.fall > self.noise:
                behind = Walk(behind.lowest, 0.0, longest)  # the lengths stepped over the start
            finding = self._along(unit, ahead, behind, reach)
            if finding and finding.lower:
                return finding
            found = found or finding
        if found is None and not is_used and self.height <= self.noise and not self._is_felt():
            return Finding("level")
        return found or (self._ledge() if is_odd else None)

    def is_in_trough(self) -> bool:
        """Rounding can send Newton's step far along a direction that has no effect at all, such as
        adding one number to every score of a softmax."""
        unit = self.parabola.step / np.abs(self.parabola.step / self.sizes).max()
        is_level = lambda side: abs(self._at(side * unit).loss - self.point.loss) <= self.noise
        return self.parabola.gain <= self.noise and is_level(1) and is_level(-1)

    def is_on_kink(self, tolerance: Tolerance) -> bool:
        return is_bottom_of_kink(self.objective, self.point, self.sizes, tolerance.step / 10)

    def _lines(self, is_near: bool) -> Iterator[tuple[np.ndarray, float]]:
        """The directions in which the parabola may mislead, and how far to follow each one."""
        parabola, rng = self.parabola, np.random.default_rng(0)
        if not parabola.is_plain_bowl:
            weak = parabola.directions[:, parabola.curvatures < 1e-8 * parabola.largest]
            yield from ((direction, 1e4) for direction in weak.T[:3])
            if weak.shape[1] > 1:
                yield weak @ rng.normal(size=weak.shape[1]), 1e4
                yield weak @ ((self.travel * parabola.scale**2) @ weak), 1e4
        # Just past the parabola's bottom, a loss such as x³ goes on falling.
        yield parabola.step, 1 if is_near else 1e4
        yield self.travel, 1e4
        is_faint = (self.scale * self.sizes) ** 2 <= 1e-10 * self.height + 1e3 * self.noise
        is_faint |= np.abs(parabola.step) > 1e-3 * self.sizes
        is_faint &= self.objective.free(self.point)
        idle = is_faint & ~parabola.has_scale
        if idle.sum() > 20 and not self._is_felt(idle):
            is_faint &= ~idle
        faint = np.flatnonzero(is_faint)
        for j in faint[np.argsort((self.scale * self.sizes)[faint])][:300]:
            axis = 1.0 * (np.arange(len(idle)) == j)
            if not (self.scale[j] and self._is_parabola(axis / self.scale[j])):
                yield axis, math.inf

    def _is_felt(self, which: np.ndarray | bool = True) -> bool:
        """Whether the loss changes at all when these parameters move together."""
        unit = np.random.default_rng(0).uniform(-1, 1, len(self.sizes)) ** 3 * self.sizes * which
        walks = (self._walk(side * unit, math.inf) for side in (1, -1))
        return any(walk.rises_at < math.inf or walk.lowest is not self.point for walk in walks)

    def _is_parabola(self, unit: np.ndarray) -> bool:
        """Whether the loss rises on both sides, as a curvature of 1 along `unit` says it should."""
        rise = 100 * (self.noise + self.parabola.gain)
        found = (self._at(side * (2 * rise) ** 0.5 * unit).loss for side in (1, -1))
        return all(rise / 2 < loss - self.point.loss < 2 * rise for loss in found)

    def _along(self, unit: np.ndarray, ahead: Walk, behind: Walk, reach: float) -> Finding | None:
        """What two walks in opposite directions have shown."""
        if (behind.lowest.loss, -behind.rises_at) < (ahead.lowest.loss, -ahead.rises_at):
            unit, ahead, behind = -unit, behind, ahead
        lower = None if ahead.lowest is self.point else ahead.lowest
        if ahead.is_bottomless and self.point.loss - ahead.lowest.loss > self.fall / 100:
            return Finding("bottomless", lower)
        is_small = self.point.loss - ahead.lowest.loss <= 1e-6 * self.fall
        is_endless = is_small and behind.rises_at < reach / 100 and ahead.rises_at == math.inf
        is_idle = lower is None and reach == math.inf and ahead.level_until >= 0.03
        for back, walk in ((-unit, behind), (unit, ahead)):
            if (is_endless or is_idle) and walk.rises_at < math.inf:
                if self._is_lower(edge := self._edge(back, walk), self.point):
                    return Finding("falling", edge)  # a dip between two of the lengths
                if self._fades(edge, -back, ahead.lowest.loss):
                    has_come = (
                        is_endless and (self.travel / self.sizes) @ (unit / self.sizes) > 1e-3
                    )
                    return Finding("levels off" if has_come else "plateau", lower)
        curves_down = not self.parabola.is_bowl and self.parabola.curvatures[0] < -0.01
        return Finding("saddle" if curves_down else "falling", lower) if lower else None

    def _fades(self, edge: Point, onward: np.ndarray, floor: float) -> bool:
        """Whether the loss beyond `edge` is a tail, such as exp's, that never reaches its floor.

        The slope of a power, such as relu(x)² or x⁴, ends or turns soon after the loss seems level.
        """
        slope = lambda point: point.slope @ onward / abs(edge.slope @ onward)
        length = (edge.loss - floor) / abs(edge.slope @ onward)
        near, far = (self._at(edge.w - self.point.w + k * length * onward) for k in (4.5, 20))
        return slope(near) < -1e-3 and not slope(far) > 1e-3

    def _ledge(self) -> Finding | None:
        """Where parameters stand in for each other or hardly matter, a bottom may be a ledge."""
        parabola, point = self.parabola, self.point
        flat = parabola.directions[:, np.abs(parabola.curvatures) < 2 * parabola.rounding]
        if np.sum(((self.travel * self.scale**2) @ flat) ** 2) > 1e8 * (self.fall + self.noise):
            return Finding(
                "levels off"
            )  # it has come a long way, down a valley too flat to measure
        live = np.flatnonzero(parabola.has_scale)
        for j in live[np.argsort((self.scale * self.sizes)[live])][:4]:
            moves = np.outer([0.01, 0.03, 0.1, 0.3], [point.w[j], -point.w[j]]).ravel()
            for move in -point.slope[j] / self.scale[j] ** 2, *moves:
                if self._is_lower(trial := self._at(move * (np.arange(len(point.w)) == j)), point):
                    return Finding("falling", trial)
        return None

    def _walk(self, unit: np.ndarray, reach: float) -> Walk:
        """Go on while the loss falls, and up to `reach` while it is level."""
        lowest, last, drops = self.point, 0.0, [math.inf, 0.0]
        for length in LENGTHS:
            if length > reach and not drops[-1]:
                break
            trial = self._at(length * unit)
            if not math.isfinite(trial.loss) and last >= (2 if drops[-1] else 30):
                break  # overflow so far away says nothing about the loss
            if not trial.loss <= lowest.loss + self.noise * self._growth(trial):
                return Walk(lowest, last, length)
            drops.append((lowest.loss - trial.loss) * self._is_lower(trial, lowest))
            lowest, last = trial if drops[-1] else lowest, length
        return Walk(lowest, last, math.inf, drops[-1] > 0.9 * drops[-2] > 0)

    def _edge(self, unit: np.ndarray, walk: Walk) -> Point:
        """By bisection, where the loss first rises along `unit`, or a lower point on the way."""
        near, far, risen = walk.level_until, walk.rises_at, self._at(walk.rises_at * unit)
        for _ in range(40):
            trial = self._at((middle := (near + far) / 2) * unit)
            if self._is_lower(trial, self.point):
                return trial
            if trial.loss <= self.point.loss + 10 * self.noise:
                near = middle
            else:
                far, risen = middle, trial
        return risen

    def _is_lower(self, trial: Point, than: Point) -> bool:
        """A fall within the noise counts only if the slope accounts for it."""
        drop = (than.loss - trial.loss - self.allowance) / self._growth(trial)
        return drop > self.noise or self.rounding < drop < than.slope @ (than.w - trial.w)

    def _growth(self, trial: Point) -> float:
        """How much more rounding there is at `trial`, since its parameters are larger."""
        return max(float(np.linalg.norm(self.scale * trial.w)) / (self.height**0.5 or 1), 1)

    def _at(self, move: np.ndarray) -> Point:
        w = (self.point.w + move).astype(self.point.w.dtype)
        try:
            return self.objective.at(w)
        except Exception:  # the loss may refuse a place that the descent would never have visited
            return Point(w, math.nan, w * math.nan, w * math.nan, math.nan)
