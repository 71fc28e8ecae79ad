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
from .purity import is_pure

# The unit of work is one eager call on tiny data. So many numbers of data cost as much again.
NUMBERS_PER_UNIT = 20_000
NUMPY_PAYS = 64  # tracing takes a few milliseconds
NUMBA_PAYS = 200_000  # importing Numba and compiling take a second or two


@functools.lru_cache(maxsize=64)
def shelf(key: Hashable) -> list[Any]:
    """Room for one compiled function, so that a search over many fits compiles only once."""
    return []


class Stager:
    """Decides how the functions of one loss run. `used` names the best back end so far.

    `identity` is for our own losses, which depend on their arguments alone: two with the same
    identity have the same graph. A user's loss has None, and is checked before it is compiled.
    """

    def __init__(self, backend: str, loss: Callable[..., Any], identity: Hashable = None) -> None:
        self.backend = backend
        self.loss = loss
        self.identity = identity
        self.is_checked = False  # whether two traces have agreed
        # Batches have the same shape from fit to fit, so what is compiled for them is used again.
        self.head_start = 0 if identity is None else NUMPY_PAYS
        self.used = "eager"

    def choose(self, work: float) -> str:
        """The back end that suits this much work."""
        if self.backend != "auto":
            return self.backend
        if work < NUMPY_PAYS:
            return "eager"
        return "numba" if work >= NUMBA_PAYS and has_numba() else "numpy"

    def compiled(
        self,
        function: Callable[..., Any],
        examples: Sequence[Any],
        build: Callable[[Graph], Any],
        purpose: Hashable,
    ) -> Any:
        """`build` of the graph of `function`, or None. No two different ones share a `purpose`."""
        place = []
        if self.identity is not None and purpose is not None:
            kinds = [(np.shape(x), np.result_type(x)) for x in examples]
            place = shelf((self.identity, purpose, *kinds))
        if not place and (graph := self._record(function, examples)):
            place.append(build(graph))
        return place[0] if place else None

    def _record(self, function: Callable[..., Any], examples: Sequence[Any]) -> Graph | None:
        """The graph of `function`, or None if replaying it could give a wrong answer."""
        is_ours = self.identity is not None
        if is_ours or is_pure(self.loss):
            # If a fault is not the trace's own, the eager call will raise it.
            with contextlib.suppress(Exception):
                graph = trace(function, examples, REWRITES)
                if is_ours or self.is_checked or graph.matches(trace(function, examples, REWRITES)):
                    self.is_checked = True
                    return graph
        self.backend = "eager"
        return None


class Staged:
    """A function from arrays to a tuple of arrays, always called with the same shapes."""

    def __init__(self, function: Callable[..., Any], stager: Stager, numbers: int) -> None:
        self.function = self.run = function
        self.stager = stager
        self.backend = "eager"
        self.work, self.cost = 0.0, 1 + numbers / NUMBERS_PER_UNIT

    def __call__(self, *arguments: Any) -> Any:
        self.work += self.cost
        wanted = self.stager.choose(self.work)
        if wanted != self.backend:
            self.backend = wanted
            self.run, build = self.function, lambda graph: flat_function(graph, wanted)
            purpose = self.function.__name__, wanted
            if wanted != "eager":
                if made := self.stager.compiled(self.function, arguments, build, purpose):
                    self.run, self.stager.used = made
        return self.run(*arguments)
