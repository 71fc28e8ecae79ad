"""core.py is the whole method, and it is the engine that really runs."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import core

THREE_MODELS = """
import sys
import numpy as np
from core import Tensor

def trained(loss, shape):
    w = Tensor(np.zeros(shape), requires_grad=True)
    for _ in range(3000):
        loss(X @ w).backward()
        w.data = w.data - 0.5 * w.grad
    return w.data

X, y, Y = np.load("data.npz").values()
linear = trained(lambda z: ((z - y) ** 2).mean() / 2, 3)
logistic = trained(lambda z: ((1 + z.exp()).log() - y * z).mean(), 3)
softmax = trained(lambda z: (z.exp().sum(1).log() - (Y * z).sum(1)).mean(), (3, 3))
np.savez("weights.npz", linear, logistic, softmax)
assert "tinygrad_edu" not in sys.modules
"""


def test_copied_out_alone_it_trains_the_three_models(tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(60), rng.normal(size=(60, 2))]
    labels = (X @ rng.normal(size=(3, 3)) + 2 * rng.normal(size=(60, 3))).argmax(1)
    y, Y = 1.0 * (labels == 1), np.eye(3)[labels]
    np.savez(tmp_path / "data.npz", X, y, Y)
    shutil.copy(core.__file__, tmp_path)
    subprocess.run([sys.executable, "-c", THREE_MODELS], cwd=tmp_path, check=True)

    linear, logistic, softmax = np.load(tmp_path / "weights.npz").values()
    # At each optimum, the errors are at right angles to every column.
    for errors in X @ linear - y, tg.sigmoid(X @ logistic) - y, tg.softmax(X @ softmax) - Y:
        np.testing.assert_allclose(X.T @ errors, 0, atol=1e-8)


def test_its_rules_hold_for_every_operator():
    def f(a, b):
        mixed = (1 + a) * (2 - b) / a - 3 / -b + 2 * a**b + (a @ b).exp() + np.ones(2) @ a
        return mixed.sum(0, keepdims=True).mean()

    a, b = np.array([[0.5, 1.2], [0.8, 1.5]]), np.array([0.3, 0.9])
    nodes = [core.Tensor(x, requires_grad=True) for x in (a, b)]
    f(*nodes).backward()
    assert tg.check_gradient(
        lambda a: f(core.Tensor(a), core.Tensor(b)).data, lambda a: nodes[0].grad, a
    )
    assert tg.check_gradient(
        lambda b: f(core.Tensor(a), core.Tensor(b)).data, lambda b: nodes[1].grad, b
    )


@pytest.mark.parametrize(
    "run", [lambda f: f(tg.Tensor(1.0, requires_grad=True)).backward(), lambda f: tg.grad(f)(1.0)]
)
def test_the_library_records_and_walks_through_it(run):
    called = set()
    sys.setprofile(lambda frame, event, _: called.add(frame.f_code))
    try:
        run(lambda w: np.exp(w * 2))
    finally:
        sys.setprofile(None)
    ours = core.Tensor.record, core.ancestors, core.walk, core.chain_rule, core.exp.rules[0]
    assert {function.__code__ for function in ours} <= called
