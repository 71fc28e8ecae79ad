"""School algebra on a recorded graph: collect like terms, cancel factors, put numbers first.

The compiler's rewrites must round as the original does. These need only mean the same, so they go
further. Every value is kept as a Product, and a sum is one of its factors.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..compiler import rewrites
from ..compiler.graph import Graph, Node
from ..ops.indexing import index_op, place_op, scatter_op
from ..ops.kinds import Op
from ..ops.log_domain import log_softmax_op, softmax_op
from ..ops.reductions import count, mean_op, mean_square, sum_op
from ..ops.selection import where_op
from ..ops.shapes import astype_op, broadcast_op, join_op, reshape_op, transpose_op
from .names import SMALL
from .notation import Term, array_op

# The compiler's algebra, less the rewrites that multiply numbers out: 1/3 would become 0.333...
ROUNDING = (rewrites.fold_constants, rewrites.merge_scales, rewrites.gather_scales)
EXACT = [rewrite for rewrite in rewrites.ALGEBRA if rewrite not in ROUNDING]

ARITHMETIC = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.square, ops.power)
VIEWS = (reshape_op, transpose_op, index_op)
LONGEST = 12  # a longer sum or product is closed, so that each step takes a bounded time

# The n that the rule of a mean divides by. It stays a symbol until a sum over n terms meets it.
count_op = Op("count", float, "{0}")
one_hot_op = Op("one_hot", lambda labels, width: np.eye(width)[labels], "one_hot({0})", None)


class Product(NamedTuple):
    """`scale` times each Term to its power. Whole numbers stay Fractions, and decimals floats."""

    scale: Any
    powers: dict[Term, int]


ZERO, ONE, MINUS = (Product(Fraction(n), {}) for n in (0, 1, -1))


def alone(term: Term) -> Product:
    return Product(Fraction(1), {term: 1})


def lone_term(p: Product) -> Any:
    """The only factor of `p`, whatever its scale; None if it has more."""
    return next(iter(p.powers)) if list(p.powers.values()) == [1] else None


def times(a: Product, b: Product, power: int = 1) -> Product:
    """`a * b**power`."""
    powers = a.powers | {t: a.powers.get(t, 0) + n * power for t, n in b.powers.items()}
    scale = a.scale * b.scale**power
    return Product(scale, {t: n for t, n in powers.items() if n}) if scale else ZERO


def collect(parts: Iterable[Product]) -> list[Product]:
    """`x + y + 2*x` is `3*x + y`."""
    found: dict[Any, Product] = {}
    for part in parts:
        earlier = found.get(key := frozenset(part.powers.items()), Product(0, part.powers))
        found[key] = Product(earlier.scale + part.scale, earlier.powers)
    return [part for part in found.values() if part.scale]


def in_usual_order(parts: list[Product]) -> list[Product]:
    """A polynomial starts with its highest power, and `-a + b` is `b - a`."""
    factors = {term for part in parts for term in part.powers}
    if len(factors) == 1:
        parts = sorted(parts, key=lambda part: -sum(part.powers.values()))
    return parts[::-1] if len(parts) == 2 and parts[0].scale < 0 < parts[1].scale else parts


class Algebra:
    """Turns a Graph into Terms. `leaves` has one for each input and each constant array."""

    def __init__(self, graph: Graph) -> None:
        self.made: dict[Any, Term] = {}
        self.addends: dict[Term, list[Product]] = {}  # of each sum
        self.rows: dict[Term, list[Product]] = {}  # of each short array that is written out
        self.branch: dict[Term, tuple[Any, int, Product]] = {}  # of each `where` with a zero
        self.leaves: dict[Node, Term] = {}
        self.values: dict[Node, Product] = {}
        for x in [*graph.inputs, *graph.nodes]:
            self.values[x] = self.tame(self.simplify(x))

    def result(self, x: Node) -> Any:
        """`x` as a Term or a number. A gradient that is the same everywhere is written once."""
        term = self.write(self.values[x])
        is_number = not getattr(term, "shape", ())
        return term if is_number and x.backward else self.write(self.values[x], x.shape)

    def simplify(self, x: Node) -> Product:
        op = x.op
        if op is None:
            if x.value is not None and not x.ndim and x.dtype.kind != "b":
                return self.value(x.value.item())
            return alone(self.leaves.setdefault(x, Term(None, (), x.shape)))
        if op is count_op:
            return alone(self.make(op, *x.inputs))
        if op in (broadcast_op, ops.positive):  # `write` broadcasts again where the shape matters
            return self.value(x.inputs[0])
        if op is astype_op:
            return self.as_number(x.inputs[0])
        if op is ops.keep:
            return self.into_branch(self.value(x.inputs[1]))
        numbers = [given for given in x.inputs if isinstance(given, int | float)]
        if op in ARITHMETIC and x.dtype.kind != "b" and all(map(_is_moderate, numbers)):
            found = self.arithmetic(op, *map(self.as_number, x.inputs), is_gradient=x.backward)
        else:
            found = self.identity(x)
        return found or self.call(x)

    def value(self, x: Any) -> Product:
        if type(x) is Node:
            return self.values[x]
        return self.tame(Product(x, {}))

    def as_number(self, x: Any) -> Product:
        """Without their dtype, True + True would be True."""
        if type(x) is not Node or x.dtype.kind != "b":
            return self.value(x)
        return alone(self.make(where_op, self.write(self.values[x]), 1, 0))

    def tame(self, p: Product) -> Product:
        """Close a product that has grown long or extreme, so that no later step can overflow."""
        scale = p.scale
        is_moderate = _is_moderate(scale)
        if is_moderate and (exact := Fraction(scale)).denominator == 1 and abs(exact) < 1e9:
            scale = exact
        elif not isinstance(scale, Fraction) or max(abs(scale.numerator), scale.denominator) > 1e9:
            scale = float(scale)
        p = Product(scale, p.powers)
        if is_moderate and sum(map(abs, p.powers.values())) <= 100 and len(p.powers) <= LONGEST:
            return p
        closed = self.write(p)
        return alone(closed if isinstance(closed, Term) else self.make(ops.positive, closed))

    def arithmetic(self, op: Op, a: Product, b: Product = ZERO, *, is_gradient: bool) -> Any:
        if op is ops.negative:
            return times(MINUS, a)
        if op is ops.subtract:
            return self.plus(a, times(MINUS, b), is_gradient)
        if op is ops.add:
            # The walk meets the last branch first, but a person starts from the left.
            return self.plus(*((b, a) if is_gradient else (a, b)), is_gradient)
        if op is ops.multiply:
            scale, powers = times(a, b)
            is_call = lambda t: is_gradient and t.op is not None and t not in self.addends
            return Product(scale, {t: powers[t] for t in sorted(powers, key=is_call)})  # x*cos(x)
        if op is ops.divide:
            return times(a, b, -1) if b.scale else None
        power = 2 if op is ops.square else b.scale
        if b.powers or power % 1 or abs(power) > 100 or not a.scale:
            return None
        if abs(power) < 10 and (not a.powers or (a.scale == 1 and len(a.powers) == 1)):
            return times(ONE, a, int(power))
        base = self.write(a)
        return times(ONE, alone(base), int(power)) if isinstance(base, Term) else None

    def plus(self, a: Product, b: Product, is_gradient: bool) -> Product:
        rows_a, rows_b = (p.scale == 1 and self.rows.get(lone_term(p)) for p in (a, b))
        if rows_a and rows_b and lone_term(a).shape == lone_term(b).shape:
            sums = [self.tame(self.plus(*pair, is_gradient)) for pair in zip(rows_a, rows_b)]
            return self.array(sums, lone_term(a).shape)

        # The branches of a gradient share what came in: g*a + g*b is g*(a + b).
        shared = {
            t: n for t, n in a.powers.items() if is_gradient and t.op and b.powers.get(t) == n
        }
        common = Product(abs(a.scale), shared) if shared and abs(a.scale) == abs(b.scale) else None
        common = common or Product(Fraction(1), shared)
        pair = [times(p, common, -1) for p in (a, b)]

        opened = [part for p in pair for part in self.opened(p)]
        parts = collect(opened)
        if len(parts) == len(opened):  # nothing merged, so 2*(a + b) keeps its brackets
            parts = collect(q for p in pair for q in (self.opened(p) if p.scale == 1 else [p]))
        if len(parts) < 2:
            return times(common, parts[0] if parts else ZERO)

        first, *rest = in_usual_order(parts) if is_gradient else parts
        total = self.write(first)
        for part in rest:
            op = ops.subtract if part.scale < 0 else ops.add
            total = self.make(op, total, self.write(Product(abs(part.scale), part.powers)))
        if len(parts) <= LONGEST:
            self.addends[total] = [self.tame(part) for part in parts]
        return times(common, alone(total))

    def opened(self, p: Product) -> list[Product]:
        """`2*(a + b)` as `2*a` and `2*b`."""
        parts = self.addends.get(lone_term(p))
        return [times(Product(p.scale, {}), part) for part in parts] if parts else [p]

    def identity(self, x: Node) -> Any:
        """What a textbook writes in place of some ops, or None."""
        op, first = x.op, x.inputs[0]
        if type(first) is not Node:
            return None
        a = self.values[first]
        if op is mean_square:
            squares = self.make(ops.power, self.write(a, first.shape), 2)
            return alone(self.make(mean_op, squares, None, False, shape=()))
        if op is ops.exp and first.op is log_softmax_op and x.backward:
            return alone(self.make(softmax_op, *lone_term(a).inputs, shape=x.shape))
        if op in VIEWS and not any(t.shape for t in a.powers):  # the same in every element
            return a
        if op is place_op:
            labels = self.write(self.values[x.inputs[1]], first.shape)
            outside, inside = self.split(a, lambda t: not t.shape)
            if inside.powers:
                column = self.write(inside, first.shape)
                inside = alone(self.make(reshape_op, column, (len(x), 1), shape=(len(x), 1)))
            marks = self.make(one_hot_op, labels, x.shape[1], shape=x.shape)
            return times(times(outside, inside), alone(marks))
        if op is where_op and x.backward:
            for side in (1, 2):
                if rewrites.number(x.inputs[3 - side]) == 0:
                    return self.choice(self.operand(x, first), side, self.value(x.inputs[side]))

        # A function of p[0] and p[1] has a gradient with two entries, each with its own formula.
        if op is scatter_op and x.ndim == 1 and x.size <= SMALL and _is_entry(x.inputs[2]):
            entry = x.inputs[2][0] % x.size
            return self.array([a if i == entry else ZERO for i in range(x.size)], x.shape)
        if op is index_op and _is_entry(x.inputs[1]):
            if first.value is not None and x.backward and not x.ndim:
                return self.value(first.value[x.inputs[1]].item())
            if self.rows_of(first):
                return self.rows_of(first)[x.inputs[1][0]]
        if op is join_op and x.inputs[2] == 0 and len(x) <= SMALL:
            top, bottom = map(self.rows_of, x.inputs[:2])
            return self.array(top + bottom, x.shape) if top and bottom else None
        return None

    def rows_of(self, x: Node) -> list[Product]:
        """The rows of `x`, if it was put together from them."""
        p = self.values[x]
        if x.op is reshape_op and x.shape == (1, *x.inputs[0].shape):
            return [self.values[x.inputs[0]]]
        if not p.powers and len(x) <= SMALL:
            return [p] * len(x)
        is_array = p.scale == 1 and lone_term(p) in self.rows and lone_term(p).shape == x.shape
        return self.rows[lone_term(p)] if is_array else []

    def array(self, rows: list[Product], shape: tuple[int, ...]) -> Product:
        term = self.make(array_op, [self.write(row, shape[1:]) for row in rows], shape=shape)
        self.rows[term] = rows
        return alone(term)

    def choice(self, condition: Any, side: int, p: Product) -> Product:
        """`where(condition, p, 0)`, or its mirror. A 1/n stays outside, for a sum to find."""
        outside, inside = self.split(p, lambda t: t.op is count_op)
        outside, inside = (outside, inside) if outside.powers else (ONE, p)
        branches = (self.write(inside), 0) if side == 1 else (0, self.write(inside))
        term = self.make(where_op, condition, *branches)
        self.branch[term] = condition, side, inside
        return times(outside, alone(term))

    def into_branch(self, p: Product) -> Product:
        """`where(c, 1, 0)/sqrt(x)` is `where(c, 1/sqrt(x), 0)`, which is right for x < 0 too."""
        for term, power in p.powers.items():
            if power == 1 and term in self.branch:
                condition, side, inside = self.branch[term]
                rest = times(p, alone(term), -1)
                return self.choice(condition, side, self.tame(times(inside, rest)))
        return p

    def split(self, p: Product, moves: Any) -> tuple[Product, Product]:
        """The scale of `p` with the factors that `moves` picks, and the rest."""
        picked = {t: n for t, n in p.powers.items() if moves(t)}
        rest = {t: n for t, n in p.powers.items() if t not in picked}
        return Product(p.scale, picked), Product(Fraction(1), rest)

    def operand(self, x: Node, given: Any) -> Any:
        if type(given) is not Node:
            return given
        return self.write(self.values[given], () if x.op.elementwise else given.shape)

    def call(self, x: Node) -> Product:
        """Any other op. In a gradient, single numbers move out of sums and matrix products."""
        op, inputs, outside = x.op, [self.operand(x, given) for given in x.inputs], ONE
        if x.backward and x.dtype.kind == "f" and op in (sum_op, ops.matmul, *VIEWS):
            for position, given in enumerate(x.inputs[: len(op.rules)]):
                numbers, inside = self.split(self.as_number(given), lambda t: not t.shape)
                inputs[position], outside = self.write(inside, given.shape), times(outside, numbers)
            if op is sum_op:
                n = self.make(count_op, count(x.inputs[0], x.inputs[1]))
                if outside.powers.get(n, 0) < 0:
                    op, outside = mean_op, times(outside, alone(n))
            elif op is ops.matmul and [len(a.shape) for a in inputs] == [1, 2]:
                inputs = [self.flipped(inputs[1]), inputs[0]]  # r @ X is X.T @ r
            elif op is transpose_op and inputs[1] == (1, 0) and inputs[0].op is ops.matmul:
                op, inputs = ops.matmul, [self.flipped(a) for a in inputs[0].inputs[::-1]]
        return times(outside, alone(self.make(op, *inputs, shape=x.shape)))

    def flipped(self, a: Term) -> Term:
        if a.op is transpose_op and a.inputs[1] == (1, 0):
            return a.inputs[0]
        return self.make(transpose_op, a, tuple(range(len(a.shape)))[::-1], shape=a.shape[::-1])

    def write(self, p: Product, shape: tuple[int, ...] = ()) -> Any:
        """`p` as a Term or a number, broadcast to `shape` if one is given."""
        scale = p.scale
        above: list[Term] = []
        below: list[Term] = []
        for term, power in p.powers.items():
            if term.op is count_op:
                scale *= Fraction(term.inputs[0]) ** power
            else:
                raised = term if abs(power) == 1 else self.make(ops.power, term, abs(power))
                (above if power > 0 else below).append(raised)
        size = abs(scale)
        top, bottom = size.as_integer_ratio() if isinstance(size, Fraction) else (size, 1)
        term = self.chain(top, above)
        if below or bottom != 1:
            term = self.make(ops.divide, term, self.chain(bottom, below))
        if scale < 0:
            term = self.make(ops.negative, term) if isinstance(term, Term) else -term
        is_short = shape and getattr(term, "shape", ()) != shape
        return self.make(broadcast_op, term, shape, shape=shape) if is_short else term

    def chain(self, number: float, factors: Sequence[Any]) -> Any:
        factors = factors if factors and number == 1 else [number, *factors]
        return reduce(partial(self.make, ops.multiply), factors)

    def make(self, op: Op, *inputs: Any, shape: tuple[int, ...] = ()) -> Term:
        """The one Term with this op and these inputs, so that equal factors can be recognised."""
        if op.elementwise:
            shape = np.broadcast_shapes(*[x.shape for x in inputs if isinstance(x, Term)])
        return self.made.setdefault((op, _key(inputs)), Term(op, inputs, shape))


def _key(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return tuple(map(_key, x))
    return repr(x) if isinstance(x, int | float | slice) else id(x)


def _is_moderate(number: Any) -> bool:
    return not number or 1e-30 < abs(number) < 1e30


def _is_entry(key: tuple[Any, ...]) -> bool:
    return len(key) == 1 and type(key[0]) is int
