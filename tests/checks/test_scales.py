"""At any scale, `gradcheck` passes a right rule, fails a wrong one, or says that it cannot tell."""

import warnings

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from op_cases import CASES

import tinygrad_edu as tg
from tinygrad_edu.testing import arrays, points

pytestmark = pytest.mark.filterwarnings("error:gradcheck cannot tell")

FAULTS = {
    "sign": lambda g, out, x: -g,
    "0.1%": lambda g, out, x: g * 1.001,
    "forgets g": lambda g, out, x: np.ones_like(g),
    "clips g": lambda g, out, x: np.maximum(g, 0),
}
faults = st.sampled_from(list(FAULTS))


def planted(f, fault):
    identity = tg.primitive(lambda y: y, FAULTS[fault])
    return lambda *args: identity(f(*args))


def verdict(f, *args):
    try:
        return "right" if tg.gradcheck(f, *args) else "no warning"
    except AssertionError:
        return "wrong"
    except RuntimeWarning as warning:
        assert "cannot tell" in str(warning)
        return "cannot tell"


def at_any_scale(data, arrays):
    """Arrays of the same shapes and signs, with sizes from 1e-6 to 1e6."""
    sizes = data.draw(points(*[x.shape for x in arrays], bounds=(1e-6, 1e6)))
    return [np.copysign(size, x) for size, x in zip(sizes, arrays)]


@pytest.mark.parametrize("name", CASES)
@settings(max_examples=settings.default.max_examples // 4)
@given(data=st.data(), fault=faults)
def test_every_op(name, data, fault):
    f, args = data.draw(CASES[name])
    args = at_any_scale(data, args)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            slopes = tg.grad(lambda args: np.sum(np.ravel(f(*args))[:1]))(args)
        except np.linalg.LinAlgError:
            assume(False)
    if not all(np.isfinite(slope).all() for slope in slopes):
        return  # outside the op's domain, or an overflow
    with np.errstate(all="ignore"):
        assert verdict(f, *args) in ("right", "cannot tell")
        if max(abs(slope).max(initial=0) for slope in slopes) > 1e-100:
            assert verdict(planted(f, fault), *args) in ("wrong", "cannot tell")


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, y: (p**2).sum(),
        tg.losses.mse,
        tg.losses.mae,
        tg.losses.huber,
        lambda p, y: tg.losses.binary_cross_entropy(p, np.full(3, 0.3)),
        lambda p, y: tg.losses.cross_entropy(p[None], np.array([[0.2, 0.3, 0.5]])),
    ],
)
@given(signs=arrays((3,), (3,)), data=st.data(), fault=faults)
def test_losses_get_a_definite_verdict(loss, signs, data, fault):
    prediction, target = at_any_scale(data, signs)
    f = lambda p: loss(p, target)
    with warnings.catch_warnings(action="ignore"):  # 1e6 may hide the slope of 1e-6 beside it
        assert tg.gradcheck(f, prediction)
        assert verdict(planted(f, fault), prediction) == "wrong"


SIZE, PRICE = np.array([2104, 1416, 852.0]), np.array([460e3, 232e3, 178e3])
HARD = {
    "house prices": (lambda t: np.mean((t[0] * SIZE + t[1] - PRICE) ** 2), np.zeros(2)),
    "mixed sizes": (lambda x: (x**2).sum(), np.array([1e6, 1e-6])),
    "near a pole": (np.log, 1e-12),
    "near a kink": (np.abs, 1e-6),
    "near a jump": (lambda x: np.where(x > 0, x * x, 1.0), 1e-6),
    "tiny slope": (lambda x: x**4, 1e-6),
    "tiny value": (np.exp, -400.0),
    "fast wave": (lambda x: np.sin(1e6 * x), 0.3),
    "large constant": (lambda x: 1e9 + np.sin(x), 1.0),
    "cancellation": (lambda x: (x + 1e9) - 1e9, 0.3),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", HARD)
def test_hard_points(name, fault):
    f, x = HARD[name]
    assert (verdict(f, x), verdict(planted(f, fault), x)) == ("right", "wrong")


@pytest.mark.parametrize(
    "f, x",
    [
        (np.cos, 0.0),
        (lambda x: np.mean((x * SIZE - SIZE / 3) ** 2), 1 / 3),
        (lambda x: tg.softmax(x).sum(), np.array([0.5, -1.0])),
        (lambda p: p[0] ** 2, [1e6, 1.0]),
        (np.floor, 2.3),
    ],
)
def test_a_slope_of_zero_is_right(f, x):
    assert verdict(f, x) == "right"


@pytest.mark.parametrize("scores", [[8.3, -18.3], [-20.8, 29.8, -16.1], [31.8, -10.5]])
def test_confident_scores_raise_no_false_alarm_at_second_order(scores):
    f = lambda z: tg.losses.cross_entropy(z[None], [np.argmax(scores)])
    with warnings.catch_warnings(action="ignore"):
        assert tg.gradcheck(f, np.array(scores), order=2) in (True, False)  # it does not raise


@pytest.mark.parametrize("fault", [None, "sign"])
@pytest.mark.parametrize(
    "f, x",
    [
        (lambda x: 1e20 + np.sin(x), 1.0),
        (lambda x: np.log(1 + np.exp(x)), -40.0),
        (np.tanh, 30.0),
        (lambda x: tg.relu(x) + x / 9, 0.0),
        (lambda x: x + np.inf, 1.0),
    ],
)
def test_what_cannot_be_seen_is_not_passed(f, x, fault):
    with pytest.warns(RuntimeWarning, match="cannot tell"):
        assert tg.gradcheck(planted(f, fault) if fault else f, x) is False


def test_one_hidden_element_is_named():
    with pytest.warns(RuntimeWarning, match=r"cannot tell .* element \(1,\)"):
        assert tg.gradcheck(lambda x: (x**4).sum(), np.array([1e3, 1e-6]))
