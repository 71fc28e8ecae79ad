"""A loss and its data, as a function of one flat vector. Every derivative here is the engine's."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..compiler.stable import safe_spellings
from ..losses import on_a_batch
from ..ops.arrays import is_finite
from ..optim.problem import Point
from ..optim.sparse import proximal_residual
from ..tensor.mode import no_grad, switched
from ..tensor.tensor import untracked
from ..transforms.call import Call, as_tensor, single_number
from ..transforms.derivatives import LARGEST_JACOBIAN, grad, hessian, hvp, value_and_grad
from .hessians import CompiledHessian
from .layout import Layout
from .staging import Staged, Stager

# With more numbers than this, even one eager pass would need too much memory.
LARGEST_EAGER = 20_000_000

Product = Callable[[np.ndarray], np.ndarray]  # multiplies a vector by a matrix


class Objective:
    """`loss(params, *data) + l1·Σ|params|`, and ½·pull·Σparams² for an optimizer's weight decay."""

    def __init__(
        self,
        loss: Callable[..., Any],
        layout: Layout,
        data: Sequence[np.ndarray],
        stager: Stager,
        l1: np.ndarray | None = None,
        pull: float = 0.0,
        constants: Sequence[np.ndarray] = (),
    ) -> None:
        self.user_loss, self.layout, self.data, self.stager = loss, layout, data, stager
        self.l1, self.pull = l1, pull
        # The loss gets these after the rows. Closed over, they would be frozen into its graph.
        self.constants, self.arguments = constants, (*data, *constants)
        self.is_known = stager.identity is not None  # our own losses have no unsafe spellings
        self.size = len(layout.start)
        self.numbers = self.size + sum(x.size for x in data)
        self.has_cheap_hessian = self.size <= max(60, min(500, 30_000_000 / self.numbers))
        self._value_and_grad = Staged(self._flat_value_and_grad, stager, self.numbers)
        self._value = Staged(self._flat_value, stager, self.numbers)
        self._hvps: dict[int | None, Staged] = {}  # by the rows in a batch, or None for all
        self._hvps[None] = Staged(self._flat_hvp, stager, self.numbers)
        self._hessian = CompiledHessian(self._flat_loss, stager, self.numbers)

    def loss(self, parts: list[Any], *rows: Any) -> Any:
        """The user's loss. Data goes in as Tensors, which need no protective copies."""
        params = self.layout.rebuild(parts)
        if self.is_known:
            return self.user_loss(params, *map(untracked, rows))
        # Small integers wrap around: in int16, a height of 182 squared is negative.
        is_narrow = lambda x: x.dtype.kind in "iu" and x.dtype.itemsize < 8
        data = [untracked(x.astype(np.int64) if is_narrow(x) else x) for x in rows]
        was = on_a_batch.set(bool(self.data) and rows[0].shape != self.data[0].shape)
        try:
            with safe_spellings():
                return self.user_loss(params, *data)
        finally:
            on_a_batch.reset(was)

    @no_grad()  # a tracked Tensor that the loss closes over is a constant here
    def value_and_grad(self, parts: list[Any], *rows: Any) -> tuple[Any, list[Any]]:
        """The loss on some rows, and the gradient of each part of the parameters."""
        # Closed over, the rows stay plain arrays. As arguments they would get a slower `dot`.
        return value_and_grad(lambda parts: self.loss(parts, *rows))(parts)

    def expect(self, calls: int, work: float = 0) -> None:
        """Count gradients that are sure to be asked for, so as to compile at once."""
        self._value_and_grad.work += work + calls * self._value_and_grad.cost

    def runs_in_blocks(self) -> bool:
        """Whether the first gradient will be shared among threads of our own."""
        self._value_and_grad.prepare(self.layout.start, *self.arguments)
        return "row blocks" in self.stager.used

    def at(self, w: np.ndarray, harmless: type[Exception] = np.linalg.LinAlgError) -> Point:
        """A `harmless` error, as from a matrix that is no longer positive, means a step too far."""
        try:
            return self._point(w, *self._value_and_grad(w, *self.arguments))
        except harmless:
            return self._point(w, math.nan, w * math.nan)

    def first_point(self) -> Point:
        """The start. It is eager where possible, since losses check their inputs only then."""
        w, nodes = self.layout.start, None
        with switched(recording=False, warns=False):
            if self.is_known or self.numbers > LARGEST_EAGER:
                point = self._point(w, *self._value_and_grad(w, *self.arguments))
            else:
                call = Call(self._loss_of, 0, (w,), {})
                (gradient,) = call.gradients(call.result, call.result.dtype.type(1))
                point = self._point(w, call.result.item(), gradient)
                nodes, _ = call.plan(call.result)
                # The graph also shows the data that the loss closes over.
                self._hessian.numbers = sum(node.data.size for node in nodes)
        if not math.isfinite(point.loss):
            spoiled = [i for i, x in enumerate(self.data) if not is_finite(x)]
            self.name_the_fault(w)
            raise ValueError(
                f"data[{spoiled[0]}] holds NaN or infinity: drop or fill those rows"
                if spoiled
                else "the loss or its gradient is NaN or infinite at the starting params: "
                "start where both are finite"
            )
        if nodes == []:
            raise ValueError(
                "the loss does not depend on its first argument in any way that has a slope. A "
                "comparison or a count of mistakes has none: use a smooth loss, such as the "
                "log-loss. Nor has a value that was read with .item(), .data or .detach()"
            )
        return point

    def name_the_fault(self, w: np.ndarray) -> None:
        """If the loss is finite at `w` but its gradient is not, have the engine name the op."""
        with suppress(np.linalg.LinAlgError), switched(warns=True):
            if self.numbers <= LARGEST_EAGER and math.isfinite(self.value(w)):
                self._flat_value_and_grad(w, *self.arguments)

    def refresh(self, point: Point) -> None:
        """Evaluate `point` again, because the loss may have been changed."""
        fresh = self.at(point.w)
        for name in Point.__slots__:
            setattr(point, name, getattr(fresh, name))

    def value(self, w: np.ndarray) -> float:
        """The loss, with `l1` and `pull`."""
        return float(self._value(w, *self.arguments)[0]) + self._penalty(w)

    def free(self, point: Point) -> np.ndarray:
        """Which parameters are not held at zero by `l1`."""
        return (point.w != 0) | (point.slope != 0) | (self.l1 is None or self.l1 == 0)

    def batch_gradient(self, w: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._flat_value_and_grad(w, *[x[rows] for x in self.data], *self.constants)[1]

    def hvp(self, w: np.ndarray, rows: np.ndarray | None = None) -> Product:
        """What multiplies a vector by the Hessian at `w`, on all the data or on some `rows`."""
        data = self.data if rows is None else [x[rows] for x in self.data]
        arguments, width = (*data, *self.constants), None if rows is None else len(rows)
        if width not in self._hvps:
            self._hvps[width] = Staged(self._flat_hvp, self.stager, 0, self.stager.head_start)
        # Until it is compiled, every product walks the same graph of the gradient.
        slope = grad(lambda w: self._flat_loss(w, *arguments))
        recorded = functools.cache(lambda: Call(slope, 0, (w,), {}))

        @no_grad()
        def walked(w: np.ndarray, v: np.ndarray, *_: np.ndarray) -> list[np.ndarray]:
            return recorded().gradients(as_tensor(recorded().result), v)

        def product(v: np.ndarray) -> np.ndarray:
            v = v.astype(w.dtype)
            try:
                (found,) = self._hvps[width](w, v, *arguments, eagerly=walked)
            except TypeError:  # a rule of the user's own cannot be differentiated
                found = self._change_in_gradient(w, v, arguments)
            return _finite(found) + self.pull * v

        return product

    def _change_in_gradient(self, w: np.ndarray, v: np.ndarray, arguments: Any) -> np.ndarray:
        """Its rate of change along `v`, by finite differences."""
        reach = np.abs(v / (np.abs(w) + (np.abs(w).mean() or 1) / 1000)).max() or 1
        step = np.finfo(w.dtype).eps ** (1 / 3) / reach
        slope = lambda w: self._flat_value_and_grad(w, *arguments)[1]
        return (slope(w + step * v) - slope(w - step * v)) / (2 * step)

    def hessian(self, point: Point) -> np.ndarray:
        if point.hessian is None:
            if self.size**2 > LARGEST_JACOBIAN:
                raise ValueError(
                    f"a Hessian of {self.size:,} parameters is past the limit of "
                    f"{LARGEST_JACOBIAN:,} entries: use tg.optim.LBFGS()"
                )
            matrix = self._measured_hessian(point.w)
            point.hessian = matrix / 2 + matrix.T / 2
        return point.hessian

    @no_grad()
    def _measured_hessian(self, w: np.ndarray) -> np.ndarray:
        identity, matrix = np.eye(self.size, dtype=w.dtype), self._hessian(w, *self.arguments)
        if matrix is None and self.numbers <= LARGEST_EAGER / 2:
            with suppress(TypeError):  # from a rule of the user's own, which `hvp` can do without
                matrix = _finite(hessian(self._loss_of)(w))
        if matrix is None:
            return np.array([*map(self.hvp(w), identity)])
        return matrix + self.pull * identity

    def _loss_of(self, w: Any) -> Any:
        return self._flat_loss(w, *self.arguments)

    def _penalty(self, w: np.ndarray) -> float:
        decay = self.pull / 2 * w.dot(w) if self.pull else 0.0
        return float(decay if self.l1 is None else decay + self.l1.dot(np.abs(w)))

    def _point(self, w: np.ndarray, value: Any, grad: np.ndarray) -> Point:
        loss, slope = float(value), grad
        if self.pull:
            slope = grad + self.pull * w
        if self.pull or self.l1 is not None:
            loss += self._penalty(w)
        if self.l1 is not None:
            slope = proximal_residual(w, slope, self.l1)
        norm = math.sqrt(slope.dot(slope))
        if not 1e-150 < norm < 1e150:  # the squares may have vanished or overflowed
            norm = math.hypot(*slope)
        return Point(w, loss if math.isfinite(norm) else math.nan, grad, slope, norm)

    # The functions that are compiled. Each returns a tuple.

    def _flat_loss(self, w: Any, *rows: Any) -> Any:
        return single_number(self.loss(self.layout.split(w), *rows))

    def _flat_value_and_grad(self, w: Any, *rows: Any) -> tuple[Any, Any]:
        value, gradients = self.value_and_grad(self.layout.split(w), *rows)
        return value, self.layout.join(gradients)

    @no_grad()
    def _flat_value(self, w: Any, *rows: Any) -> tuple[Any]:
        return (self._flat_loss(untracked(w), *rows).detach(),)

    @no_grad()
    def _flat_hvp(self, w: Any, v: Any, *rows: Any) -> tuple[Any]:
        return (hvp(lambda w: self._flat_loss(w, *rows))(w, v),)


def _finite(curvature: np.ndarray) -> np.ndarray:
    """Infinite curvature, as |x|**1.5 has at 0, tells an optimizer nothing that it can use."""
    return curvature if is_finite(curvature) else np.nan_to_num(curvature, posinf=0, neginf=0)
