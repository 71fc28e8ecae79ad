"""Each mistake that students make in a hand-derived gradient gets its own name."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import tinygrad_edu as tg

rng = np.random.default_rng(0)
boston, cancer = tg.datasets.load_boston(), tg.datasets.load_breast_cancer()
iris = tg.datasets.load_iris()
HOUSES = np.array([[2104, 3], [1416, 2], [852, 2], [1534, 3], [3000, 4.0]])
PRICES = np.array([460e3, 232e3, 178e3, 315e3, 540e3])

# A link from scores to predictions, and the summed loss of those predictions.
LINEAR = lambda z: z, lambda p, y: np.sum((p - y) ** 2) / 2
LOGISTIC = expit, lambda p, y: -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))
SOFTMAX = lambda z: softmax(z, axis=1), lambda p, y: -np.sum(y * np.log(p))
PROBLEMS = {
    "linear": (*LINEAR, boston.X, boston.y),
    "linear, column": (*LINEAR, boston.X, boston.y[:, None]),
    "house prices": (*LINEAR, HOUSES, PRICES),
    "logistic": (*LOGISTIC, cancer.X[::5], cancer.y[::5]),
    "logistic, column": (*LOGISTIC, cancer.X[::5], cancer.y[::5, None]),
    "softmax": (*SOFTMAX, iris.X, np.eye(3)[iris.y]),
    "784x10": (*SOFTMAX, rng.uniform(0, 255, (20, 783)), np.eye(10)[np.arange(20) % 10]),
}
PENALTIES = {
    "none": (lambda w: 0, lambda w: 0 * w),
    "l2": (lambda w: 0.25 * np.sum(w**2), lambda w: 0.5 * w),
    "l1": (lambda w: 0.5 * np.sum(abs(w)), lambda w: 0.5 * np.sign(w)),
}


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("problem", PROBLEMS)
def test_each_mistake_gets_its_name(problem, penalty):
    (link, loss, X, y), (size, slope) = PROBLEMS[problem], PENALTIES[penalty]
    X, m = np.c_[np.ones(len(X)), X], len(X)
    theta = np.random.default_rng(1).normal(size=(X.shape[1], *y.shape[1:]))
    if link is not LINEAR[0]:
        theta *= 4 / abs(X @ theta).max()
    cost = lambda t, X, y: float(loss(link(X.dot(t)), y) / m + size(t[1:]))
    fit = X.T @ (link(X @ theta) - y) / m
    pull = slope(theta)
    pull[0] = 0
    right = fit + pull

    cases = [
        (None, right),
        ("sign", -right),
        ("factor", m * right),
        ("factor", right / 2),
        ("factor", 1.001 * right),
        ("shape", right[1:]),
        ("shape", right.ravel() if right.ndim == 2 else right[:, None]),
        ("other", right * np.linspace(2, 3, right.size).reshape(right.shape)),
        ("elements", np.concatenate([0 * right[:1], right[1:]])),
    ]
    if right.ndim == 2:
        cases.append(("transposed", right.T))
    if penalty != "none":
        cases += [
            ("penalty", fit),
            ("penalty", fit + m * pull),
            ("penalty" if theta[0].size > 1 else "elements", fit + slope(theta)),
            ("sign", -fit + pull),
            ("factor", m * fit + pull),
        ]
    reports = [tg.check_gradient(cost, lambda *_, g=g: g, theta, X, y) for _, g in cases]
    assert [report.mistake for report in reports] == [name for name, _ in cases]
    assert [bool(report) for report in reports] == [name is None for name, _ in cases]


@pytest.mark.parametrize("scale", [0.001, 1, 1e5])
def test_an_l1_penalty_is_seen_beside_a_huge_cost(scale):
    X, theta = np.c_[np.ones(5), HOUSES], scale * np.array([2, -0.001, 0.7])
    cost = lambda t: np.mean((X @ t - PRICES) ** 2) / 2 + 0.2 * abs(t[1:]).sum()
    fit = X.T @ (X @ theta - PRICES) / 5
    pulls = [[0, -0.2, 0.2], [0, 0, 0], [0.2, -0.2, 0.2]]
    reports = [tg.check_gradient(cost, lambda t, pull=pull: fit + pull, theta) for pull in pulls]
    assert [report.mistake for report in reports] == [None, "penalty", "elements"]


@pytest.mark.parametrize("constant, largest_score", [(1e-15, 20), (1e-12, 13), (1e-8, 4)])
def test_a_constant_inside_a_log_raises_no_false_alarm(constant, largest_score):
    def cost(t, X, y):
        p = expit(X @ t)
        return -np.mean(y * np.log(p + constant) + (1 - y) * np.log(1 - p + constant))

    for rng in np.random.default_rng(0).spawn(25):
        X, y = rng.normal(1, 1, (12, 4)) * 10 ** rng.uniform(-1, 3, 4), rng.integers(0, 2, 12)
        t = rng.normal(size=4)
        t *= largest_score / abs(X @ t).max()
        report = tg.check_gradient(cost, lambda t, X, y: X.T @ (expit(X @ t) - y) / 12, t, X, y)
        assert report or not report.is_conclusive


@pytest.mark.parametrize("flat", [lambda x: x - x, lambda x: x / x, lambda x: (x + 0.1) - x])
def test_rounding_in_the_gradient_of_a_flat_cost_is_no_mistake(flat):
    assert tg.check_gradient(flat, lambda x: 2e-16, 1.3)
    assert tg.check_gradient(flat, lambda x: 1e-5, 1.3).mistake == "other"


X, y, THETA = np.c_[np.ones(8), rng.normal(size=(8, 2))], rng.normal(size=8), np.array([0.5, -1, 2])


def cost(theta, X, y):
    return np.mean((X @ theta - y) ** 2) / 2


def gradient(theta, X, y):
    return X.T @ (X @ theta - y) / len(y)


def test_the_finding_has_the_numbers():
    text = str(tg.check_gradient(cost, lambda *args: 8 * gradient(*args), THETA, X, y))
    assert "8 times too large, and there are 8 rows: is 1/m missing?" in text
    assert f"{gradient(THETA, X, y)[2]:.6g}" in text


def test_a_cost_with_loops_and_writes_is_marked_unchanged():
    def both(theta, X, y):
        total, slopes = 0.0, np.zeros(3)
        for i in range(len(y)):
            error = float(X[i].dot(theta)) - y[i]
            total += math.pow(error, 2) / 16
            for j in range(3):
                slopes[j] += error * X[i, j] / 8
        theta[0] = 0  # a common way to spare the intercept
        return total + theta.dot(theta), slopes + 2 * theta

    theta = THETA.copy()
    assert tg.check_gradient(both, None, theta, X, y)
    assert (theta == THETA).all()


@pytest.mark.parametrize(
    "args",
    [
        ([1, 2, 3], X, y),
        (np.array([1, 2, 3]), X, y),
        (pd.Series(THETA), pd.DataFrame(X), pd.Series(y)),
        (THETA.astype("f"), X.astype("f"), y.astype("f")),
        (tg.Tensor(THETA, requires_grad=True), tg.Tensor(X), y),
        (THETA, X, X @ THETA),
        (np.linalg.lstsq(X, y)[0], X, y),
    ],
    ids=["list", "integers", "pandas", "float32", "tensors", "exact fit", "minimum"],
)
def test_a_right_gradient_passes_however_the_data_is_held(args):
    def plain_cost(*args):
        assert not any(isinstance(arg, tg.Tensor) for arg in args)
        return cost(*args)

    assert tg.check_gradient(plain_cost, gradient, *args)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_stays_a_matrix():
    squares = lambda t: np.sum(np.square(X * t.T))
    assert tg.check_gradient(squares, lambda t: 2 * t * X.T * X, np.matrix(THETA))


def test_several_parameters_in_any_place():
    f = lambda X, w, b: np.sum((X @ w + b) ** 2) / 16
    slopes = lambda X, w, b: (X.T @ (X @ w + b) / 8, np.mean(X @ w + b))
    assert tg.check_gradient(f, slopes, X, THETA, 1, argnums=(1, 2))
    assert tg.check_gradient(f, lambda *a: slopes(*a)[::-1], X, THETA, 1, argnums=(2, 1))
    assert "argnums" in str(tg.check_gradient(f, slopes, X, THETA, 1))

    by_name = lambda p, X: {"w": slopes(X, **p)[0], "b": 8 * slopes(X, **p)[1]}
    report = tg.check_gradient(lambda p, X: f(X, **p), by_name, {"b": 1.0, "w": THETA}, X)
    assert report.mistake == "elements"
    assert "is 1/m missing?" in str(report) and "argument 0['b']" in str(report)


@pytest.mark.parametrize("n", [3, 30])
def test_a_square_gradient_can_be_transposed(n):
    W = rng.normal(size=(n, n))
    report = tg.check_gradient(lambda W: np.sin(W).sum(), lambda W: np.cos(W).T, W)
    assert report.mistake == "transposed"


def test_a_large_matrix_takes_few_calls():
    calls, W = [], rng.normal(size=(784, 10))
    f = lambda W: calls.append(1) or np.sin(W).sum()
    assert tg.check_gradient(f, np.cos, W) and len(calls) < 100
    assert not tg.check_gradient(f, np.sin, W) and len(calls) < 1000


def test_steps_outside_the_domain_do_no_harm():
    assert tg.check_gradient(math.log, lambda x: 1 / x, 1e-6)
    assert tg.check_gradient(math.sqrt, lambda x: x**-0.5, 1e-6).mistake == "factor"


def test_a_nan_is_wrong():
    assert "NaN" in str(tg.check_gradient(cost, lambda *_: THETA * np.nan, THETA, X, y))


def test_a_hidden_slope_is_not_called_right():
    report = tg.check_gradient(lambda x: 1e20 + np.sin(x), np.cos, 1.0)
    assert not report and not report.is_conclusive and "Cannot tell" in str(report)


@pytest.mark.parametrize(
    "f, slopes, error, message",
    [
        (cost, THETA, TypeError, "two functions"),
        (gradient, cost, TypeError, "one number"),
        (cost, None, TypeError, "a pair"),
        (cost, lambda *_: None, TypeError, "return"),
        (lambda *_: np.inf, gradient, ValueError, "the cost is inf"),
        (lambda *_: rng.normal(), gradient, ValueError, "changed between two calls"),
    ],
)
def test_misuse_is_refused(f, slopes, error, message):
    with pytest.raises(error, match=message):
        tg.check_gradient(f, slopes, THETA, X, y)
