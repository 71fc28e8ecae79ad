"""The mistakes that learners make never give a silently wrong gradient."""

import math
import operator

import numpy as np
import pandas as pd
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg


def parameter(values, name=None):
    return tg.Tensor(values, requires_grad=True, name=name)


# Forgetting zero_grad, and the ways to update a parameter


def subtract(w, step):
    w -= step


def subtract_without_recording(w, step):
    with tg.no_grad():
        w -= step


def subtract_from_data(w, step):
    w.data -= step


def assign_data(w, step):
    w.data = w.data - step


def write_elements(w, step):
    w.data[0] -= step[0]
    w.data[1:] -= step[1:]


def write_through_a_view(w, step):
    view = w.data[::-1]
    view -= step[::-1]


UPDATES = [subtract, subtract_without_recording, subtract_from_data, assign_data]
UPDATES += [write_elements, write_through_a_view]


@pytest.mark.parametrize("update", UPDATES)
def test_a_loop_without_zero_grad_descends_correctly(update):
    w = parameter([1.0, 2.0])
    for step in range(5):
        (w**2).sum().backward()
        assert_allclose(w.grad, np.array([2, 4]) * 0.8**step)
        update(w, 0.1 * w.grad)
    assert w.requires_grad
    assert_allclose(w.numpy(), np.array([1, 2]) * 0.8**5)


def test_passes_add_up_until_an_update():
    w = parameter(1.0)
    (2 * w).backward()
    (3 * w).backward()
    assert w.grad == 5
    w -= 1
    assert w.grad == 5, "it can still be read after the update"
    (7 * w).backward()
    (10 * w).backward()
    assert w.grad == 17


def test_reading_data_is_not_an_update():
    w = parameter([1.0, np.nan])
    for _ in range(3):
        w[0].backward()
        assert w.data[0] == 1
    assert_array_equal(w.grad, [3, 0])


def test_alternating_updates_start_both_gradients_afresh():
    a, b = parameter(2.0), parameter(3.0)
    (a * b).backward()
    a -= 1
    (a * b).backward()
    assert (a.grad, b.grad) == (3, 1)


def test_an_update_reaches_through_passes_that_were_added_together():
    a, b, c = parameter(1.0), parameter(1.0), parameter(1.0)
    (a + b).backward()
    (b + c).backward()
    a -= 1
    (b + c).backward()
    assert (b.grad, c.grad) == (1, 1)


def test_updating_another_model_leaves_this_one_adding_up():
    w, other = parameter(1.0), parameter(1.0)
    w.backward()
    other.backward()
    other -= 1
    w.backward()
    assert w.grad == 2


def test_grad_can_be_cleared_set_and_scaled():
    w = parameter([1.0, 2.0])
    w.grad = [10, 20]
    w.sum().backward()
    w.grad *= 2
    assert_array_equal(w.grad, [22, 42])
    w.grad = None
    w.sum().backward()
    assert_array_equal(w.grad, [1, 1])


def test_building_a_result_in_a_parameter_is_refused():
    w, b = parameter(2.0), parameter(1.0)
    out = b
    with pytest.raises(RuntimeError, match=r"out = out \+ \.\.\."):
        out += w * 3
    assert b.item() == 1


def test_weight_decay_works_inside_no_grad():
    w = parameter(2.0)
    with tg.no_grad():
        w -= 0.25 * w
    assert w.item() == 1.5 and w.requires_grad


@pytest.mark.parametrize(
    "make",
    [
        *(lambda w: w * 1, lambda w: w.copy(), lambda w: w.flatten(), lambda w: w[[0, 1]]),
        *(lambda w: np.concatenate([w]), lambda w: np.diff(w, 0), lambda w: w.clip(None, None)),
    ],
)
def test_in_place_on_a_copy_leaves_the_parameter_alone(make):
    w = parameter([1.0, 2.0])
    total = alias = make(w)
    total += w**2
    total.sum().backward()
    assert_array_equal(w.grad, [3, 5])
    assert (w.tolist(), alias.tolist()) == ([1, 2], [2, 6])


def test_a_constant_tensor_can_collect_a_sum():
    w, total = parameter(2.0), tg.Tensor(0.0)
    total += w * w
    total.backward()
    assert w.grad == 4


@pytest.mark.parametrize(
    "update, error, cure",
    [
        (lambda w: subtract(w, w.grad), TypeError, r"call backward\(\)"),
        (lambda w: subtract(w, np.ones((3, 2))), ValueError, "must keep the shape"),
        (lambda w: setattr(w, "data", [1, 2, 3]), ValueError, "must keep the shape"),
        (lambda w: setattr(w, "grad", 0), ValueError, "must keep the shape"),
        (lambda w: setattr(w, "data", [1j, 2j]), TypeError, "real numbers"),
    ],
)
def test_a_bad_update_changes_nothing(update, error, cure):
    w = parameter([1.0, 2.0])
    with pytest.raises(error, match=cure):
        update(w)
    assert w.tolist() == [1, 2] and w.grad is None


# w = w - lr * w.grad


def test_rebinding_gives_right_numbers_and_one_warning():
    w = parameter(1.0)
    with pytest.warns(tg.GradientWarning, match="graph grows.*w -= lr") as caught:
        for _ in range(20):
            (w**2).backward()
            w = w - 0.1 * w.grad
    assert w.item() == pytest.approx(0.8**20)
    assert [warning.filename for warning in caught] == [__file__]


def test_many_losses_may_share_a_trunk_without_a_warning():
    w = parameter(1.0)
    trunk = w * 2
    for scale in range(10):
        (trunk * scale).backward()
    assert (w.grad, trunk.grad) == (90, 9)


def test_rebinding_inside_no_grad_is_explained():
    w = parameter(1.0)
    with tg.no_grad():
        w = w - 0.1
    with pytest.raises(RuntimeError, match=r"w -= lr \* w.grad"):
        (w**2).backward()


# A loop that leaves out the forward or the backward pass


@pytest.mark.parametrize("update", UPDATES)
@pytest.mark.parametrize("whole_loss", [True, False])
def test_a_graph_made_outside_the_loop_gets_one_warning(update, whole_loss):
    w = parameter([1.0, 2.0])
    squares = w**2
    loss = squares.sum()
    with pytest.warns(tg.GradientWarning, match="old values. Recompute the loss inside") as caught:
        for _ in range(50):
            (loss if whole_loss else squares.sum()).backward()
            update(w, 0.1 * w.grad)
    assert [warning.filename for warning in caught] == [__file__]
    assert_array_equal(w.grad, [2, 4])


@pytest.mark.parametrize("update", UPDATES[:4])
def test_a_gradient_taken_outside_the_loop_gets_one_warning(update):
    w, b = parameter([1.0, 2.0]), parameter(1.0)
    (w**2 + b).sum().backward()
    with pytest.warns(tg.GradientWarning, match="old gradient.*Recompute the loss") as caught:
        for _ in range(50):
            update(w, 0.1 * w.grad)
            update(b, 0.1 * b.grad)
    assert [warning.filename for warning in caught] == [__file__]


def test_two_steps_from_one_gradient_or_one_graph_may_be_meant():
    w = parameter(1.0)
    for _ in range(20):
        loss = w**2
        for _ in range(2):
            loss.backward()
            w -= 0.025 * w.grad
            w -= 0.025 * w.grad
    assert w.item() == pytest.approx(0.8**20)


def test_searches_and_sweeps_after_backward_are_not_stale_loops():
    w = parameter(np.ones(10))
    (w**2).sum().backward()
    for lr in np.linspace(0, 1, 20):
        w.data = np.ones(10) - lr * w.grad
    for lr in 0.5 ** np.arange(20):
        w -= lr * w.grad
        w += lr * w.grad
    for _ in range(20):
        w += 0.5
    for i in range(10):
        w.data[i] -= w.grad[i]
        assert w[i].item() == 7


def test_heads_may_be_updated_one_by_one_on_a_shared_trunk():
    trunk, heads = parameter(1.0) * 2, [parameter(1.0) for _ in range(10)]
    for head in heads:
        (trunk * head).backward()
        head -= head.grad
    assert [head.item() for head in heads] == [-1] * 10


# Calling backward() twice, or on the wrong thing


def test_backward_twice_gives_exactly_twice_the_gradient():
    w = parameter([0.3, 0.7])
    inner = np.sin(w)
    loss = (inner * inner + inner).sum()
    loss.backward()
    once, inner_once = w.grad.copy(), inner.grad
    loss.backward()
    assert_array_equal(w.grad, 2 * once)
    assert_array_equal(inner.grad, inner_once)


def test_gradients_share_no_memory():
    a, b, seed = parameter([1.0, 2.0]), parameter([3.0, 4.0]), np.ones(2)
    total = a + b
    total.backward(seed)
    a.grad[0] = total.grad[0] = seed[0] = 99
    assert b.grad.tolist() == total.grad.tolist() == [1, 1]


def test_backward_on_an_array_needs_a_gradient_of_its_shape():
    squares = parameter([1.0, 2.0]) ** 2
    with pytest.raises(ValueError, match=r"\.mean\(\) or \.sum\(\)"):
        squares.backward()
    with pytest.raises(ValueError, match=r"shape \(2,\), not \(3,\)"):
        squares.backward(np.ones(3))


# Changing things between forward and backward


@pytest.mark.parametrize(
    "hold", [lambda x: x, lambda x: x[::1], np.ndarray.tolist, lambda x: x.astype(int)]
)
def test_changing_an_array_keeps_the_gradient_at_the_values_used(hold):
    w, x = parameter([1.0, 1.0]), hold(np.array([2.0, 3.0]))
    loss = (w * x).sum() + x @ w
    x[0] = 99
    loss.backward()
    assert_array_equal(w.grad, [4, 6])


@pytest.mark.parametrize("index", [[1, 0], np.array([1, 0]), np.array([True, True])])
def test_changing_an_index_keeps_the_gradient_at_the_values_used(index):
    w, index = parameter([1.0, 2.0]), index.copy()
    loss = w[index].sum()
    index[0] = 0
    loss.backward()
    assert_array_equal(w.grad, [1, 1])


def test_changing_a_mask_or_labels_keeps_the_gradient_at_the_values_used():
    w, mask, labels = parameter([[0.0, 0.0]]), np.array([True, False]), np.array([0])
    loss = np.where(mask, w, 0).sum() + tg.losses.cross_entropy(w, labels)
    mask[:], labels[:] = False, 1
    loss.backward()
    assert_allclose(w.grad, [[0.5, 0.5]])


@pytest.mark.parametrize("update", UPDATES)
def test_changing_data_keeps_the_gradient_at_the_values_used(update):
    w, x = parameter([1.0, 2.0]), tg.Tensor([1.0, 10.0])
    loss = (w**2 * x).sum()
    update(w, np.array([5.0, 5.0]))
    x.data[:] = 0
    loss.backward()
    assert_array_equal(w.grad, [2, 40])
    w.sum().backward()
    assert w.grad.tolist() == [1, 1], "the old value's gradient is not added to the new one's"


def test_a_kept_data_array_still_writes_to_its_tensor():
    w = parameter([1.0])
    data = w.data
    for value in (2.0, 3.0):
        data[0] = value
        assert (w * 1).item() == value


def test_a_tensor_owns_its_values():
    x = np.array([1.0])
    t = tg.Tensor(x)
    x[0] = t.numpy()[0] = t.detach().data[0] = 99
    assert t.item() == 1


def test_the_data_of_a_computed_tensor_cannot_be_changed():
    doubled = parameter([1.0]) * 2
    with pytest.raises(RuntimeError, match="history would no longer match"):
        doubled.data = [5.0]
    doubled.data[0] = 5
    with pytest.raises(RuntimeError, match="history would no longer match"):
        doubled.sum()
    assert doubled.item() == 2


def change_one_element(X):
    X[123, 45] += 1e-6


def swap_two_rows(X):
    X[[0, 1]] = X[[1, 0]]


def flip_every_sign(X):
    X *= -1


@pytest.mark.parametrize("change", [change_one_element, swap_two_rows, flip_every_sign])
def test_changing_a_table_too_large_to_copy_is_an_error(change):
    X, w = np.random.default_rng(0).normal(size=(11_000, 100)), parameter(np.ones(100))
    (X @ w).sum().backward()
    assert_allclose(w.grad, X.sum(0))
    w.grad, loss = None, (X @ w).sum()
    change(X)
    with pytest.raises(RuntimeError, match="changed between the forward pass and backward"):
        loss.backward()
    assert w.grad is None


def test_a_large_table_is_not_called_changed_when_blas_gets_other_threads():
    X, w = np.random.default_rng(0).normal(size=(11_000, 100)), parameter(np.ones(100))
    for before, after in (1, 2), (2, 1):
        with threadpoolctl.threadpool_limits(before):
            loss = (X @ w)[1:].sum()
        with threadpoolctl.threadpool_limits(after):
            loss.backward()
    assert_allclose(w.grad, 2 * X[1:].sum(0))


@pytest.mark.parametrize("hold", [np.array, list, pd.Series, tg.Tensor])
@pytest.mark.parametrize("call", [lambda f, w, k: f(w, k), lambda f, w, k: f(w, k=k)])
def test_changing_a_primitives_setting_keeps_the_gradient_at_the_values_used(hold, call):
    scale = tg.primitive(lambda x, k: x * np.array(k), lambda g, out, x, k: g * np.array(k))
    w, k = parameter([1.0, 1.0]), hold([1.0, 2.0])
    loss = call(scale, w, k).sum()
    k[0] = 100
    loss.backward()
    assert_array_equal(w.grad, [1, 2])


# A column against a flat array


@pytest.mark.parametrize("name", "add sub mul truediv pow mod lt le gt ge eq ne".split())
@pytest.mark.parametrize("other", [tg.Tensor, np.array, np.ndarray.tolist])
def test_a_column_against_a_flat_array_is_refused(name, other):
    column, flat, combine = np.ones((3, 1)), np.ones(3), getattr(operator, name)
    for a, b in [(parameter(column), other(flat)), (other(column), parameter(flat))]:
        for pair in [(a, b), (b, a)]:
            with pytest.raises(tg.ShapeError, match=r"\.ravel\(\).*\[None, :\]"):
                combine(*pair)


@pytest.mark.parametrize(
    "f",
    [
        *(lambda c, f: np.where(f > 0, c, 0), lambda c, f: np.where(c > 0, 1, f)),
        *(lambda c, f: np.where(True, c, f), lambda c, f: (c > 0) & (f > 0), np.logaddexp),
    ],
)
def test_any_elementwise_op_refuses_a_column_with_a_flat_array(f):
    with pytest.raises(tg.ShapeError):
        f(parameter(np.ones((3, 1))), np.ones(3))


@pytest.mark.parametrize("column", [lambda x: x[:, None], lambda x: x.reshape(-1, 1)])
def test_all_pairs_of_one_array_are_meant(column):
    gaps, x = lambda x: ((column(x) - x) ** 2).sum(), np.array([0.0, 1, 3])
    assert_array_equal(tg.grad(gaps)(x), [-16, -4, 20])
    assert_array_equal(tg.compile(tg.grad(gaps), x)(x), [-16, -4, 20])


def test_both_fixes_work_and_other_broadcasts_are_allowed():
    column, flat = parameter(np.ones((3, 1))), np.ones(3)
    assert (column.ravel() - flat).shape == (3,)
    assert (column - flat[None, :]).shape == (3, 3)
    assert (column - np.ones(2)).shape == (3, 2)
    assert (column[:1] - flat[:1]).shape == (1, 1)


def test_rules_may_pair_a_column_with_a_flat_array():
    assert tg.gradcheck(lambda a, b: np.sin(a @ b), np.eye(2) + 1, np.array([1.0, 2]), order=3)
    assert tg.gradcheck(np.maximum, np.array([[1.5], [2.5]]), np.array([1.0, 2]), order=2)


# Leaving the graph by accident


@pytest.mark.parametrize(
    "slip, cure",
    [
        (math.sin, r"np\.sin\(t\) instead of math\.sin"),
        (float, r"t\.item\(\)"),
        (lambda w: int(w), r"astype\(int\).*t\.item\(\)"),
        (lambda w: np.array([w, w]), r"np\.stack\(\[w, v\]\)"),
        (lambda w: np.mean([w, w]), r"np\.stack\(\[w, v\]\)"),
        (lambda w: tg.Tensor([w, w]), r"np\.stack\(\[w, v\]\)"),
        (tg.Tensor, r"t\.detach\(\)"),
        (np.spacing, r"np\.spacing has no derivative rule.*tg\.primitive"),
        (lambda w: np.linalg.qr(w * np.eye(2)), r"np\.linalg\.qr has no derivative rule"),
    ],
)
def test_losing_a_gradient_is_an_error_that_shows_what_to_write(slip, cure):
    with pytest.raises(TypeError, match=cure):
        slip(parameter(0.5))


def test_storing_a_tracked_number_in_an_array_is_an_error():
    with pytest.raises((TypeError, ValueError)) as caught:  # NumPy wraps our error in its own
        np.zeros(2)[0] = parameter(0.5)
    assert "would lose this Tensor's gradient" in str(caught.value.__cause__ or caught.value)


def test_printing_and_formatting_work():
    w = parameter(0.5, "w")
    assert str(w) == f"{w}" == "Tensor(0.5, requires_grad=True, name='w')"
    assert f"{w:.3f}" == "0.500"
    assert f"{w * np.array([1, 3]):.2f}" == "[0.50 1.50]"
    assert (w.item(), w.tolist(), bool(w > 0), float(w.detach())) == (0.5, 0.5, True, 0.5)


# NaN and infinity. What dropped elements get is among the edge cases, as `masked-branch`.


@pytest.mark.parametrize("f", [lambda x: np.sqrt(x) ** 2, lambda x: 0 * np.sqrt(x)])
def test_a_zero_factor_is_not_a_dropped_element(f):
    with pytest.warns(tg.GradientWarning, match=r"sqrt\(0\)"):
        assert np.isnan(tg.grad(f)(0.0))


def test_an_element_dropped_in_one_place_and_used_in_another_is_used():
    def f(x):
        roots = np.sqrt(x)
        return roots[1] + roots[0] ** 2

    with pytest.warns(tg.GradientWarning):
        assert_array_equal(tg.grad(f)(np.array([0.0, 4.0])), [np.nan, 0.25])


@pytest.mark.parametrize("f", [tg.relu, lambda x: np.maximum(x, 0), lambda x: x.clip(0, 1), np.max])
def test_a_nan_is_not_dropped(f):
    with pytest.warns(tg.GradientWarning):
        assert np.isnan(tg.grad(lambda x: f(x * np.nan))(1.0))


@pytest.mark.parametrize(
    "f, x, message",
    [
        (lambda w: 2 * np.sqrt(w), 0, r"gradient of w .* sqrt\(w = 0\)"),
        (lambda w: np.log(tg.sigmoid(w)), -800, r"log\(0\).*tg\.log_sigmoid\(z\)"),
        (lambda w: np.log(1 - tg.sigmoid(w)), 40, r"log\(0\).*tg\.log_sigmoid\(-z\)"),
        (lambda w: np.log(tg.softmax(w))[0], [-800, 800], r"tg\.log_softmax"),
        (lambda w: np.log(np.exp(w).sum()), [-800, -800], r"tg\.logsumexp"),
        (lambda w: 1 / (1 + np.exp(-w)), -800, r"exp\(800\).*tg\.sigmoid.*tg\.stable"),
        (lambda w: np.sqrt((w**2).sum()), [0, 0], r"sqrt\(0\).*np\.linalg\.norm"),
        (lambda w: np.sqrt(w).sum(), np.arange(99), r"\[99 values, 0 to 98\]"),
        (lambda w: w * 1e308 + w * 1e308, 0, "overflowed as its parts were added"),
        (lambda w: (w * np.full(2, 1e308)).sum(), 0, "overflowed as its parts were added"),
    ],
)
def test_a_spoiled_gradient_comes_with_one_warning_that_names_the_cause(f, x, message):
    w = parameter(x, "w")
    with np.errstate(all="ignore"), pytest.warns(tg.GradientWarning, match=message) as caught:
        f(w).backward()
    assert not np.isfinite(w.grad).all()
    assert [warning.filename for warning in caught] == [__file__]
    assert "lower the rate" not in str(caught[0].message)


@pytest.mark.parametrize(
    "f", [lambda w: np.log(w - 1), lambda w: np.log((w - 1) / 2), lambda w: np.sqrt((w - 1).sum())]
)
def test_advice_names_no_formula_that_is_not_there(f):
    with np.errstate(all="ignore"), pytest.warns(tg.GradientWarning, match="Keep the inputs where"):
        tg.grad(f)(1.0)


@pytest.mark.parametrize(
    "f, curvature",
    [
        (lambda w: np.linalg.norm(w) ** 2, 2 * np.eye(2)),
        (lambda w: np.linalg.norm(w) * np.linalg.norm(w), 2 * np.eye(2)),
        (lambda w: 0.5 * w.norm() * w.norm(), np.eye(2)),
        (lambda w: (2 * w.norm() / 4) ** 2, 0.5 * np.eye(2)),
        (lambda w: np.power(w.norm(), 2.0), 2 * np.eye(2)),
        (lambda w: np.square(abs(w)).sum(), 2 * np.eye(2)),
        (lambda w: np.hypot(w[0], w[1]) ** 2, 2 * np.eye(2)),
        (lambda w: np.std(w) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
    ],
)
def test_the_square_of_a_length_is_curved_at_zero(f, curvature):
    assert_allclose(tg.hessian(f)(np.zeros(2)), curvature)


@pytest.mark.parametrize("rows", [lambda t: tg.logsumexp(t, 1), lambda t: np.logaddexp(*t.T)])
def test_an_impossible_row_has_slope_zero(rows):
    table, f = np.array([[-np.inf, -np.inf], [0, 0]]), lambda t: tg.logsumexp(rows(t))
    with np.errstate(divide="ignore"):
        assert_allclose(tg.grad(f)(table), [[0, 0], [0.5, 0.5]])
        assert_allclose(tg.compile(tg.grad(f), table)(table), [[0, 0], [0.5, 0.5]])


@pytest.mark.parametrize("product", [np.dot, np.matmul])
@pytest.mark.parametrize("zero", [[0.0], [[0.0]], [[0.0, 0.0]]])
def test_a_product_keeps_nan_times_zero(product, zero):
    assert np.isnan(product(np.array([[np.nan], [1.0]]), tg.Tensor(zero)).numpy()[0]).all()


@pytest.mark.parametrize(
    "loss, probabilities",
    [
        (tg.losses.binary_cross_entropy, lambda z: tg.sigmoid(z)[0]),
        (tg.losses.binary_cross_entropy, lambda z: (1 / (1 + np.exp(-z[0]))).ravel()),
        (tg.losses.cross_entropy, tg.softmax),
        (tg.losses.cross_entropy, lambda z: np.exp(z) / np.exp(z).sum(1, keepdims=True)),
    ],
)
def test_probabilities_are_not_taken_for_scores(loss, probabilities):
    z = parameter([[2.0, -1.0], [0.5, 0.0]])
    with pytest.raises(ValueError, match="log_loss"):
        loss(probabilities(z), [1, 0])
    assert tg.losses.log_loss(probabilities(z), [1, 0]) > 0
    assert loss(probabilities(z) @ np.eye(2), [1, 0]) > 0, "a hidden layer's output is fine"


def step_in_place(f, w):
    f(w).backward()
    w -= 10 * w.grad
    return w


def step_by_rebinding(f, w):
    f(w).backward()
    return w - 10 * w.grad


def step_with_grad(f, w):
    return tg.Tensor(w.numpy() - 10 * tg.grad(f)(w.numpy()))


@pytest.mark.parametrize("step", [step_in_place, step_by_rebinding, step_with_grad])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("power", [2, 4])
def test_a_loop_that_runs_away_is_told_to_lower_the_rate(step, dtype, power):
    w, x = parameter(np.ones(2, dtype)), np.array([[1, 2], [3, 4]], dtype)
    with np.errstate(all="ignore"), pytest.warns(tg.GradientWarning) as caught:
        for _ in range(150):
            w = step(lambda w: ((x @ w) ** power).mean(), w)
    messages = [str(warning.message) for warning in caught if "NaN" in str(warning.message)]
    assert messages and all("blown up: in a descent, lower the rate" in m for m in messages)


def test_a_step_that_overshoots_into_overflow_is_told_so_too():
    w = parameter(0.0)
    with np.errstate(all="ignore"), pytest.warns(tg.GradientWarning, match="exp.*lower the rate"):
        for _ in range(2):
            step_in_place(lambda w: np.exp(w) - 100 * w, w)


# Other spellings and types


@pytest.mark.parametrize(
    "f",
    [tg.sigmoid, tg.softplus, tg.log_sigmoid, tg.softmax, tg.log_softmax, tg.logsumexp, tg.norm],
)
@pytest.mark.parametrize("values", [[-6e4, -12, 0, 12, 300, 6e4], np.ones(70_000)])
def test_a_bare_float16_array_is_widened_as_a_tensor_is(f, values):
    x = np.array(values, np.float16)
    assert_array_equal(f(x), f(tg.Tensor(x)).numpy(), strict=True)
    assert_allclose(f(x), f(x.astype(float)).astype(np.float32), rtol=1e-5)


@pytest.mark.parametrize(
    "f",
    [
        *(tg.sum, tg.logsumexp, tg.std, lambda x: tg.sigmoid(x)[0]),
        lambda x: tg.losses.cross_entropy(x, 1),
        lambda x: tg.losses.mse(x, [1, 2, 3]),
        lambda x: tg.matmul([x, [1, x[0], 2]], x).sum(),
        lambda x: (x[0] * x).sum(),
    ],
)
def test_ops_and_losses_stack_a_list_of_tensors(f):
    start = [2.0, 2.0, 0.0]
    expected = tg.grad(f)(np.array(start))
    assert_allclose(tg.grad(f)(start), expected, rtol=1e-14)
    assert_allclose(tg.grad(tg.stable(f))(tuple(start)), expected, rtol=1e-14)
    assert_allclose(tg.compile(tg.grad(f), start)(start), expected, rtol=1e-14)


@pytest.mark.parametrize(
    "slip, cure",
    [
        (lambda w: tg.grad(lambda x: np.ones(2) @ x)([1.0, 2.0]), r"pass np\.array"),
        (lambda w: tg.sum([w, "2"]), "real numbers"),
        (lambda w: w ^ 2, r"x\*\*2"),
        (lambda w: 2 ^ w.detach(), r"x\*\*2"),
        (lambda w: np.arange(2) ^ w, r"x\*\*2"),
        (lambda w: tg.Tensor(4) ^ 0.5, r"x\*\*2"),
        (lambda w: tg.Tensor([1], dtype=np.float32), r"no dtype.*np\.array\(data, np\.float32\)"),
        (lambda w: tg.Tensor([1], require_grad=True), "no require_grad.*are requires_grad"),
    ],
)
def test_a_wrong_spelling_is_answered_with_the_right_one(slip, cure):
    with pytest.raises(TypeError, match=cure):
        slip(parameter(0.5))


def test_masks_still_have_an_exclusive_or():
    w = parameter([-1.0, 1.0, 3.0])
    assert ((w > 0) ^ (w > 2)).tolist() == [False, True, False]
