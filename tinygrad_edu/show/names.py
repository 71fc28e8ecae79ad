"""How to show a value or a name in a few characters."""

import sys
import unicodedata
from itertools import zip_longest
from typing import Any

import numpy as np

SMALL = 9  # an array with more elements than this is summarised
LARGEST_MATRIX = 25  # unless it can be laid out in rows


def printable(text: str) -> str:
    """`text` on one line: a newline or a control character is spelled as Python spells it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def for_console(text: str) -> str:
    """`text`, with any letter of a user's name that the console lacks spelled by its number."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def width(text: str) -> int:
    """How many columns a line takes in a terminal: an accent none, a Chinese character two."""
    letters = [c for c in text if not unicodedata.combining(c)]
    return len(letters) + sum(unicodedata.east_asian_width(c) in "WF" for c in letters)


def beside(*blocks: str) -> str:
    """Blocks of lines, set side by side."""
    columns = [block.split("\n") for block in blocks]
    widths = [max(map(width, column)) for column in columns]
    padded = lambda line, room: line + " " * (room - width(line))
    rows = zip_longest(*columns, fillvalue="")
    return "\n".join("".join(map(padded, row, widths)).rstrip() for row in rows)


def laid_out(value: Any) -> str:
    """`shown`, but a small matrix has a line for each row."""
    if np.ndim(value) != 2 or not 0 < value.size <= LARGEST_MATRIX or max(value.shape) > SMALL:
        return shown(value)
    cells = [[_number(x) for x in row] for row in np.asarray(value)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "[[" + "]\n [".join(" ".join(map(str.rjust, row, widths)) for row in cells) + "]]"


def shown(value: Any) -> str:
    """A small value in full; of a large one, the shape and the range."""
    value = np.asarray(value)
    if not value.ndim:
        return _number(value[()], 6)
    if not value.size:
        return "[]"
    if value.size <= SMALL:
        return "[" + " ".join(shown(x) if x.ndim else _number(x) for x in value) + "]"
    missing = np.isnan(value)
    known = value[~missing] if missing.any() and not missing.all() else value
    low, high = _number(known.min()), _number(known.max())
    spread = f"all {low}" if low == high else f"{low} to {high}"
    return f"[{'×'.join(map(str, value.shape))} values, {spread}{' or nan' * (known is not value)}]"


def _number(x: Any, digits: int = 4) -> str:
    if x.dtype.kind != "f":
        return str(x)
    whole_digits = len(f"{abs(x):.0f}") if abs(x) < 1e6 else 0  # 12345 reads better than 1.234e+04
    return f"{x + 0:.{max(digits, whole_digits)}g}"  # -0.0 + 0 is 0.0
