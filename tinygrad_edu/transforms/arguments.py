"""The arguments that are not differentiated, passed on so that `X.dot(w)` works on their arrays."""

import operator
from typing import Any

from ..ops.arrays import PLAIN, with_dot


class StandIns:
    """An array's stand-in shares its memory. A list or dict that holds arrays has to be copied."""

    def __init__(self) -> None:
        self.originals: dict[int, Any] = {}
        self.copies: list[tuple[Any, Any]] = []  # each with its contents as they were

    def of(self, argument: Any) -> Any:
        kind = type(argument)
        if kind not in (tuple, list, dict):
            stand_in = with_dot(argument)
        else:
            items = _items(argument)
            new = items if PLAIN.issuperset(map(type, items)) else [*map(self.of, items)]
            if _same(items, new):
                return argument
            stand_in = dict(zip(argument, new)) if kind is dict else kind(new)
            self.copies.append((stand_in, new))
        self.originals[id(stand_in)] = argument
        return stand_in

    def write_back(self) -> None:
        """The function may have kept a cache or a history in one of the copies."""
        for copy, before in self.copies:
            if not _same(_items(copy), before):
                argument = self.originals[id(copy)]
                items = [self.originals.get(id(item), item) for item in _items(copy)]
                argument.clear()
                if type(copy) is dict:
                    argument.update(zip(copy, items))
                else:
                    argument.extend(items)


def _items(container: Any) -> list[Any]:
    return list(container.values() if type(container) is dict else container)


def _same(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))
