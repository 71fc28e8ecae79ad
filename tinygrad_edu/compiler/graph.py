"""Recording a function: run it on Symbols, and each op leaves a Node instead of a value."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import TraceError
from ..ops.arrays import as_numbers
from ..ops.indexing import index_op, scatter_op
from ..ops.kinds import Op
from ..ops.shapes import broadcast_op
from ..tensor.dispatch import call_ufunc
from ..tensor.mode import current_mode, switched
from ..tensor.operators import Symbol
from ..tensor.tensor import Tensor, untracked
from ..trees import flatten, tree_map
from .shapes import infer, refuse

Rewrite = Callable[["Node"], Any]
_clock = itertools.count()

NUMPY_VALUES = (np.ndarray, np.generic)
FULLY_PRINTED = (int, float, str, slice, np.dtype, type(None), type(...))

NO_VALUE = (
    "a traced value was read in Python (by `if`, .item(), .data, print or a NumPy function that "
    "is not an op), but it will differ at each call. Choose with np.where, close over settings "
    "instead of passing them, or call the function without compiling it"
)


class Node(Symbol):
    """An input (no op), a constant (no op, but a `value`), or the result of one op."""

    __slots__ = ("op", "inputs", "shape", "dtype", "value", "time", "backward", "gradient_of")
    shape: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, op: Any, inputs: Sequence[Any], shape: Any, dtype: Any, value: Any = None):
        self.op = op
        self.inputs = tuple(inputs)  # Nodes, plain Python numbers, and settings
        self.shape = shape
        self.dtype = dtype
        self.value = value
        self.time = next(_clock)
        self.backward = current_mode().in_rule
        self.gradient_of = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def parents(self) -> list[Node]:
        return [x for x in self.inputs if type(x) is Node]

    def detach(self) -> Node:
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.value is None:
            refuse(NO_VALUE)
        return np.array(self.value, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # `logsumexp` starts its maximum at -inf, which matters only when there are no elements.
        if ufunc is np.maximum and options.get("initial") == -np.inf and self.size:
            del options["initial"]
        return call_ufunc(ufunc, method, inputs, options)

    @property
    def data(self) -> np.ndarray:
        return self.numpy()

    def __str__(self) -> str:
        return str(self.numpy())

    def __repr__(self) -> str:
        kind = self.op.name if self.op else "input" if self.value is None else "constant"
        return f"<traced {kind}, shape {self.shape}, {self.dtype}>"


@dataclass
class Graph:
    """A recorded function. `arguments` and `result` are the user's structures, holding Nodes."""

    arguments: tuple[Any, ...]
    result: Any
    name: str = "function"
    argument_names: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.inputs: list[Node] = flatten(self.arguments)[0]
        self.outputs: list[Node] = flatten(self.result)[0]
        # Only what the result needs, so dead lines are never seen again.
        self.nodes = needed(self.outputs, self.inputs)

    def matches(self, other: Graph) -> bool:
        """Whether two recordings do the same thing, constants included."""
        (mine, my_values), (theirs, their_values) = self._outline(), other._outline()
        return mine == theirs and all(map(same_values, my_values, their_values))

    def _outline(self) -> tuple[list[Any], list[Any]]:
        place = {x: number for number, x in enumerate([*self.inputs, *self.nodes])}
        steps = [
            (
                x.op and x.op.name,
                x.shape,
                [place[i] if type(i) is Node else repr(i) for i in x.inputs],
            )
            for x in self.nodes
        ]
        values = [x.value for x in self.nodes if x.op is None]
        return [steps, [place[x] for x in self.outputs]], values


def needed(outputs: Iterable[Node], known: Iterable[Node] = ()) -> list[Node]:
    """The Nodes that lead from those already `known` to `outputs`, in the order of running."""
    seen, found = set(known), []
    waiting = list(outputs)
    while waiting:
        x = waiting.pop()
        if x not in seen:
            seen.add(x)
            found.append(x)
            waiting += x.parents
    return sorted(found, key=lambda x: x.time)


def same_values(a: np.ndarray, b: np.ndarray) -> bool:
    if a.__array_interface__ == b.__array_interface__:  # the same memory, which may be a huge file
        return True
    return a.dtype == b.dtype and np.array_equal(_bits(a), _bits(b))


def _bits(value: np.ndarray) -> np.ndarray:
    """Compared by their bits, NaN is NaN and 0.0 is not -0.0."""
    return value.view(f"u{value.itemsize}")


class Recorder:
    """Takes the place of NumPy while a function is traced. Simplifies each Node as it is made."""

    def __init__(self, rewrites: Sequence[Rewrite]) -> None:
        self.rewrites = rewrites
        self.known: dict[Any, Node] = {}
        self.constants: dict[Any, list[Node]] = {}
        self.examples: dict[Node, Any] = {}
        self.refusals: list[TraceError] = []
        self.depth = 0  # above 0 inside a rewrite, whose shapes need none of the user's checks

    def __call__(self, op: Op, values: list[Any]) -> Any:
        if not any(type(x) is Node for x in values):
            return op.forward(*values)
        inputs = list(values)
        for position, x in enumerate(values):
            if isinstance(x, NUMPY_VALUES):
                is_setting = position >= len(op.rules) and isinstance(x, np.integer | np.bool_)
                is_index = op in (index_op, scatter_op)
                inputs[position] = x.item() if is_setting and not is_index else self.constant(x)
        if op.elementwise:
            inputs = _with_plain_numbers(inputs)
        key = _key(op, inputs)
        if key not in self.known:  # a repeat is merged with its first appearance
            made = Node(op, inputs, *infer(op, inputs, self.example))
            self.depth += 1
            try:
                self.known[key] = self.simplified(made)
            finally:
                self.depth -= 1
        return self.known[key]

    def simplified(self, made: Node) -> Node:
        for rewrite in self.rewrites:
            better = rewrite(made)
            if better is not None:
                if type(better) is not Node:
                    better = self.constant(np.asarray(better, made.dtype))
                if better.dtype != made.dtype:
                    better = better.astype(made.dtype)
                return better if better.shape == made.shape else broadcast_op(better, made.shape)
        return made

    def constant(self, value: Any) -> Node:
        value = as_numbers(value)
        if value.ndim and value.size and _is_uniform(value):
            return broadcast_op(self.constant(value.flat[0]), value.shape)
        alike = self.constants.setdefault((value.shape, hash(value.flat[:10_000].tobytes())), [])
        for known in alike:
            if same_values(known.value, value):
                return known
        # A snapshot, unless it is a file that was opened read-only and may not fit in memory.
        kept = value if is_read_only_file(value) else value.copy("K")
        alike.append(Node(None, (), value.shape, value.dtype, kept))
        return alike[-1]

    def input(self, example: Any) -> Any:
        """A Symbol that stands for `example`, inside a Tensor so that it can be written to."""
        value = example._now() if isinstance(example, Tensor) else as_numbers(example)
        symbol = Node(None, (), value.shape, value.dtype)
        self.examples[symbol] = value
        return untracked(symbol)

    def example(self, wanted: Node) -> Any:
        """The value of a Node at the example inputs."""
        with switched(tracer=None, rewrite=None), np.errstate(all="ignore"):
            for x in needed([wanted], self.examples):
                inputs = [self.examples[i] if type(i) is Node else i for i in x.inputs]
                self.examples[x] = x.value if x.op is None else x.op.forward(*inputs)
        return self.examples[wanted]

    def given(self, x: Node) -> Any:
        """The example of an input, or a constant's value. None for anything computed."""
        return self.examples.get(x, x.value) if x.op is None else None

    def output(self, result: Any) -> Node:
        if isinstance(result, Tensor):
            result = result._now()
        if result is None:
            raise TraceError("the function returned None: return the values that you want")
        return result if type(result) is Node else self.constant(result)


def trace(f: Callable[..., Any], examples: Sequence[Any], rewrites: Sequence[Rewrite]) -> Graph:
    """Record `f` for arguments with the shapes and dtypes of `examples`."""
    recorder = Recorder(rewrites)
    with switched(tracer=recorder, recording=True, differentiating=True):
        arguments = tree_map(recorder.input, tuple(examples))
        symbols = tree_map(lambda x: x._now(), arguments)  # before `f` can change a list or dict
        result = tree_map(recorder.output, f(*arguments))
    if recorder.refusals:  # `f` caught one, and so took a path that real numbers would not
        raise recorder.refusals[0]
    graph = Graph(symbols, result, getattr(f, "__name__", ""), _argument_names(f))
    if any(x.op is None and x.value is None for x in graph.nodes):
        raise TraceError("the function uses a value from another trace: pass it as an argument")
    return graph


def _argument_names(f: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # some built-in functions have no signature
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _key(op: Op, inputs: Sequence[Any]) -> tuple[Any, ...]:
    return op, *[x.time if type(x) is Node else _setting_key(x) for x in inputs]


def _setting_key(x: Any) -> Any:
    # `repr` tells 1 from 1.0 and 0.0 from -0.0, but may hide what is in a user's own setting.
    if type(x) is tuple:
        return tuple(map(_setting_key, x))
    return repr(x) if isinstance(x, FULLY_PRINTED) else object()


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


def _is_uniform(value: np.ndarray) -> bool:
    if not any(value.strides):
        return True
    bits = _bits(value)
    first = bits.flat[0]
    return bool(
        bits.flat[-1] == first and (bits.flat[:64] == first).all() and (bits == first).all()
    )


def is_read_only_file(value: Any) -> bool:
    while isinstance(value, np.ndarray):
        if isinstance(value, np.memmap):
            return value.mode == "r"
        value = value.base
    return False
