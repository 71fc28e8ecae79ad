"""Paths, animations and learning curves."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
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


def test_similar_runs_share_a_frame_and_a_diverged_one_shows_its_first_steps():
    runs = {"slow": run(0.1), "fast": run(0.4), "wild": diverged(1.5)}
    slow, fast, wild = tg.plot.descent(runs)
    assert [ax.get_title().split("\n")[0] for ax in (slow, fast, wild)] == list(runs)
    assert slow.get_xlim() == fast.get_xlim()
    assert "diverged" in wild.get_title()
    assert -200 < wild.get_xlim()[0] < -4 and 8 < wild.get_xlim()[1] < 200
    assert_array_equal(wild.lines[1].get_xdata(), runs["wild"].history.params)


@pytest.mark.parametrize("start", [1.0, np.array([1.0, 2.0])])
@pytest.mark.parametrize("lr", [1e3, 1e100, 1e300])
def test_a_run_that_overflows_can_be_drawn(lr, start):
    result = diverged(lr, start, lambda t: np.sum(t**2))
    for ax in (tg.plot.descent(result), tg.plot.learning_curves(result)):
        ax.figure.canvas.draw()
        assert np.isfinite(ax.axis()).all()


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
    assert plt.gca().get_title() == "SGD\nstep 0, loss 4"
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


def test_negative_losses_keep_a_linear_scale():
    ax = tg.plot.learning_curves(run(0.25, loss=lambda t: t**2 - 1))
    assert ax.get_yscale() == "linear" and ax.get_ylim()[0] < -0.9375


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.plot.descent(run(0.1, np.ones(3), lambda t: t @ t)), "learning_curves"),
        (lambda: tg.plot.descent(tg.models.LinearRegression()), "not fitted"),
        (lambda: tg.plot.descent(run(0.1).history), "not History"),
        (lambda: tg.plot.descent([run(0.1)] * 2, ax=plt.Figure().gca()), "2 panels"),
        (lambda: tg.plot.descent(run(0.1), b_range=(0, 1)), "second parameter"),
        (lambda: tg.plot.animate([run(0.1)] * 13), "1 to 12"),
        (lambda: tg.plot.learning_curves({}), "1 to 12"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
