"""`partial_fit` on raw columns, with rows that come alone, in chunks, and sorted."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression
from tinygrad_edu.moments import moments

ORDERS = {
    "shuffled": lambda X, y: np.random.default_rng(0).permutation(len(y)),
    "by_target": lambda X, y: np.argsort(y, kind="stable"),
    "by_column": lambda X, y: np.argsort(X[:, 0], kind="stable"),
}


def stream(model, X, y, size, order="shuffled", passes=1, weights=None):
    classes = None if isinstance(model, LinearRegression) else np.unique(y)
    for _ in range(passes):
        for i in np.split(ORDERS[order](X, y), range(size, len(y), size)):
            model.partial_fit(X[i], y[i], classes, None if weights is None else weights[i])
    return model


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("order", ORDERS)
def test_least_squares_is_exact_in_one_pass(boston, order, size):
    X, y = boston
    found = stream(LinearRegression(), X, y, size, order).predict(X)
    assert found == approx(LinearRegression().fit(X, y).predict(X), abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 0.5},
        {"l1": 0.5},
        {"precondition": False},
        {"fit_intercept": False},
        {"degree": 2},
        {"degree": 0},
    ],
)
def test_least_squares_is_exact_with_options_weights_and_after_fit(boston, options):
    X, y, weights = boston[0][:, [0, 3, 5]], boston[1], np.linspace(1, 50, 506)
    model = LinearRegression(**options).fit(X[:100], y[:100], weights[:100])
    stream(model, X[100:], y[100:], 25, weights=weights[100:])
    expected = LinearRegression(**options).fit(X, y, weights)
    assert model.predict(X) == approx(expected.predict(X), abs=1e-6)
    assert model.result_.loss == approx(expected.result_.loss)


def test_least_squares_on_hard_columns(boston):
    X, y = boston[0][:100], boston[1][:100]
    hard = np.c_[X, X[:, 0], np.ones(100)] + 1e9
    best = LinearRegression().fit(X, y).score(X, y)
    assert stream(LinearRegression(), hard, y, 1).score(hard, y) == approx(best, abs=1e-5)
    x = np.linspace(0, 1, 100)[:, None]
    y = np.sin(6 * x[:, 0])
    assert stream(LinearRegression(degree=9), x, y, 1, "by_column").score(x, y) > 0.9999


def test_an_outlying_row_is_no_divergence_but_a_runaway_is(boston):
    model = LinearRegression(optimizer=tg.optim.SGD(lr=0.01))
    for i in np.arange(506)[:, None]:
        model.partial_fit(boston[0][i], boston[1][i])
    assert stream(model, *boston, 1).score(*boston) > 0.5
    with pytest.raises(RuntimeError, match="diverged"):
        stream(model.set_params(optimizer=tg.optim.SGD(lr=1.0)), *boston, 1)


@pytest.mark.parametrize("size, passes, gap", [(1, 2, 0.15), (50, 10, 0.04)])
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "kind, name, options",
    [
        (LinearRegression, "boston", {"batch_size": 16}),
        (LogisticRegression, "breast_cancer", {}),
        (SoftmaxRegression, "iris", {}),
    ],
)
def test_sgd_nears_the_fit_to_all_rows(kind, name, options, order, size, passes, gap):
    data = getattr(tg.datasets, f"load_{name}")()
    best = kind(**options).fit(data.X, data.y).score(data.X, data.y)
    model = stream(kind(**options), data.X, data.y, size, order, passes)
    assert model.score(data.X, data.y) > best - gap


def test_units_do_not_matter(kind, rows):
    X, y = rows
    other = X * [1e-6, 1e6, 1] + [0, 0, 1e6]
    first, second = stream(kind(), X, y, 7), stream(kind(), other, y, 7)
    assert second.coef_ * [1e-6, 1e6, 1] == approx(first.coef_, rel=1e-5)


def test_single_rows_do_not_wreck_a_fit(kind):
    name = {LinearRegression: "boston", LogisticRegression: "breast_cancer"}.get(kind, "iris")
    data = getattr(tg.datasets, f"load_{name}")()
    model = kind().fit(data.X, data.y).set_params(batch_size=16)
    before = model.score(data.X, data.y)
    for i in np.random.default_rng(0).integers(len(data.y), size=(60, 1)):
        assert model.partial_fit(data.X[i], data.y[i]).score(data.X, data.y) > before - 0.05


def test_a_given_rate_takes_the_textbook_step():
    model = LinearRegression(optimizer=tg.optim.SGD(lr=0.1), precondition=False)
    model.partial_fit([2.0], [3.0]).partial_fit([1.0], [0.0])
    assert [*model.coef_, model.intercept_] == approx([0.6 - 0.09, 0.3 - 0.09])


def test_state_and_schedule_go_on_from_call_to_call(kind, rows):
    adam = tg.optim.Adam(lr=tg.optim.ExponentialDecay(0.01, 0.5))
    model = kind(optimizer=adam, precondition=False, max_steps=3)
    for _ in range(3):
        model.partial_fit(*rows)
    assert model.coef_ == approx(kind(**model.get_params()).fit(*rows).coef_, rel=1e-9)


@pytest.mark.parametrize(
    "optimizer",
    [
        tg.optim.SGD(),
        tg.optim.SGD(momentum=0.9),
        tg.optim.Adam(),
        tg.optim.Adagrad(),
        tg.optim.RMSprop(),
    ],
    ids=["SGD", "momentum", "Adam", "Adagrad", "RMSprop"],
)
def test_other_optimizers_need_no_rate(boston, optimizer):
    model = stream(LinearRegression(optimizer=optimizer), *boston, 10, passes=5)
    assert model.score(*boston) > 0.6


def test_a_weight_means_the_same_in_every_call():
    model = LogisticRegression()
    for _ in range(100):
        model.partial_fit([0], ["a"], ["a", "b"], [1]).partial_fit([0], ["b"], None, [9])
    assert model.predict_proba([0])[0, 1] == approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"optimizer": tg.optim.LBFGS()}, "forget the earlier"),
        ({"degree": 2}, "degree has changed"),
        ({"fit_intercept": False}, "fit_intercept has changed"),
    ],
)
def test_options_that_cannot_go_on(kind, rows, options, message):
    with pytest.raises(ValueError, match=message):
        kind().partial_fit(*rows).set_params(**options).partial_fit(*rows)


def test_classes_are_fixed_by_the_first_call():
    with pytest.raises(ValueError, match="classes="):
        SoftmaxRegression().partial_fit([1], ["a"])
    model = SoftmaxRegression().partial_fit([1], ["a"], classes=["b", "a"])
    with pytest.raises(ValueError, match="label 'c'"):
        model.partial_fit([1], ["c"])
    with pytest.raises(ValueError, match="classes differ"):
        model.partial_fit([1], ["a"], classes=["a", "b", "c"])


def with_outlier(row=0, value=9_999_999, label=True):
    rng = np.random.default_rng(0)
    X = rng.normal(40, 10, (600, 2))
    y = rng.logistic(size=600) < (X[:, 0] - 40) / 3
    clean = LogisticRegression().fit(X, y)
    X[row, 0], y[row] = value, label
    return X, y, clean


@pytest.mark.parametrize("value", [3e4, 9_999_999])
@pytest.mark.parametrize("size, row", [(600, 0), (50, 0), (50, 580), (2, 1), (1, 0), (1, 40)])
def test_one_outlier_does_not_flatten_a_stream(size, row, value):
    X, y, clean = with_outlier(row, value)
    model = LogisticRegression()
    for rows in np.split(np.arange(600), 600 // size):
        model.partial_fit(X[rows], y[rows], [False, True])
    assert model.coef_[0, 0] == approx(clean.coef_[0, 0], rel=0.4)
    assert model.score(X, y) > clean.score(X, y) - 0.03


def test_a_stream_recovers_from_an_outlier_that_it_could_not_recognise():
    X, y, clean = with_outlier(row=3)
    X[:3], model = 40, LogisticRegression()
    for rows in np.split(np.arange(600), [4, *range(50, 600, 50)]):
        model.partial_fit(X[rows], y[rows], [False, True])
    assert model.score(X, y) > clean.score(X, y) - 0.03


def test_a_stream_drops_a_penalty_that_an_outlier_set_in_a_version_1_file():
    X, y, clean = with_outlier()
    model = LogisticRegression().partial_fit(X, y)
    seen = moments(X)
    model._fit = replace(model._fit, moments=seen, chosen_l2=1e-4 * seen.variance)
    assert model.partial_fit(X, y).coef_[0, 0] == approx(clean.coef_[0, 0], rel=0.4)


@pytest.mark.parametrize("options", [{"batch_size": 64}, {"optimizer": tg.optim.Adam()}])
def test_first_order_fits_pass_an_outlier_or_name_it(options):
    X, y, clean = with_outlier(value=1e5)
    found = LogisticRegression(**options).fit(X, y)
    assert found.coef_ == approx(clean.coef_, abs=0.03)
    X, y, _ = with_outlier(label=False)
    with pytest.warns(tg.ConvergenceWarning, match="column 'age' has a value far"):
        LogisticRegression(**options, epochs=5).fit({"other": X[:, 1], "age": X[:, 0]}, y)


def test_a_failed_call_changes_nothing(rows, kind):
    X, y = rows
    model, twin = (kind(optimizer=tg.optim.Adam(lr=0.1)).partial_fit(X, y) for _ in range(2))
    with pytest.raises(ZeroDivisionError):
        model.set_params(callback=lambda _: 1 / 0).partial_fit(X + 5, y)
    model.set_params(callback=None)
    assert model.partial_fit(X, y).coef_ == approx(twin.partial_fit(X, y).coef_, rel=1e-12)


@pytest.mark.parametrize("size", [2_000, 2_049])  # the second leaves one row for a last step
def test_a_long_stream_takes_fewer_steps_to_the_same_fit(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20 * size, 5))
    y = X @ np.arange(-2, 3) + rng.logistic(size=len(X)) > 0
    excess = lambda model: model.loss(model.result_.params, X, y) - best
    best = LogisticRegression().fit(X, y).result_.loss
    grown = stream(LogisticRegression(), X, y, size)
    small = stream(LogisticRegression(batch_size=16), X, y, size)
    assert grown.n_iter_ <= small.n_iter_ / 4 and small.n_iter_ == np.ceil(size / 16)
    assert excess(grown) < 1.2 * excess(small) < 0.01 * best
