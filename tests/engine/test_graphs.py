"""Randomly composed graphs with shared nodes, and the standard edge cases."""

from contextlib import nullcontext

import numpy as np
import pytest
from edge_cases import EDGE_CASES
from graphs import graphs
from hypothesis import given
from numpy.testing import assert_allclose

import tinygrad_edu as tg


@given(graphs())
def test_first_and_second_derivatives(graph):
    f, args, other_args = graph
    assert tg.gradcheck(f, *args, order=2)
    assert tg.gradcheck(f, *other_args, order=2)


@given(graphs())
def test_backward_agrees_with_grad_and_with_numpy(graph):
    f, args, _ = graph
    parameters = [tg.Tensor(x, requires_grad=True) for x in args]
    loss = f(*parameters)
    loss.backward()
    assert_allclose(loss.item(), f(*args), rtol=1e-12, atol=1e-12)
    for parameter, slope in zip(parameters, tg.grad(lambda args: f(*args))(args)):
        assert_allclose(parameter.grad, slope, rtol=1e-12, atol=1e-12, strict=True)


@given(graphs())
def test_hvp_is_the_hessian_times_the_vector(graph):
    f, (x, *rest), (v, *_) = graph
    hessian = np.reshape(tg.hessian(f)(x, *rest), (x.size, x.size))
    assert_allclose(hessian, hessian.T, rtol=1e-9, atol=1e-9)
    assert_allclose(np.ravel(tg.hvp(f)(x, v, *rest)), hessian @ v.ravel(), rtol=1e-9, atol=1e-9)


def by_backward(f, x):
    w = tg.Tensor(x, requires_grad=True)
    loss = f(w)
    loss.backward()
    return loss.item(), w.grad


def by_transform(f, x):
    return tg.value_and_grad(f)(x)


def inside_a_graph(f, x):
    """The rules run on Tensors here, as they do for a second derivative."""
    return [part.numpy() for part in tg.value_and_grad(f)(tg.Tensor(x, requires_grad=True))]


@pytest.mark.parametrize("route", [by_backward, by_transform, inside_a_graph])
@pytest.mark.parametrize("name", [n for n, c in EDGE_CASES.items() if c.kind != "naive-spelling"])
def test_edge_case(name, route):
    case = EDGE_CASES[name]
    warning = (
        nullcontext() if np.isfinite(case.gradient).all() else pytest.warns(tg.GradientWarning)
    )
    with warning, np.errstate(all="ignore"):  # the forward pass of a dropped branch may overflow
        value, gradient = route(case.f, case.x)
    assert_allclose(value, case.value, rtol=1e-9)
    assert_allclose(gradient, case.gradient, rtol=1e-9, strict=True)


@pytest.mark.parametrize(
    "f, x, hessian",
    [
        (lambda x: np.sum(x ** np.arange(4)), 0, 2),
        (lambda x: x**1, 0, 0),
        (lambda x: np.sqrt(x)[1], [0, 4], [[0, 0], [0, -1 / 32]]),
        (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), [-1, 4], [[0, 0], [0, -1 / 32]]),
        (lambda x: np.sqrt(tg.relu(x)).sum(), [-1, 4], [[0, 0], [0, -1 / 32]]),
        (np.prod, [0, 0, 3], [[0, 3, 0], [3, 0, 0], [0, 0, 0]]),
        (tg.softplus, 0, 0.25),
        (lambda x: np.logaddexp(x, 0), 0, 0.25),
        (tg.logsumexp, [1000, 1000], [[0.25, -0.25], [-0.25, 0.25]]),
        (lambda x: np.sum(np.tanh(x) + tg.sigmoid(x)), [-800, 800], [[0, 0], [0, 0]]),
    ],
)
def test_second_derivative_at_an_edge(f, x, hessian):
    with np.errstate(invalid="ignore"):
        assert_allclose(tg.hessian(f)(np.array(x, float)), hessian, rtol=1e-9)
