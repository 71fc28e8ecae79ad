"""The three kinds of Numba kernel: whole graphs, blocks of rows, and loops of training steps."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu.compiler.backends import step_loop
from tinygrad_edu.compiler.blocks import blocked
from tinygrad_edu.compiler.graph import trace
from tinygrad_edu.compiler.rewrites import REWRITES
from tinygrad_edu.compiler.rows import split_rows
from tinygrad_edu.compiler.running import numpy_function

pytest.importorskip("numba")

from tinygrad_edu.compiler import fused  # noqa: E402

ROWS, COLUMNS, CLASSES = 601, 11, 3
SEEDS = st.integers(0, 2**32)
WIDE = np.random.default_rng(2).normal(size=(COLUMNS, 37))


def assert_close(found, expected):
    for a, b in zip(found, expected, strict=True):
        assert type(a) is np.ndarray if np.ndim(b) else isinstance(a, np.generic)
        limit = 2000 * np.finfo(b.dtype).eps if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a, b, limit, limit / 10, strict=True)


def problem(seed=0, dtype=np.float64, rows=ROWS):
    """Flat parameters, a table, and a class number for each row."""
    rng = np.random.default_rng(seed)
    p, X = rng.normal(size=(COLUMNS + 1) * CLASSES), rng.normal(size=(rows, COLUMNS))
    return p.astype(dtype) / 3, X.astype(dtype), rng.integers(0, CLASSES, rows)


def score(p, X):
    return X @ p[:COLUMNS] + p[-1]


def scores(p, X):
    return X @ p[:-CLASSES].reshape(COLUMNS, CLASSES) + p[-CLASSES:]


LOSSES = {
    "linear": lambda p, X, y: tg.losses.half_mse(score(p, X), y == 1) + tg.losses.l2(p[:COLUMNS]),
    "logistic": lambda p, X, y: tg.losses.binary_cross_entropy(score(p, X), y == 1),
    "softmax": lambda p, X, y: tg.losses.cross_entropy(scores(p, X), y),
    "weighted": lambda p, X, y: tg.losses.huber(score(p, X), y, weights=y + 1),
    "sliced": lambda p, X, y: np.mean(np.diff(scores(p, X))[:, [1, 1, 0]] ** 2),
    "masked": lambda p, X, y: np.where(y > 0, score(p, X) ** 2, 0).mean(),
}


def read_only_file(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def layouts(X, folder):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    strided = np.repeat(X, 2, axis=0)[::2]
    return np.asfortranarray(X), strided, unaligned, read_only_file(X, folder / "X.npy")


def peak_bytes(f, *args):
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# Whole graphs and blocks


@pytest.fixture(
    scope="module",
    params=[(name, np.float32 if name == "softmax" else np.float64) for name in LOSSES],
    ids=lambda param: f"{param[0]}-{param[1].__name__}",
)
def back_ends(request):
    name, dtype = request.param
    eager = tg.value_and_grad(LOSSES[name])
    graph = trace(eager, problem(0, dtype), REWRITES)
    split = split_rows(graph)
    on_numpy = numpy_function(graph), blocked(split, 100)
    return dtype, eager, on_numpy, fused.whole(graph), split, fused.tiled(split)[1]


@pytest.mark.filterwarnings("ignore::tinygrad_edu.GradientWarning")
@given(seed=SEEDS, length=st.integers(1, ROWS), flaw=st.sampled_from([0, 0, np.nan, np.inf]))
def test_every_back_end_agrees_on_blocks_of_any_length(back_ends, seed, length, flaw):
    dtype, eager, on_numpy, whole, split, kernel = back_ends
    p, X, y = problem(seed, dtype)
    X[seed % ROWS, 0] = flaw
    with np.errstate(all="ignore"):
        expected = eager(p, X, y)
        for run in (*on_numpy, whole, blocked(split, length, kernel)):
            assert_close(run(p, X, y), expected)


def test_results_for_each_row_and_data_whose_rows_lie_across():
    def f(p, X, y, across):
        table = scores(p, X)
        wide = np.tanh(X @ WIDE)
        return table.T, np.argmax(table, 1), np.eye(3)[0] * across.T, wide.T @ table, np.any(y > 1)

    args = (*problem(), np.random.default_rng(1).normal(size=(3, ROWS)))
    graph = trace(f, args, REWRITES)
    split = split_rows(graph)
    for run in (fused.whole(graph), blocked(split, 290, fused.tiled(split)[1])):
        assert_close(run(*args), f(*args))


def test_a_loss_that_couples_rows_is_not_tiled():
    f = tg.value_and_grad(lambda p, X, y: np.std(score(p, X - X.mean(0))))
    args = problem()
    assert_close(fused.whole(trace(f, args, REWRITES))(*args), f(*args))


def test_large_data_of_any_layout_is_never_copied_whole(tmp_path):
    p, X, y = problem(rows=300_001)
    f = tg.value_and_grad(LOSSES["logistic"])
    program, expected = tg.compile(f, p, X, y, backend="numba"), f(p, X, y)
    assert program.backend == "numba in row blocks"
    for data in (X, *layouts(X, tmp_path)):
        assert_close(program(p, data, y), expected)
    pieces = 600_000 * min(tg.compiler.cores.cores(), 16)
    assert peak_bytes(program, p, X, y) < X.nbytes / 100
    assert peak_bytes(program, p, np.asfortranarray(X), y) < pieces + X.nbytes / 100


def test_large_data_that_cannot_be_split_is_not_copied_either():
    X = np.random.default_rng(0).normal(size=(110_000, 10))
    program, columns = tg.compile(np.max, X, backend="numba"), np.asfortranarray(X)
    assert program.backend == "numba"
    assert program(X) == program(columns) == X.max()
    assert peak_bytes(program, columns) < X.nbytes / 100


def test_results_are_fresh_and_inputs_may_have_any_layout(tmp_path):
    def f(X, count, flag, small):
        return X, X, X.sum(), count + 1, ~flag, small * 2

    X, numbers = problem(rows=5)[1], (np.int8(127), np.True_, np.float32(0.1))
    run = fused.whole(trace(f, (X, *numbers), REWRITES))
    first, second, *_ = run(X, *numbers)
    for data in layouts(X, tmp_path):
        assert_close(run(data, *numbers), (X, X, X.sum(), np.int8(-128), np.False_, numbers[2] * 2))
    run(2 * X, *numbers)
    assert not np.shares_memory(first, X) and not np.shares_memory(first, second)
    np.testing.assert_array_equal(first, X)
    with pytest.raises(ValueError, match="another shape"):
        run(X[:4], *numbers)


def test_threads_can_share_a_kernel_whose_scratch_is_too_big_for_the_stack():
    f = lambda x: (np.cumsum(x * x, 0)[::-1] + x,)
    inputs = [np.full(50_000, float(number)) for number in range(40)]
    run = fused.whole(trace(f, inputs[:1], REWRITES))
    with ThreadPoolExecutor(4) as pool:
        for x, found in zip(inputs, pool.map(run, inputs)):
            assert_close(found, f(x))


def test_the_same_graph_compiles_once_whatever_its_names():
    def f(θ):
        return {"'\n": np.sin(θ)}

    tg.compile(f, np.ones(7), backend="numba")
    before = fused.kernels.compile_source.cache_info()
    tg.compile(lambda x: np.sin(x), np.zeros(7), backend="numba")
    after = fused.kernels.compile_source.cache_info()
    assert (after.hits, after.misses) == (before.hits + 1, before.misses)


def test_numba_is_imported_only_when_asked_for():
    script = "import sys, tinygrad_edu as tg; tg.compile(abs, 1.0); print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


# Loops of steps


def adam(loss):
    def step(p, m, v, rate, t, X, y):
        g = tg.grad(loss)(p, X, y)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        change = rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-3)
        return p - change.astype(p.dtype), m, v

    return step


def both_loops(step, carried, settings, batch):
    graph = trace(step, (*carried, *[1.0] * settings, *batch), REWRITES)
    loop, name = step_loop(graph, settings, "numba")
    assert name == "numba"
    return loop, step_loop(graph, settings, "numpy")[0]


@pytest.fixture(
    scope="module",
    params=[("linear", 1, np.float64), ("logistic", 32, np.float32), ("softmax", 530, np.float64)],
    ids=lambda param: param[0],
)
def training(request):
    name, size, dtype = request.param
    p, X, y = problem(0, dtype)
    return size, dtype, *both_loops(adam(LOSSES[name]), [p] * 3, 2, [X[:size], y[:size]])


def run_of(seed, dtype, size, steps):
    p, X, y = problem(seed, dtype)
    batches = np.random.default_rng(seed).integers(-ROWS, ROWS, (steps, size))
    settings = [np.linspace(0.1, 0.01, steps), np.arange(steps) + 1.0]
    return [p, np.zeros_like(p), np.zeros_like(p)], settings, [X, y], batches


@given(seed=SEEDS, steps=st.integers(0, 40))
def test_steps_agree_with_numpy_and_leave_their_arguments_alone(training, seed, steps):
    size, dtype, loop, python_loop = training
    args, untouched = run_of(seed, dtype, size, steps), run_of(seed, dtype, size, steps)
    found = loop(*args)
    np.testing.assert_equal(args, untouched)
    assert_close(found, python_loop(*args))


def test_steps_read_data_of_any_layout(training, tmp_path):
    size, dtype, loop, _ = training
    carried, settings, (X, y), batches = run_of(0, dtype, size, 25)
    expected = loop(carried, settings, [X, y], batches)
    for data in layouts(X, tmp_path):
        found = loop(carried, settings, [data, y], np.asfortranarray(batches, np.int32))
        np.testing.assert_equal(found, expected)


def test_steps_refuse_rows_and_settings_that_are_not_there(training):
    size, dtype, loop, _ = training
    carried, settings, (X, y), batches = run_of(0, dtype, size, 3)
    with pytest.raises(ValueError, match="another shape"):
        loop(carried, settings, [X, y[:-1]], batches)
    with pytest.raises(ValueError, match="another shape"):
        loop(carried, [x[:2] for x in settings], [X, y], batches)
    batches[-1, -1] = ROWS
    with pytest.raises(IndexError):
        loop(carried, settings, [X, y], batches)


def test_a_step_sees_only_the_old_values():
    def step(a, b, total, x):
        return b[::-1], a + x, total + b[0]

    args = (np.array([1.0, 2.0]), np.array([3.0, 5.0]), np.float64(0)), [], [np.arange(9.0)]
    loop, python_loop = both_loops(step, args[0], 0, [np.ones(2)])
    batches = np.arange(8).reshape(4, 2)
    assert_close(loop(*args, batches), python_loop(*args, batches))


@pytest.mark.parametrize("step", [lambda p, x: (p + x // 2,), lambda p, x: (p + x,)])
def test_a_step_that_cannot_be_lowered_or_changes_its_type_runs_on_numpy(step):
    p, x = np.ones(2, np.float32), np.array([4.0, 6.0])
    loop, name = step_loop(trace(step, (p, x), REWRITES), 0, "numba")
    assert name == "numpy"
    assert_close(loop([p], [], [x], np.array([[0, 1]])), step(p, x))
