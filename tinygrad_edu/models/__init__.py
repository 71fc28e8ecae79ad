"""Estimators in scikit-learn's style. Each is a score function and a loss, and nothing more.

`linear` defines the three. `model` is their base, `fitting` hands a model to the training loop in
the variables of `precondition`, `online` goes on from a fit, and `saving` keeps one in a file.

>>> iris = tg.datasets.load_iris()
>>> tg.models.SoftmaxRegression().fit(iris.X, iris.y).score(iris.X, iris.y) > 0.95
True
"""

from .classifier import Classifier
from .closed_form import least_squares
from .linear import LinearRegression, LogisticRegression, SoftmaxRegression
from .model import Model
from .saving import load

__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "SoftmaxRegression",
    "Model",
    "Classifier",
    "least_squares",
    "load",
]
