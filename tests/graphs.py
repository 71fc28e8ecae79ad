"""Randomly composed functions: `graphs()` draws `(f, args, other_args)`.

`f` returns one number. Each of its lines may use any earlier line, so nodes are shared. Both sets
of arguments have the same shapes, and `f` is smooth and of modest size near both.
"""

import numpy as np
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu import testing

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


@st.composite
def graphs(draw, max_steps=12):
    rows, columns = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    shape = st.sampled_from([(rows, columns), (columns,), (), (rows, 1), (columns, columns)])
    found = testing.graphs(
        *draw(st.lists(shape, min_size=1, max_size=3)),
        steps=STEPS,
        names={"np": np, "tg": tg},
        # The sine gives each element its own weight, so a gradient in the wrong place shows.
        term="np.sum(np.sin({}))",
        min_steps=3,
        max_steps=max_steps,
    )
    return draw(found)
