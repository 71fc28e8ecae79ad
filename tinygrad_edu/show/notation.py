"""Writing one op and its inputs, as text or as LaTeX, from the op's own printed form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..compiler import emit
from ..ops import indexing, log_domain, logic, reductions, shapes
from ..ops.kinds import Op
from .names import printable, shown


@dataclass(eq=False)
class Term:
    """A piece of a formula: an op and its inputs, or (with no op) a value that has a name."""

    op: Any
    inputs: tuple[Any, ...]  # Terms, plain numbers and settings
    shape: tuple[int, ...]


# Not computed, only written: `array([a, b])`.
array_op = Op("array", np.array, "array({0})")

MOST_ITEMS = 30  # of a list or a dict

LOOSE, SUM, MATRIX, PRODUCT, POWER, ATOM = range(6)
Text = tuple[str, int]  # what is written, and how tightly it holds together

# How tightly an operator's result holds together, then how tightly each of its inputs must.
BINDING = {
    ops.add: (SUM, SUM, MATRIX),
    ops.subtract: (SUM, SUM, MATRIX),
    ops.negative: (SUM, PRODUCT),
    ops.matmul: (MATRIX, POWER, POWER),
    ops.multiply: (PRODUCT, PRODUCT, POWER),
    ops.divide: (PRODUCT, PRODUCT, POWER),
    ops.square: (POWER, ATOM),
    ops.power: (POWER, ATOM, ATOM),
    indexing.index_op: (ATOM, ATOM, LOOSE),
    indexing.pick_op: (ATOM, ATOM, LOOSE),
    shapes.transpose_op: (ATOM, ATOM),
} | {op: (LOOSE, SUM, SUM) for op, level in emit.BINDING.items() if level == emit.COMPARE}

HAS_AXIS = {logic.argmax_op, logic.argmin_op, reductions.cumsum_op, shapes.join_op}


class Plain:
    """Python's notation, with NumPy's names. `known` holds the text of the Terms so far."""

    def __init__(self, names: Mapping[Term, str]) -> None:
        self.known = {term: self.name(name) for term, name in names.items()}

    def name(self, name: str) -> Text:
        return name, LOOSE if re.search(r"[-+*/ ]", name) else ATOM

    def number(self, number: float) -> Text:
        return f"{number:.15g}", SUM if np.signbit(number) else ATOM

    def words(self, text: str) -> str:
        return text

    def bracket(self, text: str, pair: str = "()") -> str:
        return pair[0] + text + pair[1]

    def call(self, function: str, arguments: str) -> str:
        return function + self.bracket(arguments)

    def show(self, x: Any, needed: int = LOOSE) -> str:
        """A Term, a number or a setting, in brackets if it would otherwise fall apart."""
        if isinstance(x, list | tuple | dict):
            items = [self.show(item) for item in list(x)[:MOST_ITEMS]]
            if isinstance(x, dict):
                items = [key + self.words(": ") + self.show(v) for key, v in zip(items, x.values())]
            inside = self.words(", ").join(items + [self.words("...")] * (len(x) > MOST_ITEMS))
            if isinstance(x, tuple):
                return self.bracket(inside + "," * (len(x) == 1))
            return self.bracket(inside, "[]" if isinstance(x, list) else "{}")
        if isinstance(x, Term):
            text, binding = self.known[x]
        elif isinstance(x, int | float | np.number) and not isinstance(x, bool):
            text, binding = self.number(float(x))
        else:
            text, binding = self.words(_setting(x)), ATOM
        return text if binding >= needed else self.bracket(text)

    def spell(self, term: Term) -> Text:
        """`term` in the form that its op declares, with the settings that the form leaves out."""
        op, inputs = term.op, list(term.inputs)
        form = re.sub(r" (\*\*?|/) ", r"\1", _form(term))
        # Odd pieces are the numbers of inputs, and even pieces are the words between them.
        pieces = printable(form).format(*[f"\0{i}\0" for i in range(len(inputs))])
        call = re.fullmatch(r"([^()\0]+?)(?<=[^-+*/ ])\(([^()]*)\)", pieces)
        if call and (call[1] == printable(op.name) or call[1].isidentifier()):
            pieces, is_list = call[2], re.fullmatch(r"[\w\0\[\], ]*", call[2])
            binding, *needs = ATOM, *[LOOSE if is_list else ATOM] * len(inputs)
        else:
            call, (binding, *needs) = None, BINDING.get(op, (LOOSE, *[ATOM] * len(inputs)))

        texts = {}
        if op in (indexing.index_op, indexing.scatter_op):
            at = 1 if op is indexing.index_op else 2
            key = indexing.filled(inputs[at], tuple(inputs[at + 1 :]))
            texts[at] = self.words(", ").join(map(self.show, key)) or "()"
            del inputs[at + 1 :]
        parts = pieces.split("\0")
        used = [int(i) for i in parts[1::2]]
        parts[::2] = map(self.words, parts[::2])
        parts[1::2] = [texts.get(i) or self.show(inputs[i], needs[i]) for i in used]
        if not call:
            return "".join(parts), binding
        if op.along_axis or op in HAS_AXIS:
            parts.append(self.words(_axis_keywords(term)))
        else:
            rest = [i for i in range(len(op.rules), len(inputs)) if i not in used]
            parts += [self.words(", ") + self.show(inputs[i]) for i in rest]
        return self.call(call[1], "".join(parts)), binding


def _form(term: Term) -> str:
    """An op's form is short. These few need more, to be right for every input."""
    op, first = term.op, term.inputs[0]
    if op is shapes.transpose_op and list(term.inputs[1]) != sorted(term.inputs[1])[::-1]:
        return "transpose({0}, {1})"
    if op is shapes.broadcast_op and not isinstance(first, Term):
        return "full({1}, {0})"
    if op is indexing.pick_op:
        return op.form.replace("rows", f"arange({term.shape[0]})")
    if op is indexing.scatter_op:
        return "scatter({0}, {1}, s_[{2}])"
    return "astype({0}, {1})" if op is shapes.truncate_op else op.form


def _axis_keywords(term: Term) -> str:
    ndim = len(getattr(term.inputs[0], "shape", ()))
    axis, keepdims = (*term.inputs[len(term.op.rules) :], False)[:2]
    axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
    usual: dict[Op, int] = {log_domain.softmax_op: ndim - 1, log_domain.log_softmax_op: ndim - 1}
    is_usual = axis == {**usual, shapes.join_op: 0}.get(term.op) or (ndim == 1 and axis != ())
    return ("" if is_usual else f", axis={axis}") + (", keepdims=True" if keepdims else "")


def _setting(x: Any) -> str:
    if isinstance(x, slice):
        ends = ["" if end is None else str(end) for end in (x.start, x.stop, x.step)]
        return ":".join(ends if ends[2] else ends[:2])
    if isinstance(x, np.ndarray | np.bool_):
        return shown(x)
    return "..." if x is Ellipsis else printable(repr(x.name if isinstance(x, np.dtype) else x))


GREEK = "alpha beta gamma delta epsilon eta theta lambda mu nu pi rho sigma tau phi omega".split()
# Names are written in math mode, where MathJax, KaTeX and matplotlib agree on the escapes.
ESCAPES = {c: "\\" + c for c in "$%#_{} "} | {c: f"{{{c}}}" for c in "<>=-'"}
ESCAPES |= {"\\": r"\backslash ", "^": r"{\wedge}", "~": r"{\sim}", "&": r"\text{\&}"}
ESCAPES |= {c: rf"\text{{{c}}}" for c in '"`'}
SIGNS: dict[Op, str] = {ops.less_equal: r"\leq", ops.greater_equal: r"\geq", ops.not_equal: r"\neq"}
SIGNS |= {ops.less: "<", ops.greater: ">", ops.equal: "=", ops.add: "+", ops.subtract: "-"}
SIGNS |= {ops.matmul: r"\cdot"}


class Latex(Plain):
    """A textbook's notation. An op that has no symbol of its own is written as in `Plain`."""

    def name(self, name: str) -> Text:
        simple = re.fullmatch(rf"({'|'.join(GREEK)}|[A-Za-z])_?([0-9]*)", name)
        if not simple:
            return self.words(name), super().name(name)[1]
        letter = "\\" * (simple[1] in GREEK) + simple[1]
        return letter + (f"_{{{simple[2]}}}" if simple[2] else ""), ATOM

    def number(self, number: float) -> Text:
        text, binding = super().number(number)
        if "e" in text:
            digits, exponent = text.split("e")
            text = rf"{digits} \times 10^{{{int(exponent)}}}"
            return re.sub(r"^(-?)1 \\times ", r"\1", text), min(binding, PRODUCT)
        return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}"), binding

    def words(self, text: str) -> str:
        return text and rf"\mathrm{{{''.join(ESCAPES.get(c, c) for c in text)}}}"

    def bracket(self, text: str, pair: str = "()") -> str:
        left, right = (ESCAPES.get(c, c) for c in pair)
        return rf"\left{left} {text} \right{right}"

    def call(self, function: str, arguments: str) -> str:
        if function == "array":
            return arguments
        is_word = function.isascii() and function.isalpha()
        name = rf"\operatorname{{{function}}}" if is_word else self.words(function)
        return name + self.bracket(arguments)

    def spell(self, term: Term) -> Text:
        op, show, a, b = term.op, self.show, term.inputs[0], term.inputs[-1]
        if op in SIGNS:
            binding, left, right = BINDING[op]
            return f"{show(a, left)} {SIGNS[op]} {show(b, right)}", binding
        if op is ops.multiply:
            low, high = sorted(len(getattr(x, "shape", ())) for x in (a, b))
            second = show(b, POWER)
            # Side by side, two numbers would read as one, and two tables as a matrix product.
            sign = r"\odot" if low and high > 1 else r"\,"
            sign = r"\times" if second.lstrip("{")[0].isdigit() else sign
            return f"{show(a, PRODUCT)} {sign} {second}", PRODUCT
        if op is ops.negative:
            return f"-{show(a, PRODUCT)}", SUM
        if op is ops.divide:
            return rf"\frac{{{show(a)}}}{{{show(b)}}}", POWER
        if op is ops.power:
            return f"{{{show(a, ATOM)}}}^{{{show(b)}}}", POWER
        if op is ops.exp:
            return rf"\mathrm{{e}}^{{{show(a)}}}", POWER
        if op is ops.sqrt:
            return rf"\sqrt{{{show(a)}}}", POWER
        if op is ops.abs:
            return self.bracket(show(a), "||"), ATOM
        if op is shapes.transpose_op and _form(term) == op.form:
            return rf"{{{show(a, ATOM)}}}^{{\top}}", POWER
        return super().spell(term)
