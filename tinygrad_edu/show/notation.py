"""Writing one op and its inputs as a line of Python, from the op's own printed form."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import ops
from ..compiler.graph import Node, made_by, number
from ..compiler.rewrites import is_mask
from ..compiler.spelling import (
    ATOM,
    COMPARE,
    MATRIX,
    OPERATORS,
    POWER,
    PRODUCT,
    SUM,
    Spelling,
    Text,
)
from ..ops.arrays import summary
from .algebra import closed_op
from .matrices import pieces_of, pieces_op
from .names import printable

MOST_ITEMS = 30  # of a list or a dict
HAS_AXIS = {ops.argmax_op, ops.argmin_op, ops.cumsum_op, ops.join_op}
SUFFIXED = {ops.index_op, ops.pick_op, ops.transpose_op, ops.reshape_op}


class Plain(Spelling):
    """Python's notation, with NumPy's names."""

    def __init__(self) -> None:
        super().__init__()
        self.named: set[Node] = set()

    def call_it(self, x: Node, name: str) -> None:
        self.text[x] = self.name(name)
        self.named.add(x)

    def name(self, name: str) -> Text:
        return name, COMPARE if re.search(r"[-+*/ ]", name) else ATOM

    def number(self, number: float) -> Text:
        return f"{number:.15g}", SUM if np.signbit(number) else ATOM

    def words(self, text: str) -> str:
        return text

    def call(self, function: str, arguments: str) -> Text:
        return function + self.bracket(arguments), ATOM

    def listed(self, items: Iterable[Any]) -> str:
        return self.words(", ").join(map(self.show, items))

    def literal(self, x: Any) -> Text:
        if isinstance(x, list | tuple | dict):
            items = [self.show(item) for item in list(x)[:MOST_ITEMS]]
            if isinstance(x, dict):
                items = [key + self.words(": ") + self.show(v) for key, v in zip(items, x.values())]
            inside = self.words(", ").join(items + [self.words("...")] * (len(x) > MOST_ITEMS))
            if isinstance(x, tuple):
                return self.bracket(inside + "," * (len(x) == 1)), ATOM
            return self.bracket(inside, "[]" if isinstance(x, list) else "{}"), ATOM
        if isinstance(x, int | float | np.number) and not isinstance(x, bool):
            return self.number(float(x))
        if isinstance(x, np.ndarray | np.bool_):
            return self.words(summary(x)), ATOM
        return self.words(printable(repr(x.name if isinstance(x, np.dtype) else x))), ATOM

    def spell(self, x: Node) -> Text:
        """`x` in terms of its inputs, which have been spelled or named already."""
        if x.op is None:
            values = x.value.tolist()
            return self.call("array", self.show(values)) if x.ndim else self.literal(values)
        if x.op is pieces_op:
            return self._pieces(x)
        form, first = self.form(x), x.inputs[0]
        if form == "{0}" or x.op is closed_op:
            return self.text[first] if type(first) is Node else self.literal(first)
        if form in OPERATORS:
            return self.infix(x)

        # Odd pieces are the numbers of inputs, and even pieces are the words between them.
        pieces = printable(form).format(*[f"\0{i}\0" for i in range(len(x.inputs))])
        call = re.fullmatch(r"([^()\0]+?)(?<=[^-+*/ ])\(([^()]*)\)", pieces)
        call = (
            call if call and (call[1] == printable(x.op.name) or call[1].isidentifier()) else None
        )
        pieces = call[2] if call else pieces.replace(" ** ", "**")
        is_list = call and re.fullmatch(r"[\w\0\[\], ]*", pieces)
        parts = pieces.replace(" ** ", "**").split("\0")
        used = [int(i) for i in parts[1::2]]
        parts[::2] = map(self.words, parts[::2])
        parts[1::2] = [self._input(x, i, COMPARE if is_list else ATOM) for i in used]
        if not call:
            return "".join(parts), ATOM if x.op in SUFFIXED or not used else COMPARE
        return self.call(call[1], "".join(parts) + self._settings(x, used))

    def form(self, x: Node) -> str:
        """An op's form is short. These few need more, to be right for every input."""
        op, first = x.op, x.inputs[0]
        if op is ops.transpose_op and list(x.inputs[1]) != sorted(x.inputs[1])[::-1]:
            return "transpose({0}, {1})"
        if op is ops.broadcast_op and number(first) is not None:
            return "full({1}, {0})"
        if op is ops.reshape_op and x.shape == (*first.shape, 1) and first.ndim == 1:
            return "{0}[:, None]"
        if op is ops.reshape_op and x.shape == (1, *first.shape) and first.ndim:
            return "{0}[None]"
        if op is ops.reshape_op and x.ndim == 1:
            return "ravel({0})"
        if op is ops.pick_op:
            return op.form.replace("rows", f"arange({len(x)})")
        if op is ops.astype_op and first.dtype.kind == "b":
            return "where({0}, 1, 0)"
        forms = {ops.scatter_op: "scatter({0}, {1}, s_[{2}])", ops.truncate_op: "astype({0}, {1})"}
        return forms.get(op, op.form)

    def infix(self, x: Node) -> Text:
        form = re.sub(r" (\*\*?|/) ", r"\1", x.op.form)
        if x.op is ops.negative:  # -(a*b) is -a*b, unless a is a mask, which has no negative
            first = x.inputs[0]
            while made_by(first, ops.multiply, ops.divide) and first not in self.named:
                first = first.inputs[0]
            return self.operator(form, x.inputs, (SUM, POWER if is_mask(first) else PRODUCT))
        if x.op is ops.matmul and made_by(x.inputs[0], ops.matmul):
            return self.operator(form, x.inputs, (MATRIX, MATRIX, POWER))
        return self.operator(form, x.inputs, OPERATORS[x.op.form])

    def _input(self, x: Node, position: int, needed: int) -> str:
        if (x.op, position) in ((ops.index_op, 1), (ops.scatter_op, 2)):
            return self.index(*x.inputs[position:])
        return self.show(
            x.inputs[position], COMPARE if position and x.op is ops.pick_op else needed
        )

    def _settings(self, x: Node, used: list[int]) -> str:
        """Those that the form leaves out."""
        if x.op.along_axis or x.op in HAS_AXIS:
            return self.words(_axis_keywords(x))
        if x.op in (ops.scatter_op, ops.reshape_op, ops.astype_op):
            return ""
        rest = [a for i, a in enumerate(x.inputs) if i >= len(x.op.rules) and i not in used]
        return self.words(", ") + self.listed(rest) if rest else ""

    def _pieces(self, x: Node) -> Text:
        """`array([a, b])` of single rows, or `hstack([0, v])` of longer pieces."""
        pieces = pieces_of(x)
        is_by_row = (
            all(np.ndim(piece) < x.ndim for piece in pieces.values()) and len(x) <= MOST_ITEMS
        )
        items, done = [], 0
        for rows in [*pieces, range(len(x), len(x))]:
            gap = (rows.start - done, *x.shape[1:])
            zeros = lambda shape: self.call("zeros", self.show(shape))[0] if shape else "0"
            items += [zeros(gap[1:])] * gap[0] if is_by_row or gap[0] < 2 else [zeros(gap)]
            items += [self.show(pieces[rows])] if rows else []
            done = rows.stop
        function = "array" if is_by_row else "hstack" if x.ndim == 1 else "vstack"
        return self.call(function, self.bracket(self.words(", ").join(items), "[]"))


def _axis_keywords(x: Node) -> str:
    ndim = np.ndim(x.inputs[0])
    axis, keepdims = (*x.inputs[len(x.op.rules) :], False)[:2]
    axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
    usual = {ops.softmax_op: ndim - 1, ops.log_softmax_op: ndim - 1, ops.join_op: 0}
    is_usual = axis == usual.get(x.op) or (ndim == 1 and axis != ())
    return ("" if is_usual else f", axis={axis}") + (", keepdims=True" if keepdims else "")
