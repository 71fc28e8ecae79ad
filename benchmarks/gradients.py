"""Rows 1 to 4 and 8: one loss and its gradient. In each list, the targets' own shapes lead."""

from . import ours, peers
from .problems import problem
from .report import Races, duration
from .timing import equal

SMALL = [
    *[("linear", 15, 1), ("linear", 506, 13), ("logistic", 569, 30), ("softmax", 150, 4, 3)],
    *[("logistic", 100, 5), ("softmax", 400, 20, 5)],
]
LARGE = [
    *[("linear", 1_000_000, 50), ("logistic", 1_000_000, 50)],
    *[("linear", 50_000, 600), ("logistic", 3_000_000, 8)],
]
SOFTMAX = [("softmax", 1_797, 64, 10), ("softmax", 60_000, 784, 10), ("softmax", 200_000, 100, 5)]


def small_eager() -> None:
    _eager("1. Eager loss and `backward()`, small", SMALL, target=2)


def small_compiled() -> None:
    _compiled("2. Compiled loss and gradient, small", SMALL, peers.jitted)


def large_linear() -> None:
    _compiled("3. Compiled linear and logistic loss and gradient, large", LARGE, _all_peers)


def large_softmax() -> None:
    _compiled("4. Compiled softmax loss and gradient", SOFTMAX, _all_peers)


def large_eager() -> None:
    _eager("8. Eager loss and `backward()`, large", LARGE + SOFTMAX, target=1)


def _all_peers(p):
    return peers.eager(p) + peers.jitted(p)


def _eager(title, shapes, target) -> None:
    races = Races(title, "The data is wrapped once in a `Tensor`, or left as bare arrays.", target)
    for shape in shapes:
        p = problem(*shape)
        races.run(p.label, [ours.eager(p, True), ours.eager(p, False)], peers.eager(p), equal())


def _compiled(title, shapes, peers_for) -> None:
    note = (
        "`tg.compile(tg.value_and_grad(loss, argnums=(0, 1)), w, b, X, y, backend=...)`. "
        f"Loading Numba and compiling a first tiny kernel took {duration(ours.start_numba())}."
    )
    races = Races(title, note, target=2)
    for shape in shapes:
        p = problem(*shape)
        entries = [ours.compiled(p, backend) for backend in ("auto", *ours.BACKENDS)]
        races.run(p.label, entries, peers_for(p), equal())
