"""Row 6: `fit` and `partial_fit` at default options, against scikit-learn."""

import math
import warnings
from functools import partial
from statistics import geometric_mean

import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model
from sklearn.linear_model import LogisticRegression

import tinygrad_edu as tg

from . import ours
from .problems import Problem, dimensions, problem
from .report import Races, verdict
from .timing import Entry, as_low, peer, threads_held_to, timed

L2 = 1e-4
GAP = 1e-6
# The likeliest winner is first, so that the others can be given up early. "sag" and "saga"
# are left out: they come near on none of these tables, and take long to rule out.
SOLVERS = ["newton-cholesky", "lbfgs", "newton-cg", "liblinear"]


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
    mean = geometric_mean(ratios)
    print(f"\nThe geometric mean is {mean:.2f}× (target {verdict('2×', mean >= 2)}).")
    _separable(tables)

    note = (
        "`partial_fit` takes the table in 20 parts, and must end within 10% of the lower loss. "
        "Lasso must come within 1e-9 of the lower objective."
    )
    races = Races("Online learning and Lasso", note, target=1)
    for kind in ("linear", "logistic"):
        for shape in [(2_000, 5), (200_000, 50)]:
            _partial_fit(races, problem(kind, *shape))
    for shape in [(506, 13), (20_000, 200)]:
        _lasso(races, problem("linear", *shape))


def _separable(tables: dict) -> None:
    note = (
        "The default first tries to fit without a penalty, so it is set against our own fit with "
        f"`l2={L2}` given. It should take at most three times as long: a ratio of 0.33."
    )
    races = Races("Default classifiers on separable classes", note)
    p = problem("logistic", 20_000, 20)
    cases = {name: (data.X, data.y) for name, data in tables.items()}
    cases["wholly separable"] = p.X, p.X @ p.w > 0
    cases["one rare column"] = np.c_[p.X, (p.y == 1) & (np.arange(len(p.y)) < 60)], p.y
    for name, (X, y) in cases.items():
        entry = Entry("the default", lambda X=X, y=y: _kind(y)().fit(X, y), compiles=True)
        given = Entry("`l2` given", lambda X=X, y=y: _kind(y)(l2=L2).fit(X, y), compiles=True)

        def check(defaults, _, X=X, y=y, given=given):
            assert defaults[0].result.score(X, y) > given.result.score(X, y) - 0.02

        races.run(f"{name} {dimensions(*X.shape)}", [entry], [given], check)


def _kind(y: np.ndarray) -> type:
    return tg.models.LogisticRegression if len(np.unique(y)) == 2 else tg.models.SoftmaxRegression


def _partial_fit(races: Races, p: Problem) -> None:
    parts = list(zip(np.split(p.X, 20), np.split(p.y, 20)))

    def stream(model, **options):
        for X, y in parts:
            model.partial_fit(X, y, **options)
        return model.coef_.ravel(), np.ravel(model.intercept_)[0]

    if p.kind == "linear":
        mine = lambda: stream(tg.models.LinearRegression())
        theirs = peer("`SGDRegressor`", lambda: stream(linear_model.SGDRegressor(random_state=0)))
    else:
        mine = lambda: stream(tg.models.LogisticRegression(), classes=[0, 1])
        # Its default schedule ends far from the optimum after one pass.
        rate = {"learning_rate": "invscaling", "eta0": 0.3, "random_state": 0}
        make = lambda: linear_model.SGDClassifier("log_loss", **rate)
        theirs = peer("`SGDClassifier`", lambda: stream(make(), classes=[0, 1]))
    check = as_low(lambda found: ours.LOSSES[p.kind](*found, p.X, p.y), relative=0.1)
    races.run(p.label, [Entry("`partial_fit`", mine, compiles=True)], [theirs], check)


def _lasso(races: Races, p: Problem, l1: float = 0.1) -> None:
    def objective(model):
        return np.mean((model.predict(p.X) - p.y) ** 2) / 2 + l1 * np.abs(model.coef_).sum()

    entry = Entry("Lasso", lambda: tg.models.LinearRegression(l1=l1).fit(p.X, p.y), compiles=True)
    lasso = lambda gram: linear_model.Lasso(l1, precompute=gram, tol=1e-5).fit(p.X, p.y)
    rivals = [peer("`Lasso`", lambda: lasso(False)), peer("`Lasso` on XᵀX", lambda: lasso(True))]
    races.run(p.label, [entry], rivals, as_low(objective, absolute=1e-9))


def _race(races: Races, name: str, X: np.ndarray, y: np.ndarray) -> float:
    kind = _kind(y)
    is_binary = kind.is_binary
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
