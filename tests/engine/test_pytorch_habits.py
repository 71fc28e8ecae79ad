"""A PyTorch training loop, ported line by line: each line works, or says what to write."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu.tensor.pytorch import INSTEAD


def zero_in_place(w):
    with tg.no_grad():
        w -= 0.1 * w.grad
        w.grad.zero_()


def zero_through_data(w):
    w.data -= 0.1 * w.grad.data
    w.grad.data.zero_()


def set_to_none(w):
    w.data = w.data - 0.1 * w.grad
    w.grad = None


@pytest.mark.parametrize("step", [zero_in_place, zero_through_data, set_to_none])
def test_the_usual_loops_give_the_iterates_of_gradient_descent(step):
    X, y = np.array([[1.0, 0.5], [-1.0, 2.0], [0.3, -0.7]]), np.array([1.0, 0.0, 2.0])
    w, expected = tg.Tensor(np.zeros(2), requires_grad=True), np.zeros(2)
    for _ in range(10):
        loss = (tg.Tensor(X).matmul(w) - y).pow(2).mean()
        loss.backward()
        step(w)
        assert w.grad is None or not w.grad.any()
        expected -= 0.1 * 2 * X.T @ (X @ expected - y) / 3
    assert_allclose(w.detach().numpy(), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "line, cure",
    [
        ("t.view(-1, 1)", "t.reshape("),
        ("t.size()", "t.shape"),
        ("t.size(0)", "t.shape[axis]"),
        ("t.float()", "t.astype(float)"),
        ("t.long()", "t.astype(int)"),
        ("t.unsqueeze(1)", "np.expand_dims("),
        ("t.requires_grad_()", "t.requires_grad = True"),
        ("t.to('cpu')", "no devices"),
        ("t.detach().cpu().numpy()", "leave it out"),
        ("t.t()", "t.T"),
        ("t.clamp(min=0)", "t.clip("),
        ("t.sub_(0.1 * t.grad)", "w -= "),
        ("t.sum(dim=0)", "axis= instead of dim="),
        ("t.argmax(dim=1)", "axis= instead of dim="),
        ("t.squeeze(dim=1)", "axis= instead of dim="),
        ("tg.softmax(t, dim=1)", "axis= instead of dim="),
        ("tg.stack([t, t], dim=1)", "axis= instead of dim="),
        ("t.mean(0, keepdim=True)", "keepdims= instead of keepdim="),
        ("t.std(unbiased=False)", "ddof=0"),
        ("t.norm(1)", "abs(t).sum()"),
        ("t.norm(p=1)", "ord= instead of p="),
        ("t.sum().backward(retain_graph=True)", "no retain_graph: leave it out"),
        ("t.sum().backward(create_graph=True)", "tg.hessian"),
        ("t.grad.clone()", "w.grad.copy()"),
        ("t.grad.norm()", "np.linalg.norm(w.grad)"),
    ],
)
def test_a_stumble_says_what_to_write(line, cure):
    t = tg.Tensor(np.eye(2), requires_grad=True)
    t.sum().backward()
    with pytest.raises((AttributeError, TypeError, ValueError)) as caught:
        eval(line, {"t": t, "tg": tg})
    assert cure in str(caught.value)


def test_the_advice_is_invisible_to_code_that_looks_for_attributes():
    t = tg.Tensor(1.0)
    names = " ".join(INSTEAD).split()
    assert not [name for name in names if hasattr(t, name) or name in dir(t)]
    assert not hasattr(tg.Tensor, "__getattr__")


def test_grad_is_a_numpy_array_in_every_other_way():
    w, b = tg.Tensor([1.0, 2.0], requires_grad=True), tg.Tensor(1.0, requires_grad=True)
    (w * b).sum().backward()
    assert isinstance(w.grad, np.ndarray) and w.grad is w.grad
    assert (repr(w.grad), str(b.grad), f"{b.grad:.2f}") == ("array([1., 1.])", "3.0", "3.00")
    assert type(0.1 * w.grad) is np.ndarray
    assert type(0.1 * b.grad) is type(w.grad.sum()) is np.float64
    assert pickle.loads(pickle.dumps(w.grad)).tolist() == [1, 1]
    assert bytes(memoryview(w.grad)) == np.ones(2).tobytes()


@pytest.mark.parametrize(
    "habit, cure",
    [
        (lambda: tg.tensor([1.0]), r"write tg\.Tensor"),
        (lambda: tg.randn(3), "with NumPy"),
        (lambda: tg.Tensor([[1.0]]).flatten(1), r"reshape\(len\(t\), -1\)"),
    ],
)
def test_making_and_flattening_tensors(habit, cure):
    with pytest.raises((AttributeError, TypeError), match=cure):
        habit()
