"""Slips that newcomers make with models. Each is answered with its cause and its cure."""

import types

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import tinygrad_edu as tg
from tinygrad_edu.models import Classifier, LinearRegression, LogisticRegression, SoftmaxRegression


class Hinge(Classifier):
    def row_loss(self, scores, y):
        return tg.relu(1 - (2 * y - 1) * scores) ** 2


@pytest.mark.parametrize(
    "name, cure", [("lr", r"SGD\(lr="), ("C", "l2="), ("max_iter", "max_steps="), ("x", "from l1")]
)
def test_an_unknown_option(kind, rows, name, cure):
    for call in (kind, Hinge, kind().set_params, lambda **options: kind().fit(*rows, **options)):
        with pytest.raises((TypeError, ValueError), match=f"no option '{name}'.*{cure}"):
            call(**{name: 1})


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_option_given_to_fit(kind, rows, method):
    with pytest.raises(TypeError, match=rf"write {kind.__name__}\(epochs=...\).{method}\("):
        getattr(kind(), method)(*rows, epochs=5)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_an_extra_column_is_named_whatever_it_holds(frame):
    X = {"a": [1, 2, 4], "b": [0, 1, 0]}
    model, scaler = LinearRegression().fit(X, [1, 2, 3]), tg.preprocessing.Standardizer().fit(X)
    for call in (model.predict, scaler.transform):
        with pytest.raises(ValueError, match=r"has the new \['name'\]: pass the columns"):
            call(frame(X | {"name": list("xyz")}))
    with pytest.raises(ValueError, match=r"single value.*\{'a': \[40\], ...\}"):
        model.predict({"a": 40, "b": 18})


@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
@pytest.mark.parametrize("columns", [1, 3])
def test_the_loss_at_parameters_shaped_like_coef(kind, rows, columns):
    X, y = rows[0][:, :columns], rows[1] > 0
    model = kind().fit(X, y)
    for each in (model, kind()):
        with pytest.raises(ValueError, match="result_.params.*coef_ has them the other way"):
            each.loss({"w": model.coef_, "b": model.intercept_}, X, y)
    with pytest.raises(TypeError, match='dict with "w" and "b"'):
        model.loss(model.coef_, X, y)


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1, 1], [0, 1, 2, 2]])
def test_a_loss_of_one_score_needs_is_binary(y):
    with pytest.raises(ValueError, match="set is_binary = True"):
        Hinge().fit(range(len(y)), y)


def test_only_the_log_loss_makes_scores_log_odds():
    binary = type("Binary", (Hinge,), {"is_binary": True})
    assert "\nscore of b against a =" in binary().fit([1, 2, 3], list("aab")).summary()
    assert "\nlog-odds of b against a =" in LogisticRegression().fit([1, 2], list("ab")).summary()


def test_a_score_on_labels_that_match_no_class():
    model = LogisticRegression().fit([1, 2], ["no", "yes"])
    with pytest.raises(ValueError, match=r"none of the labels in y, \['No', 'Yes'\]"):
        model.score([1, 2], ["No", "Yes"])
    assert model.score([1, 2], ["yes", "maybe"]) == 0


@pytest.mark.parametrize("precondition", [True, False])
def test_only_raw_columns_are_told_to_be_standardised(boston, precondition):
    model = LinearRegression(optimizer=tg.optim.SGD(lr=5.0), precondition=precondition)
    with pytest.raises(RuntimeError, match="lower `lr`") as caught:
        model.fit(*boston)
    assert ("standardise" in str(caught.value)) != precondition


def test_a_chunk_without_weight_teaches_nothing(kind, rows):
    X, y = rows
    classes = None if kind is LinearRegression else np.unique(y)
    model = kind().partial_fit(X, y, classes, 0 * y).partial_fit(X[:1], y[:1])
    model.partial_fit(X, y, sample_weight=0 * y).partial_fit(X, y)
    expected = kind().partial_fit(X[:1], y[:1], classes).partial_fit(X, y)
    assert np.array_equal(model.coef_, expected.coef_)
    with pytest.raises(ValueError, match="60 rows but sample_weight has 2"):
        model.partial_fit(X, y, sample_weight=[0, 0])


def test_two_weights_without_an_intercept_can_be_drawn(rows, kind):
    columns = 1 if kind is SoftmaxRegression else 2
    result = kind(fit_intercept=False).fit(rows[0][:, :columns], rows[1] > 0).result_
    assert result.loss_at(result.params) == approx(result.loss)


@pytest.mark.parametrize("place", ["instance", "bound", "class"])
@pytest.mark.parametrize(
    "name, method, intercept",
    [
        ("row_loss", lambda self, scores, y: (scores - y - 1) ** 2, 2),
        ("scores", lambda self, params, X: X @ params["w"] + params["b"] + 3, -2),
    ],
)
def test_a_replaced_method_shares_no_code(name, method, intercept, place, monkeypatch, tmp_path):
    x, y, model = [1, 2, 3], [3, 5, 7], LinearRegression(backend="numpy")
    for _ in range(2):
        with monkeypatch.context() as patch:
            if place == "class":
                patch.setattr(LinearRegression, name, method)
            elif place == "bound":
                setattr(model, name, types.MethodType(method, model))
            else:
                setattr(model, name, lambda *arguments: method(None, *arguments))
            assert model.fit(x, y).intercept_ == approx(intercept)
            with pytest.raises(TypeError, match="define the method in a subclass"):
                model.save(tmp_path / "model.npz")
        assert LinearRegression(backend="numpy").fit(x, y).intercept_ == approx(1)
