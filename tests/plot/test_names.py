"""Users' names stay text, and matplotlib stays optional."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression

NAMES = ["<b>", 'a"b', "$x_1$", "_hidden", "θ₁", r"$\oops{$", r"a\$b", "_child0"]
count = len(NAMES)


def written():
    """Each piece of text in the figure, as an SVG reader sees it. A formula would come in bits."""
    with plt.rc_context({"svg.fonttype": "none"}):
        plt.savefig(file := io.BytesIO(), format="svg")
    texts = ElementTree.fromstring(file.getvalue()).findall(".//{*}text")
    return {each.text for each in texts}


def run(start=1.0, loss=lambda t: t**2):
    return tg.minimize(loss, start, optimizer=tg.optim.SGD(lr=0.25), max_steps=1)


def animation():
    tg.plot.animate(dict.fromkeys(NAMES, run()), ax=plt.subplots(count)[1])
    plt.gcf().canvas.draw()  # which shows the first frame


def regions():
    X = np.c_[np.arange(7), np.arange(7) ** 2]
    tg.plot.decision_regions(
        SoftmaxRegression().fit(X, NAMES[1:]), X, pd.Series(NAMES[1:], name=NAMES[0])
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda: tg.plot.descent(dict.fromkeys(NAMES, run()), ax=plt.subplots(count)[1]),
        animation,
        lambda: tg.plot.learning_curves(dict.fromkeys(NAMES, run())),
        lambda: tg.plot.confusion_matrix(NAMES, NAMES),
        lambda: tg.plot.weight_images(SoftmaxRegression().fit(np.eye(count), NAMES), (2, 4)),
        lambda: tg.plot.regularization_path(
            LinearRegression(), dict(zip(NAMES, np.eye(count))), range(count), strengths=[1, 2]
        ),
        regions,
    ],
)
def test_labels_of_runs_classes_and_weights(draw):
    draw()
    assert set(NAMES) <= written()


def plane(x, y, ax):
    X = pd.concat([x, y], axis=1)
    tg.plot.decision_regions(LogisticRegression().fit(X, [0, 1]), X, [0, 1], ax=ax[0])


def parameters(x, y, ax):
    result = run({x.name: 1.0, y.name: 2.0}, lambda p: p[x.name] * p[y.name])
    tg.plot.descent(result, ax=ax[0])


@pytest.mark.parametrize(
    "draw",
    [
        lambda x, y, ax: tg.plot.fit(abs, x, y, ax=ax[0]),
        lambda x, y, ax: tg.plot.slider(x, y, ax=ax),
        lambda x, y, ax: tg.plot.click(x, y, ax=ax),
        plane,
        parameters,
    ],
)
def test_labels_of_axes(draw):
    for first, second, ax in zip(NAMES[:6:2], NAMES[1::2], plt.subplots(3, 2)[1]):
        draw(pd.Series([1, 2], name=first), pd.Series([1, 3], name=second), ax)
    assert set(NAMES[:6]) <= written()


def test_a_long_name_keeps_both_its_ends():
    label = tg.plot.fit(abs, pd.Series([1], name=f"start{'-' * 5000}end"), [1]).get_xlabel()
    assert len(label) == 48 and label.startswith("start") and label.endswith("end")


def test_matplotlib_is_imported_only_to_draw():
    program = """
import sys, tinygrad_edu as tg
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
tg.plot.cost(abs, (0, 1))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'this needs matplotlib: run pip install ".[plot]"' in ended.stderr
