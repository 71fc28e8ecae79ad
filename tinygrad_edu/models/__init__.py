"""Estimators in scikit-learn's style. Each is a score function and a loss, and nothing more.

`linear` has the three. `definition` says what a model is and builds its one objective, which `task`
hands to a descent in the variables of `precondition`. `fitting` and `online` do that for `fit` and
`partial_fit`, and `model` is the face that users see.

>>> iris = tg.datasets.load_iris()
>>> tg.models.SoftmaxRegression().fit(iris.X, iris.y).score(iris.X, iris.y) > 0.95
True
"""

from .classifier import Classifier
from .closed_form import least_squares
from .linear import LinearRegression, LogisticRegression, SoftmaxRegression
from .loading import load
from .model import Model

__all__ = [
    "LinearRegression",
    "LogisticRegression",
    "SoftmaxRegression",
    "Model",
    "Classifier",
    "least_squares",
    "load",
]
