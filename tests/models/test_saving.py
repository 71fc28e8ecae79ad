"""`model.save` and `tg.models.load`."""

import dataclasses
import json
import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression, load
from tinygrad_edu.models.saving import SCHEMA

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
    loaded = load(path)
    assert path.stat().st_size < 50_000 and loaded.predict([3]) == model.predict([3])
    for name in "optimizer", "validation", "callback":
        with pytest.raises(ValueError, match=rf"the {name} .* could not be saved.*{name}=\.\.\."):
            loaded.fit([1, 2], [3, 5])
        loaded.set_params(**{name: getattr(model, name)})
    assert loaded.fit([1, 2], [3, 5]).coef_ == model.coef_


class Cautious(LogisticRegression):
    threshold = 0.5

    def __init__(self, **options):
        super().__init__(**options)
        self.link = tg.sigmoid

    def output(self, scores):
        return self.classes_[(self.link(scores) > self.threshold) * 1]


def test_an_attribute_is_saved_or_refused_by_name(path):
    model = Cautious().fit([0, 1, 2, 3], [0, 1, 0, 1])
    model.threshold = 0.05
    model.save(path)
    assert load(path, Cautious).predict([0]) == [1]
    model.link = np.tanh
    with pytest.raises(TypeError, match="link cannot be saved"):
        model.save(path)


def test_damage_to_the_header_of_an_array_is_noticed(path):
    # NumPy alone would stop reading a long array early, and so never reach its checksum.
    X = np.random.default_rng(0).normal(size=(5, 3000))
    LinearRegression().fit(X, X[:, 0]).save(path)
    whole = path.read_bytes()
    for header in re.finditer(b"NUMPY", whole):
        place = header.start() + 7
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            load(path)


def test_the_schema_has_a_name_for_every_field():
    for kind, names in SCHEMA.items():
        own = [field.name for field in dataclasses.fields(kind) if field.name != "loss_at"]
        assert len(names.split()) == len(own), kind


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
        lambda path: rewrite(path, header={"fit": {}}),
        lambda path: rewrite(path, header={"options": {"l2": {"record": "print", "fields": []}}}),
        lambda path: rewrite(path, array1=np.ones(5)),
        lambda path: rewrite(path, array0=np.array([{}], object)),
    ],
)
def test_other_files_are_refused(path, spoil):
    spoil(path)
    with pytest.raises(ValueError, match="damaged, or was not written by model.save"):
        load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    rewrite(path, header={"format": 3})
    with pytest.raises(ValueError, match="format 3.*upgrade"):
        load(path)


# Files that format 1 wrote. They are never regenerated: every later version must open them.
VERSION_1 = Path(__file__).parent / "version_1"


def test_a_version_1_regression_opens_whole():
    """Fitted to the 13 training heights, so two more rows lead to the line through all 15."""
    model, rest = load(VERSION_1 / "linear.npz"), tg.datasets.load_height_weight("test")
    assert repr(model) == "LinearRegression()" and model.feature_names_in_.tolist() == ["cm"]
    assert model.predict([155, 160]) == pytest.approx([52.94135889, 55.73738370], rel=1e-9)
    assert "kg = -33.7354 + 0.559205 * cm\nloss 0.109177, on 13 rows" in model.summary()
    assert model.result_.converged and model.result_.history.params[0]["w"] == [0]
    assert model.partial_fit(rest.X, rest.y).coef_ == pytest.approx([0.5638154948], rel=1e-9)


def test_a_version_1_online_classifier_opens_whole():
    """Two calls of partial_fit on these rows, so a third must be Adam's third step."""
    x, y = [-2, -1, 0.5, 1, 3], [False, True, False, True, True]
    adam = tg.optim.Adam(lr=tg.optim.StepDecay(0.1, every=2, factor=0.5), betas=(0.8, 0.9))
    expected = LogisticRegression(degree=2, optimizer=adam, batch_size=8, max_steps=3)
    model = load(VERSION_1 / "logistic.npz")
    assert repr(model) == repr(expected) and model.classes_.dtype == bool
    assert model.partial_fit(x, y).predict_proba(x)[0, 0] == pytest.approx(0.5034701484688)


def test_a_version_1_softmax_opens_whole():
    """Fitted to all the irises, with a fifth of them held out."""
    model, iris = load(VERSION_1 / "softmax.npz"), tg.datasets.load_iris()
    X = pd.DataFrame(iris.X, columns=iris.feature_names).iloc[:, ::-1]
    assert repr(model) == "SoftmaxRegression(l1=0.01, validation=0.2)"
    assert model.predict(X[::50]).tolist() == model.classes_.tolist() == iris.target_names
    assert model.predict_proba(X)[0, 0] == pytest.approx(0.9892886979473, rel=1e-12)
    history = model.result_.history
    assert len(history.val_loss) == len(history.params) == model.n_iter_ + 1
    assert history.loss[[0, -1]] == pytest.approx([np.log(3), model.result_.loss])


def test_a_version_1_polynomial_opens_whole():
    """Fitted to a wave in the years 1990 to 2019, so one more row leads to the fit to all 31."""
    model, years = load(VERSION_1 / "polynomial.npz"), np.arange(1990, 2021)
    wave = np.sin((years - 1990) / 4)
    before = np.polynomial.Polynomial.fit(years[:-1], wave[:-1], 6)
    after = np.polynomial.Polynomial.fit(years, wave, 6)
    assert model.predict(years) == pytest.approx(before(years), abs=1e-9)
    assert model.partial_fit([2020], wave[-1:]).predict(years) == pytest.approx(after(years))


# The numbers below are those that the version which wrote each file gave.


def test_a_version_1_classifier_keeps_the_penalty_that_it_was_fitted_with(path):
    iris = tg.datasets.load_iris()
    X, y = iris.X[50:, :2], iris.y[50:]
    load(VERSION_1 / "default_classifier.npz").save(path)
    for model in load(VERSION_1 / "default_classifier.npz"), load(path):
        assert model.predict_proba(X)[0, 1] == pytest.approx(0.8267929047646773, rel=1e-12)
        assert model.loss(model.result_.params, X, y) == pytest.approx(0.5517874081885441)
        assert "L2 penalty of 0.0001" in model.summary()
        assert model.partial_fit(X, y).score(X, y) > 0.7


def test_a_version_1_stream_goes_on():
    iris, model = tg.datasets.load_iris(), load(VERSION_1 / "stream.npz")
    assert model.predict_proba(iris.X)[0, 0] == pytest.approx(0.9368907944219728, rel=1e-12)
    onward = model.partial_fit(iris.X[1::2], iris.y[1::2]).predict_proba(iris.X)
    assert onward[-1] == pytest.approx([0.0366726, 0.2887618, 0.6745656], abs=0.01)


def test_a_version_1_file_that_lacks_its_optimizer_says_so():
    model = load(VERSION_1 / "own_schedule.npz")
    assert model.predict_proba([[7, 3.2]])[0, 1] == pytest.approx(0.5052478750238093, rel=1e-12)
    with pytest.raises(ValueError, match="the optimizer of this model could not be saved"):
        model.partial_fit([[7, 3.2]], [1])
    model.set_params(optimizer=tg.optim.Adam(lr=0.01)).partial_fit([[7, 3.2]], [1])
    assert model.predict_proba([[7, 3.2]])[0, 1] < 0.505


def test_a_version_1_ridge_polynomial_goes_on():
    model, years = load(VERSION_1 / "ridge_polynomial.npz"), np.arange(1990, 2021)
    wave = np.sin((years - 1990) / 4)
    assert model.predict([1990]) == pytest.approx([-0.2527146854459738], rel=1e-12)
    whole = LinearRegression(degree=6, l2=1e-3).fit(years, wave).predict(years)
    assert model.partial_fit([2020], wave[-1:]).predict(years) == pytest.approx(whole)


def test_a_version_1_model_of_ones_own_opens():
    class Poisson(tg.models.Model):
        def output(self, scores):
            return np.exp(scores)

    assert load(VERSION_1 / "own_model.npz", Poisson).predict([3]) == pytest.approx([8])


VERSION_2 = Path(__file__).parent / "version_2"  # never regenerated either


def test_version_2_files_open_and_go_on():
    iris, model = tg.datasets.load_iris(), load(VERSION_2 / "separable.npz")
    assert model.predict_proba(iris.X)[70, 1] == pytest.approx(0.4722763133384211, rel=1e-12)
    loss = model.loss(model.result_.params, iris.X, np.array(iris.target_names)[iris.y])
    assert loss == pytest.approx(0.06278580025420877) and "L2 penalty" in model.summary()

    model = load(VERSION_2 / "stream.npz").partial_fit(iris.X, iris.y == 2)  # Adam's second step
    assert model.predict_proba(iris.X)[70, 1] == pytest.approx(0.5071132220652883)

    model, years = load(VERSION_2 / "ridge_polynomial.npz"), np.arange(1990, 2021)
    wave = np.sin((years - 1990) / 4)
    whole = LinearRegression(degree=6, l2=1e-3).fit(years, wave).predict(years)
    assert model.partial_fit([2020], wave[-1:]).predict(years) == pytest.approx(whole)


@pytest.mark.parametrize("degree", [1, 2])
def test_a_write_to_the_parameters_takes_effect(tmp_path, degree):
    x = np.arange(10.0, 20)
    model = tg.models.LinearRegression(degree=degree).fit(x, x**2)
    for _ in range(2):  # as fitted, and then as loaded
        expected = model.predict(x) + 2 * x + 5
        model.result_.params["w"][0] += 2
        model.result_.params["b"] = model.intercept_ + 5
        np.testing.assert_allclose(model.predict(x), expected)
        model.save(tmp_path / "model.npz")
        model = tg.models.load(tmp_path / "model.npz")
        np.testing.assert_allclose(model.predict(x), expected)
