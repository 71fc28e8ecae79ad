"""The costs and gradients of lessons 1, 3 and 5, to ten digits."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg

close = partial(assert_allclose, rtol=1e-9, atol=1e-15)


def cost(line, x, y):
    intercept, slope = line
    return ((intercept + slope * np.array(x) - y) ** 2).mean() / 2


def best_line(x, y):
    """The cost is a bowl, so one Newton step from anywhere lands at its bottom."""
    start = np.zeros(2)
    return -np.linalg.solve(tg.hessian(cost)(start, x, y), tg.grad(cost)(start, x, y))


# Lesson 1: the cost function, minimised by hand

X = [3, 5, 3.25, 1.5]


@pytest.mark.parametrize(
    "last_y, slope, value, derivative",
    [
        (0.75, 0.5, 0.0078125, 0.3125),
        (0.75, 0, 1.314453125, -5.5390625),
        (0.75, 709 / 1498, 0.003640270360, 0),
        (1, 0.5, 0.015625, 0.21875),
        (1, 0, 1.369140625, -5.6328125),
        (1, 103 / 214, 0.01358060748, 0),
    ],
)
def test_a_line_through_the_origin(last_y, slope, value, derivative):
    J = lambda w: cost((0, w), X, [1.5, 2.25, 1.625, last_y])
    w = tg.Tensor(slope, requires_grad=True)
    J(w).backward()
    close([J(w).item(), w.grad], [value, derivative])
    close(tg.hessian(J)(slope), 11.703125)


@pytest.mark.parametrize(
    "last_y, line, value",
    [
        (0.75, [0.1715189873, 0.4265822785], 0.001700949367),
        (1, [0.4518987342, 0.3582278481], 0.0001186708861),
    ],
)
def test_both_weights_free(last_y, line, value):
    y = [1.5, 2.25, 1.625, last_y]
    close(best_line(X, y), line)
    close(cost(best_line(X, y), X, y), value)


# Lesson 3: exponentials, logarithms and log-loss


def values_and_slopes(f, points):
    return np.transpose([tg.value_and_grad(f)(x) for x in points])


def test_a_linear_function_has_one_slope():
    found = values_and_slopes(lambda c: 1.8 * c + 32, [-10, 0, 10, 20, 30])
    close(found, [[14, 32, 50, 68, 86], [1.8] * 5])


def test_exp_is_its_own_slope():
    powers = [0.006737946999, 0.3678794412, 1, 2.718281828, 148.4131591, 1.014232055e304]
    close(values_and_slopes(np.exp, [-5, -1, 0, 1, 5, 700]), [powers, powers])


def test_logarithms():
    close(tg.value_and_grad(np.log2)(8), [3, 1 / (8 * np.log(2))])
    close(tg.value_and_grad(np.log10)(1000), [3, 1 / (1000 * np.log(10))])
    p = np.array([0.99, 0.9, 0.5, 0.1, 0.05, 0.01])
    losses = [0.01005033585, 0.1053605157, 0.6931471806, 2.302585093, 2.995732274, 4.605170186]
    close(values_and_slopes(lambda p: -np.log(p), p), [losses, -1 / p])


def test_a_sum_of_logs_survives_where_the_product_underflows():
    halves = tg.Tensor(np.full(1100, 0.5))
    close(halves[:1000].prod().item() * 1e302, 9.332636185)
    assert halves.prod().item() == 0
    close(halves.log().sum().item(), -762.4618986)


@pytest.mark.parametrize("sigmoid", [tg.sigmoid, lambda z: 1 / (1 + np.exp(-z))])
def test_sigmoid(sigmoid):
    values, slopes = values_and_slopes(sigmoid, [-6, -2, 0, 2, 6])
    close(values, [0.002472623157, 0.1192029220, 0.5, 0.8807970780, 0.9975273768])
    close(slopes, [0.002466509291, 0.1049935854, 0.25, 0.1049935854, 0.002466509291])


@pytest.mark.parametrize("shift", [0, 100, 998])
def test_softmax_ignores_a_shift(shift):
    scores = np.array([2.0, 1, 0]) + shift
    close(tg.softmax(scores), [0.6652409558, 0.2447284711, 0.09003057317])
    close(-tg.log_softmax(scores), [0.4076059644, 1.407605964, 2.407605964])


def second_class_by_hand(z):
    e = np.exp(z - z.max())
    return -np.log(e / e.sum())[1]


@pytest.mark.parametrize("loss", [second_class_by_hand, lambda z: tg.losses.cross_entropy(z, 1)])
@pytest.mark.parametrize(
    "scores, value, gradient",
    [
        ([2, 1, 0], 1.407605964, [0.6652409558, -0.7552715289, 0.09003057317]),
        ([2, 2, 0], 0.7586236757, [0.4683105308, -0.5316894692, 0.06337893833]),
    ],
)
def test_the_loss_of_the_second_class(loss, scores, value, gradient):
    found, slopes = tg.value_and_grad(loss)(np.array(scores))
    close([found, *slopes], [value, *gradient])


def test_equal_accuracy_can_hide_a_worse_log_loss():
    close(tg.losses.log_loss([0.9, 0.8, 0.6, 0.4], [1, 1, 1, 1]), 0.4389051057)
    close(tg.losses.log_loss([0.6, 0.6, 0.6, 0.05], [1, 1, 1, 1]), 1.132052286)


# Lesson 5: seeing the cost function


def test_the_parabola_of_three_points():
    found = values_and_slopes(lambda w: cost((0, w), [1, 2, 3], [1, 2, 3]), [1, 0.5, 0])
    close(found, [[0, 0.5833333333, 2.333333333], [0, -2.333333333, -4.666666667]])


def test_two_houses():
    x, y, origin = [1, 2], [300, 500], np.zeros(2)
    value, gradient = tg.value_and_grad(cost)(origin, x, y)
    close([value, *gradient], [85000, -400, -650])
    close(best_line(x, y), [100, 200])
    close(np.linalg.eigvalsh(tg.hessian(cost)(origin, x, y)), [0.07294901688, 3.427050983])


def test_six_houses():
    x, y, origin = [1, 1.7, 2, 2.5, 3, 3.2], [250, 300, 480, 430, 630, 730], np.zeros(2)
    value, gradient = tg.value_and_grad(cost)(origin, x, y)
    close([value, *gradient], [124800, -470, -1170.166667])
    close(best_line(x, y), [1255 / 518, 54225 / 259])
    close(cost(best_line(x, y), x, y), 1735.883205)
    close(np.linalg.eigvalsh(tg.hessian(cost)(origin, x, y)), [0.08889662240, 6.474436711])
