"""Declaring an op of your own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Array, Rule
from ..ops.arrays import as_floats, as_numbers
from ..ops.kinds import Elementwise, Op, call_form
from ..tensor.tensor import Tensor
from ..trees import tree_map


def primitive(
    forward: Callable[..., Array],
    *rules: Rule | None,
    name: str | None = None,
    form: str | None = None,
    elementwise: bool = False,
) -> Callable[..., Array]:
    """Make an op from a NumPy function and one rule for each of its inputs.

    A rule is `rule(g, out, *inputs)`: given the gradient `g` of the result `out`, it returns the
    gradient of its own input. None marks an input with no gradient. Write rules with NumPy's
    functions or other ops, and higher derivatives and compiled code follow from them. Further
    arguments and keywords are settings, passed on to `forward` and to the rules.

    `form` is how the op prints, with `{0}` for the first input. Say `elementwise=True` if each
    element of the result depends only on the same element of the inputs: an element that is
    dropped later then gets a zero gradient even where its slope is infinite.

    >>> copysign = tg.primitive(np.copysign, lambda g, out, x, s: g * np.sign(x * s), None)
    >>> tg.gradcheck(copysign, 8.0, -1.0, order=2)
    True
    """
    if not callable(forward) or not rules or not all(r is None or callable(r) for r in rules):
        raise TypeError(
            "primitive needs a function, then one rule (or None) for each of its inputs: "
            "tg.primitive(np.sin, lambda g, out, x: g * np.cos(x))"
        )
    label = name or getattr(forward, "__name__", "op").replace("<lambda>", "op")
    elementwise = elementwise or (isinstance(forward, np.ufunc) and not forward.signature)

    def declare(options: dict[str, Any]) -> Op:
        checked = [rule and _checked(rule, label, i, options) for i, rule in enumerate(rules)]
        run = (
            forward
            if isinstance(forward, np.ufunc) and not options
            else _on_copies(forward, len(rules), options)
        )
        kind = Elementwise if elementwise else Op
        return kind(label, run, form or call_form(label, len(rules)), *checked, by_user=True)

    plain = declare({})

    def kept(setting: Any) -> Any:
        """The rules run later, and must see a setting as it is now."""
        if getattr(setting, "requires_grad", False):
            raise TypeError(f"{label} has only {len(rules)} rules: give it one for each input")
        is_array = isinstance(setting, np.ndarray | Tensor) or hasattr(setting, "iloc")
        return setting.copy() if is_array else setting

    def op(*inputs: Any, **options: Any) -> Any:
        if len(inputs) < len(rules):
            raise TypeError(f"{label} has {len(rules)} rules: pass that many inputs, by position")
        settings, options = tree_map(kept, (inputs[len(rules) :], options))
        return (declare(options) if options else plain)(*inputs[: len(rules)], *settings)

    op.__name__ = label
    return op


def _as_array(x: Array) -> Array:
    """The graph keeps single numbers as numbers, but a user's code may index or write to one."""
    return np.asarray(x) if isinstance(x, np.floating) else x


def _on_copies(
    forward: Callable[..., Array], count: int, options: dict[str, Any]
) -> Callable[..., Array]:
    """A user's function may write to its inputs or reuse its output, and graphs rely on both."""

    @functools.wraps(forward)
    def run(*values: Array) -> Array:
        given = [*map(_as_array, values[:count]), *values[count:]]
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in given]
        return as_numbers(forward(*copies, **options), copy=True)

    return run


def _checked(rule: Rule, name: str, position: int, options: dict[str, Any]) -> Rule:
    """The walk sums a gradient down to its input's shape, which would hide a wrong shape."""

    def checked(g: Array, out: Array, *inputs: Array) -> Array:
        inputs = (*inputs[:position], _as_array(inputs[position]), *inputs[position + 1 :])
        # Other branches of the graph share `g`, so the rule gets its own.
        share = rule(g.copy() if isinstance(g, np.ndarray | Tensor) else g, out, *inputs, **options)
        if share is None:
            raise TypeError(f"rule {position} of {name} returned None: return the gradient")
        share, shape = as_floats(share), np.shape(inputs[position])
        lined_up = zip(shape[::-1], share.shape[::-1])
        fits = share.ndim >= len(shape) and all(want in (1, got) for want, got in lined_up)
        # Broadcasting cannot explain more axes than the result or any input has.
        if not fits or share.ndim > max(getattr(x, "ndim", 0) for x in (out, *inputs)):
            raise ValueError(
                f"rule {position} of {name} returned shape {share.shape}: "
                f"return the gradient in the shape of its input, {shape}"
            )
        return share

    return checked
