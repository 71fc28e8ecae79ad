"""Numba computes what eager code and NumPy compute, op by op.

A compile takes about a second. So most tests compile many expressions as one graph, once, and let
Hypothesis draw the numbers.
"""

import functools

import numpy as np
import pytest
from edge_cases import EDGE_CASES
from graphs import graphs
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from op_cases import CASES

import tinygrad_edu as tg
from tinygrad_edu.trees import flatten

pytest.importorskip("numba")

SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]


def on_numba(f, *args):
    program = tg.compile(f, *args, backend="numba")
    assert program.backend.startswith("numba")
    return program


def assert_same(found, expected, ulps=1000, absolute=True):
    """Equal structures, types, NaNs and infinities, and numbers that differ only by rounding."""
    names = list(expected) if isinstance(expected, dict) else None
    for number, (a, b) in enumerate(zip(flatten(found)[0], flatten(expected)[0], strict=True)):
        b = np.asarray(b)
        limit = ulps * np.finfo(b.dtype).eps if b.dtype.kind == "f" else 0
        floor = limit if absolute or not limit else 2 * np.finfo(b.dtype).smallest_subnormal
        name = names[number] if names else ""
        np.testing.assert_allclose(a, b, limit, floor, err_msg=name, strict=True)


def expressions(texts):
    """One function of `a` and `b` that gives the value of every text."""
    return lambda a, b: {text: eval(text, {"np": np, "tg": tg, "a": a, "b": b}) for text in texts}


@functools.cache
def compiled(texts, shape, dtype):
    return on_numba(expressions(texts), np.ones(shape, dtype), np.ones(shape, dtype))


def check(texts, a, b, **tolerance):
    with np.errstate(all="ignore"):
        expected = expressions(texts)(a, b)
        assert_same(compiled(texts, a.shape, a.dtype)(a, b), expected, **tolerance)


def pairs(dtype, shape, elements=None):
    return st.tuples(*[hnp.arrays(dtype, shape, elements=elements, fill=st.nothing())] * 2)


ELEMENTWISE = (
    *[f"a {sign} b" for sign in "+ - * / < <= > >= == !=".split()],
    *[f"np.{name}(a)" for name in "negative square sqrt abs sign exp expm1 tanh arctan".split()],
    *[f"np.{name}(a)" for name in "log log1p log2 log10 sin cos tan sinh cosh round".split()],
    *[f"np.{name}(a)" for name in "isfinite isnan isinf floor ceil trunc signbit".split()],
    *[f"np.{name}(a, b)" for name in "maximum minimum power logical_and logical_xor".split()],
    *("np.where(a, b, 0.1)", "np.round(a, 2)", "a * 0.1 + 1", "a ** 3", "a ** -1", "2 ** a"),
    *("a - a", "(a + b) - b", "a * 0", "a.astype(bool)", "(a > 0) + (b > 0)", "~(a > 0) * b"),
)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@given(data=st.data())
def test_elementwise_ops_on_any_floats(dtype, data):
    floats = st.sampled_from(SPECIAL) | hnp.from_dtype(np.dtype(dtype))
    check(ELEMENTWISE, *data.draw(pairs(dtype, 37, floats)), ulps=8, absolute=False)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_elementwise_ops_on_every_pair_of_special_numbers(dtype):
    a, b = (np.resize(x, 74).astype(dtype).reshape(2, 37) for x in np.meshgrid(SPECIAL, SPECIAL))
    for half in range(2):
        check(ELEMENTWISE, a[half], b[half], ulps=8, absolute=False)


def test_our_exp_log_and_tanh_are_right_to_the_last_digits():
    rng, count = np.random.default_rng(0), 50_000
    signs = rng.choice([-1, 1], count)
    any_size = signs * np.ldexp(rng.uniform(0.5, 1, count), rng.integers(-1074, 1024, count))
    ranges = [(-750, 715), (-20, 20), (-1, 2), (0.999, 1.001)]
    x = np.concatenate([any_size, *[rng.uniform(*ends, count) for ends in ranges]])
    check(("np.exp(a)", "np.log(a)", "np.log1p(a)", "np.tanh(a)"), x, x, ulps=3, absolute=False)


WHOLE_NUMBERS = (
    *[f"a {sign} b" for sign in "+ * / & | < ==".split()],
    *("~a", "np.abs(a)", "np.maximum(a, b)", "a + 1", "a * 0.5", "np.where(a, a, b)", "a.sum(0)"),
    *("a.max(1)", "a.min()", "np.cumsum(a, 1)", "a @ b.T", "np.any(a, 0)", "np.argmax(a)"),
    *("a.astype(np.float32)", "(a + b) / 3", "np.concatenate([a, b / 2])"),
)


@pytest.mark.parametrize("dtype", [np.int8, bool])
@given(data=st.data())
def test_integers_wrap_and_booleans_add_as_in_numpy(dtype, data):
    check(WHOLE_NUMBERS, *data.draw(pairs(dtype, (2, 3))), ulps=2)


REDUCTIONS = (
    *("a.sum()", "a.sum((0, 2))", "a.sum(1, keepdims=True)", "a.T.sum(0)", "a.max()", "a.max(0)"),
    *("a.min(-1)", "np.argmax(a, 1)", "np.argmin(a)", "np.argmin(a.T, 0)", "np.any(a, 2)"),
    *("np.cumsum(a, 1)", "tg.logsumexp(a, 1)", "a @ b[0].T", "a[0, 0] @ b[1, 1]", "a[0].T @ b[0]"),
    *("a[0] @ b[0].T", "a[0, :, :1] @ b[0, :1]"),
)


@given(data=st.data())
def test_reductions_with_ties_nan_and_infinity(data):
    numbers = st.integers(-3, 3).map(float)
    a, b = data.draw(pairs(np.float32, (2, 3, 4), numbers))
    a.flat[data.draw(st.lists(st.integers(0, 23), max_size=4))] = data.draw(
        st.sampled_from(SPECIAL)
    )
    a.flat[data.draw(st.integers(0, 23))] = data.draw(st.sampled_from(SPECIAL))
    check(REDUCTIONS, a, b, ulps=8)


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full(300_000, 0.1, np.float32)
    check(("np.sin(a[::-1]).sum()",), x, x, ulps=8)


KEYS = (
    *("1", "-1, ::-2", "..., None, 1:3", "[1, 0, 1]", ":, [[0], [2]], [1, -1]", "[0, 1], :, 2"),
    *("1, None, [0, 2]", ":, [2, 2], ..., [0, 0]", "np.array([True, False])", "0, 1, -2"),
    *(":, np.eye(3, 4, dtype=bool)", "..., np.argmax(b[0], 1)"),
)


def test_indexing_and_its_gradient():
    a, b = np.random.default_rng(0).normal(size=(2, 2, 3, 4))
    views = ("a.T.reshape(6, 4)", "(a + b).reshape(-1)[3:9]", "np.broadcast_to(a[0] * 2, a.shape)")
    check((*[f"a[{key}]" for key in KEYS], *views), a, b, ulps=0)
    parts = expressions([f"a[{key}]" for key in KEYS])
    gradient = tg.grad(lambda a, b: sum(np.sum(x**2) for x in parts(a, b).values()))
    assert_same(on_numba(gradient, a, b)(a, b), gradient(a, b))


@pytest.mark.parametrize(
    ("dtype", "vector_bytes", "registers"), [(np.float64, 32, 12), (np.float32, 64, 24)]
)
def test_products_of_every_layout_with_ragged_edges(dtype, vector_bytes, registers, monkeypatch):
    monkeypatch.setattr("tinygrad_edu.compiler.fused.products.VECTOR_BYTES", vector_bytes)
    monkeypatch.setattr("tinygrad_edu.compiler.fused.products.SUM_REGISTERS", registers)
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 43, 71)).astype(dtype)
    products = ("a @ b[0]", "b[:, 0] @ a", "a @ b[:7].T", "a.T @ b[:, :7]", "a @ b.T", "a.T @ b")
    products += ("a[::-2, ::3] @ b[:24, :3]", "a[:3, :2] @ b[:2, :1]", "a[:2] @ (b + 1).T")
    check(products, a, b, ulps=0)
    a[5, -1], b[2, 0] = np.inf, np.nan  # neither may leak into its neighbours in a register
    check(products, a, b, ulps=0)


def with_gradient(f):
    return lambda *args: (f(*args), tg.grad(lambda xs: np.sum(np.sin(f(*xs))))(list(args)))


@given(st.sampled_from([name for name in CASES if "mask" not in name]).flatmap(CASES.get))
def test_drawn_ops_and_their_gradients(case):
    f, args = with_gradient(case[0]), case[1]
    program = tg.compile(f, *args, backend="numba")
    is_empty = any(not x.size for x in program._graph.nodes)
    assert program.backend == ("numpy" if is_empty else "numba")
    assert_same(program(*args), f(*args))


@given(graphs(max_steps=5), st.sampled_from([np.float64, np.float32]))
def test_drawn_graphs_at_other_inputs(drawn, dtype):
    f = tg.value_and_grad(lambda xs: drawn[0](*xs))
    args, other_args = ([x.astype(dtype) for x in xs] for xs in drawn[1:])
    found = on_numba(f, args)(other_args)
    assert_same(found, f(other_args))
    assert_same(found, tg.compile(f, args)(other_args))


@pytest.mark.parametrize("kind", ["pow-at-zero", "masked-branch", "log-domain", "ties-and-kinks"])
def test_edge_cases(kind):
    def is_whole(case):
        try:
            program = tg.compile(tg.value_and_grad(case.f), case.x)
        except tg.TraceError:
            return False
        return all(x.size for x in [case.x, *program._graph.nodes])

    cases = [case for case in EDGE_CASES.values() if case.kind == kind and is_whole(case)]
    f = lambda xs: [tg.value_and_grad(tg.stable(case.f))(x) for case, x in zip(cases, xs)]
    points = [case.x for case in cases]
    for case, (value, gradient) in zip(cases, on_numba(f, points)(points), strict=True):
        np.testing.assert_allclose(value, case.value, 1e-9)
        np.testing.assert_allclose(
            gradient, case.gradient, 1e-9, 1e-15 * (case.gradient == 0).any()
        )


def test_indices_are_checked():
    def f(x, rows, labels):
        return x[rows][:1], tg.losses.cross_entropy(x, labels)

    x, rows, labels = np.eye(3), np.array([-3, 2]), np.array([0.0, 1.0, 2.0])
    program = on_numba(f, x, rows, labels)
    assert_same(program(x, rows, labels), f(x, rows, labels))
    for wrong in (3, -4, 2**62, -(2**63)):
        with pytest.raises(IndexError, match="out of bounds"):
            program(x, np.array([0, wrong]), labels)  # even though that row is then dropped
    for wrong in (3, -1, 0.5, np.nan, np.inf, 1e300):
        with pytest.raises(ValueError, match="class numbers must"):
            program(x, rows, np.array([0, 1, wrong], float))


def chain(x, steps):
    for _ in range(steps):
        x = x - x.mean()
    return x


REFUSED = {
    "a user's own op": (tg.primitive(np.sort, lambda g, out, x: g), np.ones(3)),
    "a ufunc without a formula": (lambda x: x // 2, np.ones(3, int)),
    "an empty array": (lambda x: x[:0].sum(), np.ones(3)),
    "half precision": (lambda x: np.exp(x), np.ones(3, np.uint8)),
    "a product for BLAS": (lambda x: x @ x, np.ones((200, 200))),
    "too many loops": (functools.partial(chain, steps=100), np.arange(3.0)),
    "too many ops": (functools.partial(chain, steps=1000), np.arange(3.0)),
}


@pytest.mark.parametrize(("f", "x"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_lowered_runs_on_numpy(f, x):
    program = tg.compile(f, x, backend="numba")
    assert program.backend == "numpy"
    np.testing.assert_array_equal(program(x), f(x))
