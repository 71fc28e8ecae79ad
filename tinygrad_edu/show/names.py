"""How to show a value or a name in a few characters."""

import sys
import unicodedata
from itertools import zip_longest
from typing import Any

import numpy as np

from ..ops.arrays import SMALL, rounded, summary

LARGEST_MATRIX = 25  # elements, of one that is laid out in rows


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
    """`summary`, but a small matrix has a line for each row."""
    if np.ndim(value) != 2 or not 0 < value.size <= LARGEST_MATRIX or max(value.shape) > SMALL:
        return summary(value)
    cells = [[rounded(x) for x in row] for row in np.asarray(value)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "[[" + "]\n [".join(" ".join(map(str.rjust, row, widths)) for row in cells) + "]]"
