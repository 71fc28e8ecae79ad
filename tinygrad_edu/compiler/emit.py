"""Writing a Graph as the NumPy function that a careful person would have written."""

import ast
import keyword
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..errors import TraceError
from ..ops import indexing, logic, reductions, shapes
from ..ops.kinds import Op
from ..ops.selection import where_op
from ..trees import leaf_paths
from .graph import Graph, Node

# How tightly each of Python's operators binds. These ops print their own `form`.
COMPARE, OR, AND, SUM, PRODUCT, SIGN, POWER, ATOM = range(8)
BINDING = {ops.add: SUM, ops.subtract: SUM, ops.multiply: PRODUCT, ops.divide: PRODUCT}
BINDING |= {ops.negative: SIGN, ops.invert: SIGN, ops.square: POWER, ops.power: POWER}
BINDING |= {ops.bitwise_and: AND, ops.bitwise_or: OR, ops.equal: COMPARE, ops.not_equal: COMPARE}
BINDING |= dict.fromkeys([ops.less, ops.less_equal, ops.greater, ops.greater_equal], COMPARE)

REDUCTIONS = {reductions.sum_op: "add", reductions.max_op: "maximum", reductions.min_op: "minimum"}
TEMPLATES = {
    where_op: "np.where({0}, {1}, {2})",
    ops.keep: "np.where({0}, {1}, 0)",
    logic.round_op: "np.round({0}, {1})",
    logic.any_op: "np.any({0}, {1}, keepdims={2})",
    logic.argmax_op: "np.argmax({0}, {1}, keepdims={2})",
    logic.argmin_op: "np.argmin({0}, {1}, keepdims={2})",
    reductions.cumsum_op: "np.cumsum({0}, {1})",
    shapes.join_op: "np.concatenate([{0}, {1}], {2})",
    shapes.broadcast_op: "np.broadcast_to({0}, {shape})",
    shapes.astype_op: "np.asarray({0}, {1})",
    shapes.truncate_op: "np.asarray({0}, {1})",
}
VIEWS = {shapes.reshape_op, shapes.transpose_op, indexing.index_op}
FILLS = {indexing.scatter_op, indexing.place_op}
LONGEST_INLINE = 48
RESERVED = {"np", "len", "type", "dict", "tuple", "list"}

Text = tuple[str, int]  # source code, and how tightly its outermost operator binds


def is_tall(rows: int, columns: int) -> bool:
    """Whether to store a product column by column.

    NumPy is slow across short rows, and what follows a tall product (adding an intercept, a
    softmax over a few classes) runs across them. Column by column, its inner loops are long.
    """
    return 1 < columns <= 16 and rows > 2 * columns


def can_spell(op: Op) -> bool:
    """Whether NumPy has a spelling for `op`."""
    if op in BINDING or op in REDUCTIONS or op in TEMPLATES or op in VIEWS or op in FILLS:
        return True
    return op in (ops.matmul, indexing.pick_op) or _numpy_name(op) is not None


def is_numpys_own(op: Op) -> bool:
    """False for a user's function, which may close over arrays or be unsafe in threads."""
    return isinstance(op.forward, np.ufunc) or can_spell(op)


def _numpy_name(op: Op) -> str | None:
    name = getattr(op.forward, "__name__", "")
    is_numpys = isinstance(op.forward, np.ufunc) and getattr(np, name, None) is op.forward
    return name.replace("absolute", "abs") if is_numpys else None


def _is_plain(name: str) -> bool:
    # Python reads some letters as others (θ and ϑ, for one), which could merge two names.
    unchanged = unicodedata.normalize("NFKC", name) == name
    return name.isidentifier() and unchanged and not keyword.iskeyword(name) and name[:2] != "__"


@dataclass(frozen=True)
class _UsersOp:
    """A function that could not be traced. The lines after it rely on the shape that it had."""

    op: Op
    shape: tuple[int, ...]

    def __call__(self, *inputs: Any) -> Any:
        result = self.op.forward(*inputs)
        if not self.op.elementwise and result.shape != self.shape:
            raise TraceError(
                f"{self.op.name} returned shape {result.shape}, but {self.shape} when it was "
                "compiled: call a function whose shapes depend on values without compiling it"
            )
        return result


class Writer:
    """The parts of one function's source: `signature`, `unpacking`, `body` and `result`.

    Inputs and constants are copied before they are returned, except for those in `uncopied`.
    """

    def __init__(self, graph: Graph, uncopied: Collection[Node] = ()) -> None:
        self.graph = graph
        self.taken = set(RESERVED)
        self.numbers: Counter[str] = Counter()
        self.text: dict[Node, Text] = {}
        self.constants: dict[str, np.ndarray] = {}
        self.foreign: dict[str, Any] = {}  # users' functions and settings that have no source

        given = [*graph.argument_names, *[""] * len(graph.arguments)]
        self.arguments = [self.name(given[i], "x") for i in range(len(graph.arguments))]
        self.function = self.name(graph.name if _is_plain(graph.name) else "function", "function")
        self.signature = f"def {self.function}({', '.join(self.arguments)}):"
        self.unpacking = []
        for x, (position, *keys) in zip(graph.inputs, leaf_paths(graph.arguments)):
            name = self.arguments[position]
            if keys:
                place = name + "".join(f"[{literal_key(key)}]" for key in keys)
                wish = keys[-1] if isinstance(keys[-1], str) else f"{name}_{keys[-1]}"
                name = self.name(wish, "x")
                self.unpacking.append(f"{name} = {place}")
            self.text[x] = name, ATOM
        self.input_names = [self.text[x][0] for x in graph.inputs]

        self.body: list[str] = []
        self._write_body()
        self.outputs = self._own_outputs(set(uncopied))
        self.result = structure(graph.result, iter(self.outputs).__next__)

    def name(self, wish: str, fallback: str) -> str:
        """An unused name: `wish` if it is a plain identifier, and otherwise a numbered one."""
        name = wish if _is_plain(wish) else ""
        stem = name or fallback
        while not name or name in self.taken:
            self.numbers[stem] += 1
            name = f"{stem}{self.numbers[stem]}"
        self.taken.add(name)
        return name

    def module(self) -> str:
        """The whole module, with its constants written out."""
        lines = ["import numpy as np", ""]
        for name in self.foreign:
            lines += [
                f"# {name} is your own and has no NumPy spelling: define it before calling.",
                "",
            ]
        lines += [f"{name} = {array_literal(value)}\n" for name, value in self.constants.items()]
        inner = [*self.unpacking, *self.body, f"return {self.result}"]
        return "\n".join([*lines, "", self.signature, *indented(inner), ""])

    def _write_body(self) -> None:
        graph = self.graph
        users: dict[Node, list[Node]] = {x: [] for x in [*graph.inputs, *graph.nodes]}
        for x in graph.nodes:
            for parent in x.parents:
                users[parent].append(x)
        outputs, heading = set(graph.outputs), ""
        labelled = any(x.backward for x in graph.nodes if x.op)
        for x in graph.nodes:
            if x.op is None:
                self.text[x] = self._constant(x.value)
                continue
            text = None if x.op in FILLS else self._expression(x)
            used_once = len(users[x]) == 1 and x not in outputs
            if text and used_once and len(text[0]) <= LONGEST_INLINE:
                if users[x][0].backward == x.backward:
                    self.text[x] = text
                    continue
            if text and x.op is shapes.broadcast_op and x.inputs[0].op is None:
                self.text[x] = text  # a repeated constant deserves no line of its own
                continue
            wanted = "# backward" if x.backward else "# forward"
            if labelled and wanted != heading:
                self.body.append(heading := wanted)
            name = self._variable(x, x in outputs)
            self.body += [f"{name} = {text[0]}"] if text else self._fill(name, x)
            self.text[x] = name, ATOM
        if any(x.op is ops.keep for x in graph.nodes):
            quiet = 'with np.errstate(all="ignore"):  # dropped elements may be NaN or infinite'
            self.body = [quiet, *indented(self.body)]

    def _variable(self, x: Node, is_output: bool) -> str:
        of: Any = x.gradient_of
        if of in self.text and of.op is None and of.value is None:
            return self.name(f"grad_{self.text[of][0]}", "g")
        return self.name(
            "value" if is_output and not x.backward else "", "g" if x.backward else "v"
        )

    def _constant(self, value: np.ndarray) -> Text:
        if not value.ndim:
            return f"np.{value.dtype.name}({number_literal(value.item())[0]})", ATOM
        name = self.name("", "C")
        self.constants[name] = value
        return name, ATOM

    def _show(self, x: Any, binding: int = COMPARE) -> str:
        """An input as text, in brackets if it binds less tightly than `binding`."""
        if type(x) is Node:
            text, tightness = self.text[x]
        elif type(x) in (bool, int, float):
            text, tightness = number_literal(x)
        elif isinstance(x, np.dtype):
            text, tightness = f"np.{x.name}", ATOM
        elif x is None or (type(x) is tuple and all(type(part) is int for part in x)):
            text, tightness = repr(x), ATOM
        else:
            text, tightness = self._foreign(x, "setting"), ATOM
        return text if tightness >= binding else f"({text})"

    def _foreign(self, thing: Any, wish: str) -> str:
        for name, known in self.foreign.items():
            if known is thing or (type(known) is type(thing) is _UsersOp and known == thing):
                return name
        name = self.name(wish, "op")
        self.foreign[name] = thing
        return name

    def _expression(self, x: Node) -> Text:
        op, show, first = x.op, self._show, x.inputs[0]
        if op in BINDING:
            binding = BINDING[op]
            if x.dtype.kind == "b" and not x.ndim and binding >= SUM:  # in Python, ~True is -2
                return f"np.{op.name}({', '.join(map(show, x.inputs))})", ATOM
            left = binding + (binding in (COMPARE, POWER))
            texts = [show(a, binding + 1 if i else left) for i, a in enumerate(self._operands(x))]
            return op.form.format(*texts), binding
        if op is ops.matmul:
            return self._product(*x.inputs)
        if op in REDUCTIONS:  # np.sum and its kin call this, after a microsecond of preparation
            axis, keepdims = x.inputs[1:]
            options = f", axis={axis[0] if axis and len(axis) == 1 else axis}"
            options = "" if first.ndim == 1 and axis is None else options
            options += ", keepdims=True" if keepdims else ""
            return f"np.{REDUCTIONS[op]}.reduce({show(first)}{options})", ATOM
        if op in TEMPLATES:
            shown = [show(a) for a in x.inputs]
            return TEMPLATES[op].format(*shown, shape=x.shape), ATOM
        # A pasted function may be given Python's own numbers, which lack NumPy's methods.
        if op in VIEWS or op is indexing.pick_op:
            array = show(first, ATOM) if first.ndim else f"np.asarray({show(first)})"
            if op is shapes.reshape_op:
                return f"{array}.reshape({', '.join(map(str, x.shape)) or '()'})", ATOM
            if op is shapes.transpose_op:
                order = x.inputs[1]
                return array + (".T" if order == (1, 0) else f".transpose{order}"), ATOM
            if op is indexing.pick_op:
                return f"{array}[{self._row_numbers(len(x))}, {show(x.inputs[1])}]", ATOM
            return f"{array}[{self._index(*x.inputs[1:])}]", ATOM
        known = _numpy_name(op)
        function = f"np.{known}" if known else self._foreign(_UsersOp(op, x.shape), op.name)
        return f"{function}({', '.join(map(show, self._operands(x) if known else x.inputs))})", ATOM

    def _operands(self, x: Node) -> Sequence[Any]:
        return x.inputs

    def _row_numbers(self, count: int) -> str:
        return f"np.arange({count})"

    def _product(self, a: Node, b: Node) -> Text:
        show = self._show
        if max(a.ndim, b.ndim) > 2:
            return f"{show(a, PRODUCT)} @ {show(b, SIGN)}", PRODUCT
        if a.ndim == b.ndim == 2 and is_tall(len(a), b.shape[1]):
            flipped = lambda x: f"{show(x, ATOM)}.T".removesuffix(".T.T")
            return f"{flipped(b)}.dot({flipped(a)}).T", ATOM
        return f"{show(a, ATOM)}.dot({show(b)})", ATOM  # quicker to call than `@`

    def _index(self, key: tuple[Any, ...], *arrays: Node) -> str:
        parts = []
        for part in indexing.filled(key, arrays):
            if isinstance(part, slice):
                ends = [
                    "" if end is None else str(end) for end in (part.start, part.stop, part.step)
                ]
                parts.append(":".join(ends if ends[2] else ends[:2]))
            else:
                parts.append("..." if part is Ellipsis else self._show(part))
        return ", ".join(parts) or "()"

    def _fill(self, name: str, x: Node) -> list[str]:
        """Zeros with some places filled in, which takes two statements."""
        values = x.inputs[0]
        if values.op is shapes.broadcast_op and not values.inputs[0].ndim:
            values = values.inputs[0]  # assignment broadcasts by itself
        dtype = "" if x.dtype == np.float64 else f", np.{x.dtype.name}"
        shown = self._show(values)
        if x.op is indexing.place_op:
            fill = f"{name}[{self._row_numbers(len(x))}, {self._show(x.inputs[1])}] = {shown}"
            return [f'{name} = np.zeros({x.shape}{dtype}, order="F")', fill]
        index = self._index(*x.inputs[2:])
        fill = (
            f"np.add.at({name}, np.s_[{index}], {shown})"
            if x.inputs[3:]
            else f"{name}[{index}] = {shown}"
        )
        return [f"{name} = np.zeros({x.shape}{dtype})", fill]

    def _own_outputs(self, uncopied: set[Node]) -> list[str]:
        """Each output, copied if it would share memory with an input, a constant or another."""
        claimed, texts = set(), []
        for x in self.graph.outputs:
            base, text = x, self.text[x][0]
            # Before NumPy 2.4, rounding whole numbers handed back the same array.
            while base.op in VIEWS or (base.op is logic.round_op and base.dtype.kind != "f"):
                base = base.inputs[0]
            borrowed = base.op in (None, shapes.broadcast_op) and base not in uncopied
            if not x.ndim:
                text += "" if _gives_a_number(x) else "[()]"
            elif borrowed or base in claimed:
                text = f"np.array({text})"
            claimed.add(base)
            texts.append(text)
        return texts


def _gives_a_number(x: Node) -> bool:
    """The other ops give an array with no axes, which may be a view and can be written to."""
    if x.op is indexing.index_op:
        return ... not in x.inputs[1] and x.inputs[0].ndim > 0
    return x.op in (None, ops.matmul, *BINDING, *REDUCTIONS) or _numpy_name(x.op) is not None


def structure(tree: Any, next_leaf: Callable[[], str]) -> str:
    """Source that builds lists, tuples and dicts like `tree`."""
    if isinstance(tree, dict):
        items = [f"{literal_key(key)}: {structure(x, next_leaf)}" for key, x in tree.items()]
        return "{" + ", ".join(items) + "}"
    if isinstance(tree, list | tuple):
        inside = ", ".join(structure(x, next_leaf) for x in tree)
        return f"[{inside}]" if isinstance(tree, list) else f"({inside}{',' * (len(tree) == 1)})"
    return next_leaf()


def literal_key(key: Any) -> str:
    """A dict key as a literal, so that whatever it holds stays text."""
    key = key.item() if isinstance(key, np.generic) else key
    try:
        if (plain := ast.literal_eval(ascii(key))) == key:
            return ascii(plain)
    except (ValueError, SyntaxError):
        pass
    raise TraceError(f"a dict key of type {type(key).__name__} cannot be compiled: use strings")


def number_literal(number: float) -> Text:
    text = repr(number).replace("inf", "np.inf").replace("nan", "np.nan")
    return text, SIGN if text.startswith("-") else ATOM


def array_literal(value: np.ndarray) -> str:
    if not value.size:
        return f"np.zeros({value.shape}, np.{value.dtype.name})"
    exact = {"all": lambda x: number_literal(x.item())[0]}
    text = np.array2string(value, 100, threshold=sys.maxsize, separator=", ", formatter=exact)  # type: ignore[arg-type]
    return f"np.array({text}, np.{value.dtype.name})"


def indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
