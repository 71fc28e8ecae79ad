"""The curve, the map and the surface of a loss."""

import itertools
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu.plot import grids

x = np.array([1.0, 2.0, 3.0])
people = tg.datasets.load_height_weight()


def people_loss(w, b):
    return ((w * people.X[:, 0] + b - people.y) ** 2).mean() / 2


def rings(ax):
    lines = ax.collections[1]
    return [(level, found) for level, found in zip(lines.levels, lines.allsegs)][1:-1]


@pytest.mark.parametrize(("at", "value", "slope"), [(0.5, 3.5 / 6, -7 / 3), (0, 7 / 3, -14 / 3)])
def test_cost_and_its_tangent(at, value, slope):
    with tg.no_grad():
        ax = tg.plot.cost(lambda w: ((w * x - x) ** 2).mean() / 2, (0, 2), at=at)
    (w, J), (ends, heights), dot = (line.get_data() for line in ax.lines)
    assert (w[0], w[-1], ax.get_xlabel(), ax.get_ylabel()) == (0, 2, "w", "J(w)")
    assert_allclose(J, 7 / 3 * (w - 1) ** 2, atol=1e-14)
    assert ends[0] < ends[1]
    assert_allclose(heights, value + slope * (ends - at))
    assert_allclose(dot, [[at], [value]])


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (lambda w: w**2 if w > 0 else -w, lambda w: np.where(w > 0, w**2, -w)),
        (lambda w: max(w, 0), lambda w: np.maximum(w, 0)),
        (lambda w: w.exp(), np.exp),
        (math.sin, np.sin),
        (lambda w: np.array([w, 1]) @ [2, 3], lambda w: 2 * w + 3),
        (lambda w: (w * pd.Series(x)).mean(), lambda w: 2 * w),
        (lambda w: np.median(w * x), lambda w: 2 * w),
        (lambda w: w * tg.Tensor(2.0, requires_grad=True), lambda w: 2 * w),
        (lambda w: np.log(w), lambda w: np.log(np.where(w > 0, w, np.nan))),
    ],
)
def test_a_loss_may_be_written_in_any_way(loss, expected):
    w, J = tg.plot.cost(loss, (-1, 1)).lines[0].get_data()
    assert_allclose(J, expected(w), atol=1e-15)


def test_a_loss_that_changes_is_not_frozen():
    calls = itertools.count()
    J = tg.plot.cost(lambda w: 0 * w + next(calls) // 100, (0, 1)).lines[0].get_ydata()
    assert_allclose(J, np.arange(len(J)) // 100)


def test_a_narrow_valley_has_whole_rings_at_the_stated_heights():
    ax = tg.plot.contour(people_loss, (-1, 2), (-200, 150))
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_xlim()) == ("w", "b", (-1, 2))
    found = rings(ax)
    assert len(found) >= 8
    for level, pieces in found:
        assert len(pieces) <= 2  # its two sides, and no beads
        assert_allclose([people_loss(*p) for p in np.concatenate(pieces)[::20]], level, rtol=0.03)
    (innermost,) = found[0][1]
    w, b = tg.models.least_squares(people.X, people.y)
    assert plt.Polygon(innermost).get_path().contains_point((w[0], b))
    written = [float(tick.get_text()) for tick in ax.figure.axes[1].get_yticklabels()]
    assert written == [level for level, _ in found]


def test_a_map_follows_branches_up_to_the_edge_of_the_domain():
    loss = lambda w, b: np.sqrt(w) + (b if b > 0 else -3 * b)
    w, b, J = grids.fine_grid(grids.height_of(loss, ""), (-0.33, 1), (-1, 1.1))
    w, b = np.meshgrid(w, b)
    assert np.isnan(J[w < 0]).all()
    inside = w > 0.005
    assert_allclose(J[inside], np.sqrt(w[inside]) + np.maximum(b, -3 * b)[inside], rtol=0.02)


def test_a_bowl_needs_few_calls_and_no_loss_gets_more_than_the_limit():
    calls, rng = [], np.random.default_rng(0)
    w, b, J = grids.fine_grid(
        lambda w, b: calls.append(w) or people_loss(w, b), (-1, 2), (-200, 150)
    )
    assert len(calls) == grids.FIRST_SIDE**2 < J.size / 100
    assert_allclose(J[7], [people_loss(each, b[7]) for each in w])
    grids.fine_grid(lambda w, b: calls.append(w) or rng.random(), (0, 1), (0, 1))
    assert len(calls) <= 2 * grids.FIRST_SIDE**2 + grids.DOUBLINGS * grids.MOST_PER_DOUBLING


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, b: (1 - w) ** 2 + 100 * (b - w * w) ** 2,
        lambda w, b: abs(w + 0.1) + 3 * abs(b - w),
        lambda w, b: 20 + w * w + b * b - 10 * np.cos(2 * np.pi * w) - 10 * np.cos(2 * np.pi * b),
        lambda w, b: np.logaddexp(0, 9 * w + b) + np.logaddexp(0, -8 * w - b) + b * b / 100,
        lambda w, b: np.cosh(9 * w) + np.cosh(3 * b),
    ],
)
def test_rings_stand_at_their_heights_on_other_shapes_than_a_bowl(loss):
    ax = tg.plot.contour(lambda w, b: loss(w.item(), b.item()), (-2, 2), (-1, 3))
    levels = ax.collections[1].levels
    for (level, pieces), gap in zip(rings(ax), np.diff(levels)):
        assert abs(loss(*np.concatenate(pieces).T) - level).max() < gap / 4


@pytest.mark.parametrize(
    "loss",
    [
        lambda w, b: 5.0,
        lambda w, b: 1e9 + w * w + b * b,
        lambda w, b: 1e-30 * (w - b),
        lambda w, b: np.exp(900 * w * b),
        lambda w, b: float(w > 0.9),
    ],
)
def test_levels_cover_any_scale_and_differ_in_print(loss):
    ax = tg.plot.contour(loss, (-1, 1), (-1, 1))
    levels = ax.collections[0].levels
    assert levels[0] <= loss(0.5, 0.5) <= levels[-1]
    written = [tick.get_text() for tick in ax.figure.axes[1].get_yticklabels()]
    assert len(set(written)) == len(levels) - 2 > 0
    ax.figure.canvas.draw()


def test_surface(monkeypatch):
    ax, drawn = plt.figure().add_subplot(projection="3d"), []
    monkeypatch.setattr(ax, "plot_surface", lambda *found, **style: drawn.extend(found))
    assert tg.plot.surface(lambda w, b: w**2 + 3 * b, (-2, 2), (0, 1), ax=ax) is ax
    w, b, J = drawn
    assert (w.min(), w.max(), b.min(), b.max(), ax.get_zlabel()) == (-2, 2, 0, 1, "J(w, b)")
    assert_allclose(J, w**2 + 3 * b)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.plot.cost(3, (0, 1)), "loss must be a function"),
        (lambda: tg.plot.cost(abs, (1, 0)), "low < high"),
        (lambda: tg.plot.cost(abs, np.linspace(0, 1)), "two finite numbers"),
        (lambda: tg.plot.cost(abs, (0, 1), at=2), "outside the range"),
        (lambda: tg.plot.cost(abs, (0, 1), at="1"), "one finite number"),
        (lambda: tg.plot.cost(np.sqrt, (0, 1), at=0), "no tangent"),
        (lambda: tg.plot.cost(np.log, (-2, -1)), "all over this range"),
        (lambda: tg.plot.cost(lambda w: w * x, (0, 1)), "one number"),
        (lambda: tg.plot.cost(abs, (0, 1), ax=[1]), "one matplotlib Axes"),
        (lambda: tg.plot.contour(people_loss, (0, 1), (0, np.inf)), "b_range"),
        (lambda: tg.plot.contour(lambda p: p[0], (0, 1), (0, 1)), r"calls loss\(w, b\)"),
        (lambda: tg.plot.surface(max, (0, 1), (0, 1), ax=plt.Figure().gca()), "3-D axes"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
