"""Recording a function: run it on Symbols, and each op leaves a Node instead of a value."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from .. import core, ops
from ..core import Array
from ..errors import TraceError
from ..ops.arrays import as_numbers, same_bits
from ..ops.kinds import Layout, Op
from ..ops.matching import Rules
from ..options import signature
from ..tensor.dispatch import call_ufunc
from ..tensor.mode import current_mode, switched
from ..tensor.operators import Symbol
from ..tensor.tensor import Tensor, untracked
from ..trees import flatten, tree_map

Rewrite = Callable[["Node"], Any]  # gives something simpler, or None
Check = Callable[[np.ndarray], object]  # raises if it does not accept the values

FULLY_PRINTED = (int, float, str, slice, range, type(None), type(...))
# On Python's own numbers, Python's own operators give such a number again.
PYTHONS_OWN = {ops.add, ops.subtract, ops.multiply, ops.divide, ops.power, ops.square}
PYTHONS_OWN |= {ops.negative, ops.abs}
# These take a Python integer that would not fit in the dtype of the array beside it.
TAKE_ANY_SIZE = {ops.less, ops.less_equal, ops.greater, ops.greater_equal}
TAKE_ANY_SIZE |= {ops.equal, ops.not_equal, ops.divide}


class Node(Symbol):
    """An input (no op), a constant (no op, but a `value`), or the result of one op."""

    def __init__(self, op: Any, inputs: Sequence[Any], shape: Any, dtype: Any, value: Any = None):
        self.op = op
        self.inputs = tuple(inputs)  # Nodes, plain Python numbers, and settings
        self.parents = {position: x for position, x in enumerate(inputs) if type(x) is Node}
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self.dtype = dtype
        self.value = value
        self.time = next(core.clock)
        self.backward = current_mode().in_rule
        self.gradient_of = None
        self.is_weak = False

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.value is None:
            refuse(
                "a traced value was read in Python (by `if`, .item(), .data, print or a NumPy "
                "function that is not an op), but it will differ at each call. Choose with "
                "np.where, index a plain array as tg.Tensor(a)[y], close over settings instead of "
                "passing them, or call the function without compiling it"
            )
        return np.array(self.value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `logsumexp` starts its maximum at -inf, which matters only when there are no elements.
        if ufunc is np.maximum and options.get("initial") == -np.inf and self.size:
            del options["initial"]
        return call_ufunc(ufunc, method, inputs, options)

    def __repr__(self) -> str:
        kind = self.op.name if self.op else "input" if self.value is None else "constant"
        return f"<traced {kind}, shape {self.shape}, {self.dtype}>"


def made_by(x: Any, *wanted: Op) -> bool:
    return type(x) is Node and x.op in wanted


def number(x: Any) -> Any:
    """The one number that `x` is made of, or None."""
    if type(x) is not Node:
        return x if isinstance(x, int | float) else None
    x = x.inputs[0] if x.op is ops.broadcast_op else x
    return x.value.item() if x.value is not None and not x.ndim else None


class NodeRules(Rules):
    """Rules for Nodes. The Recorder has merged repeats, so equal Nodes are one Node."""

    number = staticmethod(number)

    @staticmethod
    def same(a: Any, b: Any, depth: int = 0) -> bool:
        if type(a) is Node is type(b):
            return a is b
        return type(a) is type(b) and _setting_key(a) == _setting_key(b)


@dataclass
class Graph:
    """A recorded function. `arguments` and `result` are the user's structures, holding Nodes."""

    arguments: tuple[Any, ...]
    result: Any
    name: str = "function"
    argument_names: Sequence[str] = ()
    checks: Sequence[tuple[Check, Node]] = ()  # what the function asks of its data

    def __post_init__(self) -> None:
        self.inputs: list[Node] = flatten(self.arguments)[0]
        self.outputs: list[Node] = flatten(self.result)[0]
        # Only what the result needs, so dead lines are never seen again.
        self.nodes = needed(self.outputs, set(self.inputs))

    def uses(self) -> Counter[Node]:
        """How often each Node is read, or returned."""
        return Counter([*self.outputs, *[p for x in self.nodes for p in x.parents.values()]])


def needed(outputs: Iterable[Node], known: Container[Node] = frozenset()) -> list[Node]:
    """The Nodes that lead from those already `known` to `outputs`, in the order of running."""
    root: Any = Node(None, [*outputs], (), None)
    wanted, found = {root}, []
    for x in core.ancestors(root):
        if x in wanted and x not in known:
            found.append(x)
            wanted.update(x.parents.values())
    return found[:0:-1]


class Recorder:
    """Takes the place of NumPy while a function is traced. Simplifies each Node as it is made."""

    def __init__(self, rewrites: Sequence[Rewrite]) -> None:
        self.rewrites = rewrites
        self.known: dict[Any, Node] = {}
        self.constants: dict[Any, list[Node]] = {}
        self.examples: dict[Node, Array] = {}  # of the inputs
        self.layouts: dict[Any, Layout] = {}
        self.checks: list[tuple[Check, Node]] = []
        self.refusals: list[TraceError] = []
        self.expanding: set[Op] = set()  # the ops whose forward functions are being tried

    def record(self, f: Callable[..., Any], examples: Sequence[Any]) -> Graph:
        with switched(tracer=self, recording=True, differentiating=True):
            symbols = tree_map(self.input, tuple(examples))
            # Inside Tensors, they can be written to.
            result = tree_map(self.output, f(*tree_map(untracked, symbols)))
        if self.refusals:  # `f` caught one, and so took a path that real numbers would not
            raise self.refusals[0]
        graph = Graph(symbols, result, getattr(f, "__name__", ""), _argument_names(f), self.checks)
        if any(x.op is None and x.value is None for x in graph.nodes):
            raise TraceError("the function uses a value from another trace: pass it as an argument")
        return graph

    def __call__(self, op: Op, values: list[Any]) -> Array:
        if Node not in map(type, values):
            return op.forward(*values)
        inputs = list(values)
        for position, x in enumerate(values):
            if isinstance(x, np.ndarray | np.generic):
                is_setting = position >= len(op.rules) and isinstance(x, np.integer | np.bool_)
                is_index = op in (ops.index_op, ops.scatter_op, ops.put_op)
                inputs[position] = x.item() if is_setting and not is_index else self.constant(x)
        if not op.elementwise:
            return self.step(op, inputs)
        weak = [x.is_weak for x in inputs if type(x) is Node]
        if all(weak) and op in PYTHONS_OWN:
            result = self.step(op, inputs)
            result.is_weak = result.value is None
            if result.dtype.kind == "i":
                as_floats = [x.astype(float) if type(x) is Node else x for x in inputs]
                self.check(_fits_in_64_bits, self.step(op, as_floats), is_data=False)
            return result
        inputs = self._promoted(op, inputs) if any(weak) else inputs
        return self.step(op, _with_plain_numbers(inputs))

    def step(self, op: Op, inputs: Sequence[Any], layout: Layout | None = None) -> Node:
        """The Node for one op. A repeat is merged with its first appearance."""
        key = step_key(op, inputs)
        if key not in self.known:
            made = Node(op, inputs, *(layout or self._layout(op, inputs)))
            self.known[key] = self._simplified(made)
        return self.known[key]

    def _simplified(self, x: Node) -> Node:
        for rewrite in self.rewrites:
            if (better := rewrite(x)) is not None:
                return self.conformed(better, x.shape, x.dtype)
        return x

    def conformed(self, x: Any, shape: tuple[int, ...], dtype: np.dtype) -> Node:
        """A Node or a number, as a Node of this shape and dtype."""
        x = x if type(x) is Node else self.constant(np.asarray(x, dtype))
        x = x if x.dtype == dtype else x.astype(dtype)
        return x if x.shape == shape else ops.broadcast_op(x, shape)

    def _promoted(self, op: Op, inputs: list[Any]) -> list[Any]:
        """Each Python number that was an argument, in the dtype that NumPy would give it here."""
        arrays = inputs[op is ops.where_op : len(op.rules)]
        kinds = [_weak(x) if type(x) is not Node or x.is_weak else x.dtype for x in arrays]
        dtype = np.result_type(*kinds)
        if dtype.kind != "f" and op in TAKE_ANY_SIZE:
            return inputs
        for position, x in enumerate(inputs):
            if type(x) is Node and x.is_weak and dtype.itemsize < 8:
                if dtype.kind != "f":  # NumPy refuses a number that does not fit
                    self.check(lambda value: dtype.type(int(value)), x)
                inputs[position] = x.astype(dtype)
        return inputs

    def _layout(self, op: Op, inputs: Sequence[Any]) -> Layout:
        if op is ops.index_op:
            inputs = [*inputs[:2], *map(self._known_mask, inputs[2:])]
        if op in (ops.scatter_op, ops.put_op):
            return inputs[1], inputs[0].dtype
        if op is ops.place_op:
            return (len(inputs[0]), inputs[2]), inputs[0].dtype
        setting = lambda x: _setting_key(_weak(x) if op.elementwise else x)
        key = op, *[(x.shape, x.dtype) if type(x) is Node else setting(x) for x in inputs]
        if key not in self.layouts:
            with switched(tracer=None, rewrite=None), np.errstate(all="ignore"):
                layout = op.layout(inputs)
                if layout is None:
                    result = np.asarray(op.forward(*map(self.example, inputs)))
                    layout = result.shape, result.dtype
            self.layouts[key] = layout
        return self.layouts[key]

    def _known_mask(self, x: Node) -> Array:
        if x.dtype.kind != "b":
            return x
        if any(a.op is None and a.value is None for a in needed([x])):
            refuse(
                "the shape of x[mask] depends on the values in the mask, so it cannot be "
                "compiled: write np.where(mask, x, 0) instead"
            )
        return self.example(x)

    def constant(self, value: Any) -> Node:
        value = as_numbers(value)
        if value.ndim and value.size and _is_uniform(value):
            return ops.broadcast_op(self.constant(value.flat[0]), value.shape)
        alike = self.constants.setdefault((value.shape, hash(value.flat[:10_000].tobytes())), [])
        for known in alike:
            if same_values(known.value, value):
                return known
        # A snapshot, unless it is a file that was opened read-only and may not fit in memory.
        kept = value if is_read_only_file(value) else value.copy("K")
        alike.append(Node(None, (), value.shape, value.dtype, kept))
        return alike[-1]

    def input(self, example: Any) -> Node:
        value = example._now() if isinstance(example, Tensor) else as_numbers(example)
        symbol = Node(None, (), value.shape, value.dtype)
        symbol.is_weak = type(example) in (int, float)
        self.examples[symbol] = value
        return symbol

    def output(self, result: Any) -> Node:
        if isinstance(result, Tensor):
            result = result._now()
        if result is None:
            raise TraceError("the function returned None: return the values that you want")
        return result if type(result) is Node else self.constant(result)

    def example(self, wanted: Any) -> Array:
        """The value of a Node at the example inputs."""
        if type(wanted) is not Node:
            return wanted
        values: dict[Node, Array] = {}
        with switched(tracer=None, rewrite=None), np.errstate(all="ignore"):
            for x in needed([wanted]):
                inputs = [values[a] if type(a) is Node else a for a in x.inputs]
                values[x] = x.op.forward(*inputs) if x.op else self.examples.get(x, x.value)
        return values[wanted]

    def check(self, check: Check, x: Node, is_data: bool = True) -> None:
        """Leave `check` for a Program to run at each call. Data is checked in the example too."""
        if is_data and np.any(example := self.example(x)):  # zeros stand in for what comes later
            check(example)
        self.checks.append((check, x))


def trace(f: Callable[..., Any], examples: Sequence[Any], rewrites: Sequence[Rewrite]) -> Graph:
    """Record `f` for arguments with the shapes and dtypes of `examples`."""
    return Recorder(rewrites).record(f, examples)


def recorder() -> Recorder:
    return current_mode().tracer


def refuse(message: str) -> NoReturn:
    """End the trace, even if the traced function catches the error. `expand` may try and fail."""
    error, tracer = TraceError(message), current_mode().tracer
    if isinstance(tracer, Recorder) and not tracer.expanding:
        tracer.refusals.append(error)
    raise error


def _argument_names(f: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature(f).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def step_key(op: Op | None, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """What two steps share if they are one and the same."""
    return op, *[x.time if type(x) is Node else _setting_key(x) for x in inputs]


def _setting_key(x: Any) -> Any:
    # `repr` tells 1 from 1.0 and 0.0 from -0.0, but may hide what is in a user's own setting.
    if type(x) is tuple:
        return tuple(map(_setting_key, x))
    return repr(x) if isinstance(x, FULLY_PRINTED) else x if isinstance(x, np.dtype) else object()


def _fits_in_64_bits(number: np.ndarray) -> None:
    if abs(number) >= 2.0**63:
        raise OverflowError(
            f"a Program's integers have 64 bits, too few for {number:g}: use floats"
        )


def _weak(x: Any) -> Any:
    """A Python number that NumPy promotes as it does `x`."""
    return x.dtype.type(1).item() if type(x) is Node else 1.0 if type(x) is float else x


def _with_plain_numbers(inputs: list[Any]) -> list[Any]:
    """Constant numbers as Python's own, wherever that changes no dtype."""
    nodes = [x for x in inputs if type(x) is Node]
    varying = {x.dtype for x in nodes if x.value is None}
    if not varying or all(x.value is None for x in nodes):
        return inputs
    if all(x.dtype != np.float32 for x in nodes):
        varying.add(np.dtype(np.float64))
    is_number = lambda x: type(x) is Node and x.value is not None and not x.ndim
    return [x.value.item() if is_number(x) and x.dtype in varying else x for x in inputs]


def same_values(a: np.ndarray, b: np.ndarray) -> bool:
    # The same memory may be a huge file, which need not be read.
    return a.__array_interface__ == b.__array_interface__ or same_bits(a, b)


def _is_uniform(value: np.ndarray) -> bool:
    bits = value.view(f"u{value.itemsize}")
    first = bits.flat[0]
    may_be = bits.flat[-1] == first and (bits.flat[:64] == first).all()
    return not any(value.strides) or bool(may_be and (bits == first).all())


def is_read_only_file(value: Any) -> bool:
    while isinstance(value, np.ndarray):
        if isinstance(value, np.memmap):
            return value.mode == "r"
        value = value.base
    return False
