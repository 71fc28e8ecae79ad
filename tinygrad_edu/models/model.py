"""The base of every model: all that follows from the four methods of its `Definition`."""

import copy
import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import losses, metrics
from ..core import Array
from ..estimator import explains_keywords
from ..moments import row_blocks
from ..ops.arrays import is_finite
from ..preprocessing import polynomial_features, train_test_split
from ..tables import (
    as_array,
    as_column,
    as_fitted_table,
    as_table,
    as_weights,
    check_finite,
    check_lengths,
    check_same_order,
    is_on_disk,
    precision_of,
)
from ..tensor.operators import Operators
from ..training.history import Result
from ..training.loop import warn_if_unfinished
from ..training.settings import Settings
from . import fitting, online, saving, summary, uncertainty
from .data import Data, Rows
from .definition import Definition, Fit, Params, objective
from .features import Features
from .precondition import times

PRE = '<pre style="word-break: normal">{}</pre>'  # JupyterLab would break a line inside a number
PLAIN_SCORES = Definition.scores


@dataclass(kw_only=True, eq=False, repr=False)
class Model(Definition):
    """A new model defines `row_loss`, and `scores`, `output` or `start` if it needs to.

    `fit` minimises the mean of `row_loss` + l1·Σ|w| + l2·Σw², with the intercept free.

    l2: None is no penalty if the loss then has a minimum, and otherwise a small one.
    degree: use every product of up to this many columns.
    precondition: descend in variables that make the loss a round bowl. It changes the speed and
        the path, never the objective.
    validation: a pair `(X, y)`, or a fraction of the rows to hold out.
    The other options are those of `tg.minimize`.

    >>> class Poisson(tg.models.Model):
    ...     def row_loss(self, scores, y):
    ...         return np.exp(scores) - y * scores
    ...     def output(self, scores):
    ...         return np.exp(scores)
    >>> Poisson().fit([0, 1, 2], [1, 2, 4]).predict([3]).round(6)
    array([8.])
    """

    _estimator_type = "regressor"

    @explains_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the parameters. If that fails, the earlier fit stays.

        >>> tg.models.LinearRegression().fit([1, 2, 3], [3, 5, 7]).coef_.round(6)
        array([2.])
        """
        saving.check_nothing_is_missing(self)
        settings, draft = fitting.settings_of(self), copy.copy(self)
        features, rows = draft._read(None, X, y, sample_weight)
        rows, held_out = draft._split(features, rows)
        with fitting.threads_for(rows, settings):
            fit = fitting.fit(Data(draft, features, rows), settings, held_out)
        return self._adopt(draft, fit, settings)

    @explains_keywords
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows, going on from the present fit: online learning.

        Without an `optimizer` it is SGD on small batches, at a measured rate that slowly falls.
        Least squares with up to 200 features does better: it remembers means and covariances,
        and so finds the best fit to all the rows so far, in whatever order they come.
        Give a classifier all its `classes` in the first call, if some are not in that `y`.

        >>> model = tg.models.LinearRegression()
        >>> for x in [1.0, 2.0, 3.0]:
        ...     model = model.partial_fit([x], [2 * x + 1])
        >>> model.coef_.round(3)
        array([2.])
        """
        saving.check_nothing_is_missing(self, but="validation")
        settings = fitting.settings_of(self, **online.ONE_EPOCH)
        draft, earlier = copy.copy(self), self._fitted if self.__sklearn_is_fitted__() else None
        online.check_can_go_on(self, earlier)
        classes = self._checked_classes(classes)
        if np.ndim(sample_weight) and not as_column(sample_weight, "sample_weight").any():
            # There is nothing to learn, but a mistake is still a mistake.
            table = self._table(X, earlier.features) if earlier else as_table(X)[0]
            check_lengths(len(table), as_array(y, "y"), "y")
            check_lengths(len(table), as_array(sample_weight, "sample_weight"), "sample_weight")
            vars(self)["_named_classes"] = classes
            return self
        features, rows = draft._read(
            earlier.features if earlier else None, X, y, sample_weight, classes
        )
        fit = online.partial_fit(Data(draft, features, rows, True, earlier), settings)
        return self._adopt(draft, fit, settings)

    def predict(self, X: Any) -> np.ndarray:
        """The prediction for each row. A frame's columns may come in any order.

        >>> tg.models.LinearRegression().fit([1, 2, 3], [3, 5, 7]).predict([10]).round(6)
        array([21.])
        """
        return self._for_rows(self.output, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or a classifier's accuracy.

        >>> x, y = [1, 2, 3], [1, 3, 2]
        >>> round(tg.models.LinearRegression().fit(x, y).score(x, y), 6)
        0.25
        """
        check_same_order(X, y, sample_weight=sample_weight)
        return self._measure(y, self.predict(X), sample_weight)

    def loss(self, params: Params, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """The objective that `fit` minimises, as a graph in `params` (see `result_.params`).

        With `l2=None` it has the penalty that `fit` chose, and before any fit it has none.

        >>> model = tg.models.LinearRegression()
        >>> tg.grad(model.loss)({"w": np.zeros(1), "b": 0.0}, [1, 2, 3], [1, 2, 3])["b"].item()
        -2.0
        """
        fit: Fit | None = vars(self).get("_fit")
        check_same_order(X, y, sample_weight=sample_weight)
        if not isinstance(X, Operators):
            X = self._table(X, fit.features) if fit else as_table(X)[0]
        if isinstance(sample_weight, Operators):
            weights = sample_weight / sample_weight.mean()
        else:
            weights = as_weights(sample_weight, len(X))
        X = polynomial_features(X, self.degree) if self.degree != 1 or X.ndim == 1 else X
        self._check_shapes(params, X.shape[1])
        w = params["w"]
        ridge = self.l2**0.5 * w if self.l2 else None
        if self.l2 is None and fit and fit.chosen_l2 is not None:
            origin = fit.features.origin
            own = w if origin is None else fit.features.shifted(w, 0 * w[0], origin)[0]
            ridge = times(fit.chosen_l2**0.5, own)
        value = objective(self, params, X, self._loss_targets(y, params), weights, ridge)
        return value + self.l1 * losses.l1(w) if self.l1 else value

    def standard_errors(self, X: Any, y: Any, sample_weight: Any = None) -> Params:
        """How far each parameter would typically move if the rows were drawn afresh.

        Pass the rows of the fit. The answer is shaped like `result_.params`. A weight counts a row
        that many times. Any `row_loss` but a squared error is taken as minus a log-likelihood.

        >>> x, y = [1, 2, 3, 4], [1, 3, 2, 4]
        >>> tg.models.LinearRegression().fit(x, y).standard_errors(x, y)["w"].round(3)
        array([0.424])
        """
        rows = self._read(self._fitted.features, X, y, sample_weight)[1]
        return uncertainty.standard_errors(self, self._fitted, rows)

    def summary(self) -> str:
        """The fitted equation with the columns' names, and how the fit ended.

        >>> print(tg.models.LinearRegression().fit({"hours": [1, 2, 3]}, [3, 5, 7]).summary())
        LinearRegression()
        y = 1 + 2 * hours
        ...
        """
        return summary.describe(self, self._fitted)

    def save(self, path: Any) -> None:
        """Write the fitted model to one `.npz` file, for `tg.models.load` (example there)."""
        saving.save(self, self._fitted, path)

    @property
    def result_(self) -> Result:
        return self._fitted.result

    @property
    def coef_(self) -> np.ndarray:
        """The weights, in the units of the columns that were given."""
        return _read_only(self.result_.params["w"].T)

    @property
    def intercept_(self) -> Array:
        return _read_only(self.result_.params["b"])[()]

    @property
    def n_iter_(self) -> int:
        return self.result_.steps

    @property
    def n_features_in_(self) -> int:
        return self._fitted.features.columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self._text_names(self._fitted.features.names)

    def _repr_html_(self) -> str | None:
        return None if not self.__sklearn_is_fitted__() else PRE.format(html.escape(self.summary()))

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __init_subclass__(cls) -> None:
        if "loss" in vars(cls):
            raise TypeError(
                f"fit would not use {cls.__name__}.loss, which Model builds from other methods: "
                "define row_loss(self, scores, y) instead, and scores(self, params, X) if needed"
            )

    @property
    def _fitted(self) -> Fit:
        self._check_fitted()
        return self._fit.as_edited()

    def _adopt(self, draft: Self, fit: Fit, settings: Settings) -> Self:
        """All the work was done on `draft`, so that a failure would change nothing here."""
        if fit.result.status == "diverged":
            raise RuntimeError(f"{type(self).__name__} was not fitted: it {fit.result.message}")
        vars(self).update(vars(draft))
        self._fit: Fit = fit
        warn_if_unfinished(fit.result, settings)
        return self

    # Reading the rows.

    def _read(
        self, features: Features | None, X: Any, y: Any, sample_weight: Any, classes: Any = None
    ) -> tuple[Features, Rows]:
        """The rows, checked against each other and the `features` of an earlier call, if any."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None: "
                "call fit(X, y)"
            )
        check_same_order(X, y, sample_weight=sample_weight)
        if features:
            table = self._table(X, features)
        else:
            (table, names), name = as_table(X), getattr(y, "name", "")
            precision, name = precision_of(X, table), name if isinstance(name, str) else ""
            features = Features(table.shape[1], names, self.degree, None, precision, name)
            self._learn_classes(len(table), y, classes)
        targets, weights = self._targets(y), as_weights(sample_weight, len(table))
        check_lengths(len(table), targets, "y")
        # Otherwise the moments will find a NaN or infinity, with no further reading of the table.
        if features.degree != 1 or weights is not None or self.validation is not None:
            check_finite(table, "X", features.names)
        if weights is None:
            return features, Rows(table, targets)
        mean = as_array(sample_weight, "sample_weight").astype(float).mean()
        return features, Rows(table, targets, weights, float(mean))

    def _split(self, features: Features, rows: Rows) -> tuple[Rows, Rows | None]:
        """The rows to train on, and those to watch."""
        validation, count = self.validation, len(rows.y)
        if validation is None:
            return rows, None
        if isinstance(validation, tuple | list) and len(validation) == 2:
            try:
                return rows, self._read(features, validation[0], validation[1], None)[1]
            except (ValueError, TypeError) as error:
                raise type(error)(f"in validation: {error}") from None
        if not isinstance(validation, float | np.floating) or not 0 < validation <= 1 - 1 / count:
            raise ValueError(
                f"validation must be a pair (X, y), or a fraction such as 0.2 that leaves some of "
                f"the {count:,} rows to train on"
            )
        if is_on_disk(rows.X):
            raise ValueError(
                "holding out a fraction would copy this memory-mapped X: fit on X[:n], and pass "
                "validation=(X[n:], y[n:])"
            )
        kept, held = train_test_split(np.arange(count), test_size=float(validation), seed=self.seed)
        return rows.some(kept), rows.some(held)

    def _table(self, X: Any, features: Features) -> np.ndarray:
        return as_fitted_table(X, features.columns, features.names, type(self).__name__)

    def _check_shapes(self, params: Params, columns: int) -> None:
        cure = (
            'pass {"w": ..., "b": ...} shaped as in result_.params, where "w" has a row for each '
            "column of X. coef_ has them the other way round"
        )
        if not isinstance(params, Mapping) or not {"w", "b"} <= params.keys():
            raise TypeError(f'params must be a dict with "w" and "b": {cure}')
        w, b = (x.shape if hasattr(x, "shape") else np.shape(x) for x in (params["w"], params["b"]))
        if w[:1] != (columns,) or not self._suits(w[1:]):
            raise ValueError(
                f'params has "w" of shape {w} and "b" of shape {b}, for {columns} columns: {cure}'
            )

    def _for_rows(self, finish: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        """`finish(scores)` for every row, with no large copy of `X`."""
        fit = self._fitted
        features, params = fit.features, fit.params
        table, parts, blocks = self._table(X, features), [], [slice(None)]
        is_plain = features.degree == 1 and getattr(self.scores, "__func__", None) is PLAIN_SCORES
        if not (is_plain and table.dtype == np.float64 and table.flags.forc) or is_on_disk(table):
            blocks = row_blocks(len(table), max(len(params["w"]), table.shape[1]), least=256)
        for rows in blocks:
            with np.errstate(all="ignore"):
                scores = self.scores(params, features.of(table[rows]))
            # A NaN or infinity in X spoils linear scores, and those are quicker to check.
            if not is_finite(scores if is_plain else table[rows]):
                check_finite(table, "X", features.names)
            parts.append(finish(scores))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    # What a Classifier does differently.

    def _learn_classes(self, rows: int, y: Any, classes: Any) -> None:
        """A quantity has none."""

    def _checked_classes(self, classes: Any) -> Any:
        if classes is not None:
            raise TypeError(
                f"the third argument of partial_fit is classes, and {type(self).__name__} has "
                "none: pass weights by name, as sample_weight=..."
            )

    def _targets(self, y: Any) -> np.ndarray:
        """`y` as `row_loss` wants it."""
        targets = as_column(y, "y")
        check_finite(targets, "y")
        return targets

    def _loss_targets(self, y: Any, params: Params) -> Array:
        """`_targets` for `loss`, which may be given a Tensor, and may come before any fit."""
        return y.reshape(-1) if isinstance(y, Operators) else self._targets(y)

    def _suits(self, scores: tuple[int, ...]) -> bool:
        """Whether one row's scores can have this shape."""
        params = self._fit.params if self.__sklearn_is_fitted__() else self.start(1, np.zeros(1))
        return scores == np.shape(params["b"])

    def _measure(self, y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
        return metrics.r2(y, predicted, sample_weight)


Model.__init__ = explains_keywords(Model.__init__)  # type: ignore[method-assign]


def _read_only(values: Array) -> np.ndarray:
    """A model may predict from other numbers than it reports, so a write could be lost."""
    return np.broadcast_to(values, np.shape(values))
