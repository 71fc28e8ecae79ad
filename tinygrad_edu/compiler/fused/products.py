"""Matrix products that keep a block of the result in vector registers while its terms are added.

Each number loaded then serves several multiplications, so the arithmetic is the limit and not the
loads. LLVM does not find this by itself, so these loops are written with its vector types.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen

from .intrinsics import intrinsic, write_prefetch
from .loops import CACHE_LINE, Code, round_up
from .values import Rows, Unsupported, Value

HAS_AVX512 = "+avx512f" in codegen.get_host_cpu_features()
VECTOR_BYTES, SUM_REGISTERS = (64, 24) if HAS_AVX512 else (32, 12)
WIDEST_BLOCK = 6  # columns. Ten classes then fit two blocks, with no padding to multiply
# BLAS also arranges its operands to suit each cache, which wins once all three sides are long.
LONGEST_SHORT_SIDE = 128
_int = cgutils.intp_t


@dataclass(frozen=True)
class Plan:
    """C = A @ B with `sizes` (m, k, n), in blocks of `height` by `width`. C lies by columns."""

    by_dots: bool  # whether a vector holds terms of one sum, or else one term of several sums
    sizes: tuple[int, ...]
    rows_axis: int | None  # which size is given at each call
    a_strides: tuple[int, ...]
    b_strides: tuple[int, ...]
    lanes: int
    height: int
    width: int
    adds: bool  # to what C holds already
    prefetch_bytes: int


def multiply(
    code: Code, a: Value, b: Value, total: bool, upcoming: tuple[str, int] | None
) -> Value:
    """Write `a @ b`, for matrices of floats, fetching the `upcoming` (pointer, bytes) meanwhile."""
    if min(*a.shape, b.shape[1]) > LONGEST_SHORT_SIDE:
        raise Unsupported
    code.count_loops(3)
    a, b, lanes = code.stored(a), code.stored(b), VECTOR_BYTES // a.dtype.itemsize
    # The larger operand is read as it lies. The smaller one is copied, if another order suits.
    flipped = _is_larger(b.shape[1], a.shape[0])
    if flipped:
        a, b = b.transposed(), a.transposed()
    if 1 not in a.strides:
        a = _without_gaps(code, a, 1)
    by_dots = a.strides[1] == 1
    if by_dots and b.shape[1] >= 2 * lanes:  # enough columns to fill the vectors
        a, b = _without_gaps(code, b.transposed(), 0), a.transposed()
        by_dots, flipped = False, not flipped
    elif by_dots:
        b = _without_gaps(code, b, 0)

    sizes = m, _, n = (*a.shape, b.shape[1])
    width = _even_share(n, WIDEST_BLOCK)
    if by_dots:
        height = next(rows for rows in (8, 4, 2) if rows <= lanes and rows * width <= SUM_REGISTERS)
    else:
        height = lanes * _even_share(-(-m // lanes), min(8, SUM_REGISTERS // width))
    # Padded to whole blocks, so that the edges need no stores of their own.
    c = code.allocate((round_up(m, height), round_up(n, width)), a.dtype, (1, 0))
    if total:
        with code.hoisted(True):
            code.fill(c, 0)

    rows_axis = next((axis for axis, size in enumerate(sizes) if type(size) is Rows), None)
    ahead, size = upcoming or (c.pointer, 0)
    layout = by_dots, tuple(map(int, sizes)), rows_axis, a.strides, b.strides
    name = code.name("product")
    code.definitions.append(f"{name} = product({Plan(*layout, lanes, height, width, total, size)})")
    starts = ", ".join(f"moved({x.pointer}, {x.addresses[0].offset})" for x in (a, b))
    code.lines.append(
        f"{name}({starts}, {c.pointer}, {ahead}, {0 if rows_axis is None else 'rows'})"
    )
    result = replace(c, shape=(m, n))
    return result.transposed() if flipped else result


def _is_larger(first: int, second: int) -> bool:
    return (type(first) is Rows, first) > (type(second) is Rows, second)


def _without_gaps(code: Code, x: Value, axis: int) -> Value:
    if x.strides[axis] == 1:
        return x
    with code.hoisted(Rows not in map(type, x.shape)):
        return code.copy(x, (1 - axis, axis))


def _even_share(count: int, most: int) -> int:
    """The size of each part, when `count` is cut into the fewest parts of at most `most`."""
    return -(-count // -(-count // most))


def product(plan: Plan) -> Any:
    """The intrinsic that carries out `plan`."""

    @intrinsic
    def run(typing: Any, a: Any, b: Any, c: Any, ahead: Any, rows: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
            blocks = Blocks(plan, builder, context.get_value_type(a.dtype), *args)
            blocks.by_dots() if plan.by_dots else blocks.by_columns()

        return types.none(a, b, c, ahead, types.intp), write

    return run


class Blocks:
    """Writes the LLVM instructions of one Plan."""

    def __init__(self, plan: Plan, builder: Any, number: Any, *args: Any) -> None:
        self.plan, self.builder, self.vector = plan, builder, ir.VectorType(number, plan.lanes)
        self.a, self.b, self.c, ahead, rows = args
        self.m, self.k, self.n = [
            rows if axis == plan.rows_axis else _int(size) for axis, size in enumerate(plan.sizes)
        ]
        self.ahead = cgutils.alloca_once_value(builder, builder.bitcast(ahead, cgutils.voidptr_t))

    def by_dots(self) -> None:
        """Rows of A meet columns of B a vector at a time, and then each vector is added across."""
        plan, builder = self.plan, self.builder
        with self.steps(self.m, plan.height) as (i, _), self.steps(self.n, plan.width) as (j, _):
            rows = self.lines(self.a, i, plan.height, self.m, plan.a_strides[0])
            columns = self.lines(self.b, j, plan.width, self.n, plan.b_strides[1])
            sums = self.zeros(plan.height)

            def add_terms(k: Any, left: Any) -> None:
                load = lambda lines: [self.load(line, k, left) for line in lines]
                self.add_products(sums, load(rows), load(columns))

            self.whole_then_rest(self.k, plan.lanes, add_terms)
            for column, cells in enumerate(sums):
                self.store(self.added_across([builder.load(x) for x in cells]), i, j, column)

    def by_columns(self) -> None:
        """Each column of C adds up columns of A, each times one number of B."""
        plan, builder = self.plan, self.builder
        starts = range(0, plan.height, plan.lanes)

        def panel(i: Any, left: Any) -> None:
            with self.steps(self.n, plan.width) as (j, _):
                columns = self.lines(self.b, j, plan.width, self.n, plan.b_strides[1])
                sums = self.zeros(len(starts))
                with self.steps(self.k, 1) as (k, _):
                    line = self.at(builder.gep(self.a, [i]), k, plan.a_strides[1])
                    parts = [
                        self.load(line, _int(start), left and builder.sub(left, _int(start)))
                        for start in starts
                    ]
                    numbers = [builder.load(self.at(x, k, plan.b_strides[0])) for x in columns]
                    self.add_products(sums, parts, [self.repeated(x) for x in numbers])
                for column, cells in enumerate(sums):
                    for start, cell in zip(starts, cells):
                        self.store(builder.load(cell), builder.add(i, _int(start)), j, column)

        self.whole_then_rest(self.m, plan.height, panel)

    def steps(self, stop: Any, step: int) -> Any:
        return cgutils.for_range_slice(self.builder, _int(0), stop, _int(step))

    def whole_then_rest(self, stop: Any, step: int, body: Callable[[Any, Any], None]) -> None:
        """`body(start, None)` for each whole step, then `body(start, left)` for what is left."""
        left = self.builder.urem(stop, _int(step))
        end = self.builder.sub(stop, left)
        with self.steps(end, step) as (start, _):
            body(start, None)
        with self.builder.if_then(self.builder.icmp_signed(">", left, _int(0))):
            body(end, left)

    def at(self, pointer: Any, index: Any, stride: int) -> Any:
        return self.builder.gep(pointer, [self.builder.mul(index, _int(stride))])

    def lines(self, matrix: Any, first: Any, count: int, stop: Any, stride: int) -> list[Any]:
        """Pointers to `count` rows or columns. Past the edge, the last one stands in."""
        builder, last = self.builder, self.builder.sub(stop, _int(1))
        wanted = [builder.add(first, _int(line)) for line in range(count)]
        inside = [builder.select(builder.icmp_signed("<", x, last), x, last) for x in wanted]
        return [self.at(matrix, index, stride) for index in inside]

    def load(self, line: Any, start: Any, left: Any) -> Any:
        """A vector. If only some elements are `left`, the others are zeros and are not read."""
        builder, lanes = self.builder, self.plan.lanes
        place = builder.bitcast(builder.gep(line, [start]), self.vector.as_pointer())
        if left is None:
            return builder.load(place, align=1)
        mask = builder.icmp_signed("<", _lanes(range(lanes), left.type), self.repeated(left))
        args = [place, cgutils.int32_t(1), mask, self.vector(None)]
        kind = ir.FunctionType(self.vector, [x.type for x in args])
        name = f"llvm.masked.load.v{lanes}{self.vector.element.intrinsic_name}.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    def repeated(self, number: Any) -> Any:
        empty = ir.VectorType(number.type, self.plan.lanes)(None)
        first = self.builder.insert_element(empty, number, cgutils.int32_t(0))
        return self.builder.shuffle_vector(first, empty, _lanes([0] * self.plan.lanes))

    def zeros(self, count: int) -> list[list[Any]]:
        zero = lambda: cgutils.alloca_once_value(self.builder, self.vector(None))
        return [[zero() for _ in range(count)] for _ in range(self.plan.width)]

    def add_products(self, sums: list[list[Any]], of_a: list[Any], of_b: list[Any]) -> None:
        builder, plan = self.builder, self.plan
        for cells, y in zip(sums, of_b):
            for cell, x in zip(cells, of_a):
                term = builder.fmul(x, y, flags=["contract"])
                builder.store(builder.fadd(builder.load(cell), term, flags=["contract"]), cell)
        # Each round also asks for its share of the next tile, so memory works while we multiply.
        block = plan.height, plan.lanes if plan.by_dots else 1, plan.width
        rounds = prod([-(-size // step) for size, step in zip(plan.sizes, block)])
        share, ahead = -(-plan.prefetch_bytes // rounds), builder.load(self.ahead)
        write_prefetch(builder, ahead, range(0, share, CACHE_LINE))
        builder.store(builder.gep(ahead, [_int(share)]), self.ahead)

    def added_across(self, vectors: list[Any]) -> Any:
        """One vector of the sums of `vectors`, by adding neighbouring lanes again and again."""
        count = len(vectors)

        def halved(x: Any, y: Any, lanes: int) -> Any:
            part = lambda first: self.builder.shuffle_vector(x, y, _lanes(range(first, lanes, 2)))
            return self.builder.fadd(part(0), part(1))

        while len(vectors) > 1:
            vectors = [halved(x, y, 2 * x.type.count) for x, y in zip(vectors[::2], vectors[1::2])]
        (result,) = vectors
        while result.type.count > count:
            result = halved(result, result, result.type.count)
        return result

    def store(self, vector: Any, i: Any, j: Any, column: int) -> None:
        builder, stride = self.builder, round_up(self.plan.sizes[0], self.plan.height)
        place = self.at(builder.gep(self.c, [i]), builder.add(j, _int(column)), stride)
        place = builder.bitcast(place, vector.type.as_pointer())
        if self.plan.adds:
            vector = builder.fadd(builder.load(place, align=1), vector)
        builder.store(vector, place, align=1)


def _lanes(numbers: Any, kind: Any = cgutils.int32_t) -> Any:
    return ir.Constant(ir.VectorType(kind, len(numbers)), list(numbers))
