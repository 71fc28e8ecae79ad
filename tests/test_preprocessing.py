"""Preprocessing against scikit-learn's, and the moments that it rests on."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import tinygrad_edu as tg
from tinygrad_edu.moments import moments, root_of
from tinygrad_edu.preprocessing import (
    Standardizer,
    polynomial_features,
    polynomial_names,
    standardize,
    train_test_split,
)

TABLES = st.builds(
    lambda seed, *shape: np.random.default_rng(seed).normal(3, 2, shape),
    st.integers(0, 2**32),
    st.integers(2, 20),
    st.integers(1, 4),
)


@given(TABLES)
def test_standardising(X):
    ours, theirs = Standardizer().fit(X), StandardScaler().fit(X)
    assert standardize(X.tolist()) == approx(theirs.transform(X))
    assert ours.transform(X + 1) == approx(theirs.transform(X + 1))
    assert ours.inverse_transform(ours.transform(X)) == approx(X)


def test_constant_shifted_and_flat_columns():
    X = np.c_[[0.1] * 3, [0.3, 0.1 + 0.2, 0.3], 1e9 + np.arange(3), 1e-30 * np.arange(3)]
    steps = [-(1.5**0.5), 0, 1.5**0.5]
    assert standardize(X) == approx(np.c_[[0] * 3, [0] * 3, steps, steps])
    assert standardize([1, 2, 3]) == approx(steps) and standardize([[1], [2]]).shape == (2, 1)


def test_a_standardizer_matches_columns_by_name():
    scaler = Standardizer().fit(pd.DataFrame({"a": [0, 2], "b": [0, 20]}))
    assert scaler.transform(pl.DataFrame({"b": [30], "a": [0]})).tolist() == [[-1, 2]]
    with pytest.raises(ValueError, match=r"lacks \['b'\]"):
        scaler.transform({"a": [1]})
    with pytest.raises(ValueError, match="column 'b' of X has NaN"):
        scaler.fit({"a": [5, 9], "b": [1, None]})
    assert scaler.mean_.tolist() == [1, 10]
    with pytest.raises(ValueError, match="call fit"):
        Standardizer().transform([1])


@pytest.mark.parametrize("rows", [50, 300_000])
def test_moments_whole_and_merged(rows):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(rows, 3)) + [0, 1e6, 5], rng.random(rows)
    found = moments(X, weights / weights.mean(), pairs=True)
    assert found.mean == approx(np.average(X, 0, weights), rel=1e-9)
    assert found.covariance == approx(np.cov(X.T, aweights=weights, ddof=0), abs=1e-9)
    parts = [moments(part, pairs=True) for part in (X[:7], X[7:])]
    for found, part in zip(parts, (X[:7], X[7:])):
        found.root = root_of(found, part[:, :-1], None, part[:, -1])
    merged = parts[0].merged(parts[1])
    assert merged.covariance == approx(np.cov(X.T, ddof=0), abs=1e-9)
    assert merged.variance == approx(X.var(axis=0), rel=1e-9)


@given(TABLES, st.integers(1, 4))
def test_polynomial_features(X, degree):
    peer, names = PolynomialFeatures(degree, include_bias=False), list("abcd")[: X.shape[1]]
    assert polynomial_features(X, degree) == approx(peer.fit_transform(X))
    expected = [name.replace(" ", "*") for name in peer.get_feature_names_out(names)]
    assert polynomial_names(names, degree) == expected


def test_polynomial_features_of_integers_and_tensors():
    assert polynomial_features(np.uint8([200]), 9)[0, -1] == approx(200.0**9)
    assert polynomial_features(tg.Tensor(np.uint8([200])), 9)[0, -1].item() == approx(200.0**9)
    assert polynomial_features([1, 2], 0).shape == (2, 0)
    assert tg.grad(lambda x: polynomial_features(x, 3).sum())(np.array([2.0])) == approx([17])


@pytest.mark.parametrize("degree", [-1, 2.5, "2", 30])
def test_bad_degrees(degree):
    with pytest.raises(ValueError, match="degree"):
        polynomial_features(np.ones((2, 30)), degree)


@pytest.mark.parametrize(
    "convert", [np.array, list, pd.Series, pd.DataFrame, pl.Series, pl.DataFrame]
)
@pytest.mark.parametrize("test_size, held", [(0.25, 25), (0.07, 7), (0.001, 1), (40, 40)])
def test_a_split_keeps_every_row_with_its_partner(convert, test_size, held):
    X = convert(np.arange(100))
    X_train, X_test, train, test = train_test_split(X, range(100), test_size=test_size)
    assert len(test) == held and sorted([*train, *test]) == list(range(100))
    assert np.array_equal(np.ravel(X_train), train) and np.array_equal(np.ravel(X_test), test)
    assert type(X_test) is (np.ndarray if convert is list else type(X))


def test_a_split_is_seeded():
    first, again, other = (train_test_split(range(50), seed=seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_a_split_keeps_numbers_beside_text_and_the_names_of_a_dict():
    assert train_test_split([[1, "a"]] * 4)[1].tolist() == [[1, "a"]]
    _, X, _, y = train_test_split({"a": range(8), "b": np.arange(8)}, range(8))
    assert X["a"].tolist() == X["b"].tolist() == y.tolist()


@pytest.mark.parametrize("test_size", [0, 1.0, 10, 0.99, -1, 2.5, "half"])
def test_bad_sizes(test_size):
    with pytest.raises(ValueError, match="test_size"):
        train_test_split(range(10), test_size=test_size)


def test_rows_that_do_not_pair_up():
    with pytest.raises(ValueError, match="same number of rows"):
        train_test_split(range(10), range(9))
    with pytest.raises(ValueError, match="different orders"):
        train_test_split(pd.Series(range(9)), pd.Series(range(9))[::-1])
