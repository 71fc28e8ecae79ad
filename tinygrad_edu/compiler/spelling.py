"""What source code and printed formulas have in common: precedence, brackets, indices and names."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from ..ops.indexing import filled
from .graph import Node

COMPARE, OR, AND, SUM, MATRIX, PRODUCT, SIGN, POWER, ATOM = range(9)
Text = tuple[str, int]  # what is written, and how tightly its outermost operator binds

# By an op's form: how tightly its result binds, and then how tightly each of its inputs must.
# Python puts @ level with *, but a reader is glad of the brackets.
OPERATORS: dict[str, tuple[int, ...]] = {
    **{f"{{0}} {sign} {{1}}": (COMPARE, OR, OR) for sign in ("<", "<=", ">", ">=", "==", "!=")},
    "{0} | {1}": (OR, OR, AND),
    "{0} & {1}": (AND, AND, SUM),
    "{0} + {1}": (SUM, SUM, MATRIX),
    "{0} - {1}": (SUM, SUM, MATRIX),
    "{0} @ {1}": (MATRIX, POWER, POWER),
    "{0} * {1}": (PRODUCT, PRODUCT, SIGN),
    "{0} / {1}": (PRODUCT, PRODUCT, SIGN),
    "-{0}": (SIGN, POWER),
    "~{0}": (SIGN, POWER),
    "{0} ** 2": (POWER, ATOM),
    "{0} ** {1}": (POWER, ATOM, ATOM),
}


class Spelling:
    """Writes expressions from their leaves up. `text` holds each Node that has been written."""

    def __init__(self) -> None:
        self.text: dict[Node, Text] = {}

    def literal(self, x: Any) -> Text:
        """A plain number or a setting."""
        raise NotImplementedError

    def show(self, x: Any, needed: int = COMPARE) -> str:
        """An input of an op, in brackets if it binds less tightly than is `needed`."""
        text, binding = self.text[x] if type(x) is Node else self.literal(x)
        return text if binding >= needed else self.bracket(text)

    def bracket(self, text: str, pair: str = "()") -> str:
        return pair[0] + text + pair[1]

    def listed(self, items: Iterable[Any]) -> str:
        return ", ".join(map(self.show, items))

    def operator(self, form: str, inputs: Sequence[Any], bindings: Sequence[int] = ()) -> Text:
        binding, *needs = bindings or OPERATORS[form]
        return form.format(*map(self.show, inputs, needs)), binding

    def index(self, key: tuple[Any, ...], *arrays: Node) -> str:
        """What stands between the square brackets."""
        return ", ".join(map(self._index_part, filled(key, arrays))) or "()"

    def _index_part(self, part: Any) -> str:
        if not isinstance(part, slice):
            return "..." if part is Ellipsis else self.show(part)
        ends = ["" if end is None else str(end) for end in (part.start, part.stop, part.step)]
        return ":".join(ends if ends[2] else ends[:2])


class Names:
    """Hands out names, so that two different values never share one."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.taken = set(reserved)
        self.numbers: Counter[str] = Counter()

    def claim(self, wish: str | None, stem: str) -> str:
        """`wish` if it is free. Without one, the next of `stem` 1, 2, 3..."""
        name, stem = wish, f"{wish}_" if wish else stem
        while not name or name in self.taken:
            self.numbers[stem] += 1
            name = f"{stem}{self.numbers[stem]}"
        self.taken.add(name)
        return name
