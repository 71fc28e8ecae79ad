"""The pattern matcher. A rule is data: a spelling to look for, and what to put in its place.

It works on any expression whose steps have `.op` and `.inputs`.

>>> advice = Rules(rule(lambda z: tg.log(1 + tg.exp(z)), lambda z: f"softplus({z.name})"))
>>> w = tg.Tensor(1.0, requires_grad=True, name="w")
>>> advice(np.log(np.exp(w) + 1)._node), advice(np.log(np.exp(w) + 2)._node)
('softplus(w)', None)
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from .arrays import Operand
from .kinds import Op

DEEPEST = 12  # formulas are short; a limit keeps the search from following a long chain
COMMUTATIVE = {ops.add, ops.multiply, ops.maximum, ops.minimum, ops.bitwise_and, ops.bitwise_or}

_depth = ContextVar("depth", default=0)


class NoMatch(Exception):
    """Raised in a replacement, to leave the expression to the next rule."""


class Pattern(Operand):
    """An op and its inputs. With no op, a variable: it stands for whatever passes its `test`."""

    __slots__ = ("op", "inputs", "test")

    def __init__(self, op: Op | None, inputs: Sequence[Any], test: Any = None) -> None:
        self.op, self.inputs, self.test = op, inputs, test

    def _apply(self, op: Op, inputs: Sequence[Any]) -> "Pattern":
        return Pattern(op, inputs)

    # fmt: off
    def __add__(self, other: Any) -> Any: return ops.add(self, other)
    def __radd__(self, other: Any) -> Any: return ops.add(other, self)
    def __sub__(self, other: Any) -> Any: return ops.subtract(self, other)
    def __rsub__(self, other: Any) -> Any: return ops.subtract(other, self)
    def __mul__(self, other: Any) -> Any: return ops.multiply(self, other)
    def __rmul__(self, other: Any) -> Any: return ops.multiply(other, self)
    def __truediv__(self, other: Any) -> Any: return ops.divide(self, other)
    def __rtruediv__(self, other: Any) -> Any: return ops.divide(other, self)
    def __pow__(self, other: Any) -> Any: return ops.power(self, other)
    def __matmul__(self, other: Any) -> Any: return ops.matmul(self, other)
    def __neg__(self) -> Any: return ops.negative(self)
    # fmt: on


Bindings = dict[Pattern, Any]  # what each variable stands for


class Rule(NamedTuple):
    pattern: Pattern
    variables: list[Pattern]
    replacement: Callable[..., Any]


def rule(spelling: Callable[..., Any], replacement: Callable[..., Any]) -> Rule:
    """Wherever an expression is spelled as `spelling`, call `replacement` with the same arguments.

    An argument that is used twice must match the same thing twice. Its default value, if it has
    one, is a test that it must pass. The replacement may still decline, by returning None.
    """
    parameters = inspect.signature(spelling).parameters.values()
    variables = [Pattern(None, (), None if p.default is p.empty else p.default) for p in parameters]
    return Rule(spelling(*variables), variables, replacement)


class Rules:
    """Tries its rules in order. A subclass may say how else to read an expression."""

    def __init__(self, *rules: Rule) -> None:
        self.by_op: dict[Op | None, list[Rule]] = defaultdict(list)
        for each in rules:
            self.by_op[each.pattern.op].append(each)
        self._candidates: dict[tuple[Op | None, ...], list[Rule]] = {}

    def op(self, x: Any) -> Op | None:
        return getattr(x, "op", None)

    def inputs(self, x: Any) -> Sequence[Any]:
        return x.inputs

    def number(self, x: Any) -> Any:
        """The plain number that `x` is, or None."""
        is_number = isinstance(x, int | float | np.number) or (type(x) is np.ndarray and not x.ndim)
        return x if is_number else None

    def __call__(self, x: Any) -> Any:
        """The first replacement for `x`, or None."""
        op = self.op(x)
        return self.rewrite(op, self.inputs(x)) if op in self.by_op else None

    def require(self, x: Any) -> Any:
        """The replacement for a part of an expression, without which the calling rule declines."""
        depth = _depth.get()
        token = _depth.set(depth + 1)
        try:
            found = self(x) if depth < DEEPEST else None
        finally:
            _depth.reset(token)
        if found is None:
            raise NoMatch
        return found

    def rewrite(self, op: Op | None, inputs: Sequence[Any]) -> Any:
        """The same as a call, for a step that has not been taken yet."""
        if op not in self.by_op:
            return None
        for pattern, variables, replacement in self._worth_trying(op, inputs):
            for bound in self._match_step(pattern, inputs, {}):
                try:
                    found = replacement(*[bound[variable] for variable in variables])
                except NoMatch:
                    continue
                if found is not None:
                    return found
        return None

    def same(self, a: Any, b: Any, depth: int = DEEPEST) -> bool:
        """Whether two expressions are one formula, perhaps written out twice."""
        if a is b:
            return True
        if (op := self.op(a)) is None:
            is_plain = type(a) is type(b) and isinstance(a, np.ndarray | int | float | tuple)
            return is_plain and (np.array_equal(a, b) if type(a) is np.ndarray else bool(a == b))
        # A `positive` step marks what is being differentiated, and so equals nothing but itself.
        if op is not self.op(b) or op is ops.positive or not depth:
            return False
        mine, theirs = self.inputs(a), self.inputs(b)
        deeper = lambda x, y: self.same(x, y, depth - 1)
        return len(mine) == len(theirs) and all(map(deeper, mine, theirs))

    def _worth_trying(self, op: Op | None, inputs: Sequence[Any]) -> list[Rule]:
        """Most steps match nothing, and the ops of their inputs show that at once."""
        key = (op, *map(self.op, inputs))
        if key not in self._candidates:
            needs = lambda rule: {getattr(x, "op", None) for x in rule.pattern.inputs} - {None}
            found = [rule for rule in self.by_op[op] if needs(rule) <= set(key[1:])]
            if any(maker and maker.by_user for maker in key):  # these are made without limit
                return found
            self._candidates[key] = found
        return self._candidates[key]

    def _match(self, pattern: Any, x: Any, bound: Bindings) -> list[Bindings]:
        """Each way to extend `bound`, so that `pattern` is `x`."""
        if type(pattern) is not Pattern:
            value = self.number(x) if isinstance(pattern, int | float) else x
            return [bound] if not isinstance(value, Operand) and value == pattern else []
        if pattern.op is not None:
            is_its_op = self.op(x) is pattern.op
            return self._match_step(pattern, self.inputs(x), bound) if is_its_op else []
        if pattern in bound:
            return [bound] if self.same(bound[pattern], x) else []
        return [bound | {pattern: x}] if pattern.test is None or pattern.test(x) else []

    def _match_step(self, pattern: Pattern, inputs: Sequence, bound: Bindings) -> list[Bindings]:
        if len(inputs) != len(pattern.inputs):
            return []
        found = []
        for order in (inputs, inputs[::-1]) if pattern.op in COMMUTATIVE else (inputs,):
            ways = [bound]
            for part, x in zip(pattern.inputs, order):
                ways = [more for way in ways for more in self._match(part, x, way)]
            found += ways
        return found
