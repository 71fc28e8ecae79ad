"""An op is a NumPy function, a printed form, and one derivative rule for each input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import PLAIN, as_operand
from .guards import check_pairing, protect
from .mode import current_mode
from .tensor import Tensor, node

# rule(g, out, *inputs) gets the gradient `g` of the op's result `out`, and returns the gradient of
# one input. Written in plain NumPy, the same rule runs on arrays, on Tensors (which gives higher
# derivatives) and on the compiler's Symbols (which gives source code).
Rule = Callable[..., Any]


class Op:
    """One differentiable step, such as `Op("exp", np.exp, "exp({0})", lambda g, out, x: g * out)`.

    A rule of None marks an input that gets no gradient. Arguments beyond those with rules are
    settings, such as an axis. The keywords tell the rest of the library what kind of op this is.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        form: str,
        *rules: Rule | None,
        elementwise: bool = False,  # each element of the result needs only its own inputs
        along_axis: bool = False,  # mixes elements only along the axes in its first setting
        linear: bool = False,  # its rules move or rescale `g` without reading the inputs' values
        drops: bool = False,  # some elements of an input may have no part in the result
        pairwise: bool = False,  # refuses to pair a column with a flat array
        by_user: bool = False,  # made by `primitive`, so its rules may not be differentiable
    ) -> None:
        self.name = self.__name__ = name
        self.__module__ = f"{__package__}.ops"
        self.forward = forward
        self.form = form
        self.rules: tuple[Any, ...] = rules
        self.elementwise = elementwise
        self.along_axis = along_axis
        self.linear = linear
        self.drops = drops
        self.pairwise = pairwise
        self.by_user = by_user

    __call__: Callable[..., Any]  # `apply`, below

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def __reduce__(self) -> str:
        return self.name  # copied and pickled by name, as a function is


def apply(op: Op, *inputs: Any) -> Any:
    """Run an op. Bare inputs give a bare result; Tensors give a Tensor that records the step."""
    mode = current_mode()
    if mode.rewrite is not None and (safer := mode.rewrite(op, inputs)) is not None:
        return safer

    values: list[Any] = []
    parents = []
    has_tensor = has_array = False
    for x in inputs:
        if type(x) is Tensor:
            has_tensor = True
            if x._tracked and mode.recording and op.rules[len(values)] is not None:
                parents.append((len(values), x))
            x = x._value if x._lent is None else x._now()
        elif type(x) not in PLAIN and len(values) < len(op.rules):
            has_array = True
            if type(x) is not np.ndarray or x.dtype.char == "e":  # float16 is widened
                x = as_operand(x)
                if type(x) is Tensor:  # it was a list of Tensors
                    return apply(op, *inputs[: len(values)], x, *inputs[len(values) + 1 :])
        values.append(x)

    if op.pairwise and getattr(values[0], "ndim", 0) + getattr(values[1], "ndim", 0) == 3:
        check_pairing(op, *values)
    if has_tensor and has_array:
        inputs = protect(inputs, values, keep=bool(parents))

    result = op.forward(*values) if mode.tracer is None else mode.tracer(op, values)
    if not has_tensor:
        return result
    if parents or mode.rewrite is not None:  # `stable` reads the history of untracked Tensors too
        return node(result, op, inputs, values, parents)
    return node(result)


Op.__call__ = apply  # type: ignore[method-assign]
