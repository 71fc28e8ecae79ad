"""The loop itself: rows, back ends, history, stopping and bad input."""

import copy
import functools
import importlib.util
import itertools
import math
import os
import pickle
import random
import signal
import sys
import time
import tracemalloc
import types
from concurrent.futures import ThreadPoolExecutor
from subprocess import check_output

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_edu as tg
import tinygrad_edu.numpy as tnp
from tinygrad_edu.optim import SGD, Adam, Newton
from tinygrad_edu.training.purity import Reach

rng = np.random.default_rng(0)
X = rng.normal(size=(50, 3))
y = X @ [1.0, -2.0, 0.0] + 0.5 + 0.1 * rng.normal(size=50)
START = {"w": np.zeros(3), "b": 0.0}
needs_numba = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="no `fast` extra")


def line(p, X, y):
    return tg.losses.half_mse(X @ p["w"] + p["b"], y)


def flat(result):
    return np.append(result.params["w"], result.params["b"])


@given(st.integers(2, 30), st.integers(1, 40), st.integers(0, 100))
def test_every_epoch_visits_every_row_once(rows, batch_size, seed):
    # Each visit adds 1 to that row's own parameter.
    count = lambda visits, one_hot: -(one_hot @ visits).sum()
    options = {"batch_size": batch_size, "epochs": 3, "gtol": 0, "seed": seed}
    result = tg.minimize(count, np.zeros(rows), np.eye(rows), optimizer=SGD(lr=1), **options)
    assert [set(visits) for visits in result.history.params] == [{0}, {1}, {2}, {3}]
    assert result.steps == 3 * -(-rows // batch_size)


def test_rows_are_reshuffled_from_the_seed():
    def order(seed):
        seen = []
        options = {"batch_size": 1, "epochs": 2, "gtol": 0, "seed": seed, "callback": seen.append}
        latest = lambda w, rows: ((w - rows) ** 2).mean() / 2  # a step at rate 1 lands on the row
        tg.minimize(latest, 0.0, np.arange(20.0), optimizer=SGD(lr=1), **options)
        return [snapshot.params for snapshot in seen]

    assert order(1) == order(1) != order(2)
    assert order(1)[:20] != order(1)[20:]


@pytest.mark.parametrize("backend", ["numpy", "auto", pytest.param("numba", marks=needs_numba)])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": SGD(lr=0.05), "batch_size": 1, "l1": {"w": 0.05, "b": 0}},
        {"optimizer": Adam(lr=tg.optim.CosineDecay(0.1, 100)), "batch_size": 8},
    ],
)
def test_every_back_end_takes_the_same_steps(backend, options):
    run = lambda name: tg.minimize(line, START, (X, y), epochs=12, gtol=0, backend=name, **options)
    eager, compiled = run("eager"), run(backend)
    assert (eager.backend, compiled.backend) == ("eager", backend.replace("auto", "numpy"))
    np.testing.assert_allclose(compiled.history.loss, eager.history.loss, rtol=1e-10)
    np.testing.assert_allclose(flat(compiled), flat(eager), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("backend", ["eager", "numpy"])
@pytest.mark.parametrize("batch_size", [None, 8])
def test_float32_stays_float32(backend, batch_size):
    single = lambda x: np.asarray(x, np.float32)
    options = {"optimizer": Adam(lr=0.05), "batch_size": batch_size, "epochs": 20, "gtol": 0}
    start = {key: single(value) for key, value in START.items()}
    result = tg.minimize(line, start, (single(X), single(y)), backend=backend, **options)
    assert flat(result).dtype == np.float32
    np.testing.assert_allclose(
        flat(result), flat(tg.minimize(line, START, (X, y), **options)), atol=1e-5
    )


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_a_textbook_log_loss_simply_trains(backend):
    cancer = tg.datasets.load_breast_cancer()
    data = tg.preprocessing.standardize(cancer.X), cancer.y

    def textbook(p, X, y):
        chance = 1 / (1 + np.exp(-(X @ p[0] + p[1])))
        return -np.mean(y * np.log(chance) + (1 - y) * np.log(1 - chance))

    safe = lambda p, X, y: tg.losses.binary_cross_entropy(X @ p[0] + p[1], y)
    options = {"optimizer": SGD(lr=1.0), "max_steps": 200, "gtol": 0, "backend": backend}
    found, expected = (tg.minimize(f, [np.zeros(30), 0], data, **options) for f in (textbook, safe))
    np.testing.assert_allclose(found.history.loss, expected.history.loss, rtol=1e-10)


def branching():
    return lambda p, X, y: line(p, X, y) * (1 if p["b"] < 0.25 else 0.1)


def dropping_out():
    dice = np.random.default_rng(1)
    return lambda p, X, y: line(p, X * (dice.random(X.shape) < 0.8), y)


def rarely_random():
    dice = np.random.default_rng(1)  # two traces would almost surely agree
    return lambda p, X, y: line(p, X, y + (dice.random() < 0.02))


def random_in_a_module():
    settings = types.ModuleType("settings")
    settings.dice = np.random.default_rng(1)
    return lambda p, X, y: sum(line(p, X, y + (settings.dice.random() < 0.02)) for _ in range(1))


def random_in_a_class():
    class Loss:
        dice = random.Random(1)

        def __call__(self, p, X, y):
            return line(p, X, y + (self.dice.random() < 0.02))

    return Loss()


def random_from_the_global_seed():
    np.random.seed(1)
    return lambda p, X, y: line(p, X, y + (np.random.rand() < 0.02))


def counting():
    calls = 0

    def loss(p, X, y):
        nonlocal calls
        calls += 1
        return line(p, X, y + (calls > 150))

    return loss


def reading_a_stream():
    shifts = itertools.chain([0] * 150, itertools.repeat(1))
    return tg.stable(lambda p, X, y: line(p, X, y + next(shifts)))


def keeping_a_log():
    log = []
    return lambda p, X, y: log.append(y.mean().detach()) or line(p, X, y + 0.1 * log[0])


def keeping_a_running_mean():
    state = {"mean": 0.0}

    def loss(p, X, y):
        state["mean"] = 0.9 * state["mean"] + 0.1 * y.mean()
        return line(p, X, y - state["mean"])

    return loss


IMPURE = [branching, dropping_out, rarely_random, random_in_a_module, random_in_a_class]
IMPURE += [random_from_the_global_seed, counting, reading_a_stream]
IMPURE += [keeping_a_log, keeping_a_running_mean]


def is_pure(*functions):
    return Reach(*functions).is_safe


def test_what_counts_as_pure():
    class Network:
        def __init__(self):
            self.dice, self.width = np.random.default_rng(), 3  # the dice are never used

        def loss(self, p):
            return sum(line(p, X, y) * layer for layer in [1, 2]) / self.width + math.pi

    assert is_pure(line, Network().loss, functools.partial(line, y=y), tg.stable(line), np.cosh)
    rule = lambda g, out, x: g
    assert is_pure(tg.primitive(scipy.special.erf, rule))
    assert not is_pure(tg.primitive(lambda x: x + random.random(), rule))
    assert is_pure(lambda w: tnp.sum(tnp.r_[w, tnp.zeros(2)]) * tnp.linalg.norm(w))
    assert not is_pure(lambda w: w * tnp.random.rand())
    assert not is_pure(lambda w: w * time.time())
    assert not is_pure(lambda w: w * np.random.default_rng().random())
    assert not is_pure(lambda w: w * scipy.stats.bernoulli.rvs(0.01))


def test_a_random_optimizer_or_a_schedule_with_effects_runs_eagerly():
    dice, target = np.random.default_rng(0), [0.0]

    class Lazy(tg.optim.Optimizer):
        def update(self, w, g, state, lr, t):
            return w - lr * g * (dice.random() < 0.99), state

    def rate(steps):
        target[0] = float(steps > 100)
        return 0.1

    options = {"max_steps": 300, "gtol": 0}
    lazy = tg.minimize(line, START, (X, y), optimizer=Lazy(lr=0.1), batch_size=5, **options)
    assert lazy.backend == "eager"
    moved = tg.minimize(lambda w: (w - target[0]) ** 2, 5.0, optimizer=SGD(lr=rate), **options)
    assert moved.params == pytest.approx(1)


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_small_integers_do_not_wrap_around(backend):
    heights = np.array([150, 182, 200], np.int16)
    loss = lambda w, x, y: tg.losses.mse(w * x**2, y)
    result = tg.minimize(loss, 0.0, (heights, 2.0 * heights * heights), backend=backend)
    assert result.params == pytest.approx(2)


@pytest.mark.parametrize("batch_size", [None, 5])
@pytest.mark.parametrize("make_loss", IMPURE)
def test_a_loss_that_cannot_be_replayed_runs_eagerly(make_loss, batch_size):
    options = {"optimizer": SGD(lr=0.05), "batch_size": batch_size, "max_steps": 200, "gtol": 0}
    auto = tg.minimize(make_loss(), START, (X, y), **options)
    eager = tg.minimize(make_loss(), START, (X, y), backend="eager", **options)
    assert auto.backend == "eager"
    np.testing.assert_array_equal(flat(auto), flat(eager))


def test_a_callback_may_change_the_loss():
    target = [1.0]

    def move(snapshot):
        target[0] = 1.0 if snapshot.step < 100 else 5.0

    options = {"optimizer": SGD(lr=0.5), "max_steps": 101, "gtol": 0, "callback": move}
    path = tg.minimize(lambda x: (x - target[0]) ** 2, 0.0, **options).history.params
    assert path[-2:] == [1.0, 5.0]


@pytest.mark.parametrize("options", [{"optimizer": SGD(lr=0.01)}, {"batch_size": 7}])
def test_a_callback_can_stop_the_run(options):
    seen = []
    stop = lambda snapshot: seen.append(snapshot) or snapshot.step == 3
    result = tg.minimize(line, START, (X, y), callback=stop, **options)
    assert (result.status, result.steps) == ("early_stopped", 3)
    assert result.loss == seen[-1].loss == pytest.approx(line(seen[-1].params, X, y))


@pytest.mark.parametrize("options", [{}, {"batch_size": 7}])
def test_ctrl_c_returns_the_work_so_far(options):
    press = lambda snapshot: snapshot.step == 3 and signal.raise_signal(signal.SIGINT)
    with pytest.warns(tg.ConvergenceWarning, match="interrupted at step 3"):
        result = tg.minimize(line, START, (X, y), optimizer=SGD(lr=0.01), callback=press, **options)
    assert (result.status, result.steps) == ("interrupted", 3)
    assert result.history.loss[0] > result.loss == pytest.approx(line(result.params, X, y))


def test_early_stopping_restores_the_best_parameters():
    # Training pulls from 0 to 10 at a tenth a step, past the validation's optimum at 4.
    cost = lambda w, y: ((w - y) ** 2).mean() / 2
    options = {"optimizer": SGD(lr=0.1), "validation": np.array([4.0]), "patience": 3}
    result = tg.minimize(cost, 0.0, np.array([10.0]), **options)
    assert (result.status, result.best_step, result.steps) == ("early_stopped", 5, 8)
    assert result.params == pytest.approx(10 * (1 - 0.9**5))
    assert result.history.val_loss.argmin() == 5 and result.loss == result.history.loss[5]


def test_history_is_bounded_and_holds_copies():
    start = np.ones(100_000)
    options = {"optimizer": SGD(lr=0.01), "max_steps": 75, "gtol": 0}
    result = tg.minimize(lambda w: (w**2).sum() / 2, start, **options)
    history = result.history
    assert len(history) <= 21 and (history.step[0], history.step[-1]) == (0, 75)
    result.params[:] = start[:] = 7
    assert [w[0] for w in history.params] == pytest.approx(0.99**history.step)
    assert history.grad_norm == pytest.approx(np.sqrt(2 * history.loss))


def test_data_as_people_hold_it():
    expected = flat(tg.minimize(line, START, (X, y)))
    for data in (X.tolist(), y.tolist()), (pd.DataFrame(X).astype("Float64"), pd.Series(y)):
        np.testing.assert_allclose(flat(tg.minimize(line, START, data)), expected, atol=1e-12)


def test_a_tensor_as_the_start_is_left_alone():
    w = tg.Tensor(1.0, requires_grad=True)
    assert tg.minimize(lambda v: (v - 3 * w) ** 2, w).params == 3
    assert (w.item(), w.grad) == (1, None)


@pytest.mark.parametrize("options", [{}, {"batch_size": 1000, "epochs": 1}])
def test_a_memory_map_is_never_copied_whole(tmp_path, options):
    table = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", shape=(200_000, 110))
    table[:] = np.tile(np.random.default_rng(0).normal(size=(1000, 110)), (200, 1))
    data = np.load(tmp_path / "X.npy", mmap_mode="r"), table.sum(axis=1)
    tracemalloc.start()
    result = tg.minimize(line, {"w": np.zeros(110), "b": 0}, data, gtol=1e-4, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 10
    np.testing.assert_allclose(result.params["w"], 1, atol=1e-3)


@pytest.mark.parametrize("where", ["loss", "callback"])
def test_everything_works_after_an_exception(where):
    def fail(*arguments):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        tg.minimize(fail if where == "loss" else np.cosh, 1.0, callback=fail)
    with pytest.warns(tg.GradientWarning):
        tg.grad(np.sqrt)(0.0)
    assert tg.minimize(np.cosh, 1.0).converged


def test_threads_do_not_disturb_each_other():
    run = lambda seed: flat(tg.minimize(line, START, (X, y), batch_size=5, epochs=20, seed=seed))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(run, range(4))], [*map(run, range(4))])


def test_a_result_can_be_copied_and_pickled():
    result = tg.minimize(lambda x: np.cosh(x - 1), 0.0)
    for twin in copy.deepcopy(result), pickle.loads(pickle.dumps(result)):
        assert (twin.params, twin.history.params) == (result.params, result.history.params)


def test_the_progress_bar(capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # another test may have loaded it
    tg.minimize(np.square, 1.0, optimizer=SGD(lr=0.01), max_steps=50)
    assert capsys.readouterr().err == ""
    tg.minimize(np.square, 1.0, optimizer=SGD(lr=0.01), max_steps=50, progress=True)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"loss": 3.0}, "must be a function"),
        ({"loss": lambda p, X, y: X @ p["w"]}, "one number"),
        ({"loss": lambda p, X, y: y.mean()}, "does not depend"),
        ({"loss": lambda p, X, y: np.log(p["b"])}, "at the starting params"),
        ({"loss": lambda p, X, y: tg.Tensor(1.0, True) * 2}, "does not depend"),
        ({"loss": lambda w, b, X, y: w}, "as one argument"),
        ({"loss": lambda p, X, y: ((X @ p["w"] > 0) != y).mean()}, "A comparison"),
        ({"data": (pd.DataFrame(X), pd.Series(y)[::-1])}, "different orders"),
        ({"validation": 0.2}, "train_test_split"),
        ({"params": []}, "no numbers"),
        ({"params": START | {"b": np.nan}}, "NaN"),
        ({"data": (X, y * np.nan)}, r"data\[1\] holds NaN"),
        ({"data": (X, ["a"] * 50)}, r"data\[1\].*text"),
        ({"data": (X[:0], y[:0])}, "no rows"),
        ({"data": (X, y[1:]), "batch_size": 5}, "same number of rows"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"epochs": 2.5}, "epochs must be"),
        ({"gtol": -1}, "gtol must be"),
        ({"optimizer": "adam"}, "tg.optim"),
        ({"optimizer": SGD}, "tg.optim"),
        ({"optimizer": Newton(), "batch_size": 5}, "all the rows"),
        ({"optimizer": Adam(), "l1": 0.1}, "wrong optimum"),
        ({"optimizer": SGD(momentum=0.9), "l1": 0.1}, "wrong optimum"),
        ({"l1": -1}, "l1 must be"),
        ({"l1": {"w": [1, 2], "b": 0}}, "one for each parameter"),
        ({"patience": 3}, "validation="),
        ({"validation": (X[:, :2], y)}, "same arrays and columns"),
        ({"validation": (X, y * np.nan), "patience": 3}, "validation.*NaN"),
        ({"backend": "gpu"}, "backend must be"),
    ],
)
def test_bad_input_names_its_cause(changes, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tg.minimize(**{"loss": line, "params": START, "data": (X, y)} | changes)


def test_a_huge_hessian_is_refused_with_the_alternative():
    with pytest.raises(ValueError, match="LBFGS"):
        tg.minimize(lambda w: (w**2).sum(), np.ones(20_000), optimizer=Newton())


def test_a_result_leads_with_its_status_and_fits_on_a_screen():
    for start in np.zeros((64, 10)), {f"w{i}": np.zeros(3) for i in range(40)}:
        text = repr(tg.minimize(lambda p: tg.losses.l2(p), start))
        assert text.startswith("Result: converged") and len(text.splitlines()) <= 12


def test_in_a_notebook_the_progress_bar_is_no_error(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    tg.minimize(np.square, 1.0, optimizer=SGD(lr=0.4), progress=True)
    printed = capsys.readouterr()
    assert "100%" in printed.out and not printed.err


def test_a_weighted_mean_is_refused_in_batches_and_the_cure_cures():
    y = np.r_[np.zeros(18), np.ones(2)]
    run = lambda loss, weights: tg.minimize(loss, 0.0, (y, weights), batch_size=4, epochs=200)
    with pytest.raises(ValueError, match=r"weights / weights.mean\(\).*reduce=False"):
        run(lambda b, y, weights: tg.losses.mse(b + 0 * y, y, weights), 1 + 8 * y)
    cured = lambda b, y, weights: tg.losses.mse(b + 0 * y, y, weights, reduce=False).mean()
    assert run(cured, (1 + 8 * y) / 1.8).params == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("batch_size", [None, 1])
def test_an_update_written_in_place_leaves_the_history_whole(batch_size):
    class Mine(tg.optim.Optimizer):
        def update(self, w, g, state, lr, t):
            w -= lr * g
            return w, state

    loss, options = lambda w, ones: (w**2).sum(), {"batch_size": batch_size, "epochs": 2}
    run = tg.minimize(loss, np.ones(2), np.ones(2), optimizer=Mine(lr=0.25), **options)
    assert [w[0] for w in run.history.params] == (0.5**run.history.step).tolist()


@pytest.mark.parametrize("optimizer", [None, SGD(), SGD(lr=0.5)])
def test_a_rule_with_no_second_derivative_still_trains(optimizer):
    rule = lambda g, out, x: g * scipy.special.digamma(np.asarray(x))
    run = tg.minimize(tg.primitive(scipy.special.gammaln, rule), 3.0, optimizer=optimizer)
    assert run.converged and run.params == pytest.approx(1.461632, abs=1e-5)


def test_a_loss_may_have_annotations_that_name_nothing():
    def loss(w: "Missing") -> "Missing":  # noqa: F821
        return (w - 1) ** 2

    assert tg.minimize(loss, 0.0).converged


def test_auto_stays_on_numpy_if_numba_is_switched_off():
    script = (
        "import tinygrad_edu as tg; tg.training.staging.NUMBA_PAYS = 100;"
        "print(tg.minimize(abs, 1.0, optimizer=tg.optim.SGD(lr=0.1), epochs=200, gtol=0).backend)"
    )
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    folder = os.path.dirname(tg.__path__[0])
    assert (
        check_output([sys.executable, "-c", script], env=settings, cwd=folder).strip() == b"numpy"
    )
