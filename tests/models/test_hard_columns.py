"""Columns that are nearly dependent, against least squares in exact fractions."""

import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression
from tinygrad_edu.preprocessing import polynomial_features, polynomial_terms

YEARS = np.arange(1990.0, 2021)
WAVE = np.sin((YEARS - 1990) / 4)


def exact(X, y, degree=1, l2=0):
    """The least objective, and the intercept and weights that reach it."""
    fractions = np.vectorize(Fraction, otypes=[object])
    X, y = fractions(X.reshape(len(X), -1)), fractions(y)
    terms = [(), *polynomial_terms(X.shape[1], degree)]
    P = np.array([[Fraction(math.prod(row[list(term)])) for term in terms] for row in X])
    system = P.T @ np.c_[P, y] / len(y)
    slopes = system[:, -1].copy()
    for i in range(1, len(terms)):
        system[i, i] += 2 * Fraction(l2)
    for i in range(len(terms)):
        pivot = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot)
        system[i] = pivot
    return float((y @ y / len(y) - slopes @ system[:, -1]) / 2), system[:, -1].astype(float)


def row_by_row(model, X, y):
    for i in np.arange(len(y))[:, None]:
        assert model.partial_fit(X[i], y[i]).result_.converged
    return model


@pytest.mark.parametrize("l2", [0, 1e-12, 1e-3])
@pytest.mark.parametrize("degree", [2, 6, 9])
def test_a_polynomial_on_years_reaches_the_optimum(degree, l2):
    loss, params = exact(YEARS, WAVE, degree, l2)
    whole = LinearRegression(degree=degree, l2=l2).fit(YEARS, WAVE)
    begun = LinearRegression(degree=degree, l2=l2).fit(YEARS[:-1], WAVE[:-1])
    streamed = row_by_row(LinearRegression(degree=degree, l2=l2), YEARS, WAVE)
    for model in (whole, row_by_row(begun, YEARS[-1:], WAVE[-1:]), streamed):
        error = tg.metrics.mse(WAVE, model.predict(YEARS)) / 2
        assert model.result_.converged
        assert model.result_.loss == approx(loss, rel=1e-6)
        assert error + l2 * (model.coef_**2).sum() == approx(loss, rel=1e-6)
        assert np.r_[model.intercept_, model.coef_] == approx(params, rel=1e-5, abs=0)


@pytest.mark.parametrize("l2", [0, 1e-9, 0.1])
@pytest.mark.parametrize("shifts", [(2000, 2000), (1e6, 0), (-300, 5e4)])
def test_products_of_columns_far_from_zero(shifts, l2):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 30, (40, 2)) + np.array(shifts, float), rng.integers(0, 9, 40) / 1
    loss, _ = exact(X, y, 4, l2)
    model = LinearRegression(degree=4, l2=l2).fit(X, y)
    assert model.result_.converged and model.result_.loss == approx(loss, rel=1e-8)
    error = tg.metrics.mse(y, model.predict(X)) / 2
    assert error + l2 * (model.coef_**2).sum() == approx(loss, rel=1e-8)


def test_a_higher_degree_never_fits_the_training_rows_worse():
    data = tg.datasets.load_height_weight("train")
    losses = [LinearRegression(degree=d).fit(data.X, data.y).result_.loss for d in range(13)]
    assert losses == sorted(losses, reverse=True) and losses[-1] < 1e-15


def test_a_classifier_without_a_penalty_is_centred_too():
    x, y = YEARS.repeat(4), np.random.default_rng(0).integers(0, 2, 124)
    far, near = (LogisticRegression(degree=7, l2=0).fit(t, y) for t in (x, x - 2000))
    assert far.predict_proba(x) == approx(near.predict_proba(x - 2000), abs=1e-6)


@pytest.mark.parametrize("l2", [0, 1e-3])
def test_a_centred_polynomial_is_kept_whole_and_reported_in_the_users_units(l2, tmp_path):
    seen = []
    model = LinearRegression(degree=8, l2=l2, callback=seen.append).fit(YEARS, WAVE)
    for params in (seen[-1].params, model.result_.history.params[-1]):
        assert list(params) == ["w", "b"] and params["w"] == approx(model.coef_, rel=1e-9)
    model.set_params(callback=None).save(tmp_path / "model.npz")
    copies = [tg.models.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))]
    for _ in range(2):
        for other in copies:
            assert np.array_equal(other.predict(YEARS), model.predict(YEARS))
        for each in (model, *copies):
            each.partial_fit([2021], [1])
    with pytest.raises(ValueError, match="centred powers.*call fit"):
        model.set_params(l1=0.1).partial_fit([2021], [1])


@pytest.mark.parametrize("l2", [0, 1e-3])
@pytest.mark.parametrize(
    "extra", [YEARS * 1.8 + 0.1, np.resize([0.3, 0.1 + 0.2], 31), np.full(31, 0.1)]
)
def test_centring_does_not_make_a_column_out_of_rounding(extra, l2):
    X = np.c_[YEARS, extra]
    model = LinearRegression(degree=3, l2=l2).fit(X, WAVE)
    assert model.result_.loss > exact(YEARS, WAVE, 3)[0] * (1 - 1e-9)
    assert model.predict(X * [1, 1 + 4e-16]) == approx(model.predict(X), abs=1e-6)


@pytest.mark.parametrize(
    "options, cure",
    [
        ({"degree": 7, "fit_intercept": False}, "subtract a typical value"),
        ({"degree": 4, "l1": 1e-12}, "subtract a typical value"),
        ({"degree": 40}, "exist: lower `degree`"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_powers_that_rounding_has_run_together_are_named(options, cure, method):
    years = np.linspace(1990, 2020, 100)
    with pytest.warns(tg.ConvergenceWarning, match=f"column 'year' are too alike.*{cure}"):
        model = getattr(LinearRegression(**options), method)({"year": years}, np.sin(years / 4))
    assert model.result_.status == "stalled"


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"l1": 1e-3}])
def test_powers_of_a_column_with_few_values_are_no_fault(options):
    x = np.arange(30) % 3
    assert LinearRegression(degree=5, **options).fit(x, x**2).result_.converged


@pytest.mark.parametrize("first", [1, 30])
def test_online_least_squares_keeps_a_direction_that_covariances_lose(first):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 60))
    X, y = np.c_[a, a + 1e-9 * b], b + 0.1 * noise
    model = row_by_row(LinearRegression().fit(X[:first], y[:first]), X[first:], y[first:])
    assert tg.metrics.mse(y, model.predict(X)) / 2 == approx(exact(X, y)[0], rel=1e-5)


def test_a_chain_of_columns_that_each_look_independent_enough():
    Z = np.random.default_rng(0).normal(size=(60, 5))
    X, y = np.c_[Z[:, 0], Z[:, :3] + 2e-3 * Z[:, 1:4]], Z[:, 3] + 0.1 * Z[:, 4]
    online = LinearRegression().fit(X[:-1], y[:-1]).partial_fit(X[-1:], y[-1:])
    for model in (LinearRegression().fit(X, y), online):
        assert tg.metrics.mse(y, model.predict(X)) / 2 == approx(exact(X, y)[0], rel=1e-6)


def test_a_long_stream_does_not_make_a_column_out_of_rounding():
    a, b, y = np.random.default_rng(0).normal(size=(3, 1000))
    X = np.c_[a + 1e9, b + 1e9, a + b + 1e9]
    model = row_by_row(LinearRegression(), X, y)
    assert model.predict(X) == approx(
        LinearRegression().fit(np.c_[a, b], y).predict(np.c_[a, b]), abs=1e-4
    )


def test_a_wide_polynomial_needs_little_more_than_its_features_and_one_matrix():
    digits = tg.datasets.load_digits()
    X, y, weights = digits.X[:300, 10:50], digits.y[:300] % 3, np.arange(300) % 4
    tracemalloc.start()
    model = SoftmaxRegression(degree=3).fit(X, y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    features = polynomial_features(X, 3)
    assert peak < 3.5 * features.nbytes
    loss, slopes = tg.value_and_grad(model.loss)(model.result_.params, X, y, weights)
    assert model.result_.converged and loss == approx(model.result_.loss, rel=1e-9)
    assert np.abs(slopes["w"].T / (features.std(axis=0) + 1)).max() < 1e-7
