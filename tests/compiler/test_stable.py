"""`tg.stable`: each spelling of a textbook formula is safe, and right values stay as they are."""

import math

import numpy as np
import pytest
from compiler.checks import assert_agree, compiled_and_pasted, dtypes, seeds
from edge_cases import EDGE_CASES
from hypothesis import given
from hypothesis import strategies as st
from numpy import exp, log, log1p, mean, sqrt

import tinygrad_edu as tg
from tinygrad_edu import log_sigmoid, log_softmax, logsumexp, norm, relu, sigmoid, softmax, softplus


def total(x, axis):
    return np.sum(x, axis, keepdims=True)


def rows_of(z):
    return np.arange(len(z)), np.arange(len(z)) % 2


def labels(z):
    return np.arange(z.size).reshape(z.shape) % 3 == 0


def chance(z):
    return 1 / (1 + exp(-z))


def tail(z):
    return log1p(exp(-abs(z)))


# Each family is a safe form and its spellings, all functions of a table `z` and an axis `a`.
# fmt: off
FAMILIES = {
    "sigmoid": (lambda z, a: sigmoid(z), [
        lambda z, a: 1 / (1 + exp(-z)), lambda z, a: 1.0 / (exp(-z) + 1.0),
        lambda z, a: (1 + exp(-z)) ** -1, lambda z, a: np.reciprocal(1 + exp(-1 * z)),
        lambda z, a: exp(z) / (1 + exp(z)), lambda z, a: exp(z) * (1 / (exp(z) + 1)),
        lambda z, a: 1 - 1 / (1 + exp(z)), lambda z, a: 1 / (1 + math.e**-z),
        lambda z, a: exp(z / 2) / (exp(z / 2) + exp(-z / 2)), lambda z, a: 3 / (1 + exp(-z)) / 3,
    ]),
    "log of sigmoid": (lambda z, a: log_sigmoid(z), [
        lambda z, a: log(sigmoid(z)), lambda z, a: log(chance(z)),
        lambda z, a: log(exp(z) / (exp(z) + 1)), lambda z, a: log(chance(z).T).T,
        lambda z, a: np.log2(chance(z)) * math.log(2),
        lambda z, a: np.log10(chance(z)) * math.log(10),
        lambda z, a: log(1 - sigmoid(-z)), lambda z, a: log(-chance(-z) + 1),
        lambda z, a: log1p(-sigmoid(-z)), lambda z, a: log(1 - chance(-z).ravel()).reshape(z.shape),
    ]),
    "log-loss": (lambda z, a: softplus(np.where(labels(z), -z, z)), [
        lambda z, a: -(labels(z) * log(chance(z)) + ~labels(z) * log(1 - chance(z))),
        lambda z, a: -log(np.where(labels(z), chance(z), 1 - chance(z))),
        lambda z, a: relu(z) - z * labels(z) + tail(z),
        lambda z, a: tail(z) + (np.maximum(0, z) - labels(z) * z),
    ]),
    "softplus": (lambda z, a: softplus(z), [
        lambda z, a: log(1 + exp(z)), lambda z, a: log(exp(z) + 1), lambda z, a: log1p(exp(z)),
        lambda z, a: relu(z) + tail(z), lambda z, a: log(1 + exp(-abs(z))) + np.maximum(z, 0),
        lambda z, a: -(-np.clip(z, 0, None) - tail(z)),
        lambda z, a: log((1 + exp(z)) / 2) + math.log(2),
    ]),
    "logsumexp": (lambda z, a: logsumexp(z, a), [
        lambda z, a: log(np.sum(exp(z), a)), lambda z, a: log(total(exp(z), a)).squeeze(a),
        lambda z, a: log(mean(exp(z), a)) + math.log(np.size(z, a)),
        lambda z, a: log(exp(z).T.sum(a if a is None else ~a)),
        lambda z, a: log(exp(z).sum(a) + 3 * exp(z).sum(a)) - math.log(4),
    ]),
    "softmax": (lambda z, a: softmax(z, a), [
        lambda z, a: exp(z) / total(exp(z), a), lambda z, a: 1 / total(exp(z), a) * exp(z),
        lambda z, a: exp(z) / np.expand_dims(exp(z).sum(a), a or 0),
        lambda z, a: exp(z) * total(exp(z), a) ** -1,
        lambda z, a: exp(z) / mean(exp(z), a, keepdims=True) / np.size(z, a),
    ]),
    "log of softmax": (lambda z, a: log_softmax(z, a)[rows_of(z)], [
        lambda z, a: log(softmax(z, a))[rows_of(z)], lambda z, a: log(softmax(z, a)[rows_of(z)]),
        lambda z, a: log((exp(z) / total(exp(z), a))[rows_of(z)]),
        lambda z, a: (z - log(total(exp(z), a)))[rows_of(z)],
        lambda z, a: log((exp(z).T / total(exp(z), a).T).T)[rows_of(z)],
    ]),
    "length": (lambda z, a: norm(z, axis=a), [
        lambda z, a: sqrt(np.sum(z**2, a)), lambda z, a: np.sum(z * z, a) ** 0.5,
        lambda z, a: sqrt(np.square(z).sum(a)), lambda z, a: sqrt((z**2.0).sum(a) * 4) / 2,
        lambda z, a: sqrt(mean(z**2, a)) * math.sqrt(np.size(z, a)),
        lambda z, a: sqrt(np.sum((0.6 * z) ** 2 + 0.64 * z**2, a)),
    ]),
    "length of everything": (lambda z, a: norm(z), [
        lambda z, a: sqrt(z.ravel() @ z.ravel()), lambda z, a: sqrt(tg.losses.l2([z[0], z[1:]])),
        lambda z, a: sqrt(tg.losses.mse(z, 0) * z.size),
        lambda z, a: sqrt(mean(np.sum(z**2, 1))) * math.sqrt(len(z)),
        lambda z, a: sqrt(np.sum(z[:, :1] ** 2 / (z.shape[1] - 1) + z[:, 1:] ** 2)),
    ]),
}
# fmt: on
SPELLINGS = {
    f"{name} {number}": (spelling, safe)
    for name, (safe, spellings) in FAMILIES.items()
    for number, spelling in enumerate(spellings)
}
tables = st.tuples(st.integers(2, 3), st.integers(2, 3))
axes = st.sampled_from([None, 0, 1, -1])


def with_derivatives(f, axis):
    def all_three(z):
        weighted = lambda z: np.sum(np.sin(np.arange(1, 1 + (y := f(z, axis)).size)) * y.ravel())
        return f(z, axis), tg.grad(weighted)(z), tg.hvp(weighted)(z, np.cos(z))

    return all_three


@pytest.mark.parametrize("name", SPELLINGS)
@given(seeds, tables, axes, st.sampled_from([0, 1, 40, 800]))
def test_each_spelling_is_its_safe_form(name, seed, shape, axis, size):
    spelling, safe = SPELLINGS[name]
    rng = np.random.default_rng(seed)
    z = size * rng.choice([-1, 0, 1], shape) + (size > 0) * rng.choice([0, 0.5, -2], shape)
    f = with_derivatives(tg.stable(spelling), axis)
    found = [function(z) for function in (f, *compiled_and_pasted(f, np.ones(shape)))]
    # At zero a length has a kink, and its second derivative is only a convention.
    orders = 2 if "length" in name and not np.all(safe(z, axis)) else 3
    for value_and_slopes in found:
        for a, b in zip(value_and_slopes[:orders], with_derivatives(safe, axis)(z)):
            np.testing.assert_allclose(a, b, rtol=1e-11, atol=1e-12, equal_nan=False, strict=True)


@given(st.sampled_from(list(SPELLINGS)), seeds, tables, axes, dtypes)
def test_a_right_value_is_not_changed(name, seed, shape, axis, dtype):
    spelling, _ = SPELLINGS[name]
    z = np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)
    assert_agree(tg.stable(spelling)(z, axis), spelling(z, axis), dtype)


NEAR_MISSES = [
    lambda z: 1 / (2 + exp(-z)),
    lambda z: 1 / (1 - exp(-z)),
    lambda z: exp(2 * z) / (1 + exp(z)),
    lambda z: exp(z) * (1 / (1 + exp(z.T))),
    lambda z: exp(z) / exp(z).sum(1),  # divides each column by a row's total
    lambda z: exp(z) / total(exp(z.T), 1),
    lambda z: exp(z) / exp(z).sum(1)[::-1, None],
    lambda z: exp(z) / exp(z).sum(0).reshape(-1, 1),
    lambda z: exp(z + 1) / total(exp(z + 2), 1),
    lambda z: log(2 - sigmoid(z)),
    lambda z: log(abs(sigmoid(z) - 1)),
    lambda z: log(exp(z) + 30 + -exp(-z)),
    lambda z: log(50 + -2 * exp(z)),
    lambda z: log(np.where(z > 0, sigmoid(z), 0.5)),
    lambda z: relu(z) - tail(z),
    lambda z: relu(z) + tail(2 * z),
    lambda z: np.maximum(z, 1) + tail(z),
    lambda z: z - relu(z) - tail(z),
    lambda z: sqrt(np.sum(z**2) + 1),
    lambda z: sqrt(np.sum(z**4)),
    lambda z: sqrt(np.sum(z**2) - z[0, 0] ** 2),
    lambda z: sqrt(np.sum(abs(z) * abs(z.T))),
    lambda z: sqrt(z[0] ** 2 + z**2 + np.sum(z**2)),
    lambda z: sqrt(abs(z) @ abs(z)),
    lambda z: sqrt(np.var(z, 0, keepdims=True)),
]


@pytest.mark.parametrize("f", NEAR_MISSES)
@given(seeds)
def test_formulas_that_only_look_alike_keep_their_meaning(f, seed):
    rng = np.random.default_rng(seed)
    z = rng.choice([-1, 1], (3, 3)) * (rng.permutation(9).reshape(3, 3) + rng.uniform(2, 3)) / 6
    safe, plain = (with_derivatives(lambda z, _, g=g: g(z), None) for g in (tg.stable(f), f))
    assert_agree(safe(z), plain(z))


@pytest.mark.parametrize("name", [n for n, x in EDGE_CASES.items() if x.kind == "naive-spelling"])
def test_naive_spellings(name):
    f, x, value, gradient, _ = EDGE_CASES[name]
    for both in (tg.value_and_grad(tg.stable(f)), tg.stable(tg.value_and_grad(f))):
        np.testing.assert_allclose(both(x)[0], value, rtol=1e-9)
        np.testing.assert_allclose(both(x)[1], gradient, rtol=1e-9)


def test_a_small_loss_is_not_rounded_away():
    loss = lambda z, y: relu(z) - z * y + tail(z)
    assert tg.stable(loss)(40.0, 1.0) == pytest.approx(math.exp(-40), rel=1e-12, abs=0)


def test_a_length_is_smooth_where_only_some_terms_are_zero():
    f = lambda x: sqrt(x[0] ** 2 + x[1] ** 2 + x[2] ** 2)
    assert_agree(tg.hessian(tg.stable(f))(np.array([0.0, 0, 2])), np.diag([0.5, 0.5, 0]))


def test_lengths_whose_squares_overflow_or_vanish():
    length = tg.stable(lambda x: sqrt(np.sum(x**2)))
    for unit in (1e200, 1e-200):
        assert length(np.array([3, 4]) * unit) == pytest.approx(5 * unit, rel=1e-14, abs=0)


def test_branches_see_the_safe_values():
    def f(z):
        soft = log(1 + exp(z))
        while soft > 500:
            soft = soft / 2
        return soft

    assert tg.value_and_grad(tg.stable(f))(800.0) == (400, 0.5)


def test_plain_code_still_overflows_afterwards_even_after_an_error():
    with pytest.raises(ZeroDivisionError):
        tg.stable(lambda z: 1 / 0)(1.0)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert log(1 + exp(tg.Tensor(800.0))).item() == np.inf


def test_a_textbook_log_loss_trains_at_rate_one():
    cancer = tg.datasets.load_breast_cancer()
    X, y = (cancer.X - cancer.X.mean(0)) / cancer.X.std(0), cancer.y

    def loss(w):
        p = chance(X @ w)
        return -mean(y * log(p) + (1 - y) * log(1 - p))

    step, w = tg.value_and_grad(tg.stable(loss)), np.zeros(30)
    for _ in range(100):
        value, gradient = step(w)
        w = w - gradient
    assert value < 0.07
    with np.errstate(all="ignore"):
        assert np.isnan(loss(w))


def test_it_works_on_parameters_with_and_without_no_grad():
    w = tg.Tensor(800.0, requires_grad=True)
    f = tg.stable(lambda: log(1 + exp(w)))
    f().backward()
    assert w.grad == 1
    with tg.no_grad():
        assert f() == 800


def test_no_gradient_leaks_around_no_grad_or_detach():
    def f(z):
        with tg.no_grad():
            frozen = exp(z)
        return log(1 + frozen) + log(1 + exp(z).detach()) + z

    assert tg.grad(tg.stable(f))(1.0) == 1


def test_a_result_is_never_the_parameter_itself():
    w = tg.Tensor(2.0, requires_grad=True)
    result = tg.stable(lambda w: log(exp(w)))(w)
    result += 1
    assert (w.item(), result.item()) == (2, 3)


def test_dtypes_are_those_of_the_plain_formula():
    scaled = tg.stable(lambda z, scale: log(1 + exp(scale * z)))
    assert_agree(scaled(np.float32([400]), 2.0), np.float32([800]))
    assert_agree(tg.stable(lambda z: log(exp(z)))(np.array([800])), np.array([800.0]))
    unsigned = np.array([3], np.uint32)
    assert_agree(tg.stable(lambda z: 1 / (1 + exp(z)))(unsigned), 1 / (1 + exp(unsigned)))


def test_arguments_that_happen_to_be_special_numbers():
    assert tg.stable(lambda p: sqrt(np.sum(3.0**p)))(2.0) == 3
    assert tg.stable(lambda a, b: log(a + b))(0.25, 0.75) == 0
    assert tg.stable(lambda a, b: log(exp(a) + 2 * exp(b)))(800.0, 0.0) == 800
    assert tg.grad(tg.stable(lambda c: log(c + exp(c))))(1.0) == pytest.approx(1)
    assert tg.compile(tg.stable(lambda c, z: 1 / (c + exp(z))), 1.0, 0.0)(3.0, 0.0) == 0.25
