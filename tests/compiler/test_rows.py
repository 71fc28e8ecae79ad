"""Which functions split into row blocks, and that each gets the answer it gets eagerly."""

import numpy as np
import pytest
from compiler.checks import assert_agree, dtypes, on_numpy, seeds
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu import losses
from tinygrad_edu.compiler.blocks import blocked
from tinygrad_edu.compiler.cores import one_blas_thread
from tinygrad_edu.compiler.graph import trace
from tinygrad_edu.compiler.rewrites import REWRITES
from tinygrad_edu.compiler.rows import split_rows
from tinygrad_edu.compiler.running import numpy_function
from tinygrad_edu.trees import flatten, tree_map

COLUMNS, CLASSES, HIDDEN = 5, 3, 4


def problem(seed, n, dtype=np.float64, columns=COLUMNS, classes=CLASSES):
    """Parameters for any of the losses below, a table, and the other data on each row."""
    rng = np.random.default_rng(seed)
    draw = lambda *shape: rng.normal(size=shape).astype(dtype)[()]
    shapes = {"w": [columns], "b": [], "W": [columns, classes], "c": [classes]}
    shapes |= {"U": [columns, HIDDEN], "V": [HIDDEN, classes]}
    params = {name: draw(*shape) / 2 for name, shape in shapes.items()}
    rest = {"y": draw(n), "yes": rng.random(n) < 0.5, "label": rng.integers(classes, size=n)}
    rest |= {"weight": abs(draw(n)), "count": rng.integers(1, 5, n)}
    return params, draw(n, columns), rest


def line(p, X):
    return X @ p["w"] + p["b"]


def scores(p, X):
    return X @ p["W"] + p["c"]


def network(p, X, bend=np.tanh):
    return bend(X @ p["U"]) @ p["V"] + p["c"]


def error(p, X, d):
    return line(p, X) - d["y"]


def textbook_logistic(p, X, d):
    chance = 1 / (1 + np.exp(-line(p, X)))
    return -np.mean(d["yes"] * np.log(chance) + (1 - d["yes"]) * np.log(1 - chance))


def mean_and_spread(p, X, d):
    out = network(p, X)
    return np.mean((out[:, 0] - d["y"]) ** 2 * np.exp(-out[..., 1]) + out.T[1])


SUMS_OVER_ROWS = {
    "linear": lambda p, X, d: losses.half_mse(line(p, X), d["y"]),
    "linear by hand": lambda p, X, d: (error(p, X, d) ** 2).mean() / 2,
    "linear, weighted": lambda p, X, d: losses.mse(line(p, X), d["y"], d["weight"]),
    "linear, counted": lambda p, X, d: losses.mse(line(p, X), d["y"], d["count"]),
    "huber": lambda p, X, d: losses.huber(line(p, X), d["y"], d["weight"]),
    "absolute": lambda p, X, d: losses.mae(np.tanh(line(p, X)), d["y"]) + losses.l1(p["w"]),
    "logistic": lambda p, X, d: losses.binary_cross_entropy(line(p, X), d["yes"]),
    "logistic, weighted and penalised": lambda p, X, d: (
        losses.binary_cross_entropy(line(p, X), d["yes"], d["weight"]) + 0.1 * losses.l2(p["w"])
    ),
    "logistic, textbook": tg.stable(textbook_logistic),
    "softmax": lambda p, X, d: losses.cross_entropy(scores(p, X), d["label"]),
    "softmax, weighted and penalised": lambda p, X, d: (
        losses.cross_entropy(scores(p, X), d["label"], d["weight"]) + 0.1 * losses.l2(p["W"])
    ),
    "softmax, a weight for each class": lambda p, X, d: losses.cross_entropy(
        scores(p, X), d["label"], tg.take(np.array([1.0, 2.0, 5.0]), d["label"] % 3)
    ),
    "softmax, one-hot": lambda p, X, d: losses.cross_entropy(
        scores(p, X), d["label"][:, None] == np.arange(len(p["c"]))[None, :]
    ),
    "softmax, indexed by hand": lambda p, X, d: (
        -tg.log_softmax(scores(p, X))[np.arange(len(X)), d["label"]].mean()
    ),
    "network": lambda p, X, d: losses.cross_entropy(network(p, X), d["label"]),
    "network with relu": lambda p, X, d: losses.cross_entropy(network(p, X, tg.relu), d["label"]),
    "deeper, with dead units": lambda p, X, d: losses.l2(
        tg.relu(tg.relu(X @ p["U"] - 2) @ np.exp(p["V"]) + np.tanh(p["c"]))
    ),
    "network with two outputs": mean_and_spread,
    "a column of ones": lambda p, X, d: losses.mse(
        np.column_stack([X[:, 1:], np.ones(len(X), X.dtype)]) @ p["w"], d["y"]
    ),
    "closed-over weights": lambda p, X, d: np.mean(np.linspace(0, 1, len(X)) * error(p, X, d) ** 2),
    "centred targets": lambda p, X, d: losses.mse(line(p, X), d["y"] - d["y"].mean()),
}
COUPLED = {
    "root of a mean": lambda p, X, d: np.sqrt(np.mean(error(p, X, d) ** 2)),
    "centred table": lambda p, X, d: np.mean(error(p, X - X.mean(0), d) ** 2),
    "variance": lambda p, X, d: np.var(error(p, X, d)),
    "maximum": lambda p, X, d: np.max(error(p, X, d) ** 2),
    "softmax over rows": lambda p, X, d: tg.logsumexp(line(p, X)),
    "neighbours": lambda p, X, d: np.mean(np.diff(error(p, X, d)) ** 2),
    "running total": lambda p, X, d: np.mean(np.cumsum(error(p, X, d)) ** 2),
    "reversed": lambda p, X, d: np.mean((line(p, X)[::-1] - d["y"]) ** 2),
    "rotated": lambda p, X, d: np.mean(np.hstack([d["y"][1:], d["y"][:1]]) * line(p, X) ** 2),
    "looked up in other rows": lambda p, X, d: np.mean(line(p, X)[d["count"]] ** 2 * d["y"]),
    "first row": lambda p, X, d: np.mean((line(p, X) - line(p, X)[0]) ** 2),
    "all pairs": lambda p, X, d: np.mean((line(p, X)[:, None] - d["y"][None, :]) ** 2),
    "reshaped across rows": lambda p, X, d: np.mean(scores(p, X).reshape(-1, len(X)) ** 2 * d["y"]),
}
LOSSES = SUMS_OVER_ROWS | COUPLED

rows, lengths = st.integers(7, 40), st.integers(1, 45)


def splits(f, traced_at, called_at, length, dtype=np.float64):
    """Check `f` against eager code, in blocks if it splits, and say whether it did."""
    graph = trace(f, traced_at, REWRITES)
    split = split_rows(graph)
    if split is None:
        found = numpy_function(graph)(*called_at)
    else:
        found = flatten(graph.result)[1](blocked(split, length)(*flatten(called_at)[0]))
    assert_agree(found, f(*called_at), dtype)
    return split is not None


def along_ones(loss):
    return lambda p, X, d: tg.hvp(loss)(p, tree_map(np.ones_like, p), X, d)


@pytest.mark.parametrize("name", LOSSES)
@given(seeds, rows, lengths, dtypes, st.sampled_from([tg.value_and_grad, along_ones]))
def test_sums_over_rows_split_and_nothing_else_does(name, seed, n, length, dtype, transform):
    f = transform(LOSSES[name])
    did = splits(f, problem(seed, n, dtype), problem(seed + 1, n, dtype), length, dtype)
    assert did == (name in SUMS_OVER_ROWS)


PER_ROW = {
    "predictions": lambda p, X, d: line(p, X),
    "probabilities and classes": lambda p, X, d: (tg.softmax(scores(p, X)), scores(p, X).argmax(1)),
    "rows last": lambda p, X, d: scores(p, X).T[None],
    "with a total": lambda p, X, d: (error(p, X, d), error(p, X, d).mean(), (X > 2).any(0)),
    "each row's loss": lambda p, X, d: losses.cross_entropy(scores(p, X), d["label"], reduce=False),
    "along each row": lambda p, X, d: np.cumsum(X[:, [True, False, True, True, False]], 1),
    "gradient of the table": tg.grad(SUMS_OVER_ROWS["network"], 1),
    "with the table itself": lambda p, X, d: (X, X.T, line(p, X), p["w"]),
}


@pytest.mark.parametrize("name", PER_ROW)
@given(seeds, rows, lengths, dtypes)
def test_results_with_rows_are_put_together(name, seed, n, length, dtype):
    assert splits(
        PER_ROW[name], problem(seed, n, dtype), problem(seed + 1, n, dtype), length, dtype
    )


@given(st.sampled_from(list(LOSSES)), seeds, st.integers(5, 7), st.booleans(), st.integers(1, 4))
def test_as_many_columns_or_classes_as_rows(name, seed, n, columns, length):
    sizes = {"columns": n} if columns else {"classes": n}
    f = tg.value_and_grad(LOSSES[name])
    splits(f, problem(seed, n, **sizes), problem(seed + 1, n, **sizes), length)


@given(seeds, rows, lengths)
def test_a_parameter_for_each_row(seed, n, length):
    def loss(p, X, d):
        return (
            np.mean((error(p, X, d) - p["own"]) ** 2) + losses.l2(p["own"]) + p["own"].mean() ** 2
        )

    def arguments(seed):
        p, X, d = problem(seed, n)
        return p | {"own": np.sin(d["y"])}, X, d

    splits(tg.value_and_grad(loss), arguments(seed), arguments(seed + 1), length)


@given(seeds, rows, lengths)
def test_what_no_row_uses_may_be_nan(seed, n, length):
    def loss(p, X, d):
        return np.where(np.arange(CLASSES) < d["count"][:, None], network(p, X), 0).sum()

    p, X, d = problem(seed, n)
    d["count"] %= CLASSES  # so the last class is always dropped, and some rows are dropped whole
    p["V"][:, -1] = X[d["count"] == 0] = np.nan
    f = lambda p, X, d: tg.grad(loss)(p, X, d)["U"]
    assert np.isfinite(f(p, X, d)).all()
    assert splits(f, problem(seed, n), (p, X, d), length)


def test_a_users_function_that_cannot_be_seen_into_is_not_split():
    weights = np.arange(20.0)
    weigh = tg.primitive(lambda x: np.asarray(x) * weights, None, elementwise=True)
    f = lambda p, X, d: weigh(line(p, X)).sum()
    assert not splits(f, problem(0, 20), problem(1, 20), 3)


def turned(x, k):
    return np.moveaxis(x, k % x.ndim, 0)


def indexed(x, k, part):
    return x[(*[slice(None)] * (k % x.ndim), part)]


# Each step takes an array of any shape and a number to choose an axis with, rows or not.
STEPS = [
    lambda x, k: np.sin(x),
    turned,
    lambda x, k: x.sum(k % x.ndim, keepdims=k > 2),
    lambda x, k: x.max(k % x.ndim, keepdims=k > 2),
    lambda x, k: x * np.cos(x).mean(k % x.ndim, keepdims=True),
    lambda x, k: np.cumsum(x, k % x.ndim) / 4,
    lambda x, k: tg.softmax(x, k % x.ndim),
    lambda x, k: x * x.argmax(k % x.ndim, keepdims=True) / 4,
    lambda x, k: np.expand_dims(x, k % (x.ndim + 1)),
    lambda x, k: x.reshape(x.shape[::-1]),
    lambda x, k: x.reshape(len(x), -1),
    lambda x, k: x @ np.cos(np.arange(x.shape[-1] * (k + 1))).reshape(-1, k + 1) / 4,
    lambda x, k: x * np.cos(np.arange(x.shape[-1]))[(None,) * (x.ndim - 1)],
    lambda x, k: np.concatenate([x, np.cos(x)], k % x.ndim),
    lambda x, k: np.broadcast_to(x, (k + 1, *x.shape)),
    lambda x, k: indexed(x, k, 0),
    lambda x, k: indexed(x, k, slice(None, None, -1)),
    lambda x, k: indexed(x, k, [0, -1, 0]),
    lambda x, k: indexed(x, k, np.arange(x.shape[k % x.ndim]) % 2 == 0),
    lambda x, k: x[..., None, [0] * (k + 1)],
]
chains = st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 5)), min_size=1, max_size=4)
tables = st.tuples(st.integers(2, 8), st.integers(1, 4), st.integers(1, 3))


@pytest.mark.parametrize("gradient", [False, True])
@given(chains, tables, seeds, st.integers(1, 5))
def test_whatever_splits_gets_the_eager_answer(gradient, chain, shape, seed, length):
    def f(w, X):
        x = X * w
        for step, k in chain:
            x = step(x if x.ndim else x[None], k)
        return x

    g = tg.value_and_grad(lambda w, X: np.sin(f(w, X)).mean()) if gradient else f
    rng = np.random.default_rng(seed)
    arguments = lambda: (rng.normal(size=shape[-1:]), rng.normal(size=shape))
    splits(g, arguments(), arguments(), length)


@pytest.mark.parametrize("name", LOSSES)
def test_compile_splits_large_data_by_itself(name):
    arguments = problem(0, 1_000 if name == "all pairs" else 20_001, columns=60)
    f = tg.value_and_grad(LOSSES[name])
    program = on_numpy(f, *tree_map(np.zeros_like, arguments))
    assert program.backend == ("numpy in row blocks" if name in SUMS_OVER_ROWS else "numpy")
    with one_blas_thread():  # on a busy machine, BLAS's threads spend seconds waiting
        assert_agree(program(*arguments), f(*arguments))
