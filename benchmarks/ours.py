"""Our side: the three losses as a user writes them, run eagerly and compiled."""

import functools

import tinygrad_edu as tg

from .problems import Problem, problem
from .timing import Entry, timed

LOSSES = {
    "linear": lambda w, b, X, y: tg.losses.mse(X @ w + b, y),
    "logistic": lambda w, b, X, y: tg.losses.binary_cross_entropy(X @ w + b, y),
    "softmax": lambda w, b, X, y: tg.losses.cross_entropy(X @ w + b, y),
}
BACKENDS = {"numpy": "NumPy", "numba": "Numba"}


def eager(p: Problem, wrapped: bool) -> Entry:
    loss = LOSSES[p.kind]
    w, b = tg.Tensor(p.w, requires_grad=True), tg.Tensor(p.b, requires_grad=True)
    X, y = (tg.Tensor(p.X), tg.Tensor(p.y)) if wrapped else (p.X, p.y)

    def call():
        w.grad = b.grad = None
        value = loss(w, b, X, y)
        value.backward()
        return value.item(), w.grad, b.grad

    return Entry("wrapped" if wrapped else "bare arrays", call)


def compiled(p: Problem, backend: str) -> Entry:
    w, b, X, y = p.w, p.b[()], p.X, p.y
    both = tg.value_and_grad(LOSSES[p.kind], argnums=(0, 1))
    program, seconds = timed(lambda: tg.compile(both, w, b, X, y, backend=backend))

    def call():
        value, (grad_w, grad_b) = program(w, b, X, y)
        return value, grad_w, grad_b

    return Entry(backend_name(backend, program.backend), call, compiles=True, setup_seconds=seconds)


def backend_name(asked: str, used: str) -> str:
    """What ran may not be what was asked for, and the table must say so."""
    asked, used = (BACKENDS.get(name, name) for name in (asked, used.split()[0]))
    return asked if asked == used else f"{asked} (ran on {used})"


@functools.cache
def start_numba() -> float:
    """The seconds that a process's first kernel takes. No one line of a table should bear them."""
    return timed(lambda: compiled(problem("linear", 2, 2), "numba").call())[1]
