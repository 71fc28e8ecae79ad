"""Functions that only move elements about. They need no rule each.

NumPy's own function is run on the elements' numbers, 1, 2, 3... Its result then says which element
belongs where, and indexing does the rest. The number 0 stands for a zero that NumPy filled in.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import Array
from ...trees import flatten, tree_map
from .. import indexing, selection, shapes
from ..arrays import Operand, arraylike, numbered, select
from ..kinds import Op
from ..names import answers


def rearranged(function: Callable[[Any], Any], data: Any) -> Any:
    """`function(data)`. Both `data` and the result may be lists or dicts of arrays."""
    leaves, rebuild = flatten(data)
    arrays = [arraylike(leaf) for leaf in leaves]
    starts = np.cumsum([1, *[x.size for x in arrays]])
    numbers = [numbered(x.shape, start) for x, start in zip(arrays, starts)]
    results, rebuild_results = flatten(function(rebuild(numbers)))

    @functools.cache
    def pool() -> Array:
        return shapes.concatenate([np.zeros(1, arrays[0].dtype), *arrays], axis=None)

    def view(which: int, source: int, whole: Array) -> Array:
        """A result that NumPy gives as a view of one of the arrays."""
        if not isinstance(whole, Operand):
            given = [*numbers[:source], whole, *numbers[source + 1 :]]
            return flatten(function(rebuild(given)))[0][which]
        if not arrays[source].ndim:
            return shapes.broadcast_op(whole, results[which].shape)
        return indexing.getitem(
            whole, np.unravel_index(results[which] - starts[source], arrays[source].shape)
        )

    def result(which: int) -> Array:
        for source, x in enumerate(arrays):
            if np.may_share_memory(results[which], numbers[source]):
                return select(x, functools.partial(view, which, source))
        return pool()[np.asarray(results[which], np.intp)]  # an empty list makes them floats

    return rebuild_results(map(result, range(len(results))))


def declare(function: Callable[..., Any], *moved: str, writes: bool = False) -> None:
    """Answer for a function that moves the arguments named in `moved`, or else its first.

    One that `writes` puts its result into the first of them.
    """

    def answer(*args: Any, **options: Any) -> Any:
        call = _signature(function).bind(*args, **options)
        names = moved or list(call.arguments)[:1]
        data = {name: call.arguments[name] for name in names}
        for name in call.arguments.keys() - names:
            call.arguments[name] = tree_map(_bare, call.arguments[name])

        def on_numbers(numbers: dict[str, Any]) -> Any:
            if writes:
                numbers[names[0]] = numbers[names[0]].copy()
            call.arguments.update(numbers)
            found = function(*call.args, **call.kwargs)
            return numbers[names[0]] if writes else found

        result = rearranged(on_numbers, data)
        if not writes:
            return result
        data[names[0]][...] = result
        return None

    answers(function)(answer)


_signature = functools.cache(inspect.signature)


def _bare(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, Operand) else x


ONE_ARGUMENT = """
    array_split atleast_1d atleast_2d atleast_3d block broadcast_arrays delete diag diagflat
    diagonal dsplit dstack fliplr flipud hsplit matrix_transpose meshgrid repeat resize roll
    rollaxis rot90 split tile tril triu unstack vsplit
"""
for name in ONE_ARGUMENT.split():
    if hasattr(np, name):  # `unstack` came with NumPy 2.1
        declare(getattr(np, name))
declare(np.linalg.diagonal)
declare(np.linalg.matrix_transpose)
declare(np.append, "arr", "values")
declare(np.insert, "arr", "values")
declare(np.compress, "a")
declare(np.extract, "arr")
declare(np.put, "a", "v", writes=True)
declare(np.place, "arr", "vals", writes=True)
declare(np.put_along_axis, "arr", "values", writes=True)
declare(np.fill_diagonal, "a", "val", writes=True)


@answers(np.putmask)
def putmask(a: Array, mask: Array, values: Array) -> None:
    a[...] = np.where(np.reshape(mask, a.shape), np.resize(arraylike(values), a.shape), a)


@answers(np.copyto)
def copyto(dst: Array, src: Array, *, where: Array = True) -> None:
    dst[...] = src if where is True else selection.where(where, src, dst)


@answers(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    if mode == "constant":
        fill = lambda parts: np.pad(parts[0], pad_width, constant_values=parts[1])
        return rearranged(fill, [array, shapes.astype(constant_values, array.dtype)])
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise NotImplementedError(f"mode={mode!r}")
    return rearranged(lambda numbers: np.pad(numbers, pad_width, mode), array)


# These go by values, which compiled code learns only as it runs.


@answers(np.select)
def select_by_conditions(condlist: Any, choicelist: Any, default: Array = 0) -> Array:
    for condition, choice in reversed([*zip(condlist, choicelist, strict=True)]):
        default = selection.where(condition, choice, default)
    return default


@answers(np.choose)
def choose(a: Array, choices: Any) -> Array:
    a, *choices = np.broadcast_arrays(arraylike(a), *map(arraylike, choices))
    # NumPy refuses a negative choice, so make it one that indexing refuses too.
    a = np.where(a < 0, len(choices), a)
    return indexing.take_along_axis(shapes.stack(choices), a[None], 0)[0].copy()


argsort_op = Op("argsort", np.argsort, "argsort({0})", None, source="np.argsort({0}, {1})")
partition_op = Op(
    "partition", np.partition, "partition({0})", None, source="np.partition({0}, {1}, {2})"
)


@answers(np.sort)
def sort(a: Array, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Array:
    a = arraylike(a)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    return indexing.take_along_axis(a, argsort_op(a, axis), axis)


@answers(np.partition)
def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
    a = arraylike(a)
    a, axis = (a.ravel(), 0) if axis is None else (a, axis)
    # The order within each part is NumPy's own choice, so ask it, and find each element's rank.
    order = partition_op(a, tuple(np.ravel(kth).tolist()), axis)
    return indexing.take_along_axis(sort(a, axis), argsort_op(argsort_op(order, axis), axis), axis)
