"""Fits, classes and weights."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression

x, y = np.array([4, 1, 2]), np.array([7.0, 2.0, 4.0])
# Orthogonal columns of mean 0 and variance 1, for which both penalties have a closed form.
square = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])


def residuals(ax):
    return np.array(ax.collections[0].get_segments())


@pytest.mark.parametrize(
    "X",
    [
        list(x),
        x[:, None],
        pd.Series(x, dtype="Int64", name="a"),
        pd.DataFrame({"a": x}),
        pl.DataFrame({"a": x}),
        {"a": x},
    ],
)
def test_residuals_join_each_point_to_the_line(X):
    ax = tg.plot.fit(LinearRegression().fit(X, y), X, y)
    line = np.poly1d(np.polyfit(x, y, 1))
    assert_allclose(residuals(ax), [[[a, b], [a, line(a)]] for a, b in zip(x, y)])
    assert_allclose(ax.collections[1].get_offsets(), np.c_[x, y])
    along, curve = ax.lines[0].get_data()
    assert (along[0], along[-1]) == (1, 4)
    assert_allclose(curve, line(along))


@pytest.mark.parametrize(
    ("function", "X", "expected"),
    [
        (lambda x: x**2, x, x**2),
        (lambda x: 3, x, [3, 3, 3]),
        (lambda X: X @ [2.0], x[:, None], 2 * x),
        (lambda frame: frame["a"] + 1, pd.DataFrame({"a": x}), x + 1),
        (lambda x: tg.Tensor(2.0, requires_grad=True) * x, x, 2 * x),
    ],
)
def test_a_function_is_given_its_data_in_the_same_form(function, X, expected):
    assert_allclose(residuals(tg.plot.fit(function, X, y))[:, 1, 1], expected)


def test_two_fits_share_axes_without_residuals():
    ax = tg.plot.fit(np.sqrt, x, y, residuals=False)
    assert tg.plot.fit(np.log, x, y, residuals=False, ax=ax) is ax
    assert [entry.get_text() for entry in ax.get_legend().texts] == ["data", "fit", "fit 2"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_several_columns_are_drawn_against_the_prediction():
    ax = tg.plot.fit(LinearRegression().fit(square, [4, 0, 0, 0]), square, [4, 0, 0, 0])
    expected = [[[p, true], [p, p]] for p, true in zip([3, 1, 1, -1], [4, 0, 0, 0])]
    assert_allclose(residuals(ax), expected, atol=1e-9)


def test_a_classifier_shows_its_probability():
    X, labels = [0, 0, 0, 0, 1, 1], list("aaabab")
    ax = tg.plot.fit(LogisticRegression(l2=0).fit(X, labels), X, labels)
    assert ax.get_ylabel() == "probability of b"
    assert_allclose(residuals(ax)[:, :, 1].T, [[0, 0, 0, 1, 0, 1], [0.25] * 4 + [0.5] * 2])


def test_many_rows_are_sampled_and_a_wild_curve_is_cut():
    many = np.arange(50_000)
    ax = tg.plot.fit(lambda x: x, many, many)
    assert len(residuals(ax)) == 2000
    assert "2,000 of 50,000" in ax.collections[1].get_label()
    ax = tg.plot.fit(lambda x: 1e6 * (x - 1) * (x - 2) * (x - 4) + 4, x, y)
    assert ax.get_ylim() == (-3, 12)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_regions_follow_the_columns_by_name(frame):
    labels = ["high", "high", "low", "low"]
    model = LogisticRegression().fit(frame({"a": square[:, 0], "b": square[:, 1]}), labels)
    ax = tg.plot.decision_regions(model, frame({"b": square[:, 1], "a": square[:, 0]}), labels)
    regions = ax.images[0].get_array()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.images[0].origin) == ("b", "a", "lower")
    assert (regions[:200] == 1).all() and (regions[200:] == 0).all()
    points = {each.get_label(): each for each in ax.collections}
    assert_array_equal(points["low"].get_offsets(), [[1, -1], [-1, -1]])
    assert_allclose(points["low"].get_facecolor()[0], ax.images[0].to_rgba(1))


@pytest.mark.parametrize(
    ("function", "labels"),
    [
        (lambda X: X[:, 0] > 0, [1, 1, 0, 0]),
        (lambda X: np.sign(X[:, :1]), [1, 1, -1, -1]),
        (lambda X: ["yes" if row[0] > 0 else "no" for row in X], ["yes", "yes", "no", "no"]),
        (lambda X: X @ tg.Tensor([1.0, 0.0], requires_grad=True) > 0, [True, True, False, False]),
    ],
)
def test_regions_of_a_function(function, labels):
    regions = tg.plot.decision_regions(function, square, labels).images[0].get_array()
    assert (regions[:, :200] == 0).all() and (regions[:, 200:] == 1).all()


def test_many_regions_are_named():
    X = np.c_[np.cos(np.arange(9)), np.sin(np.arange(9))]
    model = SoftmaxRegression().fit(X, range(9))
    ax = tg.plot.decision_regions(model, X, range(9))
    assert [int(name.get_text()) for name in ax.texts] == list(range(9))
    assert list(model.predict([name.get_position() for name in ax.texts])) == list(range(9))


def test_confusion_matrix():
    ax = tg.plot.confusion_matrix(list("aaab"), list("abbb"), labels=["b", "a"])
    assert_array_equal(ax.images[0].get_array(), [[1, 0], [2, 1]])
    assert {cell.get_position(): cell.get_text() for cell in ax.texts}[0, 1] == "2"
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "a"]
    assert (ax.get_ylabel(), ax.get_title()) == ("true class", "2 of 4 right")
    ax = tg.plot.confusion_matrix(range(500), range(500))
    assert not ax.texts and len(ax.get_xticks()) <= 30


@pytest.mark.parametrize(
    ("penalty", "shrunk"),
    [
        ("l1", lambda w, s: np.sign(w) * np.maximum(abs(w) - s, 0)),
        ("l2", lambda w, s: w / (1 + 2 * s)),
    ],
)
def test_the_path_runs_from_the_free_weights_to_none(penalty, shrunk):
    model = LinearRegression()
    ax = tg.plot.regularization_path(model, square, square @ [3, -1] + 5, penalty=penalty)
    for line, free in zip(ax.lines, [3, -1], strict=True):
        strengths, weights = line.get_data()
        assert_allclose(weights, shrunk(free, strengths), atol=1e-8)
        assert_allclose(weights[[0, -1]], [free, 0], atol=0.02)
    assert repr(model) == "LinearRegression()" and not hasattr(model, "result_")


def test_a_path_names_the_largest_weights_and_leaves_a_fit_alone():
    iris = tg.datasets.load_iris()
    model = SoftmaxRegression(degree=2).fit(iris.X, iris.y)
    before = model.coef_.copy()
    ax = tg.plot.regularization_path(model, iris.X, iris.y, penalty="l2", strengths=[1, 0.1])
    assert_array_equal(model.coef_, before)
    assert len(ax.lines) == 42 and len(ax.get_legend().texts) == 15
    named = {line.get_label(): line.get_ydata()[0] for line in ax.lines}
    assert named["x2^2 (2)"] == model.set_params(l2=0.1).fit(iris.X, iris.y).coef_[2, 11]


def test_the_default_l1_path_of_a_classifier_ends_where_its_last_weight_does():
    ax = tg.plot.regularization_path(LogisticRegression(), [0, 1, 2, 3, 4], [1, 2, 1, 2, 2])
    weights = ax.lines[0].get_ydata()
    assert weights[-1] == 0 and weights[-3] > 0


def test_weight_images_share_one_scale_centred_on_zero():
    model = SoftmaxRegression().fit(np.eye(6), list("aabbcc"))
    found = tg.plot.weight_images(model, (2, 3))
    assert_array_equal([ax.images[0].get_array() for ax in found], model.coef_.reshape(3, 2, 3))
    ((low, high),) = {ax.images[0].get_clim() for ax in found}
    assert low == -high < 0
    (ax,) = tg.plot.weight_images(LogisticRegression().fit(np.eye(4), list("aabb")))
    assert ax.get_title() == "b" and (ax.images[0].get_array()[1] > 0).all()


def regions(model):
    return tg.plot.decision_regions(model, square, [0, 1, 1, 1])


def path(**options):
    return tg.plot.regularization_path(LinearRegression(), x, y, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.plot.fit(x, y, y), "fitted model or a function"),
        (lambda: tg.plot.fit(LogisticRegression(), x, list("aab")), "not fitted"),
        (lambda: tg.plot.fit(abs, x, y[:2]), "3 rows but y has 2"),
        (lambda: tg.plot.fit(abs, x, [1, None, 2]), "row 1"),
        (lambda: tg.plot.fit(abs, list("abc"), y), "text"),
        (lambda: tg.plot.fit(lambda x: x[:2], x, y), "prediction has 2"),
        (lambda: tg.plot.fit(lambda x: x * np.nan, x, y), "every prediction"),
        (lambda: tg.plot.fit(SoftmaxRegression().fit(x, x), x, x), "3 classes"),
        (lambda: regions(LinearRegression().fit(square, [0, 1, 1, 1])), "classifier"),
        (lambda: regions(lambda X: tg.sigmoid(X[:, 0])), "p > 0.5"),
        (lambda: regions(LogisticRegression()), "not fitted"),
        (lambda: regions(LogisticRegression), "classifier"),
        (lambda: regions(3), "classifier"),
        (lambda: tg.plot.decision_regions(SoftmaxRegression().fit(x, x), x, x), "two columns"),
        (lambda: tg.plot.confusion_matrix([], []), "no rows"),
        (lambda: tg.plot.confusion_matrix([0, 1], [0.2, 0.7]), "continuous"),
        (lambda: tg.plot.confusion_matrix([0, 1], [0, 1], ["a", "b"]), "not among the classes"),
        (lambda: path(penalty="lasso"), '"l1" or "l2"'),
        (lambda: path(strengths=[-1]), "0 or more"),
        (lambda: tg.plot.weight_images(SoftmaxRegression()), "not fitted"),
        (lambda: tg.plot.weight_images(LinearRegression().fit(np.eye(3), y)), "columns = 3"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()


def test_the_default_lasso_path_goes_on_until_every_weight_has_come_in():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, 200))
    X = np.c_[100 * a, 30 * b, 10 * c, 1e-3 * (a + 0.2 * d)]
    ax = tg.plot.regularization_path(LinearRegression(), X, a + b + c + d)
    weights = np.array([line.get_ydata() for line in ax.lines])
    assert weights[:, 0].all() and not weights[:, -1].any()
