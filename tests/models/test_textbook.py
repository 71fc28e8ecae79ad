"""Default fits and their standard errors, against statsmodels and the pseudo-inverse."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit
from scipy.stats import sem

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, Model, SoftmaxRegression

flat = lambda params: np.r_[params["b"], params["w"]]


class Poisson(Model):
    def row_loss(self, scores, y):
        return np.exp(scores) - y * scores

    def output(self, scores):
        return np.exp(scores)


def hard_table(kind, rng):
    X = rng.lognormal(0, 2, (600, 2)) if kind == "long tails" else rng.normal(size=(600, 2))
    y = rng.random(600) < expit(X @ [1, -0.5] - 4 * (kind == "rare events"))
    if "outlier" in kind:
        X[:, 0] *= rng.random(600) < (0.2 if "zeros" in kind else 1)
        X[y.argmax(), 0] = 10.0 ** rng.integers(2, 9)
    return X, y


@pytest.mark.parametrize(
    "kind", ["plain", "outlier", "outlier among zeros", "long tails", "rare events"]
)
@given(seed=st.integers(0, 2**32))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_default_classifier_is_the_textbooks(kind, seed):
    X, y = hard_table(kind, np.random.default_rng(seed))
    peer, model = sm.Logit(y, sm.add_constant(X)).fit(disp=0, maxiter=200), LogisticRegression()
    assert flat(model.fit(X, y).result_.params) == approx(peer.params, rel=1e-6, abs=1e-8)
    assert flat(model.standard_errors(X, y)) == approx(peer.bse, rel=1e-5)
    assert "no L2 penalty" in model.summary()


def test_the_default_softmax_is_the_textbooks():
    iris = tg.datasets.load_iris()
    X, model = iris.X[:, :1], SoftmaxRegression()
    peer = sm.MNLogit(iris.y, sm.add_constant(X)).fit(disp=0)
    assert model.fit(X, iris.y).predict_proba(X) == approx(peer.predict(), abs=1e-8)
    # Each weight is its class's difference from the first, less the mean of those differences.
    contrast = (np.eye(3) - 1 / 3)[:, 1:]
    covariance = contrast @ peer.cov_params()[1::2, 1::2] @ contrast.T
    assert model.standard_errors(X, iris.y)["w"][0] == approx(covariance.diagonal() ** 0.5)


@pytest.mark.parametrize("options", [{}, {"optimizer": tg.optim.Newton()}, {"precondition": False}])
@pytest.mark.parametrize("rare", [1, 30])
def test_classes_that_are_separable_in_part_get_the_small_penalty(rare, options):
    X, y = hard_table("plain", np.random.default_rng(0))
    X = np.c_[X, np.isin(np.arange(600), np.flatnonzero(y)[:rare])]
    model = LogisticRegression(**options).fit(X, y)
    assert model.result_.converged and "L2 penalty of 0.0001" in model.summary()
    assert np.abs(flat(tg.grad(model.loss)(model.result_.params, X, y))).max() < 1e-6
    with pytest.raises(ValueError, match="penalty"):
        model.standard_errors(X, y)


@pytest.mark.parametrize("degree", [1, 2])
def test_the_small_penalty_depends_on_neither_units_nor_one_row(degree):
    x = np.linspace(35, 41, 200)
    y, grid = abs(x - 37.5) < 1 if degree == 2 else x < 37.5, np.linspace(36, 39, 9)
    usual = LogisticRegression(degree=degree).fit(x, y)
    assert usual.score(x, y) > 0.98
    assert usual.loss(usual.result_.params, x, y) == approx(usual.result_.loss)
    moved = LogisticRegression(degree=degree).fit(1e3 * x + 1e6, y)
    assert moved.predict_proba(1e3 * grid + 1e6) == approx(usual.predict_proba(grid), abs=1e-5)
    spoiled = LogisticRegression(degree=degree).fit(np.r_[x, 1e4], np.r_[y, False])
    assert spoiled.predict_proba(grid) == approx(usual.predict_proba(grid), abs=0.1)


def test_standard_errors_of_a_regression(boston):
    (X, y), counts = boston, np.arange(506) % 3
    for options, table in ({}, sm.add_constant(X)), ({"fit_intercept": False}, X):
        found = LinearRegression(**options).fit(X, y).standard_errors(X, y)
        assert flat(found)[-table.shape[1] :] == approx(sm.OLS(y, table).fit().bse, rel=1e-9)
    found = LinearRegression().fit(X, y, counts).standard_errors(X, y, counts)
    repeated = sm.OLS(y.repeat(counts), sm.add_constant(X).repeat(counts, axis=0))
    assert flat(found) == approx(repeated.fit().bse, rel=1e-9)
    x = X[:, 5]
    found = LinearRegression(degree=3).fit(x, y).standard_errors(x, y)
    assert flat(found) == approx(sm.OLS(y, x[:, None] ** range(4)).fit().bse, rel=1e-7)
    for loss in lambda _, s, y: (y - s) ** 2, lambda _, s, y: 0.5 * (s - y) ** 2 + 7:
        found = type("Mine", (Model,), {"row_loss": loss})().fit(X, y).standard_errors(X, y)
        assert flat(found) == approx(sm.OLS(y, sm.add_constant(X)).fit().bse, rel=1e-7)
    assert LinearRegression(degree=0).fit(x, y).standard_errors(x, y)["b"] == approx(sem(y))
    peer = sm.Poisson(y.round(), sm.add_constant(x)).fit(disp=0)
    assert flat(Poisson().fit(x, y.round()).standard_errors(x, y.round())) == approx(peer.bse)


def test_standard_errors_that_would_mislead_are_refused(boston):
    X, y = boston
    for model, table, words in [
        (LinearRegression(l1=0.1), X, "penalty"),
        (LinearRegression(), np.c_[X, X[:, 0]], "repeat others"),
        (LinearRegression(), np.c_[X, np.ones(506)], "constant"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.fit(table, y).standard_errors(table, y)
    with pytest.raises(ValueError, match="rows and weights that it was fitted to"):
        LinearRegression().fit(X, y).standard_errors(X[::2], y[::2])


@given(st.integers(1, 12), st.sampled_from([2, 5, 30, 250]), st.booleans(), st.integers(0, 2**32))
def test_of_many_optima_the_shortest_is_chosen(rank, columns, has_intercept, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-9, 9, (12, rank)) @ rng.integers(-9, 9, (rank, columns))
    X, y = X * 2.0 ** rng.integers(-5, 5, columns), rng.normal(size=12)
    shortest = np.linalg.pinv(X - has_intercept * X.mean(axis=0), 1e-11) @ y
    found = LinearRegression(fit_intercept=has_intercept).fit(X, y).coef_
    assert found == approx(shortest, abs=1e-7 * np.abs(shortest).max() + 1e-15)


@pytest.mark.parametrize("options", [{"precondition": False}, {"batch_size": 10}])
def test_the_way_of_descending_does_not_choose_among_optima(options):
    x = np.linspace(1, 2, 40)
    model = LinearRegression(**options).fit(np.c_[x, 10 * x], 101 * x + 5)
    assert [*model.coef_, model.intercept_] == approx([1, 10, 5], rel=1e-2)


def test_of_many_polynomials_through_few_points_the_shortest_is_chosen():
    x, y = np.array([1.0, 2, 3]), [1, 5, 2]
    powers = x[:, None] ** [1, 2, 3]
    shortest = np.linalg.pinv(powers - powers.mean(axis=0), 1e-10) @ y
    assert LinearRegression(degree=3).fit(x, y).coef_ == approx(shortest)


def test_a_rare_column_among_many_is_found_to_separate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 300))
    y = rng.random(2000) < expit(X[:, 1])
    X[:, 0] = np.isin(np.arange(2000), np.flatnonzero(y)[:3])
    assert "L2 penalty of" in LogisticRegression().fit(X, y).summary()


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_rounding_to_float32_is_not_a_direction_of_the_data(table):
    inches, noise = np.random.default_rng(0).normal(68, 4, (2, 300))
    X = table(np.c_[inches, inches * 2.54].astype(np.float32))
    assert np.abs(LinearRegression().fit(X, 2 * inches + noise).coef_).max() < 1


def test_a_row_of_weight_zero_has_no_effect(boston, kind, rows):
    X, y = rows
    X[0], y[0] = 1e20, 1e20 if kind is LinearRegression else 0
    for method in "fit", "partial_fit":
        found = getattr(kind(degree=2), method)(X, y, sample_weight=np.arange(60) > 0)
        assert found.coef_ == approx(getattr(kind(degree=2), method)(X[1:], y[1:]).coef_)


class Squares(Model):
    def row_loss(self, scores, y):
        return (scores - y) ** 2 / 2


def test_behaviour_follows_what_a_model_computes(kind, rows):
    passing = {"row_loss": lambda self, scores, y: kind.row_loss(self, scores, y)}
    kinds = [kind, type("Same", (kind,), {}), type("Passing", (kind,), passing)]
    models = [each() for each in kinds + [Squares] * (kind is LinearRegression)]
    for model in models:
        model.fit(rows[0][:40], rows[1][:40]).partial_fit(rows[0][40:], rows[1][40:])
        assert model.coef_ == approx(models[0].coef_, rel=1e-9)
        assert model.summary().splitlines()[1] == models[0].summary().splitlines()[1]


def test_a_constant_in_the_loss_does_not_pass_a_poor_fit():
    X = np.random.default_rng(0).normal(size=(500, 3))
    y = np.random.default_rng(1).poisson(500 * np.exp(X @ [0.05, -0.03, 0.02]))
    assert Poisson(batch_size=32).fit(X, y).score(X, y) > Poisson().fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("degree, first", [(1, 1.7e9), (2, 10), (2, 1e4), (6, 1990)])
def test_the_printed_equation_is_the_fitted_one(degree, first):
    x = first + np.arange(30.0)
    model = LinearRegression(degree=degree).fit(x, 100 * np.sin(np.arange(30) / 9))
    equation = re.search(r"^y = (.*?)\nloss", model.summary(), re.M | re.S)[1]
    assert eval(f"({equation.replace('^', '**')})", {"x": x}) == approx(model.predict(x), abs=0.01)


def test_a_write_to_the_coefficients_is_refused(kind, rows):
    model = kind().fit(*rows)
    for values in [model.coef_] + [model.intercept_] * (kind is not LinearRegression):
        with pytest.raises(ValueError, match="read-only"):
            values[:] = 0


def test_a_regression_has_no_classes_to_mistake_weights_for():
    with pytest.raises(TypeError, match="sample_weight="):
        LinearRegression().partial_fit([0, 1], [0, 1], [1, 0])


def test_a_fitted_model_shows_its_fit_in_a_notebook():
    model = LinearRegression()
    assert model._repr_html_() is None
    assert "y = 1 + 2 * &lt;b&gt;" in model.fit({"<b>": [0, 1]}, [1, 3])._repr_html_()
