"""A model's objective on some rows, handed to a descent in variables that suit it."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import losses
from ..core import Array
from ..moments import Moments, row_blocks
from ..optim import LBFGS
from ..optim.problem import Point
from ..preprocessing import polynomial_features
from ..tables import as_weights, is_on_disk
from ..training.descent import Memory
from ..training.layout import Layout
from ..training.loop import Run
from ..training.objective import Objective
from ..training.settings import Settings
from ..training.staging import NUMPY_PAYS, Stager
from ..training.stopping import Knowledge
from ..training.verdict import Finding, status_of
from .definition import Definition, Fit, Form, Params, objective
from .features import Features
from .precondition import MOST_WHITENED, Variables, ridge_whitening, standardising, times, whitening

LARGEST_COPY = 2_000_000  # numbers. For more, changing the parameters is cheaper than the table


class Rows(NamedTuple):
    X: np.ndarray  # the columns, or the features less `taken`
    y: np.ndarray
    weights: np.ndarray | None = None  # with a mean of 1
    mean_weight: float = 1.0  # which they had before that
    taken: np.ndarray | float = 0.0

    def some(self, chosen: np.ndarray) -> "Rows":
        if self.weights is None:
            return Rows(self.X[chosen], self.y[chosen])
        weights, mean = self.weights[chosen], self.mean_weight
        return Rows(
            self.X[chosen], self.y[chosen], as_weights(weights, len(weights)), mean * weights.mean()
        )

    def counted(self) -> "Rows":
        """Without rows of weight 0, whose values could still spoil a sum or a starting point."""
        if self.weights is None or self.weights.all():
            return self
        if is_on_disk(self.X):  # which is too large to copy
            return self._replace(y=np.where(self.weights, self.y, self.y[self.weights.argmax()]))
        return self.some(np.flatnonzero(self.weights))

    def expanded(self, features: Features) -> "Rows":
        return self._replace(X=features.of(self.X))


class Data(NamedTuple):
    """What a model is to learn from."""

    features: Features
    rows: Rows
    moments: Moments  # as in a Fit
    chosen_l2: np.ndarray | None = None
    typical: Moments | None = None  # to take the variables from, if a few rows distort `moments`


def can_whiten(model: Definition, form: Form, X: np.ndarray) -> bool:
    # L1 needs its axes as they are, and a mini-batch should not cost a matrix product.
    if model.l1 or model.batch_size or not (model._is_preconditioned and form.is_linear):
        return False
    if is_on_disk(X):  # whitening holds several square matrices, or all of a wide table
        return 0 < X.shape[1] <= MOST_WHITENED / 2
    return 0 < min(X.shape) <= MOST_WHITENED


class Task:
    """`resume` holds parameters to go on from, for the features."""

    def __init__(
        self,
        model: Definition,
        form: Form,
        settings: Settings,
        data: Data,
        resume: Params | None = None,
        may_whiten: bool = True,
    ) -> None:
        self.model, self.form, self.settings, self.data = model, form, settings, data
        X, y = data.rows[:2]
        self.seen = data.moments.first(X.shape[1])
        self.is_white = may_whiten and data.typical is None and can_whiten(model, form, X)
        self.l2 = np.full(X.shape[1], model.l2 or 0.0) if data.chosen_l2 is None else data.chosen_l2
        self.variables = variables = self._choose_variables()

        # Scores are the same whether the table or the parameters are changed. The table is done
        # once and loses no digits, but it is a copy, and suits only scores that are linear.
        work = X.size * (max(variables.size / 5, 1) if self.is_white else 1)
        is_cheap = work <= LARGEST_COPY or variables.is_orthogonal or np.ndim(data.rows.taken) > 0
        self.changes_table = not model._is_preconditioned or (
            form.is_linear
            and (is_cheap or (variables.magnification(self.seen) > 1e5 and not is_on_disk(X)))
        )
        # The loss is handed these after the rows. Closed over, they would be frozen into its graph.
        self.constants = {"ridge": variables.ridge(self.l2)} if self.l2.any() else {}
        if not self.changes_table:
            self.constants |= {"centre": variables.centre, "T": variables.T}

        start = model.start(variables.size, y)
        shape = np.shape(start.get("w", 0))
        if "b" not in start or shape != (variables.size, *np.shape(start["b"])):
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
            each = times(variables.T, np.full(shape, float(model.l1)))
            l1 = self.layout.penalties(dict.fromkeys(free(start), 0.0) | {"w": each})
        graph = form.loss, data.rows.weights is None, *self.constants, *start, *self.layout.shapes
        code = (model.scores, model.row_loss) * (not form.loss), settings.optimizer
        stager = Stager(settings.backend, code, graph if form.loss else None)
        arrays, constants = self._arrays(data.rows), [*self.constants.values()]
        self.objective = Objective(
            self._loss, self.layout, arrays, stager, l1, settings.pull, constants
        )

    def _loss(self, params: Params, X: Array, y: Array, *rest: Array) -> Array:
        """The objective in the new variables. `rest` is any weights, and then `constants`."""
        given = dict(zip([*["weights"] * (len(rest) - len(self.constants)), *self.constants], rest))
        ridge = times(given["ridge"], params["w"]) if "ridge" in given else None
        params = params | self.fixed
        if not self.changes_table:
            params = Variables(given["centre"], given["T"]).to_user(params)
        return objective(self.model, params, X, y, given.get("weights"), ridge)

    def descend(self, held_out: Rows | None = None, memory: Memory | None = None) -> Run:
        validate, stager = None, self.objective.stager
        if held_out is not None:  # the same graph, with the penalty turned to zero
            zeroed = [0 * x if name == "ridge" else x for name, x in self.constants.items()]
            arrays = self._arrays(held_out)
            validate = Objective(self._loss, self.layout, arrays, stager, constants=zeroed).value
        if self.form.is_classifier and self.form.loss and not self.settings.optimizer:
            self.objective.expect(NUMPY_PAYS)
        # Where all the scores are zero, a log-loss curves by about a quarter.
        first = LBFGS(lr=4 if self.form.is_classifier else 1)
        is_round = self.form.loss and (self.is_white or len(self.blank) > 50)
        return Run(
            self.objective,
            self.settings,
            validate,
            self.for_user,
            knowledge=Knowledge(
                shortcut=self._shortcut,
                explain=self._explain,
                leeway=lambda: self._leeway(is_online=memory is not None),
                is_convex=bool(self.form.loss),
                is_rescaled=self.model._is_preconditioned,
            ),
            first=first if is_round and self.model._is_preconditioned else None,
            memory=memory,
            shown_size=len(self.blank) * len(self.l2) // max(self.variables.size, 1),
        )

    def fit_of(self, run: Run, memory: Memory | None = None) -> Fit:
        is_drawable = len(self.blank) * len(self.l2) <= 2 * self.variables.size
        result, data = run.result(self._loss_at if is_drawable else None), self.data
        params = result.params
        if data.features.origin is not None:
            (params,) = self.for_user(run.chosen.w[None], is_plain=False)
        moments = data.moments.kept()
        return Fit(data.features, not self.fixed, result, params, data.chosen_l2, moments, memory)

    def for_user(self, flat_vectors: np.ndarray, is_plain: bool = True) -> list[Params]:
        """The parameters for each row of `flat_vectors`: for plain powers, or for the features."""
        # All at once, with the entries along the last axis.
        stacked = self.layout.rebuild(self.layout.split(flat_vectors.T))
        count, features = len(flat_vectors), self.data.features
        stacked |= {key: np.add.outer(b, np.zeros(count)) for key, b in self.fixed.items()}
        u, b, shape = stacked["w"], stacked["b"], stacked["b"].shape
        if self.form.loss == "softmax log-loss" and not self.settings.is_first_order:
            # Adding to every class's score changes nothing, and the shortest answer adds nothing.
            u, b = u - u.mean(axis=1, keepdims=True) * (not self.model.l1), b - b.mean(axis=0)
        u = u.reshape(len(u), b.size)
        w, b = self.variables.to_user({"w": u, "b": b.reshape(-1)}).values()
        if is_plain and self.variables.plain is not None:  # free of the cancellation in `shifted`
            w = self.variables.plain @ u
            b = b - polynomial_features(features.origin[None], features.degree)[0] @ w  # type: ignore[index]
        elif is_plain and features.origin is not None:
            w, b = features.shifted(w, b, -features.origin)
        stacked |= {"w": w.reshape(len(w), *shape), "b": b.reshape(shape)}
        entries = [np.array(np.moveaxis(part, -1, 0), order="C") for part in stacked.values()]
        return [dict(zip(stacked, entry)) for entry in zip(*entries)]

    def is_separated(self, w: np.ndarray) -> bool:
        """Whether these parameters give every row its own class."""
        (X, y, weights, *_), (params,) = self.data.rows, self.for_user(w[None], is_plain=False)
        for rows in row_blocks(*X.shape):
            scores = self.model.scores(params, X[rows])
            scores = scores if scores.ndim == 2 else np.c_[0 * scores, scores]
            beaten = (scores < np.take_along_axis(scores, y[rows, None], 1)).sum(axis=1)
            if ((beaten < scores.shape[1] - 1) & (weights is None or weights[rows] > 0)).any():
                return False
        return True

    def _choose_variables(self) -> Variables:
        model, seen, (features, rows, *_) = self.model, self.seen, self.data
        if not model._is_preconditioned:
            return Variables(0 * seen.mean, np.ones(len(seen.mean)))
        if features.origin is not None and model.l2:
            return ridge_whitening(features, seen, model.l2)
        ridge = 2 * self.l2 / self.typical_curvature
        if self.is_white:
            noise = features.noise(seen)
            return whitening(rows.X, rows.weights, seen, ridge, model.fit_intercept, noise)
        scaled = standardising(self.data.typical or seen, ridge, model.fit_intercept)
        # To scores that are not linear, even a constant column may matter.
        return scaled if self.form.is_linear else replace(scaled, T=scaled.T + (scaled.T == 0))

    @property
    def typical_curvature(self) -> float:
        """Roughly how curved the loss of a row is at a good fit. It tunes only the speed."""
        if not self.form.is_classifier:
            return 1.0
        return 0.02 if self.model.is_binary else 0.003  # type: ignore[attr-defined]

    def _arrays(self, rows: Rows) -> list[np.ndarray]:
        X = self.variables.table(rows.X, rows.taken) if self.changes_table else rows.X
        return [X, rows.y] if rows.weights is None else [X, rows.y, rows.weights]

    def _loss_at(self, params: Params) -> float:
        (X, y, weights, _, taken), w = self.data.rows, np.asarray(params["w"])
        value = objective(self.model, params, X + taken, y, weights, times(self.l2**0.5, w))
        return float(value + self.model.l1 * losses.l1(w))

    # What the stopping test is told.

    def _shortcut(self, point: Point, is_last: bool) -> Finding | None:
        """Our own losses are convex, so at times the gradient alone shows how far they can fall."""
        rows, gradient = self.data.rows, point.slope_norm
        if self.form.loss == "squared error" and self.is_white:  # it curves by 1 in every direction
            small = (1e-8 if self.settings.is_first_order else 1e-13) * self._spread_of_y
            return Finding("minimum") if gradient <= small else None
        if self._may_separate and is_last:
            return Finding("separable") if self.is_separated(point.w) else None
        if self._may_separate and not self.settings.is_first_order:
            # A row in the wrong class would cost more than this by itself.
            least = math.log(2) / len(rows.y) * (1 if rows.weights is None else rows.weights.min())
            return Finding("separable") if point.loss < least / 2 else None
        if self.form.loss and "ridge" in self.constants and gradient**2 <= 1e-13 * point.loss:
            # The loss curves at least as much as its penalty does.
            slopes = self.layout.rebuild(self.layout.split(point.slope))["w"]
            if np.sum(times(self._inverse_ridge, slopes) ** 2) / 4 <= 1e-8 * point.loss:
                return Finding("minimum")
        return None

    @cached_property
    def _spread_of_y(self) -> float:
        return float(self.data.rows.y.std() + 0.01 * abs(self.data.rows.y.mean()))

    @cached_property
    def _may_separate(self) -> bool:
        is_penalised = self.model.l1 or self.l2.any() or self.settings.pull
        return "log-loss" in self.form.loss and not is_penalised and self.settings.gtol != 0

    @cached_property
    def _inverse_ridge(self) -> np.ndarray:
        ridge = self.constants["ridge"]
        if ridge.ndim == 2:
            _, ridge, directions = np.linalg.svd(ridge, full_matrices=False)
            return directions / np.maximum(ridge, 1e-150)[:, None]
        return 1 / np.maximum(ridge, 1e-150)

    def _explain(self, finding: Finding) -> Finding:
        model, (features, rows, *_) = self.model, self.data
        if self._may_separate and finding.kind in ("levels off", "plateau", "unconfirmed"):
            return Finding("separable")
        is_over = status_of(finding) in ("converged", "stalled") or (
            finding.kind == "slow" and not self.settings.has_budget
        )
        if features.degree > 1 and is_over and finding.kind != "separable":
            held = np.hypot(np.sqrt(2 * self.l2), model.l1 / (rows.y.std() or 1))
            is_centred = model.fit_intercept
            X = rows.X if is_centred else rows.X + rows.taken
            column, length = features.alike_powers(X, rows.weights, self.seen, held, is_centred)
            # Without whitening, descent goes by curvatures, which are such lengths squared.
            if length < (1e-11 if self.is_white else 1e-7):
                cure = "subtract a typical value from that column, or " * (features.origin is None)
                name = features.names[column] if features.names else column
                return Finding("alike powers", facts={"column": name, "recentre_or": cure})
        return finding

    def _leeway(self, is_online: bool) -> float:
        """A sound rate can overshoot on a few outlying rows. A runaway soon passes this mark."""
        if is_online and len(self.data.rows.y) <= 16:
            return 1e3 * abs(self.objective.value(0 * self.blank))
        return abs(self.objective.value(self.layout.start)) / 2 if self.form.loss else 0.0
