"""The property tests for users pass what is right, and shrink what is wrong."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import tinygrad_edu as tg
from tinygrad_edu import optim
from tinygrad_edu.testing import check_engine, check_function, check_optimizer, points

EXAMPLE = Path(__file__).parents[2] / "examples" / "17_engine_from_nothing.py"


@pytest.mark.parametrize(
    "f, examples, options",
    [
        (np.abs, [np.ones(3)], {}),
        (np.maximum, [np.ones(2), 1.0], {}),
        (np.log, [1.0], {"order": 2}),
        (lambda x: (x**2).sum(), [np.ones(3)], {"bounds": (1e-6, 1e6)}),
        (tg.losses.cross_entropy, [np.eye(3), np.arange(3)], {}),
        (lambda w, y: y @ w, [np.ones(2), np.ones(2)], {"gradient": lambda w, y: np.ones(2)}),
    ],
)
def test_a_right_function_passes(f, examples, options):
    assert check_function(f, *examples, **options) is None


def test_a_rule_that_is_wrong_in_one_region_fails_at_its_edge():
    clip = tg.primitive(lambda x: np.minimum(x, 2.5), lambda g, out, x: g)
    with pytest.raises(AssertionError, match=r"^at 2\.5\d+:\nderivative of order 1"):
        check_function(clip, 1.0)
    check_function(clip, 1.0, bounds=(-2, 2))


def test_a_hand_derived_gradient_fails_with_its_mistake():
    with pytest.raises(AssertionError, match=r"^at -0\.0\d+:\nWrong sign"):
        check_function(lambda x: x**2, 1.0, gradient=lambda x: 2 * abs(x))


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bounds": (-2, -1)}, "no point within bounds"),
        ({"bounds": (1, 1)}, "the lower first"),
        ({"order": 0}, "order must be"),
        ({"order": 2, "gradient": np.exp}, "leave order at 1"),
    ],
)
def test_a_check_of_nothing_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check_function(np.log, 1.0, **options)


@pytest.mark.parametrize("bounds", [(-3, 3), (0, 1), (-5, -1), (1e-6, 1e6)])
def test_points_keep_within_bounds_and_away_from_ties(bounds):
    @given(points((2, 3), (), bounds=bounds))
    def check(arrays):
        numbers = np.concatenate(arrays, axis=None)
        assert bounds[0] < numbers.min() and numbers.max() < bounds[1]
        assert np.unique([0, *numbers]).size == 8

    check()


def example_engine(old="", new=""):
    source = EXAMPLE.read_text("utf-8").split("def cross_entropy")[0]
    assert old in source
    exec(source.replace(old, new), namespace := {})
    return namespace["grad"]


def test_the_examples_engine_passes():
    assert check_engine(example_engine()) is None


@pytest.mark.parametrize(
    "old, new, line",
    [
        ("source.grad +=", "source.grad =", r"x \+ x"),
        ("lambda g: -g * out", "lambda g: g * out", "x / x"),
        ("g * np.exp(a.value)", "g * a.value", r"x\.exp\(\)"),
        ("def log", "def ln", r"x\.log\(\)"),
    ],
)
def test_a_broken_engine_shrinks_to_one_line(old, new, line):
    with pytest.raises(AssertionError, match=rf"def f\(x\):\n    v0 = {line}\n    return v0\n"):
        check_engine(example_engine(old, new))


@pytest.mark.parametrize(
    "old, new", [("if node not in seen", "if True"), ("g / a.value", "1 / a.value")]
)
def test_a_fault_that_takes_several_lines_is_found(old, new):
    with pytest.raises(AssertionError, match="v1 ="):
        check_engine(example_engine(old, new))


@pytest.mark.parametrize(
    "optimizer",
    [optim.SGD(lr=0.1, momentum=0.9), optim.Adam(), optim.AdamW(lr=0.1), optim.LBFGS()],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_our_optimizers_pass(optimizer):
    assert check_optimizer(optimizer) is None


@pytest.mark.parametrize(
    "step, message",
    [
        (lambda w, g: w + 0.1 * g, "does not descend"),
        (lambda w, g: w - 5 * g, "does not descend"),
        (lambda w, g: w - 0.1 * g / abs(g), "does not stay at the bottom"),
        (lambda w, g: 0.99 * w - 0.1 * g, "does not stay at the bottom"),
        (lambda w, g: w - np.random.default_rng().uniform(0.1, 0.2) * g, "does not repeat itself"),
    ],
)
def test_a_broken_optimizer_fails(step, message):
    class Broken(optim.Optimizer):
        def update(self, w, g, state, lr, t):
            return step(w, g), state

    with pytest.raises(AssertionError, match=message):
        check_optimizer(Broken(lr=0.1))
