"""The base of every model: four small methods to override, and all that follows from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from .. import losses, metrics
from ..moments import Moments, row_blocks
from ..ops.arrays import is_finite
from ..preprocessing import polynomial_features
from ..tables import (
    Names,
    as_column,
    as_fitted_table,
    as_table,
    as_weights,
    check_finite,
    check_same_order,
    is_on_disk,
)
from ..tensor.operators import Operators
from ..training.descent import Memory
from ..training.history import Result
from . import fitting, powers, saving, summary
from .estimator import Estimator, explains_keywords
from .task import Rows, default_l2

Params = dict[str, Any]
Kind = TypeVar("Kind", bound=type)

DEFINING = "scores", "row_loss", "output", "start"
# The functions that our own classes came with. A subclass, an instance or a patch can replace any.
ORIGINALS: dict[type, dict[str, Any]] = {}


def built_in(kind: Kind) -> Kind:
    """Mark a class as one of the library's own."""
    ORIGINALS[kind] = {name: getattr(kind, name) for name in DEFINING}
    if "__init__" in vars(kind):
        kind.__init__ = explains_keywords(kind.__init__)  # type: ignore[misc]
    return kind


@built_in
@dataclass(kw_only=True, eq=False, repr=False)
class Model(Estimator):
    """A new model defines `row_loss`, and `scores`, `output` or `start` if it needs to.

    `fit` minimises the mean of `row_loss` + l1·Σ|w| + l2·Σw², with the intercept free.

    l2: None means 1e-4 on the weights that standardised columns would have.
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

    l1: float = 0.0
    l2: float | None = 0.0
    degree: int = 1
    fit_intercept: bool = True
    precondition: bool = True
    optimizer: Any = None
    batch_size: int | None = None
    epochs: int | None = None
    max_steps: int | None = None
    gtol: float | None = None
    validation: Any = None
    patience: int | None = None
    seed: Any = 0
    callback: Callable[..., Any] | None = None
    progress: bool | str = "auto"
    backend: str = "auto"

    # Roughly how curved `row_loss` is at a good fit. It tunes preconditioning, and so only speed.
    typical_curvature: ClassVar[float] = 1.0

    # What a model is.

    def scores(self, params: Params, X: Any) -> Any:
        """The raw score of each row. `params["w"]` has one row for each column of `X`."""
        return X @ params["w"] + params["b"]

    def row_loss(self, scores: Any, y: Any) -> Any:
        """The loss of each row."""
        raise NotImplementedError(f"define {type(self).__name__}.row_loss(self, scores, y)")

    def output(self, scores: np.ndarray) -> np.ndarray:
        """What `predict` returns for these scores."""
        return scores

    def start(self, columns: int, y: np.ndarray) -> Params:
        """The first parameters, for standardised columns. Keys beyond "w" and "b" are your own."""
        return {"w": np.zeros(columns), "b": 0.0}

    # What follows.

    @explains_keywords
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the parameters. If that fails, the earlier fit stays.

        >>> tg.models.LinearRegression().fit([1, 2, 3], [3, 5, 7]).coef_.round(6)
        array([2.])
        """
        fitting.fit(self, X, y, sample_weight)
        return self

    @explains_keywords
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows, going on from the present fit: online learning.

        Without an `optimizer` it is SGD on batches of 16, at a measured rate that slowly falls.
        `LinearRegression` with up to 200 features does better: it remembers means and covariances,
        and so finds the best fit to all the rows so far, in whatever order they come.
        Give a classifier all its `classes` in the first call, if some are not in that `y`.

        >>> model = tg.models.LinearRegression()
        >>> for x in [1.0, 2.0, 3.0]:
        ...     model = model.partial_fit([x], [2 * x + 1])
        >>> model.coef_.round(3)
        array([2.])
        """
        fitting.partial_fit(self, X, y, classes, sample_weight)
        return self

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

    def loss(self, params: Params, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The objective that `fit` minimises, as a graph in `params` (see `result_.params`).

        >>> model = tg.models.LinearRegression()
        >>> tg.grad(model.loss)({"w": np.zeros(1), "b": 0.0}, [1, 2, 3], [1, 2, 3])["b"].item()
        -2.0
        """
        is_fitted = self.__sklearn_is_fitted__()
        if not isinstance(X, Operators):
            X = self._table(X) if is_fitted else as_table(X)[0]
        if isinstance(sample_weight, Operators):
            weights = sample_weight / sample_weight.mean()
        else:
            weights = as_weights(sample_weight, len(X))
        X = polynomial_features(X, self.degree) if self.degree != 1 or X.ndim == 1 else X
        self._check_shapes(params, X.shape[1])
        l2 = self.l2
        if l2 is None:
            mean = lambda table: table.mean(axis=0) if weights is None else weights @ table / len(X)
            is_known = is_fitted and self._origin is None
            l2 = default_l2(self._seen.variance if is_known else mean((X - mean(X)) ** 2))
        value = self._mean_loss(params, X, self._loss_targets(y, params), weights)
        value = value + (l2 * params["w"].T ** 2).sum()
        return value + self.l1 * losses.l1(params["w"]) if self.l1 else value

    def summary(self) -> str:
        """The fitted equation with the columns' names, and how the fit ended.

        >>> print(tg.models.LinearRegression().fit({"hours": [1, 2, 3]}, [3, 5, 7]).summary())
        LinearRegression()
        y = 1 + 2 * hours
        ...
        """
        self._check_fitted()
        return summary.describe(self)

    def save(self, path: Any) -> None:
        """Write the fitted model to one `.npz` file, for `tg.models.load` (example there)."""
        self._check_fitted()
        saving.save(self, path)

    @property
    def coef_(self) -> np.ndarray:
        """The weights, in the units of the columns that were given."""
        self._check_fitted()
        return self.result_.params["w"].T

    @property
    def intercept_(self) -> Any:
        self._check_fitted()
        return self.result_.params["b"]

    @property
    def n_iter_(self) -> int:
        self._check_fitted()
        return self.result_.steps

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._check_fitted()
        if not self._names or not all(isinstance(name, str) for name in self._names):
            raise AttributeError("this model was fitted on columns without names")
        return np.array(self._names, object)

    def __init_subclass__(cls) -> None:
        if "loss" in vars(cls):
            raise TypeError(
                f"fit would not use {cls.__name__}.loss, which Model builds from other methods: "
                "define row_loss(self, scores, y) instead, and scores(self, params, X) if needed"
            )

    def _inherits(self, name: str, kind: type | None = None) -> bool:
        """Whether this method is the very function that `kind` came with. The default is Model."""
        return getattr(getattr(self, name), "__func__", None) is ORIGINALS[kind or Model][name]

    def _is_built_in(self) -> bool:
        """Whether all that defines this model is ours: so it is convex, and safe to compile."""
        kind = type(self)
        return kind in ORIGINALS and all(self._inherits(name, kind) for name in DEFINING)

    def _is_least_squares(self) -> bool:
        return self._is_built_in() and not hasattr(self, "classes_")

    def _can_precondition(self) -> bool:
        """Weight decay acts on whatever variables the optimizer sees, so it must see the user's."""
        return self.precondition and not getattr(self.optimizer, "weight_decay", 0)

    def _set_fit(self, result: Result, joint: Moments, memory: Memory | None) -> None:
        """`result` has the parameters for `_features`. It is left with those of the user."""
        self._centred_params = None
        if self._origin is not None:
            self._centred_params, entries = result.params, [result.params, *result.history.params]
            result.params, *result.history.params = self._for_user(entries)
        joint.covariance = None  # it can be large, and going on needs only a root
        self.result_, self._joint, self._memory = result, joint, memory

    def _for_user(self, entries: list[Params]) -> list[Params]:
        assert self._origin is not None
        return powers.multiplied_out(entries, self._origin, self._degree)

    @property
    def _params(self) -> Params:
        """The parameters that go with `_features`."""
        return self._centred_params or self.result_.params

    @property
    def _seen(self) -> Moments:
        """The moments of the features so far. `_joint` may have the target's after them."""
        return self._joint.first(len(self.result_.params["w"]))

    def _learn_layout(self, X: np.ndarray, names: Names, y: Any, classes: Any) -> None:
        """Note what later calls must agree with."""
        self.n_features_in_, self._names, self._degree = X.shape[1], names, self.degree
        self._has_intercept = self.fit_intercept
        self._origin: np.ndarray | None = None  # what powers are measured from, if not zero
        self._target_name = name if isinstance(name := getattr(y, "name", None), str) else ""

    def _targets(self, y: Any) -> np.ndarray:
        """`y` as `row_loss` wants it."""
        targets = as_column(y, "y")
        check_finite(targets, "y")
        return targets

    def _loss_targets(self, y: Any, params: Params) -> Any:
        """`_targets` for `loss`, which may be given a Tensor, and may come before any fit."""
        return y.reshape(-1) if isinstance(y, Operators) else self._targets(y)

    def _table(self, X: Any) -> np.ndarray:
        return as_fitted_table(X, self.n_features_in_, self._names, type(self).__name__)

    def _features(self, table: np.ndarray) -> np.ndarray:
        if self._origin is not None:
            table = powers.centred(table, self._origin)
        return table if self._degree == 1 else polynomial_features(table, self._degree)

    def _measure(self, y: Any, predicted: np.ndarray, sample_weight: Any) -> float:
        return metrics.r2(y, predicted, sample_weight)

    def _check_shapes(self, params: Any, columns: int) -> None:
        cure = (
            'pass {"w": ..., "b": ...} shaped as in result_.params, where "w" has a row for each '
            "column of X. coef_ has them the other way round"
        )
        if not isinstance(params, Mapping) or not {"w", "b"} <= params.keys():
            raise TypeError(f'params must be a dict with "w" and "b": {cure}')
        w, b = (x.shape if hasattr(x, "shape") else np.shape(x) for x in (params["w"], params["b"]))
        if self._inherits("scores") and (w[:1] != (columns,) or not self._suits(w[1:])):
            raise ValueError(
                f'params has "w" of shape {w} and "b" of shape {b}, for {columns} columns: {cure}'
            )

    def _suits(self, scores: tuple[int, ...]) -> bool:
        """Whether one row's scores can have this shape."""
        if self.__sklearn_is_fitted__():
            return scores == np.shape(self.result_.params["b"])
        return not (scores and self._inherits("start"))

    def _mean_loss(self, params: Params, X: Any, y: Any, weights: Any = None) -> Any:
        rows = self.row_loss(self.scores(params, X), y)
        if rows.shape != y.shape:
            raise ValueError(
                f"row_loss must return one loss for each row, {y.shape}, not {rows.shape}: leave "
                "out the mean, and pass reduce=False to a loss from tg.losses"
            )
        # Weights have a mean of 1 over all the rows, so each batch's mean is fair to every row.
        return losses.average(rows if weights is None else rows * weights)

    def _for_rows(self, finish: Callable[[np.ndarray], np.ndarray], X: Any) -> np.ndarray:
        """`finish(scores)` for every row, with no large copy of `X`."""
        self._check_fitted()
        table, parts = self._table(X), []
        params, is_linear = self._params, self._inherits("scores")
        is_direct = self._degree == 1 and table.dtype == np.float64 and table.flags.forc
        blocks = [slice(None)]
        if not is_direct or not is_linear or is_on_disk(table):
            blocks = row_blocks(len(table), max(len(params["w"]), table.shape[1]), least=256)
        for rows in blocks:
            with np.errstate(all="ignore"):
                scores = self.scores(params, self._features(table[rows]))
            # A NaN or infinity in X spoils linear scores, and those are quicker to check.
            if not is_finite(scores if is_linear and self._degree else table[rows]):
                check_finite(table, "X", self._names)
            parts.append(finish(scores))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _enough(self, y: np.ndarray, rounding: float) -> float:
        """In whitened variables, a gradient this small means a minimum. 0 if nobody knows."""
        return 0.0

    def _lacks_optimum(self, run: Any, params: Params, rows: Rows) -> str:
        """Why this loss, without a penalty, has no minimum on these rows; "" if it has one."""
        return ""
