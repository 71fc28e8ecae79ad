"""One recorded call of a function, which can then be walked backward any number of times."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import core, ops
from ..core import Array
from ..ops.arrays import arraylike, as_floats, as_numbers
from ..tensor import careful
from ..tensor.backward import differentiate
from ..tensor.mode import current_mode, switched
from ..tensor.node import Node
from ..tensor.operators import Operators, Symbol
from ..tensor.sparse import walk
from ..tensor.tensor import Tensor, untracked, wrap
from ..trees import flatten
from .arguments import StandIns

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Call:
    """`f(*args, **options)`, recorded for the derivatives by the arguments `argnums`."""

    def __init__(self, f: Function, argnums: Argnums, args: Any, options: Any) -> None:
        chosen = _positions(argnums, len(args))
        single = isinstance(argnums, int | np.integer)
        leaves, self.rebuild = flatten(
            args[chosen[0]] if single else tuple(args[i] for i in chosen)
        )
        # Fresh nodes, so that `grad(lambda y: x * y)(x)` does not mistake one x for the other.
        self.inputs = [_fresh(leaf) for leaf in leaves]
        fresh = self.rebuild(map(wrap, self.inputs))
        data = StandIns()
        options = {name: data.of(x) for name, x in options.items()}
        args = [x if i in chosen else data.of(x) for i, x in enumerate(args)]
        for position, argument in zip(chosen, [fresh] if single else fresh):
            args[position] = argument
        self.recording = current_mode().recording
        self.plans: dict[Node, tuple[list[Node], bool]] = {}
        with switched(recording=True, differentiating=True):
            self.result = f(*args, **options)
        data.write_back()

    def plan(self, output: Tensor) -> tuple[list[Node], bool]:
        """The nodes between the inputs and `output`, and whether outer Tensors feed into them."""
        root = output._current()
        if root not in self.plans:
            nodes, inside = core.ancestors(root), set(self.inputs)
            for node in reversed(nodes):
                if not inside.isdisjoint(node.parents.values()):
                    inside.add(node)
            between = [node for node in nodes if node in inside]
            nested = self.recording and root.requires_grad and len(between) < len(nodes)
            self.plans[root] = between, nested
        return self.plans[root]

    def gradients(self, output: Tensor, seed: Array, used: Array = None) -> list[Array]:
        """The gradient of each input, given `seed` as that of the `used` elements of `output`."""
        nodes, nested = self.plan(output)
        tracer = current_mode().tracer
        if not nodes:
            found = {}
        elif nested or tracer is not None:
            # There is no second try for a gradient that will be differentiated or replayed.
            link = careful.Link(wrap if nested else None)
            link.used[nodes[0]] = used
            with switched(in_rule=True, rewrite=None):
                found = walk(nodes, seed if tracer is None else tracer.constant(seed), link)
            link.report(self.inputs, found)
        else:
            found = differentiate(nodes, seed, [*set(nodes).intersection(self.inputs)], used)
        return [_finished(found.get(x), x.data, nested) for x in self.inputs]

    def hand_over(self, output: Tensor) -> Array:
        """`output` as the caller should get it: bare, unless it depends on an outer Tensor."""
        return output if self.plan(output)[1] else _own(output._now())


def single_number(result: Any) -> Tensor:
    """What a loss returned, as a Tensor of shape ()."""
    if result is None or isinstance(result, tuple | list | dict):
        raise TypeError(f"the function must return one number, not {type(result).__name__}")
    output = as_tensor(result)
    if output.size != 1:
        raise ValueError(
            f"the function must return one number, but returned shape {output.shape}: "
            "take .mean() or .sum(), or use tg.jacobian for the derivative of each element"
        )
    if output.ndim:
        with switched(recording=True):
            return output.reshape(())
    return output


def _positions(argnums: Argnums, count: int) -> list[int]:
    wanted = [argnums] if isinstance(argnums, int | np.integer) else list(argnums)
    chosen = [position % count for position in wanted if -count <= position < count]
    if len(set(chosen)) != len(wanted):
        raise TypeError(
            f"argnums={argnums} must name different positional arguments, and {count} were "
            "given: pass what you differentiate by position, not by keyword"
        )
    return chosen


def as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)


def _fresh(leaf: Any) -> Node:
    if isinstance(leaf, Tensor) and leaf.requires_grad:
        with switched(recording=True, rewrite=None):
            fresh = ops.positive(leaf)._node
    else:
        value = leaf._now() if isinstance(leaf, Tensor) else as_numbers(arraylike(leaf), copy=True)
        if getattr(value, "is_weak", False):  # a traced Python number becomes a float64 here too
            value.is_weak = False
        fresh = Node(as_floats(value), requires_grad=True)
    if isinstance(leaf, Tensor):
        fresh.name = leaf.name
    return fresh


def _own(value: Array, dtype: Any = None) -> Array:
    """A value that the caller may change freely: a new array, or a NumPy number."""
    return untracked(value) if isinstance(value, Symbol) else np.array(value, dtype)[()]


def _finished(gradient: Array, x: Array, nested: bool) -> Array:
    if gradient is None:  # the output does not depend on this input
        gradient = np.zeros(x.shape, x.dtype)
    if not isinstance(gradient, Operators):
        return untracked(_own(gradient, x.dtype)) if nested else _own(gradient, x.dtype)
    if gradient.dtype != x.dtype:
        gradient = gradient.astype(x.dtype)
    if isinstance(gradient._now(), Symbol) and isinstance(x, Symbol):
        gradient._now().gradient_of = x
    # Two inputs may share one gradient, and a write to one must not show in the other.
    return wrap(gradient._current()) if type(gradient) is Tensor else untracked(gradient)
