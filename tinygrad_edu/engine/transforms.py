"""Functions that turn a function into its derivative."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import columns, many, ops
from .arrays import arraylike, as_floats, as_numbers
from .backward import ancestors, differentiate, walk
from .careful import Pull
from .mode import current_mode, switched
from .operators import Operators, Symbol
from .tensor import Tensor, node
from .trees import flatten, tree_map

Function = Callable[..., Any]
Argnums = int | Sequence[int]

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

    @functools.wraps(f)
    def value_and_gradient(*args: Any, **options: Any) -> tuple[Any, Any]:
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
    return functools.wraps(f)(lambda *args, **options: both(*args, **options)[1])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each output of `f` by each input, in the shape `output + input`.

    >>> tg.jacobian(lambda x: x**2)(np.array([1.0, 2.0]))
    array([[2., 0.],
           [0., 4.]])
    """
    _check_function(f)

    @functools.wraps(f)
    def all_slopes(*args: Any, **options: Any) -> Any:
        call = Call(f, argnums, args, options)
        outputs, rebuild = flatten(call.result)
        outputs = [_as_tensor(output) for output in outputs]
        _check_size(sum(y.size for y in outputs), sum(x.size for x in call.inputs))
        return rebuild([call.rebuild(_slopes(call, output)) for output in outputs])

    return all_slopes


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`: the Jacobian of its gradient.

    >>> tg.hessian(lambda x: x[0] * x[1] ** 2)(np.array([1.0, 3.0]))
    array([[0., 6.],
           [6., 2.]])
    """
    return jacobian(grad(f, argnums), argnums)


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


class Call:
    """One recorded call of `f`, which can then be walked backward any number of times."""

    def __init__(self, f: Function, argnums: Argnums, args: Any, options: Any) -> None:
        chosen = _positions(argnums, len(args))
        single = isinstance(argnums, int | np.integer)
        leaves, self.rebuild = flatten(
            args[chosen[0]] if single else tuple(args[i] for i in chosen)
        )
        # Fresh nodes, so that `grad(lambda y: x * y)(x)` does not mistake one x for the other.
        self.inputs = [_fresh(leaf) for leaf in leaves]
        fresh, args = self.rebuild(self.inputs), list(args)
        for position, argument in zip(chosen, [fresh] if single else fresh):
            args[position] = argument
        self.recording = current_mode().recording
        self.plans: dict[Tensor, tuple[list[Tensor], bool]] = {}
        if self.recording:
            self.result = f(*args, **options)
        else:
            with switched(recording=True):
                self.result = f(*args, **options)

    def plan(self, output: Tensor) -> tuple[list[Tensor], bool]:
        """The nodes between the inputs and `output`, and whether outer Tensors feed into them."""
        if output not in self.plans:
            nodes, inside = ancestors(output), set(self.inputs)
            for tensor in reversed(nodes):
                for _, parent in tensor._parents:
                    if parent in inside:
                        inside.add(tensor)
            between = [tensor for tensor in nodes if tensor in inside]
            nested = self.recording and output._tracked and len(between) < len(nodes)
            self.plans[output] = between, nested
        return self.plans[output]

    def gradients(self, output: Tensor, seed: Any, used: Any = None) -> list[Any]:
        """The gradient of each input, given `seed` as that of the `used` elements of `output`."""
        nodes, nested = self.plan(output)
        tracer = current_mode().tracer
        if nested or tracer is not None:
            # There is no second try for a gradient that will be differentiated or replayed.
            pull = Pull(on_tensors=nested)
            pull.used[output] = used if tracer is None else None
            with switched(in_rule=True, rewrite=None):
                found = walk(output, seed if tracer is None else tracer.constant(seed), nodes, pull)
            pull.report(self.inputs, found)
        else:
            targets = [*set(nodes).intersection(self.inputs)]
            found = differentiate(output, seed, nodes, targets, used)
        return [_finished(found.get(x), x, nested) for x in self.inputs]

    def hand_over(self, output: Tensor) -> Any:
        """`output` as the caller should get it: bare, unless it depends on an outer Tensor."""
        return output if self.plan(output)[1] else _own(output._value)


def single_number(result: Any) -> Tensor:
    """What a loss returned, as a Tensor of shape ()."""
    if result is None or isinstance(result, tuple | list | dict):
        raise TypeError(f"the function must return one number, not {type(result).__name__}")
    output = _as_tensor(result)
    if output.size != 1:
        raise ValueError(
            f"the function must return one number, but returned shape {output.shape}: "
            "take .mean() or .sum(), or use tg.jacobian for the derivative of each element"
        )
    if output.ndim:
        with switched(recording=True):
            return output.reshape(())
    return output


def _check_function(f: Any) -> None:
    if not callable(f):
        raise TypeError(
            f"expected a function, but got {type(f).__name__}: write tg.grad(f)(x), not "
            "tg.grad(f(x)). For a loss that is already computed, call loss.backward()"
        )


def _positions(argnums: Argnums, count: int) -> list[int]:
    wanted = [argnums] if isinstance(argnums, int | np.integer) else list(argnums)
    chosen = [position % count for position in wanted if -count <= position < count]
    if len(set(chosen)) != len(wanted):
        raise TypeError(
            f"argnums={argnums} must name different positional arguments, and {count} were "
            "given: pass what you differentiate by position, not by keyword"
        )
    return chosen


def _as_tensor(value: Any) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)


def _fresh(leaf: Any) -> Tensor:
    if isinstance(leaf, Tensor) and leaf._tracked:
        fresh = node(leaf._now(), ops.positive, [leaf], [leaf._now()], [(0, leaf)])
    else:
        value = as_floats(leaf._now() if isinstance(leaf, Tensor) else as_numbers(leaf, copy=True))
        fresh = node(value, ops.positive, [value], [value])
        fresh._tracked = True
    fresh.name = leaf.name if isinstance(leaf, Tensor) else None
    return fresh


def _own(value: Any, dtype: Any = None) -> Any:
    """A value that the caller may change freely: a new array, or a NumPy number."""
    return value if isinstance(value, Symbol) else np.array(value, dtype)[()]


def _finished(gradient: Any, x: Tensor, nested: bool) -> Any:
    if gradient is None:  # the output does not depend on this input
        gradient = np.zeros(x.shape, x.dtype)
    if not isinstance(gradient, Operators):
        return node(_own(gradient, x.dtype)) if nested else _own(gradient, x.dtype)
    if gradient.dtype != x.dtype:
        gradient = gradient.astype(x.dtype)
    if isinstance(gradient._now(), Symbol) and isinstance(x._value, Symbol):
        gradient._now().gradient_of = x._value
    return _as_tensor(gradient) if nested else gradient


def _slopes(call: Call, output: Tensor) -> list[Any]:
    """The Jacobian by each input. The plain way, at the end, is a walk for each output."""
    nodes, nested = call.plan(output)
    on_arrays = not nested and current_mode().tracer is None
    if on_arrays and (found := columns.jacobians(output, nodes, call.inputs)) is not None:
        return found
    if output.size > MOST_OUTPUTS:
        raise ValueError(
            f"this Jacobian takes one backward pass for each output, and {output.size:,} is past "
            f"the limit of {MOST_OUTPUTS:,}. One pass for each input is not enough where a slope "
            "is NaN or infinite, a tg.primitive is used, or the result is compiled or tracked: "
            "take the rows in batches, or use tg.grad of a weighted sum of the outputs"
        )
    if on_arrays and (found := many.jacobians(output, nodes, call.inputs)) is not None:
        return found
    rows, dtype = [], as_floats(output._value).dtype
    for element in range(output.size):
        used = np.zeros(output.shape, bool)
        used.flat[element] = True
        rows.append(call.gradients(output, used.astype(dtype), used if used.size > 1 else None))
    if not rows:
        return [np.zeros(output.shape + x.shape, x.dtype) for x in call.inputs]
    if not output.ndim:
        return rows[0]
    stack = ops.stack if any(isinstance(g, Operators) for row in rows for g in row) else np.array
    return [stack(part).reshape(output.shape + x.shape) for part, x in zip(zip(*rows), call.inputs)]


def _paired(slopes: Any, vector: Any) -> list[tuple[Any, Any]]:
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
