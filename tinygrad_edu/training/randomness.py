"""Noticing that a loss draws random numbers, even when two draws happen to agree."""

import functools
import inspect
import random
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np


class Dice:
    """The global random generators, and those within a few references of a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.generators: list[Any] = [random, np.random]
        reached, seen = [function], set()
        for _ in range(4):
            reached = [x for holder in reached for x in _held_by(holder) if id(x) not in seen]
            seen |= set(map(id, reached))
            kinds = np.random.Generator | np.random.RandomState | random.Random
            self.generators += [x for x in reached if isinstance(x, kinds)]
        self.states = [_state(x) for x in self.generators]

    def were_rolled(self) -> bool:
        return any(_bytes(_state(x)) != _bytes(old) for x, old in zip(self.generators, self.states))

    def put_back(self) -> None:
        """Undo the draws, so that a seeded loss gives what it would have given without a trace."""
        for x, state in zip(self.generators, self.states):
            if isinstance(x, np.random.Generator):
                x.bit_generator.state = state
            elif hasattr(x, "set_state"):
                x.set_state(state)
            else:
                x.setstate(state)


def _state(x: Any) -> Any:
    if isinstance(x, np.random.Generator):
        return x.bit_generator.state
    return x.get_state(legacy=False) if hasattr(x, "get_state") else x.getstate()


def _bytes(state: Any) -> bytes:
    import pickle  # states hold arrays, which == cannot compare

    return pickle.dumps(state)


def _held_by(x: Any) -> list[Any]:
    if inspect.isfunction(x):
        cells = [cell.cell_contents for cell in x.__closure__ or () if cell != type(cell)()]
        named = [x.__globals__.get(name) for name in x.__code__.co_names]
        return [*cells, *named, *(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
    if inspect.ismethod(x) or inspect.isbuiltin(x):
        return [x.__self__, getattr(x, "__func__", None)]
    if isinstance(x, functools.partial):
        return [x.func, *x.args, *x.keywords.values()]
    if isinstance(x, list | tuple | dict):
        return list(islice(x.values() if isinstance(x, dict) else x, 100))
    if inspect.ismodule(x) or inspect.isclass(x):
        return []
    return list(getattr(x, "__dict__", {}).values())
