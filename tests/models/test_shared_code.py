"""Fits of the same shape share compiled code, and nothing else."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.models import task
from tinygrad_edu.optim import SGD, Adam
from tinygrad_edu.training.staging import shelf

iris = tg.datasets.load_iris()
OPTIONS = [
    {},
    {"l2": 0.1},
    {"l2": 0.1, "l1": 0.01},
    {"l2": 0.1, "fit_intercept": False},
    {"l2": 0.1, "precondition": False},
    {"l2": 0.1, "validation": (iris.X, iris.y[::-1])},
    *[
        {"batch_size": 16, "epochs": 3, "optimizer": optimizer, "l1": l1}
        for optimizer, l1 in [
            *[(SGD(lr=0.1), 0), (SGD(lr=0.1), 0.01), (SGD(lr=0.1), 0.02)],
            *[(SGD(lr=0.1, momentum=0.5), 0), (SGD(lr=0.1, momentum=0.9), 0), (Adam(lr=0.1), 0)],
        ]
    ],
]


@pytest.mark.parametrize("largest_copy", [0, task.LARGEST_COPY])
def test_a_fit_does_not_depend_on_the_fits_before_it(monkeypatch, largest_copy):
    monkeypatch.setattr(task, "LARGEST_COPY", largest_copy)

    def fit(number):
        model = tg.models.SoftmaxRegression(**OPTIONS[number])
        history = model.fit(iris.X * (1 + number / 10) + number, iris.y).result_.history
        return np.concatenate([model.coef_, history.val_loss], axis=None)

    in_turn = [fit(number) for number in range(len(OPTIONS))]
    assert shelf.cache_info().hits
    for number, found in enumerate(in_turn):
        shelf.cache_clear()
        np.testing.assert_array_equal(found, fit(number))
