"""A model's objective on some rows, written in the variables that descent will use."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import losses
from ..moments import Moments
from ..optim import LBFGS
from ..optim.problem import EPSILON
from ..tables import is_on_disk
from ..training.descent import Memory
from ..training.history import Log, Result
from ..training.layout import Layout
from ..training.loop import Run
from ..training.minimize import pull_of
from ..training.objective import Objective
from ..training.search import fallbacks
from ..training.settings import Settings
from ..training.staging import NUMPY_PAYS, Stager
from ..training.verdict import RESCALE
from . import powers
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


class Form(NamedTuple):
    """The choices that shape the graph of the loss. Fits that agree on them can share its code."""

    is_weighted: bool
    is_penalised: bool
    # Where the change of variables is made: "nowhere", in the "table" once, in the "params" at each
    # step, or in "both", with the rows centred at each step so as to lose no digits.
    change: str


class Task:
    """`resume` holds parameters to go on from, for the features in `rows`."""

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
        self.seen, self.is_ours = seen, model._is_built_in()
        # Standardising alone makes a bowl round enough, if the columns are far from dependent.
        is_plain = model._can_precondition() and model.fit_intercept and not model.batch_size
        self.is_round = whiten or (is_plain and bool(model.l1) and is_well_spread(seen))
        X, y, weights = rows
        self.l2 = default_l2(seen.variance) if model.l2 is None else np.full(X.shape[1], model.l2)
        self.coarseness = np.ones(X.shape[1])
        if model._origin is not None:
            self.coarseness = powers.coarseness(model._origin, seen.variance, model.degree)
        self.variables = variables = self._choose_variables(seen)
        change, self.rounding = self._choose_change()
        self.form = Form(weights is not None, bool(self.l2.any()), change)

        # The loss is handed these after the rows. Closed over, they would be frozen into its graph.
        self.constants = {"penalty": variables.penalty(self.l2)} if self.form.is_penalised else {}
        if change in ("params", "both"):
            self.constants |= {"centre": variables.centre, "T": variables.T}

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
        own_code: Any = model.scores, model.row_loss  # read for signs of state
        identity = type(model), self.form, *self.layout.shapes
        self.stager = Stager(settings.backend, own_code, identity if self.is_ours else None)
        self.objective = Objective(
            self._loss,
            self.layout,
            self._data(rows),
            self.stager,
            l1,
            pull_of(settings),
            list(self.constants.values()),
        )

    @staticmethod
    def can_whiten(model: Model, X: np.ndarray) -> bool:
        # L1 needs its axes as they are, and a mini-batch should not cost a matrix product.
        if (
            model.l1
            or model.batch_size
            or not (model._can_precondition() and model._inherits("scores"))
        ):
            return False
        if is_on_disk(X):  # whitening holds several square matrices, or all of a wide table
            return 0 < X.shape[1] <= MOST_WHITENED / 2
        return 0 < min(X.shape) <= MOST_WHITENED

    def run(self, held_out: Rows | None, memory: Memory | None = None) -> Run:
        model, objective, validate = self.model, self.objective, None
        if held_out is not None:
            # It runs the same graph, with the penalty turned to zero.
            constants = [0 * x if name == "penalty" else x for name, x in self.constants.items()]
            validate = Objective(
                self._loss, self.layout, self._data(held_out), self.stager, constants=constants
            ).value
        enough, methods = None, []
        # Our own losses are convex, and whitening has taken away the units.
        if self.is_ours and self.is_round:
            least, y = model._enough(self.rows[1], self.rounding), self.rows[1]
            # A log-loss curves about as much as it is large, so this leaves 1e-10 of it or so. On
            # many rows, the last digits cost real time, and lie far below the sampling error.
            is_large = hasattr(model, "classes_") and model.l2 != 0 and len(y) >= 10_000
            enough = lambda loss: max(least, 1e-5 * loss * is_large)
            # Where all the scores are zero, a log-loss curves by about a quarter.
            first_rate = min(1 / model.typical_curvature, 4)
            methods = [LBFGS(lr=first_rate), *fallbacks(objective)]
            if hasattr(model, "classes_") and self.settings.optimizer is None:
                objective.expect(NUMPY_PAYS)
        options = {"present": self._present, "enough": enough, "methods": methods}
        settings = self.settings
        if (callback := settings.callback) and model._origin is not None:
            for_user = lambda now: replace(now, params=model._for_user([now.params])[0])
            settings = replace(settings, callback=lambda now: callback(for_user(now)))
        run = Run(objective, settings, validate, memory=memory, **options)  # type: ignore[arg-type]
        if self.variables.is_orthogonal:  # the history holds the user's weights: many more
            run.log = Log(objective.size * len(self.l2) // self.variables.size)
        return run

    def judged(self, result: Result) -> Result:
        """`result`, with its ending corrected by what a model knows and the loop does not."""
        model = self.model
        if model._can_precondition():  # which has standardised the columns already
            message = result.message.replace(f"{RESCALE} or ", "")
            result.message = message.replace(RESCALE, "drop columns that nearly repeat others")
        ran_out = result.status == "max_steps" and not self.settings.has_budget
        if model.degree > 1 and (ran_out or result.status in ("converged", "stalled")):
            if (column := powers.blurred_column(self)) is not None:
                name = model._names[column] if model._names else column
                cure = "subtract a typical value from that column, or lower `degree`"
                result.status = "stalled"
                result.message = (
                    f"stalled at step {result.steps}: the powers of column {name!r} are too alike "
                    "for float64 to tell apart, so a better fit may exist: "
                    + (cure if model._origin is None else "lower `degree`")
                )
        return result

    def user_loss(self, params: Params) -> float:
        """The objective, at parameters in the user's units."""
        w = np.asarray(params["w"])
        penalty = (self.l2 * w.T**2).sum() + self.model.l1 * losses.l1(w)
        return float(self.model._mean_loss(params, *self.rows) + penalty)

    def _choose_variables(self, seen: Moments) -> Variables:
        model, (X, _, weights) = self.model, self.rows
        if not model._can_precondition():
            return unchanged(X.shape[1])
        if model._origin is not None and model.l2:
            return powers.ridge_whitening(model, seen, self.coarseness)
        ridge = 2 * self.l2 / model.typical_curvature
        if self.is_white:
            return whitening(X, weights, seen, ridge, model.fit_intercept, self.coarseness)
        scaled = standardising(seen, ridge, model.fit_intercept)
        if model._inherits("scores"):
            return scaled
        return Variables(scaled.centre, scaled.T + (scaled.T == 0))  # a constant may matter there

    def _choose_change(self) -> tuple[str, float]:
        """`Form.change`, and the relative rounding error that it leaves in the scores.

        Scores are the same whether the table or the parameters are changed. The table is done
        once and loses no digits, but it is a copy, and suits only scores that are linear.
        """
        model, X, variables = self.model, self.rows[0], self.variables
        magnification = variables.magnification(self.seen)
        rounding = 10 * EPSILON * magnification
        if not model._can_precondition():
            return "nowhere", rounding
        if not model._inherits("scores"):
            return "params", rounding
        if magnification > 1e5:
            is_too_large = is_on_disk(X) and X.size > LARGEST_COPY
            return "both" if is_too_large else "table", 10 * EPSILON
        work = X.size * (max(variables.size / 5, 1) if self.is_white else 1)
        # The changed table of a wide one is square, and so smaller.
        return "table" if work <= LARGEST_COPY or variables.is_orthogonal else "params", rounding

    def _data(self, rows: Rows) -> list[np.ndarray]:
        X, y, weights = rows
        X = self.variables.table(X) if self.form.change == "table" else X
        return [X, y] if weights is None else [X, y, weights]

    def _loss(self, params: Params, *arguments: Any) -> Any:
        """`arguments` are the features, the targets, any weights, and then `constants`."""
        rows = len(arguments) - len(self.constants)
        (X, *targets), given = arguments[:rows], dict(zip(self.constants, arguments[rows:]))
        u, params = params["w"], params | self.fixed
        if self.form.change == "both":
            params, X = params | {"w": times(given["T"], u)}, X - given["centre"]
        elif self.form.change == "params":
            params = Variables(given["centre"], given["T"]).to_user(params)
        value = self.model._mean_loss(params, X, *targets)
        return value + losses.l2(times(given["penalty"], u)) if self.form.is_penalised else value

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
        if self.variables.plain is not None:
            stacked["plain_w"] = self.variables.plain @ u
        entries = [np.array(np.moveaxis(part, -1, 0), order="C") for part in stacked.values()]
        return [dict(zip(stacked, entry)) for entry in zip(*entries)]
