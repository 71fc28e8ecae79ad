"""On raw columns and with default options, a fit reaches the optimum that other solvers find."""

import functools

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn import linear_model

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression
from tinygrad_edu.moments import looks_uncorrelated

TABLES = {
    "height_weight": LinearRegression,
    "boston": LinearRegression,
    "breast_cancer": LogisticRegression,
    "iris": SoftmaxRegression,
    "digits": SoftmaxRegression,
}
CHANGES = {"raw": (1, 0), "shifted": (1, 1e9), "large": (1e6, 0), "small": (1e-6, 0)}


@functools.cache
def load(name):
    data = getattr(tg.datasets, f"load_{name}")()
    return data.X, data.y


def log_probabilities(scores):
    return log_softmax(np.c_[0 * scores, scores] if scores.shape[1] == 1 else scores, axis=1)


def objective(kind, X, y, weights, w, b, l1, l2):
    scores = X @ np.atleast_2d(w).T + b
    if kind is LinearRegression:
        each = (scores[:, 0] - y) ** 2 / 2
    else:
        each = -log_probabilities(scores)[np.arange(len(y)), y]
    return np.average(each, weights=weights) + (l1 * np.abs(w) + l2 * w**2).sum()


def capped_variance(X):
    """No value counts as more than ten typical distances from the median."""
    middle = lambda x: np.quantile(x, 0.5, method="inverted_cdf") if len(x) else 0
    offsets = [x - middle(x) for x in X.T]
    limits = [10 * middle(abs(x[x != 0])) for x in offsets]
    return np.array([x.clip(-most, most).var() for x, most in zip(offsets, limits)])


def best_objective(kind, X, y, weights, l1, l2):
    X = X - X[0]  # changes only the intercept
    X, total = X - X.mean(axis=0), len(y) if weights is None else weights.sum()
    spread = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    if l2 is None:  # on the separable tables here
        spread = np.sqrt(np.where(X.var(axis=0) > 0, capped_variance(X), 1))
    if l2 is None or not (l1 or l2):
        X, l2, spread = X / spread, 1e-4 if l2 is None else 0, spread / spread
    if kind is not LinearRegression and (l1 or np.ptp(np.log10(spread)) > 5):
        return best_by_scipy(X, y, weights, l1, l2, spread)
    if kind is not LinearRegression:
        strength = 1 / (2 * total * l2) if l2 else np.inf
        peer = linear_model.LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-11)
    elif l1:
        options = {"l1_ratio": l1 / (l1 + 2 * l2), "tol": 1e-13, "max_iter": 100_000}
        peer = linear_model.ElasticNet(l1 + 2 * l2, **options)
    else:
        peer = linear_model.Ridge(2 * total * l2, solver="svd")
    peer.fit(X, y, sample_weight=weights)
    return objective(kind, X, y, weights, peer.coef_, peer.intercept_, l1, l2)


def best_by_scipy(X, y, weights, l1, l2, spread):
    """Where scikit-learn's solvers do not converge. With w = p - q and p, q >= 0, |w| is smooth."""
    spread = np.sqrt(spread**2 + l2 + l1**2)
    Z, share = np.c_[X / spread, np.ones(len(X))], np.ones(len(X)) if weights is None else weights
    share, hot = share[:, None] / share.sum(), np.eye(y.max() + 1)[y]
    outputs = 1 if y.max() == 1 else y.max() + 1
    a, c = np.append(l1 / spread, 0)[:, None], np.append(l2 / spread**2, 0)[:, None]

    def value_and_grad(flat):
        p, q = flat.reshape(2, -1, outputs)
        logs = log_probabilities(Z @ (p - q))
        grad = Z.T @ (share * (np.exp(logs) - hot))[:, -outputs:] + 2 * c * (p - q)
        value = -(share * hot * logs).sum() + (a * (p + q) + c * (p - q) ** 2).sum()
        return value, np.ravel([a + grad, a - grad])

    start = np.zeros(2 * Z.shape[1] * outputs)
    options = {"ftol": 1e-15, "gtol": 1e-9, "maxcor": 30}
    bounds = [(0, None)] * len(start)
    for _ in range(3):  # it can stop short, and a fresh start shows whether it has
        found = minimize(value_and_grad, start, jac=True, bounds=bounds, options=options)
        p, q = found.x.reshape(2, -1)
        start = np.maximum(np.r_[p - q, q - p], 0)
    return found.fun


def check(kind, X, y, change, l1, l2, weights=None):
    X, (factor, shift) = X.copy(), CHANGES[change]
    X[:, X.shape[1] // 3] = X[:, X.shape[1] // 3] * factor + shift
    model = kind(l1=l1, l2=l2).fit(X, y, weights)
    best = approx(best_objective(kind, X, y, weights, l1, l2), rel=1e-6)
    assert model.result_.converged
    assert model.result_.loss == best
    l2 = 1e-4 * capped_variance(X) if l2 is None else l2
    assert objective(kind, X, y, weights, model.coef_, model.intercept_, l1, l2) == best


@pytest.mark.parametrize("l1, l2", [(0, 1e-3), (1e-2, 0), (1e-2, 1e-3)])
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["height_weight", "boston", "breast_cancer", "iris"])
def test_penalised(name, change, l1, l2):
    check(TABLES[name], *load(name), change, l1, l2)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", TABLES)
def test_defaults(name, change):
    check(TABLES[name], *load(name), change, 0, TABLES[name]().l2)


@pytest.mark.parametrize("l1, l2", [(0, 1e-3), (1e-2, 0), (1e-2, 1e-3)])
def test_penalised_digits(l1, l2):
    check(SoftmaxRegression, *load("digits"), "raw", l1, l2)


@pytest.mark.parametrize("change", CHANGES)
def test_classes_that_overlap_need_no_penalty(change):
    X, y = load("breast_cancer")
    check(LogisticRegression, X[:, :10], y, change, 0, 0)
    check(SoftmaxRegression, load("iris")[0][:, :1], load("iris")[1], change, 0, 0)


@pytest.mark.parametrize("l1, l2", [(0, 1e-3), (1e-2, 0), (1e-2, 1e-3)])
@pytest.mark.parametrize("name", ["boston", "breast_cancer", "iris"])
def test_sample_weights(name, l1, l2):
    X, y = load(name)
    check(TABLES[name], X, y, "raw", l1, l2, np.random.default_rng(0).integers(0, 5, len(y)) / 3)


@pytest.mark.parametrize("l2", [1e-9, 1e-12])
def test_a_tiny_penalty_on_separable_classes(l2):
    newton = SoftmaxRegression(l2=l2, optimizer=tg.optim.Newton(), gtol=1e-13).fit(*load("iris"))
    found = SoftmaxRegression(l2=l2).fit(*load("iris"))
    assert found.result_.loss == approx(newton.result_.loss, rel=1e-6)


def test_a_shift_of_all_the_intercepts_does_not_hide_the_minimum():
    X, y = 1e6 * np.random.default_rng(0).random((6, 5)), np.arange(6) % 3
    model = SoftmaxRegression(l1=1e-2, l2=1e-3).fit(X, y)
    best = best_objective(SoftmaxRegression, X, y, None, 1e-2, 1e-3)
    assert model.result_.converged and model.result_.loss == approx(best, abs=1e-9)


def test_a_weight_is_a_number_of_repeats(kind, rows):
    X, y = rows
    counts = np.arange(len(y)) % 3
    repeated = kind().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert kind().fit(X, y, counts).coef_ == approx(repeated.coef_, rel=1e-6)


def test_the_scipy_oracle_agrees_with_scikit_learn():
    X, y = load("iris")
    X, l1 = X - X.mean(axis=0), 1e-2
    options = {"solver": "saga", "tol": 1e-10, "max_iter": 100_000, "random_state": 0}
    peer = linear_model.LogisticRegression(C=1 / (len(y) * l1), l1_ratio=1, **options)
    if peer.get_params().get("penalty") == "l2":  # before scikit-learn 1.8
        peer.set_params(penalty="elasticnet")
    peer.fit(X, y)
    found = objective(SoftmaxRegression, X, y, None, peer.coef_, peer.intercept_, l1, 0)
    assert found == approx(best_objective(SoftmaxRegression, X, y, None, l1, 0), rel=1e-8)


@pytest.mark.parametrize("batch_size", [None, 1, 32])
def test_sgd_needs_no_rate(boston, batch_size):
    model = LinearRegression(optimizer=tg.optim.SGD(), batch_size=batch_size).fit(*boston)
    assert model.score(*boston) > 0.7406426641 - 0.01


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.1}, {"l1": 0.02}])
def test_preconditioning_does_not_change_the_objective(kind, rows, penalty, fit_intercept):
    fits = [kind(precondition=p, fit_intercept=fit_intercept, **penalty) for p in (True, False)]
    first, second = (model.fit(*rows).result_ for model in fits)
    assert first.loss == approx(second.loss, rel=1e-9)
    assert fits[0].loss(first.params, *rows) == approx(first.loss, rel=1e-12)
    assert fit_intercept or not np.any(fits[0].intercept_)


def test_units_change_no_prediction(kind, rows):
    X, y = rows
    other = X * [1e-100, 1, 1e100] + [0, 1e6, 0]
    assert kind().fit(other, y).predict(other) == approx(kind().fit(X, y).predict(X), abs=1e-6)


@pytest.mark.parametrize("factor, shift", [(1e-100, 0), (1e100, 0), (1, 1e9), (0, 0), (0, 0.1)])
def test_targets_of_any_size(boston, factor, shift):
    X, y = boston
    model = LinearRegression().fit(X, y * factor + shift)
    expected = LinearRegression().fit(X, y).coef_ * factor
    assert model.coef_ == approx(expected, rel=1e-4, abs=0 if factor else 1e-15)


@pytest.mark.parametrize("last", ["independent", "sum", "copy"])
def test_a_penalised_classifier_is_exact_whether_or_not_columns_need_whitening(last):
    rng = np.random.default_rng(0)
    X = rng.normal(3, np.linspace(1, 5, 40), (1000, 40))
    X[:, -1] = {"independent": X[:, -1], "sum": X[:, :-1].sum(axis=1), "copy": 2 * X[:, 0]}[last]
    y = rng.logistic(size=1000) < X[:, 0] - X[:, 1]
    assert looks_uncorrelated(X) == (last == "independent")
    found = tg.models.LogisticRegression(l2=1e-4).fit(X, y)
    exact = tg.models.LogisticRegression(l2=1e-4, optimizer=tg.optim.Newton()).fit(X, y)
    np.testing.assert_allclose(found.coef_, exact.coef_, atol=1e-5)
