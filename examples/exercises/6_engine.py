"""Exercise 6: a `backward()` of your own. Read sections 1 and 2 of docs/tutorial.md first.

Replace each `raise NotImplementedError` with your answer, and run this file to be marked.
"""

import marks
import numpy as np


class Number:
    """A value that remembers its inputs, each with a slope: how fast it moves when that input does.

    Python turns `a + b` into `a.__add__(b)`, `a * b` into `a.__mul__(b)`, and so on.
    """

    def __init__(self, value, inputs=()):
        self.value, self.inputs, self.grad = value, inputs, 0.0

    def __add__(self, other):
        return Number(self.value + other.value, [(self, 1), (other, 1)])

    def __truediv__(self, other):
        a, b = self.value, other.value
        return Number(a / b, [(self, 1 / b), (other, -a / b**2)])

    def log(self):
        return Number(np.log(self.value), [(self, 1 / self.value)])

    def __sub__(self, other):
        """`self - other`. Follow the pattern of `__add__`."""
        raise NotImplementedError

    def __mul__(self, other):
        """`self * other`. To find the slope for one, think of the other as a fixed number."""
        raise NotImplementedError

    def exp(self):
        """The slope of `np.exp` is its own value."""
        raise NotImplementedError

    def pass_back(self):
        """The chain rule. `self.grad` is how fast the final result moves when this Number does.

        Give each `(number, slope)` in `self.inputs` its share, in `number.grad`. A Number that
        is used twice, as in `x + x`, gets a share from each use.
        """
        raise NotImplementedError

    def backward(self):
        order = []  # every Number comes after its inputs

        def visit(number):
            if number not in order:
                for each, _ in number.inputs:
                    visit(each)
                order.append(number)

        visit(self)
        self.grad = 1.0
        for number in reversed(order):
            number.pass_back()


def grad(f, x):
    """The slope of `f` at `x`, as `tg.grad(f)(x)` gives it."""
    x = Number(x)
    f(x).backward()
    return x.grad


marks.engine(Number, grad)
