"""Three models with the same scores, X @ w + b, and three different losses."""

import numpy as np

from .. import losses
from ..core import Array
from .classifier import Classifier
from .definition import Params
from .model import Model


class LinearRegression(Model):
    """Predicts a quantity. Its loss is half the mean squared error. See `Model` for the options.

    >>> data = tg.datasets.load_height_weight("train")
    >>> model = tg.models.LinearRegression().fit(data.X, data.y)
    >>> print(model.intercept_.round(4), model.coef_.round(4))
    -33.7354 [0.5592]
    """

    def row_loss(self, scores: Array, y: Array) -> Array:
        return losses.half_mse(scores, y, reduce=False)

    def start(self, columns: int, y: np.ndarray) -> Params:
        return {"w": np.zeros(columns), "b": y.mean() if self.precondition else 0.0}


class LogisticRegression(Classifier):
    """Chooses between two classes. Its loss is the mean log-loss. See `Model` for the options.

    >>> tg.models.LogisticRegression().fit([1, 2, 8, 9], ["no", "no", "yes", "yes"]).predict([7])[0]
    'yes'
    """

    is_binary = True

    def row_loss(self, scores: Array, y: Array) -> Array:
        return losses.binary_cross_entropy(scores, y, reduce=False)


class SoftmaxRegression(Classifier):
    """Chooses among several classes. Its loss is the mean log-loss. See `Model` for the options.

    >>> tg.models.SoftmaxRegression().fit([1, 5, 9], ["low", "middle", "high"]).predict([4])[0]
    'middle'
    """

    def row_loss(self, scores: Array, y: Array) -> Array:
        return losses.cross_entropy(scores, y, reduce=False)
