"""A model's objective on some rows, handed to a descent in variables that suit it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from .. import losses
from ..core import Array
from ..optim import LBFGS
from ..optim.problem import Point
from ..preprocessing import polynomial_features
from ..tables import is_on_disk
from ..training.descent import Memory
from ..training.layout import Layout
from ..training.loop import Run
from ..training.objective import Objective
from ..training.settings import Settings
from ..training.staging import NUMPY_PAYS, Stager
from ..training.stopping import Knowledge
from ..training.verdict import Finding, status_of
from .data import Data, Rows
from .definition import Fit, Params, objective
from .precondition import Variables, ridge_whitening, standardising, times, whitening
from .separation import is_separable

LARGEST_COPY = 2_000_000  # numbers. For more, changing the parameters is cheaper than the table


class Task:
    """`resume` holds parameters to go on from, for the features."""

    def __init__(
        self, data: Data, settings: Settings, resume: Params | None = None, whiten: bool = True
    ) -> None:
        model, form, (X, y, *_) = data.model, data.form, data.rows
        self.model, self.form, self.settings, self.data = model, form, settings, data
        self.seen = data.moments.first(X.shape[1])
        self.is_white = whiten and data.robust is None and data.can_whiten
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
        # Compiled code serves every later call with as many rows, unless a stream is ragged.
        is_ragged = data.is_online and self.seen.rows % len(y) and not np.ndim(data.rows.taken)
        if form.loss and not is_ragged:
            self.objective.expect(1, NUMPY_PAYS)

    def _loss(self, params: Params, X: Array, y: Array, *rest: Array) -> Array:
        """The objective in the new variables. `rest` is any weights, and then `constants`."""
        given = dict(zip([*["weights"] * (len(rest) - len(self.constants)), *self.constants], rest))
        ridge = times(given["ridge"], params["w"]) if "ridge" in given else None
        params = params | self.fixed
        if not self.changes_table:
            params = Variables(given["centre"], given["T"]).to_user(params)
        return objective(self.model, params, X, y, given.get("weights"), ridge)

    def descend(
        self, held_out: Rows | None = None, memory: Memory | None = None, is_trial: bool = False
    ) -> Run:
        self.is_trial, self.looks = is_trial, 0
        validate, stager = None, self.objective.stager
        if held_out is not None:  # the same graph, with the penalty turned to zero
            zeroed = [0 * x if name == "ridge" else x for name, x in self.constants.items()]
            arrays = self._arrays(held_out)
            validate = Objective(self._loss, self.layout, arrays, stager, constants=zeroed).value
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
        moments = replace(data.robust or data.moments, weight=data.moments.weight).kept()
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
        if self._idle is not None:
            change = self._idle @ w
            w, b = w - change, b + self.model.fit_intercept * self.seen.mean @ change
        if is_plain and self.variables.plain is not None:  # free of the cancellation in `shifted`
            w = self.variables.plain @ u
            b = b - polynomial_features(features.origin[None], features.degree)[0] @ w  # type: ignore[index]
        elif is_plain and features.origin is not None:
            w, b = features.shifted(w, b, -features.origin)
        stacked |= {"w": w.reshape(len(w), *shape), "b": b.reshape(shape)}
        entries = [part.transpose(-1, *range(part.ndim - 1)).copy() for part in stacked.values()]
        return [dict(zip(stacked, entry)) for entry in zip(*entries)]

    @cached_property
    def _idle(self) -> np.ndarray | None:
        """The projection onto weights that change no score, unless whitening has removed them."""
        model, rows, root = self.model, self.data.rows, self.seen.root
        is_textbook = self.settings.is_first_order and not model._is_preconditioned
        if root is None or not root.size or self.is_white or is_textbook or model.l1 or model.l2:
            return None
        noise = self.data.features.noise(self.seen)
        T = whitening(rows.X, rows.weights, self.seen, self.l2, model.fit_intercept, noise).T
        is_singular = T.ndim == 2 and T.shape[1] < len(T)
        return np.eye(len(T)) - (basis := np.linalg.qr(T)[0]) @ basis.T if is_singular else None

    def is_separable(self, w: np.ndarray, is_last: bool) -> bool:
        """Whether the classes can be shown to be, starting from the direction of `w`."""
        X, y, weights, *_ = self.data.rows
        # Rows of weight 0 are left only in a table on disk, and would count here.
        if not (self.form.is_classifier and self.form.is_linear and np.all(weights != 0)):
            return False
        params = self.layout.params(w) | self.fixed
        return is_separable(X, y, self.variables, params, not self.fixed, is_last)

    def _choose_variables(self) -> Variables:
        model, seen, rows = self.model, self.seen, self.data.rows
        features = self.data.features
        if not model._is_preconditioned:
            return Variables(0 * seen.mean, np.ones(len(seen.mean)))
        if features.origin is not None and model.l2:
            return ridge_whitening(features, seen, model.l2)
        ridge = 2 * self.l2 / self.data.typical_curvature
        if self.is_white and not self.data.is_uncorrelated:
            noise = features.noise(seen)
            return whitening(rows.X, rows.weights, seen, ridge, model.fit_intercept, noise)
        scaled = standardising(self.data.robust or seen, ridge, model.fit_intercept)
        # To scores that are not linear, even a constant column may matter.
        return scaled if self.form.is_linear else replace(scaled, T=scaled.T + (scaled.T == 0))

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
        if point.slope_norm <= self._enough(point.loss):
            return Finding("minimum")
        # A trial is only to learn whether the classes are separable, so it asks now and then, and
        # as soon as the loss is less than the log(2) that one row in the wrong class would cost.
        self.looks += 1
        is_low = 0 < point.loss * len(self.data.rows.y) < 0.69
        is_due = self.is_trial and (is_low or self.looks in (10, 24, 96, 256, 1024))
        if (is_due or (is_last and self._may_separate)) and self.is_separable(point.w, is_last):
            return Finding("separable")
        return None

    @cached_property
    def _enough(self) -> Callable[[float], float]:
        """For a given loss, a gradient so small that it can mean only a minimum. -1 if none can."""
        model, seen, y = self.model, self.data.robust or self.seen, self.data.rows.y
        is_scaled = model._is_preconditioned and (self.is_white or model.l1)
        if self.form.loss == "squared error" and is_scaled:
            small = (1e-8 if self.settings.is_first_order else 1e-13) * (
                y.std() + abs(y.mean()) / 100
            )
            return lambda loss: small
        if self.form.loss and self.l2.any() and model._is_preconditioned:
            # The loss curves at least as much as its penalty, so it can fall by gradient² · slack.
            squares = seen.variance + seen.mean**2 * (not model.fit_intercept)
            slack = (
                np.sum(squares / np.maximum(self.l2, 1e-300) + 2 / self.data.typical_curvature) / 4
            )
            return lambda loss: (abs(loss) / max(1e13, 1e7 * slack)) ** 0.5
        return lambda loss: -1

    @cached_property
    def _may_separate(self) -> bool:
        is_penalised = self.model.l1 or self.l2.any() or self.settings.pull
        return "log-loss" in self.form.loss and not is_penalised and self.settings.gtol != 0

    def _explain(self, finding: Finding) -> Finding:
        model, features, rows = self.model, self.data.features, self.data.rows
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
