"""Odd arrays, deep graphs, long loops, threads, copies, exceptions and limits."""

import copy
import gc
import pickle
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg


def parameter(values, name=None):
    return tg.Tensor(values, requires_grad=True, name=name)


# Shapes, layouts and dtypes


@pytest.mark.parametrize(
    "f",
    [
        *(np.exp, np.sum, np.prod, np.cumsum, np.linalg.norm, np.transpose, np.ravel, tg.relu),
        *(lambda x: x.sum(0), lambda x: x.prod(0), lambda x: x.mean(1), lambda x: x.max(1)),
        *(lambda x: x.T @ x, lambda x: x @ x.T, lambda x: np.dot(x.T, np.ones((3, 0, 4)))),
        *(lambda x: x[:, [0, 0]], lambda x: np.vstack([x, np.ones(2)]), lambda x: x.std(1)),
    ],
)
def test_an_empty_array_gives_numpys_value_and_an_empty_gradient(f):
    empty = np.zeros((0, 2))
    w = parameter(empty)
    assert_array_equal(f(w).numpy(), f(empty), strict=True)
    f(w).sum().backward()
    assert w.grad.shape == (0, 2)
    assert tg.hessian(lambda x: (f(x) ** 2).sum())(empty).shape == (0, 2, 0, 2)


def test_the_logsumexp_of_nothing_is_the_log_of_zero():
    with np.errstate(divide="ignore"):
        assert tg.logsumexp(np.zeros(0)) == -np.inf


def test_an_empty_table_prints_its_shape():
    assert repr(tg.Tensor(np.zeros((0, 3)))) == "Tensor([], shape=(0, 3))"


@pytest.mark.parametrize("number", [3, 3.0, np.float64(3), np.uint8(3), np.array(3)])
def test_a_single_number(number):
    w = parameter(number)
    (w[()] * w[None].sum() * w.T.mean()).backward()
    assert (w.shape, w.ndim, w.size, w.dtype) == ((), 0, 1, np.float64)
    assert isinstance(w.grad, np.ndarray) and isinstance(w.data, np.ndarray)
    assert w.grad == 27
    with pytest.raises(TypeError, match="single number"):
        list(w)


def test_millions_of_elements():
    x = np.linspace(0, 1, 3_000_000)
    w = parameter(x)
    (np.sin(w) * x).sum().backward()
    w.data -= w.grad
    assert np.allclose(w.numpy(), x - x * np.cos(x), rtol=0, atol=1e-15)
    assert len(repr(w)) < 300


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: x[::-1, ::-2],
        lambda x: np.broadcast_to(x[0], x.shape),
        lambda x: x.astype(">f8"),
    ],
    ids=["column by column", "strided", "read-only broadcast", "other byte order"],
)
def test_the_layout_of_an_array_changes_nothing(layout):
    def after_one_step(x):
        w = parameter(x)
        ((x @ w.T).ravel() ** 2).cumsum().sum().backward()
        w.data[0] -= w.grad[0]
        return w.numpy()

    x = layout(np.arange(24.0).reshape(4, 6))
    assert_array_equal(after_one_step(x), after_one_step(np.array(x.tolist())))


@pytest.mark.parametrize(
    "f",
    [
        *(lambda x: 2.5 * x + 1, lambda x: x**3, lambda x: 2**x, lambda x: x.sum() / x.size),
        *(np.mean, np.std, np.var, np.prod, np.max, np.log2, np.tanh, np.linalg.norm),
        *(tg.sigmoid, tg.softplus, tg.softmax, tg.logsumexp, tg.relu),
        *(lambda x: np.where(x > 1, x, 0), lambda x: x.clip(0, 1.5), lambda x: x @ x),
    ],
)
def test_float32_stays_float32(f):
    w = parameter(np.float32([1, 2]))
    result = f(w)
    result.sum().backward()
    w -= np.float64(0.1) * w.grad
    assert result.dtype == w.grad.dtype == w.dtype == np.float32
    assert tg.hessian(lambda x: f(x).sum())(w.numpy()).dtype == np.float32


def test_each_gradient_has_the_precision_of_its_own_tensor():
    single, double = parameter(np.float32(2)), parameter(3.0)
    (single * double).backward()
    assert (single.grad.dtype, double.grad.dtype) == (np.float32, np.float64)


def test_integers_become_floats_only_when_a_gradient_is_asked_for():
    t = tg.Tensor([1, 2])
    assert t.dtype.kind == "i"
    t.requires_grad = True
    (t / 2).sum().backward()
    assert t.dtype == np.float64 and t.grad.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "bad, words",
    [
        (1j, "complex numbers"),
        (np.ones(2, complex), "complex numbers"),
        (np.array([1.0, None]), "dtype object"),
        (["1", "2"], "text"),
        (None, "other objects"),
        (np.datetime64("2020-01-01"), "datetime64"),
        (np.ma.array([1.0, 2.0], mask=[True, False]), "lose its mask"),
    ],
)
def test_anything_but_real_numbers_is_refused(bad, words):
    w = parameter([1.0, 2.0])
    for use in (tg.Tensor, w.__mul__, w.__isub__, w.backward, lambda x: tg.losses.mse(w, x)):
        if bad is None and use in (w.__isub__, w.backward):
            continue  # these two give None a meaning of its own
        with pytest.raises(TypeError, match=words):
            use(bad)
    assert w.tolist() == [1, 2] and w.grad is None


@pytest.mark.parametrize("second", [np.float32, float, 3])
def test_the_second_argument_is_not_a_dtype_or_a_size(second):
    with pytest.raises(TypeError, match="requires_grad is True or False"):
        tg.Tensor(2, second)


# Depth and memory


@pytest.fixture
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_chain_of_100_000_ops_differentiates_and_is_freed(no_cycle_collector):
    w = parameter(1.0)
    y = w * 1.0
    first = weakref.ref(y)
    for _ in range(100_000):
        y = y * 1.00001
    y.backward()
    assert_allclose(w.grad, 1.00001**100_000, rtol=1e-10)
    del y
    assert first() is None


def test_shared_nodes_are_walked_once():
    """There are 2**200 paths from the result to the input."""

    def doubling(y):
        for _ in range(200):
            y = y + y
        return y

    assert tg.grad(doubling)(1.0) == 2.0**200


def test_100_000_training_steps_hold_memory_flat(no_cycle_collector):
    x, y = np.array([1.0, 2.0, 3.0]), np.array([2.0, 4.0, 6.0])
    w = parameter(0.0)
    for step in range(100_000):
        if step == 1000:
            blocks = sys.getallocatedblocks()
        ((w * x - y) ** 2).mean().backward()
        w -= 0.01 * w.grad
    assert sys.getallocatedblocks() - blocks < 1000
    assert w.item() == pytest.approx(2)


@pytest.mark.parametrize("transform", [tg.grad, tg.hessian])
def test_transforms_free_their_graphs(transform, no_cycle_collector):
    nodes = []

    def f(x):
        roots = np.sqrt(x)
        nodes.append(weakref.ref(roots))
        return roots[1]  # the dropped zero sends this through the careful walk

    transform(f)(np.array([0.0, 4.0]))
    assert [node() for node in nodes] == [None]


# Threads


@pytest.fixture
def pool():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as threads:
        yield threads
    sys.setswitchinterval(usual)


def test_no_grad_is_local_to_its_thread(pool):
    w, meeting = parameter(1.0), threading.Barrier(2, timeout=60)

    def without_recording():
        with tg.no_grad():
            meeting.wait()
            meeting.wait()
            return (w * w).requires_grad

    other = pool.submit(without_recording)
    meeting.wait()
    recorded_here = (w * w).requires_grad
    meeting.wait()
    assert recorded_here and not other.result()


def test_threads_train_their_own_parameters_on_shared_data(pool):
    x = tg.Tensor([1.0, 2.0, 3.0])

    def train(slope):
        w = parameter(0.0)
        for _ in range(100):
            ((w * x - slope * x) ** 2).mean().backward()
            w -= 0.05 * w.grad
        return w.item(), tg.hessian(lambda w: slope * (w * x).sum() ** 2)(1.0)

    assert list(pool.map(train, range(8))) == [train(slope) for slope in range(8)]


def test_threads_that_share_a_parameter_lose_no_gradient(pool):
    w = parameter(np.ones(5000))
    list(pool.map(lambda _: w.sum().backward(), range(2000)))
    assert (w.grad == 2000).all()


# Copies

COPIES = [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]


@pytest.mark.parametrize("duplicate", COPIES)
def test_a_copy_of_a_parameter_is_an_independent_parameter(duplicate):
    w = parameter(np.float32([1, 2]), "w")
    w.sum().backward()
    w.data[0] = 5
    twin = duplicate(w)
    assert repr(twin) == repr(w) == "Tensor([5., 2.], dtype=float32, requires_grad=True, name='w')"
    assert twin.grad.tolist() == [1, 1]
    (twin**2).sum().backward()
    twin -= 1
    assert twin.grad.tolist() == [10, 4], "the gradient from before the update is not added"
    assert w.tolist() == [5, 2] and w.grad.tolist() == [1, 1]


@pytest.mark.parametrize("duplicate", COPIES[1:])
def test_tied_parameters_stay_tied(duplicate):
    w = parameter(1.0)
    first, second = duplicate([w, w])
    assert first is second is not w


@pytest.mark.parametrize("duplicate", COPIES[:2])
def test_a_copy_of_a_computed_tensor_stays_in_the_graph(duplicate):
    assert tg.grad(lambda x: duplicate(x * x) + duplicate(x))(3.0) == 7


def test_a_pickle_holds_values_but_no_graph():
    y = parameter(0.0)
    for _ in range(5000):
        y = y + 1
    assert len(pickle.dumps(y)) < 500
    assert repr(pickle.loads(pickle.dumps(y))) == "Tensor(5000.)"


@pytest.mark.parametrize("duplicate", COPIES)
def test_ops_are_copied_by_name_so_a_model_can_hold_its_activation(duplicate):
    for name in tg.ops.__all__:
        assert duplicate(getattr(tg, name)) is getattr(tg, name)


# Exceptions


def fail(*args):
    raise KeyboardInterrupt


broken_rule = tg.primitive(np.sin, fail)


@pytest.mark.parametrize("f", [fail, tg.primitive(fail, None), broken_rule])
@pytest.mark.parametrize(
    "run",
    [
        lambda f, w: (w * f(w)).backward(),
        lambda f, w: tg.grad(f)(w),
        lambda f, w: tg.no_grad()(tg.hessian(f))(w),
        lambda f, w: tg.gradcheck(f, w),
    ],
)
def test_after_an_exception_everything_still_works(run, f):
    w = parameter(3.0)
    w.backward()
    with pytest.raises(KeyboardInterrupt):
        run(f, w)
    (w * w).backward()
    assert w.grad == 1 + 6
    assert tg.hessian(lambda x: x**3)(2.0) == 12
    with pytest.raises(tg.ShapeError):
        tg.Tensor(np.ones((2, 1))) - np.ones(2)


# Limits


@pytest.mark.parametrize(
    "call, cure",
    [
        (lambda x: tg.hessian(lambda x: (x**2).sum())(x), r"200,000 × 200,000 .* tg\.hvp"),
        (lambda x: tg.jacobian(np.sin)(x), r"200,000 × 200,000 .* tg\.hvp"),
        (lambda x: tg.jacobian(lambda w: w**0.5 * x)(0.0), "200,000 is past the limit of 100,000"),
    ],
)
def test_a_dense_matrix_past_the_limit_is_refused_before_it_is_built(call, cure):
    x = np.ones(200_000)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cure):
            call(x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 20 * x.nbytes


def test_hvp_works_past_that_limit():
    x = np.ones(200_000)
    assert (tg.hvp(lambda x: (x**3).sum())(x, x) == 6).all()
