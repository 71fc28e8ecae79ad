"""Hypothesis strategies: recipes for random cases, which shrink to simpler ones on failure."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from ..tensor.tensor import Tensor

Shape = tuple[int, ...]
Arrays = tuple[np.ndarray, ...]

# Each step of a graph, and the quantity that is 0 at its kink or pole, if it has one.
ARITHMETIC = {
    "{a} + {b}": None,
    "{a} * {b}": None,
    "{a} - {b}": None,
    "{a} / {b}": "{b}",
    "{a}.exp()": None,
    "{a}.log()": "{a}",
}
NEAREST_KINK, LARGEST_VALUE, MOST_ELEMENTS = 0.02, 10, 24
CELLS = 60

generators = st.integers(0, 2**32).map(np.random.default_rng)


@st.composite
def arrays(
    draw: st.DrawFn, *shapes: Shape, low: float = 0.3, high: float = 2.0, signed: bool = True
) -> Arrays:
    """One array for each shape. Sizes run from `low` to `high`, and no two are close."""
    rng = draw(generators)
    sizes = [math.prod(shape) for shape in shapes]
    total = sum(sizes)
    slots = rng.permutation(total) + rng.uniform(0.25, 0.75, total)
    numbers = low + (high - low) * slots / max(total, 1)
    if signed:
        numbers *= rng.choice([-1, 1], total)
    parts = np.split(numbers, np.cumsum(sizes)[:-1])
    return tuple(part.reshape(shape) for part, shape in zip(parts, shapes))


@st.composite
def points(draw: st.DrawFn, *shapes: Shape, bounds: tuple[float, float] = (-3, 3)) -> Arrays:
    """One array for each shape, within `bounds`. Positive bounds are covered on a log scale."""
    low, high = np.log(bounds) if bounds[0] > 0 else bounds
    width = (high - low) / CELLS
    # Hypothesis picks a cell, and shrinks it towards 0. A random place inside the cell keeps away
    # from zeros, ties and round numbers, which is where kinks are.
    origin = int(np.clip(-low // width, 0, CELLS - 1))
    cells, rng = st.integers(-origin, CELLS - 1 - origin), draw(generators)
    found = []
    for shape in shapes:
        place = origin + draw(hnp.arrays(int, shape, elements=cells)) + rng.uniform(0.1, 0.9, shape)
        found.append(
            np.array(np.exp(low + width * place) if bounds[0] > 0 else low + width * place)
        )
    return tuple(found)


class Graph:
    """A function whose `repr` is its source, ready to paste into a test."""

    def __init__(self, source: str, names: Mapping[str, Any]) -> None:
        namespace = dict(names)
        exec(source, namespace)
        self.source, self.__name__, self.__wrapped__ = source, "f", namespace["f"]

    def __call__(self, *args: Any) -> Any:
        return self.__wrapped__(*args)

    def __repr__(self) -> str:
        return f"\n{self.source}\n"


@st.composite
def graphs(
    draw: st.DrawFn,
    *shapes: Shape,
    steps: Mapping[str, str | None] = ARITHMETIC,
    names: Mapping[str, Any] | None = None,
    term: str = "{}",
    min_steps: int = 1,
    max_steps: int = 12,
) -> tuple[Graph, Arrays, Arrays]:
    """A random function of up to three arrays, and two sets of arguments at which it is smooth.

    Each line is one of `steps`, which may use `names`, on any earlier lines: so nodes are shared.
    The function returns the sum of `term` over the values that nothing else used.
    """
    names, inputs = names or {}, list("xyz"[: len(shapes)])
    args, other_args = draw(arrays(*shapes)), draw(arrays(*shapes))
    known = [dict(zip(inputs, args)), dict(zip(inputs, other_args))]
    lines: list[str] = []
    unused = list(inputs)
    position = st.integers(0, max_steps)  # counted back from the latest line
    recipe = st.tuples(st.sampled_from(list(steps)), position, position)
    for step, *positions in draw(st.lists(recipe, min_size=min_steps, max_size=max_steps)):
        earlier = list(known[0])[::-1]
        slots = {
            s: earlier[p % len(earlier)] for s, p in zip("ab", positions) if f"{{{s}}}" in step
        }
        text, kink = step.format(**slots), (steps[step] or "1").format(**slots)
        results = [_try(text, kink, names, values) for values in known]
        if all(result is not None for result in results):
            name = f"v{len(lines)}"
            lines.append(f"{name} = {text}")
            unused = [old for old in unused if old not in slots.values()] + [name]
            for values, result in zip(known, results):
                values[name] = result
    assume(lines)
    total = " + ".join(term.format(name) for name in unused)
    source = "\n    ".join([f"def f({', '.join(inputs)}):", *lines, f"return {total}"])
    return Graph(source, names), args, other_args


def _try(text: str, kink: str, names: Mapping[str, Any], values: dict[str, Any]) -> Any:
    """The value of one more step, or None if it does not suit these shapes or these numbers."""
    tensors = {name: Tensor(value) for name, value in values.items() if name in text}
    try:
        with np.errstate(all="ignore"):  # on Tensors, so that what they refuse is left out too
            result = eval(text, {**names, **tensors}).numpy()
    except (ValueError, IndexError):
        return None
    if np.any(np.abs(eval(kink, {**names, **values})) < NEAREST_KINK):
        return None
    return result if result.size <= MOST_ELEMENTS and np.all(abs(result) < LARGEST_VALUE) else None


@dataclass
class Bowl:
    """A quadratic loss whose least value is 0, at `bottom`."""

    curvature: np.ndarray
    bottom: np.ndarray

    def __call__(self, w: Any) -> Any:
        return (w - self.bottom) @ self.curvature @ (w - self.bottom) / 2


@st.composite
def bowls(draw: st.DrawFn) -> tuple[Bowl, np.ndarray]:
    """A bowl with curvatures from 0.2 to 1, and a start 2 to 4 from its bottom on each axis."""
    n = draw(st.integers(1, 4))
    axes = np.linalg.qr(draw(generators).normal(size=(n, n)))[0]
    (curvatures,) = draw(arrays((n,), low=0.2, high=1, signed=False))
    (bottom,), (offset,) = draw(arrays((n,))), draw(arrays((n,), low=2, high=4))
    return Bowl(axes * curvatures @ axes.T, bottom), bottom + offset
