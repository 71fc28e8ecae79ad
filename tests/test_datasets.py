"""The five data sets against their published figures, and against scikit-learn's copies."""

import numpy as np
import pytest
import sklearn.datasets
from numpy.testing import assert_allclose, assert_array_equal

from tinygrad_edu import datasets

SHAPES = {
    "load_height_weight": (15, 1),
    "load_boston": (506, 12),
    "load_iris": (150, 4),
    "load_breast_cancer": (569, 30),
    "load_digits": (1797, 64),
}


def least_squares(data):
    """The intercept and the weights, then the root mean squared error."""
    X = np.column_stack([np.ones(len(data.X)), data.X])
    weights = np.linalg.lstsq(X, data.y)[0]
    return weights, np.sqrt(np.mean((X @ weights - data.y) ** 2))


@pytest.mark.parametrize("name", [name for name in datasets.__all__ if name.startswith("load_")])
def test_a_data_set_is_complete_named_and_credited(name):
    data = getattr(datasets, name)()
    assert data.X.shape == SHAPES[name] == (len(data.y), len(set(data.feature_names)))
    assert data.X.dtype == np.float64 and data.y.ndim == 1
    assert np.isfinite(data.X).all() and np.isfinite(data.y).all()
    assert data.credit and data.target_name not in data.feature_names


@pytest.mark.parametrize("name", SHAPES)
def test_changing_a_loaded_set_does_not_change_the_next(name):
    load = getattr(datasets, name)
    first = load()
    first.X[:] = first.y[:] = 0
    assert load().X.any() and load().y.any()


def test_heights_give_the_lessons_line():
    weights, error = least_squares(datasets.load_height_weight("train"))
    assert_allclose([*weights, error], [-239319 / 7094, 3967 / 7094, 0.4672831456], rtol=1e-9)
    assert_allclose(least_squares(datasets.load_height_weight())[1], 0.4983327929, rtol=1e-9)
    assert datasets.load_height_weight("test").X.tolist() == [[155], [160]]


def test_an_unknown_split_is_refused():
    with pytest.raises(ValueError, match="'all', 'train' or 'test'"):
        datasets.load_height_weight("validation")


def test_boston_leaves_out_column_b_unless_asked_and_says_why():
    without, full = datasets.load_boston(), datasets.load_boston(include_b=True)
    assert set(full.feature_names) - set(without.feature_names) == {"B"}
    assert "segregation" in without.note
    assert_allclose(least_squares(without)[1], 4.735998463, rtol=1e-9)
    weights, error = least_squares(full)
    rooms = weights[1 + full.feature_names.index("RM")]
    assert_allclose([rooms, error], [3.809865207, 4.679191296], rtol=1e-9)


@pytest.mark.parametrize("name", ["load_iris", "load_breast_cancer", "load_digits"])
def test_rows_and_labels_match_scikit_learn(name):
    ours, theirs = getattr(datasets, name)(), getattr(sklearn.datasets, name)()
    assert_array_equal(ours.X, theirs.data)
    labels = theirs.target_names[theirs.target].astype(str)
    assert_array_equal(np.array(ours.target_names)[ours.y], labels)


def test_malignant_is_the_positive_class():
    assert datasets.load_breast_cancer().y.sum() == 212
