"""How a Tensor can change while its graph does not: it is a handle that points at a node.

A write or an update points the handle at a new node, and older graphs keep the old one. A view
remembers its base and the steps that made it, and reads again when the base has changed.
"""

from __future__ import annotations

import weakref
from typing import Any, Self

import numpy as np

from .. import ops
from ..core import Array
from ..errors import TraceError
from ..ops.arrays import Step, arraylike, as_numbers, numbered
from ..ops.kinds import Op, Rearranging
from . import loops
from .mode import current_mode, switched
from .node import Node, constant
from .operators import Operators, Symbol
from .writes import Writes, follow, places, written

COMPUTED = (
    "the .data of a computed Tensor cannot be changed, because its history would no longer "
    "match. Write t[index] = value, without .data"
)


class State:
    """What a handle needs beside its node. Most need none of it."""

    # Of a view.
    base: Handle | None = None
    before: State | None = None  # of the view that this one was made from
    step: Step
    is_recorded = True  # False if it was made under no_grad
    seen: object = None  # the base's `_version` at the last reading
    # Of a base.
    writes: Writes | None = None  # that its node does not show yet
    layout: Array = None  # its first value, which shows how NumPy would have stored it
    joined: weakref.WeakSet[State] | None = None  # its traced views that NumPy might have copied
    # Of either.
    shown: Array = None  # the copy that `.data` handed out, which the user may write to
    rows: Any = None  # the row labels that it got from pandas

    def steps(self) -> list[Step]:
        found, state = [], self
        while state is not None:
            found.append(state.step)
            state = state.before  # type: ignore[assignment]
        return found[::-1]


class Handle(Operators):
    __slots__ = ("_node", "_state", "__weakref__")
    _node: Node
    _state: State | None

    @classmethod
    def _on(cls, node: Node) -> Self:
        handle = object.__new__(cls)
        handle._node, handle._state = node, None
        return handle

    def _own_state(self) -> State:
        if self._state is None:
            self._state = State()
        return self._state

    def _base_and_steps(self) -> tuple[Handle, list[Step]]:
        state = self._state
        return (self, []) if state is None or state.base is None else (state.base, state.steps())

    def _version(self) -> object:
        """Something that is replaced at every write."""
        writes = self._state and self._state.writes
        return writes.pieces[-1] if writes else self._node

    def _point_at(self, node: Node) -> None:
        state = self._own_state()
        if state.layout is None:
            state.layout = self._node.data
        if self._node.name is not None and node.name is None:
            node.name = self._node.name
        self._node, state.writes = node, None

    # Reading.

    def _now(self) -> Array:
        return self._node.data if self._state is None else self._current().data

    def _current(self) -> Node:
        """The node that shows every change so far."""
        state = self._state
        if state is not None:
            if state.shown is not None:
                self._take_in_data()
            if state.base is not None:
                self._refresh(state, state.base)
            elif state.writes is not None:
                with switched(recording=True, rewrite=None):
                    self._point_at(state.writes.whole()._node)
        return self._node

    def _refresh(self, state: State, base: Handle) -> None:
        if base._state is not None and base._state.shown is not None:
            base._take_in_data(state.steps())
        if state.seen is not base._version():
            with switched(recording=state.is_recorded):
                self._point_at(base._read(state.steps()))
            state.seen, state.shown = base._version(), None

    def _read(self, steps: list[Step]) -> Node:
        """A part of this base, without the cost of reading all of it."""
        state = self._own_state()
        if state.shown is not None:
            self._take_in_data(steps)
        part = state.writes.read(steps) if state.writes else follow(steps, self._on(self._node))
        return part._node

    def _select(self, step: Step, is_view: bool | None) -> Array:
        state = self._state
        base = self if state is None or state.base is None else state.base
        depends_on_memory = is_view is None
        if depends_on_memory:
            is_view = self._gives_a_view(step)
        changes = base._state
        if changes and (changes.writes or changes.shown is not None) and is_view:
            with switched(recording=current_mode().recording and state.is_recorded):  # type: ignore[union-attr]
                result = self._on(base._read([*self._base_and_steps()[1], step]))
        else:
            result = step(self)
        if is_view and result._node.data.ndim:  # a single element is a number, as in NumPy
            view = result._own_state()
            view.base, view.step, view.seen = base, step, base._version()
            view.before = None if base is self else state
            view.is_recorded = current_mode().recording and (base is self or state.is_recorded)  # type: ignore[union-attr]
            if depends_on_memory and isinstance(result._node.data, Symbol):
                shared = base._own_state()
                shared.joined = shared.joined or weakref.WeakSet()
                shared.joined.add(view)
        return result

    def _layout(self) -> Array:
        """A value of this base that is stored as NumPy would store it."""
        first = self._state and self._state.layout
        return self._node.data if first is None else first

    def _gives_a_view(self, step: Step) -> bool:
        """Ask NumPy, on an array of bytes that is stored as the base is."""
        base, steps = self._base_and_steps()
        layout = base._layout()
        if isinstance(layout, Symbol):  # `_write` refuses where this guess could matter
            layout = np.empty(layout.shape, bool)
        elif not steps and layout.flags.c_contiguous:
            return True
        outline = np.empty_like(layout, bool)
        return np.may_share_memory(step(follow(steps, outline)), outline)

    # Writing.

    def _write(self, key: Any, value: Any) -> None:
        """`self[key] = value`."""
        base, steps = self._base_and_steps()
        value = self._fitted_value(value)
        for handle in (self, base):
            if handle._state is not None and handle._state.shown is not None:
                handle._take_in_data()
                handle._state.shown = None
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
            if not steps and settings == (...,) and value.shape == self.shape:
                if _is_stored_by_rows(self._layout()):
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

    def _in_place(self, op: Op, other: Any) -> Array:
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
                    f"place: write t = {op.form.format('t', '...')} instead"
                )
            self._write(..., result)
            return self
        if other is None:
            raise TypeError("cannot update a parameter by None: call backward() before using .grad")
        if isinstance(other, Handle):
            if other._current().requires_grad and current_mode().recording:
                raise _not_an_update(f"out = {op.form.format('out', '...')}")
            other = other._now()
        value = op(self._now(), other)
        if steps:
            self._write(..., value)
        else:
            self._assign(value, is_step=True)
        return self

    # Updating a parameter, and writing through `.data`.

    def _update_part(self, steps: list[Step], key: Any, value: Self) -> None:
        if value._node.requires_grad and not _is_own_part(value._node, self._node):
            raise _not_an_update("out = w.copy() and write into that")
        new = np.array(self._node.data, order="C")
        if steps:
            new.reshape(-1)[places(steps, numbered(new.shape), key)] = value._node.data
        else:
            new[key] = value._node.data
        self._replace(new)

    def _assign(self, values: Any, is_step: bool = False) -> None:
        """`self.data = values`. `is_step` says that they were made from its present values."""
        state = self._state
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

    def _is_computed(self) -> bool:
        if self._state is not None and self._state.writes is not None:
            self._current()
        return self._node.requires_grad and self._node.parameter is None

    def _replace(self, value: np.ndarray) -> None:
        """Give a parameter or a constant new values."""
        old, state = self._node, self._state
        if state is not None and state.base is not None:
            state.shown = None
            return self._write(..., value)
        new = self._node = Node(value, old.requires_grad)
        new.name = old.name
        if old.parameter is not None:
            new.parameter = old.parameter
            new.parameter.update(new.time)

    def _show_data(self) -> np.ndarray:
        """The array that `.data` gives. It is a copy, since a node's own must not change."""
        state = self._own_state()
        if state.shown is None or state.base is not None:
            value = self._now()
            state.shown = np.array(value) if state.shown is None else state.shown
        return state.shown

    def _take_in_data(self, steps: list[Step] | None = None) -> None:
        """Apply what the user wrote to `.data`. Given `steps`, only if it shows in that view."""
        state = self._own_state()
        shown = state.shown
        if shown is None:  # another thread was quicker
            return
        if not _same_bits(follow(steps or (), shown), follow(steps or (), self._node.data)):
            if self._is_computed():
                state.shown = None
                raise RuntimeError(COMPUTED)
            self._replace(fitted(shown, self._node.data, ".data"))
        if steps is None and state.shown is not None:  # stop watching it if nobody holds it
            still_held = weakref.ref(shown)
            state.shown = shown = None
            state.shown = still_held()


def fitted(values: Any, like: Array, what: str) -> np.ndarray:
    """A copy of `values` to store in a Tensor, whose shape and precision never change."""
    array = np.array(as_numbers(values), like.dtype if like.dtype.kind == "f" else None)
    if array.shape != like.shape:
        raise ValueError(
            f"{what} must keep the shape {like.shape}, but got {array.shape}: "
            "reshape the new values, or make a new Tensor"
        )
    return array


def _not_an_update(spelling: str) -> RuntimeError:
    return RuntimeError(
        "this would change a parameter in place by something that needs a gradient. To build a "
        f"result, write {spelling} instead. To update the parameter, do it inside "
        "`with tg.no_grad():`"
    )


def _is_own_part(value: Node, parameter: Node) -> bool:
    """Python runs `w[i] -= step` as `w[i] = w[i] - step`, which is an update all the same."""
    if value.op in (ops.add, ops.subtract, ops.multiply, ops.divide) and [*value.parents] == [0]:
        value = value.parents[0]
    while isinstance(value.op, Rearranging) and [*value.parents] == [0]:
        value = value.parents[0]
    return value is parameter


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


def _is_stored_by_rows(layout: Array) -> bool:
    return isinstance(layout, Symbol) or layout.flags.c_contiguous


def _same_bits(a: Array, b: Array) -> bool:
    if a.size < 10_000:
        return a.tobytes() == b.tobytes()
    return np.array_equal(a.view(f"u{a.itemsize}"), b.view(f"u{b.itemsize}"))
