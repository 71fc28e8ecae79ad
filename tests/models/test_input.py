"""Data as people hold it gives the result of clean arrays, or a message that names the cause."""

import subprocess
import sys
import tracemalloc
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from pytest import approx

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression

NAMES = ["a", "b", "c"]


def frame(X):
    return pd.DataFrame(X, columns=NAMES)


def spoiled(values, place, value, dtype=float):
    values = np.array(values, dtype)
    values[place] = value
    return values


TABLES = {
    "list": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "uint8": lambda X: X.astype(np.uint8),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "big_endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "decimals": lambda X: [[Decimal(x) for x in row] for row in X],
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read_only": lambda X: np.broadcast_to(X, X.shape),
    "masked": np.ma.array,
    "tensor": tg.Tensor,
    "dict": lambda X: dict(zip(NAMES, X.T.tolist())),
    "pandas": frame,
    "pandas_unnamed": pd.DataFrame,
    "pandas_nullable": lambda X: frame(X).astype({"a": "Int64", "b": "Float32", "c": "UInt8"}),
    "pandas_category": lambda X: frame(X).astype({"a": "category"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "polars_mixed": lambda X: pl.DataFrame(X, schema=NAMES).cast(
        {"a": pl.Int8, "b": pl.Decimal(5, 1)}
    ),
}
COLUMNS = {
    "list": np.ndarray.tolist,
    "column": lambda y: y[:, None],
    "int8": lambda y: y.astype(np.int8),
    "float32": lambda y: y.astype(np.float32),
    "objects": lambda y: y.astype(object),
    "tensor": tg.Tensor,
    "series": pd.Series,
    "frame": pd.DataFrame,
    "nullable": lambda y: pd.Series(y, dtype="Int64"),
    "category": lambda y: pd.Series(y, dtype="category"),
    "polars": pl.Series,
    "polars_frame": pl.DataFrame,
}
WORDS = np.array(["<b>", "mid", "θ₁"])
LABELS = {
    "from_one": lambda y: y + 1,
    "signed": lambda y: 2.0 * y - 1,
    "text": lambda y: WORDS[y],
    "text_list": lambda y: WORDS[y].tolist(),
    "bytes": lambda y: np.array([b"a", b"b", b"c"])[y],
    "numpy_strings": lambda y: WORDS[y].astype(np.dtypes.StringDType()),
    "pandas_text": lambda y: pd.Series(WORDS[y], dtype="string"),
    "pandas_category": lambda y: pd.Categorical(WORDS[y], categories=["unused", *WORDS[::-1]]),
    "polars_text": lambda y: pl.Series(WORDS[y]),
    "polars_category": lambda y: pl.Series(WORDS[y], dtype=pl.Categorical),
}


@pytest.mark.parametrize("form", TABLES)
def test_every_kind_of_table(kind, rows, form):
    X, y = rows
    clean, given = kind().fit(X, y), TABLES[form](X)
    model = kind().fit(given, y)
    assert model.coef_ == approx(clean.coef_, rel=1e-6)
    assert model.predict(given) == approx(clean.predict(X))
    assert kind().partial_fit(given, y).coef_ == approx(kind().partial_fit(X, y).coef_)


@pytest.mark.parametrize("form", COLUMNS)
def test_every_kind_of_target_and_weight(kind, rows, form):
    (X, y), weights, convert = rows, np.arange(60) % 3, COLUMNS[form]
    clean, model = kind().fit(X, y, weights), kind().fit(X, convert(y), convert(weights))
    assert model.coef_ == approx(clean.coef_, rel=1e-9)
    assert model.score(X, convert(y), convert(weights)) == approx(clean.score(X, y, weights))


@pytest.mark.parametrize("form", LABELS)
@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
def test_every_kind_of_label(kind, rows, form):
    (X, y), convert = rows, LABELS[form]
    clean, model = kind().fit(X, y), kind().fit(X, convert(y))
    assert model.predict(X).tolist() == list(convert(clean.predict(X)))
    assert model.score(X, convert(y)) == clean.score(X, y)
    assert model.loss(model.result_.params, X, convert(y)) == approx(clean.result_.loss)
    assert kind(l2=0).loss(model.result_.params, X, convert(y)) == approx(
        tg.metrics.log_loss(convert(y), model.predict_proba(X))
    )


@pytest.mark.parametrize("convert", [list, np.array, pl.Series, lambda y: pd.array(y, "boolean")])
def test_booleans_as_column_and_as_labels(convert):
    values = convert([True, False, True, False])
    predicted = LogisticRegression().fit(values, values).predict({"flag": values})
    assert predicted.dtype == bool and predicted.tolist() == [True, False, True, False]


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pl.Series])
def test_a_flat_table_is_one_column(kind, rows, convert):
    X, y = rows
    x = convert(X[:, 1])
    assert kind().fit(x, y).predict(x) == approx(kind().fit(X[:, [1]], y).predict(X[:, [1]]))


def test_columns_are_matched_by_name(kind, rows):
    X, y = rows
    model, twin = kind().fit(frame(X), y), kind().fit(X, y)
    assert model.feature_names_in_.tolist() == NAMES
    arrow = pa.table(frame(X)[["c", "b", "a"]])
    for other in (
        arrow,
        frame(X)[["c", "a", "b"]],
        pl.DataFrame(X, schema=NAMES)[["b", "c", "a"]],
        X,
    ):
        assert model.predict(other) == approx(twin.predict(X))
        assert model.partial_fit(other, y).coef_ == approx(twin.partial_fit(X, y).coef_)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_the_input_is_left_alone(kind, rows):
    given = [*rows, np.arange(60.0)]
    copies = [x.copy() for x in given]
    kind().fit(*given).partial_fit(*given[:2], sample_weight=given[2]).score(*given)
    assert all(map(np.array_equal, given, copies))


BAD_TABLES = {
    r"column 1 of X has NaN .* row 7: drop": lambda X: spoiled(X, (7, 1), np.nan),
    r"column ('a'|0) of X has infinity in row 0": lambda X: frame(spoiled(X, (0, 0), -np.inf)),
    r"column 2 of X has NaN .* row 3": lambda X: spoiled(X, (3, 2), None, object).tolist(),
    r"column ('c'|2) of X has NaN": lambda X: frame(spoiled(X, (3, 2), np.nan)).astype("Int64"),
    r"column ('b'|1) of X has NaN": lambda X: pl.DataFrame(
        spoiled(X, (3, 1), np.nan), NAMES
    ).fill_nan(None),
    r"column \d of X has NaN": lambda X: np.ma.masked_equal(X, 3),
    r"column 'b' of X holds text, such as 'x'.*get_dummies": lambda X: frame(X).assign(b="x"),
    r"column 'a' of X holds text": lambda X: frame(X).assign(a="x").astype("category"),
    r"column 1 of X holds text": lambda X: spoiled(X, (9, 1), "?", object).tolist(),
    r"column 'c' of X holds datetime64": lambda X: frame(X).assign(c=pd.Timestamp(2020, 1, 1)),
    r"Complex data": lambda X: X * 1j,
    r"no rows": lambda X: X[:0],
    r"X has no rows": lambda X: frame(X)[:0],
    r"0 feature": lambda X: X[:, :0],
    r"rows of X differ in length": lambda X: [*X.tolist()[1:], [1]],
    r"columns of X differ in length": lambda X: {"a": [1], "b": [1, 2]},
    r"reshape\(len\(X\), -1\)": lambda X: X[:, :, None],
    r"must be a table": lambda X: None,
    r"toarray": scipy.sparse.csr_array,
}


@pytest.mark.parametrize("message", BAD_TABLES)
@pytest.mark.parametrize("degree", [1, 2])
def test_bad_tables_are_refused_and_change_nothing(kind, rows, message, degree):
    X, y = rows
    bad = BAD_TABLES[message](X)
    model = kind(degree=degree).fit(X, y)
    before = dict(vars(model))
    for call in (model.fit, model.partial_fit, model.score):
        with pytest.raises((ValueError, TypeError), match=message):
            call(bad, y)
    assert all(value is before[name] for name, value in vars(model).items())


def test_nan_is_refused_in_a_column_that_has_no_weight():
    model = LinearRegression().fit([[1, 5], [2, 5]], [1, 2])
    for order in "CF":
        with pytest.raises(ValueError, match="column 1 of X has NaN"):
            model.predict(np.array([[1, np.nan]] * 50, order=order))


@pytest.mark.parametrize(
    "message, spoil",
    [
        ("X has 60 rows but y has 59", lambda y: y[1:]),
        ("X has 60 rows but y has 0", lambda y: []),
        ("y has NaN .* row 4", lambda y: spoiled(y, 4, np.nan)),
        ("y has infinity", lambda y: spoiled(y, 4, np.inf)),
        ("y has (NaN|no label).* row 4", lambda y: spoiled(y, 4, None, object)),
        ("y (holds|mixes) text", lambda y: spoiled(y, 4, "?", object).tolist()),
        ("one value for each row", lambda y: np.c_[y, y]),
        ("y is None", lambda y: None),
    ],
)
def test_bad_targets(kind, rows, message, spoil):
    with pytest.raises(ValueError, match=message):
        kind().fit(rows[0], spoil(rows[1]))


def test_numbers_too_large_or_small_to_square(rows, kind):
    X, y = rows
    for factor in (1e200, 1e-200):
        with pytest.raises(ValueError, match="column 1 of X is too large or too small"):
            kind().fit(X * [1, factor, 1], y)
        with pytest.raises(ValueError, match="y is too large or too small"):
            LinearRegression().fit(X, y * factor)


@pytest.mark.parametrize("weights", [[1, 2], [-1] + [1] * 59, [0] * 60, [np.nan] * 60, "balanced"])
def test_bad_weights(kind, rows, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        kind().fit(*rows, weights)


def test_rows_that_pandas_would_pair_differently_are_refused(kind, rows):
    X, y, weights = frame(rows[0]), pd.Series(rows[1]), pd.Series(np.arange(60))
    model = kind().fit(X[::-1], y[::-1])
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match=r"y.loc\[X.index\]"):
            call(X, y[::-1])
        with pytest.raises(ValueError, match=r"sample_weight.loc\[y.index\]"):
            call(X, y, weights[::-1])


@pytest.mark.parametrize(
    "kind, y, message",
    [
        (LogisticRegression, [1, 1, 1], "only one class"),
        (SoftmaxRegression, ["a"] * 3, "only one class"),
        (LogisticRegression, [0, 1, 2], "use SoftmaxRegression"),
        (SoftmaxRegression, [0.5, 1, 2], "LinearRegression"),
        (LinearRegression, ["a", "b", "a"], "y holds text.*SoftmaxRegression"),
    ],
)
def test_targets_that_do_not_suit_the_model(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit([1, 2, 3], y)


@pytest.mark.parametrize(
    "message, change",
    [
        (r"lacks \['b'\]", lambda X: X[["a", "c"]]),
        (r"has the new \['d'\]", lambda X: X.assign(d=1)),
        (r"repeats a column name", lambda X: X[["a", "b", "c", "c"]]),
        (r"X has 2 features, but .* is expecting 3", lambda X: X.to_numpy()[:, :2]),
        (r"one row is written \[\[", lambda X: [1, 2, 3]),
    ],
)
def test_changed_columns(kind, rows, message, change):
    X, y = frame(rows[0]), rows[1]
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y).predict(change(X))


BAD_OPTIONS = {
    "l1": [-1, None, "0.1", np.nan],
    "l2": [-1, np.inf, [1, 2]],
    "degree": [-1, 1.5, True],
    "fit_intercept": ["False"],
    "precondition": [None],
    "optimizer": ["sgd", tg.optim.SGD],
    "batch_size": [0, 0.5],
    "epochs": [-1],
    "max_steps": [1.5],
    "gtol": [-1],
    "validation": [1, 1.5, "auto", ([[1, 2]], [0]), ([[1, 2, np.nan]], [0]), 0.999],
    "patience": [0, 3],
    "seed": [-1, "a"],
    "callback": [3],
    "progress": ["yes"],
    "backend": ["gpu"],
}


@pytest.mark.parametrize("name", BAD_OPTIONS)
def test_bad_options_are_named(kind, rows, name):
    assert set(BAD_OPTIONS) == set(kind().get_params())
    for value in BAD_OPTIONS[name]:
        with pytest.raises((ValueError, TypeError), match=name):
            kind(**{name: value}).fit(*rows)


def test_a_diverged_fit_raises_and_leaves_the_earlier_one(boston):
    X, y = boston
    model = LinearRegression().fit(X[:, :2], y)
    before = model.predict(X[:, :2])
    with pytest.raises(RuntimeError, match="diverged .* lower `lr`"):
        model.set_params(optimizer=tg.optim.SGD(lr=5.0)).fit(X, y)
    assert np.array_equal(model.predict(X[:, :2]), before)


def test_a_diverged_classifier_raises():
    data = tg.datasets.load_breast_cancer()
    model = LogisticRegression(optimizer=tg.optim.SGD(lr=1.0), precondition=False, epochs=20)
    with pytest.raises(RuntimeError, match="diverged"):
        model.fit(data.X, data.y)


def test_an_interrupted_fit_is_kept_with_a_warning(boston):
    def interrupt(snapshot):
        raise KeyboardInterrupt

    with pytest.warns(tg.ConvergenceWarning, match="interrupted at step 1"):
        assert LinearRegression(callback=interrupt).fit(*boston).score(*boston) > 0


@pytest.mark.parametrize(
    "options", [{"l2": 0}, {"l1": 0.01, "l2": 0}, {"l2": 0, "optimizer": tg.optim.Newton()}]
)
@pytest.mark.parametrize(
    "extra",
    [
        lambda X: X[:, 0],
        lambda X: np.full(60, 0.1),
        lambda X: np.zeros(60),
        lambda X: (X[:, 0] + 0.1) * 0.3 - X[:, 0] * 0.3 + 1,
    ],
    ids=["duplicate", "constant", "zero", "constant_but_for_rounding"],
)
def test_a_column_that_adds_nothing_changes_no_prediction(kind, rows, extra, options):
    X, y = rows
    wider = np.c_[X, extra(X)]
    clean, model = kind(**options).fit(X, y), kind(**options).fit(wider, y)
    assert model.result_.loss == approx(clean.result_.loss, rel=1e-9)
    assert model.predict(wider) == approx(clean.predict(X), abs=1e-5)


def test_one_hot_columns_that_add_up_to_the_intercept(kind, rows):
    X, y = rows
    hot = np.eye(2)[X[:, 0].astype(int) % 2]
    assert kind(l2=0).fit(hot, y).result_.loss == approx(kind(l2=0).fit(hot[:, 0], y).result_.loss)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.05}, {"fit_intercept": False}])
def test_more_columns_than_rows(kind, rows, options):
    X, y = np.random.default_rng(1).normal(size=(20, 300)), rows[1][:20]
    model = kind(**options).fit(X, y)
    assert model.result_.converged and model.score(X, y) > 0.95
    slope = tg.grad(model.loss)(model.result_.params, X, y)["w"]
    assert np.abs(slope[model.result_.params["w"] != 0]).max() < 1e-5


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"l2": 0.1}])
def test_nothing_to_learn_from(options):
    assert LinearRegression(**options).fit([3], [5]).predict([4]) == approx([5])
    for model in (LogisticRegression(**options), SoftmaxRegression(degree=0, **options)):
        model.fit([7, 7, 7, 7], [0, 1, 1, 1])
        assert model.predict_proba([7])[0] == approx([0.25, 0.75], abs=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"precondition": False},
        {"optimizer": tg.optim.Newton()},
        {"optimizer": tg.optim.SGD(), "epochs": 200},
    ],
)
@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
def test_separable_classes_have_no_optimum_without_a_penalty(kind, options):
    x, y = [1, 2, 8, 9], [0, 0, 1, 1]
    with pytest.warns(tg.ConvergenceWarning, match="separable.*no optimum"):
        model = kind(l2=0, **options).fit(x, y)
    assert not model.result_.converged and model.score(x, y) == 1
    assert kind().fit(x, y).result_.converged


@pytest.mark.parametrize("name", ["iris", "breast_cancer"])
def test_real_separable_classes(name):
    data = getattr(tg.datasets, f"load_{name}")()
    with pytest.warns(tg.ConvergenceWarning, match="separable"):
        assert SoftmaxRegression(l2=0).fit(data.X, data.y).score(data.X, data.y) > 0.98


def test_rows_without_weight_neither_hide_nor_fake_separation():
    with pytest.warns(tg.ConvergenceWarning, match="separable"):
        LogisticRegression(l2=0).fit([1, 2, 8, 9, 0], [0, 0, 1, 1, 1], [1, 1, 1, 1, 0])
    assert (
        LogisticRegression(l2=0)
        .fit([1, 2, 3, 4, 99], [0, 1, 0, 1, 1], [1, 1, 1, 1, 0])
        .result_.converged
    )


def test_patience_restores_the_best_parameters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 25))
    y = X[:, 0] + rng.normal(size=80)
    options = {"optimizer": tg.optim.SGD(lr=0.02), "validation": (X[30:], y[30:]), "patience": 5}
    model = LinearRegression(**options).fit(X[:30], y[:30])
    result = model.result_
    assert result.status == "early_stopped" and result.steps == result.best_step + 5 > 5
    assert tg.metrics.mse(y[30:], model.predict(X[30:])) / 2 == approx(
        result.history.val_loss.min()
    )


def test_validation_by_fraction_is_a_seeded_split(kind, rows):
    X, X_held, y, y_held = tg.preprocessing.train_test_split(*rows, test_size=0.3, seed=4)
    by_hand = kind(validation=(frame(X_held)[["c", "b", "a"]], y_held), degree=2).fit(frame(X), y)
    model = kind(validation=0.3, seed=4, degree=2).fit(*rows)
    assert model.result_.history.val_loss[-1] == approx(
        by_hand.result_.history.val_loss[-1], rel=1e-4
    )


def test_callbacks_and_history_are_in_the_users_units(kind, rows):
    seen = []
    model = kind(callback=seen.append).fit(*rows)
    history = model.result_.history
    assert [model.loss(params, *rows) for params in history.params] == approx(history.loss)
    assert seen[-1].params["w"] == approx(model.result_.params["w"])


def test_the_seed_fixes_the_batches(kind, rows):
    first, again, other = (kind(batch_size=7, epochs=2, seed=s).fit(*rows).coef_ for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_a_memory_map_is_never_copied_whole(kind, dtype, tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 10, size=(60_000, 100), dtype=np.uint8)
    y = (values[:, 0] + rng.integers(0, 30, size=len(values))) // 20
    np.save(tmp_path / "X.npy", values.astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        model = kind(l2=0, backend="numpy").fit(X, y)
        predicted = model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * X.size / 4
    assert model.result_.converged and 0.03 < abs(model.coef_.flat[0]) < 0.3
    assert predicted[-99:] == approx(model.predict(values[-99:]))


LIMITS = """
import resource
import numpy as np, tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, SoftmaxRegression

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
X, y = np.random.default_rng(0).random((50_000, 30)), np.arange(50_000)
for call in (
    lambda: LinearRegression(degree=9).fit(X, y),
    lambda: LinearRegression(degree=4).fit(X, y),
    lambda: LinearRegression(degree=10**9).fit(X[:, 0], y),
    lambda: SoftmaxRegression().fit(X, y),
    lambda: SoftmaxRegression().fit(X[:1000], y[:1000].astype(str)),
    lambda: SoftmaxRegression().partial_fit(X, y, classes=y),
    lambda: tg.metrics.confusion_matrix(y, y),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_input_past_a_limit_is_refused_under_a_memory_cap(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves memory
    folder = Path(tg.__file__).parents[1]
    output = subprocess.check_output([sys.executable, "-c", LIMITS], cwd=folder, text=True)
    assert ["past the limit" in line for line in output.splitlines()] == [True] * 7


def test_a_large_fit_works_in_a_thread_that_outlives_the_main_one():
    script = """
import threading, numpy as np, tinygrad_edu as tg
X = np.random.default_rng(0).normal(size=(50_000, 20))
fit = lambda: print(tg.models.LinearRegression().fit(X, X[:, 0]).coef_[0].round(6))
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
"""
    folder = Path(tg.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder).strip() == b"1.0"
