"""Markdown, printed a line at a time as the results come in."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_info

from .timing import FEWEST_ROUNDS, ROUNDS, Check, Entry, race

PACKAGES = ["numpy", "numba", "torch", "jax", "autograd", "mygrad", "scikit-learn", "scipy"]


def machine(command: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    widths = [
        name for name in ("avx512f", "avx2") if cpuinfo.exists() and name in cpuinfo.read_text()
    ]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture')} kernels)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    software = [f"{name} {version(name)}" for name in PACKAGES] + blas
    return (
        f"Measured by `{command}` on {cores} cores of {named[1] if named else platform.machine()}"
        f"{f' ({widths[0]})' if widths else ''}, "
        f"{platform.system()}, Python {platform.python_version()}, {', '.join(software)}.\n\n"
        f"Everything is float64, and results are checked against each other. A time is the best "
        f"of {FEWEST_ROUNDS} to {ROUNDS} turns, taken in rotation after a warm-up. Each peer gets "
        "the better of one and two threads, except JAX, which sets its own; this library runs at "
        "its defaults. A ratio is the fastest peer's time over ours, so above 1 we are faster. "
        "Compile time is what the first result costs beyond a later one, and "
        "'First call' is the ratio of those first results."
    )


def table(title: str, note: str, *columns: str) -> None:
    print(f"\n### {title}\n\n{note}\n")
    line(*columns)
    line(*["---"] * len(columns))


def line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def duration(seconds: float) -> str:
    for unit, size in [("µs", 1e-6), ("ms", 1e-3)]:
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def verdict(target: str, is_met: bool) -> str:
    return f"{target}, met" if is_met else f"{target}, **missed**"


class Races:
    """A table with one line for each of our entries in each race."""

    def __init__(self, title: str, note: str, target: float | None = None) -> None:
        self.target = target
        ours = ["Input", "Ours", "Time", "Compile"]
        theirs = ["Fastest peer", "Its time", "Ratio", "First call"]
        theirs += [*["Target"] * bool(target), "Other peers"]
        table(title, note, *ours, *theirs)

    def run(self, label: str, ours: list[Entry], peers: list[Entry], check: Check) -> float:
        """Race, print, and return the ratio of our first entry."""
        race(ours, peers, check)
        best, *rest = sorted(peers, key=lambda entry: entry.seconds)
        others = ", ".join(f"{entry.name} {duration(entry.seconds)}" for entry in rest)
        rival = best.name
        if best.compiles:
            rival += f" (compiles in {duration(best.compile_seconds)})"
        for entry in ours:
            ratio = best.seconds / entry.seconds
            compiling = duration(entry.compile_seconds) if entry.compiles else ""
            cells = [label, entry.name, duration(entry.seconds), compiling]
            cells += [rival, duration(best.seconds), f"{ratio:.{2 if ratio >= 0.1 else 3}f}×"]
            first = min(peer.setup_seconds + peer.first_seconds for peer in peers)
            cells.append(f"{first / (entry.setup_seconds + entry.first_seconds):.2f}×")
            if self.target:
                cells.append(verdict(f"{self.target}×", ratio >= self.target))
            line(*cells, others)
            others = ""
        return best.seconds / ours[0].seconds
