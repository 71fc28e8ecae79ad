"""Running row blocks: memory, files, threads, errors and Ctrl-C."""

import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.checks import assert_agree, on_numpy

import tinygrad_edu as tg
from tinygrad_edu import losses
from tinygrad_edu.compiler import blocks, cores

ROWS, COLUMNS = 150_000, 50
rng = np.random.default_rng(0)
W, V = rng.normal(size=(COLUMNS, 10)) / 7, rng.normal(size=(10, 3))

# Each has its parameters, and takes a table, labels 0 or 1, and a weight for each row.
MODELS = {
    "linear": (W[:, 0], lambda w, X, y, k: losses.half_mse(X @ w, y)),
    "huber": (W[:, 0], lambda w, X, y, k: losses.huber(X @ w, y)),
    "logistic": (W[:, 0], lambda w, X, y, k: losses.binary_cross_entropy(X @ w, y, k)),
    "softmax": (W, lambda W, X, y, k: losses.cross_entropy(X @ W, y, k) + losses.l2(W)),
    "network": ([W, V], lambda p, X, y, k: losses.cross_entropy(tg.relu(X @ p[0]) @ p[1], y)),
}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    """Each core has a block in hand, and the tests below need at least two."""
    monkeypatch.setattr(cores, "cores", lambda: 2)


@pytest.fixture(scope="module")
def data():
    return rng.normal(size=(ROWS, COLUMNS)), rng.integers(2, size=ROWS), rng.random(ROWS)


@pytest.fixture(scope="module")
def mapped(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "X.npy"
    np.save(path, data[0])
    return np.load(path, mmap_mode="r")


def with_peak(work):
    """The result of `work`, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", MODELS)
def test_compiling_and_a_pass_need_under_a_tenth_of_the_data(name, data, mapped):
    params, loss = MODELS[name]
    f = tg.value_and_grad(tg.stable(loss))
    with cores.one_blas_thread():  # on a busy machine, BLAS's threads spend seconds waiting
        expected = tg.value_and_grad(loss)(params, *data)
    for X in (data[0], mapped):
        arguments = params, X, *data[1:]
        found, peak = with_peak(lambda at=arguments: on_numpy(f, *at)(*at))
        assert peak < X.nbytes / 10
        assert_agree(found, expected)


def test_whole_numbers_are_converted_a_cache_sized_block_at_a_time():
    pixels = np.ones((20_000, 400), np.uint8)
    program = on_numpy(lambda w, X: (X @ w).sum(), np.ones(400), pixels)
    total, peak = with_peak(lambda: program(np.ones(400), pixels))
    assert total == pixels.size and peak < 2 * blocks.BLOCK_BYTES


def test_a_closed_over_file_is_not_copied(data, mapped):
    f = tg.grad(lambda w: np.sum(np.sin(mapped @ w)))
    found, peak = with_peak(lambda: on_numpy(f, W[:, 0])(W[:, 1]))
    assert peak < mapped.nbytes / 10
    assert_agree(found, np.cos(data[0] @ W[:, 1]) @ data[0])


def test_stable_does_not_copy_a_file(mapped):
    assert with_peak(lambda: tg.stable(lambda X: X.mean())(mapped))[1] < mapped.nbytes / 10


def test_a_result_with_rows_is_made_once(mapped):
    predict = on_numpy(lambda W, X: tg.softmax(X @ W), W, mapped)
    chances, peak = with_peak(lambda: predict(W, mapped))
    assert peak < chances.nbytes + mapped.nbytes / 10
    assert not np.shares_memory(chances, predict(W, mapped))


def test_large_totals_are_not_kept_for_every_block(mapped):
    wide = mapped.reshape(-1, 500)
    f = on_numpy(lambda X: X[:, :100].T @ X, wide)
    assert with_peak(lambda: f(wide))[1] < wide.nbytes / 10


def test_results_that_are_inputs_are_still_copies(data):
    arguments = W[:, 0].copy(), *data[:2]
    program = on_numpy(lambda w, X, y: (w, y, (X @ w).sum(), X[:, 0], X[:, 0]), *arguments)
    assert program.backend == "numpy in row blocks"
    results = program(*arguments)
    assert not any(np.may_share_memory(a, b) for a in results for b in arguments)
    assert not np.may_share_memory(*results[3:])


@pytest.fixture(scope="module")
def softmax(data):
    return on_numpy(tg.value_and_grad(MODELS["softmax"][1]), W, *data)


def test_the_rounding_does_not_depend_on_the_cores(softmax, data, monkeypatch):
    expected = softmax(W, *data)
    monkeypatch.setattr(cores, "cores", lambda: 1)
    np.testing.assert_equal(softmax(W, *data), expected)


def test_calls_from_several_threads(softmax, data):
    call = lambda scale: softmax(scale * W, *data)
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(call, range(4))), list(map(call, range(4))))


@pytest.mark.parametrize("row", [0, ROWS // 2, ROWS - 1])
def test_an_error_in_any_block_reaches_the_caller(data, row):
    X, y, _ = data
    program = on_numpy(lambda X, y: np.sum((X @ W)[np.arange(ROWS), y]), X, y)
    expected = program(X, y)
    with pytest.raises(IndexError):
        program(X, np.where(np.arange(ROWS) == row, 99, y))
    assert program(X, y) == expected and program.backend == "numpy in row blocks"


def test_numpys_error_settings_reach_every_thread():
    both = threading.Barrier(2, timeout=60)

    def setting(task):
        both.wait()
        return np.geterr()["over"]

    with np.errstate(over="raise"):
        assert cores.in_parallel(setting, [0, 1]) == ["raise", "raise"]


@pytest.mark.parametrize("ctrl_c", [True, False])
def test_ctrl_c_or_an_error_stops_every_worker(ctrl_c):
    caller, both = threading.current_thread(), threading.Barrier(2, timeout=60)
    begun, running = [], set()

    def work(task):
        begun.append(task)
        running.add(task)
        try:
            if task < 2:
                both.wait()
                if ctrl_c and threading.current_thread() is caller:
                    signal.raise_signal(signal.SIGINT)
                if not ctrl_c and threading.current_thread() is not caller:
                    raise LookupError
            threading.Event().wait(0.05)
        finally:
            running.remove(task)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    try:
        with pytest.raises(KeyboardInterrupt if ctrl_c else LookupError):
            cores.in_parallel(work, range(1000))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert not running and len(begun) < 500
    assert cores.in_parallel(abs, [-1, -2, -3]) == [1, 2, 3]


def test_blas_gets_its_threads_back():
    pytest.importorskip("threadpoolctl")
    threads = lambda _=None: {x["num_threads"] for x in cores._blas().info()}
    before = threads()
    assert cores.in_parallel(threads, [0, 1]) == [{1}, {1}]
    assert threads() == before

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: cores.in_parallel(threads, [0, 1]), range(20)))
    assert found == [[{1}, {1}]] * 20
    assert threads() == before

    with pytest.raises(ZeroDivisionError), cores.one_blas_thread():
        cores.in_parallel(abs, [0, 1])
        assert threads() == {1}  # the inner wish has ended, but not the outer one
        cores.in_parallel(lambda x: 1 / x, [0, 1])
    assert threads() == before
