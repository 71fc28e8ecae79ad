"""A run says "converged" at a minimum, and nowhere else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares, linprog

import tinygrad_edu as tg
from tinygrad_edu.optim import LBFGS, SGD, Adagrad, Adam, RMSprop

boston, cancer = tg.datasets.load_boston(), tg.datasets.load_breast_cancer()
RAW = np.column_stack([boston.X, np.ones(506)])
SCALED = np.column_stack([tg.preprocessing.standardize(boston.X), np.ones(506)])
BEST = tg.losses.half_mse(RAW @ np.linalg.lstsq(RAW, boston.y)[0], boston.y)
DAYS = np.linspace(0, 200, 20)
GROWTH = 3 * np.exp(DAYS / 100)
squared = lambda w, X, y: tg.losses.half_mse(X @ w, y)


def rosenbrock(p):
    return ((1 - p[:-1]) ** 2 + 100 * (p[1:] - p[:-1] ** 2) ** 2).sum()


def growth_curve(p):
    years = np.arange(2000, 2021)
    return tg.losses.mse(p[0] * tg.sigmoid((years - p[1]) / p[2]), tg.sigmoid((years - 2010) / 2))


MINIMA = {
    "no factor nearby": (lambda x: x - 2 * np.log(np.linalg.cholesky(x * np.eye(1))).sum(), 9.0, 1),
    "flat bottom, raised": (lambda x: x**6 + 1, 1.0, 1),
    "cone": (lambda x: np.sqrt((x**2).sum()), np.array([1.0, 2]), 0),
    "kinks at zero": (lambda x: 1e12 * abs(x).sum() + 1e12, np.array([1.0, 2, 3]), 1e12),
    "three factors from zero": (lambda x: (x.prod() - 1) ** 2, np.zeros(3), 0),
    "two factors in tiny units": (lambda x: (1e12 * x.prod() - 1) ** 2, np.zeros(2), 0),
    "exact fit by RMSE": (lambda w: tg.losses.mse(SCALED @ w, SCALED[:, 0]) ** 0.5, np.ones(13), 0),
    "top of a wall": (lambda x: np.exp(x) - x, 690.0, 1),
    "growth from ones": (lambda p: tg.losses.mse(p[0] * np.exp(p[1] * DAYS), GROWTH), [1, 1], 0),
    "saturated at the start": (growth_curve, [1, 1, 1], 0),
    "dead at the start": (lambda x: (tg.relu(x - 1e9) - 1) ** 2, 0.0, 0),
    "bounded": (lambda x: -np.exp(-(x**2)), 10.0, -1),
    "flat bottom": (lambda x: x**4, 1.0, 0),
    "kink": (lambda x: abs(x - 1), 3.0, 0),
    "cusp": (lambda x: np.sqrt(abs(x - 1)), 3.3, 0),
    "level floor": (lambda x: tg.relu(1 - x), -3.0, 0),
    "start on a level floor": (lambda x: abs(x - 1) + abs(x + 1), 0.5, 2),
    "undefined nearby": (lambda x: x * np.log(x), 5.0, -1 / np.e),
    "start on a maximum": (np.cos, 0.0, -1),
    "start on a ridge": (lambda p: p[0] ** 2 - p[1] ** 2 + p[1] ** 4, [1.0, 0.0], -0.25),
    "start on a plateau": (lambda x: 1 - np.exp(-(x**2)), 8.0, 0),
    "start high on a wall": (np.cosh, 100.0, 1),
    "large offset": (lambda x: (x - 3) ** 2 + 1e9, 0.0, 1e9),
    "tiny units": (lambda x: np.cosh(1e9 * x - 3), 0.0, 1),
    "huge units": (lambda x: np.cosh(1e-9 * x - 3), 0.0, 1),
    "only the product matters": (lambda p: (p[0] * p[1] - 2) ** 2, [0.0, 0.0], 0),
    "branch": (lambda x: (x - 3) ** 2 if x > 0 else 9 - 6 * x, -5.0, 0),
    "rosenbrock": (rosenbrock, np.zeros(2), 0),
    "rosenbrock past the dense limit": (rosenbrock, np.zeros(210), 0),
    "duplicate columns": (lambda w: squared(w, np.c_[RAW, RAW], boston.y), np.zeros(26), BEST),
}


@pytest.mark.parametrize("name", MINIMA)
def test_a_minimum_is_found(name):
    loss, start, lowest = MINIMA[name]
    result = tg.minimize(loss, start)
    assert result.converged and result.loss == pytest.approx(lowest, rel=1e-12, abs=1e-6)


def separable(w):
    return tg.losses.binary_cross_entropy(cancer.X @ w[1:] + w[0], cancer.y)


def partly_separable(p):
    treated, well = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 1, 0, 1, 1, 1])
    return tg.losses.binary_cross_entropy(p[0] * treated + p[1], well)


NO_MINIMA = {
    "slope": (lambda x: x, 1.0, "falls without limit"),
    "hill": (lambda x: -(x**2), 0.0, "falls without limit"),
    "inflection": (lambda x: x**3, 1.0, "falls without limit"),
    "pole": (np.log, 1.0, "undefined just beyond"),
    "floor at zero": (np.exp, 1.0, "levels off"),
    "floor above zero": (lambda x: np.exp(x) + 1, 1.0, "levels off"),
    "slow floor": (lambda x: 1 / x + 1, 1.0, "levels off"),
    "floor in one direction": (
        lambda p: np.exp(p[0]) + np.cosh(p[1] - 1),
        [0.0, 0.0],
        "levels off",
    ),
    "separable classes": (separable, np.zeros(31), "separable classes"),
    "partly separable classes": (partly_separable, np.zeros(2), "separable classes"),
    "logarithm": (lambda x: -np.log(x), 1.0, "falls without limit"),
    "far peak": (lambda x: (x[1] - 1) ** 2 - np.exp(-((x[0] - 60) ** 2)), [0, 0], "has no effect"),
    "product": (lambda x: x.prod(), np.zeros(3), "falls without limit"),
    "tail among many": (lambda x: 1 / (1 + x[0] ** 2) + (x[1:] ** 2).sum(), np.ones(70), "level"),
    "very slow floor": (lambda x: 1 / np.log(x**2 + 2) + 1, 1.0, "level"),
    "no effect": (lambda x: 0 * x, 3.0, "level here in every parameter"),
}


@pytest.mark.parametrize("name", NO_MINIMA)
def test_no_minimum_is_reported(name):
    loss, start, words = NO_MINIMA[name]
    with pytest.warns(tg.ConvergenceWarning, match=words):
        assert tg.minimize(loss, start).status in ("stalled", "diverged")


@given(st.integers(0, 2**32), st.sampled_from([None, LBFGS()]))
@pytest.mark.filterwarnings("ignore::tinygrad_edu.ConvergenceWarning")
def test_scipy_cannot_improve_on_a_converged_curve_fit(seed, optimizer):
    rng = np.random.default_rng(seed)
    x = np.linspace(1, 5, 30)
    curve = lambda b: b[0] * np.exp(-b[1] * x) + b[2] / (1 + b[3] ** 2 * x**2)
    y = curve([3, 1, 2, 0.3]) + 0.01 * rng.normal(size=30)
    cost = lambda b: ((curve(b) - y) ** 2).sum() / 2
    result = tg.minimize(cost, np.exp(rng.normal(size=4)), optimizer=optimizer, max_steps=300)
    assert result.loss < result.history.loss[0]
    if result.converged:
        polished = least_squares(lambda b: curve(b) - y, result.params, x_scale="jac", max_nfev=10)
        assert polished.cost > result.loss * (1 - 1e-6)


@given(st.integers(0, 2**32))
def test_units_do_not_change_the_answer(seed):
    rng = np.random.default_rng(seed)
    units, worth = 10.0 ** rng.integers(-8, 9, 13), 10.0 ** rng.integers(-20, 21)
    result = tg.minimize(lambda w: worth * squared(w, RAW * units, boston.y), np.zeros(13))
    assert result.converged and result.loss / worth == pytest.approx(BEST, rel=1e-12)


@pytest.mark.parametrize("batch_size", [None, 32])
def test_a_great_fall_from_the_start_does_not_excuse_a_poor_end(batch_size):
    # The intercept falls into place at once, and the slope on the tiny column hardly moves.
    X = np.column_stack([SCALED[:, 5] / 1000, np.ones(506)])
    options = {"optimizer": SGD(), "batch_size": batch_size, "epochs": 200}
    result = tg.minimize(squared, np.zeros(2), (X, 1e6 + boston.y / 10), **options)
    assert result.status == "max_steps" and "narrow valley" in result.message


def test_absolute_error_reaches_the_linear_programme():
    sides = np.hstack([RAW, np.eye(506), -np.eye(506)])
    bounds = [(None, None)] * 13 + [(0, None)] * 1012
    best = linprog([0] * 13 + [1 / 506] * 1012, A_eq=sides, b_eq=boston.y, bounds=bounds).fun
    result = tg.minimize(lambda w: tg.losses.mae(RAW @ w, boston.y), np.zeros(13))
    assert result.converged and result.loss == pytest.approx(best, rel=1e-9)


@given(st.integers(0, 2**32))
def test_absolute_error_on_raw_heights(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(170, 10, 20).round()
    y = (0.6 * x - 35 + 2 * rng.normal(size=20)).round()
    cost = lambda p: tg.losses.mae(p[0] + p[1] * x, y)
    # Some best line passes through two of the points.
    pairs = [[i, j] for i in range(20) for j in range(20) if x[i] < x[j]]
    best = min(cost(np.polyfit(x[pair], y[pair], 1)[::-1]) for pair in pairs)
    result = tg.minimize(cost, [0, 0])
    assert result.converged and result.loss == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("seed", [0, 7, 15])
def test_a_symmetric_start_does_not_end_on_a_saddle(seed):
    rng = np.random.default_rng(seed)
    R = rng.normal(size=(120, 3)) @ rng.normal(size=(3, 100)) + 0.1 * rng.normal(size=(120, 100))
    start = np.ones((120, 3)), np.ones((3, 100))
    result = tg.minimize(lambda p: tg.losses.mse(p[0] @ p[1], R), start)
    best = (np.linalg.svd(R, compute_uv=False)[3:] ** 2).sum() / R.size
    assert result.converged and result.loss == pytest.approx(best, rel=1e-8)


def test_advice_points_the_right_way():
    assert "lower `lr`" in tg.minimize(np.square, 1, optimizer=SGD(lr=1), max_steps=10).message
    with pytest.warns(tg.ConvergenceWarning, match="above where it began"):
        tg.minimize(np.abs, 1, optimizer=Adam(lr=100), max_steps=1)
    apart = lambda w: tg.losses.binary_cross_entropy(w * np.array([-1, 1]), [0, 1])
    assert "fitted perfectly" in tg.minimize(apart, 0, optimizer=Adam(lr=2), max_steps=50).message


def test_a_hinge_loss_reaches_the_support_vector_machine():
    from sklearn.svm import SVC

    X, signs = tg.preprocessing.standardize(cancer.X), 2 * cancer.y - 1
    hinge = lambda p: tg.relu(1 - signs * (X @ p[0] + p[1])).mean() + 0.01 * tg.losses.l2(p[0])
    svm = SVC(kernel="linear", C=1 / (0.02 * len(X)), tol=1e-9).fit(X, signs)
    result = tg.minimize(hinge, [np.zeros(30), 0.0])
    assert result.converged
    assert result.loss == pytest.approx(hinge([svm.coef_[0], svm.intercept_[0]]), rel=1e-6)


@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.parametrize("optimizer", [SGD(), SGD(momentum=0.9), Adagrad(), RMSprop(), Adam()])
def test_a_measured_rate_arrives(optimizer, batch_size):
    options = {"optimizer": optimizer, "batch_size": batch_size}
    result = tg.minimize(squared, np.zeros(13), (SCALED, boston.y), **options)
    assert result.converged
    assert result.loss == pytest.approx(BEST, rel=2e-3 if batch_size else 1e-9)


@pytest.mark.parametrize("level", [2, 7, 100])
@pytest.mark.parametrize("optimizer", [SGD(), SGD(momentum=0.9), SGD(momentum=0.9, nesterov=True)])
def test_a_measured_rate_backs_off_where_the_curvature_grows(optimizer, level):
    result = tg.minimize(lambda x: np.exp(x) - level * x, 0.0, optimizer=optimizer)
    assert result.converged and result.params == pytest.approx(np.log(level), rel=1e-5)


def test_a_measured_rate_is_not_stopped_by_kinks():
    X, signs = tg.preprocessing.standardize(cancer.X), 2 * cancer.y - 1
    hinge = lambda w: tg.relu(1 - signs * (X @ w)).mean() + 0.01 * tg.losses.l2(w)
    result = tg.minimize(hinge, np.zeros(30), optimizer=SGD(), max_steps=3000)
    assert result.loss == pytest.approx(tg.minimize(hinge, np.zeros(30)).loss, rel=1e-5)


def test_weight_decay_is_part_of_the_objective():
    result = tg.minimize(lambda x: (x - 3) ** 2, 3.0, optimizer=SGD(weight_decay=1))
    assert result.converged and (result.params, result.loss) == pytest.approx((2, 3))


def test_gtol_does_not_take_a_large_saddle_for_a_minimum():
    # The start is on the ridge, so no gradient ever points down its sides.
    ridge = lambda w: np.cosh(w[1:]).sum() + np.cos(w[0])
    start = np.append(0, np.ones(1500))
    with pytest.warns(tg.ConvergenceWarning, match="saddle"):
        tg.minimize(ridge, start, optimizer=SGD(lr=0.5), gtol=1e-6)
    assert tg.minimize(ridge, start + 1, optimizer=SGD(lr=0.5), gtol=1e-6).converged


def test_only_a_budget_that_the_user_did_not_set_warns():
    slow = {"optimizer": SGD(lr=1e-6)}
    assert tg.minimize(np.square, 1.0, max_steps=5, **slow).status == "max_steps"
    with pytest.warns(tg.ConvergenceWarning, match="still falling"):
        tg.minimize(np.square, 1.0, **slow)


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_a_step_onto_an_infinite_slope_names_the_op(backend):
    with pytest.warns(tg.ConvergenceWarning), pytest.warns(tg.GradientWarning, match="sqrt"):
        result = tg.minimize(np.sqrt, 1.0, optimizer=SGD(lr=2.0), backend=backend)
    assert (result.status, result.params) == ("diverged", 1.0)


def test_a_weak_curvature_among_many_parameters_is_not_taken_for_none():
    X = np.eye(100, dtype=np.float32)
    X[:2, 1] = 1, 0.004
    y = X @ np.random.default_rng(3).normal(size=100).astype(np.float32)
    start, loss = np.zeros(100, np.float32), lambda w: ((X @ w - y) ** 2).sum()
    assert tg.minimize(loss, start, optimizer=SGD(lr=0.2), max_steps=400).status == "max_steps"

    rng = np.random.default_rng(4)
    A = np.linalg.qr(rng.normal(size=(120, 120)))[0] * np.logspace(0, -7, 120)
    b, newton = rng.normal(size=120), tg.optim.Newton()
    result = tg.minimize(lambda w: ((w @ A - b) ** 2).sum(), np.zeros(120), optimizer=newton)
    assert result.converged and result.loss < 1e-15
