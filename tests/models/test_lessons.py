"""The fits of lessons 1, 2, 4 and 5, whose right values are known to ten digits."""

import numpy as np
import pytest
from pytest import approx

import tinygrad_edu as tg
from tinygrad_edu.models import LinearRegression, least_squares

TENTHS = np.arange(10) / 9
WAVE = [0.12, 0.55, 1.10, 0.74, 0.45, -0.42, -0.75, -1.08, -0.52, -0.10]


@pytest.mark.parametrize(
    "x, y, has_intercept, w, b, cost",
    [
        ([3, 5, 3.25, 1.5], [1.5, 2.25, 1.625, 0.75], False, 709 / 1498, 0, 0.003640270360),
        ([3, 5, 3.25, 1.5], [1.5, 2.25, 1.625, 1], False, 103 / 214, 0, 0.01358060748),
        (
            [3, 5, 3.25, 1.5],
            [1.5, 2.25, 1.625, 0.75],
            True,
            0.4265822785,
            0.1715189873,
            0.001700949367,
        ),
        (
            [3, 5, 3.25, 1.5],
            [1.5, 2.25, 1.625, 1],
            True,
            0.3582278481,
            0.4518987342,
            0.0001186708861,
        ),
        (
            [17, 21, 35, 39, 50, 65],
            [132, 150, 160, 162, 149, 170],
            True,
            5351 / 9677,
            132.9129896,
            8.038289754**2 / 2,
        ),
        ([1, 2, 3], [1, 2, 3], False, 1, 0, 0),
        ([1, 2], [300, 500], True, 200, 100, 0),
        (
            [1, 1.7, 2, 2.5, 3, 3.2],
            [250, 300, 480, 430, 630, 730],
            True,
            54225 / 259,
            1255 / 518,
            1735.883205,
        ),
    ],
)
def test_lines(x, y, has_intercept, w, b, cost):
    model = LinearRegression(fit_intercept=has_intercept).fit(x, y)
    found = model.coef_[0], model.intercept_, model.result_.loss
    assert found == approx((w, b, cost), rel=1e-9)
    assert np.append(*least_squares(x, y, has_intercept)) == approx([w, b], rel=1e-9)


def test_height_and_weight():
    train, everyone = tg.datasets.load_height_weight("train"), tg.datasets.load_height_weight()
    line = lambda model: approx([model.intercept_, *model.coef_], rel=1e-9)
    model = LinearRegression().fit(train.X, train.y)
    assert line(model) == [-239319 / 7094, 3967 / 7094]
    assert model.predict([155, 160]) == approx([52.94135889, 55.73738370], rel=1e-9)
    assert model.score(train.X, train.y) == approx(0.9944856922, rel=1e-9)
    assert line(model.fit(everyone.X, everyone.y)) == [-34.54231975, 0.5638154948]
    with_outlier = np.append(train.X, 150), np.append(train.y, 90)
    assert line(model.fit(*with_outlier)) == [22.21867545, 0.2377598546]


def test_raw_heights_diverge_above_the_lessons_rate():
    data = tg.datasets.load_height_weight("train")
    model = LinearRegression(optimizer=tg.optim.SGD(lr=1e-4), precondition=False)
    with pytest.raises(RuntimeError, match="rates above 7.2e-05 are unstable"):
        model.fit(data.X, data.y)


@pytest.mark.parametrize(
    "columns, rmse, mae, r2",
    [
        (list(range(13)), 4.679191296, 3.270862811, 0.7406426641),
        ([*range(11), 12], 4.735998463, 3.356306046, 0.7343070438),
        ([5, 12], 5.523809263, 3.952580067, 0.6385616063),
    ],
)
def test_boston_errors(boston, columns, rmse, mae, r2):
    X, y = boston[0][:, columns], boston[1]
    predicted = LinearRegression().fit(X, y).predict(X)
    found = [metric(y, predicted) for metric in (tg.metrics.rmse, tg.metrics.mae, tg.metrics.r2)]
    assert found == approx([rmse, mae, r2], rel=1e-9)


def test_boston_coefficients(boston):
    model = LinearRegression().fit(*boston)
    expected = [-0.1080113578, 0.04642045837, 0.02055862637, 2.686733819, -17.76661123]
    expected += [3.809865207, 0.0006922246403, -1.475566846, 0.3060494790, -0.01233459392]
    expected += [-0.9527472317, 0.009311683274, -0.5247583779, 36.45948839]
    assert [*model.coef_, model.intercept_] == approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "degree, l2, train, test, norm, objective",
    [
        (0, 0, 0.6679738019, 0.7071640545, 0, 0.2230945),
        (1, 0, 0.4958676510, 0.4542699120, 1.402363636, 0.1229423636),
        (3, 0, 0.1475211731, 0.1013902832, 36.70228353, 0.01088124825),
        (9, 0, 0, 0.7618421369, 823140.4484, 0),
        (9, 1e-4, 0.1861587848, 0.1566132108, 11.53208463, 0.03062644418),
        (9, 1e-2, 0.3901057587, 0.3723826890, 1.569871360, 0.1007362124),
    ],
)
def test_polynomials(degree, l2, train, test, norm, objective):
    model = LinearRegression(degree=degree, l2=l2).fit(TENTHS, WAVE)
    middles = TENTHS[1:] - 1 / 18
    found = (
        tg.metrics.rmse(WAVE, model.predict(TENTHS)),
        tg.metrics.rmse(np.sin(2 * np.pi * middles), model.predict(middles)),
        np.linalg.norm(model.coef_),
        model.result_.loss,
    )
    assert found == approx((train, test, norm, objective), rel=1e-8, abs=1e-9)


@pytest.mark.parametrize("optimizer", [None, tg.optim.LBFGS(), tg.optim.Newton()])
@pytest.mark.parametrize(
    "l1, weights, objective",
    [
        (1e-2, [0.6261677181, 0, -2.447113740, 0, 0, 0, 0, 0, 0, 1.645013613], 0.1041447854),
        (
            1e-3,
            [0.2776924965, 4.633944971, -10.80112070, 0, 0, 6.058832432, 0, 0, 0, -0.1687692180],
            0.04041290667,
        ),
    ],
)
def test_lasso_has_exact_zeros(optimizer, l1, weights, objective):
    model = LinearRegression(degree=9, l1=l1, optimizer=optimizer).fit(TENTHS, WAVE)
    assert [model.intercept_, *model.coef_] == approx(weights, rel=1e-6, abs=0)
    assert model.result_.loss == approx(objective, rel=1e-9)


def test_soft_thresholding_finds_all_seven_zeros():
    sgd = tg.optim.SGD(lr=0.5)
    model = LinearRegression(degree=9, l1=1e-2, optimizer=sgd, max_steps=20_000, precondition=False)
    assert np.flatnonzero(model.fit(TENTHS, WAVE).coef_).tolist() == [1, 8]


def test_plain_descent_hides_the_overfit():
    sgd = tg.optim.SGD(lr=0.8)
    model = LinearRegression(degree=9, optimizer=sgd, max_steps=5000, precondition=False)
    predicted = model.fit(TENTHS, WAVE).predict(TENTHS)
    assert round(tg.metrics.rmse(WAVE, predicted), 3) == 0.174
    assert round(np.linalg.norm(model.coef_), 1) == 12.5
