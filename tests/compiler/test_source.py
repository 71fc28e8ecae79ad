"""The text of `Program.source`."""

import ast
import textwrap

import numpy as np
import pytest
from compiler.checks import assert_agree, assert_all_agree, pasted
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_edu as tg


def test_half_mse_is_what_a_person_would_write():
    def cost(w, b, X, y):
        return ((X @ w + b - y) ** 2).mean() / 2

    examples = np.ones(3), 0.0, np.ones((20, 3)), np.ones(20)
    assert tg.compile(tg.value_and_grad(cost, (0, 1)), *examples).source == textwrap.dedent("""\
        import numpy as np


        def cost(w, b, X, y):
            # forward
            v1 = X.dot(w) + b - y
            value = v1.dot(v1) / 40
            # backward
            grad_b = np.sum(v1) / 20
            grad_w = v1.dot(X) / 20
            return (value, (grad_w, grad_b))
        """)


def test_dict_keys_name_the_variables():
    source = tg.compile(tg.grad(lambda p: np.sin(p["θ"])), {"θ": 1.0}).source
    assert "grad_θ = np.cos(θ)" in source


def test_arguments_may_have_the_names_that_the_source_would_use():
    def v1(np, len, v1, g1, value, C1, grad_np, __run):
        shared = tg.sin(np * len["np"] + v1 * constant)
        return (shared * shared + g1 + value * C1 + grad_np * __run).sum()

    constant = np.arange(2.0)
    at = lambda x: (x, {"np": x + 1}, *(x + np.arange(6.0)))
    assert_all_agree(tg.value_and_grad(v1), at(1.0), at(0.3))


HOSTILE = [
    "x\nimport os",
    "a']; print(1) #",
    'a"b',
    "{0}",
    "<b>",
    "",
    "lambda",
    "None",
    "np",
    "1st",
]
HOSTILE += ["__debug__", "len", "ϑ", "θ", "\\", "\0", "\ud800"]
names = st.sampled_from(HOSTILE) | st.text(max_size=5)


@given(st.lists(names, min_size=3, max_size=5, unique=True))
@example(HOSTILE)
def test_names_and_keys_stay_text(keys):
    own = tg.primitive(lambda x: np.asarray(x) + 1, lambda g, out, x: g, name=keys[0])

    def f(p):
        return sum(np.sin(number * p[key]) for number, key in enumerate(keys))

    f.__name__ = keys[1].encode(errors="replace").decode()
    at = lambda x: [{key: x + number for number, key in enumerate(keys)}]
    assert_all_agree(tg.grad(f), at(0.0), at(0.5))
    program = tg.compile(own, 1.0)
    assert program(2.0) == 3
    assert [type(x) for x in ast.parse(program.source).body] == [ast.Import, ast.FunctionDef]


def test_keys_that_are_not_strings():
    f = lambda p: {(1, "a"): p[0] * p[None], np.str_("k"): p[-1.5]}
    assert_all_agree(
        f, [{0: 1.0, None: 1.0, -1.5: 1.0}], [{0: 2.0, None: 3.0, -1.5: np.float64(4)}]
    )


def test_a_key_cannot_bring_its_own_source():
    class Key(str):
        def __repr__(self):
            return "print('ran')"

    with pytest.raises(tg.TraceError, match="key of type Key cannot be compiled: use strings"):
        tg.compile(lambda p: p["a"], {Key("a"): 1.0})


kinds = st.sampled_from([np.float64, np.float32, np.int64, np.uint8, bool])


@given(hnp.arrays(kinds, hnp.array_shapes(min_dims=0, min_side=0, max_side=12)))
def test_constants_are_written_out_exactly(constant):
    with np.printoptions(precision=2, threshold=3):
        found = pasted(tg.compile(lambda: constant))()
    np.testing.assert_array_equal(found, constant, strict=True)


operations = st.sampled_from(["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} ** {}", "-{}"])
operations |= st.sampled_from(["{} ** 2", "1.0 * ({} < {})", "1.0 * (({} < a) == ({} > b))"])
expressions = st.recursive(
    st.sampled_from(["a", "b", "a", "b", "np.float64(-2)", "np.float64(1.5)"]),
    lambda inner: st.builds(
        lambda form, *parts: f"({form.format(*parts)})", operations, inner, inner
    ),
    max_leaves=8,
)


@given(expressions)
@example(
    "((-a) ** (a * 2)) + ((a ** b) ** a) - (a - (b - a)) / (a / b) + np.float64(-2) ** (a * 2)"
)
def test_brackets_keep_the_order_of_operations(expression):
    f = eval(f"lambda a, b: {expression}")
    with np.errstate(all="ignore"):
        assert_all_agree(f, np.ones(2), np.array([1.5, 0.7]))


def test_pasted_source_takes_pythons_own_numbers():
    def f(x, y):
        either = (x > 0) + (y > 0)
        return np.where(~(x > 0), x, y) * either + np.stack([x, y]).sum()

    assert_agree(pasted(tg.compile(f, 0.0, 0.0))(1.0, 2.0), np.float64(5))
