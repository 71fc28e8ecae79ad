"""Calling a Program: what it accepts, what it refuses, and what its results may share."""

import itertools
import math
import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.checks import assert_agree, compiled_and_pasted

import tinygrad_edu as tg
from tinygrad_edu.trees import flatten


@pytest.mark.parametrize("shape", [(), (1,), (4,), (3, 1), (0,)])
def test_other_shapes_are_refused(shape):
    program = tg.compile(lambda rate, heights: rate * heights.mean(), 1.0, np.ones(3))
    with pytest.raises(
        tg.ShapeError, match=r"heights of shape \(3,\), but got .* compile it again"
    ):
        program(1.0, np.ones(shape))
    with pytest.raises(tg.ShapeError, match=r"rate of shape \(\)"):
        program(np.ones(3), np.ones(3))


@pytest.mark.parametrize(
    "given",
    [[1, 2], (1.0, 2.0), np.array([1, 2]), np.float32([1, 2]), tg.Tensor([1.0, 2.0])]
    + [np.array([1, 2], ">f8"), np.array([2.0, 0.0, 1.0])[::-2]],
)
def test_whatever_converts_without_loss_is_accepted(given):
    assert_agree(tg.compile(lambda x: x / 3, np.ones(2))(given), np.array([1, 2]) / 3)


@pytest.mark.parametrize(
    "example, given",
    [(1, 2.5), (np.ones(2, np.float32), np.ones(2)), (True, 2), (np.uint8(1), -1)],
)
def test_dtypes_that_would_lose_something_are_refused(example, given):
    with pytest.raises(TypeError, match="x of dtype .* cannot hold .* compile it again"):
        tg.compile(lambda x: x * 2, example)(given)


@pytest.mark.parametrize("given", ["1.0", None, 1j])
def test_what_is_not_a_real_number_is_refused(given):
    with pytest.raises(TypeError, match="expected real numbers"):
        tg.compile(np.sin, 1.0)(given)


@pytest.mark.parametrize(
    "given",
    [
        {"w": [1.0, 2.0]},
        {"w": [1.0, 2.0], "more": [], "extra": 1.0},
        {"v": [1.0, 2.0], "more": []},
        {"w": [1.0, 2.0, 3.0], "more": []},
        {"w": 1.0, "more": []},
        {"w": [1.0, 2.0], "more": [3.0]},
        [[1.0, 2.0], []],
        1.0,
    ],
)
def test_other_structures_are_refused(given):
    program = tg.compile(lambda p: sum(p["w"] + p["more"]), {"w": [0.0, 0.0], "more": []})
    assert program({"more": (), "w": (1.0, 2.0)}) == 3
    with pytest.raises(tg.TraceError, match="laid out as .* pass the same lists and keys"):
        program(given)


def test_it_is_called_like_the_function():
    def scaled(x, by):
        return x / by

    program = tg.compile(scaled, 1.0, 1.0)
    assert program(by=2.0, x=6.0) == 3
    with pytest.raises(TypeError, match=r"scaled\(\) missing 1 required positional argument: 'by'"):
        program(1.0)


def test_results_keep_their_structure():
    Line = namedtuple("Line", "slope intercept")
    f = lambda p: {"step": [tg.grad(lambda p: p.slope * p.intercept)(p)], "none": ()}
    assert tg.compile(f, Line(0.0, 0.0))(Line(2.0, 3.0))["step"][0].slope == 3


CONSTANT = np.array([1.0, 2.0])
SHARING = {
    "an input": lambda x: (x, +x, x * 1, x + 0, x.astype(float)),
    "views of an input": lambda x: (x[::-1], x[None].T, x.reshape(2, 1), x[None].sum(0)),
    "views with no axes": lambda x: (x[0, ...], x[:1].reshape(()), x[1:].sum(), x[0][...]),
    "a broadcast": lambda x: (np.broadcast_to(x, (2, 2)), np.broadcast_to(x[0], 2)[1:]),
    "constants": lambda x: (CONSTANT, CONSTANT, np.zeros(2), tg.grad(lambda x: x @ CONSTANT)(x)),
    "one result twice": lambda x: (np.sin(x), np.sin(x), np.sin(x)[::-1]),
    "one number twice": lambda x: [np.where(x[0] > 0, x[1], 0)] * 2,
    "rounded whole numbers": lambda x: (x.astype(int), np.round(x.astype(int))),
    "equal gradients": lambda x: tg.grad(lambda a, b: np.sin(a + b).sum(), (0, 1))(x, x),
}


@pytest.mark.parametrize("name", SHARING)
def test_every_result_is_the_callers_own(name):
    x = np.array([3.0, 4.0])
    for function in compiled_and_pasted(SHARING[name], x):
        arrays = [x, CONSTANT, *flatten([function(x), function(x)])[0]]
        arrays = [a for a in arrays if not isinstance(a, np.generic)]  # those cannot be changed
        assert all(a.flags.writeable for a in arrays)
        assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
        assert_agree(function(x), SHARING[name](x))


def test_it_is_a_snapshot():
    weights, w = np.array([1.0, 2.0]), tg.Tensor(3.0, requires_grad=True)
    program = tg.compile(lambda x: w * (x @ weights), np.ones(2))
    weights[:], w.data = 0, 0.0
    assert program(np.ones(2)) == 9


READS = [
    *(lambda x: x if x > 0 else -x, lambda x: max(x, 0.0), lambda x: x.item(), lambda x: x.data),
    *(lambda x: x.numpy(), lambda x: x.tolist(), lambda x: f"{x:.2f}", str, np.isclose),
    lambda x: math.sin(x.detach()),
    lambda x: np.unique(x.detach()),
    lambda x: [1.0, 2.0][x.astype(int)],
    lambda x: np.arange(3.0)[x.astype(int)],
]


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("wrap", [lambda f: f, tg.grad, tg.stable])
def test_reading_a_traced_value_is_refused(read, wrap):
    f = (lambda x: read(x, 1.0)) if read is np.isclose else read
    with pytest.raises(tg.TraceError, match="a traced value was read .* np.where"):
        tg.compile(wrap(f), 1.0)
    assert tg.grad(np.sin)(0.0) == 1  # and the trace has ended


def test_other_things_that_cannot_be_recorded():
    kept = []
    tg.compile(lambda x: kept.append(x) or x, 1.0)
    with pytest.raises(tg.TraceError, match="kept after its trace ended"):
        kept[0] + 1
    with pytest.raises(tg.TraceError, match="from another trace"):
        tg.compile(lambda x: x + kept[0], 1.0)
    with pytest.raises(tg.TraceError, match="returned None"):
        tg.compile(lambda x: None, 1.0)
    with pytest.raises(tg.TraceError, match=r"compile tg.grad\(f\) instead"):
        tg.compile(lambda x: (x * tg.Tensor(1.0, requires_grad=True)).backward(), 1.0)
    with pytest.raises(ValueError, match="backend must be one of"):
        tg.compile(np.sin, 1.0, backend="gpu")


@pytest.mark.parametrize(
    "f, message",
    [
        (lambda X, y: X @ y, r"cannot multiply shapes \(50, 7\) @ \(50,\)"),
        (lambda X, y: 2.0 @ y, r"cannot multiply shapes \(\) @ \(50,\)"),
        (lambda X, y: X[:, :1] - y, "would pair every row with every other row"),
        (lambda X, y: X + y, r"\(50, 7\).*\(50,\)"),
        (lambda X, y: np.concatenate([X, y]), "same number of dimensions"),
    ],
)
def test_mistakes_in_shapes_show_the_real_shapes(f, message):
    with pytest.raises(ValueError, match=message):
        tg.compile(f, np.ones((50, 7)), np.ones(50))


def test_a_program_cannot_be_differentiated_traced_or_pickled():
    program = tg.compile(np.sin, 1.0)
    for use in (tg.grad(program), lambda x: tg.compile(program, x)):
        with pytest.raises(tg.TraceError, match="call the original function"):
            use(1.0)
    with pytest.raises(TypeError, match="save its .source"):
        pickle.dumps(program)
    with tg.no_grad():
        assert program(tg.Tensor(0.0, requires_grad=True)) == 0


def test_threads_compile_side_by_side():
    def slope(power):
        return tg.compile(tg.grad(lambda x: sum(x**power for _ in range(200))), 0.0)(1.0)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(slope, range(3, 11))) == [200 * power for power in range(3, 11)]


@pytest.mark.parametrize("read", [bool, str, float, np.asarray, np.unique, lambda x: x[x > 0]])
def test_a_read_is_refused_even_if_the_function_catches_the_error(read):
    def f(x):
        try:
            read(x)
        except TypeError:
            return 0 * x
        return x

    with pytest.raises(tg.TraceError):
        tg.compile(f, np.ones(1))


def test_an_array_from_our_numpy_runs_as_a_plain_one():
    from tinygrad_edu import numpy as ours

    found = tg.compile(lambda x: x + 1, np.zeros(2))(ours.array([1.0, 2.0]))
    assert type(found) is np.ndarray and found.tolist() == [2, 3]
