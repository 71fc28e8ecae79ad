"""Running a function eagerly at first, and compiling it once that is safe and will pay.

Work is counted, not timed, so that a run takes the same path, and rounds alike, every time.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ..compiler.backends import flat_function, has_numba
from ..compiler.graph import Graph, trace
from ..compiler.rewrites import REWRITES
from .purity import Reach

# The unit of work is one eager call on tiny data. So many numbers of data cost as much again.
NUMBERS_PER_UNIT = 20_000
NUMPY_PAYS = 64  # tracing takes a few milliseconds
NUMBA_PAYS = 200_000  # importing Numba and compiling take a second or two

Flat = Callable[..., Sequence[Any]]  # from arrays to arrays
Compiled = tuple[Flat, str]  # and the name of the back end that runs it


@functools.lru_cache(maxsize=64)
def shelf(key: Hashable) -> list[Compiled | None]:
    """Room for one compiled function, so that a search over many fits compiles only once."""
    return []


class Stager:
    """Decides how the functions of one loss run. `used` names the best back end so far.

    `identity` is for losses that we know: two with the same identity have the same graph. Any
    other has None, and `code` is checked before it is compiled.
    """

    def __init__(self, backend: str, code: object, identity: Hashable = None) -> None:
        self.backend, self.code, self.identity = backend, code, identity
        # What is compiled for a loss that we know is used again, so it pays at once.
        self.head_start = 0 if identity is None else NUMPY_PAYS
        self.used, self.rewrites = "eager", REWRITES

    def choose(self, work: float) -> str:
        """The back end that suits this much work."""
        if self.backend != "auto":
            return self.backend
        if work < NUMPY_PAYS:
            return "eager"
        return "numba" if work >= NUMBA_PAYS and has_numba() else "numpy"

    def compiled(
        self,
        function: Flat,
        examples: Sequence[Any],
        build: Callable[[Graph], Compiled | None],
        purpose: Hashable,
    ) -> Compiled | None:
        """`build` of the graph of `function`, or None. No two different ones share a `purpose`."""
        place = []
        if self.identity is not None and purpose is not None:
            kinds = [(np.shape(x), np.result_type(x)) for x in examples]
            place = shelf((self.identity, purpose, *kinds))
        if not place and (graph := self._record(function, examples)):
            place.append(build(graph))
        return place[0] if place else None

    def _record(self, function: Flat, examples: Sequence[Any]) -> Graph | None:
        """The graph of `function`, or None if replaying it could give a wrong answer."""
        reach, graph = Reach(self.code), None
        if reach.is_safe:
            # If a fault is not the trace's own, the eager call will raise it.
            with contextlib.suppress(Exception):
                graph = trace(function, examples, self.rewrites)
        if reach.undo_changes() or graph is None:
            self.backend, graph = "eager", None
        return graph


class Staged:
    """A function from arrays to a tuple of arrays, always called with the same shapes."""

    def __init__(self, function: Flat, stager: Stager, numbers: int, work: float = 0) -> None:
        self.function, self.stager, self.backend = function, stager, "eager"
        self.compiled: Flat | None = None
        self.work, self.cost = work, 1 + numbers / NUMBERS_PER_UNIT

    def __call__(self, *arguments: Any, eagerly: Flat | None = None) -> Sequence[Any]:
        """`eagerly` may stand in for the function until that is compiled."""
        self.prepare(*arguments)
        self.work += self.cost
        return (self.compiled or eagerly or self.function)(*arguments)

    def prepare(self, *arguments: Any) -> None:
        """Compile, if that pays by the end of the next call."""
        wanted = self.stager.choose(self.work + self.cost)
        if wanted != self.backend:
            self.backend, self.compiled = wanted, None
            build = lambda graph: flat_function(graph, wanted)
            purpose = self.function.__name__, wanted
            if wanted != "eager":
                if made := self.stager.compiled(self.function, arguments, build, purpose):
                    self.compiled, self.stager.used = made
