"""Where compiled code could quietly differ from the function that it was made from."""

import importlib.util

import numpy as np
import pytest
import scipy.special
from compiler.checks import assert_agree, compiled_and_pasted

import tinygrad_edu as tg
from tinygrad_edu.ops.kinds import Elementwise, Op

BACKENDS = ["numpy", "numba"] if importlib.util.find_spec("numba") else ["numpy"]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 0 * np.log(x),
        tg.grad(lambda x: np.sum(0.0 * np.sqrt(x) + x)),
        tg.grad(lambda x: np.sqrt(x) @ np.zeros(2)),
        tg.grad(lambda x: np.sqrt(x)[1]),
        tg.jacobian(np.sqrt),
        tg.jacobian(lambda x: np.eye(2) @ np.sqrt(x)),
        tg.hessian(lambda x: np.sum(x**1.5)),
        tg.hessian(lambda x: np.sqrt(x[0]) + x[1] ** 3),
    ],
)
def test_zero_times_infinity(f):
    x = np.array([0.0, 4.0])
    for function in compiled_and_pasted(f, np.ones(2)):
        np.testing.assert_allclose(function(x), f(x), rtol=1e-14)


@pytest.mark.parametrize("inner", [1, 2])
@pytest.mark.parametrize("left", [(), (1,), (2,), (9,)])
@pytest.mark.parametrize("right", [(), (1,), (2,)])
def test_a_product_keeps_nan_times_zero(left, inner, right):
    a, b = np.ones((*left, inner)), np.ones((inner, *right))
    for function in compiled_and_pasted(np.matmul, a, b):
        assert np.isnan(function(a * np.nan, 0 * b)).all()
        assert np.isnan(function(0 * a, b * np.inf)).all()


def with_a_number(w, c):
    scaled = w - c * w, w * (1 - c**2) / -c, np.where(w > c, c, w), np.maximum(w, c), w + np.sqrt(c)
    return *scaled, tg.grad(lambda w: np.sum(c * w**2))(w)


@pytest.mark.parametrize("number", [0.1, 3, np.float64(0.1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_a_python_number_takes_the_dtype_of_the_array(number, dtype):
    w = np.array([1, 4], dtype)
    for function in compiled_and_pasted(with_a_number, w, number):
        assert_agree(function(w, number), with_a_number(w, number), np.float32)


def test_a_python_number_that_is_differentiated_is_a_float64():
    both, w = tg.value_and_grad(lambda c, w: np.sum(c * w)), np.float32([1, 4])
    assert_agree(tg.compile(both, 1.0, w)(0.1, w), both(0.1, w))


def test_a_python_number_that_does_not_fit_is_refused():
    pixels = np.uint8([1, 200])
    with pytest.raises(OverflowError):
        tg.compile(lambda x, k: x + k, pixels, 1)(pixels, 300)
    assert tg.compile(lambda x, k: x < k, pixels, 1)(pixels, 300).all()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_signs_of_whole_numbers(backend):
    numbers = [np.array([0, 1, -1, -128]).astype(kind) for kind in ("u1", "u8", "i1", "i8")]
    signs = lambda numbers: [np.sign(x) for x in numbers]
    assert_agree(tg.compile(signs, numbers, backend=backend)(numbers), signs(numbers))


scores, table = np.array([0.3, -0.2]), np.array([[0.2, 0.8], [0.6, 0.4]])
REFUSED = [
    (lambda y: tg.losses.binary_cross_entropy(scores, y), [0, 1], [-1, 1]),
    (lambda y: tg.losses.binary_cross_entropy(scores, y), [0.0, 1.0], [np.nan, 1.0]),
    (lambda y: tg.losses.binary_cross_entropy(scores, y - 1), [1, 2], [0, 1]),
    (lambda y: tg.losses.cross_entropy(table, y), [0, 1], [-1, 1]),
    (lambda y: tg.losses.cross_entropy(table, y), [[0], [1]], [[2], [1]]),
    (lambda y: tg.losses.cross_entropy(table, y), [0.0, 1.0], [0.5, 1.0]),
    (lambda y: tg.losses.cross_entropy(table, y), np.eye(2), 2 * np.eye(2)),
    (tg.grad(lambda p: tg.losses.log_loss(p / 2, [0, 1])), [1.0, 1.5], [1.0, 3.0]),
    (lambda weights: tg.losses.mse(scores, 0, weights), [1.0, 2.0], [-1.0, 2.0]),
    (lambda weights: tg.losses.mse(scores, 0, weights), [1.0, 2.0], [0.0, 0.0]),
]


@pytest.mark.parametrize("f, good, bad", REFUSED)
def test_a_program_refuses_what_its_function_refuses(f, good, bad):
    given = np.array(good)
    program = tg.compile(f, given)
    assert_agree(program(given), f(given))
    given[...] = bad  # the array that has just passed
    with pytest.raises(ValueError) as eager:
        f(given)
    for _ in range(2):
        with pytest.raises(ValueError) as compiled:
            program(given)
        assert str(compiled.value) == str(eager.value)


def test_checks_run_beside_row_blocks_too():
    X, y, w = np.full((200_000, 8), 0.1), np.ones(200_000), np.ones(8)
    program = tg.compile(
        tg.grad(lambda w, X, y: tg.losses.log_loss(X @ w, y)), w, X, y, backend="numpy"
    )
    assert program.backend == "numpy in row blocks"
    with pytest.raises(ValueError, match="labels"):
        program(w, X, -y)
    with pytest.raises(ValueError, match="probabilities"):
        program(2 * w, X, y)


# Ops that the compiler has never heard of.

NEW = {
    "np.arctanh(": Elementwise("new", np.arctanh, "new({0})", lambda g, out, x: g / (1 - x**2)),
    "np.sin(": Elementwise(
        "new", lambda x: x + np.sin(x), "new({0})", lambda g, out, x: g * (1 + np.cos(x))
    ),
    "scipy.special.erf(": Elementwise(
        "new", scipy.special.erf, "new({0})", lambda g, out, x: g * np.exp(-(x**2)) / np.pi**0.5 * 2
    ),
}


@pytest.mark.parametrize("source", NEW)
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_declaration_is_all_that_an_elementwise_op_needs(source, backend):
    new, X = NEW[source], np.linspace(-0.1, 0.1, 1_600_000).reshape(-1, 8)
    both, w = tg.value_and_grad(lambda w, X: np.mean(new(X @ w) ** 2)), np.linspace(0, 1, 8)
    program = tg.compile(both, w, X, backend=backend.replace("numba", "auto"))
    assert program.backend == ("numpy" if "scipy" in source else backend) + " in row blocks"
    assert_agree(program(w, X), both(w, X))
    assert source in program.source and "your own" not in program.source
    exec(program.source, namespace := {})
    assert_agree(namespace["function"](w, X), both(w, X))
    assert tg.formula(lambda x: new(x / 2), 1.0).text == "new(x/2)"


def test_a_function_of_linalg_is_called_by_its_name():
    inverse = Op("inverse", np.linalg.inv, "inv({0})", lambda g, out, x: -out.T @ g @ out.T)
    both = tg.value_and_grad(lambda A: inverse(A).sum())
    for function in compiled_and_pasted(both, np.eye(2)):
        assert_agree(function(table), both(table))


@pytest.mark.parametrize("f", [lambda n: n * n, lambda n: n**2 - 1, lambda n: 1.5 * (n * 2**30)])
def test_python_integers_never_wrap_around(f):
    program = tg.compile(f, 3)
    assert program(2**20) == f(2**20)
    with np.errstate(over="ignore"), pytest.raises(OverflowError, match="use floats"):
        program(2**40)


def test_a_column_pairs_with_its_own_elements_only_if_it_was_made_from_them():
    w = np.arange(3.0).reshape(3, 1)
    for run in (lambda f: f(tg.Tensor(w)).numpy(), lambda f: tg.compile(f, w)(w)):
        for slip in (lambda w: w.ravel() - w, lambda w: w[1:] * w[1:, 0]):
            with pytest.raises(tg.ShapeError, match="every other row"):
                run(slip)
        assert np.array_equal(run(lambda w: (flat := w.ravel())[:, None] - flat), w - w.T)
