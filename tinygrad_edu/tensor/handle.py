"""How a Tensor can change while its graph does not: it is a handle that points at a node.

A write or an update points the handle at a new node, and older graphs keep the old one. A view
remembers its base and the steps that made it, and reads again when the base has changed.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..core import Array
from ..ops.arrays import Step, as_numbers, same_bits
from .mode import current_mode, switched
from .node import Node
from .operators import Operators, Symbol
from .writes import Writes, follow

COMPUTED = (
    "the .data of a computed Tensor cannot be changed, because its history would no longer "
    "match. Write t[index] = value, without .data"
)


class State:
    """What a handle needs beside its node. Most need none of it."""

    # Of a view.
    base: Any = None
    before: State | None = None  # of the view that this one was made from
    step: Step
    is_recorded = True  # False if it was made under no_grad
    seen: object = None  # the base's `_version` at the last reading
    # Of a base.
    writes: Writes | None = None  # that its node does not show yet
    layout: Array = None  # its first value, which shows how NumPy would have stored it
    joined: weakref.WeakSet[State] | None = None  # its traced views that NumPy might have copied
    shown: Array = None  # the copy that `.data` handed out, which the user may write to
    # Of either.
    labels: Sequence[Any] = ()  # of its rows and columns, if it got them from pandas

    def steps(self) -> list[Step]:
        """From the base to this view."""
        found, state = [], self
        while state is not None:
            found.append(state.step)
            state = state.before  # type: ignore[assignment]
        return found[::-1]


class Handle(Operators):
    """The reading half of a Tensor. `assignment.py` has the writing half."""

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

    def _base_and_steps(self) -> tuple[Self, list[Step]]:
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
            state.seen = base._version()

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
        is_recorded = current_mode().recording and (state is None or state.is_recorded)
        changes = base._state
        if changes and (changes.writes or changes.shown is not None):
            with switched(recording=is_recorded):
                result = self._on(base._read([*self._base_and_steps()[1], step]))
        else:
            result = step(self)
        if is_view and result._node.data.ndim:  # a single element is a number, as in NumPy
            view = result._own_state()
            view.base, view.step, view.seen = base, step, base._version()
            view.before = None if base is self else state
            view.is_recorded = is_recorded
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

    # `.data` hands out a copy, and what the user writes there is taken in at the next reading.

    def _is_computed(self) -> bool:
        if self._state is not None and self._state.writes is not None:
            self._current()
        return self._node.requires_grad and self._node.parameter is None

    def _replace(self, value: np.ndarray) -> None:
        """Give a parameter or a constant new values."""
        old = self._node
        new = self._node = Node(stored(value), old.requires_grad)
        new.name = old.name
        if old.parameter is not None:
            new.parameter = old.parameter
            new.parameter.update(new.time)

    def _show_data(self) -> np.ndarray:
        """The array that `.data` gives. It is a copy, since a node's own must not change."""
        base, steps = self._base_and_steps()
        state = base._own_state()
        if state.shown is None:
            state.shown = np.array(base._now())
        return follow(steps, state.shown)

    def _take_in_data(self, steps: list[Step] | None = None) -> None:
        """Apply what the user wrote to `.data`. Given `steps`, only if it shows in that view."""
        state = self._own_state()
        shown = state.shown
        if shown is None:  # another thread was quicker
            return
        if not _is_unchanged(follow(steps or (), shown), follow(steps or (), self._node.data)):
            if self._is_computed():
                state.shown = None
                raise RuntimeError(COMPUTED)
            self._replace(fitted(shown, self._node.data, ".data"))
        if steps is None and state.shown is not None:  # stop watching it if nobody holds it
            still_held = weakref.ref(shown)
            state.shown = shown = None
            state.shown = still_held()


def stored(value: Array) -> Array:
    """NumPy computes ten times as fast with a number as with an array of no axes."""
    is_float = type(value) is np.ndarray and not value.ndim and value.dtype.kind == "f"
    return value[()] if is_float else value


def fitted(values: Any, like: Array, what: str) -> np.ndarray:
    """A copy of `values` to store in a Tensor, whose shape and precision never change."""
    array = np.array(as_numbers(values), like.dtype if like.dtype.kind == "f" else None)
    if array.shape != like.shape:
        raise ValueError(
            f"{what} must keep the shape {like.shape}, but got {array.shape}: "
            "reshape the new values, or make a new Tensor"
        )
    return array


def _is_unchanged(a: Array, b: Array) -> bool:
    if isinstance(a, Operators):  # picked with a Tensor of indices, which may be traced
        a, b = a._now(), b._now()
    return not isinstance(a, Symbol) and same_bits(a, b)
