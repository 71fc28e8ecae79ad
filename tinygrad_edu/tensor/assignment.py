"""`t[key] = v` and `t += v`: an update for a parameter, and a write for any other Tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .. import ops
from ..core import Array
from ..errors import TraceError
from ..ops.arrays import Step, arraylike, as_numbers, numbered
from ..ops.kinds import Rearranging
from . import loops
from .handle import COMPUTED, Handle, fitted
from .mode import current_mode, switched
from .node import Node, constant
from .operators import Operators, Symbol
from .writes import Writes, is_stored_by_rows, places, written


class Assignable(Handle):
    __slots__ = ()

    def _write(self, key: Any, value: Any) -> None:
        """`self[key] = value`."""
        base, steps = self._base_and_steps()
        value = self._fitted_value(value)
        if base._state is not None and base._state.shown is not None:
            base._take_in_data()
            base._state.shown = None
        if base._node.parameter is not None:
            return base._update_part(steps, key, value)
        state = base._own_state()
        if state.joined and not _is_in_row_order(base._layout()):
            raise TraceError(
                "NumPy makes a reshape or ravel of this array a view or a copy as its memory "
                "allows, and compiled code cannot know which. Write t.flatten(), which is a copy"
            )
        settings, arrays = ops.split_key(key)
        arrays = [x._now() if isinstance(x, Operators) else x for x in arrays]
        key = ops.filled(settings, tuple(arrays))
        with switched(recording=True, rewrite=None):
            if any(isinstance(x, Symbol) for x in arrays):
                return self._write(..., written(self, key, value))
            is_whole = not steps and settings == (...,) and value.shape == self.shape
            if is_whole and is_stored_by_rows(self._layout()):
                is_spoken_for = value._node.parameter or value._node.name
                return self._point_at((+value if is_spoken_for else value)._node)
            writes = state.writes or Writes(self._on(base._node), base._layout())
            writes.write(steps, key, value)
            state.writes = writes
        if writes.is_wasteful():
            base._current()

    def _fitted_value(self, value: Any) -> Self:
        """`value` as it is now, in this Tensor's precision, and safe from later changes."""
        value = arraylike(value)
        if isinstance(value, Handle):
            node = value._current()
            if node.requires_grad and not current_mode().recording:
                node = constant(node.data)
        else:
            node = constant(as_numbers(value, copy=True))
        if node.data.dtype == self.dtype:
            return self._on(node)
        if node.requires_grad and self.dtype.kind != "f":
            raise TypeError(
                f"this Tensor holds whole numbers ({self.dtype}), so a value written into it would "
                "lose its fraction and its gradient: make it with floats, or use .astype(float)"
            )
        return ops.astype(self._on(node), self.dtype)

    def _in_place(self, op: Callable[..., Array], sign: str, other: Any) -> Array:
        """`self += other` and its kin."""
        base, steps = self._base_and_steps()
        if base._node.parameter is None:
            result = op(self, other)
            if not self.shape:  # a number, so only the name is bound again
                return result
            if result.shape != self.shape or (result.dtype.kind == "f") > (self.dtype.kind == "f"):
                raise (TypeError if result.shape == self.shape else ValueError)(
                    f"an array of shape {self.shape} and dtype {self.dtype} cannot hold a result "
                    f"of shape {result.shape} and dtype {result.dtype}, so this cannot be done in "
                    f"place: write t = t {sign} ... instead"
                )
            self._write(..., result)
            return self
        if other is None:
            raise TypeError("cannot update a parameter by None: call backward() before using .grad")
        if isinstance(other, Handle):
            if other._current().requires_grad and current_mode().recording:
                raise _not_an_update(f"out = out {sign} ...")
            other = other._now()
        value = op(self._now(), other)
        if steps:
            self._write(..., value)
        else:
            self._assign(value, is_step=True)
        return self

    def _update_part(self, steps: list[Step], key: Any, value: Handle) -> None:
        reached = places(steps, numbered(self.shape), key)
        if value._node.requires_grad and not _is_step_from(value._node, self._node, reached):
            raise _not_an_update("out = w.copy() and write into that")
        new = np.array(self._node.data, order="C")
        new.reshape(-1)[reached] = value._node.data
        self._replace(new)

    def _assign(self, values: Any, is_step: bool = False) -> None:
        """`self.data = values`. `is_step` says that they were made from its present values."""
        state = self._state
        if state is not None and state.base is not None:
            self._show_data()[...] = fitted(values, self._node.data, ".data")
            return state.base._take_in_data()
        if state is not None and state.shown is not None:
            is_step = True  # as in w.data = w.data - lr * w.grad
            if values is not state.shown or self._is_computed():
                state.shown = None
        if self._is_computed():
            raise RuntimeError(COMPUTED)
        value = fitted(values, self._node.data, ".data")
        if is_step and self._node.parameter is not None:
            loops.count_step(self._node, value)
        self._replace(value)


def _not_an_update(spelling: str) -> RuntimeError:
    return RuntimeError(
        "this would change a parameter in place by something that needs a gradient. To build a "
        f"result, write {spelling} instead. To update the parameter, do it inside "
        "`with tg.no_grad():`"
    )


def _is_step_from(value: Node, parameter: Node, reached: np.ndarray) -> bool:
    """Python runs `w[i] -= step` as `w[i] = w[i] - step`, which is an update all the same."""
    if value.op in (ops.add, ops.subtract, ops.multiply, ops.divide) and [*value.parents] == [0]:
        value = value.parents[0]
    picks = []
    while isinstance(value.op, Rearranging) and value.op is not ops.join_op:
        picks.append(value)
        value = value.parents[0]
    numbers = numbered(parameter.data.shape)
    for pick in reversed(picks if value is parameter else []):
        numbers = pick.op.forward(numbers, *pick.values[1:])
    return value is parameter and np.array_equal(numbers, reached)


def _is_in_row_order(value: Array) -> bool:
    """Whether NumPy would surely store a traced value row by row."""
    waiting, seen = [value], set()
    while waiting:
        x = waiting.pop()
        if isinstance(x, Symbol) and x.ndim > 1 and x.op is not ops.matmul and x not in seen:
            if x.op is ops.transpose_op or (x.op is ops.index_op and len(x.inputs[1]) > 1):
                return False
            seen.add(x)
            waiting += x.inputs
    return True
