"""The models inside scikit-learn's tools."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import config_context, linear_model
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, LogisticRegression, SoftmaxRegression

# The checks that contradict the design.
CONTRARY = {
    "check_fit1d": "wants a flat X refused, and here it is one column",
    "check_supervised_y_2d": "wants a warning for a column-shaped y, and here it is ordinary input",
}


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
def test_check_estimator(kind):
    results = check_estimator(kind(), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 40
    assert {name: error for name, error in failed.items() if name not in CONTRARY} == {}
    assert failed.keys() == CONTRARY.keys()


def test_the_shapes_are_scikit_learns(kind, rows):
    X, y = rows
    peer = linear_model.LogisticRegression() if is_classifier(kind()) else linear_model.Ridge()
    ours, theirs = kind().fit(X, y), peer.fit(X, y)
    for name in (
        "coef_",
        "intercept_",
        "classes_",
        "predict",
        "predict_proba",
        "decision_function",
    ):
        assert hasattr(ours, name) == hasattr(theirs, name)
        values = [getattr(model, name, 0) for model in (ours, theirs)]
        assert len({np.shape(value(X) if callable(value) else value) for value in values}) == 1


def test_an_unfitted_model_says_so(kind):
    for call in (lambda m: m.predict([1]), kind.summary, lambda m: m.coef_, lambda m: m.save("x")):
        with pytest.raises(NotFittedError, match="call fit"):
            call(kind())


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_predicts_and_learns_alike(kind, rows, duplicate):
    x, y = rows[0][:, 1], rows[1]
    model = kind(optimizer=tg.optim.Adam(), batch_size=8, epochs=2).fit(x, y)
    for _ in range(2):
        twin = duplicate(model)
        assert np.array_equal(twin.predict(x), model.predict(x))
        assert np.array_equal(twin.partial_fit(x, y).coef_, model.partial_fit(x, y).coef_)


def test_clone_keeps_the_options_and_drops_the_fit(kind, rows):
    model = kind(l2=0.1, optimizer=tg.optim.SGD(lr=tg.optim.CosineDecay(0.01, 9)), epochs=3)
    twin = clone(model.fit(*rows))
    assert repr(twin) == repr(model) and not hasattr(twin, "coef_")
    assert np.array_equal(twin.fit(*rows).coef_, model.coef_)


def test_an_unknown_option_is_refused_and_changes_nothing():
    model = LinearRegression()
    with pytest.raises(ValueError, match="no option 'alpha'"):
        model.set_params(l2=1.0, alpha=1.0)
    assert model.l2 == 0


@pytest.mark.parametrize("scaler", [StandardScaler, tg.preprocessing.Standardizer])
def test_a_search_over_a_pipeline_agrees_with_ridge(boston, scaler):
    X, y, strengths = pd.DataFrame(boston[0][:500]), boston[1][:500], np.array([1e-3, 0.1, 10])
    ours = GridSearchCV(
        make_pipeline(scaler(), LinearRegression()), {"linearregression__l2": strengths}
    )
    ridge = make_pipeline(StandardScaler(), linear_model.Ridge())
    theirs = GridSearchCV(ridge, {"ridge__alpha": 2 * 400 * strengths})
    found, expected = (s.fit(X, y).cv_results_["mean_test_score"] for s in (ours, theirs))
    assert found == approx(expected)
    assert "LinearRegression" in ours._repr_html_()


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("kind", [LogisticRegression, SoftmaxRegression])
def test_scorers_agree_with_scikit_learn(kind, scoring):
    data = tg.datasets.load_iris()
    X, y = data.X[50:], np.array(data.target_names)[data.y[50:]]
    # Softmax splits one weight into two halves, which halves the penalty.
    peer = linear_model.LogisticRegression(C=1 + (kind is SoftmaxRegression), tol=1e-10)
    found = cross_val_score(kind(l2=1 / 160), X, y, scoring=scoring)
    assert found == approx(cross_val_score(peer, X, y, scoring=scoring), rel=1e-4)


def test_a_search_runs_on_a_dask_cluster():
    distributed, data = pytest.importorskip("distributed"), tg.datasets.load_iris()
    search = GridSearchCV(SoftmaxRegression(), {"l2": [1e-3, 1.0]}, cv=3, error_score="raise")
    expected = clone(search).fit(data.X, data.y).cv_results_["mean_test_score"]
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health page, too
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        search.set_params(n_jobs=2).fit(data.X, data.y)
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(tasks.values()) > 0
    assert search.cv_results_["mean_test_score"] == approx(expected)


def test_weights_are_routed_as_metadata(kind, rows):
    weights = np.arange(60) % 3 + 1.0
    with config_context(enable_metadata_routing=True):
        model = kind().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(tg.preprocessing.Standardizer(), model)
        for params in {}, {"sample_weight": weights}:
            assert cross_val_score(pipeline, *rows, params=params, cv=2).min() > 0.4
        found = clone(pipeline).fit(*rows, sample_weight=weights).predict(rows[0])
        with pytest.raises(ValueError, match="sample_weight"):
            make_pipeline(kind()).fit(*rows, sample_weight=weights)
    assert found == approx(kind().fit(*rows, weights).predict(rows[0]))


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_the_standardizer_in_a_column_transformer(output):
    X = pd.DataFrame({"a": [1, 2, 4], "b": [0, 1, 0], "c": [5, 7, 6]}, index=[7, 3, 5])
    ours, theirs = (
        make_column_transformer((scaler(), ["c", "a"]), verbose_feature_names_out=False)
        .set_output(transform=output)
        .fit(X)
        for scaler in (tg.preprocessing.Standardizer, StandardScaler)
    )
    found, expected = ours.transform(X), theirs.transform(X)
    assert type(found) is type(expected) and np.asarray(found) == approx(np.asarray(expected))
    assert ours.get_feature_names_out().tolist() == ["c", "a"]
    assert output != "pandas" or found.index.equals(X.index)


def test_an_older_scikit_learn_can_tell_a_classifier(kind):
    assert kind._estimator_type == ("regressor" if kind is LinearRegression else "classifier")
