"""What classifiers add to a Model: labels and probabilities."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .. import metrics, ops
from ..core import Array
from ..estimator import explains_keywords
from ..tables import as_labels, check_lengths
from ..tensor.operators import Operators
from .definition import Params
from .model import Model

MOST_CLASSES = 2_000


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(Model):
    """A Model with labels, probabilities and accuracy. `row_loss` gets classes as 0, 1, 2...

    Its scores are one for each class, or a single one: the second class's less the first's.

    >>> class Hinge(tg.models.Classifier):
    ...     is_binary = True
    ...     def row_loss(self, scores, y):
    ...         return tg.relu(1 - (2 * y - 1) * scores)
    >>> Hinge().fit([1, 2, 8, 9], ["no", "no", "yes", "yes"]).predict([7])[0]
    'yes'
    """

    l2: float | None = None
    _estimator_type = "classifier"
    is_binary: ClassVar[bool] = False

    def start(self, columns: int, y: np.ndarray) -> Params:
        scores = () if self.is_binary else (len(self.classes_),)
        return {"w": np.zeros((columns, *scores)), "b": np.zeros(scores)[()]}

    def output(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0) * 1]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, for each row.

        >>> model = tg.models.LogisticRegression().fit([0, 0, 0, 0, 1, 1], list("aaabab"))
        >>> model.predict_proba([0]).round(2)
        array([[0.75, 0.25]])
        """
        return self._for_rows(_probabilities, X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores. With two classes it is one for each row, positive for the second class.

        >>> tg.models.LogisticRegression().fit([0, 1], ["a", "b"]).decision_function([0, 1]) > 0
        array([False,  True])
        """
        scores = self._for_rows(np.asarray, X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1:] == (2,) else scores

    @property
    def coef_(self) -> np.ndarray:
        return np.atleast_2d(super().coef_)

    @property
    def intercept_(self) -> np.ndarray:
        return np.broadcast_to(super().intercept_, len(self.coef_))

    def _checked_classes(self, classes: Any) -> Any:
        if classes is None:
            return vars(self).get("_named_classes")
        if set(classes) != set(getattr(self, "classes_", classes)):
            raise ValueError("classes differ from those of the first call: call fit to start again")
        return as_labels(classes, "classes")

    def _learn_classes(self, rows: int, y: Any, classes: Any) -> None:
        labels = as_labels(y, "y")
        check_lengths(rows, labels, "y")
        found = metrics.distinct(labels if classes is None else classes)
        if len(found) < 2:
            raise ValueError(
                f"y has only one class, {found.tolist()}: pass rows of at least two, or give "
                "partial_fit all the classes with classes=[...]"
            )
        if self.is_binary and len(found) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(found):,} classes: "
                "use SoftmaxRegression"
            )
        if len(found) > MOST_CLASSES or (classes is None and 100 < len(found) > 0.9 * rows):
            raise ValueError(
                f"y has {len(found):,} classes in {rows:,} rows, past the limit of "
                f"{MOST_CLASSES:,} classes or nearly one for each row. If y is a quantity, use "
                "LinearRegression; if it is an identifier, choose another column"
            )
        self.classes_ = found

    def _targets(self, y: Any) -> np.ndarray:
        return metrics.class_numbers(as_labels(y, "y"), self.classes_, "y")

    def _measure(self, y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
        accuracy = metrics.accuracy(y, predicted, sample_weight)
        if not accuracy:
            given, known = metrics.distinct(as_labels(y, "y")).tolist(), self.classes_.tolist()
            if set(given).isdisjoint(known):
                raise ValueError(
                    f"none of the labels in y, {given[:10]}, is among the classes {known[:10]}: "
                    "spell them as they were in fit"
                )
        return accuracy

    def _suits(self, scores: tuple[int, ...]) -> bool:
        if self.__sklearn_is_fitted__() or type(self).start is not Classifier.start:
            return not self.__sklearn_is_fitted__() or super()._suits(scores)
        return not scores if self.is_binary else len(scores) == 1 and scores[0] > 1

    def _row_losses(self, params: Params, X: Array, y: Array) -> Array:
        try:
            return super()._row_losses(params, X, y)
        except ValueError as error:
            if self.is_binary or not self._takes_one_score():
                raise
            raise ValueError(
                f"{type(self).__name__}.row_loss takes one score for each row, but is given one "
                "for each class: set is_binary = True in the class, and fit two classes"
            ) from error

    def _takes_one_score(self) -> bool:
        try:
            return self.row_loss(np.full(3, 0.5), np.array([0, 1, 1])).shape == (3,)
        except Exception:  # then the first error is the one to show
            return False

    def _loss_targets(self, y: Any, params: Params) -> Array:
        classes = getattr(self, "classes_", np.arange(0))
        if isinstance(y, Operators):
            if classes.dtype.kind not in "iuf" or (classes == np.arange(len(classes))).all():
                return y.reshape(-1)
            # An unknown label becomes -1, which the loss refuses.
            matches = y.reshape(-1, 1) == classes[None, :]
            return (matches * np.arange(1, len(classes) + 1)).sum(axis=1) - 1
        if len(classes):
            return self._targets(y)
        labels, count = as_labels(y, "y"), 2 if params["w"].ndim == 1 else params["w"].shape[1]
        return metrics.class_numbers(labels, metrics.likely_classes(labels, count), "y")


Classifier.__init__ = explains_keywords(Classifier.__init__)  # type: ignore[method-assign]


def _probabilities(scores: np.ndarray) -> np.ndarray:
    return ops.softmax(scores) if scores.ndim == 2 else ops.sigmoid(np.c_[-scores, scores])
