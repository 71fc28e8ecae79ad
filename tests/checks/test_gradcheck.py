"""The judge must be able to say no."""

import numpy as np
import pytest

import tinygrad_edu as tg
import tinygrad_edu.numpy as tnp

X = np.array([0.5, 1.0, 2.0])


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: -g * np.cos(x),
        lambda g, out, x: g * np.cos(x) * 1.0001,
        lambda g, out, x: np.cos(x),
        lambda g, out, x: (g * np.cos(x))[::-1],
        lambda g, out, x: g * 0,
    ],
    ids=["wrong sign", "slightly off", "forgets g", "wrong places", "zero"],
)
def test_rejects_a_wrong_rule(rule):
    with pytest.raises(AssertionError, match="order 1"):
        tg.gradcheck(tg.primitive(np.sin, rule), X)


def test_rejects_a_rule_that_gives_nan():
    with pytest.raises(AssertionError, match="nan"), pytest.warns(tg.GradientWarning):
        tg.gradcheck(tg.primitive(np.sin, lambda g, out, x: g * np.nan), X)


def test_rejects_a_rule_that_is_wrong_only_at_second_order():
    cos = tg.primitive(np.cos, lambda g, out, x: g * np.sin(x))
    sin = tg.primitive(np.sin, lambda g, out, x: g * cos(x))
    assert tg.gradcheck(sin, X)
    with pytest.raises(AssertionError, match="order 2"):
        tg.gradcheck(sin, X, order=2)


def test_rejects_a_detached_factor():
    with pytest.raises(AssertionError, match="rules give 3, but finite differences give [56]"):
        tg.gradcheck(lambda x: x * x.detach(), 3.0)


def test_names_the_worst_element():
    sin = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x) * np.array([1.01, 2, 1.1]))
    with pytest.raises(AssertionError, match=r"argument 1\['w'\], element \(1,\)"):
        tg.gradcheck(lambda a, p: a * sin(p["w"]), 2.0, {"b": 1.0, "w": X})


def test_tolerances_are_the_callers():
    sin = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x) * 1.0001)
    assert tg.gradcheck(sin, X, rtol=1e-3)
    assert tg.gradcheck(sin, X, atol=1e-3)
    assert tg.gradcheck(np.tanh, 30.0, atol=1e-7)
    assert tg.gradcheck(lambda x: x**3, 0.0, eps=1e-6)
    with pytest.raises(AssertionError):
        tg.gradcheck(np.sin, X, eps=0.1)


@pytest.mark.parametrize("x", [3, X.astype(np.float32), X * 1e12, tg.Tensor(X, requires_grad=True)])
def test_checks_any_point_in_float64(x):
    assert tg.gradcheck(lambda x: x**3, x, order=3)


def test_changes_nothing():
    x, w = X.copy(), tg.Tensor(2.0, requires_grad=True)
    tg.gradcheck(lambda x: w * np.sin(x), x, order=2)
    assert (x == X).all() and w.grad is None


@pytest.mark.parametrize("options", [{"order": 0}, {"eps": 0}, {"rtol": -1}, {"atol": np.nan}])
def test_refuses_settings_that_would_check_nothing(options):
    with pytest.raises(ValueError, match="order >= 1"):
        tg.gradcheck(np.sin, X, **options)


def test_needs_a_point():
    with pytest.raises(ValueError, match="needs a point"):
        tg.gradcheck(np.sin)


@pytest.mark.parametrize(
    "forward, rule",
    [
        (lambda x: (x**2).sum(), lambda g, out, x: 2 * x),
        (lambda x: (x**2).sum(), lambda g, out, x: 2 * x * abs(g)),
        (lambda x: (x**2).sum(), lambda g, out, x: 2 * x * np.clip(g, -1, 1)),
        (np.sin, lambda g, out, x: np.maximum(g, 0) * np.cos(x)),
        (np.sin, lambda g, out, x: g.mean() * np.cos(x)),
    ],
)
def test_says_when_a_rule_misuses_g(forward, rule):
    with pytest.raises(AssertionError, match="forgets or misuses its g"):
        tg.gradcheck(tg.primitive(forward, rule), X)


def test_labels_and_settings_are_held_fixed():
    assert tg.gradcheck(tg.losses.cross_entropy, np.eye(2), np.array([0, 1]))
    assert tg.gradcheck(tg.losses.cross_entropy, np.eye(2), [0, 1])
    assert tg.gradcheck(lambda x, mask, name: getattr(np, name)(x[mask]), X, X > 0.7, "sin")


def test_argnums_chooses_what_is_checked():
    f = lambda a, b: a * (b * 1.0 if isinstance(b, int) else b.detach())
    assert tg.gradcheck(f, 2.0, 3, argnums=0)
    for argnums in (None, -1, (0, 1)):
        with pytest.raises(AssertionError, match="argument 1"):
            tg.gradcheck(f, 2.0, 3, argnums=argnums)
    with pytest.raises(TypeError, match="argnums=2"):
        tg.gradcheck(f, 2.0, 3, argnums=2)


@pytest.mark.parametrize("element", [0, 1234, 19_999])
def test_finds_one_slightly_wrong_element_among_many(element):
    x, factor = np.random.default_rng(0).normal(size=20_000), np.ones(20_000)
    assert tg.gradcheck(np.sin, x)
    factor[element] = 1.001
    with pytest.raises(AssertionError, match=rf"element \({element},\)"):
        tg.gradcheck(tg.primitive(np.sin, lambda g, out, x: g * np.cos(x) * factor), x)


def test_takes_the_code_that_grad_takes():
    def f(w, rows):
        w[0] *= 2
        return np.sin(rows @ w)

    x = X.copy()
    assert tg.gradcheck(f, x, np.arange(6).reshape(2, 3), order=2)
    assert (x == X).all()


@pytest.mark.parametrize("argnums", [None, 0])
def test_takes_dot_and_writes_into_new_arrays(argnums):
    def f(w, rows, sin=np.sin):
        scores = tnp.zeros(2)
        scores[0] = rows.dot(w)[1]
        scores[1] += tnp.array([w[0], w[2]]).dot((2 * rows).dot(w))
        return sin(scores)

    rows = np.cos(np.arange(6).reshape(2, 3))
    assert tg.gradcheck(f, X, rows, argnums=argnums, order=2)
    wrong = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x) * 1.001)
    with pytest.raises(AssertionError, match="order 1"):
        tg.gradcheck(lambda w, rows: f(w, rows, wrong), X, rows, argnums=argnums)
