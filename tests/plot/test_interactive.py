"""The slider and the click, driven by the events that a mouse sends."""

import gc

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backend_bases import MouseEvent, NavigationToolbar2
from numpy.testing import assert_allclose

import tinygrad_edu as tg

x, y = np.array([1.0, 2.0, 3.0]), np.array([1.0, 2.0, 3.0])


def send(ax, kind, point, button=1, is_held=True):
    canvas, held = ax.figure.canvas, [1] * is_held if kind == "motion_notify" else None
    place = ax.transData.transform(point)
    event = MouseEvent(f"{kind}_event", canvas, *place, button, buttons=held)
    canvas.callbacks.process(event.name, event)


def assert_line(ax, w, b):
    ends, heights = ax.lines[0].get_data()
    assert_allclose(heights, w * ends + b, atol=1e-9)
    expected = [[[a, true], [a, w * a + b]] for a, true in zip(x, y)]
    assert_allclose(ax.collections[0].get_segments(), expected, atol=1e-9)


def test_dragging_moves_the_line_the_point_and_the_tangent_though_nobody_keeps_the_slider():
    tg.plot.slider(x, y)
    gc.collect()
    left, right = plt.gcf().axes
    (track,) = right.child_axes
    for kind, w in [("button_press", 0.5), ("motion_notify", 2.0)]:
        send(track, kind, (w, 0.5))
        assert_line(left, w, 0)
        assert_allclose(right.lines[2].get_xydata(), [[w, 7 / 3 * (w - 1) ** 2]])
        ((run, rise),) = np.diff(right.lines[1].get_xydata(), axis=0)
        assert_allclose(rise / run, 14 / 3 * (w - 1))
    send(track, "button_release", (2.0, 0.5))
    send(track, "motion_notify", (0.0, 0.5))
    assert_line(left, 2, 0)


def test_the_slider_lets_go_of_a_button_that_was_released_outside_the_figure():
    live = tg.plot.slider(x, y)
    send(live.widget.ax, "button_press", (0.5, 0.5))
    send(live.widget.ax, "motion_notify", (2.0, 0.5), is_held=False)
    assert live.w == 0.5 and live.figure.canvas.mouse_grabber is None
    send(live.widget.ax, "button_press", (2.0, 0.5))
    assert live.w == 2


def test_a_click_chooses_the_line_though_nobody_keeps_the_figure():
    tg.plot.click(x, y, (-2, 3), (-4, 4))
    gc.collect()
    left, right = plt.gcf().axes
    send(right, "button_press", (2, -1))
    assert_line(left, 2, -1)
    assert_allclose(right.lines[0].get_xydata(), [[2, -1]])
    assert right.get_title().startswith("J = 0.8333")


def test_other_clicks_choose_nothing():
    live = tg.plot.click(x, y, w=1, b=0, ax=plt.subplots(1, 2)[1])
    send(live.axes[0], "button_press", (2, 2))
    send(live.axes[1], "button_press", (0.5, 0.5), button=3)
    NavigationToolbar2(live.figure.canvas).zoom()
    send(live.axes[1], "button_press", (0.5, 0.5))
    assert (live.w, live.b, live.cost) == (1, 0, 0)


def test_the_cost_counts_rows_that_are_not_drawn():
    many, noise = np.random.default_rng(0).normal(size=(2, 30_000))
    live = tg.plot.slider(many, 3 * many + noise, w=-2, b=1)
    assert len(live.axes[0].collections[0].get_segments()) == 2000
    assert_allclose(live.cost, np.mean((1 - 5 * many - noise) ** 2) / 2)
    assert live.widget.valmin < -2 and live.widget.valmax > 3


@pytest.mark.parametrize("figure", [tg.plot.slider, tg.plot.click])
@pytest.mark.parametrize("data", [([2], [3]), ([0, 0], [1, 2]), ([1, 2], [0, 0])])
def test_data_without_spread_still_gets_a_frame(figure, data):
    live = figure(*data)
    assert_allclose(live.cost, np.mean((live.w * np.array(data[0]) + live.b - data[1]) ** 2) / 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.plot.slider(np.eye(3), y), "one column"),
        (lambda: tg.plot.slider(x, y, (0, 1), w=2), "outside the range"),
        (lambda: tg.plot.slider(x, y, b=np.nan), "b must be one finite number"),
        (lambda: tg.plot.click(x, y, b_range=3), "b_range"),
        (lambda: tg.plot.click(x, y, ax=plt.Figure().gca()), "2 panels"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()


@pytest.mark.parametrize("figure", [tg.plot.slider, tg.plot.click])
def test_it_fits_a_notebook_in_a_small_window_at_150_percent_zoom(figure):
    assert figure(x, y).figure.bbox.width <= 550
