"""What to call each value, and how to show it on one short line."""

from collections import Counter
from typing import Any

import numpy as np

SMALL = 9  # an array with more elements than this is summarised


class Names:
    """Hands out names, so that two different values never share one."""

    def __init__(self) -> None:
        self.taken: set[str] = set()
        self.numbers: Counter[str] = Counter()

    def claim(self, wish: Any, stem: str) -> str:
        """`wish` if it is free. Without one, the next of `stem` 1, 2, 3..."""
        name = "" if wish is None else printable(str(wish))
        stem = f"{name}_" if name else stem
        while not name or name in self.taken:
            self.numbers[stem] += 1
            name = f"{stem}{self.numbers[stem]}"
        self.taken.add(name)
        return name


def printable(text: str) -> str:
    """`text` on one line: a newline or a control character is spelled as Python spells it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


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
