"""The loss graph of each model, and models that the library has never seen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.linear_model import PoissonRegressor

import tinygrad_edu as tg
from tinygrad_edu import optim
from tinygrad_edu.models import LinearRegression, LogisticRegression, Model, SoftmaxRegression

NOISE = np.random.default_rng(0)


class Poisson(Model):
    def row_loss(self, scores, y):
        return np.exp(scores) - y * scores

    def output(self, scores):
        return np.exp(scores)


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 2))
    return Z * [10, 0.1] + [170, 0], rng.poisson(np.exp(Z @ [0.5, -0.3] + 2))


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, SoftmaxRegression, Poisson])
@given(
    shape=st.tuples(st.integers(1, 6), st.integers(1, 3)),
    degree=st.integers(1, 2),
    l1=st.sampled_from([0, 0.3]),
    l2=st.sampled_from([0, 0.2, None]),
    is_weighted=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_the_loss_against_finite_differences(kind, shape, degree, l1, l2, is_weighted, seed):
    rng, classes = np.random.default_rng(seed), (3,) * (kind is SoftmaxRegression)
    X, y = rng.uniform(-1, 1, shape), rng.integers(2 + len(classes), size=shape[0])
    weights = rng.uniform(0.1, 2, len(y)) if is_weighted else None
    size = (tg.preprocessing.polynomial_features(X, degree).shape[1], *classes)
    w = rng.uniform(0.1, 1, size) * rng.choice([-1, 1], size)  # away from the kink of |w|
    model = kind(degree=degree, l1=l1, l2=l2)
    loss = lambda w, b: model.loss({"w": w, "b": b}, X, y, weights)
    assert tg.gradcheck(loss, w, rng.normal(size=classes), order=2)


def test_the_loss_of_an_unfitted_model_leads_minimize_to_the_fit(kind, rows):
    weights = np.arange(60) % 4
    model = kind(degree=2, l2=0.01).fit(*rows, weights)
    start = {key: 0 * value for key, value in model.result_.params.items()}
    result = tg.minimize(kind(degree=2, l2=0.01).loss, start, (*rows, weights))
    assert result.loss == approx(model.result_.loss, rel=1e-8)


def test_the_loss_compiles(kind, rows):
    model = kind(l1=0.01).fit(*rows)
    params = model.result_.params
    assert tg.compile(model.loss, params, *rows)(params, *rows) == approx(model.result_.loss)


def test_a_graph_of_the_loss_reads_labels_as_the_fit_did():
    x, y = np.arange(6.0), np.array([1, 2, 1, 2, 3, 3])
    model = SoftmaxRegression().fit(x, y)
    assert tg.minimize(model.loss, model.result_.params, (x, y)).loss == approx(model.result_.loss)


OPTIMIZERS = {
    "default": None,
    "SGD": optim.SGD(),
    "momentum": optim.SGD(momentum=0.9),
    "Nesterov": optim.SGD(momentum=0.9, nesterov=True),
    "Adagrad": optim.Adagrad(),
    "RMSprop": optim.RMSprop(),
    "Adam": optim.Adam(),
    "AdamW": optim.AdamW(weight_decay=0),
    "Newton": optim.Newton(),
    "textbook": optim.Newton(damped=False),
    "LBFGS": optim.LBFGS(),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_poisson_trains_under_every_optimizer(counts, name):
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(*counts)
    model = Poisson(optimizer=OPTIMIZERS[name]).fit(*counts)
    assert model.result_.converged
    assert model.predict(counts[0]) == approx(peer.predict(counts[0]), rel=1e-4)


@pytest.mark.parametrize(
    "optimizer", [optim.AdamW(), optim.SGD(weight_decay=0.01)], ids=["AdamW", "SGD"]
)
def test_weight_decay_acts_on_the_users_weights(counts, optimizer):
    X, y = tg.preprocessing.standardize(counts[0]) * 2, counts[1]
    model = Poisson(optimizer=optimizer, epochs=500).fit(X, y)
    result = tg.minimize(
        Poisson().loss, {"w": np.zeros(2), "b": 0.0}, (X, y), optimizer=optimizer, epochs=500
    )
    assert model.coef_ == approx(result.params["w"], rel=1e-6)
    assert model.score(X, y) > Poisson().fit(X, y).score(X, y) - 0.01


def test_poisson_on_batches_and_online(counts):
    (X, y), online = counts, Poisson()
    for i in np.tile(np.arange(200), 2)[:, None]:
        online.partial_fit(X[i], y[i])
    best = Poisson().fit(X, y).score(X, y)
    assert Poisson(batch_size=16).fit(X, y).score(X, y) > best - 0.01
    assert online.score(X, y) > best - 0.05


class Network(Model):
    def start(self, columns, y):
        rng = np.random.default_rng(0)
        return {
            "w": rng.normal(size=(columns, 4)),
            "b": rng.normal(size=4),
            "v": np.zeros(4),
            "c": 0.0,
        }

    def scores(self, params, X):
        return np.tanh(X @ params["w"] + params["b"]) @ params["v"] + params["c"]

    def row_loss(self, scores, y):
        return (scores - y) ** 2 / 2


def test_a_network_with_parameters_of_its_own(tmp_path):
    x = np.linspace(1000, 1060, 40)
    y = np.sin(x / 10)
    model = Network(max_steps=100).fit(x, y)
    assert model.score(x, y) > 0.999
    assert model.loss(model.result_.params, x, y) == approx(model.result_.loss, rel=1e-4)
    assert "v: shape (4,)" in model.summary()
    assert model.partial_fit(x, y).score(x, y) > 0.99
    with pytest.raises(ValueError, match="infinity"):  # which tanh would hide
        model.predict([np.inf])
    model.save(tmp_path / "net.npz")
    assert np.array_equal(
        tg.models.load(tmp_path / "net.npz", Network).predict(x), model.predict(x)
    )


class Gaussian(Model):
    """Its scores are a mean and the log of a standard deviation."""

    def start(self, columns, y):
        return super().start(columns, y) | {"log_spread": 0.0}

    def scores(self, params, X):
        mean = super().scores(params, X)
        return np.column_stack([mean, 0 * mean + params["log_spread"]])

    def row_loss(self, scores, y):
        return ((y - scores[:, 0]) * np.exp(-scores[:, 1])) ** 2 / 2 + scores[:, 1]

    def output(self, scores):
        return scores[:, 0]


def test_an_extra_parameter_is_fitted_and_not_penalised(boston):
    model = Gaussian().fit(*boston)
    assert model.coef_ == approx(LinearRegression().fit(*boston).coef_, rel=1e-5)
    assert np.exp(model.result_.params["log_spread"]) == approx(4.679191296)
    model = Gaussian(l1=1e3, l2=1.0).fit(*boston)
    assert not model.coef_.any()
    assert np.exp(model.result_.params["log_spread"]) == approx(boston[1].std())


class RareNoiseInScores(LinearRegression):
    def scores(self, params, X):
        return super().scores(params, X) + 10.0 * (NOISE.random() < 0.1)


class RareNoiseInLoss(LinearRegression):
    def row_loss(self, scores, y):
        return super().row_loss(scores + 10.0 * (NOISE.random() < 0.1), y)


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("kind", [RareNoiseInScores, RareNoiseInLoss])
def test_random_numbers_are_drawn_afresh_at_each_step(kind, backend):
    NOISE.bit_generator.state = np.random.default_rng(1).bit_generator.state
    x, sgd = np.linspace(-1, 1, 100), optim.SGD(lr=0.005)
    model = kind(optimizer=sgd, batch_size=2, epochs=20, gtol=0, backend=backend).fit(x, 2 * x)
    assert model.intercept_ == approx(-1, abs=0.5)  # a frozen draw would give 0 or -10


def test_a_subclass_keeps_its_own_options_and_loss(boston):
    class Huber(LinearRegression):
        def __init__(self, delta=1.0, **options):
            super().__init__(**options)
            self.delta = delta

        def row_loss(self, scores, y):
            return tg.losses.huber(scores, y, delta=self.delta, reduce=False)

    model = Huber(delta=2.0, l2=0.1).fit(*boston)
    assert repr(model) == "Huber(l2=0.1, delta=2.0)"
    assert np.abs(tg.grad(model.loss)(model.result_.params, *boston)["w"]).max() < 1e-4


@pytest.mark.parametrize(
    "methods, message",
    [
        ({"row_loss": Model.row_loss}, "define Mine.row_loss"),
        ({"row_loss": lambda self, scores, y: tg.losses.mse(scores, y)}, "one loss for each row"),
        ({"loss": lambda self, params, X, y: 0}, "define row_loss"),
        ({"start": lambda self, columns, y: {"slope": np.zeros(columns)}}, "start must return"),
        (
            {"start": lambda self, columns, y: {"w": np.zeros((columns, 2)), "b": 0}},
            "start must return",
        ),
    ],
)
def test_mistakes_in_a_new_model(counts, methods, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        type("Mine", (Poisson,), methods)().fit(*counts)


def test_summary_shows_the_equation_and_the_ending():
    X = {"a\nb": [0, 1, 2, 3, 4, 6], "θ₁": [1, 0, 1, 0, 2, 2], "same": [1] * 6}
    y = [1 + 2 * a - 3 * t for a, t in zip(X["a\nb"], X["θ₁"])]
    lines = LinearRegression().fit(X, y).summary().splitlines()
    assert lines[1] == r"y = 1 + 2 * 'a\nb' - 3 * θ₁" and "converged" in lines[-1]
    assert (
        "y = 0.5 + 1 * x + 2 * x^2"
        in LinearRegression(degree=2).fit([0, 1, 2], [0.5, 3.5, 10.5]).summary()
    )
    assert "log-odds of b against a" in LogisticRegression().fit([0, 1], ["a", "b"]).summary()
    assert "score = " in Poisson().fit([0, 1], [1, 2]).summary()


def test_a_large_summary_is_cut_short():
    X = np.random.default_rng(0).normal(size=(40, 100))
    text = SoftmaxRegression().fit(X, np.arange(40) % 20).summary()
    assert "70 terms that matter less" in text and "8 more equations" in text
