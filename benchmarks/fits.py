"""Row 6: `fit` on raw tables, against the fastest scikit-learn setting that gets as close."""

import math
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

import tinygrad_edu as tg

from .problems import dimensions, problem
from .report import Races, verdict
from .timing import Entry, peer, threads_held_to, timed

L2 = 1e-4
GAP = 1e-6
# The likeliest winner is first, so that the others can be given up early.
SOLVERS = ["newton-cholesky", "lbfgs", "newton-cg", "liblinear", "sag", "saga"]


def fits() -> None:
    note = (
        f"`fit` with `l2={L2}` on raw columns. Every fit must come within {GAP} of the best "
        f"objective. Each of scikit-learn's solvers ({', '.join(SOLVERS)}) gets the loosest "
        "tolerance that does so (0.3, 0.1, 0.03...), and is left out if it is far slower than "
        "another."
    )
    races = Races("6. Fitting a classifier", note)
    tables = {
        "iris": tg.datasets.load_iris(),
        "breast cancer": tg.datasets.load_breast_cancer(),
        "digits": tg.datasets.load_digits(),
    }
    ratios = [_race(races, name, data.X, data.y) for name, data in tables.items()]
    for shape in [("logistic", 200_000, 50), ("logistic", 5_000, 200), ("softmax", 20_000, 20, 5)]:
        p = problem(*shape)
        ratios.append(_race(races, p.kind, p.X, p.y))
    listed, every = geometric_mean(ratios[:4]), geometric_mean(ratios)
    print(
        f"\nThe geometric mean is {listed:.2f}× on the first four tables "
        f"(target {verdict('2×', listed >= 2)}), and {every:.2f}× on all {len(ratios)}."
    )


def _race(races: Races, name: str, X: np.ndarray, y: np.ndarray) -> float:
    is_binary = len(np.unique(y)) == 2
    kind = tg.models.LogisticRegression if is_binary else tg.models.SoftmaxRegression
    entry = Entry(f"`{kind.__name__}`", lambda: kind(l2=L2).fit(X, y), compiles=True)
    with threads_held_to(1):
        best = _objective(_sklearn(X, y, "newton-cholesky", 1e-13, 1_000), X, y)
        is_close = lambda model: abs(_objective(model, X, y) - best) <= GAP
        solvers = [solver for solver in SOLVERS if is_binary or solver != "liblinear"]
        rivals = _finalists(X, y, solvers, is_close)

    def check(ours, peers):
        for entry in ours + peers:
            if not is_close(entry.result):
                raise AssertionError(f"{entry.name}: {_objective(entry.result, X, y)}, not {best}")

    return races.run(f"{name} {dimensions(*X.shape)}", [entry], rivals, check)


def _objective(model, X: np.ndarray, y: np.ndarray) -> float:
    """Computed by neither contestant."""
    z = X @ model.coef_.T + model.intercept_
    z = np.hstack([0 * z, z]) if z.shape[1] == 1 else z
    rows = logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)]
    return rows.mean() + L2 * (model.coef_**2).sum()


def _sklearn(X, y, solver: str, tol: float, max_iter: int) -> LogisticRegression:
    # liblinear penalises the intercept, unless that is scaled up until the penalty is nothing.
    model = LogisticRegression(C=1 / (2 * L2 * len(X)), intercept_scaling=100, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # the objective judges whether it converged
        return model.set_params(solver=solver, tol=tol, max_iter=max_iter).fit(X, y)


def _finalists(X, y, solvers, is_close) -> list[Entry]:
    found, patience = [], math.inf
    for solver in solvers:
        if setting := _loosest(X, y, solver, is_close, patience):
            found.append(setting)
            patience = min(patience, 2.5 * setting[0] + 0.01)  # room for noise, and for threads
    return [entry for seconds, entry in found if seconds <= patience]


def _loosest(X, y, solver: str, is_close, patience: float) -> tuple[float, Entry] | None:
    """The solver at the loosest tolerance that is close enough, unless it outlasts `patience`."""
    tol, max_iter = 0.1, 5 if patience < math.inf else 1_000
    call = lambda: _sklearn(X, y, solver, tol, max_iter)
    while tol > 1e-13:
        model, seconds = timed(call)
        is_cut_short = model.n_iter_.max() >= max_iter
        if not is_cut_short and is_close(model):
            looser, looser_seconds = timed(partial(_sklearn, X, y, solver, 3 * tol, max_iter))
            if is_close(looser):
                tol, seconds = 3 * tol, looser_seconds
            return seconds, peer(f"{solver} (tol {tol:.0e})", call)
        # A near miss gets a second chance, since it could be a hiccup.
        if seconds > 3 * patience or (seconds > patience and timed(call)[1] > patience):
            break
        if is_cut_short:  # the limit grows by stages, so that a hopeless solver is stopped in time
            max_iter *= 3
        else:
            tol /= 10
    return None
