"""Each update rule gives PyTorch's iterates, in a loop of one's own and in `minimize`."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.optim import LBFGS, SGD, Adagrad, Adam, AdamW, Newton, RMSprop

START = np.array([1.5, -0.7])

# Where PyTorch 2.13 is after 25 steps on `valley` from START, in float64, at lr=0.05.
PYTORCH = [
    (SGD, {}, [0.1984805556875, 0.2331438977363]),
    (SGD, {"weight_decay": 0.1}, [0.1740647689796, 0.204684823696]),
    (SGD, {"momentum": 0.9}, [-0.104272540544, -0.6176268096635]),
    (
        SGD,
        {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1},
        [-0.01383720400014, -0.01642114035832],
    ),
    (Adagrad, {}, [1.031866161455, -0.2985321360061]),
    (
        Adagrad,
        {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "weight_decay": 0.1},
        [1.221038541111, -0.4442371813747],
    ),
    (RMSprop, {}, [0.07194737096509, 0.08778352853501]),
    (
        RMSprop,
        {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1},
        [0.09160704528539, 0.1113288429701],
    ),
    (Adam, {}, [0.2926815574534, 0.3629121698926]),
    (
        Adam,
        {"betas": (0.8, 0.9), "amsgrad": True, "weight_decay": 0.1, "eps": 0.01},
        [0.3440049843854, 0.2681533427658],
    ),
    (AdamW, {}, [0.2838494581138, 0.362177516858]),
    (AdamW, {"weight_decay": 0.3}, [0.09623277998915, 0.3268656328045]),
]


def valley(w):
    return w[0] ** 2 + 3 * (w[1] - np.sin(w[0])) ** 2


@pytest.mark.parametrize("zeroes", [True, False])
@pytest.mark.parametrize("kind, options, expected", PYTORCH)
def test_a_loop_gives_pytorchs_iterates(kind, options, expected, zeroes):
    w = tg.Tensor(START, requires_grad=True)
    optimizer = kind([w], lr=0.05, **options)
    for _ in range(25):
        if zeroes:
            optimizer.zero_grad()
        valley(w).backward()
        optimizer.step()
    np.testing.assert_allclose(w.data, expected, rtol=1e-9)


@pytest.mark.parametrize("kind, options, expected", PYTORCH)
def test_minimize_gives_pytorchs_iterates(kind, options, expected):
    run = {"optimizer": kind(lr=0.05, **options), "max_steps": 25, "gtol": 0}
    np.testing.assert_allclose(tg.minimize(valley, START, **run).params, expected, rtol=1e-9)
    # On batches the update is compiled with the gradient. Here every batch has the same loss.
    on_rows = lambda w, ones: valley(w) * ones.mean()
    for backend in ("eager", "numpy"):
        result = tg.minimize(on_rows, START, np.ones(7), batch_size=2, backend=backend, **run)
        np.testing.assert_allclose(result.params, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "schedule, rates",
    [
        (tg.optim.StepDecay(0.4, every=2, factor=0.5), [0.4, 0.4, 0.2, 0.2]),
        (tg.optim.ExponentialDecay(0.4, factor=0.5), [0.4, 0.2, 0.1, 0.05]),
        (tg.optim.InverseTimeDecay(0.6, decay=1), [0.6, 0.3, 0.2, 0.15]),
        (tg.optim.CosineDecay(0.4, steps=2, final=0.2), [0.4, 0.3, 0.2, 0.2]),
        (lambda t: 0.3 if t < 1 else 0.1, [0.3, 0.1, 0.1, 0.1]),
    ],
)
def test_schedules(schedule, rates):
    run = {"optimizer": SGD(lr=schedule), "max_steps": 4, "gtol": 0}
    path = tg.minimize(lambda x: -x, 0.0, **run).history.params
    np.testing.assert_allclose(np.diff(path), rates)
    on_rows = tg.minimize(lambda x, ones: -x * ones.mean(), 0.0, np.ones(3), batch_size=1, **run)
    assert on_rows.params == pytest.approx(sum(rates))
    w = tg.Tensor(0.0, requires_grad=True)
    optimizer = SGD([w], lr=schedule)
    for _ in rates:
        (-w).backward()
        optimizer.step()
    assert w.item() == pytest.approx(sum(rates))


def test_a_parameter_that_the_loss_did_not_use_stays_put():
    a, b = (tg.Tensor(1.0, requires_grad=True) for _ in range(2))
    optimizer = SGD([a, b], lr=0.25)
    for parameter in (a, b, b):
        (parameter**2).backward()
        optimizer.step()
    assert (a.item(), b.item()) == (0.5, 0.25)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_optimizer_goes_on_alike(clone):
    def step(optimizer):
        valley(optimizer.params[0]).backward()
        optimizer.step()
        return optimizer.params[0].numpy()

    first = Adam([tg.Tensor(START, requires_grad=True)], lr=0.1)
    step(first)
    second = clone(first)
    np.testing.assert_array_equal(step(first), step(second))
    assert clone(Newton(damped=False)).damped is False


W = tg.Tensor(1.0, requires_grad=True)


@pytest.mark.parametrize(
    "mistake, error, words",
    [
        (lambda: SGD(0.1), TypeError, "first argument is its parameters"),
        (lambda: SGD([W]), ValueError, "needs a rate"),
        (lambda: SGD([tg.Tensor(1.0)], lr=0.1), TypeError, "requires_grad=True"),
        (lambda: SGD(lr=-1), ValueError, "lr must be"),
        (lambda: SGD(lr="0.1"), ValueError, "lr must be"),
        (lambda: SGD(momentum=1), ValueError, "momentum must be"),
        (lambda: SGD(nesterov=True), ValueError, "momentum=0.9"),
        (lambda: Adam(betas=0.9), ValueError, "pair"),
        (lambda: SGD([W * 0.01], lr=0.1), TypeError, "computed.*before you make the parameter"),
        (lambda: SGD([W], 0.1), TypeError, r"keywords: write SGD\(\[w, b\], lr=0.1\)"),
        (lambda: AdamW(W, W, lr=0.1), TypeError, "one list.*AdamW"),
        (lambda: SGD(lr=0.1).step(), RuntimeError, "recipe"),
        (lambda: SGD([W], lr=0.1).step(), RuntimeError, "backward"),
        (lambda: LBFGS([W]), TypeError, "tg.minimize"),
        (lambda: Newton([W]), TypeError, "tg.minimize"),
        (lambda: tg.optim.StepDecay(0.1, every=0), ValueError, "every must be"),
    ],
)
def test_mistakes_name_their_cure(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_a_subclass_may_take_its_rate_by_position():
    class Mine(SGD):
        def __init__(self, params, lr):
            super().__init__(params, lr=lr)

    assert Mine([W], 0.5).rate(0) == 0.5


@pytest.mark.parametrize("kind", [SGD, Adam, AdamW, Adagrad, RMSprop])
@pytest.mark.parametrize("walks_again", [False, True])
def test_a_loop_that_never_recomputes_its_loss_gets_one_warning(kind, walks_again):
    w, b = tg.Tensor([1.0, 2.0], requires_grad=True), tg.Tensor(1.0, requires_grad=True)
    optimizer, loss = kind([w, b], lr=0.1), ((w + b) ** 2).sum()
    loss.backward()
    with pytest.warns(tg.GradientWarning, match="Recompute the loss inside the loop") as caught:
        for _ in range(50):
            optimizer.step()
            if walks_again:
                optimizer.zero_grad()
                loss.backward()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_gradient_refilled_by_hand_is_not_stale():
    w = tg.Tensor(1.0, requires_grad=True)
    optimizer = SGD([w], lr=0.1)
    w.backward()
    for _ in range(20):
        w.grad[...] = 2 * w.item()
        optimizer.step()
    assert w.item() == pytest.approx(0.8**20)
