"""The explanation must show the engine's own numbers, in a table that a student can follow."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from graphs import graphs
from hypothesis import assume, given
from hypothesis import strategies as st
from op_cases import CASES

import tinygrad_edu as tg

FIRST_EXAMPLE = """\
Forward: the values
  w                  =  0.5
  x                  =  [3 5 3.25 1.5]
  y                  =  [1.5 2.25 1.625 0.75]
  v1    =  w*x       =  [1.5 2.5 1.625 0.75]
  v2    =  v1 - y    =  [0 0.25 0 0]
  v3    =  v2**2     =  [0 0.0625 0 0]
  v4    =  mean(v3)  =  0.015625
  cost  =  v4/2      =  0.0078125

Backward: the chain rule, from cost to the parameters
  step        incoming gradient          ×  local rule               =  contribution
  cost -> v4  1                          ×  1/2                      =  0.5
  v4 -> v3    0.5                        ×  1/4                      =  [0.125 0.125 0.125 0.125]
  v3 -> v2    [0.125 0.125 0.125 0.125]  ×  2*v2 = [0 0.5 0 0]       =  [0 0.0625 0 0]
  v2 -> v1    [0 0.0625 0 0]             ×  1                        =  [0 0.0625 0 0]
  v1 -> w     [0 0.0625 0 0]             ×  x = [3 5 3.25 1.5]       =  [0 0.3125 0 0]
              w was broadcast to shape (4,), so sum over its copies  =  0.3125

Result: the gradients
  dcost/dw  =  0.3125"""


def parameter(value, name):
    return tg.Tensor(value, requires_grad=True, name=name)


def rows(explanation):
    """The cells of each row of the HTML."""
    page = ElementTree.fromstring(explanation._repr_html_())
    return [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]


def test_the_half_mse_cost_step_by_step():
    x, y = np.array([3, 5, 3.25, 1.5]), np.array([1.5, 2.25, 1.625, 0.75])
    w = tg.Tensor(0.5, requires_grad=True, name="w")
    cost = ((w * x - y) ** 2).mean() / 2
    explanation = tg.explain(cost)
    assert str(explanation) == repr(explanation) == FIRST_EXAMPLE
    with_signs = FIRST_EXAMPLE.replace("->", "→").replace("dcost/dw", "∂cost/∂w")
    table = [line.split() for line in with_signs.splitlines() if line.startswith(" ")]
    assert [" ".join(row).split() for row in rows(explanation)] == table


@pytest.mark.parametrize("show", [tg.explain, tg.draw])
def test_gradients_are_left_alone(show):
    w = parameter(3.0, "w")
    inner = w * w
    loss = inner + w
    show(loss)
    assert w.grad is None and inner.grad is None
    loss.backward()
    show(loss * 10)
    assert (w.grad, inner.grad) == (7, 1)


def test_branches_add_up():
    w = parameter(3.0, "w")
    assert ["", "add the 3 branches of w: 1 + 3 + 3", "=", "7"] in rows(tg.explain(w * w + w))


def test_a_rule_that_is_not_a_product_is_shown_in_terms_of_g():
    X, w = np.array([[1.0, 2.0], [3.0, 4.0]]), parameter([1.0, 1.0], "w")
    found = rows(tg.explain(X @ w, gradient=[1.0, 10.0]))
    assert ["loss → w", "g = [1 10]", "in", "X.T @ g", "=", "[31 42]"] in found


def test_a_primitive_is_explained_by_its_own_rule():
    cbrt = tg.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))
    root = cbrt(parameter(8.0, "w"))
    step = ["root → w", "1", "×", "1/(3*root**2) = 0.0833333", "=", "0.0833333"]
    assert step in rows(tg.explain(root))


def test_a_rule_that_cannot_be_traced_still_shows_its_numbers():
    ramp = tg.primitive(lambda x: abs(x), lambda g, out, x: g if x > 0 else -g, name="ramp")
    found = rows(tg.explain(ramp(parameter(-2.0, "w"))))
    assert ["loss → w", "1", "×", "the rule of ramp = -1", "=", "-1"] in found


def test_a_rule_that_is_not_linear_in_g_is_never_shown_as_a_product():
    capped = tg.primitive(lambda x: x, lambda g, out, x: np.minimum(g, 2))
    found = rows(tg.explain(5 * capped(parameter(1.0, "w"))))
    assert ["v1 → w", "g = 5", "in", "minimum(g, 2)", "=", "2"] in found


def test_dropped_elements_get_zero_and_the_table_says_why():
    w = parameter([-1.0, 4.0], "w")
    with np.errstate(invalid="ignore"):
        found = rows(tg.explain(np.sqrt(w)[1]))
    step = found.index(["v1 → w", "[0 1]", "×", "1/(2*v1) = [nan 0.25]", "=", "[0 0.25]"])
    assert "dropped elements get 0" in found[step + 1][1]


def test_the_step_where_a_gradient_breaks_is_marked():
    with pytest.warns(tg.GradientWarning, match="began at sqrt"):
        found = rows(tg.explain(np.sqrt(parameter(0.0, "w") * 2)))
    marked = [i for i, row in enumerate(found) if "turns NaN or infinite here" in row[1]]
    assert [found[i - 1][0] for i in marked] == ["loss → v1"]


def test_values_are_those_that_were_used():
    w, x = parameter(2.0, "w"), np.array([1.0, 3.0])
    loss = (w * w * x).sum()
    w -= 1
    x[:] = 0
    found = rows(tg.explain(loss))
    assert found[:2] == [["w", "=", "2"], ["x", "=", "[1 3]"]]
    assert found[-1] == ["∂loss/∂w", "=", "16"]


def test_different_values_never_share_a_name():
    found = rows(tg.explain(np.exp(parameter(1.0, "v1") * parameter(2.0, "v1"))))
    assert [row[0] for row in found[:4]] == ["v1", "v1_1", "v2", "loss"]


def test_a_parameter_by_itself_has_gradient_one():
    assert rows(tg.explain(parameter(2.0, "w")))[-1] == ["∂w/∂w", "=", "1"]


@given(st.sampled_from(list(CASES.values())).flatmap(lambda cases: cases))
def test_the_rules_of_our_own_ops_can_be_printed(case):
    f, args = case
    result = f(*[parameter(a, None) for a in args])
    assume(result.requires_grad)
    text = str(tg.explain(result.sum()))
    assert "->" in text and "the rule of" not in text


@given(graphs(), st.sampled_from(["plain", "stable"]))
def test_the_result_is_what_backward_finds(case, spelling):
    f, args, _ = case
    parameters = [parameter(value, name) for value, name in zip(args, "xyz")]
    loss = (f if spelling == "plain" else tg.stable(f))(*parameters)
    printed = {row[0]: row[-1] for row in rows(tg.explain(loss))}
    loss.backward()
    for p in parameters:
        numbers = re.findall(r"-?\d[\d.e+-]*", printed[f"∂loss/∂{p.name}"].split(",")[-1])
        numbers = [float(number) for number in numbers]
        found = numbers if p.size <= 9 else [numbers[0], numbers[-1]]
        expected = p.grad.ravel() if p.size <= 9 else [p.grad.min(), p.grad.max()]
        np.testing.assert_allclose(found, expected, rtol=5e-4)  # four digits are printed


def test_large_arrays_are_summarised_and_lines_stay_short():
    X, W = np.linspace(-1, 1, 200_000).reshape(-1, 20), parameter(np.ones((20, 3)), "W")
    text = str(tg.explain(tg.losses.cross_entropy(np.tanh(X @ W), np.zeros(10_000, int))))
    assert "[10000×20 values, -1 to 1]" in text
    assert max(map(len, text.splitlines())) <= 100 and len(text.splitlines()) < 40


def test_a_graph_of_100_000_ops_shows_its_two_ends():
    w = total = parameter(1.0, "w")
    for _ in range(100_000):
        total = total + w
    found = rows(tg.explain(total))
    assert len(found) < 80 and found.count(["... 99,980 more steps"]) == 2
    assert ["", "add the 100,001 branches of w: 1 + 1 + 1 + 1 + ...", "=", "100001"] in found


def test_many_parameters_are_counted():
    found = rows(tg.explain(sum(parameter(1.0, None) for _ in range(500))))
    assert found[-1] == ["... 460 more parameters"]


def test_columns_line_up_under_wide_characters():
    lines = str(tg.explain(parameter(1.0, "身長") * parameter(2.0, "abcd"))).splitlines()
    assert lines[1].replace("身長", "abcd").replace("1", "2") == lines[2]


@pytest.mark.parametrize("show", [tg.explain, tg.draw])
def test_bad_input_gets_the_cure(show):
    with pytest.raises(TypeError, match="got a function.*tg.formula"):
        show(lambda w: w**2)
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        show(tg.Tensor(1.0) * 2)
    with pytest.raises(ValueError, match=r"\.mean\(\) or \.sum\(\)"):
        show(parameter([1.0, 2.0], "w") * 2)


def test_text_needs_only_numpy():
    script = (
        "import sys, tinygrad_edu as tg\n"
        "loss = tg.Tensor(1.0, requires_grad=True) ** 2\n"
        "str(tg.explain(loss)), tg.draw(loss).dot, tg.formula(tg.exp, 1.0).latex\n"
        "sys.exit(bool({'graphviz', 'matplotlib', 'IPython'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


HEIGHTS = np.array([1.5, 1.8])


def test_unnamed_values_take_the_names_of_local_and_global_variables():
    slope = tg.Tensor(2.0, requires_grad=True)
    found = rows(tg.explain((slope * HEIGHTS + np.ones(2)).sum()))
    assert [row[2] for row in found[3:5]] == ["slope*HEIGHTS", "v1 + c1"]


def test_a_local_rule_that_is_one_number_is_shown_as_one():
    found = rows(tg.explain((parameter(2.0, "a") * parameter([1.0, 3.0], "w")).sum()))
    assert ["v1 → w", "[1 1]", "×", "a = 2", "=", "[2 2]"] in found


def test_a_mask_in_the_graph_of_a_gradient_shows_in_its_rule():
    w = parameter([1.0, -2.0], "w")
    slope = tg.grad(lambda a: tg.relu(a * w).sum())(2.0)
    masked = [row for row in rows(tg.explain(slope)) if row[1:2] == ["[1 1]"]]
    assert re.fullmatch(r"where\(c\d, 1, 0\) = \[1 0\]", masked[0][3])


def test_a_small_matrix_is_laid_out_in_rows():
    X, W = np.arange(12.0).reshape(4, 3), parameter(np.ones((3, 2)), "W")
    explanation = tg.explain((X @ W).sum())
    assert ["X", "=", "[[0  1  2]\n [3  4  5]\n [6  7  8]\n [9 10 11]]"] in rows(explanation)
    assert str(explanation).splitlines()[-3:] == [
        "  dloss/dW  =  [[18 18]",
        "                [22 22]",
        "                [26 26]]",
    ]


def test_everything_prints_where_the_encoding_is_that_of_a_windows_pipe():
    script = (
        "import numpy as np, tinygrad_edu as tg\n"
        "w = tg.Tensor(np.ones((30, 2)), requires_grad=True, name='\\u03b8')\n"
        "print(tg.explain(w.sum()), tg.draw(w.sum()), tg.formula(np.sin, w))\n"
        "str(tg.explain(tg.Tensor(1.0, requires_grad=True) ** 2)).encode('cp1252')"
    )
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert "dloss/d\\u03b8  =  [30×2 values, all 1]" in printed.decode("cp1252")
