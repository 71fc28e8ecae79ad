"""The few things that a kernel needs and Python cannot spell, each as a line or two of LLVM.

An intrinsic receives the types of its arguments. It returns its signature, and a function that
writes its instructions into the caller.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from .loops import CACHE_LINE

intrinsic: Any = extending.intrinsic


def _pointer_to(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.CPointer(types.uint8 if kind == types.boolean else kind)


@intrinsic
def start_of(typing: Any, array: Any) -> Any:
    """A bare pointer. Indexing one costs no test for a negative index, which stops vectorising."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return _pointer_to(array.dtype)(array), write


@intrinsic
def moved(typing: Any, pointer: Any, elements: Any) -> Any:
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


@intrinsic(prefer_literal=True)
def on_stack(typing: Any, size: Any, example: Any) -> Any:
    pointer = _pointer_to(example)

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(context.get_data_type(pointer.dtype), size.literal_value)
        memory.align = CACHE_LINE
        return memory

    return pointer(size, example), write


@intrinsic
def on_heap(typing: Any, heap: Any, offset: Any, example: Any) -> Any:
    """A pointer `offset` bytes past the first whole cache line of `heap`."""
    pointer = _pointer_to(example)

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start, offset = args[:2]
        gap = builder.neg(builder.ptrtoint(start, offset.type))
        gap = builder.and_(gap, offset.type(CACHE_LINE - 1))
        place = builder.gep(builder.gep(start, [gap]), [offset])
        return builder.bitcast(place, context.get_value_type(pointer))

    return pointer(heap, types.intp, example), write


@intrinsic
def fill(typing: Any, pointer: Any, size: Any, number: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        with cgutils.for_range(builder, args[1]) as loop:
            builder.store(args[2], builder.gep(args[0], [loop.index]))

    return types.none(pointer, types.intp, pointer.dtype), write


@intrinsic
def accumulate(typing: Any, total: Any, term: Any) -> Any:
    """The only addition that LLVM may reorder. Numba's `fastmath` would also assume away NaN."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda _, builder, __, args: builder.fadd(*args, flags=["reassoc"])


@intrinsic
def select(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch."""
    kind = typing.unify_types(types.unliteral(a), types.unliteral(b))
    return kind(types.boolean, kind, kind), lambda _, builder, __, args: builder.select(*args)


def _extreme(comparison: str) -> Any:
    @intrinsic
    def extreme(typing: Any, a: Any, b: Any) -> Any:
        kind = typing.unify_types(types.unliteral(a), types.unliteral(b))

        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if kind in types.real_domain:  # a NaN on either side wins, as in NumPy
                is_nan = builder.fcmp_unordered("!=", args[0], args[0])
                wins = builder.or_(builder.fcmp_ordered(comparison, *args), is_nan)
            else:
                compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
                wins = compare(comparison, *args)
            return builder.select(wins, *args)

        return kind(kind, kind), write

    return extreme


maximum, minimum = _extreme(">"), _extreme("<")


@intrinsic
def checked(typing: Any, index: Any, length: Any) -> Any:
    """`index` counted from the start, or IndexError."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index, length = args
        is_negative = builder.icmp_signed("<", index, index.type(0))
        index = builder.select(is_negative, builder.add(index, length), index)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, length)):
            message = "an index or class number is out of bounds for the axis that it selects from"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
        return index

    return types.int64(types.int64, types.int64), write


def write_prefetch(builder: Any, pointer: Any, offsets: Any) -> None:
    """Ask for the memory at each of the `offsets`, in bytes. A wrong address does no harm."""
    start, int32 = builder.bitcast(pointer, cgutils.voidptr_t), cgutils.int32_t
    kind = ir.FunctionType(ir.VoidType(), [start.type, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in offsets:
        place = builder.gep(start, [cgutils.intp_t(offset)])
        builder.call(function, [place, int32(0), int32(3), int32(1)])  # to read; keep; data


@intrinsic(prefer_literal=True)
def prefetch(typing: Any, pointer: Any, size: Any) -> Any:
    """Start loading `size` bytes into the cache, without waiting for them."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        last = size.literal_value - 1
        write_prefetch(builder, args[0], [*range(0, last, CACHE_LINE), last])

    return types.none(pointer, size), write


def _reinterpret(source: Any, target: Any) -> Any:
    @intrinsic
    def reinterpret(typing: Any, x: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.bitcast(args[0], context.get_value_type(target))

        return target(source), write

    return reinterpret


to_bits = _reinterpret(types.float64, types.int64)
from_bits = _reinterpret(types.int64, types.float64)
