"""Checking a right gradient against finite differences, beside the peers' checkers."""

import autograd.numpy as anp
import numpy as np
import torch
from autograd.test_util import check_grads

import tinygrad_edu as tg

from .report import Races
from .timing import Entry, equal, peer

SHAPES = [(20, 3, 1), (500, 30, 1), (1000, 784, 10)]  # rows, columns, outputs


def checkers() -> None:
    note = (
        "Each checker passes the gradient of `mean((tanh(X @ w) - y)**2)`. Ours and PyTorch's "
        "default answer for every element. `check_grads` and `fast_mode` try one direction, in "
        "which large slopes drown small ones."
    )
    races = Races("Checking a gradient", note, target=2)
    for shape in SHAPES:
        races.run("{:,}×{}, {} out".format(*shape), *entries(*shape), equal())


def entries(rows: int, columns: int, outputs: int) -> tuple[list[Entry], list[Entry]]:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, columns)), rng.normal(size=(rows, outputs))
    w = rng.normal(size=(columns, outputs)) / columns
    tX, ty, tw = torch.tensor(X), torch.tensor(y), torch.tensor(w, requires_grad=True)

    cost = lambda w: ((np.tanh(X @ w) - y) ** 2).mean()
    in_autograd = lambda w: anp.mean((anp.tanh(X @ w) - y) ** 2)
    in_torch = lambda w: torch.nn.functional.mse_loss(torch.tanh(tX @ w), ty)
    by_autograd = check_grads(in_autograd, modes=["rev"], order=1)
    by_torch = lambda fast: torch.autograd.gradcheck(
        in_torch, tw, fast_mode=fast, check_undefined_grad=False
    )

    def by_hand(w: np.ndarray) -> np.ndarray:
        p = np.tanh(X @ w)
        return X.T @ (2 * (p - y) * (1 - p**2)) / y.size

    ours = [
        Entry("`gradcheck`", lambda: float(tg.gradcheck(cost, w))),
        Entry("`check_gradient`", lambda: float(bool(tg.check_gradient(cost, by_hand, w)))),
    ]
    peers = [
        peer("autograd", lambda: float(by_autograd(w) is None)),
        peer("PyTorch, `fast_mode`", lambda: float(by_torch(True))),
    ]
    if w.size < 1000:  # two calls for each of 7,840 elements would take minutes over a race
        peers.append(peer("PyTorch", lambda: float(by_torch(False))))
    return ours, peers
