"""The Hessians that a descent uses: right however they are run, and no more work than needed."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from graphs import graphs
from hypothesis import given
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu.ops.kinds import Op
from tinygrad_edu.training import hessians
from tinygrad_edu.training.layout import Layout
from tinygrad_edu.training.objective import Objective
from tinygrad_edu.training.staging import Stager


def objective_of(loss, start, *data, backend="numpy"):
    return Objective(loss, Layout(start, False), data, Stager(backend, loss))


def hessian_at_start(objective):
    return objective.hessian(objective.at(objective.layout.start))


@given(graphs())
def test_a_compiled_hessian_and_its_products_equal_the_plain_hessian(graph):
    f, args, other_args = graph
    loss, layout = lambda parts: f(*parts), Layout(list(args), False)
    flat = lambda w: loss(layout.split(w))
    elsewhere = Layout(list(other_args), False).start
    expected = tg.hessian(flat)(elsewhere)

    compiled = objective_of(loss, list(args))
    compiled._hessian(layout.start)
    assert compiled._hessian.compiled is not None
    assert_allclose(compiled.hessian(compiled.at(elsewhere)), expected, rtol=1e-9, atol=1e-9)
    product = objective_of(loss, list(args), backend="eager").hvp(elsewhere)
    assert_allclose([*map(product, np.eye(len(expected)))], expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("classes", [(), (3,)])
def test_a_large_hessian_runs_in_blocks_of_rows(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200_000, 10)), rng.integers(0, 2, 200_000)
    log_loss = tg.losses.cross_entropy if classes else tg.losses.binary_cross_entropy
    loss = lambda p, X, y: log_loss(X @ p[0] + p[1], y)
    start = rng.normal(size=(10, *classes)) / 3, np.zeros(classes)
    objective = objective_of(loss, start, X, y)
    with mock.patch("tinygrad_edu.compiler.cores.cores", lambda: 2):
        hessian_at_start(objective)
        tracemalloc.start()
        found = hessian_at_start(objective)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 2  # one array with a layer for each parameter is larger than X
    assert_allclose(found, hessian_at_start(objective_of(loss, start, X, y, backend="eager")))


@pytest.mark.parametrize("intercept", [0, 1])
def test_a_linear_model_has_one_product_of_tables_in_its_hessian(intercept, monkeypatch):
    X, graphs_built = np.random.default_rng(0).normal(size=(30, 4)), []
    build = hessians._build
    monkeypatch.setattr(hessians, "_build", lambda g: graphs_built.append(g) or build(g))
    loss = lambda w, X: np.exp(X @ w[:4] + w[4] if intercept else X @ w).sum()
    found = hessian_at_start(objective_of(loss, np.full(4 + intercept, 0.1), X))

    Z = np.c_[X, np.ones((30, intercept))]
    assert_allclose(found, (Z.T * np.exp(0.1 * Z.sum(axis=1))) @ Z)
    products = [x.inputs for x in graphs_built[0].nodes if x.op is tg.ops.matmul]
    assert sum(a.ndim == b.ndim == 2 and 30 in b.shape for a, b in products) == 1


def test_a_large_hessian_that_mixes_rows_is_not_compiled_whole():
    X = np.random.default_rng(0).normal(size=(60_000, 20))
    objective = objective_of(lambda w, X: np.var(X @ w), np.ones(20), X)
    assert_allclose(hessian_at_start(objective), 2 * np.cov(X.T, ddof=0), atol=1e-12)
    assert objective._hessian.compiled is None and objective.stager.used == "numpy"


def test_an_infinite_curvature_spoils_no_other_entry():
    loss = lambda w: (abs(w) ** 1.5).sum() + w[0] * w[1]
    with np.errstate(all="ignore"), tg.tensor.mode.switched(warns=False):
        found = hessian_at_start(objective_of(loss, np.array([0.0, 4.0])))
    assert_allclose(found, [[0, 1], [1, 0.375]])


def test_products_with_one_hessian_call_the_loss_once():
    loss = mock.Mock(side_effect=lambda w: (w**3).sum())
    product = objective_of(loss, np.ones(3), backend="eager").hvp(np.array([1.0, 2, 3]))
    assert_allclose([*map(product, np.eye(3))], np.diag([6, 12, 18]))
    assert loss.call_count == 1


def test_ten_times_the_numbers_in_a_list_take_ten_times_the_ops():
    def ops_run(count):
        loss = lambda p: sum((x - i) ** 2 for i, x in enumerate(p))
        objective = objective_of(loss, [0.0] * count, backend="eager")
        with mock.patch.object(Op, "__call__", autospec=True, side_effect=Op.__call__) as call:
            assert_allclose(hessian_at_start(objective), 2 * np.eye(count))
        return call.call_count

    assert ops_run(120) < 12 * ops_run(12)


def test_faint_parameters_cost_a_few_calls_each():
    """Their best values are nearly zero, so the stopping test looks at each one by itself."""
    steepness = np.random.default_rng(0).uniform(1, 30, 700)

    def calls(faint):
        best = np.where(np.arange(700) < faint, 1e-9, 1)
        loss = mock.Mock(side_effect=lambda w: (steepness * (w - best) ** 2).sum())
        assert tg.minimize(loss, np.zeros(700)).converged
        return loss.call_count

    assert calls(faint=100) < calls(faint=1) + 4 * 100
