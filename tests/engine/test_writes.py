"""Writes have NumPy's meaning: aliases and views see them, and copies do not."""

import operator
import pickle
import sys
import tracemalloc

import matplotlib.pyplot as plt
import numpy
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special, stats

import tinygrad_edu as tg
import tinygrad_edu.numpy as np

START = numpy.sin(numpy.arange(1.0, 13)).reshape(3, 4)
LABELS = numpy.array([1, 0, 1])

# `a` and `b` are earlier arrays, `x` is one element of one, and `i` and `j` are 0 or -1.
MAKE = """
a | a[i] | a[1:] | a[::-1] | a[..., ::2] | a[..., i] | a[None] | a.T | a.reshape(-1) | a.ravel()
a.reshape(a.shape[::-1]) | a.reshape(-1, order="F") | a.squeeze() | np.flip(a) | np.asarray(a)
np.array_split(a, 2)[i] | np.atleast_2d(a) | np.swapaxes(a, 0, -1) | np.rot90(a)
a.copy() | np.copy(a) | np.array(a) | a.flatten() | a[[i, j]] | np.sin(a) | a * x | a @ a.T
np.zeros(a.shape) | np.ones_like(a) | np.full(3, 0.5) | np.take(a, i, 0) | np.concatenate([a])
"""
WRITE = """
a[i] = x | a[i] = b[j] | a[...] = b | a[1:] = a[:-1] | a[..., i] = 0.5 | a[i][j] = x | a[[i, j]] = x
a[[i, j]] += a[[j, i]] | a[i] += x | a[i] *= a[j] | a[i], a[j] = a[j], a[i] | a[a > 0.123] = x
a += x | a *= b | a -= a[::-1] | a /= 2 + x * x | a.fill(x) | np.multiply(a, x, out=a)
np.copyto(a, x, where=a > 0.123) | np.put(a, [i, 0], [x, 2]) | np.add.at(a, [i, j], x)
np.fill_diagonal(a, x) | np.putmask(a, a < 0.123, [x, 1]) | np.clip(b, -0.123, 0.456, out=a)
for row in a: row *= x | a[LABELS[: len(a)] * j] = a[:3]
"""
options = lambda text: [part.strip() for part in text.strip().replace("\n", "|").split("|")]


@st.composite
def programs(draw):
    """The source of a function. A line is kept only if NumPy can run it."""
    lines, count = [], 1
    for _ in range(draw(st.integers(1, 10))):
        a, b, c = (draw(st.integers(max(0, count - 4), count - 1)) for _ in range(3))
        i, j = draw(st.sampled_from([0, -1])), draw(st.sampled_from([0, -1]))
        setting = f"a, b, x, i, j = v[{a}], v[{b}], v[{c}][(0,) * v[{c}].ndim], {i}, {j}"
        makes = draw(st.booleans())
        line = draw(st.sampled_from(options(MAKE if makes else WRITE)))
        more = [setting, f"v.append({line}); assert v[-1].ndim and v[-1].size" if makes else line]
        try:
            as_function([*lines, *more])(START.copy(), LABELS)
        except (ValueError, IndexError, TypeError, AssertionError):
            continue
        lines, count = [*lines, *more], count + makes
    return lines


def as_function(lines):
    weighed = "sum((np.sin(a) * weights(a.shape)).sum() * (1 + k) for k, a in enumerate(v))"
    end = f"return bowl + {weighed}"
    body = "\n    ".join(["def f(w, LABELS):", "v, bowl = [w], (w**2).sum()", *lines, end])
    weights = lambda shape: numpy.cos(numpy.arange(numpy.prod(shape))).reshape(shape)
    exec(body, found := {"np": np, "weights": weights})
    return found["f"]


@pytest.mark.filterwarnings("error::DeprecationWarning")
@settings(max_examples=10 * settings().max_examples)
@given(programs())
def test_random_programs_have_numpys_value_and_its_gradient(lines):
    f = as_function(lines)
    on_numpy = lambda w: f(w.copy(), LABELS)
    assume(abs(on_numpy(START)) < 1e3)
    start = START.copy()
    try:
        value, slope = tg.value_and_grad(f)(start, LABELS)
    except tg.ShapeError:  # a column met a flat array
        assume(False)
    assert_array_equal(start, START)
    assert_allclose(value, on_numpy(START), rtol=1e-12, atol=1e-13)
    assert tg.check_gradient(on_numpy, lambda w: slope, START)
    try:
        program = tg.compile(tg.value_and_grad(f), START / 2, LABELS[::-1] * 0)
    except tg.TraceError as refusal:
        assert "t.flatten()" in str(refusal) and any("ravel" in x or "reshape" in x for x in lines)
    else:
        for found, wanted in zip(program(START, LABELS), (value, slope)):
            assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)


def margins(W, X, y):
    scores = X @ W
    hinge = np.maximum(0, scores - scores[range(len(y)), y][:, None] + 1)
    hinge[range(len(y)), y] = 0
    hinge[np.arange(len(y)), 1 - y] -= 0.5 * scores[:, 0]
    return (hinge**2).mean() + (W**2).sum()


def placed(W, X, y):
    scores = X.dot(W)
    np.put_along_axis(scores, np.array([[0], [1], [1]]), scores[:, 2:3] ** 2, 1)
    np.place(scores, np.eye(3, 4) == 1, W[0, :2])
    scores[0].sort()
    return ((scores - np.arange(4)) ** 2).sum() + (W**2).sum()


@pytest.mark.parametrize("f", [margins, placed])
def test_writes_work_under_every_transform(f):
    X = np.cos(START[:, :3])
    assert tg.gradcheck(f, START, X, LABELS, order=2)
    assert_allclose(tg.value_and_grad(f)(START, X, LABELS)[0], f(START, X, LABELS))
    program = tg.compile(tg.hessian(f), START, X, LABELS)
    exec(program.source, pasted := {})
    for compiled in program, pasted[f.__name__]:
        expected = tg.hessian(f)(START, X, 1 - LABELS)
        assert_allclose(compiled(START, X, 1 - LABELS), expected, atol=1e-12)
    assert tg.minimize(f, START, (X, LABELS)).loss < f(START, X, LABELS)


def test_a_loss_that_writes_to_its_data_gets_it_afresh_at_each_step():
    def loss(w, y):
        y -= 1
        y[0] = 0
        return ((w - y) ** 2).sum()

    y = numpy.array([5.0, 6.0])
    assert_allclose(tg.minimize(loss, numpy.ones(2), (y,)).params, [0, 5], atol=1e-8)
    assert y.tolist() == [5, 6]


def test_a_row_picked_by_a_label_is_a_view():
    def loss(w, y):
        table = np.ones((2, 2)) * w
        row = table[y[0]]
        row[0] = 0
        return ((table - 1) ** 2).sum() + (w - 3) ** 2

    run = tg.minimize(
        loss, 0.0, (numpy.array([1]),), optimizer=tg.optim.SGD(lr=1e-3), max_steps=9000
    )
    assert run.params == pytest.approx(1.5)


def test_an_element_that_was_written_over_gets_zero_whatever_its_slope():
    def f(x):
        roots = np.sqrt(x)
        roots[0] = 1
        return roots.sum()

    assert_array_equal(tg.grad(f)(numpy.array([0.0, 4.0])), [0, 0.25])


def test_a_graph_keeps_the_values_from_before_a_write():
    w = tg.Tensor([1.0, 2.0], requires_grad=True)
    h = w * 1
    loss = (h**2).sum()
    h[0] = 100
    loss.backward()
    assert w.grad.tolist() == [2, 4]


def test_a_single_number_is_bound_again_and_not_changed():
    first = total = tg.Tensor(2.0, requires_grad=True) * 1
    total += 1
    assert (first.item(), total.item()) == (2, 3)


# Parameters


def element(w):
    w[0, 0] -= 1


def row(w):
    w[0] -= [1, 0]


def through_a_view(w):
    w.T[0][0] = 0


def picked(w):
    w[[0], [0]] *= 0


def by_data(w):
    w[0].data[0] = 0


def by_numpy(w):
    with tg.no_grad():
        np.multiply(w, [[0, 1], [1, 1]], out=w)


@pytest.mark.parametrize("update", [element, row, through_a_view, picked, by_numpy, by_data])
def test_a_write_to_a_parameter_is_an_update(update):
    w = tg.Tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    column = w[:, 0]
    (w**2).sum().backward()
    update(w)
    assert (w.tolist(), column.tolist()) == ([[0, 2], [3, 4]], [0, 3])
    (column**2).sum().backward()
    assert w.grad.tolist() == [[0, 0], [6, 0]]


def test_a_view_sees_a_write_to_data():
    w = tg.Tensor([1.0, 2.0, 3.0], requires_grad=True)
    data, tail = w.data, w[1:]
    data[2] = 7
    assert (tail.tolist(), w[2].item(), w[:2].tolist()) == ([2, 7], 7, [1, 2])


@pytest.mark.parametrize(
    "write, error, cure",
    [
        (lambda w, h: operator.setitem(w, 0, h[1]), RuntimeError, r"w\.copy\(\)"),
        (lambda w, h: operator.setitem(w, 0, w[1] * 2), RuntimeError, r"w\.copy\(\)"),
        (lambda w, h: operator.iadd(w[:1], h[1]), RuntimeError, r"out = out \+"),
        (lambda w, h: operator.iadd(h, np.ones((3, 2))), ValueError, r"t = t \+"),
        (lambda w, h: operator.setitem(h, 0, [1, 2]), ValueError, "sequence"),
        (lambda w, h: operator.setitem(h, 5, 1), IndexError, "out of bounds"),
        (lambda w, h: operator.setitem(h, 0, "1"), TypeError, "real numbers"),
        (lambda w, h: np.broadcast_to(h, (2, 2)).fill(0), ValueError, "read-only"),
        (lambda w, h: tg.Tensor([1, 2]).fill(h[0]), TypeError, r"astype\(float\)"),
        (lambda w, h: operator.iadd(tg.Tensor([1, 2]), h), TypeError, r"t = t \+"),
    ],
)
def test_a_bad_write_changes_nothing(write, error, cure):
    w = tg.Tensor([1.0, 2.0], requires_grad=True)
    h = w * 2
    with pytest.raises(error, match=cure):
        write(w, h)
    assert (w.tolist(), h.tolist()) == ([1, 2], [2, 4])


@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("source", [numpy.random.default_rng(0), np.random])
def test_a_shuffle_never_repeats_rows(source):
    table = tg.Tensor(numpy.arange(40.0).reshape(20, 2))
    with pytest.raises(TypeError, match="permutation"):
        source.shuffle(table)
    assert_array_equal(table.numpy().ravel(), numpy.arange(40))


# Growth


def reading(E):
    return sum((E[i] ** 2).sum() for i in range(len(E)))


def filling(E):
    out = np.zeros(E.shape)
    for i in range(len(E)):
        out[i] = 2 * E[i]
    return out.sum()


def scaling(E):
    P = np.exp(E)
    for each in P:
        each /= each.sum()
    return (P**2).sum()


def recurring(E):
    h = np.zeros(E.shape)
    for i in range(1, len(E)):
        h[i, 1:] += np.tanh(h[i - 1, :-1] + E[i, 1:])
    return h.sum()


def picking(E):
    P, labels = E * 1, tg.Tensor(numpy.zeros(len(E), int))
    for i in range(len(E)):
        P[i, [0, 1]] += 1
        P[i, labels[i]] -= 1
        np.add.at(P, i, 1)
    return (P**2).sum()


def bytes_made(run):
    """All the memory that `run` asks for, which copying a whole array at each step would show."""
    total = 0

    def count(*event):
        nonlocal total, before
        now, peak = tracemalloc.get_traced_memory()
        total, before = total + peak - before, now
        tracemalloc.reset_peak()

    before = 0
    tracemalloc.start()
    sys.setprofile(count)
    try:
        run()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return total


@pytest.mark.parametrize("f", [reading, filling, scaling, recurring, picking])
@pytest.mark.parametrize("transform", [tg.grad, lambda f: lambda E: tg.hvp(f)(E, E)])
def test_a_loop_over_rows_costs_in_proportion_to_the_rows(f, transform):
    few, many = (bytes_made(lambda n=n: transform(f)(numpy.ones((n, 1000)))) for n in (12, 48))
    assert many < 6 * few  # it would be nearer 16 times


def test_so_does_one_while_the_user_holds_data():
    def run(n):
        E = tg.Tensor(numpy.ones((n, 1000)), requires_grad=True)
        held = E.data
        reading(E).backward()
        assert_array_equal(E.grad, 2 * held)

    assert bytes_made(lambda: run(48)) < 6 * bytes_made(lambda: run(12))


# The drop-in module


def test_outside_a_transform_it_makes_numpy_arrays():
    for made in np.zeros(2), np.ones_like([1.0, 2]), np.array([1, 2]), np.r_[1, 2], np.eye(2)[0]:
        assert isinstance(made, numpy.ndarray) and repr(made).startswith("array(")
        assert type(pickle.loads(pickle.dumps(made))) is numpy.ndarray
        assert isinstance(made.sum(), numpy.generic)
        assert_array_equal(tg.grad(made.dot)(numpy.ones(2)), made)
    assert (np.pi, np.float64, np.linalg.LinAlgError) == (
        numpy.pi,
        numpy.float64,
        linalg.LinAlgError,
    )


def test_what_is_derived_from_an_argument_has_a_working_dot():
    def f(w, X):
        X[0, 0] = 2  # still the caller's array
        return numpy.hstack([numpy.ones((2, 1)), (X - X.mean(0)).T[:2]]).dot(w).sum()

    X = numpy.eye(2)
    assert_array_equal(tg.grad(f)(numpy.ones(3), X), [2, 0.5, -0.5])
    assert X[0, 0] == 2


def test_so_has_an_array_in_a_dict_which_stays_the_callers_own():
    def f(w, data):
        data["seen"].append(1)
        data["calls"] = len(data["seen"])
        return data["X"].dot(w).sum()

    X, seen = numpy.eye(2), []
    data = {"X": X, "seen": seen}
    assert_array_equal(tg.grad(f)(numpy.ones(2), data), [1, 1])
    assert data["X"] is X and data["seen"] is seen and data["calls"] == len(seen) == 1


def test_numbers_inside_a_transform_behave_as_numbers():
    def f(w):
        assert np.isscalar(w[0]) and not np.isscalar(w) and len(set(np.ones(4))) == 1
        return np.append([], w).sum(dtype=float) * {1: 5.0}.get(np.argmax(w), 0.0)

    assert_array_equal(tg.grad(f)(numpy.array([1.0, 2.0])), [5, 5])


def test_its_random_numbers_are_never_frozen_by_compiling():
    numpy.random.seed(0)
    sgd = tg.optim.SGD(lr=tg.optim.InverseTimeDecay(0.1, 0.02))
    loss = lambda w: (w - (np.random.rand() < 0.2)) ** 2
    run = tg.minimize(loss, 0.5, optimizer=sgd, max_steps=1500, gtol=0)
    assert run.backend == "eager" and run.params == pytest.approx(0.2, abs=0.08)


def store_one(w):
    np.array([0.0, 0.0])[0] = w[0]


def store(w):
    numpy.zeros(2)[:] = w


@pytest.mark.parametrize(
    "slip, cure",
    [
        (store, r"written into a plain array.*tg\.Tensor\(np\.zeros"),
        (lambda w: numpy.copyto(numpy.zeros(2), w), "written into a plain array"),
        (lambda w: numpy.eye(2).dot(w), r"\.dot cannot take a Tensor: write X @ w"),
        (lambda w: numpy.array([w[0], 1]), "import tinygrad_edu.numpy as np"),
        (lambda w: float(w[0]), r"leave out float\(\)"),
        (store_one, "written into a plain array"),
        (lambda w: np.float64(w), "leave the conversion out"),
        (np.vectorize(abs), r"np\.vectorize hands over plain numbers"),
        (lambda w: np.random.normal(w, 1), "works on plain arrays only"),
        (special.logsumexp, r"tg\.logsumexp"),
        (special.softmax, r"tg\.softmax"),
        (stats.norm.logpdf, "scipy works on plain arrays: write the formula"),
        (lambda w: linalg.inv(np.diag(w)), r"use np\.linalg"),
        (lambda w: pd.Series([1.0, 2]).dot(w), "pandas holds plain numbers"),
        (lambda w: plt.figure().subplots().plot([w[0], w[1]]), r"loss\.item\(\)"),
    ],
)
def test_each_refusal_names_its_own_cause(slip, cure):
    with pytest.raises(TypeError, match=cure):
        slip(tg.Tensor([1.0, 2.0], requires_grad=True))
    plt.close("all")
