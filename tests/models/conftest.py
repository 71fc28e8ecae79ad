"""Data and models that the tests in this folder share."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On tables this small, more threads only wait for each other."""
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        yield


@pytest.fixture(params=[LinearRegression, LogisticRegression, SoftmaxRegression])
def kind(request):
    return request.param


@pytest.fixture
def rows(kind):
    """Sixty rows of small whole numbers, which every dtype holds exactly, and noisy targets."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, size=(60, 3)).astype(float)
    y = np.round(X @ [1, -2, 0.5] + 4 * rng.normal(size=60))
    if kind is not LinearRegression:
        y = np.digitize(y, [-2] if kind is LogisticRegression else [-5, 1])
    return X, y


@pytest.fixture(scope="session")
def boston():
    data = tg.datasets.load_boston(include_b=True)
    return data.X, data.y
