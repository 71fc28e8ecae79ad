"""The metrics against scikit-learn's, and on bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics as peer

import tinygrad_edu as tg
from tinygrad_edu import metrics

QUANTITIES = {
    metrics.mse: peer.mean_squared_error,
    metrics.rmse: peer.root_mean_squared_error,
    metrics.mae: peer.mean_absolute_error,
    metrics.r2: peer.r2_score,
}
RNGS = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize("metric", QUANTITIES)
@given(
    RNGS,
    st.integers(2, 30),
    st.booleans(),
    st.sampled_from([list, pd.Series, pl.Series, np.vstack]),
)
def test_errors_of_quantities(metric, rng, rows, is_weighted, convert):
    true, predicted = rng.normal(size=(2, rows))
    weights = rng.random(rows) if is_weighted else None
    found = metric(convert(true), predicted, weights)
    assert type(found) is float
    assert found == approx(QUANTITIES[metric](true, predicted, sample_weight=weights), rel=1e-9)


@given(
    RNGS,
    st.sampled_from([[0, 1], [False, True], [-1, 1], [1, 2], [1, 2, 3], [0, 1, 2], list("abcd")]),
    st.booleans(),
)
def test_metrics_of_classes(rng, classes, is_weighted):
    true, predicted = (
        np.r_[classes, rng.choice(classes, 20)],
        rng.choice(classes, 20 + len(classes)),
    )
    weights = rng.random(len(true)) if is_weighted else None
    p = rng.dirichlet(np.ones(len(classes)), len(true))
    expected = peer.log_loss(true, p, sample_weight=weights)
    assert metrics.log_loss(true, p, weights) == approx(expected)
    assert metrics.log_loss(true, p[:, ::-1], weights, classes[::-1]) == approx(expected)
    assert len(classes) > 2 or metrics.log_loss(true, p[:, 1], weights) == approx(expected)
    expected = peer.accuracy_score(true, predicted, sample_weight=weights)
    assert metrics.accuracy(true.tolist(), predicted, weights) == approx(expected)
    for labels in (None, classes[::-1]):
        expected = peer.confusion_matrix(true, predicted, labels=labels)
        assert np.array_equal(metrics.confusion_matrix(true.tolist(), predicted, labels), expected)


def test_lesson_three_equal_accuracy_hides_unequal_log_loss():
    for p, expected in ([0.9, 0.8, 0.6, 0.4], 0.4389051057), ([0.6, 0.6, 0.6, 0.05], 1.132052286):
        assert metrics.accuracy([1] * 4, np.array(p) > 0.5) == 0.75
        assert metrics.log_loss([1] * 4, p) == approx(expected, rel=1e-9)


def test_edge_values():
    assert metrics.mse(np.uint8([0]), np.uint8([200])) == 40_000
    assert metrics.r2([0.1] * 3, [0.1] * 3) == 1 and metrics.r2([0.1] * 3, [0.2] * 3) == 0
    assert metrics.r2(1e9 + np.array([1, 2, 3]), 1e9 + np.array([1, 2, 4])) == approx(0.5)
    assert metrics.log_loss([0, 1], [0.0, 1.0]) == 0 and metrics.log_loss([1], [0.0]) == np.inf


@pytest.mark.parametrize(
    "metric", [*QUANTITIES, metrics.accuracy, metrics.log_loss, metrics.confusion_matrix]
)
@pytest.mark.parametrize(
    "true, predicted, message",
    [
        ([0, 1], [0, 1, 1], "y_true has 2 rows but .* has 3"),
        ([0, np.nan], [0, 1], "y_true has NaN"),
        ([0, 1], [0, np.inf], "infinity in row 1"),
        ([], [], "no rows"),
        (np.eye(2), [0, 1], "one value for each row"),
        (pd.Series([0, 1]), pd.Series([0, 1])[::-1], "different orders"),
    ],
)
def test_bad_input(metric, true, predicted, message):
    with pytest.raises(ValueError, match=message):
        metric(true, predicted)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: metrics.accuracy([0, 1], [0.2, 0.9]), "continuous"),
        (lambda: metrics.accuracy([0, 1], ["0", "1"]), "text labels"),
        (lambda: metrics.log_loss([0, 1], [-2.0, 3.0]), "probabilities must lie"),
        (lambda: metrics.log_loss([0, 1], [[0.1, 0.2], [0.3, 0.1]]), "sum to 1"),
        (lambda: metrics.log_loss(["a", "b"], np.full((2, 4), 0.25)), "labels=model.classes_"),
        (lambda: metrics.log_loss([1, 2], np.full((2, 4), 0.25)), "labels=model.classes_"),
        (lambda: metrics.confusion_matrix([0, 1], [0, 2], labels=[0, 1]), "label 2"),
        (lambda: metrics.confusion_matrix([0, 1], [0, 1], labels=[0, 1, 1]), "more than once"),
    ],
)
def test_mistakes_with_classes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


READERS = {
    "metric": lambda w: metrics.rmse([1, 3], w),
    "metric of a list": lambda w: metrics.r2([1, 3], [w[0], w[1]]),
    "weights": lambda w: metrics.accuracy([0, 1], [0, 0], w),
    "standardize": tg.preprocessing.standardize,
    "predict": lambda w: tg.models.LinearRegression().fit([1, 2], [1, 2]).predict({"x": w}),
    "fit": lambda w: tg.models.LinearRegression().fit([1, 2], w).coef_,
    "least_squares": lambda w: tg.models.least_squares(w, [1, 2])[0],
}


@pytest.mark.parametrize("name", READERS)
def test_no_reader_of_tables_drops_a_gradient(name):
    read, w = READERS[name], tg.Tensor([1.0, 2.0], requires_grad=True)
    with pytest.raises(TypeError, match=r"gradient would be lost.*tg.losses.*detach\(\)"):
        read(w)
    assert read(w.detach()) == approx(read(w.numpy()))
    with tg.no_grad():
        assert read(w) == approx(read(w.numpy()))
