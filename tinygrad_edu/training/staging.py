"""Running a function eagerly at first, and compiling it once that is safe and will pay.

Work is counted, not timed, so that a run takes the same path, and rounds alike, every time.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ..compiler.backends import flat_function, has_numba
from ..compiler.graph import Graph, trace
from ..compiler.rewrites import REWRITES
from .randomness import Dice

# The unit of work is one eager call on tiny data. So many numbers of data cost as much again.
NUMBERS_PER_UNIT = 20_000
NUMPY_PAYS = 64  # tracing takes a few milliseconds
NUMBA_PAYS = 200_000  # importing Numba and compiling take a second or two


class Stager:
    """Decides how the functions of one loss run. `used` names the best back end so far."""

    def __init__(self, backend: str, loss: Callable[..., Any], trusted: bool) -> None:
        self.backend = backend
        self.loss = loss
        self.trusted = trusted  # one of our own losses, known to depend on its arguments alone
        self.used = "eager"

    def choose(self, work: float) -> str:
        """The back end that suits this much work."""
        if self.backend != "auto":
            return self.backend
        if work < NUMPY_PAYS:
            return "eager"
        return "numba" if work >= NUMBA_PAYS and has_numba() else "numpy"

    def record(self, function: Callable[..., Any], examples: Sequence[Any]) -> Graph | None:
        """The graph of `function`, or None if replaying it could give a wrong answer."""
        dice = None if self.trusted else Dice(self.loss)
        try:
            graph = trace(function, examples, REWRITES)
            if dice is None:
                return graph
            if not dice.were_rolled() and graph.matches(trace(function, examples, REWRITES)):
                self.trusted = True
                return graph
        except Exception:  # if the fault is not the trace's own, the eager call will raise it
            pass
        if dice is not None:
            dice.put_back()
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
            graph = None if wanted == "eager" else self.stager.record(self.function, arguments)
            if graph is None:
                self.run = self.function
            else:
                self.run, self.stager.used = flat_function(graph, wanted)
        return self.run(*arguments)
