"""Telling, before a function is traced, whether it might give another answer the next time.

A recording would freeze a random draw, a counter or a clock, and two recordings can agree by
chance. So we read the function, and all that it can reach, for signs of them. A false alarm only
costs speed: the function then runs eagerly.
"""

import builtins
import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

import numpy as np

from ..ops.kinds import Op

MOST_OBJECTS = 2_000  # with more to read than this, assume the worst
PURE_PACKAGES = {"tinygrad_edu", "numpy", "math", "builtins", "operator", "_operator", "itertools"}
IMPURE_BUILTINS = (next, print, input, open, setattr, globals, eval, exec)
WRITES = {
    "STORE_ATTR",
    "STORE_SUBSCR",
    "STORE_SLICE",
    "STORE_GLOBAL",
    "DELETE_SUBSCR",
    "IMPORT_NAME",
}
MUTATORS = {"append", "extend", "insert", "pop", "popleft", "update", "setdefault", "add", "clear"}
MUTATORS |= {"remove", "reverse", "rotate", "sort", "fill", "put"}


def is_pure(*functions: Any) -> bool:
    """Whether these functions seem to depend on their arguments alone, and to change nothing."""
    reached = {id(x): x for x in functions}
    names, size = {"__call__"}, None
    while size != (len(reached), len(names)):  # new code names new attributes, which hold more code
        size = len(reached), len(names)
        for x in list(reached.values()):
            if len(reached) > MOST_OBJECTS or _is_changeable(x, names):
                return False
            if inspect.isfunction(x) and not _is_from_pure_package(x):
                if _writes(x.__code__, x.__code__.co_freevars):
                    return False
                names |= _names(x.__code__)
            reached |= {id(held): held for held in _held_by(x, names)}
    return True


def _package(x: Any) -> str:
    if inspect.ismodule(x):
        return x.__name__
    if inspect.isfunction(x):  # a wrapper's `__module__` is that of the function that it wraps
        return x.__globals__.get("__name__", "")
    return (
        getattr(x if inspect.isroutine(x) or inspect.isclass(x) else type(x), "__module__", "")
        or ""
    )


def _is_from_pure_package(x: Any) -> bool:
    return _package(x).split(".")[0] in PURE_PACKAGES


def _is_changeable(x: Any, names: set[str]) -> bool:
    """A source of random numbers, an iterator, a container in use as a log, or foreign C code."""
    if _package(x).startswith(("numpy.random", "random", "_random", "datetime")):
        return True
    if isinstance(x, Iterator) or any(x is function for function in IMPURE_BUILTINS):
        return True
    if inspect.isbuiltin(x):
        owner = x.__self__
        is_method = owner is not None and not inspect.ismodule(owner)
        return x.__name__ in MUTATORS if is_method else not _is_from_pure_package(x)
    is_data = not (inspect.ismodule(x) or inspect.isclass(x) or inspect.isfunction(x))
    return is_data and any(hasattr(type(x), name) for name in names & MUTATORS)


@functools.lru_cache(maxsize=256)
def _writes(code: CodeType, outer: tuple[str, ...]) -> bool:
    """Whether `code` assigns to anything but its own variables. It closes over `outer`."""
    for step in dis.get_instructions(code):
        if step.opname in WRITES or (step.opname == "STORE_DEREF" and step.argval in outer):
            return True
    return any(_writes(inner, outer) for inner in code.co_consts if isinstance(inner, CodeType))


def _names(code: CodeType) -> set[str]:
    inner = [_names(part) for part in code.co_consts if isinstance(part, CodeType)]
    return set(code.co_names).union(*inner)


def _held_by(x: Any, names: set[str]) -> list[Any]:
    """What `x` gives access to. Of its attributes, only those that some code has named."""
    if inspect.isfunction(x):
        cells = [cell.cell_contents for cell in x.__closure__ or () if cell != type(cell)()]
        if _is_from_pure_package(x):  # `tg.stable(f)` and its kin pass the question on to `f`
            return [held for held in cells if callable(held)]
        named = [x.__globals__.get(name, vars(builtins).get(name)) for name in _names(x.__code__)]
        return [*cells, *named, *(x.__defaults__ or ()), *(x.__kwdefaults__ or {}).values()]
    if inspect.ismethod(x) or inspect.isbuiltin(x):
        return [x.__self__, getattr(x, "__func__", None)]
    if isinstance(x, functools.partial):
        return [x.func, *x.args, *x.keywords.values()]
    if isinstance(x, property | staticmethod | classmethod):
        return [x.fget if isinstance(x, property) else x.__func__]
    if isinstance(x, list | tuple | dict):
        items = x.values() if isinstance(x, dict) else x
        return [item for item in items if type(item) not in (int, float, str, np.float64)]
    if isinstance(x, Op):
        return [x.forward]
    if x is np:
        return [np.random] if "random" in names else []
    if _is_from_pure_package(x):
        return []
    found = {name: inspect.getattr_static(x, name, None) for name in names}
    is_slot = lambda held: inspect.ismemberdescriptor(held) and not inspect.isclass(x)
    return [getattr(x, name, None) if is_slot(held) else held for name, held in found.items()]
