"""What classifiers add to a Model: labels, probabilities, and noticing separable classes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .. import metrics, ops
from ..moments import row_blocks
from ..tables import Names, as_labels, check_lengths
from ..tensor.operators import Operators
from .model import Model, Params, built_in
from .task import Rows

MOST_CLASSES = 2_000


@built_in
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
    typical_curvature: ClassVar[float] = 0.02
    is_binary: ClassVar[bool] = False

    def start(self, columns: int, y: np.ndarray) -> Params:
        scores = () if self.is_binary else (len(self.classes_),)
        return {"w": np.zeros((columns, *scores)), "b": np.zeros(scores)[()]}

    def output(self, scores: np.ndarray) -> np.ndarray:
        return self.classes_[_winners(scores)]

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
        return np.atleast_1d(super().intercept_)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        kind = ClassifierTags(multi_class=not self.is_binary)
        return Tags("classifier", TargetTags(required=True), classifier_tags=kind)

    def _learn_layout(self, X: np.ndarray, names: Names, y: Any, classes: Any) -> None:
        super()._learn_layout(X, names, y, classes)
        labels = as_labels(y, "y")
        check_lengths(len(X), labels, "y")
        found = metrics.distinct(labels if classes is None else as_labels(classes, "classes"))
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
        if len(found) > MOST_CLASSES or (classes is None and 100 < len(found) > 0.9 * len(X)):
            raise ValueError(
                f"y has {len(found):,} classes in {len(X):,} rows, past the limit of "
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
        if self.__sklearn_is_fitted__() or not self._inherits("start", Classifier):
            return super()._suits(scores)
        return not scores if self.is_binary else len(scores) == 1 and scores[0] > 1

    def _mean_loss(self, params: Params, X: Any, y: Any, weights: Any = None) -> Any:
        try:
            return super()._mean_loss(params, X, y, weights)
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

    def _loss_targets(self, y: Any, params: Params) -> Any:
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

    def _enough(self, y: np.ndarray, rounding: float) -> float:
        # The bowl is nearly flat where classes separate, as they do with next to no penalty, or
        # with a column for each row.
        is_flat = (self.l2 is not None and self.l2 < 1e-6) or len(y) <= self.n_features_in_
        return max(rounding, 1e-9 if is_flat else 1e-7)

    def _lacks_optimum(self, run: Any, params: Params, rows: Rows) -> str:
        X, y, weights = rows
        all_right, least_loss, some = True, np.inf, ""
        for block in row_blocks(len(X), X.shape[1]):
            counts = slice(None) if weights is None else weights[block] > 0
            scores, labels = self.scores(params, X[block])[counts], y[block][counts]
            if len(labels):
                all_right &= (_winners(scores) == labels).all() and scores.any()
                least_loss = min(least_loss, self.row_loss(scores, labels).min())
        if not all_right:
            # Some classes may still be separable. Then some rows are fitted almost perfectly, and
            # Newton's step stays long however small the gradient becomes.
            if run.descent or least_loss > 1e-6:
                return ""
            if np.abs(run.judge.parabola(run.point).step).max() < 1e-2:
                return ""
            some = "some of "
        return (
            f"{some}the classes are separable, so without a penalty there is no optimum: larger "
            "weights always lower the loss. Leave out l2, or set it above 0"
        )


def _winners(scores: np.ndarray) -> np.ndarray:
    return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    return ops.softmax(scores) if scores.ndim == 2 else ops.sigmoid(np.c_[-scores, scores])
