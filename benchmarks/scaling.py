"""Peak memory of a compiled pass, and how time grows with the rows, ops and parameters."""

import gc
import tracemalloc
from functools import partial

import numpy as np

import tinygrad_edu as tg

from . import ours
from .problems import problem
from .report import duration, line, table, verdict
from .timing import Entry, equal, race

SHAPES = [("linear", 1_000_000, 50), ("logistic", 1_000_000, 50), ("softmax", 60_000, 784, 10)]


def memory() -> None:
    note = (
        "The peak that `tracemalloc` sees during one pass after the first. It counts the arrays "
        "of NumPy and Numba on all threads, but not the fixed buffers of BLAS."
    )
    columns = ["Input", "Ours", "Data", "Peak extra", "Share", "Target"]
    table("Memory of a compiled pass", note, *columns)
    for shape in [*SHAPES, ("logistic", 3_000_000, 8)]:
        p = problem(*shape)
        size = p.X.nbytes + p.y.nbytes
        for backend in ours.BACKENDS:
            entry = ours.compiled(p, backend)
            entry.call()
            tracemalloc.start()
            entry.result = entry.call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            _agree_with_eager([entry], p)
            cells = [f"{size / 1e6:.0f} MB", f"{peak / 1e6:.2f} MB", f"{peak / size:.2%}"]
            line(p.label, entry.name, *cells, verdict("under 10%", peak < size / 10))


def growth() -> None:
    note = (
        "Both numbers of rows are meant to be out of cache: about 160 MB and 1.6 GB. 'Uncollected' "
        "is the factor with Python's cycle collector switched off."
    )
    columns = ["Work", "Ours", "Time", "At ten times", "Factor", "Uncollected", "Target"]
    table("Growth", note, *columns)
    for kind, rows, *rest in [("logistic", 400_000, 50), ("softmax", 200_000, 100, 10)]:
        _more_rows(problem(kind, 10 * rows, *rest), rows)
    ways = {
        "eager": lambda f: tg.grad(f)(0.5),
        "compile and run, NumPy": lambda f: tg.compile(tg.grad(f), 0.5, backend="numpy")(0.5),
    }
    for name, way in ways.items():
        _more_ops(name, way, 999)
    _more_ops("eager", ways["eager"], 60_000)  # a graph that is out of cache from the start
    for name, loop in {"reading": _reading, "filling": _filling}.items():
        entries = [
            Entry("eager", partial(tg.grad(loop), np.ones((n, 20)))) for n in (2_000, 20_000)
        ]
        _compare(f"gradient of {name} 2,000 rows one by one", entries, _all_twos)
    _more_parameters("a list of {:,} numbers", _bowl_of_numbers, lambda n: [0.0] * n, 20, 200)
    _more_parameters("an array of {:,} numbers", _bowl, np.zeros, 20, 200, 2_000, 20_000)


def _bowl_of_numbers(p):
    return sum((2 + np.cos(i)) * (x - np.sin(i)) ** 2 for i, x in enumerate(p))


def _bowl(w):
    i = np.arange(len(w))
    return ((2 + np.cos(i)) * (w - np.sin(i)) ** 2).sum()


def _more_parameters(label: str, loss, start, *counts: int) -> None:
    def check(entries, _):
        for entry in entries:
            found = entry.result.params
            np.testing.assert_allclose(found, np.sin(np.arange(len(found))), atol=1e-6)

    for n in counts:
        entries = [Entry("`minimize`", partial(tg.minimize, loss, start(k))) for k in (n, 10 * n)]
        _compare(label.format(n), entries, check)


def _reading(E):
    return sum((E[i] ** 2).sum() for i in range(len(E)))


def _filling(E):
    squares = np.zeros_like(E) * E
    for i in range(len(E)):
        squares[i] = E[i] ** 2
    return squares.sum()


def _all_twos(entries: list[Entry], _) -> None:
    for entry in entries:
        np.testing.assert_array_equal(entry.result, 2)


def _more_rows(large, rows: int) -> None:
    pair = large._replace(X=large.X[:rows], y=large.y[:rows]), large

    def check(entries, _):
        for entry, p in zip(entries, pair):
            _agree_with_eager([entry], p)

    for backend in ours.BACKENDS:
        entries = [ours.compiled(p, backend) for p in pair]
        _compare(pair[0].label, entries, check)


def _more_ops(name: str, way, ops: int) -> None:
    def chain(x, links):
        for _ in range(links):
            x = x + 0.001 * np.sin(x)
        return x

    counts = ops // 3, 10 * ops // 3
    entries = [Entry(name, lambda n=n: way(lambda x: chain(x, n))) for n in counts]

    def check(entries, _):
        for entry, links in zip(entries, counts):
            slope = chain(0.5 + 1e-30j, links).imag / 1e-30  # the complex step, exact to rounding
            np.testing.assert_allclose(entry.result, slope, rtol=1e-9)

    _compare(f"gradient of a chain of {ops:,} ops", entries, check)


def _compare(label: str, entries: list[Entry], check) -> None:
    race(entries, [], check)
    small, large = (entry.seconds for entry in entries)
    uncollected = [Entry(entry.name, entry.call) for entry in entries]
    gc.disable()
    race(uncollected, [], check)
    gc.enable()
    factors = [f"{b.seconds / a.seconds:.1f}×" for a, b in (entries, uncollected)]
    target = verdict("at most 12×", large <= 12 * small)
    line(label, entries[0].name, duration(small), duration(large), *factors, target)


def _agree_with_eager(entries: list[Entry], p) -> None:
    eager = ours.eager(p, wrapped=False)
    eager.result = eager.call()
    equal()(entries, [eager])
