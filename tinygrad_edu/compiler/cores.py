"""Sharing work among the processor's cores, without competing with BLAS for them."""

import contextvars
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


class Workers:
    """The threads of one process."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(cores(), "tinygrad_edu")
        self.turn = threading.Lock()  # each caller keeps every core busy, so callers take turns
        # The limit on BLAS is global. The first to want it sets it, and the last lifts it.
        self.limit, self.wanting, self.counting = ExitStack(), 0, threading.Lock()


def in_parallel(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """`function` on every task, in order, using all cores. This thread is one of the workers."""
    results: list[Any] = [None] * len(tasks)
    numbers = iter(range(len(tasks)))
    stopped = False

    def work() -> None:
        nonlocal stopped
        try:
            while not stopped and (number := next(numbers, None)) is not None:
                results[number] = function(tasks[number])
        except BaseException:
            stopped = True  # after an error or Ctrl-C, the others stop too
            raise

    workers, helpers = _workers(os.getpid()), []
    with workers.turn, one_blas_thread():
        try:
            for _ in range(min(cores(), len(tasks)) - 1):
                # The copied context carries NumPy's error settings into each thread.
                with suppress(RuntimeError):  # once the main thread has ended, the pool takes none
                    helpers.append(workers.pool.submit(contextvars.copy_context().run, work))
            work()
        finally:
            stopped = True
            started = [helper for helper in helpers if not helper.cancel()]
            wait(started)  # nothing may still be reading the data once the caller has it back
    for helper in started:
        helper.result()
    return results


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _workers(process: int) -> Workers:
    """Each process has its own, since threads do not survive a fork."""
    return Workers()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS from starting threads of its own on top of ours, if threadpoolctl is installed."""
    workers = _workers(os.getpid())
    with workers.counting:
        if not workers.wanting and _blas() is not None:
            workers.limit.enter_context(_blas().limit(limits=1))
        workers.wanting += 1
    try:
        yield
    finally:
        with workers.counting:
            workers.wanting -= 1
            if not workers.wanting:
                workers.limit.close()


@functools.cache
def _blas() -> Any:
    if importlib.util.find_spec("threadpoolctl") is None:
        return None
    return importlib.import_module("threadpoolctl").ThreadpoolController().select(user_api="blas")
