"""Ops of the user's own."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg

X = np.array([0.5, 1.0, 2.0])


def test_one_rule_gives_every_order():
    erf = tg.primitive(scipy.special.erf, lambda g, out, x: g * np.exp(-(x**2)) * 2 / np.pi**0.5)
    assert_array_equal(erf(X), scipy.special.erf(X), strict=True)
    assert tg.gradcheck(erf, X, order=3)


def test_broadcasting_is_undone_for_the_rules():
    angle = tg.primitive(
        np.arctan2,
        lambda g, out, y, x: g * x / (x**2 + y**2),
        lambda g, out, y, x: -g * y / (x**2 + y**2),
    )
    assert tg.gradcheck(angle, X, X[:2, None], order=2)


def test_a_rule_may_use_its_own_op():
    solve = tg.primitive(
        np.linalg.solve,
        lambda g, out, A, b: -np.outer(solve(A.T, g), out),
        lambda g, out, A, b: solve(A.T, g),
    )
    assert tg.gradcheck(solve, np.tri(3) + np.eye(3), X, order=2)


def test_settings_reach_the_function_and_the_rules():
    roll = tg.primitive(np.roll, lambda g, out, x, shift, axis=None: roll(g, -shift, axis=axis))
    assert tg.gradcheck(lambda x: roll(x, 1, axis=1) ** 2, np.outer(X, X), order=2)


def test_an_input_without_a_rule_gets_no_gradient():
    scale = tg.primitive(np.multiply, lambda g, out, x, k: g * k, None)
    assert tg.grad(scale, (0, 1))(2.0, 3.0) == (3, 0)


def test_an_elementwise_op_gives_zero_to_dropped_elements():
    root = tg.primitive(lambda x: x**0.5, lambda g, out, x: g / (2 * out), elementwise=True)
    assert_array_equal(tg.grad(lambda x: root(x)[1])(np.array([0.0, 4.0])), [0, 0.25])


def test_a_warning_names_the_op():
    root = tg.primitive(lambda x: x**0.5, lambda g, out, x: g / (2 * out), name="root")
    with pytest.warns(tg.GradientWarning, match=r"root\(0\)"):
        tg.grad(root)(0.0)


def test_code_that_writes_in_place_spoils_nothing():
    def double(x):
        x *= 2
        return x

    twice = tg.primitive(double, lambda g, out, x: double(g))
    w = tg.Tensor(X, requires_grad=True)
    ((w * w + twice(w)) * X).sum().backward()
    assert_array_equal(w.numpy(), X)
    assert_allclose(w.grad, (2 * X + 2) * X)


def test_a_function_may_reuse_its_output_buffer():
    buffer = np.empty(3)
    exp = tg.primitive(lambda x: np.exp(x, out=buffer), lambda g, out, x: g * out)
    assert tg.gradcheck(lambda x: exp(x) + exp(2 * x), X)


@pytest.mark.parametrize(
    "rule, error, cure",
    [
        (lambda g, out, x: None, TypeError, "rule 0 of sin returned None"),
        (lambda g, out, x: g.sum(), ValueError, r"shape of its input, \(3,\)"),
        (lambda g, out, x: g[:, None], ValueError, r"returned shape \(3, 1\)"),
        (lambda g, out, x: np.outer(g, x), ValueError, r"returned shape \(3, 3\)"),
    ],
)
def test_a_rule_that_returns_no_gradient_is_explained(rule, error, cure):
    with pytest.raises(error, match=cure):
        tg.primitive(np.sin, rule)(tg.Tensor(X, requires_grad=True)).sum().backward()


def test_each_input_needs_a_rule():
    w = tg.Tensor(1.0, requires_grad=True)
    with pytest.raises(TypeError, match="one rule"):
        tg.primitive(np.sin)
    with pytest.raises(TypeError, match="one for each input"):
        tg.primitive(np.add, lambda g, out, a, b: g)(w, w)
    with pytest.raises(TypeError, match="pass that many inputs"):
        tg.primitive(np.add, None, None)(w)


@pytest.mark.parametrize("before", [lambda w: w, lambda w: 1 * w])
def test_a_single_number_arrives_as_an_array(before):
    def ramp(x):
        x[x < 0] = 0
        return x

    def rule(g, out, x):
        slope = x.copy()
        slope[...] = x > 0
        return g * slope

    w = tg.Tensor(2.0, requires_grad=True)
    (tg.primitive(ramp, rule)(before(w)) ** 2).backward()
    assert w.grad == 4
