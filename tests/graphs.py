"""Randomly composed functions: `graphs()` draws `(f, args, other_args)`.

`f` returns one number. Each of its lines may use any earlier line, so nodes are shared. Both sets
of arguments have the same shapes, and `f` is smooth and of modest size near both.
"""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from op_cases import arrays

import tinygrad_edu as tg

# Each step is defined for all real inputs. A step with a kink says which quantity is 0 there.
STEPS = {
    "{a} + {b}": None,
    "{a} - {b}": None,
    "{a} * {b}": None,
    "{a} / (1 + {b} ** 2)": None,
    "(1 + {a} ** 2) ** np.tanh({b})": None,
    "np.logaddexp({a}, {b})": None,
    "-{a}": None,
    "0.5 * {a} + 1": None,
    "{a} ** 2": None,
    "np.sin({a})": None,
    "np.cos({a})": None,
    "np.tanh({a})": None,
    "np.arctan({a})": None,
    "np.exp({a} / 2)": None,
    "np.log(1 + {a} ** 2)": None,
    "np.sqrt(1 + {a} ** 2)": None,
    "tg.sigmoid({a})": None,
    "tg.softplus({a})": None,
    "np.abs({a})": "{a}",
    "tg.relu({a})": "{a}",
    "np.clip({a}, -0.7, 0.7)": "np.abs({a}) - 0.7",
    "np.maximum({a}, {b} / 2)": "{a} - {b} / 2",
    "np.where({a} > 0.1, {b}, np.sin({a}))": "{a} - 0.1",
    "np.sum({a})": None,
    "np.mean({a}, axis=0)": None,
    "np.sum({a}, axis=-1, keepdims=True)": None,
    "np.var({a})": None,
    "np.prod(np.cos({a}), axis=0)": None,
    "np.max({a})": "np.diff(np.sort({a}, None)[-2:])",
    "np.linalg.norm({a})": "np.linalg.norm({a})",
    "tg.logsumexp({a})": None,
    "tg.softmax({a})": None,
    "tg.log_softmax({a})": None,
    "np.cumsum({a}, axis=0)": None,
    "{a} @ {b}": None,
    "{a} @ {b}.T": None,
    "{a}.T": None,
    "{a}.reshape(-1)": None,
    "{a}[0]": None,
    "{a}[::-1]": None,
    "{a}[[0, -1, 0]]": None,
    "np.concatenate([{a}, {b}])": None,
    "np.stack([{a}, {b}])": None,
}
NEAREST_KINK, LARGEST_VALUE, MOST_ELEMENTS = 0.02, 10, 24


def _run(text, values):
    return eval(text, {"np": np, "tg": tg, **values})


def _try(step, names, values):
    """The value of one more step, or None if it does not suit these shapes or these numbers."""
    text, kink = step.format(**names), STEPS[step]
    try:
        # On Tensors, so that what the engine refuses is left out too.
        result = _run(text, {name: tg.Tensor(values[name]) for name in names.values()}).numpy()
    except (ValueError, IndexError):
        return None
    if kink and np.any(np.abs(_run(kink.format(**names), values)) < NEAREST_KINK):
        return None
    return result if result.size <= MOST_ELEMENTS and np.all(abs(result) < LARGEST_VALUE) else None


class Graph:
    """A function whose `repr` is its source, ready to paste into a test."""

    def __init__(self, source):
        namespace = {"np": np, "tg": tg}
        exec(source, namespace)
        self.source, self.__name__, self.__wrapped__ = source, "f", namespace["f"]

    def __call__(self, *args):
        return self.__wrapped__(*args)

    def __repr__(self):
        return f"\n{self.source}\n"


@st.composite
def graphs(draw, max_steps=12):
    rows, columns = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    shape = st.sampled_from([(rows, columns), (columns,), (), (rows, 1), (columns, columns)])
    shapes = draw(st.lists(shape, min_size=1, max_size=3))
    inputs = list("xyz"[: len(shapes)])
    args, other_args = draw(arrays(*shapes)), draw(arrays(*shapes))
    points = [dict(zip(inputs, args)), dict(zip(inputs, other_args))]

    lines, unused = [], list(inputs)
    for _ in range(draw(st.integers(3, max_steps))):
        step = draw(st.sampled_from(list(STEPS)))
        earlier = st.sampled_from(list(points[0])[::-1])
        names = {slot: draw(earlier) for slot in "ab" if f"{{{slot}}}" in step}
        results = [_try(step, names, values) for values in points]
        if all(result is not None for result in results):
            name = f"v{len(lines)}"
            lines.append(f"{name} = {step.format(**names)}")
            unused = [old for old in unused if old not in names.values()] + [name]
            for values, result in zip(points, results):
                values[name] = result
    assume(lines)

    # The sine gives each element its own weight, so a gradient in the wrong place shows.
    total = " + ".join(f"np.sum(np.sin({name}))" for name in unused)
    source = "\n    ".join([f"def f({', '.join(inputs)}):", *lines, f"return {total}"])
    return Graph(source), args, other_args
