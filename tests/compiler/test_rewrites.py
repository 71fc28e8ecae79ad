"""Each rewrite fires on its own formulas, and keeps their values."""

import sys

import numpy as np
import pytest
from compiler.checks import assert_agree, dtypes, seeds
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu.compiler import rewrites
from tinygrad_edu.compiler.graph import trace
from tinygrad_edu.compiler.rewrites import REWRITES
from tinygrad_edu.compiler.running import numpy_function
from tinygrad_edu.tensor.mode import switched


def in_gradient(f):
    """`f` as if it were a derivative rule, where rewrites may change the rounding."""

    def as_a_rule(a, b):
        with switched(in_rule=True):
            return f(a, b)

    return as_a_rule


def labels(a):
    return a.argmax(1)


def picked(a, b):
    return a[np.arange(len(a)), labels(b)]


# Each formula takes two tables of one shape.
FORMULAS = {
    "fold_constants": [
        tg.grad(lambda a, b: np.mean(a) / 3),
        tg.grad(lambda a, b: np.sum(a * np.arange(a.shape[1], dtype=a.dtype)[None] * 3)),
    ],
    "drop_ones_and_zeros": [
        *(lambda a, b: 1 * a, lambda a, b: a * 1.0, lambda a, b: a / 1, lambda a, b: (a > 0) * 1.0),
        *(lambda a, b: 0 + a, lambda a, b: a - 0, lambda a, b: a[0] + np.zeros((3, 1, 1))),
        *(lambda a, b: a**0, lambda a, b: a**1, lambda a, b: a**2.0),
    ],
    "drop_rearranging": [
        *(lambda a, b: a.T.T, lambda a, b: a.ravel().reshape(a.shape), lambda a, b: a[:, ...]),
        *(lambda a, b: a[None].sum(0), lambda a, b: a.astype(a.dtype)),
        lambda a, b: a[None].transpose(1, 2, 0).transpose(1, 0, 2),
        lambda a, b: np.broadcast_to(np.broadcast_to(a[0], a.shape), (2, *a.shape)),
    ],
    "delay_broadcasts": [
        lambda a, b: np.exp(np.broadcast_to(a[0], a.shape)),
        lambda a, b: np.broadcast_to(a[0], a.shape) * b,
        lambda a, b: np.broadcast_to(a[0, 0], a.shape).T[1:].reshape(-1),
        lambda a, b: np.broadcast_to(a[0, 0] > 0, a.shape).sum(0),
    ],
    "simplify_masks": [
        *(lambda a, b: np.where(a > 0, 1, 0) != 0, lambda a, b: np.where(a > 0, 0, b) != 0),
        *(lambda a, b: ~~(a > 0), lambda a, b: (a > 0) | ~(a > 0)),
        *(lambda a, b: np.where(True, a, b), lambda a, b: np.where(a > 0, b, b)),
        *(lambda a, b: np.where(a > 0, False, True), lambda a, b: (a > 0).sum(0) != 0),
    ],
    "move_factors": [
        *(lambda a, b: (a + a) * 0.125, lambda a, b: a / 3 / 2, lambda a, b: -(2 * a)),
        in_gradient(lambda a, b: 0.3 * a / 7),
        *(in_gradient(lambda a, b: a / 3 - b / 3), in_gradient(lambda a, b: -a * (b / 5))),
        *(in_gradient(lambda a, b: -a + b), in_gradient(lambda a, b: a / 3 - b / -3)),
        *(in_gradient(lambda a, b: (a[0] / 3) @ b[0]), in_gradient(lambda a, b: b[0] @ (7 * a[0]))),
        in_gradient(lambda a, b: (-a).T.sum(0)),
        in_gradient(lambda a, b: -0.25 * (b > 0) * a.astype(float)),
        tg.grad(lambda a, b: tg.losses.cross_entropy(a, labels(b))),
    ],
    "expand": [
        *(lambda a, b: tg.sigmoid(a), lambda a, b: tg.softmax(a), lambda a, b: tg.relu(a)),
        *(lambda a, b: tg.logsumexp(a, 0), lambda a, b: np.linalg.norm(a), lambda a, b: a.mean(1)),
    ],
    "index_rows_by_label": [
        *(picked, tg.grad(lambda a, b: (picked(a, b) ** 2).sum())),
        tg.grad(lambda a, b: (np.take_along_axis(a, labels(b)[:, None], 1) ** 2).sum()),
    ],
    "save_passes": [
        lambda a, b: (a[0] ** 2).sum(),
        lambda a, b: tg.losses.binary_cross_entropy(a[0], b[0] > 0),
        lambda a, b: tg.losses.cross_entropy(a, labels(b)),
    ],
    "reuse_powers": [tg.grad(lambda a, b: tg.losses.cross_entropy(a, labels(b), abs(b[:, 0])))],
}
tables = st.tuples(st.integers(2, 5), st.integers(2, 5))


def draw_pair(rng, shape, dtype):
    return [rng.normal(size=shape).astype(dtype) for _ in range(2)]


def test_every_rewrite_has_formulas():
    assert {getattr(rewrites, name) for name in FORMULAS} == set(REWRITES)


@pytest.mark.parametrize("name", FORMULAS)
@given(seeds, tables, dtypes)
def test_rewrite_fires_and_keeps_the_value(name, seed, shape, dtype):
    rewrite, rng = getattr(rewrites, name), np.random.default_rng(seed)
    for number, f in enumerate(FORMULAS[name]):
        answers = []

        def watched(x, answers=answers):
            answers.append(rewrite(x))
            return answers[-1]

        others = [r for r in REWRITES if r is not rewrite]
        graph = trace(f, draw_pair(rng, shape, dtype), [watched, *others])
        assert any(answer is not None for answer in answers), f"formula {number}"
        at = draw_pair(rng, shape, dtype)
        assert_agree(numpy_function(graph)(*at), f(*at), dtype)


factors = st.sampled_from([2, 4, 0.5, -1, 3, 10, 0.1, 1 / 3, -6, 1, 0.75])


@given(st.lists(st.tuples(st.booleans(), factors), min_size=2, max_size=4), seeds, dtypes)
def test_scaling_in_the_forward_pass_rounds_as_written(steps, seed, dtype):
    def f(x):
        for divides, factor in steps:
            x = x / factor if divides else factor * x
        return x

    x = np.random.default_rng(seed).normal(size=50).astype(dtype)
    np.testing.assert_array_equal(tg.compile(f, x)(x), f(x))


def test_repeats_are_merged_and_dead_lines_dropped():
    def f(x):
        np.cos(x)
        return np.sin(x) / (1 + np.sin(x))

    source = tg.compile(f, 1.0).source
    assert source.count("sin") == 1 and "cos" not in source


def calls_made(work):
    """How many functions `work` calls: a measure of its cost that a busy machine cannot upset."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    before = sys.getprofile()
    sys.setprofile(count)
    try:
        work()
    finally:
        sys.setprofile(before)
    return calls


def chain(x, ops):
    for step in range(ops // 4):
        x = np.sin(x) * (1 + step / ops) + x / 3
    return x.sum()


def many_terms(x, ops):
    """Constants that differ only at their ends, and a running total that `stable` looks into."""
    padded = lambda step: np.append(np.zeros(len(x) - 1), step + 2)
    return sum(np.log(1 + np.exp(x @ padded(step))) for step in range(ops // 5))


@pytest.mark.parametrize("f, length", [(chain, 3), (many_terms, 70)])
def test_ten_times_the_ops_is_ten_times_the_work(f, length):
    def compiling(ops):
        gradient = tg.grad(tg.stable(lambda x: f(x, ops)))
        return calls_made(lambda: tg.compile(gradient, np.ones(length)).source)

    assert compiling(10_000) < 11 * compiling(1_000)


def test_a_long_chain_of_scalings():
    def f(x):
        for _ in range(2000):
            x = x * 0.999
        return tg.sigmoid(x) * x

    assert_agree(tg.compile(tg.grad(f), 1.0)(2.0), tg.grad(f)(2.0))
