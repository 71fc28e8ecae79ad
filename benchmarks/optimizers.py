"""Each optimizer on a full-batch logistic loss, against PyTorch's or SciPy's."""

import numpy as np
import scipy.optimize
import torch
from scipy.special import expit

import tinygrad_edu as tg

from . import ours, peers
from .problems import Problem, problem
from .report import Races
from .timing import Entry, as_low, equal, peer

FIRST_ORDER = {
    "SGD": {"lr": 0.1, "momentum": 0.9},
    "Adagrad": {"lr": 0.1},
    "RMSprop": {"lr": 0.01},
    "Adam": {"lr": 0.01},
    "AdamW": {"lr": 0.01},
}


def optimizers() -> None:
    note = (
        "First-order methods take the same steps as PyTorch's, through `minimize` and in a loop "
        "with `.step()`. Second-order methods run to within 1e-9 of the same loss as SciPy's, "
        "which is given derivatives written by hand in NumPy."
    )
    races = Races("Optimizers", note)
    for rows, columns, steps in [(569, 30, 100), (100_000, 50, 10)]:
        p = problem("logistic", rows, columns)
        for name in FIRST_ORDER:
            _first_order(races, p, name, steps)
        _second_order(races, p)


def _minimize(p: Problem, optimizer, **options):
    loss = lambda params, X, y: ours.LOSSES[p.kind](*params, X, y)
    return tg.minimize(loss, (p.w, p.b), (p.X, p.y), optimizer=optimizer, **options).params


def _first_order(races: Races, p: Problem, name: str, steps: int) -> None:
    options = FIRST_ORDER[name]

    def loop(library, tensor, loss, X, y, **more):
        w, b = tensor(p.w, requires_grad=True), tensor(p.b, requires_grad=True)
        optimizer = getattr(library.optim, name)([w, b], **options, **more)
        for _ in range(steps):
            optimizer.zero_grad()
            loss(w, b, X, y).backward()
            optimizer.step()
        return w.detach().numpy(), b.detach().numpy()

    recipe = getattr(tg.optim, name)(**options)
    our_loop = tg, tg.Tensor, ours.LOSSES[p.kind], tg.Tensor(p.X), tg.Tensor(p.y)
    their_loop = torch, torch.tensor, peers.TORCH[p.kind], *map(torch.from_numpy, (p.X, p.y))
    fused = {} if name == "RMSprop" else {"fused": True}  # it alone has no fused form
    entries = [
        Entry(f"`{name}`, `minimize`", lambda: _minimize(p, recipe, max_steps=steps, gtol=0)),
        Entry(f"`{name}`, loop", lambda: loop(*our_loop)),
    ]
    rival = peer("PyTorch", lambda: loop(*their_loop, **fused))
    races.run(f"{p.label}, {steps} steps", entries, [rival], equal())


def _second_order(races: Races, p: Problem) -> None:
    X, y = np.column_stack([p.X, np.ones(len(p.y))]), p.y

    def value_and_slope(w):
        z = X @ w
        return np.mean(np.logaddexp(0, z) - y * z), (expit(z) - y) @ X / len(y)

    def hessian(w):
        chance = expit(X @ w)
        scaled = X * np.sqrt(chance * (1 - chance) / len(y))[:, None]
        return scaled.T @ scaled

    def with_scipy(method, **options):
        start = np.append(p.w, p.b)
        call = lambda: scipy.optimize.minimize(
            value_and_slope, start, jac=True, method=method, **options
        )
        return [peer(f"SciPy {method}", lambda: call().x)]

    check = as_low(lambda w: value_and_slope(w)[0], absolute=1e-9)
    lbfgs = with_scipy("L-BFGS-B", options={"ftol": 0, "gtol": 1e-6})
    newton = with_scipy("trust-exact", hess=hessian, tol=1e-6)
    for name, optimizer, rivals in [
        ("`LBFGS`", tg.optim.LBFGS(), lbfgs),
        ("`Newton`", tg.optim.Newton(), newton),
        ("the default", None, lbfgs + newton),
    ]:
        call = lambda optimizer=optimizer: np.append(*_minimize(p, optimizer, gtol=1e-6))
        races.run(p.label, [Entry(name, call)], rivals, check)
