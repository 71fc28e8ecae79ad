"""Answering NumPy when one of its functions is called on a Tensor."""

import functools
import inspect
from typing import Any

import numpy as np

from . import ops
from .arrays import arraylike
from .mode import current_mode
from .op import Op, apply
from .operators import Operators
from .trees import flatten


def _hypot(a: Any, b: Any) -> Any:
    shape = np.broadcast_shapes(ops.shape(a), ops.shape(b))
    return ops.norm(ops.stack([ops.broadcast_to(a, shape), ops.broadcast_to(b, shape)]), axis=0)


OPS: dict[str, Any] = vars(ops)
FUNCTIONS = {getattr(np, name): OPS[name] for name in OPS["__all__"] if hasattr(np, name)}
ALIASES: dict[Any, str] = {np.linalg.norm: "norm", np.amax: "max", np.amin: "min"}
ALIASES |= {np.around: "round", np.copy: "positive", np.fabs: "abs"}
FUNCTIONS |= {function: OPS[name] for function, name in ALIASES.items()}
FUNCTIONS |= {np.hypot: _hypot, np.reciprocal: lambda x: 1 / x}
REDUCTIONS = {np.add: OPS["sum"], np.maximum: OPS["max"], np.minimum: OPS["min"]}

# No gradient is lost through these: they look only at a shape, or give steps with no slope.
SHAPE_ONLY = {np.shape, np.ndim, np.size, np.result_type, np.full_like, np.empty_like}
STEPS = {np.floor, np.ceil, np.rint, np.trunc, np.floor_divide, np.isnan, np.isinf, np.signbit}
STEPS |= {np.logical_and, np.logical_or, np.logical_not, np.logical_xor}
QUESTIONS = {np.allclose, np.isclose, np.array_equal, np.argsort, np.nonzero, np.count_nonzero}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Any) -> Any:
    options = options and _given(options)
    if method == "__call__" and not options:
        function = FUNCTIONS.get(ufunc)
        if type(function) is Op:
            return apply(function, *inputs)
        if function is not None:
            return function(*inputs)
        if ufunc is np.bitwise_xor and any(arraylike(x).dtype.kind == "f" for x in inputs):
            raise TypeError("^ is Python's exclusive or, not a power: write x**2 instead of x ^ 2")
        if ufunc.nout == 1 and (ufunc in STEPS or not _any_tracked(inputs)):
            return apply(_without_rule(ufunc), *inputs)
    elif method == "reduce" and ufunc in REDUCTIONS:
        return REDUCTIONS[ufunc](*inputs, **{"axis": 0, **options})
    elif "out" in options or method == "at":
        if _any_tracked(inputs) or any(
            isinstance(x, Operators) for x in options.get("out", inputs)
        ):
            raise TypeError(
                "a Tensor's result cannot be written into an existing array: "
                "write a = a + t instead of a += t, and leave out out="
            )
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    name += "".join(f" with {option}=" for option in options)
    if hasattr(np, ufunc.__name__):  # SciPy's ufuncs come here too
        name = f"np.{name}"
    return _on_values(getattr(ufunc, method), name, inputs, options)


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    ours, unknown = FUNCTIONS.get(function), ""
    if ours is not None:
        options = _given(options)
        try:
            return ours(*args, **options)
        except TypeError:
            if not (unknown := _unknown_arguments(ours, args, options)):
                raise
    if function in SHAPE_ONLY and isinstance(args[0], Operators):
        return function(np.broadcast_to(args[0].dtype.type(0), args[0].shape), *args[1:], **options)
    name = f"{function.__module__}.{function.__name__}".replace("numpy.", "np.")
    return _on_values(function, name + unknown, args, options)


def _unknown_arguments(ours: Any, args: tuple[Any, ...], options: dict[str, Any]) -> str:
    """Those of NumPy's arguments that our op lacks, in words. Empty if it takes them all."""
    signature = inspect.signature(ours)
    if len(args) > sum(p.kind is not p.KEYWORD_ONLY for p in signature.parameters.values()):
        return f" with {len(args)} positional arguments"
    return "".join(f" with {name}=" for name in options if name not in signature.parameters)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """NumPy passes on `dtype=None` and `out=None`, which ask for nothing."""
    return {k: v for k, v in options.items() if v is not None or k not in ("dtype", "out")}


def _on_values(function: Any, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Let NumPy itself do the work, provided that no gradient is lost."""
    leaves, rebuild = flatten((args, options))
    if function not in QUESTIONS and _any_tracked(leaves):
        raise TypeError(
            f"{name} has no derivative rule here. Write it with the ops in tg.ops, give it a "
            "rule with tg.primitive(function, rule), or pass t.detach() if it needs no gradient"
        )
    args, options = rebuild([x.numpy() if isinstance(x, Operators) else x for x in leaves])
    return function(*args, **options)


def _any_tracked(values: Any) -> bool:
    return current_mode().recording and any(getattr(x, "_tracked", False) for x in values)


@functools.cache
def _without_rule(ufunc: np.ufunc) -> Op:
    return ops.logic.no_gradient(ufunc.__name__, ufunc, ufunc.nin, elementwise=not ufunc.signature)
