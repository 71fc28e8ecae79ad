"""Figures take their sizes and colours from matplotlib's style."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import tinygrad_edu as tg

X, y = np.array([[0, 0], [0, 1], [2, 0], [3, 1]]), [0, 0, 1, 1]
STYLE = {
    "font.size": 16,
    "figure.figsize": (12, 9),
    "text.color": "#ffffee",
    "axes.prop_cycle": plt.cycler(color=["#112233", "#445566"]),
}


@pytest.mark.parametrize(
    "draw",
    [
        lambda: tg.plot.fit(abs, X[:, 0], y),
        lambda: tg.plot.cost(abs, (0, 1), at=0.5),
        lambda: tg.plot.descent({"a": [2, 1], "b": [3, 1]}, loss=lambda w: w**2),
        lambda: tg.plot.descent(X),
        lambda: tg.plot.learning_curves({"a": [2, 1], "b": [3, 1], "c": [1, 0]}),
        lambda: tg.plot.regularization_path(tg.models.LinearRegression(), X, y, strengths=[1, 2]),
        lambda: tg.plot.decision_regions(lambda X: X[:, 0] > 1, X, y),
        lambda: tg.plot.confusion_matrix(range(10), range(10)),
        lambda: tg.plot.click(X[:, 0], y),
    ],
)
def test_no_text_is_small_and_no_line_has_a_colour_of_ours(draw):
    with plt.rc_context(STYLE):
        draw()
        figure = plt.gcf()
        colours = {to_hex(line.get_color()) for ax in figure.axes for line in ax.lines}
        assert colours <= {"#ffffee", "#112233", "#445566"}
        assert min(each.get_size() for each in figure.findobj(Text) if each.get_text()) >= 16
        assert 10 < figure.get_figwidth() <= 18
