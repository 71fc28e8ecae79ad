"""Naming a mistake from the pattern that it leaves between a claimed and a measured gradient."""

import numpy as np

from .comparison import Comparison

RTOL = 1e-5  # leaves room for float32 data, and for a small constant inside a log
MOST_LINES = 6


def explain_mistake(found: Comparison, rows: list[int]) -> tuple[str, str] | None:
    """The mistake's name and a finding in words, or None. `rows` are the lengths of the data."""
    wrong = found.wrong(RTOL)
    if wrong.any():
        name, words = _name(found, wrong, rows)
    else:
        # So small a difference is a mistake only if it is in a penalty's pattern, or stands alone.
        wrong = found.wrong(found.rtol)
        if not (_penalty(found, 1) or _stands_alone(found, wrong)):
            return None
        name, words = _name(found, wrong, rows)
    return name, f"{words}\n{table(found, wrong)}"


def _name(found: Comparison, wrong: np.ndarray, rows: list[int]) -> tuple[str, str]:
    if not np.isfinite(found.claimed).all():
        return "other", "Your gradient has a NaN or an infinity. Does it divide by 0, or overflow?"
    known = np.isfinite(found.error)
    claimed, measured = found.claimed[known], found.measured[known]
    room = found.error[known] + RTOL * abs(measured)
    if found.wrong(RTOL).any():
        if ratio := _multiple(claimed, measured, room):
            return _factor(1 / ratio, rows, "your gradient")
        arrays = found.point.split(found.claimed)
        turned = [a.T if a.shape == a.shape[::-1] else a for a in arrays]
        if (abs(np.concatenate(turned, axis=None)[known] - measured) <= room).all():
            return "transposed", "Transposed: your gradient's rows should be its columns."
    if words := _penalty(found, 1):
        return "penalty", words
    # The penalty may be right, and the mistake in the rest.
    for ratio in (-1, 2, 0.5, *rows, *(1 / m for m in rows if m)):
        if ratio and wrong.sum() > 2 and _penalty(found, ratio):
            return _factor(ratio, rows, "apart from the penalty, your gradient")
    if (known & ~wrong & (found.claimed != 0)).any() or wrong.sum() == 1 < wrong.size:
        words = "Only some elements are wrong."
        if wrong.sum() == 1 and (wrong[0] or wrong[-1]):
            words = "Only one element is wrong. If it is the intercept, is it penalised by mistake?"
        return "elements", words
    return "other", (
        "Wrong, and not just by a sign, a factor or a penalty. Go through the chain rule again, "
        "one step at a time."
    )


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
    if np.isclose(ratio, -1, rtol=1e-4):
        return "sign", (
            f"Wrong sign: {what} points downhill, and a gradient points uphill. Is a subtraction "
            "the wrong way round?"
        )
    is_large = abs(ratio) > 1
    times = abs(ratio) if is_large else 1 / abs(ratio)
    words = f"Wrong factor: {what} is {times:.5g} times too {'large' if is_large else 'small'}"
    if ratio < 0:
        words += ", with the wrong sign"
    if m := next((m for m in rows if np.isclose(times, m, rtol=1e-4)), None):
        question = "is 1/m missing?" if is_large else "does it divide by m once more than the cost?"
        return "factor", f"{words}, and there are {m} rows: {question}"
    if np.isclose(times, 2, rtol=1e-4):
        return (
            "factor",
            f"{words}. A square brings down a 2: does the cost have a 1/2 to cancel it?",
        )
    return "factor", f"{words}. Compare its constants with those of the cost."


def _penalty(found: Comparison, ratio: float) -> str:
    """A finding, if `claimed / ratio` is off by a multiple of the parameters or of their signs."""
    x, missing = found.point.x, found.measured - found.claimed / ratio
    room = found.error + found.rtol * abs(found.measured)
    differs = abs(missing) > room
    if differs.sum() < 2:
        return ""
    for column, name in [(x, "the parameter"), (np.sign(x), "the parameter's sign")]:
        if strength := _multiple(column[differs], missing[differs], room[differs]):
            if not (abs(missing) > 10 * room).any():
                return ""  # differences this near the noise fit any pattern
            verb, question = "lacks", "Is the penalty's derivative missing, or too small?"
            if strength < 0:
                verb, question = "has an extra", "Is a penalty too large, or on the intercepts too?"
            return (
                f"Wrong penalty: where it differs, your gradient {verb} {abs(strength):.4g} times "
                f"{name}. {question}"
            )
    return ""


def _stands_alone(found: Comparison, wrong: np.ndarray) -> bool:
    """Whether one element is a hundred times further off than any other."""
    with np.errstate(all="ignore"):
        gaps = abs(found.claimed / found.measured - 1)
    others = np.nan_to_num(gaps[~wrong]).max(initial=found.rtol)
    return wrong.sum() == 1 < wrong.size and gaps[wrong][0] > 100 * others


def table(found: Comparison, shown: np.ndarray) -> str:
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
