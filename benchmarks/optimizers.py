"""Each optimizer on a full-batch logistic loss, against PyTorch's or SciPy's."""

import autograd
import autograd.numpy as anp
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
        "which is given derivatives written by hand in NumPy, or else autograd's."
    )
    races = Races("Optimizers", note)
    for rows, columns, steps in [(569, 30, 100), (100_000, 50, 10)]:
        p = problem("logistic", rows, columns)
        for name in FIRST_ORDER if rows < 1_000 else ["SGD", "Adam"]:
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

    def loss(w):
        z = anp.dot(X, w)
        return anp.mean(anp.logaddexp(0, z) - y * z)

    def with_scipy(name, f, **options):
        start = np.append(p.w, p.b)
        return [peer(name, lambda: scipy.optimize.minimize(f, start, jac=True, **options).x)]

    check = as_low(lambda w: value_and_slope(w)[0], absolute=1e-9)
    quasi = {"method": "L-BFGS-B", "options": {"ftol": 0, "gtol": 1e-6}}
    exact = {"method": "trust-exact", "hess": hessian, "tol": 1e-6}
    lbfgs = with_scipy("SciPy L-BFGS-B", value_and_slope, **quasi)
    automatic = with_scipy("SciPy L-BFGS-B on autograd", autograd.value_and_grad(loss), **quasi)
    newton = with_scipy("SciPy trust-exact", value_and_slope, **exact)
    for name, optimizer, gtol, rivals in [
        ("`LBFGS`", tg.optim.LBFGS(), 1e-6, lbfgs),
        ("`Newton`", tg.optim.Newton(), 1e-6, newton),
        ("the default", None, None, automatic),
    ]:
        call = lambda recipe=optimizer, gtol=gtol: np.append(*_minimize(p, recipe, gtol=gtol))
        races.run(p.label, [Entry(name, call)], rivals, check)
