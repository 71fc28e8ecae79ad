"""grad, value_and_grad, jacobian, hessian and hvp."""

from collections import namedtuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg

Line = namedtuple("Line", "slope intercept")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_results_are_numpy_values_in_the_structure_of_the_input():
    def f(p):
        return p["line"].slope * p["line"].intercept + p["rest"][0].sum() * p["rest"][1][0]

    found = tg.grad(f)({"line": Line(2, 3.0), "rest": [np.ones((1, 2)), (5.0,)], "unused": 1.0})
    assert list(found) == ["line", "rest", "unused"]
    assert type(found["line"]) is Line and found["line"] == (3, 2)
    assert type(found["rest"]) is list and found["rest"][1] == (2,)
    assert_array_equal(found["rest"][0], np.array([[5.0, 5.0]]), strict=True)
    assert type(found["unused"]) is np.float64 and found["unused"] == 0


@pytest.mark.parametrize(
    "argnums, expected", [(0, 30), (1, 20), (-1, 20), (np.int64(1), 20), ((1, 0), (20, 30))]
)
def test_argnums_choose_the_arguments(argnums, expected):
    f = lambda a, b, *, scale: a * b * scale
    assert tg.value_and_grad(f, argnums)(2.0, 3.0, scale=10) == (60, expected)


def test_other_arguments_are_passed_on_untouched():
    assert tg.grad(lambda x, kind, n: x**n if kind == "power" else x)(2.0, "power", 3) == 12


def test_the_same_array_twice_is_two_arguments():
    x = np.array([2.0])
    assert tg.grad(lambda a, b: a * b**2, (0, 1))(x, x) == ([4], [8])


def test_results_can_be_changed_freely():
    x = np.ones(2)
    a, b = tg.grad(lambda a, b: (a + b).sum(), (0, 1))(x, x)
    a += 1
    assert b.tolist() == x.tolist() == [1, 1]


def test_python_control_flow_follows_the_values():
    def root(x):
        guess = x
        while abs(guess * guess - x) > 1e-14:
            guess = (guess + x / guess) / 2
        return guess

    assert tg.grad(root)(4.0) == pytest.approx(0.25)


@pytest.mark.parametrize("order", range(1, 7))
def test_grad_nests_to_any_depth(order):
    f = np.sin
    for _ in range(order):
        f = tg.grad(f)
    assert f(0.3) == pytest.approx(np.sin(0.3 + order * np.pi / 2), rel=1e-12)


def test_inner_and_outer_variables_are_not_confused():
    assert tg.grad(lambda x: x * tg.grad(lambda y: x + y)(1.0))(5.0) == 1
    assert tg.grad(lambda x: x * tg.grad(lambda y: x * y)(x))(5.0) == 10
    assert tg.grad(lambda x: tg.value_and_grad(lambda y: x * x)(1.0)[0])(5.0) == 10


def test_a_closed_over_parameter_makes_the_result_a_tensor():
    w = tg.Tensor(3.0, requires_grad=True)
    value, slope = tg.value_and_grad(lambda x: (w * x) ** 2)(2.0)
    assert (value.item(), slope.item(), w.grad) == (36, 36, None)
    slope.backward()
    assert w.grad == 24


@pytest.mark.parametrize(
    "transform", [tg.jacobian, tg.hessian, lambda f: lambda x: tg.hvp(f)(x, x)]
)
def test_every_transform_can_be_differentiated(transform):
    x = np.array([0.5, -1.0])
    assert tg.gradcheck(lambda x, w: transform(lambda y: np.sin(y @ w @ y))(x), x, np.tri(2))


def test_a_gradient_step_can_be_differentiated_by_its_rate():
    loss = lambda w: w**2
    assert tg.grad(lambda lr: loss(3.0 - lr * tg.grad(loss)(3.0)))(0.25) == -18


def test_untracked_tensors_give_numpy_values():
    c = tg.Tensor(3.0)
    assert type(tg.grad(lambda x: c * x)(tg.Tensor(2.0))) is np.float64


def test_transforms_work_inside_no_grad_and_leave_grad_alone():
    w = tg.Tensor(3.0, requires_grad=True)
    w.backward()
    with tg.no_grad():
        curvature = tg.hessian(lambda x: w * x**3)(w)
        assert not (w * w).requires_grad
    assert type(curvature) is np.float64 and curvature == 54
    assert w.grad == 1


def test_jacobian_has_the_shape_of_the_output_then_the_input():
    A, x = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0, 3.0])
    by_matrix, by_vector = tg.jacobian(np.matmul, (0, 1))(A, x)
    assert_array_equal(by_vector, A)
    assert_array_equal(by_matrix, np.eye(2)[:, :, None] * x)
    assert tg.jacobian(lambda x: {"a": 2 * x, "b": (x * x, 1.0)})(3.0) == {"a": 2, "b": (6, 0)}
    assert tg.jacobian(lambda x: x[:0])(x).shape == (0, 3)


def test_an_infinite_slope_spoils_only_its_own_entry_of_a_jacobian():
    with pytest.warns(tg.GradientWarning):
        assert_array_equal(tg.jacobian(np.sqrt)(np.array([0.0, 4.0])), [[np.inf, 0], [0, 0.25]])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_jacobian_with_few_inputs_may_have_very_many_outputs(dtype):
    t = np.linspace(0, 1, 300_000, dtype=dtype)
    f = lambda p: (p["w"][0] * np.exp(p["w"][1] * t) + p["b"], t, t > p["b"])
    point = {"w": np.array([2, -1], dtype), "b": dtype(0), "unused": np.ones((1, 2), dtype)}
    with tg.no_grad():
        curve, *flat = tg.jacobian(f)(point)
    expected = np.column_stack([np.exp(-t), 2 * t * np.exp(-t)])
    assert_allclose(curve["w"], expected, rtol=4 * np.finfo(dtype).eps, strict=True)
    assert_array_equal(curve["b"], np.ones_like(t), strict=True)
    for zeros in curve["unused"], *[part["unused"] for part in flat]:
        assert_array_equal(zeros, np.zeros((len(t), 1, 2), dtype), strict=True)
    assert not any(part["b"].any() for part in flat)


@pytest.mark.parametrize(
    "root", [lambda z: np.where(z > 0, np.sqrt(z), 0), lambda z: np.sqrt(tg.relu(z))]
)
def test_a_tall_jacobian_gets_zero_from_dropped_elements(root):
    t = np.tile([-1.0, 0.0, 4.0], 100)
    with np.errstate(invalid="ignore"):
        assert_array_equal(tg.jacobian(lambda w: root(w + t))(0.0), np.tile([0, 0, 0.25], 100))


def test_an_infinite_slope_spoils_only_its_own_entry_of_a_tall_jacobian():
    with pytest.warns(tg.GradientWarning, match="sqrt"):
        found = tg.jacobian(lambda x: np.sqrt(x)[np.arange(300) % 2])(np.array([0.0, 4.0]))
    assert_array_equal(found, [[np.inf, 0], [0, 0.25]] * 150)


@pytest.mark.parametrize("half", [lambda g: np.asarray(g) / 2, lambda g: np.clip(g, -0.5, 0.5)])
def test_a_tall_jacobian_does_not_differentiate_a_users_rule(half):
    op, t = tg.primitive(lambda x: x / 2, lambda g, out, x: half(g)), np.arange(300.0)
    assert_array_equal(tg.jacobian(lambda w: op(w * t))(1.0), t / 2)


def test_hessian_and_hvp_of_a_dict():
    f, point = lambda p: p["a"] * p["b"] ** 2, {"a": 1.0, "b": 3.0}
    assert tg.hessian(f)(point) == {"a": {"a": 0, "b": 6}, "b": {"a": 6, "b": 2}}
    assert tg.hvp(f)(point, {"b": 10.0, "a": 1.0}) == {"a": 60, "b": 26}


def test_the_hessian_of_a_linear_function_is_zero():
    assert_array_equal(tg.hessian(np.sum)(np.ones(2)), np.zeros((2, 2)), strict=True)


def test_rosenbrock_matches_scipys_formulas():
    x, v = np.array([-1.2, 1.0, 0.4]), np.array([1.0, -2.0, 3.0])
    assert_allclose(tg.grad(rosenbrock)(x), scipy.optimize.rosen_der(x), rtol=1e-13)
    assert_allclose(tg.hessian(rosenbrock)(x), scipy.optimize.rosen_hess(x), rtol=1e-13)
    assert_allclose(tg.hvp(rosenbrock)(x, v), scipy.optimize.rosen_hess_prod(x, v), rtol=1e-13)


@pytest.mark.parametrize(
    "method, curvature",
    [
        ("BFGS", {}),
        ("L-BFGS-B", {}),
        ("trust-exact", {"hess": tg.hessian(rosenbrock)}),
        ("trust-ncg", {"hessp": tg.hvp(rosenbrock)}),
    ],
)
def test_scipy_minimizes_with_our_derivatives(method, curvature):
    both = tg.value_and_grad(rosenbrock)
    found = scipy.optimize.minimize(both, [-1.2, 1], jac=True, method=method, tol=1e-8, **curvature)
    assert found.success
    assert_allclose(found.x, [1, 1], atol=1e-5)


@pytest.mark.parametrize(
    "call, error, cure",
    [
        (lambda: tg.grad(np.sin)(np.ones(2)), ValueError, r"\.sum\(\), or use tg\.jacobian"),
        (lambda: tg.grad(lambda x: None)(1.0), TypeError, "one number, not NoneType"),
        (lambda: tg.grad(lambda x: (x, x))(1.0), TypeError, "one number, not tuple"),
        (lambda: tg.grad(lambda x: x)(x=1.0), TypeError, "by position"),
        (lambda: tg.grad(np.add, 2)(1.0, 1.0), TypeError, "argnums=2"),
        (lambda: tg.grad(np.add, (1, -1))(1.0, 1.0), TypeError, "different positional"),
        (lambda: tg.grad(np.sin)("1"), TypeError, "real numbers"),
        (lambda: tg.hvp(np.sum)(np.ones(2), np.ones(3)), ValueError, "same shapes"),
        (lambda: tg.grad(np.sin(1.0)), TypeError, r"tg\.grad\(f\)\(x\)"),
        (lambda: tg.jacobian(tg.Tensor(1.0)), TypeError, r"loss\.backward\(\)"),
        (lambda: tg.hvp(None), TypeError, "expected a function"),
    ],
)
def test_misuse_is_explained(call, error, cure):
    with pytest.raises(error, match=cure):
        call()
