"""Eager code, a Program and its pasted source agree, away from the inputs that were traced."""

import warnings

import numpy as np
import pytest
from compiler.checks import (
    assert_agree,
    assert_all_agree,
    compiled_and_pasted,
    dtypes,
    pasted,
    seeds,
)
from edge_cases import EDGE_CASES
from graphs import graphs
from hypothesis import given
from hypothesis import strategies as st
from op_cases import CASES

import tinygrad_edu as tg


def derivatives(f, count):
    """`f`, its gradient by each of `count` arguments, and the Hessian times a vector."""
    every = tuple(range(count))

    def all_three(*args):
        direction = tuple(np.cos(x) for x in args)
        return *tg.value_and_grad(f, every)(*args), tg.hvp(f, every)(args[0], direction, *args[1:])

    return all_three


def slope_along(f, args, direction, step=1e-6):
    """Central differences of `f`, which may return a number or a tuple of arrays."""
    ahead, behind = (f(*[x + h * v for x, v in zip(args, direction)]) for h in (step, -step))
    if isinstance(ahead, tuple):
        return [(a - b) / (2 * step) for a, b in zip(ahead, behind)]
    return (ahead - behind) / (2 * step)


def assert_matches_differences(all_three, args):
    _, gradient, curvature = all_three(*args)
    direction = [np.cos(x) for x in args]
    close = lambda a, b, size: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6 * size)
    size = 1 + max(np.max(np.abs(x), initial=0) for x in (*gradient, *curvature))
    slope = sum(np.sum(g * v) for g, v in zip(gradient, direction))
    close(slope, slope_along(lambda *at: all_three(*at)[0], args, direction), size)
    for found, expected in zip(
        curvature, slope_along(lambda *at: all_three(*at)[1], args, direction)
    ):
        close(found, expected, size)


@pytest.mark.parametrize("name", CASES)
@given(data=st.data(), dtype=dtypes)
def test_every_op_and_its_derivatives(name, data, dtype):
    f, args = data.draw(CASES[name])
    args = [x.astype(dtype) for x in args]
    # At all ones everything ties, so a mask frozen there would be wrong everywhere else.
    ones = [np.ones_like(x) for x in args]
    slopes = derivatives(lambda *xs: np.sum(np.arctan(f(*xs))), len(args))
    both = lambda *xs: (f(*xs), slopes(*xs))
    program, source = compiled_and_pasted(both, *ones)
    expected = both(*args)
    assert_agree(program(*args), expected, dtype)
    assert_agree(source(*args), expected, dtype)
    if dtype is np.float64:
        assert_matches_differences(lambda *xs: program(*xs)[1], args)


@given(graphs())
def test_random_graphs_to_second_order(drawn):
    f, args, others = drawn
    all_three = derivatives(f, len(args))
    assert_all_agree(f, args, others)
    assert_all_agree(all_three, args, others)
    assert_matches_differences(tg.compile(all_three, *args), others)


@given(graphs(max_steps=8))
def test_hessians_of_random_graphs(drawn):
    f, args, others = drawn
    assert_all_agree(tg.hessian(f), args, others)


@given(graphs())
def test_random_graphs_in_float32(drawn):
    f, *points = drawn
    args, others = ([x.astype(np.float32) for x in point] for point in points)
    assert_all_agree(tg.value_and_grad(f), args, others, np.float32)


@given(graphs())
def test_stable_leaves_random_graphs_as_they_were(drawn):
    f, args, others = drawn
    expected = derivatives(f, len(args))(*others)
    safe = derivatives(tg.stable(f), len(args))
    assert_agree(safe(*others), expected)
    assert_agree(tg.compile(safe, *args)(*others), expected)


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases(name):
    f, x, value, gradient, kind = EDGE_CASES[name]
    both = tg.value_and_grad(tg.stable(f) if kind == "naive-spelling" else f)
    example = np.full(x.shape, 0.7)
    if name == "indexing: empty mask":  # its shape depends on the values
        with pytest.raises(tg.TraceError, match=r"write np.where\(mask, x, 0\)"):
            tg.compile(both, example)
        return
    for function in compiled_and_pasted(both, example):
        with np.errstate(all="ignore"):
            found = function(x)
        np.testing.assert_allclose(found[0], value, rtol=1e-9)
        np.testing.assert_allclose(found[1], gradient, rtol=1e-9)


KINKED = {
    "max": np.max,
    "min along an axis": lambda x: x.reshape(2, 3).min(1).sum(),
    "maximum": lambda x: np.maximum(x, x[::-1]) @ np.arange(6.0),
    "minimum with a number": lambda x: np.minimum(x, 1).sum(),
    "abs": lambda x: abs(x).sum(),
    "relu": lambda x: tg.relu(x).sum(),
    "clip": lambda x: np.clip(x, -1, 1).sum(),
    "norm": lambda x: np.linalg.norm(x.reshape(3, 2), axis=1).sum(),
    "argmax": lambda x: x[x.argmax()] ** 2,
    "a dropped NaN": lambda x: np.where(x > 0, np.log(x), 0).sum(),
    "a dropped row": lambda x: np.where(x[:3] > 0, np.sqrt(x[:3, None]) @ x[3:4], 0).sum(),
    "both branches": lambda x: np.where(x > 0, np.sqrt(x), np.exp(x)).sum(),
    "a scaled tie": lambda x: np.maximum(x / 3 * 2, 2 * x[::-1] / 3).sum(),
}
coarse = st.lists(st.integers(-2, 2), min_size=6, max_size=6).map(lambda x: np.array(x, float))


@pytest.mark.parametrize("name", KINKED)
@given(coarse, coarse)
def test_masks_and_ties_are_traced(name, traced_at, called_at):
    with np.errstate(all="ignore"):
        assert_all_agree(derivatives(KINKED[name], 1), [traced_at], [called_at])


def test_an_unused_element_is_not_a_zero_gradient():
    slope = tg.compile(tg.grad(lambda x: np.sqrt(x) ** 2), 1.0)
    with warnings.catch_warnings(action="ignore"):
        assert np.isnan(slope(0.0))


@given(seeds, st.sampled_from([bool, np.uint8, np.int32, np.int64]), dtypes)
def test_data_of_other_dtypes(seed, whole, dtype):
    def f(w, k):
        slope = tg.grad(lambda w: np.mean((w * k) ** 2) + np.sum(np.where(k, w, 1) / 2))(w)
        return slope, k * 1, k + 0, k / 1, k**1, k.sum(), k.mean(), k @ k, k * np.ones(3), 2.0 * k

    draw = np.random.default_rng(seed).integers
    at = lambda: (draw(-3, 3, 3).astype(dtype), draw(0, 3, 3).astype(whole))
    assert_all_agree(f, at(), at(), dtype)


def test_empty_arrays_and_no_axes():
    f = lambda x, e: (
        x.max(axis=()),
        x.sum(axis=()),
        (x > 0).sum(axis=()),
        e.sum(0),
        e @ x,
        e.T @ e,
    )
    assert_all_agree(f, (np.ones(3), np.ones((0, 3))), (np.arange(3.0), np.ones((0, 3))))


def test_numpys_numbers_as_settings():
    f = lambda x: (tg.round(x, np.int64(1)), tg.sum(x, np.int64(0)))
    assert_all_agree(f, [np.ones((2, 2))], [np.array([[1.26, 2.0], [3.0, 4.44]])])


def test_constants_keep_their_signs_and_nans():
    odd = np.array([np.nan, np.inf, -np.inf])
    f = lambda x: (1 / (x * np.array([0.0, -0.0, 0.0])), 1 / (0 - 0 * x), x + odd, x * 0 * np.inf)
    with np.errstate(all="ignore"):
        assert_all_agree(f, [np.ones(3)], [np.arange(1.0, 4)])


# Users' own ops

cube_root = tg.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))
swish = tg.primitive(
    lambda x, beta: x / (1 + np.exp(-beta * x)),
    lambda g, out, x, beta: g * (beta * out + tg.sigmoid(beta * x) * (1 - beta * out)),
)


@given(seeds)
def test_a_primitive_in_numpys_spelling_needs_only_numpy(seed):
    f = lambda x: np.sum(cube_root(x) * swish(x, beta=2.0) * swish(x, 0.5))
    x = np.random.default_rng(seed).uniform(0.5, 2, 3)
    assert_all_agree(derivatives(f, 1), [np.ones(3)], [x])
    assert_matches_differences(tg.compile(derivatives(f, 1), np.ones(3)), [x])


def test_a_primitive_that_cannot_be_traced_is_called():
    def ramp(x):
        x[x < 0] = 0
        return x

    own = tg.primitive(ramp, lambda g, out, x: g * (x > 0), elementwise=True)
    f = tg.value_and_grad(lambda x: own(x) @ own(np.broadcast_to(x[0], 3)))
    program, x = tg.compile(f, np.ones(3)), np.array([2.0, -1.0, 3.0])
    assert_agree(program(x), f(x))
    assert x[1] == -1
    assert program.source.count("# ramp is your own") == 1
    assert_agree(pasted(program, ramp=lambda x: ramp(x.copy()))(x), f(x))


def test_settings_that_print_alike_are_not_confused():
    look_up = tg.primitive(lambda x, tables: np.interp(x, *tables), None, elementwise=True)
    places = np.arange(2000.0)
    bent = np.where(places == 1000, 0, places)  # prints as `places` does
    f = lambda x: look_up(x, (places, places)) - look_up(x, (places, bent))
    assert tg.compile(f, 1.0)(1000.0) == 1000


def test_arrays_as_settings_of_an_elementwise_primitive():
    look_up = tg.primitive(np.interp, None, elementwise=True)
    f = lambda x: (
        look_up(x, np.arange(3.0), np.ones(3)) + look_up(x, np.arange(3.0), np.arange(3.0))
    )
    assert_agree(tg.compile(f, np.ones(2))(np.array([0.5, 1.5])), np.array([1.5, 2.5]))


def test_a_primitive_whose_shape_depends_on_values_is_refused():
    distinct = tg.primitive(np.unique, None)
    program = tg.compile(lambda x: distinct(x).mean(), np.array([1.0, 2.0, 2.0]))
    assert program(np.array([1.0, 1.0, 5.0])) == 3
    with pytest.raises(tg.TraceError, match=r"unique returned shape \(3,\), but \(2,\)"):
        program(np.array([1.0, 2.0, 3.0]))
