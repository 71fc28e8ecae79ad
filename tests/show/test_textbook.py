"""The three models' derivatives come out as in a textbook, however the loss is spelled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import exp, log, mean
from show.test_formula import evaluate, render

import tinygrad_edu as tg


def chance(z):
    return 1 / (1 + exp(-z))


def chances(z):
    return exp(z) / exp(z).sum(axis=1, keepdims=True)


def own(table, y):
    return table[np.arange(len(y)), y]


def data(kind, rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(rows, columns)), rng.permutation(rows) % 3
    if kind in ("logistic", "linear"):
        return {"w": rng.normal(size=columns), "X": X, "y": 1.0 * (labels == 1)}
    y = np.eye(3)[labels] if kind == "one-hot" else labels
    return {"w": rng.normal(size=(columns, 3)), "X": X, "y": y}


# fmt: off
SPELLINGS = {
    "linear": [
        lambda w, X, y: mean((X @ w - y) ** 2) / 2,
        lambda w, X, y: 1 / (2 * len(y)) * np.sum(np.square(X.dot(w) - y)),
        lambda w, X, y: (X @ w - y).T @ (X @ w - y) / (2 * len(y)),
        lambda w, X, y: tg.losses.half_mse(X @ w, y),
    ],
    "logistic": [
        lambda w, X, y: mean(-y * log(h := chance(X @ w)) - (1 - y) * log(1 - h)),
        lambda w, X, y:
            -1 / len(y) * np.sum(y * log(chance(X @ w)) + (1 - y) * log(1 - chance(X @ w))),
        lambda w, X, y: (-y.T @ log(h := 1 / (1 + exp(-X @ w))) - (1 - y) @ log(1 - h)) / len(y),
        lambda w, X, y: -mean(y * log(h := exp(X @ w) / (1 + exp(X @ w))) + (1 - y) * log(1 - h)),
        lambda w, X, y: mean(log(1 + exp(w @ X.T)) - y * (X @ w)),
        lambda w, X, y: mean(np.logaddexp(0, z := X @ w) - y * z),
        lambda w, X, y: mean(np.maximum(z := X @ w, 0) - z * y + np.log1p(exp(-abs(z)))),
        lambda w, X, y: -mean(log(np.where(y == 1, h := chance(X @ w), 1 - h))),
        lambda w, X, y: -mean(log((h := chance(X @ w)) ** y * (1 - h) ** (1 - y))),
        lambda w, X, y: tg.losses.log_loss(tg.sigmoid(X @ w), y),
        lambda w, X, y: tg.losses.binary_cross_entropy(X @ w, y),
    ],
    "one-hot": [
        lambda w, X, y: -np.sum(y * log(chances(X @ w))) / len(X),
        lambda w, X, y: -mean(np.sum(y * log(chances((z := X @ w) - z.max(1, keepdims=True))), 1)),
        lambda w, X, y: -mean(np.sum(y * log(chances((z := X @ w) - z.max())), 1)),
        lambda w, X, y: mean(log(exp(z := X @ w).sum(1)) - (y * z).sum(1)),
        lambda w, X, y: tg.losses.cross_entropy(X @ w, y),
        lambda w, X, y: tg.losses.log_loss(tg.softmax(X @ w), y),
    ],
    "classes": [
        lambda w, X, y: -mean(log(own(chances(X @ w), y))),
        lambda w, X, y: mean(tg.logsumexp(X @ w, 1) - own(X @ w, y)),
        lambda w, X, y: -mean(np.take_along_axis(tg.log_softmax(X @ w), y[:, None], 1)),
        lambda w, X, y: tg.losses.cross_entropy(X @ w, y),
        lambda w, X, y: tg.losses.log_loss(tg.softmax(X @ w), y),
    ],
}
# fmt: on
GRADIENTS = {
    "linear": "(X.T @ (X @ w - y))/{}",
    "logistic": "(X.T @ (sigmoid(X @ w) - y))/{}",
    "one-hot": "(X.T @ (softmax(X @ w) - y))/{}",
    "classes": "(X.T @ (softmax(X @ w) - one_hot(y, 3)))/{}",
}
HESSIANS = {
    "linear": "(X.T @ X)/{}",
    "logistic": "(X.T @ diag(sigmoid(X @ w)*(1 - sigmoid(X @ w))) @ X)/{}",
}
LOSSES = [(kind, loss) for kind, losses in SPELLINGS.items() for loss in losses]


@pytest.mark.parametrize("kind, loss", LOSSES)
@pytest.mark.parametrize("rows, columns", [(3, 3), (7, 2), (10, 12)])
def test_every_spelling_gives_the_textbooks_form(kind, loss, rows, columns):
    args = data(kind, rows, columns).values()
    assert tg.formula(tg.grad(loss), *args).text.endswith(GRADIENTS[kind].format(rows))
    if kind in HESSIANS:
        assert tg.formula(tg.hessian(loss), *args).text.endswith(HESSIANS[kind].format(rows))


@given(
    st.sampled_from(LOSSES),
    st.sampled_from([lambda f: f, tg.grad, tg.hessian]),
    st.sampled_from([lambda w: 0, lambda w: 0.1 * np.sum(w**2), lambda w: np.sum(w[1:] ** 2)]),
    *(st.integers(3, 5), st.integers(1, 4), st.integers(1, 1000)),
)
def test_a_formula_holds_for_other_data(case, transform, penalty, rows, columns, seed):
    kind, loss = case
    f = transform(lambda w, X, y: loss(w, X, y) + penalty(w))
    formula = tg.formula(f, *data(kind, rows, columns).values())
    other = data(kind, rows, columns, seed)
    np.testing.assert_allclose(evaluate(formula, **other), f(*other.values()), 1e-9, 1e-11)


def test_a_fact_from_the_example_is_stated_and_is_used_only_if_true():
    w, X, Y = data("one-hot", 7, 2).values()
    slope = tg.grad(SPELLINGS["one-hot"][0])
    formula = tg.formula(slope, w, X, Y)
    assert formula.text.startswith("# each row of y sums to 1\n")
    assert r"each\ row\ of\ y\ sums\ to\ 1" in formula.latex
    general = tg.formula(slope, w, X, 2 * Y)
    assert "#" not in general.text
    np.testing.assert_allclose(evaluate(general, w=w, X=X, y=Y + 1), slope(w, X, Y + 1))


def test_a_shift_of_the_scores_leaves_no_trace_in_any_derivative():
    shifted = lambda z: chances(z - z.max(1, keepdims=True))
    w, X, y = data("one-hot", 7, 2).values()
    for transform in tg.grad, tg.hessian:
        f = transform(lambda w, X, y: -mean(log(np.sum(y * shifted(X @ w), 1))))
        formula = tg.formula(f, w, X, y)
        assert "max(X @ w," not in formula.text.replace("softmax", "")
        np.testing.assert_allclose(evaluate(formula, w=w, X=X, y=y), f(w, X, y), 1e-9, 1e-11)


@pytest.mark.parametrize("loss", SPELLINGS["one-hot"])
@pytest.mark.parametrize("columns", [2, 5])
def test_the_softmax_hessian_is_one_expression_for_all_its_rows(loss, columns):
    formula = tg.formula(tg.hessian(loss), *data("one-hot", 7, columns).values())
    assert (
        formula.text.count("X.T @") == 1 and f" for E in reshape(eye({3 * columns})" in formula.text
    )
    other = data("one-hot", 7, columns, seed=1)
    np.testing.assert_allclose(evaluate(formula, **other), tg.hessian(loss)(*other.values()))
    render(formula.latex)


def test_terms_are_collected_through_an_added_axis():
    def loss(w, X, y):
        return -mean(y * log(h := chance(np.sum(X * w, 1))) + (1 - y) * log(1 - h))

    text = tg.formula(tg.grad(loss), *data("logistic", 7, 2).values()).text
    assert text == "mean(X*(sigmoid(sum(X*w, axis=1)) - y)[:, None], axis=0)"


def test_no_fact_is_taken_from_what_is_differentiated():
    slope = tg.grad(lambda a, b: np.sum(a * b[:, None] * b[:, None]), (0, 1))
    assert "#" not in tg.formula(slope, np.eye(2), np.ones(2)).text


def test_data_may_be_closed_over_or_in_columns_and_an_intercept_kept_apart():
    w, X, y = data("logistic", 7, 2).values()
    loss, textbook = SPELLINGS["logistic"][2], GRADIENTS["logistic"].format(7)
    assert tg.formula(tg.grad(lambda w: loss(w, X, y)), w).text == textbook
    assert tg.formula(tg.grad(loss_of_columns), w[:, None], X, y[:, None]).text == textbook
    second = tg.formula(tg.hessian(loss_of_columns), w[:, None], X, y[:, None]).text
    assert "@ X)/7" in second
    with_intercept = tg.grad(lambda w: tg.losses.half_mse(w[0] + X @ w[1:], y))
    assert tg.formula(with_intercept, np.ones(3)).text == (
        "hstack([mean(w[0] + X @ w[1:] - y), (X.T @ (w[0] + X @ w[1:] - y))/7])"
    )


def loss_of_columns(w, X, y):
    h = chance(X @ w)
    return -(y.T @ log(h) + (1 - y).T @ log(1 - h)) / len(y)


def test_the_latex_is_ready_for_a_slide():
    def J(theta, X, y):
        return SPELLINGS["logistic"][0](theta, X, y)

    latex = tg.formula(tg.grad(J), *data("logistic", 7, 2).values()).latex
    assert latex == (
        r"\nabla_{\theta} \, J = \frac{1}{n} \, {X}^{\top} \, "
        r"\left( \sigma\left( X \, \theta \right) - y \right) \qquad \left( n = 7 \right)"
    )
    render(latex)
