"""The descents of the lessons, step for step."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.optim import LBFGS, SGD, Newton
from tinygrad_edu.training.objective import Objective

approx = lambda expected: pytest.approx(expected, rel=2e-9)  # the values have ten digits
five = lambda x: x**2 + 5 * np.sin(x)
ten = lambda x: x**2 + 10 * np.sin(x)
people = tg.datasets.load_height_weight("train")


def line_cost(x, y):
    return lambda p: tg.losses.half_mse(p[0] + p[1] * np.ravel(x), y)


@pytest.mark.parametrize(
    "start, rate, steps, last, before_last",
    [
        (-5, 0.1, 12, -1.110565501, -1.110666737),
        (5, 0.1, 30, -1.110450846, -1.110341048),
        (-5, 0.01, 100, -1.117989943, -1.118508918),
    ],
)
def test_starts_and_rates(start, rate, steps, last, before_last):
    result = tg.minimize(five, start, optimizer=SGD(lr=rate), gtol=1e-3, max_steps=100)
    assert (result.steps, result.converged) == (steps, steps < 100)
    assert result.history.params[-2:] == approx([before_last, last])
    assert result.history.params[0] == start and result.params == approx(last)


def test_a_slow_rate_needs_158_steps():
    assert tg.minimize(five, -5, optimizer=SGD(lr=0.01), gtol=1e-3).steps == 158


def test_a_fast_rate_never_settles():
    result = tg.minimize(five, -5, optimizer=SGD(lr=0.5), gtol=1e-3, max_steps=100)
    assert result.history.params[1:4] == approx([-0.7091554637, -1.897280257, 0.8017867032])
    assert result.status == "max_steps" and "rates above 0.31 are unstable" in result.message


def test_momentum_rolls_past_a_local_minimum():
    plain = tg.minimize(ten, 5, optimizer=SGD(lr=0.1), gtol=1e-3)
    assert (plain.steps, plain.params) == (5, approx(3.837359056))
    heavy = tg.minimize(ten, 5, optimizer=SGD(lr=0.1, momentum=0.9), gtol=1e-3)
    assert (heavy.steps, heavy.params) == (148, approx(-1.306463437))
    assert heavy.history.params[1:4] == approx([3.716337815, 2.657105150, 2.057288485])
    assert heavy.history.params[100] == approx(-1.310205131)


def test_textbook_newton():
    near = tg.minimize(five, -1, optimizer=Newton(damped=False))
    assert near.history.params[1:4] == approx([-1.113012956, -1.110511572, -1.110510504])
    assert near.converged
    far = tg.minimize(five, 5, optimizer=Newton(damped=False), max_steps=4)
    assert far.history.params[1:] == approx([3.319507402, 2.724011023, 34.34526987, -33.04936324])
    assert "leaps about" in far.message


@pytest.mark.parametrize("gtol", [None, 1e-9])
def test_newton_never_calls_a_maximum_converged(gtol):
    with pytest.warns(tg.ConvergenceWarning, match="maximum"):
        climbed = tg.minimize(ten, 2, optimizer=Newton(damped=False), gtol=gtol)
    assert (climbed.status, climbed.params) == ("stalled", approx(1.977383029))
    safe = tg.minimize(ten, climbed.params, optimizer=Newton(), gtol=gtol)
    assert safe.converged and round(safe.params, 5) in (3.83747, -1.30644)


@pytest.mark.parametrize("optimizer", [None, Newton(), Newton(damped=False), LBFGS()])
@pytest.mark.parametrize(
    "x, y, best",
    [
        (people.X, people.y, [-33.73541021, 0.5592049619]),
        ([3, 5, 3.25, 1.5], [1.5, 2.25, 1.625, 0.75], [0.1715189873, 0.4265822785]),
        ([1, 1.7, 2, 2.5, 3, 3.2], [250, 300, 480, 430, 630, 730], [2.422779923, 209.3629344]),
    ],
)
def test_lines_on_raw_data(optimizer, x, y, best):
    result = tg.minimize(line_cost(x, y), [0, 0], optimizer=optimizer)
    assert result.converged and result.params == approx(best)
    assert result.steps == 1 or isinstance(optimizer, LBFGS)


def test_a_rate_too_high_for_raw_heights_is_named():
    with pytest.warns(tg.ConvergenceWarning, match="rates above 7.2e-05 are unstable"):
        result = tg.minimize(line_cost(people.X, people.y), [0, 0], optimizer=SGD(lr=0.01))
    assert result.status == "diverged" and np.isfinite(result.params).all()


@pytest.mark.parametrize("options", [{"optimizer": SGD(lr=3e-5)}, {"batch_size": 4}])
def test_a_crawl_on_raw_heights_is_not_taken_for_the_answer(options):
    cost = lambda p, x, y: tg.losses.half_mse(p[0] + p[1] * x, y)
    with pytest.warns(tg.ConvergenceWarning, match="narrow valley.*standardise"):
        result = tg.minimize(cost, [0, 0], (people.X[:, 0], people.y), **options)
    assert result.status == "max_steps" and abs(result.params[0]) < 1


POWERS = np.linspace(0, 1, 10)[:, None] ** np.arange(10)
WAVE = [0.12, 0.55, 1.10, 0.74, 0.45, -0.42, -0.75, -1.08, -0.52, -0.10]
LASSO = {
    1e-2: ({0: 0.6261677181, 2: -2.447113740, 9: 1.645013613}, 0.1041447854),
    1e-3: (
        {0: 0.2776924965, 1: 4.633944971, 2: -10.80112070, 5: 6.058832432, 9: -0.1687692180},
        0.04041290667,
    ),
}


@pytest.mark.parametrize(
    "l1, optimizer",
    [(1e-2, None), (1e-3, None), (1e-2, LBFGS()), (1e-3, LBFGS()), (1e-2, SGD(lr=0.5))],
)
def test_lasso_has_exact_zeros(l1, optimizer):
    cost = lambda w: tg.losses.half_mse(POWERS @ w, WAVE)
    result = tg.minimize(cost, np.zeros(10), optimizer=optimizer, l1=[0] + [l1] * 9)
    weights, objective = LASSO[l1]
    assert result.converged and result.loss == approx(objective)
    assert np.flatnonzero(result.params).tolist() == list(weights)
    assert result.params[list(weights)] == pytest.approx(list(weights.values()), rel=1e-5)


def test_reusing_hessians_takes_fewer_and_ends_at_the_same_place(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 12)) * np.logspace(-3, 3, 12)
    y = X[:, 6] + rng.logistic(size=300) > 0
    loss = lambda w: tg.losses.binary_cross_entropy(X @ w, y)
    measured, hessian = set(), Objective.hessian
    monkeypatch.setattr(
        Objective, "hessian", lambda self, at: measured.add(at) or hessian(self, at)
    )

    plain = tg.minimize(loss, np.zeros(12), optimizer=tg.optim.Newton())
    hessians = len(measured)
    measured.clear()
    default = tg.minimize(loss, np.zeros(12))
    assert default.converged and len(measured) <= hessians / 2
    np.testing.assert_allclose(default.params, plain.params, rtol=1e-9)
