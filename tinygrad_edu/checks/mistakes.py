"""Naming a mistake from the pattern that it leaves between a claimed and a measured gradient."""

import itertools
from dataclasses import replace

import numpy as np

from .comparison import Comparison
from .differences import SHARP
from .point import join

RTOL = 1e-4  # leaves room for float32 data, and for a small constant inside a log
MOST_LINES = 6


def explain_mistake(found: Comparison, rows: list[int]) -> tuple[str, str] | None:
    """The mistake's name and a finding in words, or None. `rows` are the lengths of the data."""
    with np.errstate(invalid="ignore"):
        gaps = abs(found.claimed - found.measured)
        wrong = found.wrong & ~(gaps <= found.error + RTOL * abs(found.measured))
    if found.wrong.any() and not wrong.any():
        # So small a difference is a mistake only if it is in a penalty's pattern, or stands out.
        # To know that, every element must be measured as exactly as it can be.
        found = replace(found, rtol=1e-14)
        odds = 10 if _some_agree(found, found.wrong) else 1000
        wrong = found.wrong & bool(_penalty(found, 1, odds) or _stands_out(found))
    if not wrong.any():
        return None
    name, words = _name(found, wrong, rows)
    return name, f"{words}\n{_table(found, wrong)}"


def _name(found: Comparison, wrong: np.ndarray, rows: list[int]) -> tuple[str, str]:
    claimed, measured = found.claimed, found.measured
    if not np.isfinite(claimed).all():
        return "other", "Your gradient has a NaN or an infinity. Does it divide by 0, or overflow?"
    known, room = np.isfinite(found.error), found.error + RTOL * abs(measured)
    is_slight = (abs(claimed - measured) < SHARP * abs(measured))[wrong].all()
    if not is_slight:
        if ratio := _multiple(claimed[known], measured[known], room[known]):
            return _factor(1 / ratio, rows, "your gradient")
        turned = join([a.T if a.shape == a.shape[::-1] else a for a in found.point.split(claimed)])
        if (abs(turned - measured) <= room)[known].all():
            return "transposed", "Transposed: your gradient's rows should be its columns."
    if words := _penalty(found, 1):
        return "penalty", words
    usual_slips = [-1, 2, 0.5, *rows, *(1 / m for m in rows)]
    for ratio in usual_slips:  # the penalty may be right, and the slip in the rest
        if _penalty(found, ratio):
            return _factor(ratio, rows, "apart from the penalty, your gradient")
    if is_slight and wrong.sum() > 1:
        return "other", "Nearly right. Does the cost add a small constant, as in log(p + 1e-5)?"
    if not _some_agree(found, wrong) and not wrong.sum() == 1 < wrong.size:
        return "other", "Wrong, and not by a sign, a factor or a penalty. Redo the chain rule."
    words = "Only one element is wrong." if wrong.sum() == 1 else "Only some elements are wrong."
    for ratio in usual_slips:
        if (abs(claimed / ratio - measured) <= room)[wrong].all():
            return "elements", f"{words} {_factor(ratio, rows, 'there, your gradient')[1]}"
    if wrong.sum() == 1 and ((claimed - measured) * found.point.x)[wrong][0] > 0:
        return "elements", f"{words} Is it an intercept, penalised by mistake?"
    return "elements", f"{words} Is a term missing?"


def _multiple(column: np.ndarray, target: np.ndarray, room: np.ndarray) -> float:
    """The number that turns `column` into `target`, to within `room`, or 0 if there is none."""
    with np.errstate(all="ignore"):
        surest = np.nan_to_num(abs(column) / room).argmax()
        ratio = target[surest] / column[surest]
        slack = room[surest] / abs(column[surest])  # the ratio is itself a measurement
        fits = abs(ratio * column - target) <= room + slack * abs(column)
    return float(ratio) if fits.all() and abs(ratio) > slack else 0.0


def _factor(ratio: float, rows: list[int], what: str) -> tuple[str, str]:
    """The finding for a gradient that is `ratio` times the right one."""
    if np.isclose(ratio, -1, rtol=SHARP):
        return "sign", (
            f"Wrong sign: {what} points downhill, and a gradient points uphill. Is a subtraction "
            "the wrong way round?"
        )
    is_large = abs(ratio) > 1
    times = abs(ratio) if is_large else 1 / abs(ratio)
    words = f"Wrong factor: {what} is {times:.5g} times too {'large' if is_large else 'small'}"
    if ratio < 0:
        words += ", with the wrong sign"
    if m := next((m for m in rows if np.isclose(times, m, rtol=SHARP)), None):
        question = "is 1/m missing?" if is_large else "does it divide by m once more than the cost?"
        return "factor", f"{words}, and there are {m} rows: {question}"
    if np.isclose(times, 2, rtol=SHARP):
        return "factor", f"{words}. Is a 2 or a 1/2 missing?"
    return "factor", f"{words} here. Check its constants, and that no term is missing or extra."


def _penalty(found: Comparison, ratio: float, odds: float = 3) -> str:
    """A finding, if `claimed / ratio` is off by a multiple of the parameters or of their signs."""
    x, missing = found.point.x, found.measured - found.claimed / ratio
    shapes = [(x, "the parameter"), (np.sign(x), "the parameter's sign")]
    for rtol, (column, name) in itertools.product((found.rtol, 1e-7, 1e-5), shapes):
        room = found.error + rtol * abs(found.measured)
        differs = abs(missing) > room
        # One element fixes the multiple. Each other one fits it by chance only room/missing of the
        # time, so differences near the noise would fit any pattern.
        with np.errstate(all="ignore"):
            if np.sort(abs(missing / room)[differs])[:-1].prod() < odds:
                continue
        if strength := _multiple(column[differs], missing[differs], room[differs]):
            verb, question = "lacks", "Is the penalty's derivative missing, or too small?"
            if strength < 0:
                verb, question = "has an extra", "Is a penalty too large, or on the intercepts too?"
            return (
                f"Wrong penalty: where it differs, your gradient {verb} {abs(strength):.4g} times "
                f"{name}. {question}"
            )
    return ""


def _some_agree(found: Comparison, wrong: np.ndarray) -> bool:
    return (np.isfinite(found.error) & ~wrong & (found.claimed != 0)).any()


def _stands_out(found: Comparison) -> bool:
    """Whether some element is far further off than the usual one, in units of its own error."""
    with np.errstate(all="ignore"):
        gaps = abs(found.claimed - found.measured) / (found.error + 1e-12 * abs(found.measured))
    gaps = np.sort(gaps[~np.isnan(gaps)])
    usual, worst = gaps[(gaps.size - 1) // 2], gaps[-1]
    return worst > 30 * max(usual, 1) ** 2


def _table(found: Comparison, shown: np.ndarray) -> str:
    """The first few of the `shown` elements, with both numbers."""
    elements = np.flatnonzero(shown)
    lines = [["", "yours", "measured"]]
    for i in elements[:MOST_LINES]:
        gap = abs(found.claimed[i] - found.measured[i])
        digits = 12 if 0 < gap < 1e-5 * abs(found.measured[i]) else 6
        numbers = (f"{slopes[i] + 0:.{digits}g}" for slopes in (found.claimed, found.measured))
        lines.append([found.point.place(i), *numbers])
    widths = [max(map(len, column)) for column in zip(*lines)]
    text = [f"  {a:<{widths[0]}}  {b:>{widths[1]}}  {c:>{widths[2]}}" for a, b, c in lines]
    return "\n".join(text + ["  ..."] * (elements.size > MOST_LINES))
