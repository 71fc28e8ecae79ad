"""Every op against NumPy for its values, and against central differences for its derivatives."""

import doctest
from unittest import mock

import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from op_cases import CASES, every_op

import tinygrad_edu as tg
from tinygrad_edu.transforms import columns, derivatives, stacks

SPELLED_OUT = {
    "astype": lambda x, dtype: x.astype(dtype),  # np.astype refuses single numbers in NumPy 2.0
    "norm": np.linalg.norm,
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": scipy.special.expit,
    "log_sigmoid": scipy.special.log_expit,
    "softmax": scipy.special.softmax,
    "log_softmax": scipy.special.log_softmax,
    "logsumexp": lambda x, **settings: np.log(np.sum(np.exp(x), **settings)),
}


class Reference:
    """The ops as NumPy and SciPy compute them."""

    def __getattr__(self, name):
        return SPELLED_OUT.get(name) or getattr(np, name)


class ThroughNumPy:
    """`np.f(t)`, wherever NumPy has an `f`."""

    def __getattr__(self, name):
        return np.linalg.norm if name == "norm" else getattr(np, name, getattr(tg, name))


class ThroughMethods:
    """`t.f()`, wherever a Tensor has an `f`."""

    def __getattr__(self, name):
        method = getattr(tg.Tensor, name, None)
        return method if callable(method) else getattr(tg, name)


def bent(f):
    """`f`, then a curve. A linear op's rule is differentiated only if its `g` is not constant."""

    def composed(*args):
        y = f(*args)
        return y + np.arctan(y)

    return composed


def values_of(result):
    return result.numpy() if isinstance(result, tg.Tensor) else np.asarray(result)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_first_and_second_derivatives(name, data):
    f, args = data.draw(CASES[name])
    assert tg.gradcheck(bent(f), *args, order=2)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_every_spelling_gives_numpys_values(name, data):
    f, args = data.draw(CASES[name])
    expected = np.asarray(f.spelled_with(Reference(), *args))
    tensors = [tg.Tensor(x, requires_grad=True) for x in args]
    results = [f.spelled_with(m, *tensors) for m in (tg, ThroughNumPy(), ThroughMethods())]
    assert all(isinstance(result, tg.Tensor) for result in results)
    bare = f(*args)
    assert isinstance(bare, np.ndarray | np.generic)
    for result in [*results, bare]:
        assert_allclose(values_of(result), expected, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_gradients_do_not_depend_on_the_route_the_layout_or_the_precision(name, data):
    """`backward()` on strided views, and float32, both agree with `tg.grad`."""
    f, args = data.draw(CASES[name])
    gradient = tg.grad(lambda *args: np.sum(bent(f)(*args)), tuple(range(len(args))))
    expected = gradient(*args)

    padded = [tg.Tensor(np.stack([x, x], -1), requires_grad=True) for x in args]
    # The plain sums give a gradient even to an input that the op only compares.
    (np.sum(bent(f)(*[x[..., 1] for x in padded])) + sum(x.sum() for x in padded)).backward()
    for x, slope in zip(padded, expected):
        assert_allclose(x.grad[..., 1] - 1, slope, rtol=1e-10, atol=1e-12)

    for single, slope in zip(gradient(*[x.astype(np.float32) for x in args]), expected):
        assert single.dtype == np.float32
        assert_allclose(single, slope, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_many_walks_in_one_equal_a_walk_for_each_output(name, data):
    f, args = data.draw(CASES[name])
    fan = lambda *args: np.ravel(f(*args))[:, None] * np.arange(1.0, 5.0)[None, :]
    jacobian = tg.jacobian(fan, tuple(range(len(args))))
    with mock.patch.object(stacks, "MOST_NUMBERS", 0):
        expected = jacobian(*args)
    for found, wanted in zip(jacobian(*args), expected):
        assert_allclose(found, wanted, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("most_numbers", [0, stacks.MOST_NUMBERS])
@given(data=st.data())
def test_a_jacobian_by_columns_equals_one_by_rows(name, most_numbers, data):
    f, args = data.draw(CASES[name])
    jacobian = tg.jacobian(f, tuple(range(len(args))))
    with mock.patch.object(columns, "FEWEST_OUTPUTS", np.inf):
        expected = jacobian(*args)
    with (
        mock.patch.multiple(columns, FEWEST_OUTPUTS=0, OUTPUTS_PER_INPUT=0),
        mock.patch.object(stacks, "MOST_NUMBERS", most_numbers),
        mock.patch.object(derivatives, "MOST_OUTPUTS", -1),  # so falling back to rows fails
    ):
        for found, wanted in zip(jacobian(*args), expected):
            assert_allclose(found, wanted, rtol=1e-12, atol=1e-13, strict=True)


def test_a_hessian_takes_one_walk_for_a_stack_of_rows(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(9, 5)), np.arange(9) % 2
    loss = lambda w: tg.losses.cross_entropy(np.tanh(X @ w.reshape(5, 2)), y)
    monkeypatch.setattr(stacks, "MOST_NUMBERS", 0)
    expected = tg.hessian(loss)(np.ones(10))
    monkeypatch.setattr(stacks, "MOST_NUMBERS", 4 * 18)
    monkeypatch.setattr(stacks, "is_finite", checked := mock.Mock(return_value=True))
    monkeypatch.setattr(stacks, "walk", walk := mock.Mock(wraps=stacks.walk))
    assert_allclose(tg.hessian(loss)(np.ones(10)), expected, atol=1e-15)
    assert walk.call_count == 3 and checked.called  # 4 + 4 + 2 rows, and nothing gave up


@pytest.mark.parametrize("name", tg.ops.__all__)
def test_the_table_has_a_case_for_every_public_op(name):
    assert name in CASES


def test_the_table_exercises_every_rule(monkeypatch):
    """Not only the public ops: the hidden ones that rules and losses are written with, too."""
    unused = set()

    def watched(rule, label):
        unused.add(label)
        return lambda *args: unused.discard(label) or rule(*args)

    for name, op in every_op().items():
        rules = [rule and watched(rule, (name, i)) for i, rule in enumerate(op.rules)]
        monkeypatch.setattr(op, "rules", tuple(rules))
    assert {("sech", 0), ("scatter_op", 0), ("matmul", 1)} <= unused

    @given(data=st.data())
    def differentiate_twice(case, data):
        f, args = data.draw(case)
        slopes = tg.grad(lambda args: np.sum(bent(f)(*args)))
        tg.grad(lambda args: sum(np.sum(slope) for slope in slopes(args)))(args)

    for case in CASES.values():
        differentiate_twice(case)
    assert not unused


@pytest.mark.parametrize(
    "f",
    [
        *(lambda x: x < 1, lambda x: x == x, lambda x: ~(x > 1) | (x > 2) & (x < 3) ^ (x < 0)),
        *(np.sign, np.round, np.floor, np.isfinite, np.isnan, np.argmax, np.argmin, np.any),
        *(lambda x: x // 2, lambda x: 7 // x, lambda x: x.astype(int)),
    ],
)
def test_steps_have_numpys_values_and_no_gradient(f):
    x = np.array([-1.5, 0.4, 2.6])
    result = f(tg.Tensor(x, requires_grad=True))
    assert not result.requires_grad
    assert_array_equal(result.numpy(), f(x), strict=True)


@pytest.mark.parametrize("name", ["relu", "sigmoid", "softplus"])
def test_examples_in_the_docstrings_of_op_objects(name):
    """pytest collects doctests from functions and classes only."""
    text = getattr(tg, name).__doc__
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "tg": tg}, name, None, 0)
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 1)
