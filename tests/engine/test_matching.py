"""The matcher finds what its rules spell, and nothing else."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.ops import exp, sum_op
from tinygrad_edu.ops.matching import DEEPEST, Rules, rule

w, v = (tg.Tensor(np.ones((2, 2)), requires_grad=True, name=name) for name in "wv")


def found(spelling, expression):
    return Rules(rule(spelling, lambda *parts: [getattr(x, "name", x) for x in parts]))(
        expression._node
    )


@pytest.mark.parametrize(
    "spelling, expression, parts",
    [
        (lambda z: 1 + exp(z), np.exp(w) + 1.0, ["w"]),
        (lambda z: 1 - exp(z), np.exp(w) - 1, None),
        (lambda z: 1 + exp(z), 2 + np.exp(w), None),
        (lambda a, b: a * b / a, w * v / v, ["v", "w"]),
        (lambda a: exp(a) - exp(a), np.exp(w) - np.exp(v), None),
        (lambda a: a - a, np.sin(2 * w) - np.sin(2 * w), [None]),
        (lambda a: a - a, np.sin(2 * w) - np.sin(3 * w), None),
        (lambda a, keep: sum_op(a, (1,), keep), w.sum(1), ["w", False]),
        (lambda a, keep: sum_op(a, (1,), keep), w.sum(0), None),
        (lambda a, c=np.isscalar: a * c, 3 * w, ["w", 3]),
        (lambda a, c=np.isscalar: a * c, v * w, None),
    ],
)
def test_what_matches(spelling, expression, parts):
    assert found(spelling, expression) == parts


def test_rules_may_call_each_other_to_a_limited_depth_and_then_decline():
    depth = Rules(
        rule(lambda a: -a, lambda a: depth.require(a) + 1),
        rule(lambda a: exp(a), lambda a: 0),
    )
    x, depths = np.exp(w), []
    for _ in range(DEEPEST + 1):
        x = -x
        depths.append(depth(x._node))
    assert depths == [*range(1, DEEPEST + 1), None]
    assert depth((-w)._node) is None
