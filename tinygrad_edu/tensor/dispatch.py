"""Answering NumPy when one of its functions is called on a Tensor."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..core import Array
from ..ops.arrays import Operand, arraylike
from ..ops.functions import special
from ..ops.kinds import Elementwise, Op, call_form
from ..ops.names import FUNCTIONS
from ..trees import flatten, tree_map
from .mode import current_mode
from .refusals import WRITE

Options = dict[str, Any]
Answers = dict[np.ufunc, Callable[..., Array]]

REDUCTIONS: Answers = {np.add: np.sum, np.multiply: np.prod, np.logaddexp: ops.logsumexp}
REDUCTIONS |= {np.maximum: np.max, np.minimum: np.min}
ACCUMULATIONS: Answers = {np.add: np.cumsum, np.multiply: np.cumprod}

# No gradient is lost through these: they look only at a shape, or give steps with no slope.
SHAPE_ONLY = {np.shape, np.ndim, np.size, np.result_type, np.full_like, np.empty_like}
STEPS = {np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.isnan, np.isinf, np.signbit}
STEPS |= {np.logical_and, np.logical_or, np.logical_not, np.logical_xor}
QUESTIONS = {np.allclose, np.isclose, np.array_equal, np.argsort, np.nonzero, np.count_nonzero}
QUESTIONS |= {np.argwhere, np.flatnonzero, np.argpartition, np.searchsorted, np.digitize}
QUESTIONS |= {np.nanargmax, np.nanargmin, np.iscomplexobj, np.isrealobj, np.linalg.matrix_rank}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Options) -> Array:
    if method == "__call__" and not options and (function := _answer(ufunc, inputs)):
        return function(*inputs)
    options = _given(options)
    if "out" in options and ufunc.nout == 1:
        (out,) = options.pop("out")
        where = options.pop("where", True) if method == "__call__" else True
        return _written(out, call_ufunc(ufunc, method, inputs, options), where)
    if _is_precision(options.get("dtype")):
        dtype = options.pop("dtype")
        return call_ufunc(ufunc, method, tuple(ops.astype(x, dtype) for x in inputs), options)
    if method == "__call__" and (function := _answer(ufunc, inputs)):
        if not options or (ufunc is np.vecdot and options.keys() == {"axis"}):
            return function(*inputs, **options)
    elif method == "reduce" and ufunc in REDUCTIONS and options.keys() <= {"axis", "keepdims"}:
        return REDUCTIONS[ufunc](*inputs, **{"axis": 0, **options})
    elif method == "accumulate" and ufunc in ACCUMULATIONS and options.keys() <= {"axis"}:
        return ACCUMULATIONS[ufunc](*inputs, **{"axis": 0, **options})
    elif method == "outer" and not options:
        a, b = map(arraylike, inputs)
        return ufunc(a[..., *[None] * b.ndim], b[(None,) * a.ndim])
    elif method == "at" and ufunc in (np.add, np.subtract):
        return _at(ufunc, *inputs)
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    name += "".join(f" with {option}=" for option in options)
    if hasattr(np, ufunc.__name__):  # SciPy's ufuncs come here too
        name = f"np.{name}"
    return _on_values(getattr(ufunc, method), name, inputs, options)


def _at(ufunc: np.ufunc, target: Array, key: Any, values: Array) -> None:
    """`np.add.at`: an element that is picked twice gets both values."""
    places, arrays = ops.split_key(key)
    if arrays:
        values = ops.broadcast_to(values, ops.index_op(target, places, *arrays).shape)
        key, values = ..., ops.scatter_op(values, target.shape, places, *arrays)
    result = ufunc(target[key], values)
    _check_writable(target, result)
    target[key] = result


def _answer(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Callable[..., Array] | None:
    if (function := FUNCTIONS.get(ufunc)) is not None:
        return function
    if "scipy.special" in sys.modules and (function := special.functions().get(ufunc)):
        return function
    if ufunc is np.bitwise_xor and any(arraylike(x).dtype.kind == "f" for x in inputs):
        raise TypeError("^ is Python's exclusive or, not a power: write x**2 instead of x ^ 2")
    if ufunc.nout == 1 and (ufunc in STEPS or not _any_tracked(inputs)):
        return _without_rule(ufunc)
    return None


def call_function(function: Any, args: tuple[Any, ...], options: Options) -> Array:
    ours, unknown = FUNCTIONS.get(function), ""
    if ours is not None:
        options = options and _given(options)
        if "out" in options:
            out = options.pop("out")
            return _written(out, call_function(function, args, options))
        if _is_precision(options.get("dtype")) and function not in (np.zeros_like, np.ones_like):
            dtype = options.pop("dtype")
            # NumPy computes in that precision, so whole numbers must be converted before they wrap.
            args = tree_map(lambda x: ops.astype(x, dtype) if isinstance(x, Operand) else x, args)
            return call_function(function, args, options).astype(dtype)
        try:
            return ours(*args, **options)
        except NotImplementedError as option:
            unknown = f" with {option}"
        except TypeError:
            if not (unknown := _unknown_arguments(ours, args, options)):
                raise
    if function in SHAPE_ONLY and isinstance(args[0], Operand):
        like: Array = args[0]
        return function(np.broadcast_to(like.dtype.type(0), like.shape), *args[1:], **options)
    name = f"{function.__module__}.{function.__name__}".replace("numpy.", "np.")
    return _on_values(function, name + unknown, args, options)


def _written(out: Array, result: Array, where: Array = True) -> Array:
    """`out`, once `result` has been written into it."""
    _check_writable(out, result)
    out[...] = result if where is True else np.where(where, result, out)
    return out


def _check_writable(out: Array, result: Array) -> None:
    if not isinstance(out, Operand) and _any_tracked([result]):
        raise TypeError(f"{WRITE}. For a += t, you can also write a = a + t")
    if result.dtype.kind == "f" and out.dtype.kind != "f":
        raise TypeError(
            f"an array of {out.dtype} cannot hold floats: convert it with .astype(float)"
        )


def _unknown_arguments(ours: Any, args: tuple[Any, ...], options: Options) -> str:
    """Those of NumPy's arguments that our op lacks, in words. Empty if it takes them all."""
    parameters = inspect.signature(ours).parameters
    kinds = [p.kind for p in parameters.values()]
    most = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    if len(args) > most and inspect.Parameter.VAR_POSITIONAL not in kinds:
        return f" with {len(args)} positional arguments"
    if inspect.Parameter.VAR_KEYWORD in kinds:
        return ""
    return "".join(f" with {name}=" for name in options if name not in parameters)


def _is_precision(dtype: Any) -> bool:
    return dtype is not None and np.dtype(dtype).kind == "f"


def _given(options: Options) -> Options:
    """NumPy passes on `dtype=None` and `out=None`, which ask for nothing."""
    return {k: v for k, v in options.items() if v is not None or k not in ("dtype", "out")}


def _on_values(function: Any, name: str, args: tuple[Any, ...], options: Options) -> Any:
    """Let NumPy itself do the work, provided that no gradient is lost."""
    leaves, rebuild = flatten((args, options))
    if function not in QUESTIONS and _any_tracked(leaves):
        raise TypeError(
            f"{name} has no derivative rule here. Write it with the ops in tg.ops, give it a "
            "rule with tg.primitive(function, rule), or pass t.detach() if it needs no gradient"
        )
    copies = [x.numpy() if isinstance(x, Operand) else x for x in leaves]  # type: ignore[attr-defined]
    args, options = rebuild(copies)
    result = function(*args, **options)
    for x, copy in zip(leaves, copies):  # the function may have written to its arguments
        if x is not copy and copy.tobytes() != x.numpy().tobytes():
            x[...] = copy
    return result


def _any_tracked(values: Any) -> bool:
    return current_mode().recording and any(getattr(x, "requires_grad", False) for x in values)


@functools.cache
def _without_rule(ufunc: np.ufunc) -> Op:
    kind = Op if ufunc.signature else Elementwise
    return kind(ufunc.__name__, ufunc, call_form(ufunc.__name__, ufunc.nin), *[None] * ufunc.nin)
