"""`model.save` and `tg.models.load`."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression, load

NAMES = ["<b>", 'a"b', "θ₁"]


@pytest.fixture
def path(tmp_path):
    """A file that holds the line y = 2x + 1."""
    LinearRegression().fit([1, 2], [3, 5]).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(arrays["model"].tobytes()) | changes.pop("header", {})
    np.savez(path, **arrays | changes | {"model": np.frombuffer(json.dumps(header).encode(), "u1")})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 2, "l1": np.float64(0.01), "fit_intercept": False},
        {"degree": 0},
        {"optimizer": tg.optim.Adam(lr=tg.optim.StepDecay(0.1, 5)), "batch_size": 8, "epochs": 2},
        {"validation": 0.2, "patience": 2},
    ],
)
def test_a_loaded_model_predicts_and_learns_identically(kind, rows, path, options):
    X, y = pd.DataFrame(rows[0], columns=NAMES), pd.Series(rows[1], name="$y_1$")
    model = kind(**options).fit(X, y)
    for _ in range(2):  # after fit, and after partial_fit
        model.save(path)
        loaded = load(path)
        assert type(loaded) is kind and loaded.summary() == model.summary()
        assert loaded.feature_names_in_.tolist() == NAMES
        assert np.array_equal(loaded.predict(X[NAMES[::-1]]), model.predict(X))
        assert np.array_equal(loaded.result_.history.loss, model.result_.history.loss)
        assert np.array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    "labels",
    [
        ["no", "sí"],
        np.array(["no", "sí"]),
        np.array(["a", "b"], "T"),
        [b"a", b"b"],
        [False, True],
        [-1.0, 1.0],
        [1, 2**70],
    ],
)
def test_labels_keep_their_type_with_no_pickle(labels, path):
    model = LogisticRegression().fit([0, 1], labels)
    model.save(path)
    found = load(path).predict([0, 1])
    assert found.tolist() == list(labels) and found.dtype == model.classes_.dtype
    with np.load(path, allow_pickle=False) as file:
        assert not any(file[name].dtype.hasobject for name in file)


@pytest.mark.parametrize("columns", [[0, 1], np.array([7, 3]), [("a", 1), ("a", 2)], [0.5, 1.5]])
def test_column_names_that_are_not_text(columns, path):
    X = pd.DataFrame([[0, 1], [1, 0], [2, 2]], columns=pd.Index(columns))
    model = LinearRegression().fit(X, [1, 2, 4])
    model.save(path)
    assert np.array_equal(load(path).predict(X.iloc[:, ::-1]), model.predict(X))
    assert load(path).summary() == model.summary()


def test_code_and_validation_rows_stay_out_of_the_file(path):
    held_out = np.arange(50_000.0), np.arange(50_000.0)
    sgd = tg.optim.SGD(lr=lambda t: 0.1)
    model = LinearRegression(callback=id, optimizer=sgd, validation=held_out, patience=3, epochs=2)
    model.fit([1, 2], [3, 5]).save(path)
    assert repr(load(path)) == "LinearRegression(epochs=2)" and path.stat().st_size < 50_000


def test_a_model_of_ones_own_needs_its_class(path):
    doubled = type("LinearRegression", (LinearRegression,), {"output": lambda self, s: 2 * s})
    with pytest.raises(ValueError, match="leave out kind"):
        load(path, doubled)
    doubled().fit([1, 2], [3, 5]).save(path)
    for wrong in (None, SoftmaxRegression, LinearRegression):
        with pytest.raises(ValueError, match="pass that class"):
            load(path, wrong)
    assert load(path, doubled).predict([3]) == pytest.approx([14])


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_failed_save_leaves_the_older_file_and_nothing_else(path, monkeypatch, step):
    def fail(*arguments):
        raise OSError("the disk is full")

    before = path.read_bytes()
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(OSError, match="disk is full"):
        LinearRegression().fit([1, 2], [0, 9]).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_paths(path):
    model = load(path)
    model.save(str(path.with_name("plain")))
    assert sorted(file.name for file in path.parent.iterdir()) == ["model.npz", "plain"]
    with pytest.raises(FileNotFoundError, match="no folder"):
        model.save(path.parent / "missing" / "model.npz")
    with pytest.raises(FileNotFoundError):
        load(path.with_name("missing.npz"))


def test_a_damaged_file_is_refused_or_the_damage_is_harmless(path):
    whole, expected, refused = path.read_bytes(), load(path).predict([3, 4]), 0
    places = range(0, len(whole), 37)
    for place in places:
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="damaged"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        try:
            assert np.array_equal(load(path).predict([3, 4]), expected)
        except ValueError as error:
            refused += "damaged" in str(error)
    assert refused > len(places) / 2


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: np.savez(path, w=np.ones(3)),
        lambda path: path.write_text("height,weight"),
        lambda path: rewrite(path, header={"fitted": {}}),
        lambda path: rewrite(path, header={"options": {"l2": {"record": "print", "fields": []}}}),
        lambda path: rewrite(path, array0=np.ones(5)),
        lambda path: rewrite(path, array0=np.array([{}], object)),
    ],
)
def test_other_files_are_refused(path, spoil):
    spoil(path)
    with pytest.raises(ValueError, match="damaged, or was not written by model.save"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, header={"format": 2})
    with pytest.raises(ValueError, match="format 2.*upgrade"):
        load(path)


# Files that format 1 wrote. They are never regenerated: every later version must open them.
VERSION_1 = Path(__file__).parent / "version_1"


def test_a_version_1_regression_opens_whole():
    """Fitted to the 13 training heights, so two more rows lead to the line through all 15."""
    model, rest = load(VERSION_1 / "linear.npz"), tg.datasets.load_height_weight("test")
    assert repr(model) == "LinearRegression()" and model.feature_names_in_.tolist() == ["cm"]
    assert model.predict([155, 160]) == pytest.approx([52.94135889, 55.73738370], rel=1e-9)
    assert "kg = -33.7354 + 0.559205 * cm\nobjective 0.109177, on 13 rows" in model.summary()
    assert model.result_.converged and model.result_.history.params[0]["w"] == [0]
    assert model.partial_fit(rest.X, rest.y).coef_ == pytest.approx([0.5638154948], rel=1e-9)


def test_a_version_1_online_classifier_opens_whole():
    """Two calls of partial_fit on these rows, so a third must be Adam's third step."""
    x, y = [-2, -1, 0.5, 1, 3], [False, True, False, True, True]
    adam = tg.optim.Adam(lr=tg.optim.StepDecay(0.1, every=2, factor=0.5), betas=(0.8, 0.9))
    expected = LogisticRegression(degree=2, optimizer=adam, batch_size=8, max_steps=3).fit(x, y)
    model = load(VERSION_1 / "logistic.npz")
    assert repr(model) == repr(expected) and model.classes_.dtype == bool
    assert model.partial_fit(x, y).predict_proba(x) == pytest.approx(expected.predict_proba(x))


def test_a_version_1_softmax_opens_whole():
    """Fitted to all the irises, with a fifth of them held out."""
    model, iris = load(VERSION_1 / "softmax.npz"), tg.datasets.load_iris()
    X = pd.DataFrame(iris.X, columns=iris.feature_names).iloc[:, ::-1]
    assert repr(model) == "SoftmaxRegression(l1=0.01, validation=0.2)"
    assert model.predict(X[::50]).tolist() == model.classes_.tolist() == iris.target_names
    expected = SoftmaxRegression(**model.get_params()).fit(iris.X, iris.y)
    assert model.predict_proba(X) == pytest.approx(expected.predict_proba(iris.X), abs=1e-6)
    history = model.result_.history
    assert len(history.val_loss) == len(history.params) == model.n_iter_ + 1
    assert history.loss[[0, -1]] == pytest.approx([np.log(3), expected.result_.loss])


def test_a_version_1_polynomial_opens_whole():
    """Fitted to a wave in the years 1990 to 2019, so one more row leads to the fit to all 31."""
    model, years = load(VERSION_1 / "polynomial.npz"), np.arange(1990, 2021)
    wave = np.sin((years - 1990) / 4)
    before = np.polynomial.Polynomial.fit(years[:-1], wave[:-1], 6)
    after = np.polynomial.Polynomial.fit(years, wave, 6)
    assert model.predict(years) == pytest.approx(before(years), abs=1e-9)
    assert model.partial_fit([2020], wave[-1:]).predict(years) == pytest.approx(after(years))
