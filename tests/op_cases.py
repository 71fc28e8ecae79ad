"""One Hypothesis strategy for each op: `CASES[name]` draws `(f, args)`.

`f` is a function of the float arrays in `args`. It returns an array, and is smooth near `args`.
A name is that of a public op, or that name and a variant, as in `"power/number"`.
"""

import importlib
import math
import pkgutil

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_edu as tg
from tinygrad_edu.ops.kinds import Op
from tinygrad_edu.testing import arrays


class Call:
    """`formula(m, *arrays, **settings)` as a function of the arrays alone.

    A formula finds its ops in `m`. That is `tg`, unless `spelled_with` gives another module.
    """

    def __init__(self, formula, /, **settings):
        self.formula, self.settings = formula, settings

    def __call__(self, *arrays):
        return self.spelled_with(tg, *arrays)

    def spelled_with(self, module, *arrays):
        return self.formula(module, *arrays, **self.settings)

    def __repr__(self):
        return f"Call({', '.join(f'{key}={value!r}' for key, value in self.settings.items())})"


def op(name, /, **settings):
    return Call(lambda m, *arrays, **given: getattr(m, name)(*arrays, **given), **settings)


# Shapes and axes


def shapes(min_dims=0, max_dims=3):
    return hnp.array_shapes(min_dims=min_dims, max_dims=max_dims, max_side=3)


def broadcastable(count):
    """Shapes that broadcast together, except a column with a flat array, which is refused."""
    drawn = hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3)
    return drawn.map(lambda found: found.input_shapes).filter(
        lambda found: not any(len(a) == 1 and a[0] > 1 and (*a, 1) in found for a in found)
    )


def one_axis(ndim):
    return st.integers(-ndim, ndim - 1) if ndim else st.nothing()


def any_axes(ndim):
    return st.none() | one_axis(ndim) | hnp.valid_tuple_axes(ndim)


# Families of ops


@st.composite
def elementwise(draw, f, inputs=1, **domain):
    f = op(f) if isinstance(f, str) else Call(f)
    return f, draw(arrays(*draw(broadcastable(inputs)), **domain))


@st.composite
def with_settings(draw, name, settings, shape=None, **domain):
    """An op of one array. `settings(shape)` gives a strategy for each of its keywords."""
    shape = draw(shapes() if shape is None else shape)
    chosen = draw(st.fixed_dictionaries(settings(shape)))
    f = op(name, **chosen) if isinstance(name, str) else Call(name, **chosen)
    return f, draw(arrays(shape, **domain))


def reduction(name, axes=any_axes, **more):
    return with_settings(name, lambda s: {"axis": axes(len(s)), "keepdims": st.booleans(), **more})


def along_one_axis(ndim):
    return st.none() | one_axis(ndim)


@st.composite
def spread(draw, name):
    f, (x,) = draw(reduction(name))
    terms = x.size // np.sum(x, f.settings["axis"]).size
    return op(name, **f.settings, ddof=draw(st.integers(0, min(1, terms - 1)))), (x,)


@st.composite
def norms(draw):
    shape = draw(shapes(1))
    axis = draw(along_one_axis(len(shape)) | st.permutations(range(len(shape))))
    axis = tuple(axis[:2]) if isinstance(axis, list) else axis
    orders = {1: [2, 1, 3, 1.5, 0, np.inf, -np.inf], 2: ["fro", 1, -1, np.inf, -np.inf], 3: []}
    order = draw(st.sampled_from([*orders[len(shape) if axis is None else np.size(axis)], None]))
    return op("norm", ord=order, axis=axis, keepdims=draw(st.booleans())), draw(arrays(shape))


@st.composite
def matmuls(draw):
    found = hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=2)
    return op("matmul"), draw(arrays(*draw(found).input_shapes))


@st.composite
def matrix_products(draw):
    """Vectors and matrices, with tall products among them, which are stored another way."""
    rows, inner, columns = (draw(st.integers(1, most)) for most in (7, 3, 3))
    left = draw(st.sampled_from([(rows, inner), (inner,)]))
    right = draw(st.sampled_from([(inner, columns), (inner,)]))
    return Call(lambda m, a, b: a @ b), draw(arrays(left, right))


@st.composite
def dots(draw):
    left, right = draw(shapes(0, 2)), list(draw(shapes()))
    if left and right:
        right[max(len(right) - 2, 0)] = left[-1]
    return op("dot"), draw(arrays(left, tuple(right)))


@st.composite
def pair(draw, name):
    return op(name), draw(arrays(draw(shapes(0, 2)), draw(shapes(0, 2))))


@st.composite
def joined(draw, name, min_dims, axis_of):
    """Parts whose lengths differ only along `axis_of(ndim)`; equal parts if that is None."""
    shape = draw(shapes(min_dims, 2))
    settings = {}
    if name == "concatenate":
        settings["axis"] = draw(along_one_axis(len(shape)))
    elif name == "stack":
        settings["axis"] = draw(one_axis(len(shape) + 1))
    free, parts = axis_of(len(shape), **settings), []
    for length in draw(st.lists(st.integers(1, 2), min_size=1, max_size=3)):
        parts.append(list(shape))
        if free is not None:
            parts[-1][free] = length
    join = lambda m, *parts, **given: getattr(m, name)(parts, **given)
    return Call(join, **settings), draw(arrays(*parts))


@st.composite
def broadcasts(draw):
    small, other = draw(broadcastable(2))
    return op("broadcast_to", shape=np.broadcast_shapes(small, other)), draw(arrays(small))


@st.composite
def wheres(draw):
    mask_shape, *choices = draw(broadcastable(3))
    mask = draw(hnp.arrays(bool, mask_shape))
    return Call(lambda m, a, b, mask: m.where(mask, a, b), mask=mask), draw(arrays(*choices))


# Indexing


def positions(length, shape):
    """Valid indices, negative and repeated ones included."""
    return hnp.arrays(np.intp, shape, elements=st.integers(-length, length - 1))


@st.composite
def mixed_keys(draw, shape):
    """Integers, slices, new axes, lists and arrays in one index."""
    key = []
    for length in shape[: draw(st.integers(1, len(shape)))]:
        picks = positions(length, draw(st.sampled_from([(2,), (1,), (2, 1), ()])))
        single = st.integers(-length, length - 1)
        key.append(draw(single | st.slices(length) | picks | picks.map(np.ndarray.tolist)))
        key += draw(st.sampled_from([[], [], [None]]))
    return tuple(key)


@st.composite
def masks(draw, shape):
    """A boolean mask over some neighbouring axes."""
    first = draw(st.integers(0, len(shape) - 1))
    last = draw(st.integers(first + 1, len(shape)))
    return (*[slice(None)] * first, draw(hnp.arrays(bool, shape[first:last])))


def indexing(keys, min_dims=1):
    return with_settings(lambda m, x, key: x[key], lambda s: {"key": keys(s)}, shapes(min_dims))


@st.composite
def takes(draw):
    shape = draw(shapes(1))
    axis = draw(along_one_axis(len(shape)))
    indices = draw(positions(math.prod(shape) if axis is None else shape[axis], shapes(0, 2)))
    return op("take", indices=indices, axis=axis), draw(arrays(shape))


@st.composite
def takes_along_axis(draw):
    shape = draw(shapes(1))
    axis = draw(one_axis(len(shape)))
    picked = list(shape)
    picked[axis] = draw(st.integers(1, 3))
    indices = draw(positions(shape[axis], tuple(picked)))
    return op("take_along_axis", indices=indices, axis=axis), draw(arrays(shape))


@st.composite
def class_scores(draw):
    rows, classes = draw(st.integers(1, 4)), draw(st.integers(2, 3))
    labels = draw(hnp.arrays(np.intp, rows, elements=st.integers(0, classes - 1)))
    loss = lambda m, scores, labels: tg.losses.cross_entropy(scores, labels, reduce=False)
    return Call(loss, labels=labels), draw(arrays((rows, classes)))


def reshapes(shape):
    shuffled = st.permutations(shape).map(tuple)
    return {"shape": shuffled | shuffled.map(lambda s: (-1, *s[1:])) | st.just(-1)}


def squeezes(shape):
    ones = [axis - len(shape) for axis, length in enumerate(shape) if length == 1]
    return {"axis": st.sampled_from([None, tuple(ones), *ones])}


def new_axes(shape):
    return {"axis": one_axis(len(shape) + 1) | st.sampled_from([(0, -1), (1, 0)])}


def two_axes(first, second):
    return lambda shape: {first: one_axis(len(shape)), second: one_axis(len(shape))}


def masked(test):
    """An op without a gradient, used as learners use it: as a factor of something with one."""
    return elementwise(lambda m, a, b: a * test(m, a, b), 2)


ANYWHERE = "abs arctan cos cosh exp expm1 log_sigmoid negative positive relu sigmoid sin sinh"
ANYWHERE += " softplus square tanh arcsinh cbrt exp2"
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

CASES = {
    **{name: elementwise(name) for name in ANYWHERE.split()},
    **{name: elementwise(name, signed=False) for name in ["log", "log2", "log10", "sqrt"]},
    "log1p": elementwise("log1p", low=0.1, high=0.8),
    **{name: elementwise(name, low=0.1, high=0.8) for name in ["arcsin", "arccos", "arctanh"]},
    "arccosh": elementwise("arccosh", low=1.2, signed=False),
    "arctan2": elementwise("arctan2", 2),
    "remainder": elementwise(lambda m, a, b: m.remainder(17.3 + a / 9, 5 + b / 9), 2),
    "tan": elementwise("tan", high=1.2),
    **{name: elementwise(name, 2) for name in ["add", "subtract", "multiply", "divide"]},
    **{name: elementwise(name, 2) for name in ["logaddexp", "maximum", "minimum"]},
    "add/operators": elementwise(lambda m, a, b: (1 + a) * (2 - b) / 3 - 4 / -a + 5 * +b, 2),
    "power": elementwise("power", 2, signed=False),
    "power/number": with_settings(
        lambda m, x, p: x**p, lambda s: {"p": st.sampled_from([3, 2, 1, 0, -1, -2, 2.0])}
    ),
    "power/fraction": elementwise(lambda m, x: x**1.5 + x**-0.5, signed=False),
    "power/exponent": elementwise(lambda m, x: 2.0**x),
    # Choosing
    "where": wheres(),
    "where/own condition": elementwise(lambda m, a, b: m.where(a > b, a * a, m.exp(b)), 2),
    "clip": elementwise("clip", 3),
    "clip/numbers": with_settings(
        lambda m, x, bounds: m.clip(x, *bounds),
        lambda s: {"bounds": st.sampled_from([(-0.1, 2.5), (0.1, None), (None, 0.1)])},
    ),
    # Reducing
    **{name: reduction(name) for name in ["sum", "mean", "max", "min", "prod", "logsumexp"]},
    "var": spread("var"),
    "std": spread("std"),
    "norm": norms(),
    "cumsum": with_settings("cumsum", lambda s: {"axis": along_one_axis(len(s))}),
    "diff": with_settings(
        "diff", lambda s: {"n": st.integers(0, 2), "axis": one_axis(len(s))}, shapes(1)
    ),
    **{
        name: with_settings(name, lambda s: {"axis": any_axes(len(s))}, shapes(1))
        for name in ["softmax", "log_softmax"]
    },
    # Products
    "matmul": matmuls(),
    "matmul/matrices": matrix_products(),
    "dot": dots(),
    "outer": pair("outer"),
    # Rearranging
    "reshape": with_settings(lambda m, x, shape: m.reshape(x, shape), reshapes),
    "ravel": elementwise("ravel"),
    "squeeze": with_settings("squeeze", squeezes),
    "expand_dims": with_settings("expand_dims", new_axes),
    "transpose": with_settings(
        lambda m, x, axes: m.transpose(x, axes),
        lambda s: {"axes": st.none() | st.permutations(range(-len(s), 0))},
    ),
    "swapaxes": with_settings("swapaxes", two_axes("axis1", "axis2"), shapes(1)),
    "moveaxis": with_settings("moveaxis", two_axes("source", "destination"), shapes(1)),
    "flip": with_settings("flip", lambda s: {"axis": any_axes(len(s))}),
    "broadcast_to": broadcasts(),
    "astype": elementwise(lambda m, x: m.astype(x, np.float64) * m.astype(x > 0, np.float64)),
    "concatenate": joined("concatenate", 1, lambda ndim, axis: axis or 0),
    "stack": joined("stack", 0, lambda ndim, axis: None),
    "hstack": joined("hstack", 0, lambda ndim: ndim - 1 if ndim else None),
    "vstack": joined("vstack", 0, lambda ndim: 0 if ndim == 2 else None),
    "column_stack": joined("column_stack", 0, lambda ndim: 1 if ndim == 2 else None),
    # Indexing
    "getitem/slices": indexing(lambda s: hnp.basic_indices(s, allow_newaxis=True), min_dims=0),
    "getitem/arrays": indexing(lambda s: hnp.integer_array_indices(s, result_shape=shapes(1, 2))),
    "getitem/mixed": indexing(mixed_keys),
    "getitem/mask": indexing(masks),
    "take": takes(),
    "take_along_axis": takes_along_axis(),
    # The two ops that only losses use
    "losses/mse": elementwise(lambda m, x: tg.losses.mse(x, np.full(x.shape, 0.1))),
    "losses/cross_entropy": class_scores(),
    # No gradient
    **{name: masked(lambda m, a, b, name=name: getattr(m, name)(a, b)) for name in COMPARISONS},
    "bitwise_and": masked(lambda m, a, b: m.bitwise_and(a > 0, b > 0)),
    "bitwise_or": masked(lambda m, a, b: m.bitwise_or(a > 0, b > 0)),
    "invert": masked(lambda m, a, b: m.invert(b > 0)),
    "sign": masked(lambda m, a, b: m.sign(b)),
    "isfinite": masked(lambda m, a, b: m.isfinite(b)),
    "round": elementwise(lambda m, x: x * m.round(x), low=0.6, high=1.4),
    "zeros_like": masked(lambda m, a, b: m.zeros_like(b) + 2),
    "ones_like": masked(lambda m, a, b: m.ones_like(b)),
    "shape": masked(lambda m, a, b: 1 + sum(m.shape(b))),
    "any": reduction(lambda m, x, **given: x.sum() * m.any(x > 0, **given)),
    "all": reduction(lambda m, x, **given: x.sum() * m.all(x > 0, **given)),
    "argmax": reduction(lambda m, x, **given: x.sum() * m.argmax(x, **given), along_one_axis),
    "argmin": reduction(lambda m, x, **given: x.sum() * m.argmin(x, **given), along_one_axis),
}


def every_op():
    """Each `Op` that the engine declares, public or not, under the name of its variable."""
    found = {}
    for file in pkgutil.iter_modules(tg.ops.__path__):
        module = importlib.import_module(f"{tg.ops.__name__}.{file.name}")
        found |= {name: value for name, value in vars(module).items() if isinstance(value, Op)}
    return found
