"""A fair race: results checked first, then turns in rotation, and each contestant's best time."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tinygrad_edu.training.staging import shelf

ROUNDS = 5
FEWEST_ROUNDS = 3
RACE_SECONDS = 5.0  # past this, a race stops as soon as it has had its fewest rounds
TURN_SECONDS = 0.03
SAMPLE_SECONDS = 0.002  # quick calls are timed in runs this long, so the clock's cost vanishes

DEFAULT_THREADS = (None,)
EITHER_THREADS = (1, 2)


@dataclass(eq=False)
class Entry:
    """One contestant. `call` does the work, and returns what is checked.

    compiles: its first call is slow for a reason that the table should show.
    threads: the limits on BLAS and OpenMP threads to try. The best one counts.
    """

    name: str
    call: Callable[[], Any]
    threads: tuple[int | None, ...] = DEFAULT_THREADS
    compiles: bool = False
    setup_seconds: float = 0.0
    first_seconds: float = math.nan
    seconds: float = math.inf
    result: Any = None

    @property
    def compile_seconds(self) -> float:
        return self.setup_seconds + max(self.first_seconds - self.seconds, 0)


Check = Callable[[list[Entry], list[Entry]], None]


def peer(name: str, call: Callable[[], Any]) -> Entry:
    return Entry(name, call, EITHER_THREADS)


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def race(ours: list[Entry], peers: list[Entry], check: Check) -> None:
    """Fill in the times of every entry, unless `check` raises."""
    for entry in ours + peers:
        if entry.compiles:
            _forget_kernels()
        with threads_held_to(entry.threads[0]):
            entry.result, entry.first_seconds = timed(entry.call)
    check(ours, peers)

    start = time.perf_counter()
    for done in range(1, ROUNDS + 1):
        for entry in ours + peers:
            times = {}
            for threads in entry.threads:
                with threads_held_to(threads):
                    _wait_for_quiet()
                    times[threads] = _turn(entry)
            entry.seconds = min(entry.seconds, *times.values())
            # A setting that loses by far, and by whole seconds, is not worth waiting for again.
            hopeless = 3 * min(times.values()) + 1
            entry.threads = tuple(threads for threads in times if times[threads] < hopeless)
        if done >= FEWEST_ROUNDS and time.perf_counter() - start > RACE_SECONDS:
            break
    check(ours, peers)  # a call that is right only the first time must not pass


def equal(tolerance: float = 1e-9) -> Check:
    """A check that every result matches the first peer's, relative to each array's largest."""

    def check(ours: list[Entry], peers: list[Entry]) -> None:
        for entry in ours + peers:
            for found, wanted in zip(_arrays(entry), _arrays(peers[0]), strict=True):
                message = f"{entry.name} differs from {peers[0].name}"
                room = tolerance * np.abs(wanted).max()
                np.testing.assert_allclose(found, wanted, 0, room, False, message, strict=True)

    return check


def as_low(loss: Callable[[Any], float], relative: float = 0.0, absolute: float = 0.0) -> Check:
    """A check that every result's loss is close to the lowest, for work whose paths differ."""

    def check(ours: list[Entry], peers: list[Entry]) -> None:
        losses = {entry.name: float(loss(entry.result)) for entry in ours + peers}
        limit = min(losses.values()) * (1 + relative) + absolute
        if not all(value <= limit for value in losses.values()):
            raise AssertionError(f"a loss is above {limit}: {losses}")

    return check


@contextlib.contextmanager
def threads_held_to(count: int | None) -> Iterator[None]:
    with contextlib.ExitStack() as restore:
        if count is not None:
            if torch := sys.modules.get("torch"):  # threadpoolctl cannot see its built-in BLAS
                restore.callback(torch.set_num_threads, torch.get_num_threads())
            restore.enter_context(threadpool_limits(count))
            if torch:
                torch.set_num_threads(count)
        yield


def _turn(entry: Entry) -> float:
    call, best, repeats = entry.call, math.inf, 1
    end = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < end:
        for _ in range(repeats):
            result = call()
        best = min(best, (time.perf_counter() - start) / repeats)
        repeats = math.ceil(SAMPLE_SECONDS / best)
    entry.result = result
    return best


def _wait_for_quiet() -> None:
    """Thread pools spin for a while after their work, which would slow the next contestant."""
    for _ in range(40):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def _forget_kernels() -> None:
    """Entries may share compiled code, and each should be seen to pay for it.

    An earlier entry may then compile again in its first turn, which its later turns make good.
    """
    shelf.cache_clear()
    if kernels := sys.modules.get("tinygrad_edu.compiler.fused.kernels"):
        kernels.compile_source.cache_clear()


def _arrays(entry: Entry) -> list[np.ndarray]:
    parts = entry.result if isinstance(entry.result, tuple | list) else [entry.result]
    return [np.asarray(part) for part in parts]
