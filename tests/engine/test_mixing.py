"""Tensors among NumPy's functions, pandas and polars."""

import operator

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg

X = np.array([[1.0, 2.0], [3.0, 5.0]])


@pytest.fixture
def w():
    return tg.Tensor([1.0, 2.0], requires_grad=True)


def textbook_softmax(z):
    e = np.exp(z - z.max())
    return e / e.sum()


@pytest.mark.parametrize(
    "f",
    [
        textbook_softmax,
        lambda z: 1 / (1 + np.exp(-z)),
        lambda z: np.float64(2) * z + np.int8(3) / z - X @ z + np.dot(X, z),
        lambda z: np.hypot(z, X) + np.hypot(3, z) + np.reciprocal(z) + np.fabs(z) + np.copy(z),
        lambda z: np.amax(z) * np.amin(z) + np.around(z),
        lambda z: np.add.reduce(z * X) + np.maximum.reduce(z * X, axis=1),
        lambda z: np.sum(z * X, axis=0, dtype=None, out=None),
        lambda z: z * np.full_like(z, 2) * np.size(z) * np.ndim(z) * len(z),
        lambda z: z[np.argsort(-z)] + z[np.where(z > 1)],
        lambda z: sum(a * b for a, b in zip(z, X)) + max(z),
    ],
)
def test_ordinary_numpy_code_differentiates_unchanged(f):
    z = np.array([0.7, 1.9])
    assert_allclose(f(tg.Tensor(z, requires_grad=True)).numpy(), f(z), rtol=1e-14)
    assert tg.gradcheck(f, z, order=2)


def test_hypot_with_infinity_is_infinite(w):
    assert np.hypot(w, np.inf).tolist() == [np.inf, np.inf]


@pytest.mark.parametrize(
    "product", [lambda w: X.dot(w), lambda w: pd.DataFrame(X) @ w, lambda w: pd.Series(X[0]).dot(w)]
)
def test_products_that_bypass_dispatch_refuse_only_a_tracked_tensor(product, w):
    with pytest.raises(TypeError, match=r"X\)? @ w"):
        product(w)
    assert_array_equal(product(w.detach()), product(w.numpy()))
    with tg.no_grad():
        assert_array_equal(product(w), product(w.numpy()))


def test_a_result_cannot_be_written_into_an_array(w):
    array = np.zeros(2)
    for write in (operator.iadd, lambda a, t: np.exp(t, out=a), lambda a, t: np.add.at(a, 0, t[0])):
        with pytest.raises(TypeError, match=r"a = a \+ t"):
            write(array, w)
    assert not array.any()
    array += w.detach()
    assert array.tolist() == [1, 2]


@pytest.mark.parametrize(
    "f, words",
    [
        (np.unique, r"np\.unique"),
        (scipy.special.j0, "^j0"),
        (np.maximum.accumulate, r"np\.maximum\.accumulate"),
        (lambda t: np.exp(t, order="C"), r"np\.exp with order="),
        (lambda t: np.sum(t, where=[True, False]), r"np\.sum with where="),
        (lambda t: np.var(t, 0, None, None, 1), r"np\.var with 5 positional arguments"),
    ],
)
def test_what_has_no_rule_runs_only_where_no_gradient_is_lost(f, words, w):
    with pytest.raises(TypeError, match=f"{words} has no derivative rule"):
        f(w)
    assert_array_equal(f(w.detach()), f(w.numpy()))


@pytest.mark.parametrize("f", [np.prod, np.cumprod, np.sum, np.cumsum, np.multiply.reduce])
@pytest.mark.parametrize("whole", [np.arange(1, 26), np.full(3, 2**62)])
def test_a_float_dtype_keeps_whole_numbers_from_wrapping(f, whole):
    found = f(tg.Tensor(whole), dtype=float).numpy()
    assert_allclose(found, f(whole, dtype=float), rtol=1e-14, strict=True)


def test_questions_about_a_tracked_tensor_are_answered(w):
    assert np.allclose(w, [1, 2]) and not np.array_equal(w, [1, 3])
    assert (np.shape(w), np.count_nonzero(w), 2 in w, 5 in w) == ((2,), 2, True, False)
    assert w not in [None]


@pytest.mark.parametrize("name", "add sub mul truediv pow".split())
@pytest.mark.parametrize("frame", [pd.Series(X[1], index=[7, 3]), pd.DataFrame(X)], ids=type)
def test_pandas_works_on_either_side(name, frame, w):
    combine = getattr(operator, name)
    for f in (combine, lambda a, b: combine(b, a)):
        assert_allclose(f(w, frame).numpy(), f(w.numpy(), frame.to_numpy()), rtol=1e-14)
        assert tg.gradcheck(lambda w, f=f: f(w, frame), w)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": [1, 3], "b": [True, False]}),
        pd.DataFrame({"a": pd.array([1, 3], "Int64"), "b": pd.array([1, 0], "Float64")}),
        pl.DataFrame({"a": [1, 3], "b": [1.0, 0.0]}),
    ],
    ids=["mixed", "nullable", "polars"],
)
def test_frames_are_accepted_wherever_arrays_are(frame, w):
    assert tg.Tensor(frame).tolist() == [[1, 1], [3, 0]]
    (tg.matmul(frame, w).sum() + (w * frame).sum()).backward()
    assert_array_equal(w.grad, [8, 2])


def test_changing_a_series_keeps_the_gradient_at_the_values_used(w):
    series = pd.Series([3.0, 4.0])
    loss = (series * w).sum()
    series.iloc[0] = 99
    loss.backward()
    assert_array_equal(w.grad, [3, 4])


def test_a_frame_with_text_is_refused():
    with pytest.raises(TypeError, match="encode text"):
        tg.Tensor(pd.DataFrame({"height": [1.5, 1.7], "name": ["1", "2"]}))


SERIES = pd.Series([1.0, 2, 4])
FRAME = pd.DataFrame({"a": SERIES, "b": SERIES**2})


@pytest.mark.parametrize(
    "f",
    [
        lambda w, y: w[0] * SERIES - y,
        lambda w, y: y - np.exp(SERIES * w[0] + w[1]),
        lambda w, y: w[0] * SERIES - w[1] * y,
        lambda w, y: np.dot(FRAME, w) * y,
        lambda w, y: (w * FRAME).sum(1) > y,
        lambda w, y: (w[0] * y) @ FRAME,
        lambda w, y: tg.losses.mse(w[0] * SERIES, y),
        lambda w, y: tg.losses.mae(w[0] * SERIES, SERIES, weights=y),
        lambda w, y: tg.losses.cross_entropy(w * FRAME, y > 1),
    ],
)
def test_rows_in_two_orders_are_never_paired_by_position(f, w):
    shuffled = SERIES[[2, 0, 1]]
    with pytest.raises(ValueError, match=r"different order.*y\.loc\[X\.index\]"):
        f(w, shuffled)
    assert_array_equal(f(w, shuffled.loc[FRAME.index]).numpy(), f(w, SERIES.to_numpy()).numpy())


@pytest.mark.parametrize(
    "f", [lambda w: w * FRAME - FRAME[["b", "a"]], lambda w: w[0] * SERIES[:2] - SERIES[1:]]
)
def test_nor_are_columns_or_rows_that_partly_overlap(f, w):
    with pytest.raises(ValueError, match="different order"):
        f(w)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "f", [operator.mul, operator.add, np.multiply, lambda M, w: np.matrix(w), lambda M, w: w * M]
)
def test_a_matrix_is_refused_since_its_star_is_another_product(f, w):
    with pytest.raises(TypeError, match=r"np\.matrix.*write @"):
        f(np.matrix(X), w)
