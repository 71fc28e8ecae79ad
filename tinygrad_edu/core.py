"""Reverse-mode differentiation, whole: run a calculation, remember each step, then apply the chain
rule to those steps from the last to the first. This file needs nothing but NumPy.

>>> w = Tensor(3.0, requires_grad=True)
>>> (w * w + w).backward()
>>> print(w.grad)
7.0
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or number, or anything that behaves as one
Axis: TypeAlias = int | tuple[int, ...] | None  # None means every axis
# rule(g, out, *inputs) gets the gradient `g` of an op's result `out`, and returns the gradient of
# one input. "The gradient of x" is the slope of the loss along each element of x.
Rule: TypeAlias = Callable[..., Array]

clock = itertools.count()
creation_time = operator.attrgetter("time")


class Op:
    """One kind of step: a NumPy function, and a derivative rule for each input, in order.

    Arguments beyond those with rules are settings, such as an axis.
    """

    def __init__(self, name: str, forward: Callable[..., Array], *rules: Rule) -> None:
        self.name = name
        self.forward = forward
        self.rules = rules


class Tensor:
    """An array that remembers the step that made it."""

    __slots__ = ("data", "requires_grad", "grad", "op", "values", "parents", "time")

    def __init__(self, data: Array, requires_grad: bool = False) -> None:
        self.data = data if hasattr(data, "shape") else np.array(data, float)
        self.requires_grad = requires_grad
        self.grad: Array = None
        self.op: Op | None = None
        self.values: Sequence[Array] = ()  # what the op was given
        self.parents: dict[int, Self] = {}  # the inputs that need a gradient, by position
        self.time = next(clock)  # an input is older than its result, so this sorts any graph

    @classmethod
    def apply(cls, op: Op, inputs: Sequence[Self | Array]) -> Self:
        """Take the bare values out of the inputs, and note which of them need a gradient."""
        values: list[Array] = []
        parents = {}
        for x in inputs:
            if isinstance(x, cls):
                if x.requires_grad:
                    parents[len(values)] = x
                x = x.data
            values.append(x)
        return cls.record(op, values, parents)

    @classmethod
    def record(cls, op: Op, values: Sequence[Array], parents: dict[int, Self]) -> Self:
        """The forward pass: run `op`, and have its result remember the step."""
        result = cls(op.forward(*values))
        if parents:
            result.requires_grad = True
            result.op, result.values, result.parents = op, values, parents
        return result

    def backward(self) -> None:
        """The backward pass: put the derivative of this number in each `.grad` behind it."""
        for node, gradient in walk(ancestors(self), np.ones(self.data.shape), chain_rule).items():
            node.grad = gradient

    # Python's operators only choose an op. `X @ w` arrives at `w.__rmatmul__(X)`, with the r for
    # "reflected", because the next line tells NumPy's arrays to leave Tensors to us.
    __array_ufunc__ = None

    # fmt: off
    def __add__(self, other: Array) -> Self: return self.apply(add, (self, other))
    def __sub__(self, other: Array) -> Self: return self.apply(subtract, (self, other))
    def __mul__(self, other: Array) -> Self: return self.apply(multiply, (self, other))
    def __truediv__(self, other: Array) -> Self: return self.apply(divide, (self, other))
    def __pow__(self, other: Array) -> Self: return self.apply(power, (self, other))
    def __matmul__(self, other: Array) -> Self: return self.apply(matmul, (self, other))
    def __radd__(self, other: Array) -> Self: return self.apply(add, (other, self))
    def __rsub__(self, other: Array) -> Self: return self.apply(subtract, (other, self))
    def __rmul__(self, other: Array) -> Self: return self.apply(multiply, (other, self))
    def __rtruediv__(self, other: Array) -> Self: return self.apply(divide, (other, self))
    def __rmatmul__(self, other: Array) -> Self: return self.apply(matmul, (other, self))
    def __neg__(self) -> Self: return self.apply(negative, (self,))
    def exp(self) -> Self: return self.apply(exp, (self,))
    def log(self) -> Self: return self.apply(log, (self,))
    # fmt: on

    def sum(self, axis: Axis = None, keepdims: bool = False) -> Self:
        return self.apply(total, (self, axis, keepdims))

    def mean(self) -> Self:
        """Anything made of ops needs no rule of its own."""
        return self.sum() / self.data.size


def ancestors(root: Tensor) -> list[Any]:
    """`root` and every Tensor behind it, each before the ones that it was made from."""
    found, seen = [root], {root}
    for node in found:  # the list grows as we go; recursion would overflow on a deep graph
        for parent in node.parents.values():
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    found.sort(key=creation_time, reverse=True)
    return found


def chain_rule(node: Any, position: int, g: Array) -> Array:
    """One link of the chain: turn the gradient of `node` into its share for one input."""
    return node.op.rules[position](g, node.data, *node.values)


def walk(nodes: list[Any], seed: Array, link: Callable[..., Array]) -> dict[Any, Array]:
    """The gradient of each of `nodes`, given `seed` as the gradient of the first."""
    gradients = dict.fromkeys(nodes)
    gradients[nodes[0]] = seed
    for node in nodes:  # all its users came earlier in the list, so its gradient is complete
        for position, parent in node.parents.items():
            if parent in gradients:
                share = link(node, position, gradients[node])
                if share.shape != parent.data.shape:
                    share = unbroadcast(share, parent.data.shape)
                # A Tensor that was used several times gets the sum of its shares.
                so_far = gradients[parent]
                gradients[parent] = share if so_far is None else so_far + share
    return gradients


def unbroadcast(share: Array, shape: tuple[int, ...]) -> Array:
    """Broadcasting used each element many times, so its gradient is the sum over those copies."""
    if not shape:
        return np.add.reduce(share, None)
    added = share.ndim - len(shape)
    if added:
        share = np.add.reduce(share, tuple(range(added)))
    if share.shape != shape:
        stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
        share = np.add.reduce(share, stretched, keepdims=True)
    return share


# The ops. In most rules, the share is `g` times the slope that a table of derivatives gives.

# fmt: off
add = Op("add", operator.add,
         lambda g, out, a, b: g,
         lambda g, out, a, b: g)
subtract = Op("subtract", operator.sub,
              lambda g, out, a, b: g,
              lambda g, out, a, b: -g)
multiply = Op("multiply", operator.mul,
              lambda g, out, a, b: g * b,
              lambda g, out, a, b: g * a)
divide = Op("divide", operator.truediv,
            lambda g, out, a, b: g / b,
            lambda g, out, a, b: -g * (out / b))  # a / b**2 would overflow sooner
power = Op("power", np.power,
           lambda g, out, x, p: g * p * x ** (p - 1),
           lambda g, out, x, p: g * out * np.log(x))
# fmt: on
negative = Op("negative", operator.neg, lambda g, out, x: -g)
exp = Op("exp", np.exp, lambda g, out, x: g * out)
log = Op("log", np.log, lambda g, out, x: g / x)


def _sum_rule(g: Array, out: Array, x: Array, axis: Axis, keepdims: bool) -> Array:
    """Each term of a sum has slope 1, so each gets a copy of `g`."""
    if axis is not None and not keepdims:
        g = np.expand_dims(g, axis)
    return np.broadcast_to(g, x.shape)


total = Op("sum", lambda x, axis, keepdims: np.add.reduce(x, axis, keepdims=keepdims), _sum_rule)


def _left_rule(g: Array, out: Array, a: Array, b: Array) -> Array:
    """For matrices, `g @ b.T`. A vector has no transpose, so it needs a spelling of its own."""
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else (b @ g[..., None])[..., 0]
    return g @ b.mT


def _right_rule(g: Array, out: Array, a: Array, b: Array) -> Array:
    """For matrices, `a.T @ g`, which NumPy computes sooner as `(g.T @ a).T`."""
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim == 1:
        return g @ a if a.ndim == 2 else g[..., None] * a
    return (g.mT @ a).mT


matmul = Op("matmul", operator.matmul, _left_rule, _right_rule)
