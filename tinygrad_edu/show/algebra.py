"""School algebra on Nodes: collect like terms, cancel factors, put numbers first.

The compiler's rewrites must round as the original does. These need only mean the same, so they go
further. Each reads its Node as a Product, or a sum of them, and writes that out in the usual way.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..compiler.graph import Node, NodeRules, made_by, number, recorder, step_key
from ..compiler.rewrites import LINEAR, is_float, is_mask, without_factors
from ..ops.kinds import Op

LONGEST = 12  # a longer sum or product is closed, so that each step takes a bounded time

# These ops are only ever printed.
closed_op = Op("closed", np.asarray, "{0}", None)  # the algebra does not look inside
pi_op = Op("pi", float, "pi", None)
# The n that the rule of a mean divides by. It stays a symbol, for a sum over n terms to find.
count_op = Op("count", float, "{0}", None)

# The inputs in which each op is linear, so that two of them can be added up inside it.
ADDS_IN = {ops.matmul: [{0}, {1}], ops.where_op: [{1, 2}]}
ADDS_IN |= dict.fromkeys([ops.sum_op, ops.mean_op, ops.reshape_op], [{0}])
# A sum is n times a mean. Whichever of the two absorbs an n beside it is written.
OTHER_TOTAL = {ops.sum_op: (ops.mean_op, 1), ops.mean_op: (ops.sum_op, -1)}


class Product(NamedTuple):
    """`scale` times each Node to its power. Whole numbers stay Fractions, and decimals floats."""

    scale: Any
    powers: dict[Node, int]

    def times(self, other: "Product", power: int = 1) -> "Product":
        """`self * other**power`."""
        changed = {x: self.powers.get(x, 0) + n * power for x, n in other.powers.items()}
        scale = self.scale * other.scale**power
        return Product(scale, {x: n for x, n in (self.powers | changed).items() if n and scale})

    def split(self, moves: Callable[[Node], bool]) -> tuple["Product", "Product"]:
        """The scale with the factors that `moves` picks, and the rest."""
        picked = {x: n for x, n in self.powers.items() if moves(x)}
        rest = {x: n for x, n in self.powers.items() if x not in picked}
        return Product(self.scale, picked), Product(Fraction(1), rest)

    @property
    def only(self) -> Node | None:
        """The one factor beside the scale, if there is just one."""
        return next(iter(self.powers)) if list(self.powers.values()) == [1] else None


ZERO, ONE, MINUS = (Product(Fraction(n), {}) for n in (0, 1, -1))


def alone(x: Node) -> Product:
    return Product(Fraction(1), {x: 1})


# Reading.


def product(x: Any) -> Product:
    """A Node or a number, taken apart into its factors."""
    if (value := number(x)) is not None:
        return _recognised(value)
    if x.op in (ops.broadcast_op, ops.astype_op):  # the Recorder puts back a shape or a dtype
        return product(x.inputs[0])
    if x.op is ops.negative:
        return MINUS.times(product(x.inputs[0]))
    if x.op is ops.multiply and not is_mask(x):
        return product(x.inputs[0]).times(product(x.inputs[1]))
    if x.op is ops.divide:
        top, bottom = map(product, x.inputs)
        return top.times(bottom if bottom.scale else _opaque(0), -1)
    power = 2 if x.op is ops.square else number(x.inputs[1]) if x.op is ops.power else None
    if power is None or not abs(power) <= 100 or power % 1 or number(x.inputs[0]) == 0:
        return alone(x)
    base = product(x.inputs[0])
    if abs(power) < 10 and (not base.powers or (base.scale == 1 and len(base.powers) == 1)):
        return ONE.times(base, int(power))
    return ONE.times(alone(x.inputs[0]), int(power))  # (2*x)**2 keeps its brackets


def terms(x: Any) -> list[Product]:
    """A Node or a number, taken apart into what it adds up."""
    if not _is_sum(x):
        return [product(x)]
    sign = ONE if x.op is ops.add else MINUS
    return [*terms(x.inputs[0]), sign.times(product(x.inputs[1]))]


def _is_sum(x: Any) -> bool:
    return made_by(x, ops.add, ops.subtract) and not is_mask(x)


def _opaque(value: float) -> Product:
    return alone(Node(closed_op, (value,), (), np.dtype(float)))


def _recognised(value: float) -> Product:
    """Python has multiplied out 1/3 and sqrt(2*pi) before we see them. Their digits tell."""
    if value and not 1e-30 < abs(value) < 1e30:
        return _opaque(value)  # so that no later step can overflow
    if value % 1 == 0 and abs(value) < 1e9:
        return Product(Fraction(value), {})
    if math.isclose(float(f"{value:.10g}"), value, rel_tol=1e-15):
        return Product(value, {})
    if ratio := _ratio(value, 100_000):
        return Product(ratio, {})
    pi = written(pi_op, math.pi)
    turn = written(ops.multiply, 2, pi)
    named = {pi: math.pi}
    for x, size in ((turn, math.tau), (pi, math.pi), (2, 2), (10, 10)):
        named |= {written(op, x): float(op.forward(size)) for op in (ops.sqrt, ops.log)}
    for x, size in named.items():
        for power in (1, -1, 2, -2):
            if ratio := _ratio(value / size**power, 24):
                return Product(ratio, {x: power})
    return Product(value, {})


def _ratio(value: float, most: int) -> Fraction | None:
    near = Fraction(value).limit_denominator(most)
    return (
        near if abs(near.numerator) <= most and math.isclose(near, value, rel_tol=1e-15) else None
    )


# Writing.


def written(op: Op, *inputs: Any, shape: tuple[int, ...] = ()) -> Node:
    """The one Node with this op and these inputs, just as it is: no rewrite is tried on it."""
    if op.elementwise:
        shape = np.broadcast_shapes(*[x.shape for x in inputs if type(x) is Node])
        if all(map(is_mask, inputs)):  # or True + True would be True
            inputs = (inputs[0].astype(float), *inputs[1:])
    stays_whole = op in (ops.add, ops.subtract, ops.multiply, ops.negative, ops.power)
    is_whole = stays_whole and not any(type(x) is float or is_float(x) for x in inputs)
    made = Node(op, inputs, shape, np.dtype(int if is_whole else float))
    return recorder().known.setdefault(("written", step_key(op, inputs)), made)


def write(p: Product) -> Any:
    """`p` as a Node or a number."""
    for x, power in p.powers.items():
        if x.op in OTHER_TOTAL and abs(power) == 1:
            other, step = OTHER_TOTAL[x.op]
            if p.powers.get(n := count_of(x), 0) * power * step < 0:
                total = written(other, *x.inputs, shape=x.shape)
                return write(p.times(Product(Fraction(1), {x: -1, n: step, total: 1}), power))
    size = abs(p.scale)
    is_exact = isinstance(size, Fraction) and max(size.as_integer_ratio()) < 1e9
    top, bottom = size.as_integer_ratio() if is_exact else (float(size), 1)
    raised = lambda x, power: x if power == 1 or is_mask(x) else written(ops.power, x, power)
    above = [raised(x, n) for x, n in p.powers.items() if n > 0]
    below = [raised(x, -n) for x, n in p.powers.items() if n < 0]
    result = _chain(top, above)
    if below or bottom != 1:
        result = written(ops.divide, result, _chain(bottom, below))
    if len(p.powers) > LONGEST:
        result = written(closed_op, result, shape=result.shape)
    if p.scale < 0:
        return written(ops.negative, result) if type(result) is Node else -result
    return result


def _chain(scale: float, factors: list[Node]) -> Any:
    parts = factors if factors and scale == 1 else [scale, *factors]
    return reduce(partial(written, ops.multiply), parts)


def write_sum(parts: list[Product]) -> Any:
    total = write(parts[0] if parts else ZERO)
    for part in parts[1:]:
        op = ops.subtract if part.scale < 0 else ops.add
        total = written(op, total, write(Product(abs(part.scale), part.powers)))
    return total if len(parts) <= LONGEST else written(closed_op, total, shape=total.shape)


def count_of(x: Node) -> Node:
    """The number of terms that a sum, a mean or a matrix product adds up, as a symbol."""
    first = x.inputs[0]
    n = first.shape[-1] if x.op is ops.matmul else ops.count(first, x.inputs[1])
    return written(count_op, n)


# The rewrites.


def tidy_product(x: Node) -> Any:
    """`x * 3 * x / 6` is `x**2/2`."""
    is_product = x.op in (ops.multiply, ops.divide, ops.negative, ops.square, ops.power)
    return write(_in_usual_order(product(x), x.backward)) if is_product else None


def _in_usual_order(p: Product, is_gradient: bool) -> Product:
    """A gradient's factors arrive backwards. Write `x*cos(x)`, `s*(1 - s)` and `(h - y)*x`."""
    has_sum = any(map(_is_sum, p.powers))
    rank = lambda x: 1 + _is_sum(x) if x.parents else 3 if x.ndim and has_sum else 0
    return (
        Product(p.scale, {x: p.powers[x] for x in sorted(p.powers, key=rank)}) if is_gradient else p
    )


def tidy_sum(x: Node) -> Any:
    """`x + y + 2*x` is `3*x + y`."""
    if not _is_sum(x):
        return None
    a, b = map(product, x.inputs)
    common = ONE
    if x.op is ops.subtract:
        b = MINUS.times(b)
    elif x.backward:
        a, b = b, a  # the walk meets the last branch first, but a person starts from the left
    if x.backward:  # the branches share what came in: g*a + g*b is g*(a + b)
        shared = {t: n for t, n in a.powers.items() if (t.op or t.ndim) and b.powers.get(t) == n}
        has_scale = shared and abs(a.scale) == abs(b.scale)
        common = Product(abs(a.scale) if has_scale else Fraction(1), shared)
        a, b = a.times(common, -1), b.times(common, -1)

    opened = lambda p: terms(p.only) if p.scale == 1 and p.only is not None else [p]
    parts = _collected([*opened(a), *opened(b)])
    parts = min(parts, _collected(multiplied_out(parts)), key=_length)
    if x.backward:
        parts = _in_sum_order(_joined(parts))
    if x.backward and len(parts) > 1:  # a/n - b/n is (a - b)/n, and -a - b is -(a + b)
        size = abs(parts[0].scale)
        is_shared = size < 1 and all(abs(part.scale) == size for part in parts)
        outside = Product(size, {}) if is_shared else ONE
        outside = MINUS.times(outside) if all(part.scale < 0 for part in parts) else outside
        common, parts = common.times(outside), [part.times(outside, -1) for part in parts]
    total = alone(write_sum(parts)) if len(parts) > 1 else parts[0] if parts else ZERO
    return write(_in_usual_order(common.times(total), x.backward))


def _collected(parts: Iterable[Product]) -> list[Product]:
    found: dict[Any, Product] = {}
    for part in parts:
        # Nodes are named by their times, since == on a Node is an op.
        key = frozenset((x.time, n) for x, n in part.powers.items())
        earlier = found.get(key, Product(0, part.powers))
        found[key] = Product(earlier.scale + part.scale, earlier.powers)
    return [part for part in found.values() if part.scale]


def multiplied_out(parts: list[Product]) -> list[Product]:
    """`y*(1 - s)` is `y - y*s`. This stops early if the terms grow many."""
    done: list[Product] = []
    waiting = parts[::-1]
    while waiting and len(done) + len(waiting) < 2 * LONGEST:
        part = waiting.pop()
        bracket = next((x for x, n in part.powers.items() if n == 1 and _is_sum(x)), None)
        if bracket is None:
            done.append(part)
        else:
            rest = part.times(alone(bracket), -1)
            waiting += [rest.times(term) for term in terms(bracket)[::-1]]
    return done + waiting[::-1]


def _length(parts: list[Product]) -> int:
    return sum(max(1, sum(len(terms(x)) for x in part.powers)) for part in parts)


def _in_sum_order(parts: list[Product]) -> list[Product]:
    """A polynomial starts with its highest power, and `-a + b` is `b - a`."""
    if len({x for part in parts for x in part.powers}) == 1:
        parts = sorted(parts, key=lambda part: -sum(part.powers.values()))
    return parts[::-1] if len(parts) == 2 and parts[0].scale < 0 < parts[1].scale else parts


def _joined(parts: list[Product]) -> list[Product]:
    """`X @ a - X @ b` is `X @ (a - b)`, and so for any op that is linear."""
    for i, a in enumerate(parts):
        for j, b in enumerate(parts[:i]):
            if (both := _join(b, a)) is not None:
                return _collected([*parts[:j], both, *parts[j + 1 : i], *parts[i + 1 :]])
    return parts


def _join(a: Product, b: Product) -> Product | None:
    shared, rest = a.split(lambda x: b.powers.get(x) == a.powers[x])
    s, t = rest.only, Product(1, b.powers).times(Product(1, shared.powers), -1).only
    if s is None or t is None or s.op is not t.op or s.shape != t.shape:
        return None
    differing = {i for i, pair in enumerate(zip(s.inputs, t.inputs)) if not NodeRules.same(*pair)}
    places = next((places for places in ADDS_IN.get(s.op, []) if differing <= places), None)
    shapes = [[np.shape(x.inputs[i]) for i in places or ()] for x in (s, t)]
    if places is None or (shapes[0] != shapes[1] and not s.op.elementwise):
        return None
    size, inputs = abs(a.scale), list(s.inputs)
    for i in places:
        shape = s.shape if s.op.elementwise else s.inputs[i].shape
        u = Product(a.scale / size, {}).times(product(s.inputs[i]))
        v = Product(b.scale / size, {}).times(product(t.inputs[i]))
        inputs[i] = as_node(v, shape) + as_node(u, shape)
    return Product(size, shared.powers).times(product(s.op(*inputs)))


def as_node(p: Product, shape: tuple[int, ...]) -> Node:
    """`p` as floats, in this shape."""
    return recorder().conformed(write(p), shape, np.dtype(float))


def move_numbers_out(x: Node) -> Any:
    """`X.T @ (2*r/n)` is `2*(X.T @ r)/n`. A user's own sums stay as they were written."""
    moves = x.op is ops.matmul or (x.backward and x.op in LINEAR - {ops.multiply, ops.place_op})
    if not moves or not is_float(x):
        return None

    def split(a: Node) -> tuple[Node, Product]:
        numbers, rest = product(a).split(lambda factor: not factor.ndim)
        return (
            (as_node(rest, a.shape), numbers) if numbers.powers or numbers.scale != 1 else (a, ONE)
        )

    inputs, factors = without_factors(x, split)
    if all(factor is ONE for factor in factors):
        return None
    outside = reduce(Product.times, factors)
    if x.op is ops.sum_op and number(inputs[0]) == 1 and count_of(x) in outside.powers:
        return write(outside.times(alone(count_of(x))))
    return write(outside.times(product(x.op(*inputs))))


def with_counts(x: Node) -> Any:
    """A sum over n rows that was divided by a plain n, or by 2n, shows that n as a mean does."""
    if x.op is ops.reshape_op:
        inside = recorder().conformed(with_counts(x.inputs[0]), x.inputs[0].shape, x.dtype)
        return written(x.op, inside, x.shape, shape=x.shape)
    parts = terms(x)
    for i, part in enumerate(parts):
        sums = [t for t, n in part.powers.items() if n == 1 and t.op in (ops.sum_op, ops.matmul)]
        if not sums or any(t.op is count_op for t in part.powers):
            continue
        table = sums[0].inputs[0]
        rows = table.shape[:1] if sums[0].op is ops.sum_op else ()
        for n in (*count_of(sums[0]).inputs, *rows):
            scale = _ratio(part.scale * n, 2)
            if scale and abs(part.scale) < 1 / 2:  # a half is usually just a half
                parts[i] = Product(scale, part.powers | {written(count_op, n): -1})
    return write_sum(parts)
