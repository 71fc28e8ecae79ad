"""The three kinds of kernel, and the Python that feeds each one arrays of the right kind."""

import functools
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numba
import numpy as np

from ..blocks import Kernel
from ..emit import indented
from ..graph import Graph, Node
from ..rows import RowSplit
from ..running import define, numpy_function
from . import elementary, intrinsics, products
from .formulas import cast
from .loops import CACHE_LINE, Code, round_up
from .lower import Lowering, row_bytes, tile_length
from .values import Shape, Unsupported, Value, in_memory, strides_for

FLOAT, BYTE = np.dtype(np.float64), np.dtype(np.uint8)
BLOCK_BYTES = 16_000_000  # for one call, which must be long beside the Python around it
PIECE_BYTES = 500_000  # copied at a time, from data that is not stored row by row
LARGEST_COPY = 8_000_000
PREFETCH_BYTES = 8_000  # of rows that are on their way from memory at any time


class Function:
    """A Lowering, and the parameters of the function around it."""

    def __init__(self, graph: Graph) -> None:
        self.lowering = Lowering(graph)
        self.code, self.values = self.lowering.code, self.lowering.values
        self.parameters: dict[str, Any] = {}
        self.checks: list[str] = []

    def array(self, shape: Shape, dtype: np.dtype, count: str = "", output: bool = False) -> Value:
        """The next parameter. If `count` is given, that is the real length of its first axis."""
        name = self.code.name("a")
        self._declare(name, len(shape), dtype, output)
        lengths = [count or shape[0], *shape[1:]] if shape else []
        # Bare pointers check nothing, so a wrong shape has to be stopped here.
        self.checks += [f"({name}_.shape[{axis}] != {n})" for axis, n in enumerate(lengths)]
        return in_memory(name, shape, dtype, strides_for(shape, range(len(shape))))

    def input(self, x: Node) -> Value:
        if x.ndim:
            return self.array(x.shape, x.dtype)
        return Value((), x.dtype, self.number(self.code.name("s"), x.dtype))

    def number(self, name: str, dtype: Any = np.int64) -> str:
        self.parameters[name] = numba.from_dtype(dtype)
        return name

    def _declare(self, name: str, ndim: int, dtype: np.dtype, output: bool) -> None:
        # Numba passes a writable array as a read-only one, so memory maps need no second compile.
        kind = numba.types.Array(numba.from_dtype(dtype), ndim, "C", readonly=not output)
        self.parameters[name + "_"] = kind
        self.code.setup.insert(0, f"{name} = start_of({name}_)")

    def compiled(self) -> Callable[..., None]:
        """The machine code, as a function of the parameters declared so far."""
        code, constants = self.code, []
        for name, array in self.lowering.constants.items():
            if _needs_large_copy(array):
                raise Unsupported
            self._declare(name, array.ndim, array.dtype, output=False)
            constants.append(np.ascontiguousarray(array))
        if code.heap_bytes:
            self._declare("heap", 1, BYTE, output=True)
        check = f"if {' | '.join(self.checks) or False}:"
        refusal = '    raise ValueError("an array has another shape than it was compiled for")'
        body = indented([check, refusal, *code.setup, *code.lines])
        lines = [*code.definitions, f"def kernel({', '.join(self.parameters)}):", *body]
        kernel = compile_source("\n".join(lines), tuple(self.parameters.values()))
        if size := code.heap_bytes:  # fresh for each call, since threads may share the kernel
            return lambda *args: kernel(*args, *constants, np.empty(size + CACHE_LINE, BYTE))
        return (lambda *args: kernel(*args, *constants)) if constants else kernel


@functools.lru_cache(maxsize=256)
def compile_source(source: str, signature: tuple[Any, ...]) -> Callable[..., None]:
    function = define([source], "kernel", vars(intrinsics) | vars(elementary) | vars(products))
    return numba.njit(numba.void(*signature), nogil=True, error_model="numpy")(function)


def _or_none(build: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(build)
    def attempt(*args: Any) -> Any:
        try:
            return build(*args)
        except Unsupported:
            return None

    return attempt


@_or_none
def whole(graph: Graph) -> Kernel:
    """`graph` as a function from its flat inputs to a tuple of its flat outputs."""
    function = Function(graph)
    function.values |= {x: function.input(x) for x in graph.inputs}
    for value in function.lowering.everything():
        function.code.assign(function.array(value.shape, value.dtype, output=True), value)
    namespace = {"kernel": function.compiled(), "ready": np.ascontiguousarray, "empty": np.empty}

    # Written out for each graph, because on small inputs a loop here would double the time.
    inputs = {f"x{number}": x for number, x in enumerate(graph.inputs)}
    outputs = {f"y{number}": x for number, x in enumerate(graph.outputs)}
    namespace |= {f"{name}_type": x.dtype for name, x in (inputs | outputs).items()}
    lines = []
    for name, x in inputs.items():
        if x.size * x.dtype.itemsize > LARGEST_COPY:
            namespace["on_numpy"] = numpy_function(Graph((*graph.inputs,), (*graph.outputs,)))
            lines.append(f"if not {name}.flags.c_contiguous: return on_numpy({', '.join(inputs)})")
    lines += [f"{name} = empty({x.shape}, {name}_type)" for name, x in outputs.items()]
    plain = lambda x: type(x.dtype.type(0).item()).__name__ if x.dtype != np.uint64 else "np.uint64"
    given = [f"ready({n}, {n}_type)" if x.ndim else f"{plain(x)}({n})" for n, x in inputs.items()]
    results = [f"{name}, " if x.ndim else f"{name}[()], " for name, x in outputs.items()]
    lines += [f"kernel({', '.join([*given, *outputs])})", f"return ({''.join(results)})"]
    return define([f"def run({', '.join(inputs)}):", *indented(lines)], "run", namespace)


@_or_none
def tiled(split: RowSplit) -> tuple[int, Kernel]:
    """A block length, and a kernel that does what `split.block` does on any number of rows."""
    function = Function(split.graph)
    count, tile = function.number("count"), tile_length(split)

    # The kernel sees every array with its rows first, so that no stride depends on their number.
    order = lambda x: sorted(range(x.ndim), key=lambda axis: axis != split.axis(x))
    row_shape = lambda x: tuple(n for n in x.shape if n != split.rows)

    def with_rows(x: Node, output: bool) -> Value:
        value = function.array((split.rows, *row_shape(x)), x.dtype, count, output)
        return value.transposed(np.argsort(order(x)).tolist())

    function.values |= {x: function.array(x.shape or (1,), x.dtype) for x in split.shared}
    function.values |= {x: function.values[x].viewed((), []) for x in split.shared if not x.ndim}
    function.values |= {x: with_rows(x, output=False) for x in split.sliced}
    function.lowering.tiles(split, count, [with_rows(x, output=True) for x in split.per_row])
    for x in split.totals:
        function.code.add_to(function.array(x.shape, x.dtype, output=True), function.values[x])
    kernel = function.compiled()
    orders, piece = [*map(order, split.sliced)], round_up(PIECE_BYTES // row_bytes(split) + 1, tile)

    def on_block(*inputs: Any) -> Sequence[Any]:
        shared = _ready(inputs, split.shared)
        block = [x.transpose(axes) for x, axes in zip(inputs[len(shared) :], orders)]
        rows = len(block[0])
        totals = [np.zeros(x.shape, x.dtype) for x in split.totals]
        per_row = [np.empty((rows, *row_shape(x)), x.dtype) for x in split.per_row]
        step = rows if _are_ready(block, split.sliced) else piece
        for start in range(0, rows, step):
            part = slice(start, start + step)
            data = _ready([x[part] for x in block], split.sliced)
            kernel(len(data[0]), *shared, *data, *[x[part] for x in per_row], *totals)
            del data  # before the next piece is copied
        per_row = [np.moveaxis(y, 0, split.axis(x)) for x, y in zip(split.per_row, per_row)]
        return [*[x[()] for x in totals], *per_row]

    # At least 16 blocks, so that the cores finish together.
    length = min(BLOCK_BYTES // split.row_bytes, split.rows // 16)
    return round_up(max(length, 1), tile), on_block


@_or_none
def repeated(graph: Graph, settings: int) -> Callable[..., Any]:
    """A loop over the steps `graph(*carried, *settings, *batch) -> carried`."""
    first, last = len(graph.outputs), len(graph.outputs) + settings
    carried, numbers, batch = graph.inputs[:first], graph.inputs[first:last], graph.inputs[last:]
    if [(x.shape, x.dtype) for x in carried] != [(x.shape, x.dtype) for x in graph.outputs]:
        raise Unsupported
    if len({x.shape[:1] for x in batch}) != 1 or not batch[0].ndim or any(x.ndim for x in numbers):
        raise Unsupported
    function = Function(graph)
    code, size = function.code, len(batch[0])
    steps, count = function.number("steps"), function.number("count")
    state = [function.array(x.shape, x.dtype, output=True) for x in carried]
    schedules = [function.array((0,), FLOAT, steps) for _ in numbers]
    tables = [function.array(x.shape, x.dtype, count) for x in batch]
    rows = function.array((0, size), np.dtype(np.int64), steps).pointer
    bytes_a_row = sum(x.size // size * x.dtype.itemsize for x in batch)

    current = [code.copy(x, range(len(x.shape))) for x in state]
    gathered = [code.allocate(x.shape, x.dtype) for x in batch]
    with code.loop(steps) as step:
        _gather(code, tables, rows, step, gathered)
        now = [Value((), FLOAT, code.let("s", f"{x.pointer}[{step}]")) for x in schedules]
        now = [cast(value, x.dtype) for x, value in zip(numbers, now)]
        function.values |= dict(zip(graph.inputs, [*current, *now, *gathered]))
        # Every new value is complete before any old one is overwritten.
        old = {x.pointer for x in current}
        new = function.lowering.everything()
        new = [code.copy(x) if x.is_computed or x.pointer in old else x for x in new]
        for target, value in zip(current, new):
            code.assign(target, value)
    for target, value in zip(state, current):
        code.assign(target, value)
    kernel = function.compiled()

    def loop(start: Any, settings: Any, data: Any, batches: np.ndarray) -> Any:
        state = [np.array(value, x.dtype, order="C") for x, value in zip(carried, start)]
        in_place = _are_ready(data, batch)
        group = max(1, len(batches) if in_place else PIECE_BYTES // (size * bytes_a_row))
        for first in range(0, len(batches), group):
            part = slice(first, first + group)
            tables, rows = data, np.ascontiguousarray(batches[part], np.int64)
            if not in_place:
                tables = _ready([x[rows.ravel()] for x in data], batch)
                rows = np.arange(rows.size).reshape(rows.shape)
            now = [np.ascontiguousarray(x[part], FLOAT) for x in settings]
            kernel(len(rows), len(tables[0]), *state, *now, *map(np.asarray, tables), rows)
        return tuple(x if x.ndim else x[()] for x in state)

    return loop


def _gather(code: Code, tables: list[Value], rows: str, step: str, batch: list[Value]) -> None:
    """Copy the rows of one step into `batch`, and ask memory for some that come later.

    Shuffled rows are far apart, so the processor cannot guess them by itself.
    """
    size, widths = batch[0].shape[0], [prod(x.shape[1:]) for x in batch]
    sizes = [width * x.dtype.itemsize for x, width in zip(batch, widths)]
    lead = min(PREFETCH_BYTES // sum(sizes) + 1, 32)
    with code.loop(size) as line:
        place = code.let("s", f"{step} * {size} + {line}")
        row = code.let("s", f"checked({rows}[{place}], count)")
        later = code.let("s", f"{rows}[minimum({place} + {lead}, steps * {size} - 1)]")
        for table, x, width, needed in zip(tables, batch, widths, sizes):
            ahead = f"moved({table.pointer}, {later} * {width})"
            code.lines.append(f"prefetch({ahead}, {min(needed, PREFETCH_BYTES)})")
            with code.loop(width) as i:
                source = f"{table.pointer}[{row} * {width} + {i}]"
                code.lines.append(f"{x.pointer}[{line} * {width} + {i}] = {source}")


def _ready(arrays: Sequence[Any], nodes: Sequence[Node]) -> list[np.ndarray]:
    return [np.ascontiguousarray(array, x.dtype) for array, x in zip(arrays, nodes)]


def _are_ready(arrays: Sequence[np.ndarray], nodes: Sequence[Node]) -> bool:
    return all(
        array.flags.c_contiguous and array.dtype == x.dtype for array, x in zip(arrays, nodes)
    )


def _needs_large_copy(array: np.ndarray) -> bool:
    return array.nbytes > LARGEST_COPY and not array.flags.c_contiguous
