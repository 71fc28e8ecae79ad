"""A loss and its data, as a function of one flat vector. Every derivative here is the engine's."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..compiler.stable import safe_spellings
from ..ops.arrays import as_numbers, is_finite
from ..optim.problem import Point
from ..optim.sparse import proximal_residual
from ..tensor.mode import no_grad, switched
from ..tensor.operators import Symbol
from ..tensor.tensor import Tensor, untracked
from ..transforms.derivatives import LARGEST_JACOBIAN, Call, hessian, hvp, single_number
from .layout import Layout
from .staging import Staged, Stager

# With more numbers than this, even one eager pass would need too much memory.
LARGEST_EAGER = 20_000_000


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
        self.is_safe = stager.identity is not None  # our own losses have no unsafe spellings
        self.size = len(layout.start)
        self.numbers = self.size + sum(x.size for x in data)
        self._value_and_grad = self._staged(self._flat_value_and_grad)

    def loss(self, parts: list[Any], *rows: Any) -> Any:
        """The user's loss. Data goes in as Tensors, which need no protective copies."""
        params = self.layout.rebuild(parts)
        if self.is_safe:
            return self.user_loss(params, *map(untracked, rows))
        # Small integers wrap around: in int16, a height of 182 squared is negative.
        is_narrow = lambda x: x.dtype.kind in "iu" and x.dtype.itemsize < 8
        data = [untracked(x.astype(np.int64) if is_narrow(x) else x) for x in rows]
        with safe_spellings():
            return self.user_loss(params, *data)

    def value_and_grad(self, parts: list[Any], *rows: Any) -> tuple[Any, list[Any]]:
        """The loss on some rows, and the gradient of each part of the parameters."""
        call = Call(self.loss, 0, (parts, *rows), {})
        call.recording = False  # a tracked Tensor that the loss closes over is a constant here
        output = single_number(call.result)
        self.is_connected = bool(call.plan(output)[0])
        value = output._now()
        if not isinstance(value, Symbol) and not math.isfinite(value):
            # A step went too far. That is the optimizer's business, and deserves no warning.
            return value, [np.full_like(part, np.nan) for part in parts]
        return value, call.gradients(output, output.dtype.type(1))

    def expect(self, calls: int) -> None:
        """Count gradients that are sure to be asked for, so as to compile at once."""
        self._value_and_grad.work += calls * self._value_and_grad.cost

    def at(self, w: np.ndarray) -> Point:
        return self._point(w, *self._value_and_grad(w, *self.arguments))

    def first_point(self) -> Point:
        """The start. It is eager where possible, since losses check their inputs only then."""
        w = self.layout.start
        if self.numbers > LARGEST_EAGER or self.is_safe:
            point = self.at(w)
        else:
            point = self._point(w, *self._flat_value_and_grad(w, *self.arguments))
            if not self.is_connected:
                raise ValueError(
                    "the loss does not depend on its first argument: compute it from the "
                    "parameters that minimize passes in, without .item(), .data or .detach()"
                )
        if not math.isfinite(point.loss):
            spoiled = [i for i, x in enumerate(self.data) if not is_finite(x)]
            raise ValueError(
                f"data[{spoiled[0]}] holds NaN or infinity: drop or fill those rows"
                if spoiled
                else "the loss or its gradient is NaN or infinite at the starting params: "
                "start where both are finite"
            )
        return point

    def name_the_fault(self, w: np.ndarray) -> None:
        """If the loss is finite at `w` but its gradient is not, have the engine name the op."""
        if self.numbers <= LARGEST_EAGER:
            with switched(warns=True):
                self._flat_value_and_grad(w, *self.arguments)

    def refresh(self, point: Point) -> None:
        """Evaluate `point` again, because the loss may have been changed."""
        fresh = self.at(point.w)
        for name in Point.__slots__:
            setattr(point, name, getattr(fresh, name))

    def value(self, w: np.ndarray) -> float:
        """The loss alone, without `l1`."""
        return float(self._value(w, *self.arguments)[0])

    @np.errstate(all="ignore")
    def penalised_value(self, w: np.ndarray) -> float:
        return self.value(w) + self._penalty(w)

    def _penalty(self, w: np.ndarray) -> float:
        decay = self.pull / 2 * w.dot(w) if self.pull else 0.0
        return float(decay if self.l1 is None else decay + self.l1.dot(np.abs(w)))

    def hvp(self, w: np.ndarray, v: np.ndarray, rows: Any = None) -> np.ndarray:
        """The Hessian times `v`, on all the data or on some `rows`."""
        v = v.astype(w.dtype)
        if rows is None:
            (product,) = self._hvp(w, v, *self.arguments)
        else:
            (product,) = self._batch_hvp(w, v, *[x[rows] for x in self.data], *self.constants)
        return _finite(product) + self.pull * v

    def hessian(self, point: Point) -> np.ndarray:
        if point.hessian is None:
            if self.size**2 > LARGEST_JACOBIAN:
                raise ValueError(
                    f"a Hessian of {self.size:,} parameters is past the limit of "
                    f"{LARGEST_JACOBIAN:,} entries: use tg.optim.LBFGS()"
                )
            identity = np.eye(self.size, dtype=point.w.dtype)
            # Compiled whole, a Hessian repeats the graph once for each parameter.
            if self.size <= 10 or self.numbers <= LARGEST_EAGER / 2:
                matrix = _finite(self._hessian(point.w)) + self.pull * identity
            else:
                matrix = np.array([self.hvp(point.w, v) for v in identity])
            point.hessian = matrix / 2 + matrix.T / 2
        return point.hessian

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

    def _staged(self, function: Callable[..., Any]) -> Staged:
        return Staged(function, self.stager, self.numbers)

    def _flat_loss(self, w: Any, *rows: Any) -> Any:
        return single_number(self.loss(self.layout.split(w), *rows))

    def _flat_value_and_grad(self, w: Any, *rows: Any) -> tuple[Any, Any]:
        value, gradients = self.value_and_grad(self.layout.split(w), *rows)
        return value, self.layout.join(gradients)

    @no_grad()
    def _flat_value(self, w: Any, *rows: Any) -> tuple[Any]:
        return (self._flat_loss(untracked(w), *rows)._now(),)

    @no_grad()
    def _flat_hvp(self, w: Any, v: Any, *rows: Any) -> tuple[Any]:
        return (hvp(self._flat_loss)(w, v, *rows),)

    @no_grad()
    def _flat_hessian(self, w: Any, *rows: Any) -> tuple[Any]:
        return (hessian(self._flat_loss)(w, *rows),)

    @cached_property
    def _value(self) -> Staged:
        return self._staged(self._flat_value)

    @cached_property
    def _hvp(self) -> Staged:
        return self._staged(self._flat_hvp)

    @cached_property
    def _batch_hvp(self) -> Staged:
        staged = Staged(self._flat_hvp, self.stager, 0)
        staged.work = self.stager.head_start
        return staged

    @cached_property
    def _hessian(self) -> Callable[[np.ndarray], np.ndarray]:
        function = self._staged(self._flat_hessian) if self.size <= 10 else self._flat_hessian
        return lambda w: function(w, *self.arguments)[0]


def _finite(curvature: np.ndarray) -> np.ndarray:
    """Infinite curvature, as |x|**1.5 has at 0, tells an optimizer nothing that it can use."""
    return curvature if is_finite(curvature) else np.nan_to_num(curvature, posinf=0, neginf=0)


def as_data(data: Any, name: str) -> list[np.ndarray]:
    """A tuple of arrays, or one alone, as arrays of numbers. Memory maps are not read."""
    is_group = isinstance(data, tuple) or (
        isinstance(data, list) and all(hasattr(x, "shape") and x.shape for x in data)
    )
    arrays = []
    for position, x in enumerate(data if is_group else [data]):
        try:
            arrays.append(np.asarray(x._now() if isinstance(x, Tensor) else as_numbers(x)))
        except TypeError as error:
            raise TypeError(f"{name}[{position}]: {error}") from None
    if any(x.ndim and not len(x) for x in arrays):
        raise ValueError(f"{name} has no rows: pass at least one")
    return arrays
