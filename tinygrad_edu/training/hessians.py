"""A loss's Hessian, compiled as one stack of walks once that will pay."""

import copy
from collections.abc import Callable

import numpy as np

from .. import ops
from ..compiler.backends import flat_function
from ..compiler.graph import Graph, Node, NodeRules
from ..compiler.rewrites import in_gradient, is_float, is_row
from ..core import Array
from ..ops.arrays import is_finite
from ..ops.matching import rule
from ..tensor.mode import no_grad
from ..transforms.derivatives import stacked_hessian
from ..transforms.stacks import MOST_NUMBERS
from .staging import NUMBERS_PER_UNIT, Compiled, Stager

MOST_PARAMETERS = 2_000  # the compiled code keeps a few matrices as large as the Hessian


def _small_first(stack: Node, b: Node, c: Node) -> Node | None:
    """`stack * b * c` in one pass over the stack. Only for Hessians: it can overflow."""
    is_smaller = b.shape == c.shape and b.size < stack.size
    return stack * (b * c) if is_smaller and stack.dtype == b.dtype == c.dtype else None


def _is_selection(x: Array) -> bool:
    """A constant matrix of zeros and ones, as the seeds of a stack are. It rounds nothing."""
    return _is_table(x) and x.value is not None and bool(np.isin(x.value, (0, 1)).all())


def _is_column(x: Array) -> bool:
    return _is_selection(x) and x.shape[1] == 1


def _is_table(x: Array) -> bool:
    return is_float(x) and x.ndim == 2


# Selecting last leaves one large product, (X.T * d) @ X, where there were two.
# fmt: off
STACK_RULES = NodeRules(
    rule(lambda a=is_float, b=is_float, c=is_float: a * b * c, _small_first),
    rule(lambda S=_is_selection, A=_is_table, d=is_row, B=_is_table: ((S @ A) * d) @ B,
         lambda S, A, d, B: S @ ((A * d) @ B) if A.shape[1:] == d.shape else None),
    rule(lambda S=_is_selection, A=_is_table, s=_is_column, d=is_row, B=_is_table:
             ((S @ A + s) * d) @ B,
         lambda S, A, s, d, B: ((S @ A) * d) @ B + s * (d @ B) if len(d) == len(B) else None),
    rule(lambda S=_is_selection, A=_is_table, s=_is_column, d=is_row:
             ops.sum_op((S @ A + s) * d, (1,), False),
         lambda S, A, s, d: S @ (A @ d) + s[:, 0] * d.sum() if A.shape[1:] == d.shape else None),
)
# fmt: on


class CompiledHessian:
    """Of `loss(w, *rows)`. `numbers` is about how many a gradient takes, for each parameter."""

    def __init__(self, loss: Callable[..., Array], stager: Stager, numbers: int) -> None:
        self.loss, self.stager, self.numbers = loss, stager, numbers
        self.work: float = stager.head_start
        self.compiled: Compiled | None = None
        self.has_tried = False

    def __call__(self, w: np.ndarray, *rows: np.ndarray) -> np.ndarray | None:
        """None if it is not compiled, or if the careful walk must look at a NaN or an infinity."""
        self.work += 2 + len(w) * self.numbers / NUMBERS_PER_UNIT / 3  # layers share the cost
        is_wanted = len(w) <= MOST_PARAMETERS and self.stager.choose(self.work) != "eager"
        if is_wanted and not self.has_tried:
            self.has_tried = True
            stager = copy.copy(self.stager)  # a failure here must not stop the gradient compiling
            if stager.used != "eager":
                stager.code = None  # that showed the loss to be safe, and checking copies its data
            stager.rewrites = [*stager.rewrites, in_gradient(STACK_RULES)]
            self.compiled = stager.compiled(self._traced, (w, *rows), _build, "hessian")
        if self.compiled is None:
            return None
        (matrix,) = self.compiled[0](w, *rows)
        return matrix if is_finite(matrix) else None

    @no_grad()
    def _traced(self, w: Array, *rows: Array) -> tuple[Array]:
        return (stacked_hessian(lambda w: self.loss(w, *rows), w),)


def _build(graph: Graph) -> Compiled | None:
    """Each array of the graph has a layer for each parameter, so it must be small or be split."""
    run, name = flat_function(graph, "numpy")  # BLAS is best at these products
    fits = all(x.size <= MOST_NUMBERS for x in graph.nodes if x.op)
    return (run, name) if fits or "row blocks" in name else None
