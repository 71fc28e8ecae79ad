"""What must not change how a run ends: a constant, units, idle parameters, size, or compiling."""

import collections
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import tinygrad_edu as tg
from tinygrad_edu.optim import LBFGS, SGD, Adam

pytestmark = pytest.mark.filterwarnings("ignore::tinygrad_edu.ConvergenceWarning")
x = np.linspace(0, 4, 20)
noise = np.random.default_rng(0).normal(size=20)
log_loss = tg.losses.binary_cross_entropy

# The loss of two parameters, and how a run on it must end.
LOSSES = {
    "line": (lambda p: tg.losses.mse(p[0] * x + p[1], 3 * x + noise), "converged"),
    "decay": (
        lambda p: tg.losses.mse(p[0] * np.exp(-p[1] * x), 5 * np.exp(-x) + noise / 20),
        "converged",
    ),
    "overlap": (lambda p: log_loss(p[0] * x + p[1], x + noise > 2), "converged"),
    "kinks": (lambda p: abs(p[0] - 3) + 2 * abs(p[1] + p[0]), "converged"),
    "separable": (lambda p: log_loss(p[0] * x + p[1], x > 2), "stalled"),
    "partly separable": (lambda p: log_loss(p[0] * (x > 3) + p[1], x + 2 * noise > 0), "stalled"),
    "tail": (lambda p: np.exp(-p[0]) + (p[1] - 2) ** 2, "stalled"),
    "slope": (lambda p: p[0] + (p[1] - 2) ** 2, "diverged"),
}
power = lambda most: st.integers(-most, most).map(lambda exponent: 10.0**exponent)


@pytest.mark.parametrize("name", LOSSES)
@given(
    constant=st.sampled_from([0, -1, 7, 1e4]),
    worth=power(12),
    units=st.tuples(power(6), power(6)).map(np.array),
    idle=st.sampled_from([0, 1, 70, 250]),
)
def test_status_and_answer_survive_every_change_of_form(name, constant, worth, units, idle):
    (loss, status), start = LOSSES[name], np.array([1.0, 0.5])
    changed = lambda p: worth * (loss(p[:2] * units) + constant)
    run = tg.minimize(changed, np.r_[start / units, np.ones(idle)])
    assert run.status == status
    if run.converged:
        assert run.params[:2] * units == pytest.approx(tg.minimize(loss, start).params, rel=1e-5)
        assert (run.params[2:] == 1).all()


@pytest.mark.parametrize("batch_size", [None, 16])
@given(constant=st.sampled_from([-1, 7, 1e4]), worth=st.sampled_from([2.0**-30, 1, 2.0**30]))
def test_first_order_descent_ignores_a_constant_and_a_factor(batch_size, constant, worth):
    X = np.random.default_rng(1).normal(size=(64, 2))
    data, options = (
        (X, X @ [2, -1] + np.resize(noise, 64)),
        {"batch_size": batch_size, "epochs": 60},
    )
    loss = lambda w, X, y: tg.losses.mse(X @ w, y)
    plain, changed = (
        tg.minimize(f, np.zeros(2), data, optimizer=SGD(), **options)
        for f in (loss, lambda *arguments: worth * (loss(*arguments) + constant))
    )
    assert plain.converged and changed.converged
    assert changed.params == pytest.approx(plain.params, rel=1e-5)


@pytest.mark.parametrize("constant", [0, 1, -1e6])
def test_a_level_floor_is_a_minimum_at_any_height(constant):
    assert tg.minimize(lambda x: tg.relu(x) ** 2 + constant, 1.0).converged


@pytest.mark.parametrize("optimizer", [None, LBFGS()])
@pytest.mark.parametrize("columns", [40, 70, 250])
def test_a_column_in_tiny_units_is_fitted_at_any_size(columns, optimizer):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, columns))
    y = X.sum(axis=1) + 3 * X[:, 0] + rng.normal(size=600)
    best = tg.losses.mse(X @ np.linalg.lstsq(X, y)[0], y)
    X[:, 0] *= 1e-9
    loss = lambda w, X, y: tg.losses.mse(X @ w, y)
    run = tg.minimize(loss, np.zeros(columns), (X, y), optimizer=optimizer)
    assert run.converged and run.loss == pytest.approx(best, rel=1e-10)


CURVES = [
    (lambda p, t: p[0] * np.exp(-p[1] * t) + p[2], [5, 0.1, 20]),
    (lambda p, t: p[0] * np.exp(-(((t - p[1]) / p[2]) ** 2)) + p[3], [5, 35, 4, 1]),
    (lambda p, t: p[0] * tg.sigmoid(p[1] * (t - p[2])), [5, 0.5, 35]),
    (lambda p, t: p[0] * np.exp(-p[1] * t) + p[2] * np.exp(-p[3] * t), [50, 0.2, 2, 0.02]),
]


@given(st.sampled_from(CURVES), st.integers(0, 2**32))
def test_every_parameter_of_a_converged_curve_is_at_a_bottom_that_it_can_feel(case, seed):
    (curve, truth), rng, t = case, np.random.default_rng(seed), np.linspace(20, 50, 20)
    loss = lambda p: tg.losses.mse(curve(p, t), curve(truth, t) * (1 + noise / 50))
    run = tg.minimize(loss, truth * 10 ** rng.uniform(-1, 1, len(truth)), max_steps=300)
    for move in np.diag(run.params) if run.converged else []:
        rises = [
            loss(run.params + part * move) / run.loss - 1 for part in (1e-6, -1e-6, 0.01, -0.01)
        ]
        assert min(rises) > -1e-9 and max(rises) > 1e-13


# Each maker returns a new function of no arguments, whose value a loss adds to its target.


def in_an_array():
    calls = np.zeros(1)
    return lambda: np.add(calls, 1, out=calls)[0] > 90


def in_a_default():
    def shift(calls=[0]):  # noqa: B006
        calls[0] += 1
        return calls[0] > 90

    return shift


def in_a_tensor():
    calls = tg.Tensor([0.0])
    return lambda: np.add(calls, 1, out=calls)[0] > 90


def in_a_deque():
    queue = collections.deque([0] * 90 + [1] * 9000)
    return lambda: queue.popleft()


def in_a_frame():
    frame = pd.DataFrame({"calls": [0]})
    return lambda: frame.update(frame + 1) or frame.calls[0] > 90


def behind_an_operator():
    class Dice:
        source = random.Random(0)

        def __add__(self, other):
            return self.source.random() < 0.05

    dice = Dice()
    return lambda: dice + 0


def by_a_special_name():
    def shift():
        shift.__dict__["calls"] = shift.__dict__.get("calls", 0) + 1
        return shift.calls > 90

    return shift


def inside(wrapper):
    def make():
        dice = random.Random(0)
        draw = wrapper(lambda p: float(dice.random() < p))
        return lambda: draw(0.05)

    return make


def without_state():
    table = {"shift": np.array([0.5])}
    return lambda: special.erf(table["shift"][0])


STATEFUL = [in_an_array, in_a_default, in_a_tensor, in_a_deque, in_a_frame, behind_an_operator]
STATEFUL += [by_a_special_name, inside(np.vectorize), inside(lambda f: np.frompyfunc(f, 1, 1))]


@given(st.sampled_from([*STATEFUL, without_state]), st.sampled_from([None, 5]), st.integers(0, 9))
@pytest.mark.filterwarnings("ignore::tinygrad_edu.GradientWarning")
def test_auto_ends_where_eager_does(make, batch_size, seed):
    def run(backend):
        shift = make()
        loss = lambda w, x, y: tg.losses.mse(w * x, y + shift())
        options = {"batch_size": batch_size, "max_steps": 120, "gtol": 0, "seed": seed}
        return tg.minimize(
            loss, 0.0, (x, noise), optimizer=Adam(lr=0.1), backend=backend, **options
        )

    auto, eager = run("auto"), run("eager")
    assert auto.backend == ("eager" if make in STATEFUL else "numpy")
    assert auto.history.loss == pytest.approx(eager.history.loss, rel=1e-9)


def test_a_value_that_is_read_inside_a_try_keeps_a_loss_eager():
    def loss(w):
        try:
            return (w - 1) ** 2 if w < 5 else w
        except Exception:
            return 0 * w

    run = tg.minimize(loss, 0.0, optimizer=SGD(lr=0.1), backend="numpy")
    assert (run.backend, run.params) == ("eager", pytest.approx(1))
