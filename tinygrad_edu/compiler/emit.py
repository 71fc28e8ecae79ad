"""Writing a Graph as the NumPy function that a careful person would have written."""

import ast
import keyword
import sys
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..errors import TraceError
from ..ops.kinds import Op
from ..trees import leaf_paths
from .graph import Graph, Node
from .spelling import ATOM, OPERATORS, PRODUCT, SIGN, SUM, Names, Spelling, Text

# An op whose forward function has a name in one of these is written as a call of that function.
LIBRARIES = {"numpy": "np", "numpy.linalg": "np.linalg", "scipy.special": "scipy.special"}
REDUCTIONS: dict[Op, np.ufunc] = {
    ops.sum_op: np.add,
    ops.max_op: np.maximum,
    ops.min_op: np.minimum,
}
FILLS = {ops.scatter_op, ops.put_op, ops.place_op}
SPELLED = {*REDUCTIONS, *FILLS, *ops.VIEWS, ops.pick_op}

LONGEST_INLINE = 48
RESERVED = {"np", "scipy", "len", "type", "dict", "tuple", "list"}


def library_name(op: Op) -> str | None:
    """The name of the op's forward function, such as `np.linalg.inv`."""
    name = getattr(op.forward, "__name__", "").replace("absolute", "abs")
    for module, short in LIBRARIES.items():
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is op.forward:
            return f"{short}.{name}"
    return None


def is_operator(op: Op) -> bool:
    return op.form in OPERATORS and not op.by_user


def can_spell(op: Op) -> bool:
    """False for a user's function, which may close over arrays or be unsafe in threads."""
    return bool(op in SPELLED or op.source or is_operator(op) or library_name(op))


@dataclass(frozen=True)
class _Untraced:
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


class Writer(Spelling):
    """The parts of one function's source: `signature`, `unpacking`, `body` and `outputs`.

    Inputs and constants are copied before they are returned, except for those in `uncopied`.
    """

    reducers = {op: f"np.{op.name}" for op in REDUCTIONS}

    def __init__(self, graph: Graph, uncopied: Collection[Node] = ()) -> None:
        super().__init__()
        self.graph = graph
        self.names = Names(RESERVED)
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

    def name(self, wish: str, stem: str) -> str:
        """An unused name: `wish` if it is a plain identifier, and otherwise a numbered one."""
        return self.names.claim(wish if _is_plain(wish) else None, stem)

    def imports(self) -> list[str]:
        calls = [x.op.source or library_name(x.op) or "" for x in self.graph.nodes if x.op]
        uses_scipy = any("scipy.special." in call for call in calls)
        return ["import numpy as np", *["import scipy.special"] * uses_scipy]

    def definition(self) -> list[str]:
        result = structure(self.graph.result, iter(self.outputs).__next__)
        return [self.signature, *indented([*self.unpacking, *self.body, f"return {result}"])]

    def module(self) -> str:
        """The whole module, with its constants written out."""
        lines = [*self.imports(), ""]
        for name in self.foreign:
            lines.append(f"# {name} is your own and has no NumPy spelling: define it first.\n")
        lines += [f"{name} = {array_literal(value)}\n" for name, value in self.constants.items()]
        return "\n".join([*lines, "", *self.definition(), ""])

    def _write_body(self) -> None:
        graph, heading = self.graph, ""
        reader = {parent: x for x in graph.nodes for parent in x.parents.values()}
        outputs, uses = set(graph.outputs), graph.uses()
        labelled = any(x.backward for x in graph.nodes if x.op)
        for x in graph.nodes:
            if x.op is None:
                self.text[x] = self._constant(x.value), ATOM
                continue
            text = None if x.op in FILLS else self._expression(x)
            is_local = uses[x] == 1 and x not in outputs and reader[x].backward == x.backward
            is_repeated_constant = x.op is ops.broadcast_op and x.inputs[0].op is None
            if text and (is_repeated_constant or (is_local and len(text[0]) <= LONGEST_INLINE)):
                self.text[x] = text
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
        return self.name("", "g") if x.backward else self.name("value" if is_output else "", "v")

    def _constant(self, value: np.ndarray) -> str:
        if not value.ndim:
            return f"np.{value.dtype.name}({number_literal(value.item())})"
        name = self.name("", "C")
        self.constants[name] = value
        return name

    def literal(self, x: Any) -> Text:
        if type(x) in (bool, int, float):
            return number_literal(x), SIGN if repr(x).startswith("-") else ATOM
        if isinstance(x, np.dtype):
            return f"np.{x.name}", ATOM
        is_axes = type(x) is tuple and all(type(part) is int for part in x)
        is_plain = x is None or is_axes or type(x) is str
        return ascii(x) if is_plain else self._foreign(x, "setting"), ATOM

    def _foreign(self, thing: Any, wish: str) -> str:
        for name, known in self.foreign.items():
            if known is thing or (type(known) is type(thing) is _Untraced and known == thing):
                return name
        name = self.name(wish, "op")
        self.foreign[name] = thing
        return name

    def _expression(self, x: Node) -> Text:
        op = x.op
        if op is ops.matmul:
            return self._product(*x.inputs)
        if is_operator(op):
            is_truth = x.dtype.kind == "b" and not x.ndim and OPERATORS[op.form][0] >= SUM
            if is_truth:  # in Python, ~True is -2
                return f"np.{op.name}({self.listed(x.inputs)})", ATOM
            return self.operator(op.form, self._operands(x))
        if op in REDUCTIONS:
            array, axis, keepdims = x.inputs
            options = f", axis={axis[0] if axis and len(axis) == 1 else axis}"
            options = "" if array.ndim == 1 and axis is None else options
            options += ", keepdims=True" if keepdims else ""
            return f"{self.reducers[op]}({self.show(array)}{options})", ATOM
        if op in SPELLED:
            # A pasted function may be given Python's own numbers, which lack NumPy's methods.
            array = self.show(x.inputs[0], ATOM)
            return (array if x.inputs[0].ndim else f"np.asarray({array})") + self._suffix(x), ATOM
        if op.source:
            return op.source.format(*map(self.show, x.inputs)), ATOM
        if function := library_name(op):
            return f"{function}({self.listed(self._operands(x))})", ATOM
        return f"{self._foreign(_Untraced(op, x.shape), op.name)}({self.listed(x.inputs)})", ATOM

    def _suffix(self, x: Node) -> str:
        if x.op is ops.reshape_op:
            return f".reshape({self.listed(x.shape) or '()'})"
        if x.op is ops.transpose_op:
            return ".T" if x.inputs[1] == (1, 0) else f".transpose{x.inputs[1]}"
        return f"[{self._own_columns(x) if x.op is ops.pick_op else self.index(*x.inputs[1:])}]"

    def _operands(self, x: Node) -> Sequence[Any]:
        return x.inputs

    def _own_columns(self, x: Node) -> str:
        return f"np.arange({len(x)}), {self.show(x.inputs[1])}"

    def _product(self, a: Node, b: Node) -> Text:
        # `.dot` is quicker to call than `@`, but skips a single factor of 0, even beside a NaN.
        if max(a.ndim, b.ndim) > 2 or a.shape[-1] == 1:
            return self.operator(ops.matmul.form, (a, b), (PRODUCT, PRODUCT, SIGN))
        if a.ndim == b.ndim == 2 and _is_tall(len(a), b.shape[1]):
            flipped = lambda x: f"{self.show(x, ATOM)}.T".removesuffix(".T.T")
            return f"{flipped(b)}.dot({flipped(a)}).T", ATOM
        return f"{self.show(a, ATOM)}.dot({self.show(b)})", ATOM

    def _fill(self, name: str, x: Node) -> list[str]:
        """Zeros with some places filled in, which takes two statements."""
        values = x.inputs[0]
        if values.op is ops.broadcast_op and not values.inputs[0].ndim:
            values = values.inputs[0]  # assignment broadcasts by itself
        dtype = "" if x.dtype == np.float64 else f", np.{x.dtype.name}"
        zeros, shown = f"{name} = np.zeros({x.shape}{dtype}", self.show(values)
        if x.op is ops.place_op:
            return [f'{zeros}, order="F")', f"{name}[{self._own_columns(x)}] = {shown}"]
        index = self.index(*x.inputs[2:])
        if x.inputs[3:] and x.op is ops.scatter_op:
            return [f"{zeros})", f"np.add.at({name}, np.s_[{index}], {shown})"]
        return [f"{zeros})", f"{name}[{index}] = {shown}"]

    def _own_outputs(self, uncopied: set[Node]) -> list[str]:
        """Each output, copied if it would share memory with an input, a constant or another."""
        claimed = set()
        texts = []
        for x in self.graph.outputs:
            base, text = x, self.text[x][0]
            # Before NumPy 2.4, rounding whole numbers handed back the same array.
            while base.op in ops.VIEWS or (base.op is ops.round_op and base.dtype.kind != "f"):
                base = base.inputs[0]
            borrowed = base.op in (None, ops.broadcast_op) and base not in uncopied
            if not x.ndim:
                text += "" if _gives_a_number(x) else "[()]"
            elif borrowed or base in claimed:
                text = f"np.array({text})"
            claimed.add(base)
            texts.append(text)
        return texts


def _is_tall(rows: int, columns: int) -> bool:
    """Whether to store a product column by column.

    NumPy is slow across short rows, and what follows a tall product (adding an intercept, a
    softmax over a few classes) runs across them. Column by column, its inner loops are long.
    """
    return 1 < columns <= 16 and rows > 2 * columns


def _gives_a_number(x: Node) -> bool:
    """The other ops give an array with no axes, which may be a view and can be written to."""
    if x.op is ops.index_op:
        return ... not in x.inputs[1] and x.inputs[0].ndim > 0
    return not x.op or x.op in REDUCTIONS or is_operator(x.op) or type(x.op.forward) is np.ufunc


def _is_plain(name: str) -> bool:
    # Python reads some letters as others (θ and ϑ, for one), which could merge two names.
    unchanged = unicodedata.normalize("NFKC", name) == name
    return name.isidentifier() and unchanged and not keyword.iskeyword(name) and name[:2] != "__"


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


def number_literal(number: float) -> str:
    return repr(number).replace("inf", "np.inf").replace("nan", "np.nan")


def array_literal(value: np.ndarray) -> str:
    if not value.size:
        return f"np.zeros({value.shape}, np.{value.dtype.name})"
    exact: Any = {"all": lambda x: number_literal(x.item())}
    text = np.array2string(value, 100, threshold=sys.maxsize, separator=", ", formatter=exact)
    return f"np.array({text}, np.{value.dtype.name})"


def indented(lines: list[str]) -> list[str]:
    return ["    " + line for line in lines]
