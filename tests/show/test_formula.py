"""A formula must read as a person would write it, and must evaluate to the function's value."""

import re

import numpy as np
import pytest
from graphs import graphs
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from op_cases import CASES

import tinygrad_edu as tg

x, y = np.array([3, 5, 3.25, 1.5]), np.array([1.5, 2.25, 1.625, 0.75])
X, labels = np.arange(12.0).reshape(4, 3) / 10, np.array([0, 1, 1, 0])


def scatter(values, shape, index):
    result = np.zeros(shape)
    np.add.at(result, index, values)
    return result


VOCABULARY = {name: getattr(tg, name) for name in tg.ops.__all__} | vars(np)
VOCABULARY |= {"scatter": scatter, "sech": lambda z: 1 / np.cosh(z)}
VOCABULARY |= {"one_hot": lambda labels, width: np.eye(width)[labels]}


def evaluate(formula, **values):
    *definitions, result = formula.text.split("\n")
    namespace = {**VOCABULARY, **formula.constants, **values}
    with np.errstate(all="ignore"):  # `where` computes the side that it drops
        exec("\n".join(definitions), namespace)
        return eval(result, namespace)


def check(f, args, at=None):
    """The formula that was traced at `args` has the value of `f` at `at`."""
    names, at = "abc"[: len(args)], at or args
    formula = tg.formula(lambda named: f(*named.values()), dict(zip(names, args)))
    if re.search("^# each", formula.text, re.MULTILINE):  # it rests on a fact about the example
        at = args
    found, expected = evaluate(formula, **dict(zip(names, at))), f(*at)
    pairs = (
        zip(found, expected, strict=True) if isinstance(expected, tuple) else [(found, expected)]
    )
    for value, wanted in pairs:
        assert np.shape(value) in (np.shape(wanted), ()), formula
        np.testing.assert_allclose(value, wanted, rtol=1e-9, atol=1e-11, err_msg=formula.text)


def gradient(f, args):
    return tg.grad(f, tuple(range(len(args))))


def render(latex):
    """Typeset with matplotlib, which raises on bad LaTeX. It takes one line at a time."""
    lines = latex.removeprefix(r"\begin{aligned}").removesuffix(r"\end{aligned}").split(r" \\ ")
    for line in lines:
        line = re.sub(r"\\(begin|end)\{bmatrix\}", "", line)
        assert MathTextParser("path").parse("$" + re.sub(r"(?<!\\)&", "", line) + "$").width > 0


@pytest.mark.parametrize(
    "f, slope",
    [
        (lambda x: x**2 + 5 * np.sin(x), "2*x + 5*cos(x)"),
        (lambda x: x**4 - 3 * x**3 + x**2, "4*x**3 - 9*x**2 + 2*x"),
        (lambda x: x * x * x, "3*x**2"),
        (lambda x: np.sin(x**2), "2*x*cos(x**2)"),
        (lambda x: x * np.log(x), "log(x) + 1"),
        (lambda x: x * np.exp(x), "exp(x)*(x + 1)"),
        (lambda x: np.exp(-(x**2) / 2), "-x*exp(-x**2/2)"),
        (lambda x: 1 / (1 + np.exp(-x)), "sigmoid(x)*(1 - sigmoid(x))"),
        (lambda x: (x - 1) ** 2 / 3, "2*(x - 1)/3"),
        (lambda x: 0.1 * x**3, "0.3*x**2"),
        (lambda x: np.where(x > 0, np.sqrt(x), 0), "where(x > 0, 1/(2*sqrt(x)), 0)"),
        (lambda x: x - x, "0"),
        (lambda x: np.sin(2 * np.pi * x), "2*pi*cos(2*pi*x)"),
        (lambda x: np.log2(x), "1/(x*log(2))"),
        (lambda w: ((w * x - y) ** 2).mean() / 2, "mean((w*x - y)*x)"),
        (lambda w: tg.losses.half_mse(w * x, y), "mean((w*x - y)*x)"),
        (lambda w: ((w * x - y) ** 2).sum() / 2, "sum((w*x - y)*x)"),
        (
            lambda w: tg.losses.binary_cross_entropy(w * x, labels),
            "mean((sigmoid(w*x) - labels)*x)",
        ),
    ],
)
def test_derivatives_read_as_in_a_textbook(f, slope):
    formula = tg.formula(tg.grad(f), 0.5)
    assert formula.text == str(formula) == repr(formula) == slope


@pytest.mark.parametrize("rows", [2, 3, 4, 1000])
def test_a_mean_stays_a_mean_even_where_its_count_could_cancel(rows):
    cost = lambda w, x, y: ((w * x - y) ** 2).mean()
    data = 0.5, np.ones(rows), np.ones(rows)
    assert tg.formula(tg.grad(cost), *data).text == "2*mean((w*x - y)*x)"
    assert tg.formula(tg.hessian(cost), *data).text == "2*mean(x**2)"


def test_gradients_of_the_models_are_the_textbook_ones():
    ridge = lambda w: tg.losses.half_mse(X @ w, y) + 0.01 * tg.losses.l2(w)
    assert tg.formula(tg.grad(ridge), np.ones(3)).text == "(X.T @ (X @ w - y))/4 + 0.02*w"
    softmax = lambda W: tg.losses.cross_entropy(X @ W, labels)
    assert (
        tg.formula(tg.grad(softmax), np.ones((3, 2))).text
        == "(X.T @ (softmax(X @ W) - one_hot(labels, 2)))/4"
    )


def test_each_parameter_gets_its_own_formula():
    by_key = lambda p: tg.losses.half_mse(p["w"] * x + p["b"], y)
    assert (
        tg.formula(tg.grad(by_key), {"w": 1.0, "b": 0.0}).text
        == "{'w': mean((w*x + b - y)*x), 'b': mean(w*x + b - y)}"
    )
    by_index = lambda p: p[0] * p[1] ** 2
    assert tg.formula(tg.grad(by_index), np.ones(2)).text == "array([p[1]**2, 2*p[0]*p[1]])"
    check(tg.hessian(by_index), [np.ones(2)], at=[np.array([2.0, 3.0])])


@pytest.mark.parametrize("name", CASES)
@given(data=st.data())
def test_the_formula_of_every_op_and_of_its_gradient_evaluates(name, data):
    f, args = data.draw(CASES[name])
    both = lambda *args: (f(*args), *gradient(lambda *a: np.sin(f(*a)).sum(), args)(*args))
    check(both, args)


@given(graphs())
def test_formulas_of_random_graphs_hold_at_other_inputs(case):
    f, args, other_args = case
    check(f, args, at=other_args)
    check(gradient(f, args), args, at=other_args)


@given(graphs(max_steps=3))
def test_formulas_of_second_derivatives_hold_at_other_inputs(case):
    f, args, other_args = case
    check(tg.grad(lambda *args: (tg.grad(f)(*args) ** 2).sum()), args, at=other_args)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: (a > 0) * 1.0 + (a > 1) * 1.0,
        lambda a: (a > 0) + (a > 1),
        lambda a: np.sum(a - a + 1),
        lambda a: a.astype(int) * a,
        lambda a: a * 1e200 * 1e-250 * 1e200 * 1e-150,
        lambda a: np.minimum(a, np.inf) + a / np.inf,
        lambda a: 1 / (a / 0),
        lambda a: (-2.0) ** np.round(a) - (-a) ** 2 - -(a**-2),
        lambda a: a / (2 * a + 1) / (a / 3),
    ],
)
def test_algebra_keeps_types_shapes_brackets_and_extreme_numbers(f):
    with np.errstate(all="ignore"):
        check(f, [x])


@pytest.mark.parametrize(
    "f, latex",
    [
        (
            tg.grad(lambda x: x**2 + 5 * np.sin(x)),
            r"\frac{\partial f}{\partial x} = 2 \, x + 5 \, \cos\left( x \right)",
        ),
        (
            lambda theta: 1 / (1 + np.exp(-theta)),
            r"f\left( \theta \right) = \frac{1}{1 + \mathrm{e}^{-\theta}}",
        ),
        (
            lambda w1: np.sqrt(abs(w1)) * 2.5e-7,
            r"f\left( w_{1} \right) = 2.5 \times 10^{-7} \, \sqrt{\left| w_{1} \right|}",
        ),
        (lambda x: 3 * 2**x, r"f\left( x \right) = 3 \times {2}^{x}"),
        (
            lambda mu: np.sum(mu * x) / np.sqrt(2 * np.pi),
            r"f\left( \mu \right) = \frac{1}{\sqrt{2 \, \pi}} \, \sum_{i} \mu \, {x}_{i}",
        ),
        (
            tg.hessian(lambda lam: np.mean((lam * x) ** 2)),
            r"\frac{\partial^{2} f}{\partial {\lambda}^{2}} = \frac{2}{n} \, \sum_{i} {{x}_{i}}^{2}"
            r" \qquad \left( n = 4 \right)",
        ),
    ],
)
def test_latex_uses_a_textbooks_symbols(f, latex):
    formula = tg.formula(f, 1.0)
    assert formula.latex == latex
    assert formula._repr_latex_() == rf"$\displaystyle {latex}$"
    render(latex)


@given(graphs(max_steps=3))
def test_the_latex_of_random_graphs_renders(case):
    f, args, _ = case
    render(tg.formula(tg.grad(f), *args).latex)


def test_a_primitive_prints_in_its_own_form():
    cbrt = tg.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))
    assert tg.formula(tg.grad(lambda x: cbrt(x + 1)), 7.0).text == "1/(3*cbrt(x + 1)**2)"
    cube = tg.primitive(lambda x: x**3, lambda g, out, x: 3 * g * x**2, form="{0}³")
    formula = tg.formula(lambda x: 2 * cube(x + 1), 1.0)
    assert formula.text == "2*((x + 1)³)"
    render(formula.latex)
    scale = tg.primitive(lambda x, k: k * x, lambda g, out, x, k: k * g, name="scale")
    assert tg.formula(lambda x: scale(x, 3), 1.0).text == "scale(x, 3)"


def test_a_shared_part_is_written_once():
    def f(a):
        for _ in range(30):  # written out in full, this would have 2**30 terms
            a = np.sin(a) * np.cos(a)
        return a

    assert len(tg.formula(f, 0.5).text) < 2000
    check(f, [0.5], at=[0.7])


@pytest.mark.parametrize(
    "step", [np.sin, lambda a: a + a, lambda a: 3 * a * a, lambda a: a / 3 + 1]
)
def test_a_long_chain_gives_a_formula_of_bounded_length(step):
    def chain(length):
        def f(a):
            for _ in range(length):
                a = step(a)
            return a

        return f

    long = tg.formula(tg.grad(chain(400)), 0.5)
    assert len(long.text) < 10_000 and len(long.text.splitlines()) <= 101


def test_the_middle_of_a_long_formula_is_counted():
    def f(a):
        for _ in range(500):
            a = np.sin(a) * np.cos(a)
        return a

    lines = tg.formula(f, 0.5).text.splitlines()
    assert len(lines) == 22 and re.fullmatch(r"# \.\.\. \d+ more lines", lines[10])


def test_recording_stops_at_a_length_that_nobody_could_read():
    def f(a):
        for _ in range(100_000):
            a = np.sin(a)
        return a

    formula = tg.formula(tg.grad(f), 0.5)
    assert formula.text.startswith("# more than 10,000 steps, mostly sin: tg.compile")
    render(formula.latex)


def test_a_large_constant_is_named_and_never_dumped():
    formula = tg.formula(lambda w: (w * np.arange(1e5)).sum(), 2.0)
    assert formula.text == "# C1 = [100000 values, 0 to 99999]\nsum(w*C1)"
    assert evaluate(formula, w=2.0) == 99_999 * 100_000
    render(formula.latex)


def test_a_long_list_of_results_is_cut_short():
    text = tg.formula(lambda p: [2 * part for part in p], [1.0] * 500).text
    assert text.startswith("[2*p[0], 2*p[1], ") and text.endswith("2*p[29], ...]")


def test_bad_input_gets_the_cure():
    with pytest.raises(TypeError, match="needs a function.*use tg.explain"):
        tg.formula(tg.Tensor(1.0, requires_grad=True) ** 2)
    with pytest.raises(tg.TraceError, match="np.where"):
        tg.formula(lambda x: x if x > 0 else -x, 1.0)


@pytest.mark.parametrize(
    "name, latex",
    [
        ("<b>", "{<}b{>}"),
        ('a"b', r'a\text{"}b'),
        ("$x_1$", r"\$x\_1\$"),
        ("θ₁", "θ₁"),
        (r"\input{a}", r"\backslash input\{a\}"),
        ("two\nlines", r"two\backslash nlines"),
        ("50%&#^~", r"50\%\text{\&}\#{\wedge}{\sim}"),
    ],
)
def test_names_stay_text_in_latex(name, latex):
    formula = tg.formula(np.sqrt, tg.Tensor(1.0, name=name))
    assert formula.latex.endswith(rf" = \sqrt{{\mathrm{{{latex}}}}}")
    render(formula.latex)
