"""Every loss against finite differences, known values, scikit-learn and bad input."""

from functools import partial
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import tinygrad_edu as tg
from tinygrad_edu import losses
from tinygrad_edu.testing import arrays


def regression(scores):
    """Errors are 0.3 to 2 in size: on both sides of Huber's bend, and never at MAE's kink."""
    return scores[:, 0] + 1, np.ones(len(scores))


def classes(scores):
    return (scores * 1000).astype(int)[:, 0] % scores.shape[1]


# name: (loss, a function that makes a prediction and a target from a table of scores)
LOSSES = {
    "mse": (losses.mse, regression),
    "mse/several outputs": (losses.mse, lambda z: (z, np.cos(z))),
    "half_mse": (losses.half_mse, regression),
    "mae": (losses.mae, regression),
    "huber": (partial(losses.huber, delta=1.15), regression),
    "binary_cross_entropy": (losses.binary_cross_entropy, lambda z: (z[:, 0], z[:, 1] > 0)),
    "binary_cross_entropy/soft": (losses.binary_cross_entropy, lambda z: (z, np.cos(z) ** 2)),
    "cross_entropy": (losses.cross_entropy, lambda z: (z, classes(z))),
    "cross_entropy/one-hot": (
        losses.cross_entropy,
        lambda z: (z, np.eye(4, dtype=int)[classes(z)]),
    ),
    "cross_entropy/soft": (losses.cross_entropy, lambda z: (z, tg.softmax(-z))),
    "log_loss": (losses.log_loss, lambda z: (tg.sigmoid(z[:, 0]), (z[:, 1] > 0).astype(int))),
    "log_loss/classes": (losses.log_loss, lambda z: (tg.softmax(z), classes(z))),
    "log_loss/one-hot": (losses.log_loss, lambda z: (tg.softmax(z), np.eye(4)[classes(z)])),
}
tables = st.integers(1, 4).flatmap(lambda rows: arrays((rows, 4))).map(lambda drawn: drawn[0])
each_loss = pytest.mark.parametrize("loss, problem", LOSSES.values(), ids=LOSSES)


def test_every_loss_is_in_the_table():
    assert set(losses.__all__) - set(LOSSES) == {"l1", "l2"}


@each_loss
@given(scores=tables, weighted=st.booleans(), reduce=st.booleans())
def test_first_and_second_derivatives(loss, problem, scores, weighted, reduce):
    prediction, target = problem(scores)
    weights = abs(scores[:, -1]) if weighted else None
    assert tg.gradcheck(lambda p: loss(p, target, weights, reduce=reduce), prediction, order=2)


@pytest.mark.parametrize("penalty", [losses.l1, losses.l2])
@given(arrays((2, 3), (), (2,)))
def test_derivatives_of_penalties(penalty, weights):
    assert tg.gradcheck(penalty, weights, order=2)


@each_loss
@given(scores=tables)
def test_a_weight_counts_a_row_that_many_times(loss, problem, scores):
    prediction, target = problem(scores)
    counts = np.array([2, 0, 1, 3])[: len(scores)]
    repeated = loss(prediction.repeat(counts, 0), target.repeat(counts, 0))
    assert_allclose(loss(prediction, target, counts), repeated, rtol=1e-12)


@each_loss
@given(scores=tables)
def test_the_loss_is_the_mean_of_its_rows(loss, problem, scores):
    rows = loss(*problem(scores), reduce=False)
    assert len(rows) == len(scores)
    assert_allclose(rows.mean(), loss(*problem(scores)), rtol=1e-12)


@each_loss
def test_float32_stays_float32(loss, problem):
    prediction, target = problem(np.float32([[1, 2, -1, 0.5], [0.3, -2, 1, 1]]))
    target = target.astype(np.float32) if target.dtype.kind == "f" else target
    assert loss(tg.Tensor(prediction), target, [1, 2]).dtype == np.float32


@given(scores=tables)
def test_values_match_scikit_learn(scores):
    a, b, weights = scores[:, 0], scores[:, 1], abs(scores[:, 2])
    squared = metrics.mean_squared_error(b, a, sample_weight=weights)
    absolute = metrics.mean_absolute_error(b, a, sample_weight=weights)
    two = metrics.log_loss(b > 0, tg.sigmoid(a), sample_weight=weights, labels=[False, True])
    y = classes(scores)
    four = metrics.log_loss(y, tg.softmax(scores), sample_weight=weights, labels=range(4))
    for ours, theirs in [
        (losses.mse(a, b, weights), squared),
        (losses.half_mse(a, b, weights), squared / 2),
        (losses.mae(a, b, weights), absolute),
        (losses.binary_cross_entropy(a, b > 0, weights), two),
        (losses.log_loss(tg.sigmoid(a), b > 0, weights), two),
        (losses.cross_entropy(scores, y, weights), four),
        (losses.log_loss(tg.softmax(scores), y, weights), four),
    ]:
        assert_allclose(ours, theirs, rtol=1e-12)


@pytest.mark.parametrize(
    "loss, prediction, target, value, gradient",
    [
        (losses.mse, [1, 2], [1, 4], 2, [0, -2]),
        (losses.half_mse, [1, 2], 4, 3.25, [-1.5, -1]),
        (losses.mae, [1, 2], [1, 4], 1, [0, -0.5]),
        (losses.huber, [0.5, 1, -3], [0, 0, 0], 3.125 / 3, [1 / 6, 1 / 3, -1 / 3]),
        (partial(losses.huber, delta=2), [5], [0], 8, [2]),
        (losses.binary_cross_entropy, [0], [1], log(2), [-0.5]),
        (losses.binary_cross_entropy, [800, -800], [0, 1], 800, [0.5, -0.5]),
        (losses.binary_cross_entropy, [800, -800], [1, 0], 0, [0, 0]),
        (losses.cross_entropy, [[-800, 800]], [0], 1600, [[-1, 1]]),
        (losses.cross_entropy, [[0, 0]], [[1.0]], log(2), [[0.5, -0.5]]),
        (losses.cross_entropy, [[-np.inf, 0, 0]], [1], log(2), [[0, -0.5, 0.5]]),
        (losses.cross_entropy, [[-np.inf, 0, 0]], [[0, 1, 0]], log(2), [[0, -0.5, 0.5]]),
        (losses.log_loss, [1, 0], [1, 0], 0, [-0.5, 0.5]),
        (losses.log_loss, [[1, 0]], [0], 0, [[-1, 0]]),
        (losses.log_loss, [[1, 0]], [[1, 0]], 0, [[-1, 0]]),
    ],
)
def test_known_values(loss, prediction, target, value, gradient):
    found, slopes = tg.value_and_grad(loss)(np.array(prediction, float), target)
    assert_allclose(found, value, rtol=1e-12)
    assert_allclose(slopes, gradient, rtol=1e-12)


def test_penalties_add_up_over_a_structure():
    weights = {"w": np.array([0.0, -2.0]), "b": 3.0}
    assert (losses.l1(weights), losses.l2(weights)) == (5, 13)
    assert tg.grad(losses.l1)(weights["w"]).tolist() == [0, -1]


def test_small_integers_do_not_wrap_around():
    assert losses.mse(np.uint8([1]), np.uint8([201])) == losses.l2(np.uint8([200])) == 40_000
    assert losses.l1(np.int8([-128])) == 128


def test_a_nan_prediction_gives_a_nan_loss_so_that_divergence_shows():
    assert np.isnan(losses.log_loss([np.nan], [1])) and np.isnan(losses.mse([np.nan], [1]))


@pytest.mark.parametrize(
    "loss, args, cure",
    [
        (losses.mse, ([[1], [2]], [1, 2]), r"\.ravel\(\)"),
        (losses.mae, ([1, 2, 3], [1, 2]), "one target for each prediction"),
        (losses.mse, ([], []), "no rows"),
        (losses.mse, ([1, 2], [1, 2], [1]), "one weight for each row"),
        (losses.mse, ([1, 2], [1, 2], [1, -1]), "weights must lie from 0"),
        (losses.mse, ([1, 2], [1, 2], [1, np.inf]), "weights must lie from 0"),
        (losses.mse, ([1, 2], [1, 2], [1, np.nan]), "weights must lie from 0"),
        (losses.mse, ([1, 2], [1, 2], [0, 0]), "every weight is 0"),
        (partial(losses.huber, delta=0), ([1], [1]), "more than 0"),
        (losses.binary_cross_entropy, ([1, 2], [-1, 1]), "labels > 0"),
        (losses.binary_cross_entropy, ([1, 2], [np.nan, 7]), "labels must lie from 0 to 1"),
        (losses.log_loss, ([1.5], [1]), "use cross_entropy"),
        (losses.cross_entropy, ([[1, 2]], [2]), "number the classes from 0"),
        (losses.cross_entropy, ([[1, 2]], [-1]), "number the classes from 0"),
        (losses.cross_entropy, ([[1, 2]], [np.nan]), "number the classes from 0"),
        (losses.cross_entropy, ([[1, 2]], [0.5]), "must be whole"),
        (losses.cross_entropy, ([[1, 2]], [[2, 0]]), "one-hot labels must lie"),
        (losses.cross_entropy, ([[1], [2]], [0, 1]), "use binary_cross_entropy"),
    ],
)
def test_bad_input_is_explained(loss, args, cure):
    with pytest.raises(ValueError, match=cure):
        loss(*args)


def test_compiling_checks_the_example_labels():
    with pytest.raises(ValueError, match="labels > 0"):
        tg.compile(tg.losses.binary_cross_entropy, np.zeros(2), np.array([-1, 1]))


@pytest.mark.parametrize(
    "loss, arguments",
    [
        *[
            (loss, ([6e4, 300], [-6e4, 0], [6e4, 6e4]))
            for loss in (losses.mse, losses.half_mse, losses.mae, losses.huber)
        ],
        (losses.binary_cross_entropy, ([12, 300], [0, 1])),
        (losses.cross_entropy, ([[6e4, -6e4]], [1])),
        (losses.log_loss, ([[0.3, 0.7]], [1])),
        (losses.log_loss, ([1e-4, 1e-4], [0, 1])),
        (losses.l1, ([6e4, 6e4],)),
        (losses.l2, ([300, 1],)),
    ],
)
def test_float16_arrays_are_widened(loss, arguments):
    halves = [np.array(x, np.float16) for x in arguments]
    assert_allclose(loss(*halves), loss(*[x.astype(float) for x in halves]), rtol=1e-6)


@pytest.mark.parametrize("dtype, size", [(float, 40), (float, 600), (np.float32, 20)])
@pytest.mark.parametrize("kind", [bool, np.uint8, int, np.float32])
def test_both_tails_of_the_binary_loss_keep_their_digits(dtype, size, kind):
    z, y = np.array([size, -size], dtype), np.array([1, 0], kind)
    both = tg.value_and_grad(lambda z, y: losses.binary_cross_entropy(z, y, reduce=False).sum())
    for value, slope in both(z, y), tg.compile(both, z, y)(z, y):
        tail = np.exp(-size)
        assert_allclose([value, *slope], [2 * tail, -tail, tail], rtol=10 * np.finfo(dtype).eps)


def test_the_log_loss_of_a_tiny_probability_keeps_its_digits():
    assert_allclose(losses.log_loss([1e-20], [0]), 1e-20, rtol=1e-12)


@pytest.mark.parametrize("labels", [np.array([0, 1]), np.eye(2)])
def test_a_class_that_is_not_picked_has_slope_zero(labels):
    p, slope = np.array([[1, 0], [0.25, 0.25]]), tg.grad(lambda p: losses.log_loss(p**0.5, labels))
    for found in slope(p), tg.compile(slope, p)(p):
        assert_allclose(found, [[-0.25, 0], [0, -1]])


def test_a_row_of_weight_zero_is_dropped_even_if_its_loss_is_infinite():
    loss = lambda p: losses.log_loss(p, [1, 1], [0, 1])
    value, slope = tg.value_and_grad(loss)(np.array([0, 0.5]))
    assert_allclose([value, *slope], [log(2), 0, -2])


@pytest.mark.parametrize("labels", [np.float64, np.float32, np.int64, bool])
def test_log_loss_has_one_precision_eagerly_and_compiled(labels):
    z, y = np.array([-1, 2], np.float32), np.array([0, 1], labels)
    loss = tg.losses.binary_cross_entropy
    wanted = np.float64 if labels is np.float64 else np.float32
    assert loss(z, y).dtype == tg.compile(lambda z, y: loss(z, y), z, y)(z, y).dtype == wanted
