"""`grad` and its kin."""

import functools
from typing import Any

import numpy as np

from .. import ops
from ..core import Array
from ..ops.arrays import arraylike, as_floats
from ..tensor.mode import current_mode
from ..tensor.operators import Operators
from ..tensor.tensor import Tensor
from ..trees import flatten, tree_map
from . import columns, stacks
from .call import Argnums, Call, Function, as_tensor, single_number

# 800 MB of float64: a Hessian of 10,000 parameters.
LARGEST_JACOBIAN = 100_000_000
# Row by row, each output costs a walk over all the outputs: time grows with their number squared.
MOST_OUTPUTS = 100_000


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """A function that returns both `f(...)` and its gradient, from one pass.

    >>> value, slope = tg.value_and_grad(lambda x: x**2)(3.0)
    >>> print(value, slope)
    9.0 6.0
    """
    _check_function(f)

    @_derivative_of(f, argnums, with_value=True)
    def value_and_gradient(*args: Any, **options: Any) -> tuple[Array, Array]:
        call = Call(f, argnums, args, options)
        output = single_number(call.result)
        gradients = call.gradients(output, output.dtype.type(1))
        return call.hand_over(output), call.rebuild(gradients)

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of `f`, which returns one number, with respect to the arguments `argnums`.

    Arguments may be numbers, arrays, or lists, tuples and dicts of them. The gradient has the same
    structure and holds NumPy values, or Tensors if it depends on an outer tracked Tensor.

    >>> print(tg.grad(tg.grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums)
    return _derivative_of(f, argnums)(lambda *args, **options: both(*args, **options)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each output of `f` by each input, in the shape `output + input`.

    >>> tg.jacobian(lambda x: x**2)(np.array([1.0, 2.0]))
    array([[2., 0.],
           [0., 4.]])
    """
    _check_function(f)

    @_derivative_of(f, argnums)
    def all_slopes(*args: Any, **options: Any) -> Any:
        call = Call(f, argnums, args, options)
        outputs, rebuild = flatten(call.result)
        outputs = [as_tensor(output) for output in outputs]
        _check_size(sum(y.size for y in outputs), sum(x.data.size for x in call.inputs))
        return rebuild([call.rebuild(_slopes(call, output)) for output in outputs])

    return all_slopes


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`: the Jacobian of its gradient.

    >>> tg.hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    return jacobian(grad(f, argnums), argnums)


def stacked_hessian(f: Function, w: Tensor) -> Array:
    """The Hessian by a vector `w` from one walk, which compiles to a few matrix products.

    Unlike `hessian`, it lets a slope that is NaN or infinite spoil entries that do not use it.
    """
    call, identity = Call(grad(f), 0, (w,), {}), np.eye(len(w), dtype=w.dtype)
    nodes, _ = call.plan(as_tensor(call.result))
    rows = stacks.gradients(nodes, identity, call.inputs)[0] if nodes else 0 * identity
    return np.broadcast_to(rows, identity.shape)


def hvp(f: Function, argnums: Argnums = 0) -> Function:
    """The Hessian of `f` times a vector, without forming the Hessian: `hvp(f)(x, v, *rest)`.

    The vector comes second, as in SciPy's `hessp`; the other arguments go to `f`.

    >>> tg.hvp(lambda x: (x**3).sum())(np.array([1.0, 2.0]), np.array([1.0, 0.0]))
    array([6., 0.])
    """
    _check_function(f)

    def product(first: Any, vector: Any, *rest: Any, **options: Any) -> Any:
        def slope_along_vector(*args: Any) -> Any:
            slopes = grad(f, argnums)(*args, **options)
            return sum((s * v).sum() for s, v in _paired(slopes, vector))

        return grad(slope_along_vector, argnums)(first, *rest)

    return product


def _derivative_of(f: Function, argnums: Argnums, with_value: bool = False) -> Function:
    """Give a derivative the name of `f`, and what `formula` needs for its left-hand side."""

    def label(derivative: Function) -> Function:
        vars(functools.update_wrapper(derivative, f))["_derivative_of"] = f, argnums, with_value
        return derivative

    return label


def _check_function(f: Any) -> None:
    if not callable(f):
        raise TypeError(
            f"expected a function, but got {type(f).__name__}: write tg.grad(f)(x), not "
            "tg.grad(f(x)). For a loss that is already computed, call loss.backward()"
        )


def _slopes(call: Call, output: Tensor) -> list[Array]:
    """The Jacobian by each input. The plain way, at the end, is a walk for each output."""
    nodes, nested = call.plan(output)
    shapes = [output.shape + x.data.shape for x in call.inputs]
    if not nodes or not output.size:
        return [np.zeros(shape, x.data.dtype)[()] for shape, x in zip(shapes, call.inputs)]
    on_arrays = not nested and current_mode().tracer is None
    if on_arrays and (found := columns.jacobians(nodes, call.inputs)) is not None:
        return found
    if output.size > MOST_OUTPUTS:
        raise ValueError(
            f"this Jacobian takes one backward pass for each output, and {output.size:,} is past "
            f"the limit of {MOST_OUTPUTS:,}. One pass for each input is not enough where a slope "
            "is NaN or infinite, a tg.primitive is used, or the result is compiled or tracked: "
            "take the rows in batches, or use tg.grad of a weighted sum of the outputs"
        )
    if on_arrays and (found := stacks.jacobians(nodes, call.inputs)) is not None:
        return found
    rows, dtype = [], as_floats(output._now()).dtype
    for element in range(output.size):
        used = np.zeros(output.shape, bool)
        used.flat[element] = True
        rows.append(call.gradients(output, used.astype(dtype), used if used.size > 1 else None))
    if not output.ndim:
        return rows[0]
    stack = ops.stack if any(isinstance(g, Operators) for row in rows for g in row) else np.array
    return [stack(part).reshape(shape) for part, shape in zip(zip(*rows), shapes)]


def _paired(slopes: Any, vector: Any) -> list[tuple[Array, Array]]:
    """Each leaf of a gradient with the same leaf of `vector`, whatever the order of dict keys."""
    if isinstance(slopes, dict):
        if isinstance(vector, dict) and slopes.keys() == vector.keys():
            return [pair for key in slopes for pair in _paired(slopes[key], vector[key])]
    elif isinstance(slopes, list | tuple):
        if hasattr(vector, "__len__") and len(vector) == len(slopes):
            return [pair for s, v in zip(slopes, vector) for pair in _paired(s, v)]
    elif np.shape(vector) == slopes.shape:
        return [(slopes, arraylike(vector))]
    raise ValueError(f"give the vector the same shapes as the input: {tree_map(np.shape, slopes)}")


def _check_size(outputs: int, inputs: int) -> None:
    if outputs * inputs > LARGEST_JACOBIAN:
        raise ValueError(
            f"a dense {outputs:,} × {inputs:,} matrix of derivatives is past the limit of "
            f"{LARGEST_JACOBIAN:,} entries: use tg.hvp for the Hessian times a vector, or tg.grad "
            "of a weighted sum of the outputs"
        )
