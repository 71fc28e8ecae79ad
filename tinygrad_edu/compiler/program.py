"""`tg.compile`: a recorded function, its source, and the checks on its arguments."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import ShapeError, TraceError
from ..ops.arrays import DotArray, as_numbers
from ..tensor.mode import current_mode
from ..tensor.operators import Operators
from ..trees import flatten, tree_map
from .backends import check_backend, tuned_function
from .emit import Writer, indented, literal_key, structure
from .graph import Check, Graph, Node, trace
from .rewrites import REWRITES
from .running import LARGEST_HOISTED, QuickWriter, define


def compile(f: Callable[..., Any], *example_args: Any, backend: str = "auto") -> "Program":
    """Record `f` once, for arguments shaped like the examples, and return it as a Program.

    `f` may contain `grad` and the other transforms. Whatever it closes over is frozen as it is now.
    `backend` is "numpy" or "numba". "auto" takes Numba, if installed, where data is large enough to
    run in row blocks: it needs a second or two to compile, and each call then saves milliseconds.

    >>> print(tg.compile(tg.grad(lambda x: x**2 + 5 * np.sin(x)), 1.0).source)
    import numpy as np
    <BLANKLINE>
    <BLANKLINE>
    def function(x):
        # backward
        grad_x = 5.0 * np.cos(x) + (x + x)
        return grad_x
    """
    check_backend(backend, ("auto", "numpy", "numba"))
    return Program(trace(f, example_args, REWRITES), backend)


class Program:
    """A snapshot of a function, called as the function was.

    `source` is the same computation as a module that needs only NumPy. `backend` is what runs it:
    "numpy" or "numba", with " in row blocks" added where large data is split.

    >>> program = tg.compile(tg.grad(lambda w: (w**2).sum()), np.zeros(2))
    >>> program(np.array([1.0, 2.0])), program.backend
    (array([2., 4.]), 'numpy')
    """

    # A slot, not a method: on small inputs, one more Python call would be a tenth of the time.
    __slots__ = ("__call__", "backend", "_graph", "_signature")
    __call__: Callable[..., Any]

    def __init__(self, graph: Graph, backend: str) -> None:
        # An argument is checked first. A value that takes computing is checked as one more output.
        late = [(check, x) for check, x in graph.checks if x.op]
        whole = dataclasses.replace(graph, result=(graph.result, [x for _, x in late]))
        writer = QuickWriter(whole)
        self._graph, self._signature = graph, writer.signature
        tuned, self.backend = tuned_function(whole, backend)
        # Names that start with two underscores cannot clash with the user's.
        namespace = writer.constants | writer.foreign
        namespace |= {"__run": tuned, "__array": np.ndarray, "__misfit": self._misfit}

        lines = []
        tests = [
            t for pair in zip(writer.arguments, graph.arguments) for t in _wrong_lengths(*pair)
        ]
        if tests:
            checks = [f"if {test}: raise __misfit()" for test in tests]
            lines += ["try:", *indented([*checks, *writer.unpacking])]
            lines += ["except __lookup_errors:", "    raise __misfit() from None"]
            namespace["__lookup_errors"] = (LookupError, TypeError)
        for i, (x, name) in enumerate(zip(graph.inputs, writer.input_names)):
            namespace[f"__conform{i}"] = functools.partial(_conform, name, x)
            namespace[f"__type{i}"] = x.dtype if x.ndim else x.dtype.type
            wrong = f"type({name}) is not __type{i}"
            if x.ndim:
                wrong = f"type({name}) is not __array or {name}.shape != {x.shape}"
                wrong += f" or {name}.dtype is not __type{i}"
            lines.append(f"if {wrong}: {name} = __conform{i}({name})")

        def checking(check: Check, x: Node, value: str) -> str:
            namespace[name := f"__check{len(lines)}"] = _remembering(check, x)
            return f"{name}({value})"

        for check, x in graph.checks:
            lines += [checking(check, x, writer.show(x))] if x in set(graph.inputs) else []
        outputs = writer.outputs
        if tuned is None:
            lines += writer.body
        else:
            lines.append(f"__out = __run({', '.join(writer.input_names)})")
            outputs = [f"__out[{i}]" for i in range(len(outputs))]
        for (check, x), value in zip(late, outputs[len(graph.outputs) :]):
            lines.append(checking(check, x, value))
        outputs = outputs[: len(graph.outputs)]
        if _has_named_tuple(graph.result):
            namespace["__rebuild"] = flatten(graph.result)[1]
            lines.append(f"return __rebuild([{', '.join(outputs)}])")
        else:
            lines.append(f"return {structure(graph.result, iter(outputs).__next__)}")
        lines = [*writer.imports(), writer.signature, *indented(lines)]
        self.__call__ = define(lines, writer.function, namespace)

    @property
    def source(self) -> str:
        """A module that defines one function. It leaves out the checks on labels and weights."""
        return Writer(self._graph).module()

    def __repr__(self) -> str:
        return f"<Program {self._signature[4:-1]} on {self.backend}>"

    def __reduce__(self) -> Any:
        raise TypeError("a Program cannot be pickled: save its .source, or compile it again")

    def _misfit(self) -> TraceError:
        shapes = tree_map(lambda x: x.shape, self._graph.arguments)
        return TraceError(
            f"this Program was compiled for arguments laid out as {shapes}: "
            "pass the same lists and keys, or compile it again"
        )


def _remembering(check: Check, x: Node) -> Check:
    """Labels seldom change between calls, and on a few, a check would cost as much as the work."""
    passed = None

    def check_if_new(values: np.ndarray) -> None:
        nonlocal passed
        if (now := values.tobytes()) != passed:
            check(values)
            passed = now

    return check_if_new if x.size <= LARGEST_HOISTED else check


def _branches(tree: Any) -> list[tuple[Any, Any]]:
    if isinstance(tree, dict):
        return list(tree.items())
    return [] if type(tree) is Node else list(enumerate(tree))


def _wrong_lengths(place: str, tree: Any) -> list[str]:
    """For each list or dict in an argument, a test that it has too many or too few items."""
    tests = [] if type(tree) is Node else [f"len({place}) != {len(tree)}"]
    for key, branch in _branches(tree):
        tests += _wrong_lengths(f"{place}[{literal_key(key)}]", branch)
    return tests


def _has_named_tuple(tree: Any) -> bool:
    return hasattr(tree, "_fields") or any(_has_named_tuple(x) for _, x in _branches(tree))


def _conform(name: str, expected: Node, given: Any) -> Any:
    """`given` as an array like the example, if that loses nothing."""
    dtype = expected.dtype
    if type(given) is DotArray and given.dtype is dtype and given.shape == expected.shape != ():
        return np.asarray(given)
    if type(given) is float and dtype.kind == "f" and not expected.shape:
        return dtype.type(given)
    if isinstance(given, Operators) and (
        type(given._now()) is Node or (given.requires_grad and current_mode().recording)
    ):
        raise TraceError(
            "a Program runs on plain numbers, so it cannot be differentiated or traced: call the "
            "original function here, or compile the whole, as in tg.compile(tg.grad(f), ...)"
        )
    array = given if type(given) is np.ndarray and given.dtype is dtype else as_numbers(given)
    if array.shape != expected.shape:
        raise ShapeError(
            f"this Program was compiled for {name} of shape {expected.shape}, but got "
            f"{array.shape}: compile it again with an example of the new shape"
        )
    if array.dtype != dtype:
        if not (np.can_cast(array.dtype, dtype) or (dtype.kind == "f" and array.dtype.kind != "f")):
            raise TypeError(
                f"this Program was compiled for {name} of dtype {dtype}, which cannot hold "
                f"{array.dtype}: convert the argument, or compile it again with such an example"
            )
        array = array.astype(dtype)
    return array if array.ndim else array[()]
