"""The drawing must hold the graph, its values and its gradients, in DOT and in Mermaid alike."""

import base64
import re
import shutil
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import tinygrad_edu as tg

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
NAMES = ["<b>", 'a"b', "$x_1$", "θ₁", r"a\Nb\\", "{0}|}", "two\nlines", "&amp;", "#35;", "`*a*`"]


def half_mse():
    x, y = np.array([3, 5, 3.25, 1.5]), np.array([1.5, 2.25, 1.625, 0.75])
    w = tg.Tensor(0.5, requires_grad=True, name="w")
    cost = ((w * x - y) ** 2).mean() / 2
    return tg.draw(cost)


def mermaid_boxes(drawing):
    """The lines in each box, as Mermaid reads them."""
    labels = re.findall(r'^  n\d+\W+?"([^"\n]*)"\W+:::\w+$', drawing.mermaid, re.MULTILINE)
    decoded = lambda line: re.sub(r"#(\d+);", lambda code: chr(int(code[1])), line)
    return [[decoded(line) for line in label.split("<br>")] for label in labels]


def svg_boxes(drawing):
    """The lines in each box, as Graphviz drew them."""
    groups = ElementTree.fromstring(drawing._repr_svg_()).findall(".//{*}g[@class='node']")
    return [[text.text for text in group.findall("{*}text")] for group in groups]


def arrows(drawing):
    """Each arrow, by the names of its two ends."""
    pairs = re.findall(r"n(\d+) -> n(\d+)", drawing.dot)
    assert pairs == re.findall(r'n(\d+) -->(?:\|"[^"]*"\|)? n(\d+)', drawing.mermaid)
    names = [box[0].split(" = ")[0] for box in mermaid_boxes(drawing)]
    return [f"{names[int(start)]}>{names[int(end)]}" for start, end in pairs]


def test_each_box_has_its_value_and_its_gradient():
    drawing = half_mse()
    boxes = [
        [box[0], *re.split(" (?=gradient)", " ".join(box[1:]))] for box in mermaid_boxes(drawing)
    ]
    assert boxes == [
        ["w", "value 0.5", "gradient 0.3125"],
        ["x", "value [3 5 3.25 1.5]"],
        ["y", "value [1.5 2.25 1.625 0.75]"],
        ["v1 = w*x", "value [1.5 2.5 1.625 0.75]", "gradient [0 0.0625 0 0]"],
        ["v2 = v1 - y", "value [0 0.25 0 0]", "gradient [0 0.0625 0 0]"],
        ["v3 = v2**2", "value [0 0.0625 0 0]", "gradient [0.125 0.125 0.125 0.125]"],
        ["v4 = mean(v3)", "value 0.015625", "gradient 0.5"],
        ["cost = v4/2", "value 0.0078125", "gradient 1"],
    ]
    assert arrows(drawing) == "w>v1 x>v1 v1>v2 y>v2 v2>v3 v3>v4 v4>cost".split()


def test_it_runs_left_to_right_with_a_local_derivative_on_each_arrow():
    a, b = (tg.Tensor(value, requires_grad=True) for value in (2.0, 5.0))
    drawing = tg.draw(a * b + 1)
    assert "rankdir=LR" in drawing.dot and drawing.mermaid.startswith("flowchart LR")
    labels = re.findall(r'-> n\d \[label="(.*)"', drawing.dot)
    assert labels == [r"b\l= 5\l", r"a\l= 2\l", r"1\l"]


def test_a_small_matrix_is_laid_out_in_rows():
    W = tg.Tensor(np.arange(12.0).reshape(4, 3), requires_grad=True)
    dot = tg.draw(W.sum()).dot.replace("\xa0", " ")
    assert r"value\l[[0  1  2]\l [3  4  5]\l [6  7  8]\l [9 10 11]]\l" in dot


@needs_dot
def test_graphviz_draws_the_same_boxes():
    assert sorted(svg_boxes(half_mse())) == sorted(mermaid_boxes(half_mse()))


@needs_dot
def test_a_notebook_gets_a_picture_that_shrinks_to_fit():
    bundle = half_mse()._repr_mimebundle_()
    image = ElementTree.fromstring(bundle["text/html"] + "</img>")
    assert image.get("style") == "max-width:100%"
    assert base64.b64decode(image.get("src").split(",")[1]).decode() == bundle["image/svg+xml"]


def test_a_value_used_twice_has_one_box_and_two_arrows():
    w = tg.Tensor(3.0, requires_grad=True)
    assert arrows(tg.draw(w * w)) == ["w>loss", "w>loss"]


def test_one_box_stands_for_the_middle_of_a_large_graph():
    w = total = tg.Tensor(np.ones(1000), requires_grad=True, name="w")
    for _ in range(200):
        total = total + w
    drawing = tg.draw(total.sum())
    boxes = mermaid_boxes(drawing)
    assert len(boxes) == 22 and boxes[0][-2:] == ["gradient", "[1000 values, all 201]"]
    assert [arrow for arrow in arrows(drawing) if "more" in arrow] == [
        *("w>181 more steps", "v10>181 more steps", "181 more steps>v192")
    ]


@needs_dot
def test_saving(tmp_path):
    half_mse().save(tmp_path / "graph.PNG")
    half_mse().save(str(tmp_path / "graph.svg"))
    assert (tmp_path / "graph.PNG").read_bytes().startswith(b"\x89PNG")
    assert "gradient 0.3125" in (tmp_path / "graph.svg").read_text("utf-8")
    assert len(list(tmp_path.iterdir())) == 2


def test_a_failed_save_gives_the_cure_and_changes_nothing(tmp_path, monkeypatch):
    path = tmp_path / "graph.svg"
    path.write_text("earlier")
    with pytest.raises(ValueError, match=r"\.svg or \.png"):
        half_mse().save(tmp_path / "graph.jpg")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="^[^\n]*dot program[^\n]*install graphviz[^\n]*$"):
        half_mse().save(path)
    monkeypatch.setitem(sys.modules, "graphviz", None)
    with pytest.raises(ImportError, match=r"pip install .*\[plot\]"):
        half_mse().save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "earlier"


@pytest.mark.parametrize("name", NAMES)
def test_names_come_through_every_output_as_text(name):
    written = name.replace("\n", r"\n")
    w = tg.Tensor(1.0, requires_grad=True, name=name)
    explanation, drawing = tg.explain(np.sin(w)), tg.draw(np.sin(w))
    assert tg.formula(np.sin, w).text.replace("((", "(").replace("))", ")") == f"sin({written})"
    assert f"dloss/d{written}  =  0.540302" in str(explanation)
    page = ElementTree.fromstring(explanation._repr_html_())
    assert "".join(page.find(".//td").itertext()) == written
    assert not any(re.search(r"\$.*\$", text) for text in page.itertext())  # or MathJax reads it
    assert [box[0] for box in mermaid_boxes(drawing)] == [written, f"loss = sin({written})"]
    assert not re.search(r"[$*`&\\]|<b>", drawing.mermaid)


@needs_dot
def test_graphviz_draws_names_as_text():
    drawing = tg.draw(sum(tg.Tensor(1.0, requires_grad=True, name=name) for name in NAMES))
    assert {name.replace("\n", r"\n") for name in NAMES} <= {box[0] for box in svg_boxes(drawing)}
