"""The shape and dtype of an op's result, found without running it on large data."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ..errors import TraceError
from ..ops import indexing, logic, products, reductions, shapes
from ..ops.kinds import Op
from ..tensor.mode import current_mode, switched
from ..tensor.operators import Symbol

# Their results' axes are axes of their inputs, so a long axis can be stood in for by a short one.
KEEP_AXES = {products.matmul, indexing.pick_op, indexing.place_op, reductions.cumsum_op}
KEEP_AXES |= {reductions.mean_square, logic.argmax_op, logic.argmin_op}
REARRANGE = {shapes.reshape_op, shapes.transpose_op, shapes.broadcast_op, shapes.join_op}
REARRANGE |= {indexing.index_op}

NUMBER_OR_DTYPE = (int, float, np.dtype)

Layout = tuple[tuple[int, ...], np.dtype]


def refuse(message: str) -> NoReturn:
    """End the trace, even if the traced function catches the error. A rewrite may try and fail."""
    error, recorder = TraceError(message), current_mode().tracer
    if recorder is not None and not recorder.depth:
        recorder.refusals.append(error)
    raise error


def infer(op: Op, inputs: Sequence[Any], example: Callable[[Any], Any]) -> Layout:
    """The shape and dtype of `op(*inputs)`. `example` gives real values, as a last resort."""
    arrays = [x for x in inputs if isinstance(x, Symbol)]
    if op is indexing.scatter_op:
        return inputs[1], inputs[0].dtype
    if op in REARRANGE:
        return _rearranged(op, inputs, example)
    if (op.along_axis or op in KEEP_AXES) and len(arrays) == len(op.rules):
        layouts = tuple((x.shape, x.dtype) for x in arrays)
        return _on_short_axes(op, layouts, tuple(inputs[len(arrays) :]))
    if op.elementwise and all(isinstance(x, NUMBER_OR_DTYPE) for x in inputs[len(op.rules) :]):
        shape = arrays[0].shape
        if any(x.shape != shape for x in arrays):
            shape = np.broadcast_shapes(*[x.shape for x in arrays])
        kinds = [((1,), x.dtype) if isinstance(x, Symbol) else x for x in inputs]
        count = len(op.rules)  # any float gives the same dtype, so all can share one cached answer
        kinds[:count] = [1.0 if type(kind) is float else kind for kind in kinds[:count]]
        return shape, _elementwise_dtype(op, *kinds)
    result = _run(op, [example(x) if isinstance(x, Symbol) else x for x in inputs])
    return result.shape, result.dtype


def _run(op: Op, values: Sequence[Any]) -> np.ndarray:
    with switched(tracer=None, rewrite=None), np.errstate(all="ignore"):
        return np.asarray(op.forward(*values))


@functools.lru_cache(maxsize=1024, typed=True)
def _elementwise_dtype(op: Op, *kinds: Any) -> np.dtype:
    return _run(op, [np.ones(*kind) if type(kind) is tuple else kind for kind in kinds]).dtype


@functools.lru_cache(maxsize=1024)
def _on_short_axes(op: Op, layouts: tuple[Layout, ...], settings: tuple[Any, ...]) -> Layout:
    lengths = {length for shape, _ in layouts for length in shape}
    lengths |= {settings[0]} if op is indexing.place_op else set()
    # Lengths 0 and 1 are special to NumPy. The others only need to stay different.
    short = {0: 0, 1: 1} | {n: 2 + rank for rank, n in enumerate(sorted(lengths - {0, 1}))}
    values = [np.zeros([short[n] for n in shape], dtype) for shape, dtype in layouts]
    try:
        result = _run(
            op, [*values, *([short[settings[0]]] if op is indexing.place_op else settings)]
        )
    except ValueError:  # fail again on the real shapes, so that the message shows those
        _run(op, [*[np.broadcast_to(dtype.type(0), shape) for shape, dtype in layouts], *settings])
        raise
    real = {stand_in: length for length, stand_in in short.items()}
    return tuple(real[n] for n in result.shape), result.dtype


def _rearranged(op: Op, inputs: Sequence[Any], example: Callable[[Any], Any]) -> Layout:
    moved = inputs[: len(op.rules)]
    values = [np.empty(x.shape, dtype=[]) for x in moved]  # elements of no size take no memory
    for setting in inputs[len(op.rules) :]:
        if isinstance(setting, Symbol):
            if setting.dtype.kind != "b":
                setting = np.broadcast_to(0, setting.shape)
            elif _is_constant(setting):
                setting = example(setting)
            else:
                refuse(
                    "the shape of x[mask] depends on the values in the mask, so it cannot be "
                    "compiled: write np.where(mask, x, 0) instead"
                )
        values.append(setting)
    return _run(op, values).shape, np.result_type(*[x.dtype for x in moved])


def _is_constant(x: Any) -> bool:
    return x.value is not None or (x.op is shapes.broadcast_op and _is_constant(x.inputs[0]))
