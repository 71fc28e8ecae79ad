"""Row 5: five shuffled epochs of SGD on a linear regression, all at the same constant rate."""

import jax
import numpy as np
from sklearn.linear_model import SGDRegressor

import tinygrad_edu as tg

from . import ours, peers
from .problems import Problem, problem
from .report import Races, duration
from .timing import Entry, as_low, peer

EPOCHS = 5
CASES = [(100_000, 50, 1), (100_000, 50, 32), (32_000, 200, 8)]  # rows, columns, batch


def five_epochs() -> None:
    note = (
        "Shuffling is timed. Orders differ, so each final loss must be within 2% of the lowest. "
        "`SGDRegressor` has only batches of 1. Each line compiles afresh; loading Numba and "
        f"compiling a first tiny kernel took {duration(ours.start_numba())}."
    )
    races = Races("5. Five epochs of SGD", note, target=2)
    for rows, columns, batch in CASES:
        _race(races, problem("linear", rows, columns), batch)


def _race(races: Races, p: Problem, batch: int) -> None:
    # For half the squared error. Noise then leaves the loss about 1% above its minimum.
    lr = 0.02 * batch / len(p.w)
    entries = [
        _ours(p, way, batch, lr, backend)
        for way in ("`minimize`", "model")
        for backend in ["auto", "numba"]
    ]
    rivals = [_scan(p, batch, lr)] + [_sklearn(p, lr)] * (batch == 1)
    check = as_low(lambda found: ours.LOSSES["linear"](*map(np.asarray, found), p.X, p.y), 0.02)
    races.run(f"{p.label}, batch {batch}", entries, rivals, check)


def _ours(p: Problem, way: str, batch: int, lr: float, backend: str) -> Entry:
    sgd = tg.optim.SGD(lr=lr)
    options = dict(optimizer=sgd, batch_size=batch, epochs=EPOCHS, gtol=0, backend=backend)
    loss = lambda params, X, y: ours.LOSSES["linear"](params["w"], params["b"], X, y) / 2

    def call():
        if way == "model":
            result = tg.models.LinearRegression(**options).fit(p.X, p.y).result_
        else:
            result = tg.minimize(loss, {"w": np.zeros_like(p.w), "b": 0.0}, (p.X, p.y), **options)
        entry.name = f"{way}, {ours.backend_name(backend, result.backend)}"
        return result.params["w"], result.params["b"]

    entry = Entry(way, call, compiles=True)
    return entry


def _sklearn(p: Problem, lr: float) -> Entry:
    def call():
        options = dict(penalty=None, learning_rate="constant", eta0=lr, tol=None, random_state=0)
        model = SGDRegressor(max_iter=EPOCHS, **options).fit(p.X, p.y)
        return model.coef_, model.intercept_[0]

    return peer("`SGDRegressor`", call)


def _scan(p: Problem, batch: int, lr: float) -> Entry:
    X, y = jax.device_put((p.X, p.y))
    gradient = jax.grad(peers.JAX["linear"], (0, 1))

    @jax.jit
    def descend(X, y, batches):
        def step(params, rows):
            slopes = gradient(*params, X[rows], y[rows])
            return tuple(x - lr / 2 * slope for x, slope in zip(params, slopes)), None

        return jax.lax.scan(step, (np.zeros_like(p.w), np.zeros(())), batches)[0]

    def call():
        rng = np.random.default_rng(0)  # NumPy shuffles far faster than jax.random
        order = np.concatenate([rng.permutation(len(p.y)) for _ in range(EPOCHS)])
        return jax.block_until_ready(descend(X, y, order.reshape(-1, batch)))

    return Entry("JAX `scan`", call, compiles=True)
