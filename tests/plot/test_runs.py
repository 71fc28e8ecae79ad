"""Paths, animations and learning curves."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tinygrad_edu as tg
from tinygrad_edu.optim import SGD

x, y = np.array([1.0, 2.0, 4.0]), np.array([2.0, 3.0, 7.0])


def run(lr, start=2.0, loss=lambda t: t**2, steps=3, **options):
    return tg.minimize(loss, start, optimizer=SGD(lr=lr), max_steps=steps, **options)


def diverged(*arguments, **options):
    with pytest.warns(tg.ConvergenceWarning, match="diverged"):
        return run(*arguments, steps=500, **options)


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def test_one_parameter_descends_on_its_curve_with_the_penalty():
    ax = tg.plot.descent(run(0.25, l1=0.5, steps=2))
    curve, path, start, end = (line.get_xydata() for line in ax.lines)
    for w, J in (curve.T, path.T):
        assert_allclose(J, w**2 + 0.5 * abs(w))
    assert_allclose(path[:, 0], [2, 0.875, 0.3125])
    assert_array_equal([*start, *end], path[[0, -1]])


@pytest.mark.parametrize(
    ("start", "keys", "names"),
    [
        (np.array([2.0, 1.0]), (0, 1), ("w[0]", "w[1]")),
        ((2, 1), (0, 1), ("w[0]", "w[1]")),
        ({"slope": np.array([2.0]), "b": 1.0}, ("slope", "b"), ("slope", "b")),
    ],
)
def test_two_parameters_descend_on_their_map(start, keys, names):
    ax = tg.plot.descent(run(0.125, start, lambda p: np.sum(p[keys[0]] ** 2 + 2 * p[keys[1]] ** 2)))
    steps = np.arange(4)[:, None]
    assert_allclose(ax.lines[0].get_xydata(), np.array([2, 1]) * np.array([0.75, 0.5]) ** steps)
    assert (ax.get_xlabel(), ax.get_ylabel()) == names
    rings = ax.collections[1]
    w, b = np.concatenate(rings.allsegs[5]).T
    assert_allclose(w**2 + 2 * b**2, rings.levels[5], rtol=0.01)


def test_a_model_descends_in_the_units_of_its_data():
    ax = tg.plot.descent(tg.models.LinearRegression().fit(x, y))
    assert_allclose(ax.lines[0].get_xydata()[-1], np.polyfit(x, y, 1), atol=1e-9)
    assert ax.collections


def test_a_model_without_an_intercept_has_one_parameter():
    ax = tg.plot.descent(tg.models.LinearRegression(fit_intercept=False).fit(x, y))
    w, J = ax.lines[0].get_data()
    assert_allclose(J, ((w[:, None] * x - y) ** 2).mean(axis=1) / 2)


def test_panels_share_their_ranges_and_a_diverged_one_shows_its_first_steps():
    runs = {"slow": run(0.1), "fast": run(0.4), "wild": diverged(1.5)}
    slow, fast, wild = tg.plot.descent(runs)
    assert [ax.get_title().split("\n")[0] for ax in (slow, fast, wild)] == list(runs)
    assert slow.axis() == fast.axis() == wild.axis()
    assert "diverged" in wild.get_title()
    assert -20 < wild.get_xlim()[0] < -4 and 4 < wild.get_xlim()[1] < 20
    assert_array_equal(wild.lines[1].get_xdata(), runs["wild"].history.params)


@pytest.mark.parametrize("start", [1.0, np.array([1.0, 2.0])])
@pytest.mark.parametrize("lr", [1e3, 1e100, 1e300])
def test_a_run_that_overflows_can_be_drawn(lr, start):
    result = diverged(lr, start, lambda t: np.sum(t**2))
    for ax in (tg.plot.descent(result), tg.plot.learning_curves(result)):
        ax.figure.canvas.draw()
        assert np.isfinite(ax.axis()).all()


def bowl(p):
    return p["w"] ** 2 + 2 * p["b"] ** 2


def test_panels_of_maps_share_their_ranges_however_unlike_the_runs_are():
    near, far = tg.plot.descent([run(0.1, {"w": w, "b": w}, bowl) for w in (0.01, 50.0)])
    assert near.axis() == far.axis() and near.get_xlim()[0] < 0.01 and far.get_ylim()[1] > 50


@pytest.mark.parametrize("at_once", [True, False])
def test_runs_share_one_map_whatever_the_order_of_their_parameters(at_once):
    runs = {"a": run(0.1, {"w": 2.0, "b": 1.0}, bowl), "b": run(0.2, {"b": 3.0, "w": -9.0}, bowl)}
    figure, ax = plt.subplots()
    for some in [runs] if at_once else [{name: runs[name]} for name in runs]:
        assert tg.plot.descent(some, ax=ax) is ax
    first, second = ax.lines[:2]
    assert legend(ax) == ["a", "b", "start", "end"] and first.get_color() != second.get_color()
    assert_array_equal([first.get_xydata()[0], second.get_xydata()[0]], [[2, 1], [-9, 3]])
    assert [each.get_ylabel() for each in figure.axes] == ["b", "loss"]
    bands, _ = ax.collections
    assert ax.get_xlim()[0] == min(path.vertices[:, 0].min() for path in bands.get_paths()) < -9


def test_a_shared_curve_says_whose_it_is_if_the_losses_differ():
    ax = tg.plot.descent({"free": run(0.1), "l1": run(0.1, l1=1)}, ax=plt.gca())
    assert ax.get_ylabel() == "loss of free"


def test_a_path_goes_on_a_map_that_is_there_already():
    ax = tg.plot.contour(lambda w, b: w**2 + b**2, (-3, 3), (-2, 2))
    tg.plot.descent([(2, 1), (9, 0.5)], ax=ax)
    assert ax.axis() == (-3, 3, -2, 2) and len(ax.collections) == 2 and not ax.texts
    assert_array_equal(ax.lines[0].get_xydata(), [(2, 1), (9, 0.5)])


@pytest.mark.parametrize(
    ("points", "loss"),
    [
        ([(2, 1), (1, 0)], lambda w, b: w**2 + 2 * b**2),
        (np.array([(2, 1), (1, 0)]), lambda p: p**2 @ np.array([1, 2])),
        ([[2, 1], [1, 0]], lambda p, scale=2: p[0] ** 2 + scale * p[1] ** 2),
        (pd.DataFrame({"w": [2, 1], "b": [1, 0]}), lambda w, b: w**2 + 2 * b**2),
        ([{"w": 2, "b": 1}, {"w": 1, "b": 0}], bowl),
        ([{"b": 1, "w": 2}, {"b": 0, "w": 1}], bowl),
        ([tg.Tensor(p, requires_grad=True) for p in [(2, 1), (1, 0)]], lambda p: p @ p + p[1] ** 2),
    ],
)
def test_a_list_of_points_is_drawn_on_its_loss(points, loss):
    ax = tg.plot.descent(points, loss=loss)
    order = -1 if ax.get_xlabel() == "b" else 1
    assert_array_equal(ax.lines[0].get_xydata()[:, ::order], [(2, 1), (1, 0)])
    w, b = np.concatenate(ax.collections[1].allsegs[5]).T[::order]
    assert_allclose(w**2 + 2 * b**2, ax.collections[1].levels[5], rtol=0.01)
    assert ax.get_title().endswith("loss 1")


@pytest.mark.parametrize(
    "kind", [list, tuple, np.array, pd.Series, lambda x: [tg.Tensor(a, True) * 1 for a in x]]
)
def test_a_list_of_losses_is_drawn_beside_a_run(kind):
    ax = tg.plot.learning_curves({"mine": kind([3, 2, np.inf]), "theirs": run(0.25)})
    assert_array_equal(ax.lines[0].get_data(), [[0, 1, 2], [3, 2, np.inf]])
    assert legend(ax) == ["mine", "theirs"]


def test_later_curves_get_their_own_colour_and_leave_room_for_the_earlier():
    ax = tg.plot.learning_curves([300, 200])
    tg.plot.learning_curves({"low": [2, 1]}, ax=ax)
    assert legend(ax) == ["training", "low"] and ax.lines[0].get_color() != ax.lines[1].get_color()
    assert ax.get_ylim()[0] < 1 and ax.get_ylim()[1] > 300


def test_given_axes_and_ranges_are_used():
    given = plt.subplots(1, 2)[1]
    found = tg.plot.descent([run(0.1), run(0.2)], w_range=(-3, 3), ax=given)
    assert list(found) == list(given)
    assert given[1].get_xlim() == (-3, 3) and given[1].get_title().startswith("SGD (2)")


def test_a_loss_that_is_gone_or_has_changed_is_not_drawn_behind_the_path():
    centre = np.array(1.0)
    result = run(0.25, loss=lambda t: (t - centre) ** 2)
    centre += 1
    for each, reason in [(result, "changed"), (pickle.loads(pickle.dumps(result)), "not kept")]:
        ax = tg.plot.descent(each)
        assert reason in ax.texts[0].get_text()
        assert_allclose(ax.lines[0].get_xdata(), [2, 1.5, 1.25, 1.125])


def test_the_frame_may_pass_the_edge_of_the_domain():
    def loss(p):
        if p <= 0:
            raise ValueError("p must be positive")
        return p**2

    w, J = tg.plot.descent(run(0.4, loss=loss)).lines[0].get_data()
    assert w.min() < 0
    assert_allclose(J, np.where(w > 0, w**2, np.nan))


def test_an_animation_grows_each_path_and_saves_as_a_gif(tmp_path):
    animation = tg.plot.animate([run(0.25, steps=1), run(0.25, steps=2)])
    figure, seen = plt.gcf(), []
    note = lambda *_: seen.append([list(ax.lines[1].get_xdata()) for ax in figure.axes])
    animation.save(tmp_path / "a.gif", writer="pillow", dpi=30, progress_callback=note)
    assert seen == [[[2], [2]], [[2, 1], [2, 1]], [[2, 1], [2, 1, 0.5]]]
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize("steps", [40, 2000])
def test_a_long_animation_keeps_its_first_and_last_steps(steps):
    frames = list(tg.plot.animate(run(1e-3, steps=steps)).new_frame_seq())
    plt.gcf().canvas.draw()
    assert plt.gca().get_title() == "SGD\nstep 0\nloss 4"
    assert len(set(frames)) == 40 and frames[:2] == [0, 1] and frames[-1] == steps


def test_learning_curves_mark_the_step_that_early_stopping_kept():
    loss = lambda t, target: ((t - target) ** 2).mean()
    data = {"data": (np.zeros(2),), "validation": (np.full(2, 0.5),), "patience": 2}
    ax = tg.plot.learning_curves(run(0.25, loss=loss, steps=50, **data))
    w = 2 * 0.5 ** np.arange(5)
    assert_allclose(ax.lines[0].get_data(), [range(5), w**2])
    assert_allclose(ax.lines[1].get_ydata(), (w - 0.5) ** 2)
    assert_allclose(ax.lines[2].get_xydata(), [[2, 0]])
    assert legend(ax) == ["training", "validation", "early stopping keeps epoch 2"]


def test_learning_curves_count_epochs_and_are_not_flattened_by_a_diverged_run():
    model = tg.models.LinearRegression(batch_size=1, epochs=4).fit(x, y)
    ax = tg.plot.learning_curves({"rows": model, "wild": diverged(1.5)})
    assert list(ax.lines[0].get_xdata()) == [0, 1, 2, 3, 4] and ax.get_xlabel() == "epoch"
    assert legend(ax) == ["rows", "wild (diverged)"]
    assert ax.get_yscale() == "log" and ax.get_ylim()[1] < 1000


def test_a_name_that_matplotlib_would_hide_is_kept_for_each_of_its_curves():
    data = {"data": (np.zeros(2),), "validation": (np.ones(2),)}
    ax = tg.plot.learning_curves({"_a": run(0.25, loss=lambda t, y: ((t - y) ** 2).mean(), **data)})
    assert legend(ax) == ["_a: training", "_a: validation"]


def test_an_animation_of_shared_axes_grows_every_path(tmp_path):
    ax, seen = plt.gca(), []
    animation = tg.plot.animate({"a": [(3, 3), (2, 2), (1, 1)], "b": [(0, 1), (0, 0)]}, ax=ax)
    note = lambda *_: seen.append([ax.get_title(), *[len(x.get_xdata()) for x in ax.lines[:2]]])
    animation.save(tmp_path / "a.gif", writer="pillow", dpi=30, progress_callback=note)
    assert seen == [["step 0", 1, 1], ["step 1", 2, 2], ["step 2", 3, 2]]


def test_negative_losses_keep_a_linear_scale():
    ax = tg.plot.learning_curves(run(0.25, loss=lambda t: t**2 - 1))
    assert ax.get_yscale() == "linear" and ax.get_ylim()[0] < -0.9375


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.plot.descent(run(0.1, np.ones(3), lambda t: t @ t)), "learning_curves"),
        (lambda: tg.plot.descent(tg.models.LinearRegression()), "not fitted"),
        (lambda: tg.plot.descent(run(0.1).history), "not <History"),
        (lambda: tg.plot.descent([run(0.1)] * 2, ax=[plt.Figure().gca()]), "2 panels"),
        (lambda: tg.plot.descent({1: run(0.1), 2: [(0, 1)]}, ax=plt.Figure().gca()), "share"),
        (lambda: tg.plot.descent([2, 1]), "loss="),
        (lambda: tg.plot.descent([np.zeros(2)] * 3), "one array again and again"),
        (lambda: tg.plot.descent([[3, 2, 1], [1, 2, 3]]), "a dict if these are several"),
        (lambda: tg.plot.descent([(np.nan, 1), (2, 1)]), "start"),
        (lambda: tg.plot.descent([(0, 1), (2, 1, 3)]), "shaped"),
        (lambda: tg.plot.descent([{"w": 2, "b": 1}, {"b": 0, "w": 1}]), "shaped"),
        (lambda: tg.plot.learning_curves([]), "an entry for each step"),
        (lambda: tg.plot.learning_curves([[3, 2], [2, 1]]), "in a dict"),
        (lambda: tg.plot.learning_curves([[3, 2, 1], [2, 1]]), "in a dict"),
        (lambda: tg.plot.learning_curves(["a", "b"]), "a number for each step"),
        (lambda: tg.plot.descent(run(0.1), b_range=(0, 1)), "second parameter"),
        (lambda: tg.plot.animate([run(0.1)] * 13), "1 to 12"),
        (lambda: tg.plot.learning_curves({}), "1 to 12"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
