"""From a function to the Nodes of its formula: record it, then replay the record with algebra."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..compiler import rewrites
from ..compiler.graph import Graph, Node, Recorder
from ..ops.kinds import Op
from ..tensor.mode import switched
from ..trees import tree_map
from . import algebra, identities, matrices
from .names import printable

MOST_STEPS = 10_000

# NumPy works these out before we see them, if the array is one that the function closes over.
DERIVED: list[Callable[[Any], Any]] = [lambda a: a, lambda a: a.T, lambda a: -a, lambda a: 1 - a]
DERIVED += [lambda a: -a.T, lambda a: 1 - a.T, lambda a: a - 1]


class TooLong(Exception):
    """Ends the recording of a function that nobody could read as a formula."""


class Simplifier(Recorder):
    """`arrays` are those that the function closes over. `names` and `facts` are what was used."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        super().__init__([self._watch])
        self.arrays = arrays
        self.names: dict[Node, str] = {}
        self.facts = identities.Facts({})
        self.steps: Counter[str] = Counter()
        self.counts: set[int] = set()

    def input(self, example: Any) -> Node:
        x = super().input(example)
        x.dtype = np.dtype(float) if x.dtype.kind == "f" else x.dtype  # conversions are clutter
        return x

    def simplify(
        self, f: Callable[..., Any], args: Sequence[Any], uses_facts: bool = True
    ) -> Graph:
        with switched(rewrite=_before_differentiating):
            graph = self.record(f, args)
        variables = {x.gradient_of for x in self.known.values()}
        if uses_facts:
            self.facts.data = {x: data for x, data in self.examples.items() if x not in variables}
        self.rewrites = [
            identities.IN_ANY_FORMULA,
            *[identities.IN_A_DERIVATIVE] * any(x.backward for x in graph.nodes),
            *(rewrites.drop_rearranging, algebra.move_numbers_out, rewrites.delay_broadcasts),
            *(rewrites.simplify_masks, rewrites.index_rows_by_label, matrices.assemble),
            *(rewrites.in_gradient(identities.IN_A_RULE), self.facts.add_up_probabilities),
            *(self.facts.choose_by_label, algebra.tidy_product, algebra.tidy_sum),
        ]
        self.known = {key: x for key, x in self.known.items() if key[0] == "written"}
        new = {x: x for x in graph.inputs}
        for x in graph.nodes:
            with switched(tracer=self, in_rule=x.backward, rewrite=None):
                inputs = [new[a] if type(a) is Node else a for a in x.inputs]
                new[x] = self.step(x.op, inputs, (x.shape, x.dtype)) if x.parents else self._leaf(x)
        with switched(tracer=self):
            result = tree_map(lambda x: self._finished(x, new[x]), graph.result)
        return dataclasses.replace(graph, result=result)

    def _watch(self, x: Node) -> Any:
        """Count the steps, and keep the n of each mean as a symbol in its gradient."""
        self.steps[x.op.name] += 1
        if self.steps.total() > MOST_STEPS:
            usual = ", ".join(printable(name) for name, _ in self.steps.most_common(3))
            raise TooLong(
                f"more than {MOST_STEPS:,} steps, mostly {usual}: "
                "tg.compile(f, *args).source writes them all out"
            )
        if x.op in (ops.mean_op, ops.mean_square):
            self.counts.add(x.inputs[0].size // max(x.size, 1))
        divisor = x.inputs[-1]
        if x.op is ops.divide and x.backward and type(divisor) is int and divisor in self.counts:
            return x.inputs[0] / algebra.written(algebra.count_op, divisor) if divisor > 1 else None
        return None

    def _leaf(self, x: Node) -> Node:
        if x.op is not None or not x.ndim:
            return x
        for derive in DERIVED:
            for name, array in self.arrays.items():
                may_be = array.size == x.size and (array.dtype.kind != "b" or derive is DERIVED[0])
                if may_be and np.array_equal(derive(array), x.value, equal_nan=True):
                    source = self.constant(array)
                    self.names.setdefault(source, name)
                    return self.conformed(derive(source), x.shape, x.dtype)
        return x

    def _finished(self, original: Node, x: Node) -> Node:
        """A gradient that is the same everywhere is written once."""
        if original.backward and x.op is ops.broadcast_op and not x.inputs[0].ndim:
            x = x.inputs[0]
        counted = algebra.with_counts(x) if rewrites.is_float(x) else x
        return self.conformed(counted, x.shape, x.dtype)


def _before_differentiating(op: Op, inputs: Sequence[Any]) -> Any:
    """A derivative is short in terms of sigmoid and softmax. A function is shown as written."""
    is_tracked = any(getattr(x, "requires_grad", False) for x in inputs)
    return identities.BEFORE_DIFFERENTIATING.rewrite(op, inputs) if is_tracked else None
