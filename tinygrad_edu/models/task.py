"""A model's objective on some rows, written in the variables that descent will use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import losses
from ..moments import Moments
from ..optim import LBFGS
from ..optim.problem import EPSILON
from ..tables import is_on_disk
from ..training.descent import Memory
from ..training.layout import Layout
from ..training.loop import Run
from ..training.minimize import pull_of
from ..training.objective import Objective
from ..training.search import fallbacks
from ..training.settings import Settings
from ..training.staging import NUMPY_PAYS, Stager
from .precondition import (
    MOST_WHITENED,
    Variables,
    is_well_spread,
    standardising,
    times,
    unchanged,
    whitening,
)

if TYPE_CHECKING:
    from .model import Model, Params

Rows = tuple[np.ndarray, np.ndarray, Any]  # features, targets, and weights or None

LARGEST_COPY = 2_000_000  # numbers. For more, changing the parameters is cheaper than the table


def default_l2(variance: Any) -> Any:
    """1e-4 on the weight of a standardised column, which is w times the standard deviation."""
    return 1e-4 * variance


class Task:
    """`resume` holds parameters to go on from, in the user's units."""

    def __init__(
        self,
        model: Model,
        settings: Settings,
        rows: Rows,
        seen: Moments,
        whiten: bool,
        resume: Params | None = None,
    ) -> None:
        self.model, self.settings, self.rows, self.is_white = model, settings, rows, whiten
        # Standardising alone makes a bowl round enough, if the columns are far from dependent.
        is_plain = self.can_precondition(model) and model.fit_intercept and not model.batch_size
        self.is_round = whiten or (is_plain and bool(model.l1) and is_well_spread(seen))
        X, y, _ = rows
        self.l2 = default_l2(seen.variance) if model.l2 is None else np.full(X.shape[1], model.l2)
        self.variables = variables = self._choose_variables(seen)
        self.is_changed = self.can_precondition(model)

        # Scores are the same whether the table or the parameters are changed. The table is done
        # once and loses no digits, but it is a copy, and suits only scores that are linear.
        magnification = variables.magnification(seen)
        is_delicate = magnification > 1e5 and self.is_linear(model) and self.is_changed
        self.moves_table = self.is_changed and self.is_linear(model)
        work = X.size * (variables.size / 5 if whiten else 1)
        if max(work, X.size) > LARGEST_COPY and (is_on_disk(X) or not is_delicate):
            self.moves_table = False
        self.centres_rows = is_delicate and not self.moves_table
        self.rounding = 10 * EPSILON * (1 if is_delicate else magnification)
        roots = np.sqrt(self.l2)
        # The penalty is Σ(roots·w)², with w = T @ u. T itself is needed only if the table is raw.
        self.constants = [(roots * variables.T.T).T] if self.l2.any() else []
        self.changes_params = self.is_changed and not self.moves_table
        self.constants += [variables.centre, variables.T] if self.changes_params else []

        start = model.start(variables.size, y)
        if "b" not in start or np.shape(start.get("w", 0)) != (
            variables.size,
            *np.shape(start["b"]),
        ):
            raise ValueError(
                'start must return a dict with "w" of shape (columns,) and a number "b", or with '
                '"w" of shape (columns, k) and "b" of shape (k,)'
            )
        self.fixed = {} if model.fit_intercept else {"b": np.zeros_like(start["b"], float)[()]}
        free = lambda params: {key: params[key] for key in start if key not in self.fixed}
        self.layout = Layout(free(start), keep_float32=False)
        self.blank = self.layout.start
        if resume is not None:
            self.layout = Layout(free(variables.from_user(resume)), keep_float32=False)

        l1 = None
        if model.l1:
            each = times(variables.T, np.full(np.shape(start["w"]), float(model.l1)))
            l1 = self.layout.penalties(dict.fromkeys(free(start), 0.0) | {"w": each})
        self.is_ours = self.is_built_in(model)
        own_code: Any = model.scores, model.row_loss  # searched for random generators
        self.is_penalised = bool(self.l2.any())
        form = self.is_penalised, self.changes_params, self.centres_rows, rows[2] is None
        identity = type(model), *form, *self.layout.shapes
        self.stager = Stager(settings.backend, own_code, identity if self.is_ours else None)
        self.objective = Objective(
            self._loss,
            self.layout,
            self._data(rows),
            self.stager,
            l1,
            pull_of(settings),
            self.constants,
        )

    @staticmethod
    def can_precondition(model: Model) -> bool:
        """Weight decay acts on whatever variables the optimizer sees, so it must see the user's."""
        return model.precondition and not getattr(model.optimizer, "weight_decay", 0)

    @staticmethod
    def can_whiten(model: Model, X: np.ndarray) -> bool:
        # L1 needs its axes as they are, and a mini-batch should not cost a matrix product.
        if (
            model.l1
            or model.batch_size
            or not (Task.can_precondition(model) and Task.is_linear(model))
        ):
            return False
        if is_on_disk(X):  # whitening holds several square matrices, or all of a wide table
            return 0 < X.shape[1] <= MOST_WHITENED / 2
        return 0 < min(X.shape) <= MOST_WHITENED

    @staticmethod
    def is_built_in(model: Model) -> bool:
        return type(model).__module__ == f"{__package__}.linear"

    @staticmethod
    def is_linear(model: Model) -> bool:
        return type(model).scores.__module__ == f"{__package__}.model"

    def run(self, held_out: Rows | None, memory: Memory | None = None) -> Run:
        model, objective, validate = self.model, self.objective, None
        if held_out is not None:
            # It runs the same graph, with the penalty turned to zero.
            constants = [x * (i >= self.is_penalised) for i, x in enumerate(self.constants)]
            validate = Objective(
                self._loss, self.layout, self._data(held_out), self.stager, constants=constants
            ).value
        enough, methods = 0.0, []
        # Our own losses are convex, and whitening has taken away the units.
        if self.is_ours and self.is_round:
            enough = model._enough(self.rows[1], self.rounding)
            # Where all the scores are zero, a log-loss curves by about a quarter.
            first_rate = min(1 / model.typical_curvature, 4)
            methods = [LBFGS(lr=first_rate), *fallbacks(objective)]
            if hasattr(model, "classes_") and self.settings.optimizer is None:
                objective.expect(NUMPY_PAYS)
        options = {"present": self._present, "enough": enough, "methods": methods}
        return Run(objective, self.settings, validate, memory=memory, **options)  # type: ignore[arg-type]

    def user_loss(self, params: Params) -> float:
        """The objective, at parameters in the user's units."""
        w = np.asarray(params["w"])
        penalty = (self.l2 * w.T**2).sum() + self.model.l1 * losses.l1(w)
        return float(self.model._mean_loss(params, *self.rows) + penalty)

    def _choose_variables(self, seen: Moments) -> Variables:
        model, (X, _, weights) = self.model, self.rows
        if not self.can_precondition(model):
            return unchanged(X.shape[1])
        ridge = 2 * self.l2 / model.typical_curvature
        if self.is_white:
            return whitening(X, weights, seen, ridge, model.fit_intercept)
        scaled = standardising(seen, ridge, model.fit_intercept)
        if self.is_linear(model):
            return scaled
        return Variables(scaled.centre, scaled.T + (scaled.T == 0))  # a constant may matter there

    def _data(self, rows: Rows) -> list[np.ndarray]:
        X, y, weights = rows
        X = self.variables.table(X) if self.moves_table else X
        return [X, y] if weights is None else [X, y, weights]

    def _loss(self, params: Params, X: Any, *rest: Any) -> Any:
        """`rest` is the targets, any weights, and then `constants`."""
        u, params, others = params["w"], params | self.fixed, list(rest)
        if self.changes_params:
            T, centre = others.pop(), others.pop()
            if self.centres_rows:
                params, X = params | {"w": times(T, u)}, X - centre
            else:
                params = Variables(centre, T).to_user(params)
        if not self.is_penalised:
            return self.model._mean_loss(params, X, *others)
        penalty = losses.l2(times(others.pop(), u))
        return self.model._mean_loss(params, X, *others) + penalty

    def _present(self, flat_vectors: np.ndarray) -> list[Params]:
        # All at once, with the entries along the last axis.
        stacked = self.layout.rebuild(self.layout.split(flat_vectors.T))
        stacked |= {
            key: np.add.outer(b, np.zeros(len(flat_vectors))) for key, b in self.fixed.items()
        }
        u, b = stacked["w"], stacked["b"]
        user = self.variables.to_user({"w": u.reshape(len(u), b.size), "b": b.reshape(-1)})
        stacked |= {
            "w": user["w"].reshape(len(user["w"]), *b.shape),
            "b": user["b"].reshape(b.shape),
        }
        entries = [np.array(np.moveaxis(part, -1, 0), order="C") for part in stacked.values()]
        return [dict(zip(stacked, entry)) for entry in zip(*entries)]
