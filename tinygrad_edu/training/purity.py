"""Whether a function can be replaced by a recording of one call.

A recording would freeze a random draw, a counter or a clock. So a function qualifies only if all
that it can reach is of a kind known to be safe, and a call leaves all of that as it was. Anything
unknown runs eagerly, which costs only speed.
"""

import builtins
import copy
import dis
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from ..ops.arrays import DotArray, same_bits
from ..tensor.tensor import Tensor

MOST_OBJECTS = 2_000  # with more to read than this, assume the worst
CONSTANTS = {bool, int, float, str, bytes, range, slice, *map(type, [None, ..., np.r_, np.c_])}
CONTAINERS = list, tuple, set, frozenset, dict
MATHEMATICS = "math", "operator", "itertools", "numpy", "numpy.linalg", "scipy.special"
BUILTINS = """abs all any bool dict divmod enumerate filter float int isinstance len list map max
    min pow range reversed round set slice sorted str sum super tuple zip""".split()
# What in those modules, and in ours, touches a file, the clock or a random generator.
UNSAFE = """load loadtxt genfromtxt fromfile fromregex memmap save savez savetxt tofile dump
    seterr datetime64 attrgetter methodcaller train_test_split explain draw minimize fit
    partial_fit backward""".split()
OUTER_WRITES = "STORE_ATTR", "DELETE_ATTR", "STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME"
# Special methods that using a finished object in a formula does not call.
UNCALLED = {f"__{x}__" for x in "init post_init new repr eq hash setattr delattr replace".split()}


class Reach:
    """All that some functions can reach, with a copy of whatever in it can change."""

    def __init__(self, *functions: object) -> None:
        reached, size = {id(x): x for x in functions}, None
        self.names: set[str] = set()
        self.is_safe = True
        # New code names new attributes, which may hold more code.
        while self.is_safe and size != (len(reached), len(self.names)):
            size = len(reached), len(self.names)
            for x in list(reached.values()):
                reached |= {id(held): held for held in self._held_by(x)}
            # A special name, such as __dict__, is a way round all of this.
            is_plain = not any(name in UNSAFE or name.startswith("__") for name in self.names)
            self.is_safe &= is_plain and len(reached) <= MOST_OBJECTS
        self.copies = [(x, _copy(x)) for x in reached.values() if self.is_safe and _can_change(x)]

    def undo_changes(self) -> bool:
        """Put back whatever has changed, and say whether anything had."""
        changed: list[Any] = [(x, old) for x, old in self.copies if not _is_same(x, old)]
        for x, old in changed:
            if isinstance(x, Tensor):
                x.data = old
            elif isinstance(x, dict | set):
                x.clear()
                x.update(old)
            else:
                x[... if isinstance(x, np.ndarray) else slice(None)] = old
        return bool(changed)

    def _held_by(self, x: Any) -> Iterable[object]:
        """What `x` gives access to. Of its attributes, only those that some code has named."""
        kind = type(x)
        if kind in CONSTANTS or isinstance(x, np.number | np.bool_ | np.dtype | Tensor):
            return []
        if kind in (np.ndarray, np.memmap, DotArray) and x.dtype != object:
            return []
        if kind in CONTAINERS or (isinstance(x, tuple) and hasattr(x, "_fields")):
            items = [*x, *x.values()] if kind is dict else [*x]
            items += [
                f for name, f in vars(kind).items() if name in self.names and inspect.isfunction(f)
            ]
            return [item for item in items if type(item) not in (int, float, np.float64)]
        if inspect.ismethod(x):
            return [x.__self__, x.__func__]
        if kind is functools.partial:
            return [x.func, *x.args, *x.keywords.values()]
        if kind in (property, staticmethod, classmethod):
            return [x.fget if kind is property else x.__func__]
        if inspect.ismodule(x):  # NumPy loads `random` only when it is asked for
            names = [name for name in (*self.names, "__wrapped__") if name in vars(x)]
            return [
                getattr(x, name, None) for name in names + ["random"] * ("random" in self.names)
            ]
        if is_ours(kind) and hasattr(x, "__wrapped__"):  # from `tinygrad_edu.numpy`
            return [x.__wrapped__]
        if _is_mathematics(x):
            return []
        if inspect.isfunction(x):
            return self._held_by_function(x)
        if inspect.isclass(x):
            return self._held_by_class(x, uncalled=set())
        self.is_safe &= kind is SimpleNamespace or bool(kind.__flags__ & 512)  # made by `class`
        own = getattr(x, "__dict__", {})
        held = [own[name] for name in self.names if name in own]
        if any(is_ours(parent) for parent in kind.__mro__):  # its code goes unread
            held += [part for part in own.values() if callable(part) or type(part) is tuple]
        slots = [name for name in getattr(kind, "__slots__", ()) if name in self.names]
        held += [getattr(x, name, None) for name in slots]
        return held if kind is SimpleNamespace else [*held, *self._held_by_class(kind, UNCALLED)]

    def _held_by_class(self, kind: type, uncalled: set[str]) -> Iterator[object]:
        ours = [parent for parent in kind.__mro__ if is_ours(parent)]
        for parent in set(kind.__mro__) - {object, *ours}:
            for name, held in vars(parent).items():
                # Python calls special methods without naming them, and we call our own overridden.
                is_implied = name.startswith("__") or any(hasattr(base, name) for base in ours)
                is_used = name in self.names or (is_implied and callable(held))
                if is_used and name not in uncalled and not inspect.ismemberdescriptor(held):
                    yield held

    def _held_by_function(self, f: FunctionType) -> Iterable[object]:
        cells = zip(f.__code__.co_freevars, f.__closure__ or ())
        held = [c.cell_contents for name, c in cells if name != "__class__" and c != type(c)()]
        if is_ours(f):
            self.is_safe &= f.__name__ not in UNSAFE
            # `tg.stable(f)` and its kin pass the question on to `f`.
            return [part for part in held if callable(part) or type(part) in CONTAINERS]
        names, has_outer_writes = _read(f.__code__, f.__code__.co_freevars)
        self.names |= names
        self.is_safe &= not has_outer_writes
        held += [f.__globals__.get(name, vars(builtins).get(name)) for name in names]
        return [
            *held,
            *(f.__defaults__ or ()),
            *(f.__kwdefaults__ or {}).values(),
            *vars(f).values(),
        ]


def is_ours(x: Any) -> bool:
    """Of a class or a function. A wrapper's `__module__` is that of the function that it wraps."""
    module = x.__globals__.get("__name__") if inspect.isfunction(x) else x.__module__
    return str(module).partition(".")[0] == __name__.partition(".")[0]


def _is_mathematics(x: object) -> bool:
    name = getattr(x, "__name__", "") if callable(x) else ""
    if getattr(builtins, name, None) is x:
        return name in BUILTINS or (inspect.isclass(x) and issubclass(x, Exception))
    modules = [vars(sys.modules[module]) for module in MATHEMATICS if module in sys.modules]
    return name not in UNSAFE and (x is functools.reduce or any(m.get(name) is x for m in modules))


@functools.lru_cache(maxsize=256)
def _read(code: CodeType, outer: tuple[str, ...]) -> tuple[frozenset[str], bool]:
    """The names in `code`, and whether it assigns to an attribute or to an `outer` variable."""
    inner = [_read(part, outer) for part in code.co_consts if isinstance(part, CodeType)]
    writes = any(
        step.opname in OUTER_WRITES or (step.opname == "STORE_DEREF" and step.argval in outer)
        for step in dis.get_instructions(code)
    )
    names = frozenset(code.co_names).union(*[names for names, _ in inner])
    return names, writes or any(also for _, also in inner)


def _can_change(x: object) -> bool:
    return (
        x.flags.writeable
        if isinstance(x, np.ndarray)
        else isinstance(x, list | dict | set | Tensor)
    )


def _copy(x: Any) -> Any:
    return x.numpy() if isinstance(x, Tensor) else copy.copy(x)


def _is_same(x: Any, old: Any) -> bool:
    if isinstance(x, np.ndarray | Tensor):
        return same_bits(x.numpy() if isinstance(x, Tensor) else x, old)
    contents = lambda x: [*map(id, [*x, *x.values()] if isinstance(x, dict) else x)]
    return contents(x) == contents(old)
