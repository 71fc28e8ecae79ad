"""Answering NumPy when one of its functions is called on a Tensor."""

import functools
from typing import Any

import numpy as np

from . import ops
from .mode import current_mode
from .op import Op, apply
from .operators import Operators
from .trees import flatten

FUNCTIONS = {getattr(np, name): getattr(ops, name) for name in ops.__all__ if hasattr(np, name)}
FUNCTIONS |= {np.linalg.norm: ops.norm, np.amax: ops.max, np.amin: ops.min, np.around: ops.round}
FUNCTIONS |= {np.copy: ops.positive, np.fabs: ops.abs, np.reciprocal: lambda x: 1 / x}
FUNCTIONS |= {np.hypot: lambda a, b: ops.norm(ops.stack([a + 0 * b, b + 0 * a]), axis=0)}
REDUCTIONS = {np.add: ops.sum, np.maximum: ops.max, np.minimum: ops.min}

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
    return _on_values(getattr(ufunc, method), name, inputs, options)


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if function in FUNCTIONS:
        return FUNCTIONS[function](*args, **_given(options))
    if function in SHAPE_ONLY and isinstance(args[0], Operators):
        return function(np.broadcast_to(args[0].dtype.type(0), args[0].shape), *args[1:], **options)
    return _on_values(function, function.__name__, args, options)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """NumPy passes on `dtype=None` and `out=None`, which ask for nothing."""
    return {k: v for k, v in options.items() if v is not None or k not in ("dtype", "out")}


def _on_values(function: Any, name: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Let NumPy itself do the work, provided that no gradient is lost."""
    leaves, rebuild = flatten((args, options))
    if function not in QUESTIONS and _any_tracked(leaves):
        raise TypeError(
            f"np.{name} has no derivative rule here. Write it with the ops in tg.ops, give it a "
            "rule with tg.primitive(function, rule), or pass t.detach() if it needs no gradient"
        )
    args, options = rebuild([x.numpy() if isinstance(x, Operators) else x for x in leaves])
    return function(*args, **options)


def _any_tracked(values: Any) -> bool:
    return current_mode().recording and any(getattr(x, "_tracked", False) for x in values)


@functools.cache
def _without_rule(ufunc: np.ufunc) -> Op:
    return ops.logic.no_gradient(ufunc.__name__, ufunc, ufunc.nin, elementwise=not ufunc.signature)
