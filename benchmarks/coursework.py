"""Code as first courses write it: single numbers, NumPy's many functions, and loops that write."""

from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from micrograd.engine import Value

import tinygrad_edu as tg
import tinygrad_edu.numpy as tnp

from .report import Races
from .timing import Entry, equal, peer

rng = np.random.default_rng(0)


def scalars() -> None:
    note = "A ReLU network with one hidden layer and a Tensor for each weight, on ten rows."
    races = Races("A network of single numbers", note, target=1.5)
    for inputs, hidden in [(2, 8), (8, 32)]:
        X, start = rng.normal(size=(10, inputs)).tolist(), rng.normal(size=(hidden, inputs + 1))

        def gradient(layer, reset, X=X):
            for w in (w for unit in layer for w in unit):
                w.grad = reset
            unit = lambda w, x: sum(a * b for a, b in zip(w, x)).relu() * w[-1]
            sum(sum(unit(w, x) for w in layer) ** 2 for x in X).backward()
            return np.array([[w.grad for w in unit] for unit in layer])

        ours = [[tg.Tensor(w, requires_grad=True) for w in unit] for unit in start]
        theirs = [[Value(w) for w in unit] for unit in start.tolist()]
        entry = Entry("`backward()`", partial(gradient, ours, None))
        rival = Entry("micrograd", partial(gradient, theirs, 0))
        races.run(f"{start.size} weights", [entry], [rival], equal())


FUNCTIONS = {
    "einsum": lambda np, A: np.einsum("ij,jk,ik->", A, A, A),
    "tensordot": lambda np, A: np.sum(np.tensordot(A, A, 1) ** 2),
    "sort": lambda np, A: np.sum(np.sort(np.ravel(A))[::2] ** 2),
    "roll": lambda np, A: np.sum(np.roll(A, 1, axis=0) * A),
    "tile": lambda np, A: np.sum(np.tile(A, (2, 1)) ** 2),
    "diag": lambda np, A: np.sum(np.diag(A) ** 2),
    "solve": lambda np, A: np.sum(np.linalg.solve(A, A[0]) ** 2),
    "slogdet": lambda np, A: np.linalg.slogdet(A)[1],
    "eigh": lambda np, A: np.sum(np.linalg.eigh(A + A.T)[0] ** 3),
}


def functions() -> None:
    races = Races("NumPy's functions", "`grad` of a short loss on a square matrix.", target=1)
    for name, f in FUNCTIONS.items():
        for n in (5, 300):
            A = rng.normal(size=(n, n)) + n * np.eye(n)
            entry = Entry(f"`{name}`", partial(tg.grad(partial(f, np)), A))
            rival = peer("autograd", partial(autograd.grad(partial(f, anp)), A))
            races.run(f"{n}×{n}", [entry], [rival], equal(1e-8))


def _filled(zeros, W, X):
    out = zeros(len(X))
    for i in range(len(X)):
        out[i] = (X[i] @ W[:, 0]) ** 2
    return out.sum()


def _hinge(zeros, W, X):
    margins = (X @ W + 1).clip(0, None)
    margins[np.arange(len(X)), np.arange(len(X)) % 10] = 0
    return margins.sum()


def writes() -> None:
    races = Races("Writes", "Neither autograd nor JAX differentiates a write.", target=1)
    cases = {"rows filled in a loop": (_filled, 100, 5_000), "one write": (_hinge, 100, 50_000)}
    for name, (f, *sizes) in cases.items():
        for rows in sizes:
            W, X = rng.normal(size=(20, 10)), rng.normal(size=(rows, 20))

            def with_torch(f=f, W=W, X=torch.from_numpy(X)):  # noqa: B008
                weights = torch.tensor(W, requires_grad=True)
                f(partial(torch.zeros, dtype=torch.float64), weights, X).backward()
                return weights.grad

            entry = Entry(name, partial(tg.grad(partial(f, tnp.zeros)), W, X))
            races.run(f"{rows:,}×20", [entry], [peer("PyTorch", with_torch)], equal())
