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
LENGTHS = 1e-5, 1e-3, 0.03, 0.25, 0.45, 1, 2, 5, 12, 30, 60, 1e3, 1e4, 1e8, 1e12, 1e16, 1e20


@dataclass(frozen=True)
class Tolerance:
    step: float  # Newton's step, beside each parameter
    gain: float  # what that step would gain, beside the fall so far


class Walk(NamedTuple):
    lowest: Point
    level_until: float  # the last length before the loss rose
    rises_at: float  # infinite if it never did
    has_underflowed: bool  # somewhere it had a slope, but one far below any rounding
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

    def is_near(self, tolerance: Tolerance) -> bool:
        """Whether Newton's step is short beside each parameter, and would gain little."""
        point, parabola = self.point, self.parabola
        if point.slope[~parabola.has_scale].any() or not math.isfinite(self.noise):
            return False
        step, w = self.scale * np.abs(parabola.step), self.scale * np.abs(point.w)
        if np.linalg.norm(step) <= 6 * self.eps * (np.linalg.norm(w) + abs(point.loss) ** 0.5):
            return True
        # A parameter whose best value is zero has no size, so it borrows a little from the others.
        is_short = (step <= tolerance.step * (w + 1e-3 * self.height**0.5)).all()
        return is_short and parabola.gain <= tolerance.gain * self.fall + self.rounding

    def doubt(self, is_near: bool) -> Finding | None:
        """A lower point, or a way in which the loss levels off for ever, or None."""
        found, is_odd = None, not self.parabola.is_plain_bowl
        is_used = bool((self.scale * self.sizes).max() ** 2 > self.noise)
        for direction, reach in self._lines():
            if not 0 < (longest := np.abs(direction / self.sizes).max()) < np.inf:
                continue
            unit = direction / longest
            ahead = self._walk(unit, reach)
            if is_near and not (is_odd or ahead.level_until) and reach < math.inf:
                continue  # it rises at once, and the parabola vouches for the other side
            behind = self._walk(-unit, reach)
            is_used |= min(ahead.rises_at, behind.rises_at) < math.inf
            is_odd = is_odd or reach == math.inf
            if (finding := self._along(unit, ahead, behind, reach)) and finding.lower:
                found = finding
                break
            found = found or finding
        if not found or found.kind == "falling":  # no walk lands exactly on the parabola's bottom
            bottom = self._at(self.parabola.step)
            if self._is_lower(bottom, found.lower if found and found.lower else self.point):
                return Finding("falling", bottom)
        if not (found or is_used):
            return Finding("level")
        return found or (self._ledge() if is_odd else None)

    def _lines(self) -> Iterator[tuple[np.ndarray, float]]:
        """The directions in which the parabola may mislead, and how far to follow each one."""
        parabola, rng = self.parabola, np.random.default_rng(0)
        if not parabola.is_plain_bowl:
            weak = parabola.directions[:, parabola.curvatures < 1e-8 * parabola.largest]
            yield from ((direction, 1e4) for direction in weak.T[:3])
            yield weak @ ((self.travel * parabola.scale**2) @ weak), 1e4
        yield parabola.step, 1e4  # just past the parabola's bottom, a loss such as x³ goes on
        yield self.travel, 1e4

        is_faint = (self.scale * self.sizes) ** 2 <= 1e-10 * self.height + 1e3 * self.noise
        is_faint |= np.abs(parabola.step) > 1e-3 * self.sizes
        faint = np.flatnonzero(is_faint & self.objective.free(self.point))
        idle = faint[~parabola.has_scale[faint]]
        for _ in range(4 * (len(idle) > 1)):  # as in x·y·z at zero, they may matter only together
            together = np.zeros(len(is_faint))
            together[idle] = rng.normal(size=len(idle)) * self.sizes[idle]
            yield together, math.inf
        for j in [*faint[parabola.has_scale[faint]][:300], *idle[:20]]:
            axis = 1.0 * (np.arange(len(is_faint)) == j)
            if not (self.scale[j] and self._is_parabola(axis / self.scale[j])):
                yield axis, math.inf

    def _is_parabola(self, unit: np.ndarray) -> bool:
        """Whether the loss rises on both sides as a parabola does. `unit` may be too short."""
        wanted = 1e4 * (self.noise + self.parabola.gain)
        for move in np.outer([1, -1], (2 * wanted) ** 0.5 * unit):
            rise = (trial := self._at(move)).loss - self.point.loss
            # On any parabola, the slope times the distance from its bottom is twice the rise.
            if not (wanted / 1e3 < rise < 10 * wanted and 1.5 < trial.slope @ move / rise < 3):
                return False
        return True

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
                    has_come = is_endless and self._way_back(-unit) > 1e-3
                    # At a floor of exactly zero, nothing can be left to gain.
                    lower = lower if self._at(1e4 * unit).loss else None
                    return Finding("levels off" if has_come else "plateau", lower)
        if is_idle and ahead.has_underflowed | behind.has_underflowed:
            return Finding("plateau")
        if lower is None:
            return None
        # A parameter with no slope at either end has come along for nothing.
        is_unused = (lower.grad == 0) & (self.point.grad == 0)
        lower = self._at((lower.w - self.point.w) * ~is_unused)
        lower = lower if lower.loss <= ahead.lowest.loss else ahead.lowest
        # From a saddle, the way down leads both ways.
        across = -unit * max(4 * np.abs(self.parabola.step / self.sizes).max(), 1e-3)
        curves_down = not self.parabola.is_bowl and self.parabola.curvatures[0] < -0.01
        is_saddle = curves_down and self._at(across).loss < self.point.loss
        return Finding("saddle" if is_saddle else "falling", lower)

    def _fades(self, edge: Point, onward: np.ndarray, floor: float) -> bool:
        """Whether the loss beyond `edge` is a tail, such as exp's, that never reaches its floor.

        The slope of a power, such as relu(x)² or x⁴, ends or turns soon after the loss seems level.
        """
        if not edge.loss - floor < 1e-3 * self.fall + 1e6 * self.noise:
            return True  # from so far out, the whole of the tail looks like one jump
        slope = lambda point: point.slope @ onward / abs(edge.slope @ onward)
        length = (edge.loss - floor) / abs(edge.slope @ onward)
        near, far = (self._at(edge.w - self.point.w + k * length * onward) for k in (4.5, 20))
        return slope(near) < -1e-3 and not slope(far) > 1e-3

    def _ledge(self) -> Finding | None:
        """Where parameters stand in for each other or hardly matter, a bottom may be a ledge."""
        parabola, point = self.parabola, self.point
        flat = parabola.directions[:, np.abs(parabola.curvatures) < 2 * parabola.rounding]
        in_flat = lambda w: np.sum(((w * self.scale**2) @ flat) ** 2)
        whole = np.sum((point.w * self.scale) ** 2)
        if in_flat(point.w) > (1 - 1e-7) * whole and in_flat(self.travel) > whole / 4:
            # Huge terms cancel, far down a valley too flat to measure. A cone's point looks alike.
            is_cone = is_bottom_of_kink(self.objective, point, self.sizes)
            return None if is_cone else Finding("levels off")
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
        is_faint = False
        for length in sorted([*LENGTHS, max(self._way_back(unit), 0.1)]):
            if length > reach and not drops[-1]:
                break
            trial = self._at(length * unit)
            if not math.isfinite(trial.loss) and last >= (2 if drops[-1] else 30):
                # Overflow so far away says nothing about the loss, unless it is downward.
                is_down = drops[-1] > 0 and self.objective.value(trial.w) == -math.inf
                return Walk(lowest, last, math.inf, is_faint, is_down)
            if not trial.loss <= lowest.loss + self.noise * self._growth(trial):
                return Walk(lowest, last, length, is_faint)
            is_faint |= 0 < abs(trial.slope @ unit) < 1e-60 * self.height
            drops.append((lowest.loss - trial.loss) * self._is_lower(trial, lowest))
            lowest, last = trial if drops[-1] else lowest, length
        return Walk(lowest, last, math.inf, is_faint, drops[-1] > 0.9 * drops[-2] > 0)

    def _way_back(self, unit: np.ndarray) -> float:
        """The length along `unit` that comes nearest to the start."""
        way = unit / self.sizes
        return float(-(self.travel / self.sizes) @ way / (way @ way))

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
        # The loss may refuse a place that the descent would never have visited.
        return self.objective.at((self.point.w + move).astype(self.point.w.dtype), Exception)
