"""Writing one op and its inputs as a textbook would set them."""

import copy
import re
from collections import ChainMap
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..compiler.graph import Node, made_by
from ..compiler.spelling import ATOM, MATRIX, OPERATORS, POWER, PRODUCT, SUM, Text
from ..ops.kinds import Op
from .algebra import count_op, pi_op
from .matrices import each_op, eye_op, pieces_of, pieces_op
from .notation import Plain

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau phi chi"
)
GREEK += " psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
LETTERS = {name: "\\" + name for name in GREEK.split()} | {"eps": r"\epsilon"}
LETTERS |= dict.fromkeys(["lam", "lamb", "lambd", "lambda_", "lmbda"], r"\lambda")  # a keyword
FUNCTIONS = "sin cos tan sinh cosh tanh arcsin arccos arctan log max min det".split()

# Names are written in math mode, where MathJax, KaTeX and matplotlib agree on the escapes.
ESCAPES = {c: "\\" + c for c in "$%#_{} "} | {c: f"{{{c}}}" for c in "<>=-'"}
ESCAPES |= {"\\": r"\backslash ", "^": r"{\wedge}", "~": r"{\sim}", "&": r"\text{\&}"}
ESCAPES |= {c: rf"\text{{{c}}}" for c in '"`'}

# Ops with a symbol of their own: the form, how tightly it binds, and how tightly its inputs must.
SYMBOLS: dict[Op, tuple[Any, ...]] = {
    ops.divide: (r"\frac{{{0}}}{{{1}}}", POWER, 0, 0),
    ops.power: ("{{{0}}}^{{{1}}}", POWER, ATOM, 0),
    ops.exp: (r"\mathrm{{e}}^{{{0}}}", POWER, 0),
    ops.expm1: (r"\mathrm{{e}}^{{{0}}} - 1", SUM, 0),
    ops.log1p: (r"\log\left( 1 + {0} \right)", ATOM, MATRIX),
    ops.log2: (r"\log_{{2}}\left( {0} \right)", ATOM, 0),
    ops.log10: (r"\log_{{10}}\left( {0} \right)", ATOM, 0),
    ops.softplus: (r"\log\left( 1 + \mathrm{{e}}^{{{0}}} \right)", ATOM, 0),
    ops.sigmoid: (r"\sigma\left( {0} \right)", ATOM, 0),
    ops.sqrt: (r"\sqrt{{{0}}}", POWER, 0),
    ops.abs: (r"\left| {0} \right|", ATOM, 0),
    pi_op: (r"\pi", ATOM),
    eye_op: ("I", ATOM),
    each_op: (r"\left[ {0} \right]_{{{1} \,\in\, \mathrm{{standard\ basis}}}}", ATOM, 0, 0, 0),
}
SIGNS = {"<=": r"\leq", ">=": r"\geq", "!=": r"\neq", "==": "="}
SIGNS |= {"&": r"\wedge", "|": r"\vee", "~": r"\neg "}


class Latex(Plain):
    """An op that has no symbol of its own is written as in `Plain`."""

    def __init__(self, letter_for: Callable[[int], str] = str) -> None:
        super().__init__()
        self.letter_for = letter_for  # a number of rows
        self.indices = ""  # set while single elements are being written

    def name(self, name: str) -> Text:
        parts = re.fullmatch(r"([A-Za-z]+?|lambda_)(_?hat)?_?([0-9]*|\[[0-9]+\])", name)
        if not parts or not (len(parts[1]) == 1 or parts[1] in LETTERS):
            return self.words(name), super().name(name)[1]
        letter = LETTERS.get(parts[1], parts[1])
        letter = rf"\hat{{{letter}}}" if parts[2] else letter
        return letter + (f"_{{{parts[3].strip('[]')}}}" if parts[3] else ""), ATOM

    def number(self, number: float) -> Text:
        text, binding = super().number(number)
        if "e" in text:
            digits, exponent = text.split("e")
            text = rf"{digits} \times 10^{{{int(exponent)}}}"
            return re.sub(r"^(-?)1 \\times ", r"\1", text), min(binding, PRODUCT)
        return text.replace("inf", r"\infty").replace("nan", r"\mathrm{NaN}"), binding

    def words(self, text: str) -> str:
        if text == ", ":
            return r",\ "
        return text and rf"\mathrm{{{''.join(ESCAPES.get(c, c) for c in text)}}}"

    def bracket(self, text: str, pair: str = "()") -> str:
        left, right = (ESCAPES.get(c, c) for c in pair)
        return rf"\left{left} {text} \right{right}"

    def call(self, function: str, arguments: str) -> Text:
        if function in ("array", "hstack"):
            return arguments, ATOM
        is_word = function.isascii() and function.isalpha()
        name = rf"\operatorname{{{function}}}" if is_word else self.words(function)
        return ("\\" + function if function in FUNCTIONS else name) + self.bracket(arguments), ATOM

    def spell(self, x: Node) -> Text:
        if x.op is None:
            return super().spell(x)
        op, a = x.op, x.inputs[0]
        if self._adds_up(x):
            return self._with_coefficient(x)
        if op in SYMBOLS:
            return self.operator(SYMBOLS[op][0], x.inputs, SYMBOLS[op][1:])
        if op is count_op:
            return self.name(self.letter_for(a))
        if op is ops.transpose_op and self.form(x) == op.form:
            return self._transposed(a), POWER
        if op is ops.norm_op and x.inputs[1] is None:
            return rf"\left\| {self.show(a)} \right\|", ATOM
        if op is ops.index_op:
            return f"{{{self.show(a, ATOM)}}}_{{{self.index(*x.inputs[1:])}}}", ATOM
        if op is ops.reshape_op and {x.shape, a.shape} == {(x.size,), (x.size, 1)}:
            return self.text[a]  # in mathematics, a vector is a column
        if op is ops.log_softmax_op:
            return r"\log " + self.spell(Node(ops.softmax_op, x.inputs, x.shape, x.dtype))[0], POWER
        if op is pieces_op and x.ndim == 2 and (rows := self._entries(x)):
            return r"\begin{bmatrix} " + r" \\ ".join(rows) + r" \end{bmatrix}", ATOM
        return super().spell(x)

    def _entries(self, x: Node) -> list[str]:
        """The rows of a matrix that was put together from single numbers, if it was."""
        rows = [pieces_of(row) for row in pieces_of(x).values() if row not in self.named]
        if len(rows) < len(x) or not all(row and max(map(len, row)) == 1 for row in rows):
            return []
        places = [range(i, i + 1) for i in range(x.shape[1])]
        return [" & ".join(self.show(row.get(place, 0)) for place in places) for row in rows]

    def infix(self, x: Node) -> Text:
        a, b = x.inputs[0], x.inputs[-1]
        if x.op is ops.multiply:
            return self._side_by_side([a, b]), PRODUCT
        if x.op is ops.negative:
            return self.operator("-{0}", x.inputs, (SUM, MATRIX))
        form = re.sub(r"[<>!=]=|[&|~]", lambda sign: SIGNS[sign[0]], x.op.form)
        return self.operator(form.replace(" ** ", "^"), x.inputs, OPERATORS[x.op.form])

    def _side_by_side(self, factors: list[Node]) -> str:
        text = self.show(factors[0], PRODUCT)
        for before, x in zip(factors, factors[1:]):
            # Two numbers would read as one, and two arrays as a matrix product.
            sign = r"\odot" if np.ndim(before) and np.ndim(x) and not self.indices else r"\,"
            after = self.show(x, POWER)
            text += " {} {}".format(r"\times" if after.lstrip("{")[0].isdigit() else sign, after)
        return text

    def _transposed(self, x: Node) -> str:
        return rf"{{{self.show(x, ATOM)}}}^{{\top}}"

    def _adds_up(self, x: Node) -> bool:
        """Whether `x` is a sum or a matrix product, perhaps scaled by single numbers."""
        if type(x) is not Node or x in self.named:
            return False
        if x.op in (ops.multiply, ops.divide):
            scaled, factor = x.inputs if x.op is ops.divide else x.inputs[::-1]
            is_factor = not np.ndim(factor) and not self._adds_up(factor)
            return is_factor and self._adds_up(scaled)
        return x.op in (ops.sum_op, ops.mean_op, ops.matmul) and 0 < x.inputs[0].ndim <= 3

    def _with_coefficient(self, x: Node) -> Text:
        """One fraction in front of the sum: `mean(a)/2` is 1/(2n) times the sum of `a`."""
        above: list[Node] = []
        below: list[Node] = []
        while x.op in (ops.multiply, ops.divide):
            is_product = x.op is ops.multiply
            (above if is_product else below).append(x.inputs[not is_product])
            x = x.inputs[is_product]
        if x.op is ops.mean_op and (n := ops.count(*x.inputs[:2])) != 1:
            below.append(count := Node(count_op, [n], (), x.dtype))
            self.text[count] = self.spell(count)
        body = self._product(*x.inputs) if x.op is ops.matmul else self._sum(x)
        top = self._side_by_side(above) if above else ""
        if below:
            bottom = self._side_by_side(below) if below[1:] else self.show(below[0])
            top = rf"\frac{{{top or 1}}}{{{bottom}}}"
        return rf"{top} \, {body}" if top else body, MATRIX

    def _product(self, a: Node, b: Node) -> str:
        left = self.show(a, MATRIX if made_by(a, ops.matmul) else POWER)
        return rf"{self._transposed(a) if a.ndim == 1 else left} \, {self.show(b, POWER)}"

    def _sum(self, x: Node) -> str:
        terms, axis = x.inputs[:2]
        inner = copy.copy(self)
        inner.text, inner.indices = ChainMap({}, self.text), "ijk"[: terms.ndim]  # type: ignore[assignment]
        inner._write_element(terms)
        summed = [i for a, i in enumerate(inner.indices) if axis is None or a in axis]
        return rf"\sum_{{{','.join(summed)}}} {inner.show(terms, PRODUCT)}"

    def _write_element(self, x: Node) -> None:
        """Spell `x` again, with the indices on the arrays inside it."""
        if not x.ndim or x in self.text.maps[0]:  # type: ignore[attr-defined]
            return
        if x.op and x.op.elementwise and x not in self.named:
            for parent in x.parents.values():
                self._write_element(parent)
            self.text[x] = self.spell(x)
        else:
            own = "".join(i for i, n in zip(self.indices[-x.ndim :], x.shape) if n != 1)
            is_row_sum = made_by(x, ops.sum_op) and x.inputs[1] == (1,) and own == "i"
            has_index = is_row_sum and x.inputs[0].ndim == 2 and x not in self.named
            self.text[x] = (
                self.text[x] if has_index else (f"{{{self.show(x, ATOM)}}}_{{{own}}}", ATOM)
            )
