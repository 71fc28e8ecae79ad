"""Marks the exercises. You need not read or change this file."""

import sys
import traceback
from contextlib import contextmanager

import numpy as np

import tinygrad_edu as tg

random = np.random.default_rng(0)
X, x, y = random.normal(size=(8, 2)), random.normal(size=8), random.normal(size=8)
labels = np.array([0, 1, 2, 1, 0, 2, 2, 1])

HINTS = {
    "for ^": "In Python a power is written w**2, not w^2.",
    "object is not callable": "Is a * missing? Write 2 * (w - 1), not 2(w - 1).",
    "could not be broadcast": "Print each .shape. Is keepdims=True missing, or is * meant to be @?",
    "mismatch in its core dimension": "A @ B needs as many columns in A as rows in B. Try .T.",
}


class Wrong(Exception):
    """Says what is wrong with an answer."""


def mark(**tasks):
    """Run each task's check, and print a line about it. The exit status is 0 if all are right."""
    right = 0
    for name, check in tasks.items():
        try:
            with np.errstate(all="ignore"):
                check()
            right, verdict = right + 1, "right"
        except NotImplementedError as error:
            verdict = f"waiting for your answer on {line_of(error)}"
        except (Wrong, AssertionError) as error:
            verdict = f"not yet. {error}"
        except Exception as error:
            verdict = f"not yet. {type(error).__name__} on {line_of(error)}: {error}"
            verdict += "".join(f"\n  {hint}" for sign, hint in HINTS.items() if sign in str(error))
        print(f"{name}: {verdict}")
    print(f"{right} of {len(tasks)} right")
    if right < len(tasks):
        sys.exit(1)


def line_of(error):
    """The last line of the exercise that ran before the error."""
    exercise = sys.modules["__main__"].__file__
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == exercise]
    return f"line {lines[-1]}" if lines else "using your answer"


@contextmanager
def no_endless_loop():
    """Stop an answer that runs far more lines of Python than any right one does."""
    lines, previous = iter(range(200_000)), sys.gettrace()

    def count(frame, event, argument):
        if next(lines, None) is None:
            raise Wrong("The loop never ends. Do w and its slope change, and does w move downhill?")
        return count

    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(previous)


def numeric(found):
    if found is None:
        raise Wrong("It gave None: is `return` missing?")
    if isinstance(found, str):
        raise Wrong("It gave text: leave out the quotes, so that Python works the formula out.")
    return found


def same_shape(found, expected):
    if np.shape(numeric(found)) != np.shape(expected):
        words = lambda a: f"an array of shape {np.shape(a)}" if np.ndim(a) else "one number"
        hint = "Check each sum and mean: what should it add up? Or is * meant to be @?"
        raise Wrong(f"It gave {words(found)}, but should give {words(expected)}. {hint}")


def same(found, expected, case, tolerance=1e-9):
    same_shape(found, expected)
    found, expected = np.asarray(found), np.asarray(expected)
    for index in np.argwhere(~np.isclose(found, expected, rtol=tolerance, atol=tolerance)):
        at, place = tuple(index), f" at {index.tolist()}" if index.size else ""
        raise Wrong(f"{case}, it gave {found[at]:.7g}{place} instead of {expected[at]:.7g}.")


def is_gradient(gradient, cost, *args, argnums=0):
    """Two points, since a wrong formula can be right at one by luck."""
    for scale in [1, -0.6]:
        point = [scale * arg if i == argnums else arg for i, arg in enumerate(args)]
        same_shape(gradient(*point), point[argnums])
        if not (report := tg.check_gradient(cost, gradient, *point, argnums=argnums)):
            raise Wrong(report)


def slope(measured_slope, slope_of_sum, slope_of_chain):
    def measures():
        same(measured_slope(lambda w: w**2, 3.0), 6, "For w**2 at w = 3, with your nudge", 0.001)
        same(
            measured_slope(lambda w: 1 / w, 0.5), -4, "For 1 / w at w = 0.5, with your nudge", 0.001
        )

    mark(
        measured_slope=measures,
        slope_of_sum=lambda: is_gradient(slope_of_sum, lambda w: w**3 - 4 * w + 7, 1.5),
        slope_of_chain=lambda: is_gradient(slope_of_chain, lambda w: (3 * w - 6) ** 2, 1.5),
    )


def descent(step, descend, good_rate):
    f = lambda w: (w - 3) ** 2

    def steps():
        same(step(tg.grad(f), 1.0, 0.1), 1.4, "From w = 1, with slope -4 and rate 0.1")
        same(step(tg.grad(f), 4.0, 0.3), 3.4, "From w = 4, with slope 2 and rate 0.3")

    def descends():
        for start, rate in [(0.0, 0.1), (9.0, 0.01)]:
            case = f"On (w - 3) ** 2, from w = {start} at rate {rate}"
            with no_endless_loop():
                end = descend(lambda w: 2 * (w - 3), start, rate)
            same(end, 3, case, 0.0002)

    def arrives():
        w, rate = 0.0, numeric(good_rate())
        for _ in range(10):
            w = w - rate * 100 * (w - 1)
        if not abs(w - 1) < 0.01:
            cure = "It jumps over the bottom: go lower" if rate > 0.01 else "It crawls: go higher"
            raise Wrong(f"After 10 steps at rate {rate}, w is {w:.4g}. {cure}.")

    mark(step=steps, descend=descends, good_rate=arrives)


def line(loss, slope_for_w, slope_for_b):
    cost = lambda w, b, x, y: tg.losses.half_mse(w * x + b, y)
    args = 1.5, -0.7, x, y
    mark(
        loss=lambda: same(loss(*args), cost(*args), "As half the mean of 8 squared errors"),
        slope_for_w=lambda: is_gradient(slope_for_w, cost, *args),
        slope_for_b=lambda: is_gradient(slope_for_b, cost, *args, argnums=1),
    )


def logistic(probability, log_loss, gradient):
    cost = lambda w, X, y: tg.losses.binary_cross_entropy(X @ w, y)
    args = w, _, _ = np.array([0.5, -1.2]), X, 1.0 * (labels == 1)
    mark(
        probability=lambda: same(probability(w, X), tg.sigmoid(X @ w), "On 8 rows"),
        log_loss=lambda: same(log_loss(*args), cost(*args), "On 8 rows, with 1 - p where y is 0"),
        gradient=lambda: is_gradient(gradient, cost, *args),
    )


def softmax(softmax, cross_entropy, gradient):
    cost = lambda W, X, Y: tg.losses.cross_entropy(X @ W, Y)
    args = W, _, _ = random.normal(size=(2, 3)), X, np.eye(3)[labels]

    def normalises():
        same(softmax(X @ W), tg.softmax(X @ W), "On 8 rows")
        large = np.array([[1000.0, 999, 998], [1, 2, 3]])
        case = "With 1000, 999, 998 in one row and 1, 2, 3 below (each row has its own largest)"
        same(softmax(large.copy()), tg.softmax(large), case)

    mark(
        softmax=normalises,
        cross_entropy=lambda: same(cross_entropy(*args), cost(*args), "As the mean of 8 row sums"),
        gradient=lambda: is_gradient(gradient, cost, *args),
    )


def engine(Number, grad):
    from tinygrad_edu.testing import check_engine

    def rule(f, *values):
        numbers = [Number(value) for value in values]
        result, case = f(*numbers), f"For {' and '.join(map(str, values))}"
        if not isinstance(result, Number):
            raise Wrong(f"It should return a Number, not {result}.")
        same(result.value, f(*map(tg.Tensor, values)).item(), f"{case}, as the value")
        if any(isinstance(slope, Number) for _, slope in result.inputs):
            raise Wrong("A slope should be a plain number: use a Number's .value.")
        for i, number in enumerate(numbers):
            found = sum(slope for each, slope in result.inputs if each is number)
            which = ["self", "other"][i]
            same(found, tg.grad(f, i)(*values), f"{case}, as the slope for {which}")

    def passes_back():
        case = "Each share is the slope times self.grad. For log(log(x)) at x = 5"
        same(grad(lambda x: x.log().log(), 5.0), 1 / (5 * np.log(5)), case)
        same(grad(lambda x: x + x, 1.0), 2, "For x + x")

    def on_random_formulas():
        grad(lambda x: (x * x - x).exp(), 1.0)  # an answer that is missing is reported by its line
        check_engine(grad)

    mark(
        __sub__=lambda: rule(lambda a, b: a - b, 5.0, 3.0),
        __mul__=lambda: rule(lambda a, b: a * b, 5.0, 3.0),
        exp=lambda: rule(lambda a: a.exp(), 2.0),
        pass_back=passes_back,
        grad=on_random_formulas,
    )
