"""`tg.explain`: the chain rule, step by step, with the numbers."""

import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import ops
from ..compiler.rewrites import made_by
from ..core import unbroadcast
from ..ops.indexing import index_op
from ..ops.shapes import broadcast_op
from ..tensor.mode import current_mode, switched
from .formulas import record, write_out
from .names import printable, shown
from .tables import Row, Table
from .working import ENDS, MOST_STEPS, Link, Working

MOST_BRANCHES = 4
LONGEST_ADDITION = 60  # characters


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. It prints as aligned text, and a notebook shows it as tables.

    >>> "∂loss/∂w  =  6" in str(tg.explain(tg.Tensor(3.0, requires_grad=True, name="w") ** 2))
    True
    """

    _tables: list[Table]

    def __repr__(self) -> str:
        return "\n\n".join(table.text() for table in self._tables)

    def _repr_html_(self) -> str:
        return "<div>\n" + "\n".join(table.html() for table in self._tables) + "\n</div>"


def explain(loss: Any, gradient: Any = None) -> Explanation:
    """The working behind `loss.backward(gradient)`, without changing any `.grad`.

    Values take the names of their Tensors, or else of your variables.

    >>> x = tg.Tensor(3.0, requires_grad=True, name="x")
    >>> tg.explain(x**2 + x)
    Forward: the values
      x                =  3
      v1    =  x**2    =  9
      loss  =  v1 + x  =  12
    <BLANKLINE>
    Backward: the chain rule, from loss to the parameters
      step       incoming gradient  ×  local rule  =  contribution
      loss → v1  1                  ×  1           =  1
      loss → x   1                  ×  1           =  1
      v1 → x     1                  ×  2*x = 6     =  6
                 add the 2 branches of x: 1 + 6    =  7
    <BLANKLINE>
    Result: the gradients
      ∂loss/∂x  =  7
    """
    working = Working(loss, gradient, sys._getframe(1))
    return Explanation([_forward(working), _backward(working), _result(working)])


def _forward(working: Working) -> Table:
    rows: list[Row] = [(working.name[key], "=", shown(x)) for key, x in working.given.items()]
    for number, node in enumerate(working.steps):
        if working.hidden and number == ENDS:
            rows.append((f"... {len(working.hidden):,} more steps",))
        rows.append((working.name[node], "=", working.expression(node), "=", shown(node.data)))
    return Table("Forward: the values", rows)


def _backward(working: Working) -> Table:
    rows: list[Row] = []
    shares = defaultdict(list)
    after_gap = working.steps[ENDS - 1] if working.hidden else None
    last_link = {link.node.inputs[link.position]: link for link in working.links}
    for link in working.links:
        if link.node is after_gap:
            rows.append((f"... {len(working.hidden):,} more steps",))
            after_gap = None
        parent, share = link.node.inputs[link.position], link.share
        name = working.name[parent]
        rows += _chain_rule(working, link, f"{working.name[link.node]} → {name}")
        if share.shape != parent.data.shape:
            remark = f"{name} was broadcast to shape {share.shape}, so sum over its copies"
            share = unbroadcast(share, parent.data.shape)
            rows.append(("", remark, "=", shown(share)))
        shares[parent].append(share)
        if (uses := working.uses[parent]) > 1 and link is last_link[parent]:
            parts = [shown(part) for part in shares[parent][:MOST_BRANCHES]]
            addition = " + ".join(parts + ["..."] * (len(parts) < uses))
            remark = f"add the {uses:,} branches of {name}"
            remark += f": {addition}" if len(addition) <= LONGEST_ADDITION else ""
            rows.append(("", remark, "=", shown(working.gradients[parent])))
    title = f"Backward: the chain rule, from {working.name[working.loss]} to the parameters"
    return Table(title, rows, ("step", "incoming gradient", "×", "local rule", "=", "contribution"))


@np.errstate(all="ignore")
def _chain_rule(working: Working, link: Link, step: str) -> list[Row]:
    """The row for one link, and any remarks on it."""
    node, position, g, share = link
    remarks = []
    if not np.isfinite(share).all() and np.isfinite(g).all():
        remarks.append("the gradient turns NaN or infinite here")

    # Where the rule only multiplies, giving it ones leaves the local slope.
    multiplies = node.op.elementwise or (node.data.size == 1 and node.op is not index_op)
    if multiplies:
        slope = node.op.rules[position](np.ones_like(g)[()], node.data, *node.values)
        dropped = np.isnan(g * slope) & (share == 0)
        multiplies = np.allclose(np.where(dropped, 0, g * slope), share, 1e-5, 0, equal_nan=True)
    if multiplies:
        rule, is_single = _local_rule(working, link, None)
        slope = slope.flat[0] if is_single and slope.size else slope
        is_number = re.fullmatch(r"-?[\d./]+(e[-+]\d+)?", rule)
        row = (step, shown(g), "×", rule if is_number else f"{rule} = {shown(slope)}")
        remarks += ["dropped elements get 0, whatever their slope"] if dropped.any() else []
    else:
        g_name = "g" if "g" not in working.names.taken else "(incoming)"
        row = (step, f"{g_name} = {shown(g)}", "in", _local_rule(working, link, g_name)[0])
    return [(*row, "=", shown(share)), *[("", f"({remark})", "", "") for remark in remarks]]


def _local_rule(working: Working, link: Link, g_name: str | None) -> tuple[str, bool]:
    """The op's own rule, traced for a gradient called `g_name`, or else for ones.

    The second result says whether that is a single number, the same for every element.
    """
    node, keys = link.node, working.operands[link.node]
    named = {key: value for key, value in zip(keys, node.values) if key is not None}

    def rule(g: Any, out: Any, *symbols: Any) -> Any:
        symbol = dict(zip(named, symbols))
        inputs = [value if key is None else symbol[key] for key, value in zip(keys, node.values)]
        with switched(in_rule=True, rewrite=_keep_in_view):
            g = g if g_name else current_mode().tracer.constant(np.ones_like(link.g))
            return node.op.rules[link.position](g, out, *inputs)

    try:
        graph = record(rule, [link.g, node.data, *named.values()])
    except Exception:  # a user's rule may do anything, and its numbers are still worth showing
        return f"the rule of {printable(node.op.name)}", False
    wishes = [g_name or "(incoming)", working.name[node], *[working.name[key] for key in named]]
    lines = write_out(graph, wishes, {}).text.split("\n")
    is_single = made_by(graph.result, broadcast_op) and not graph.result.inputs[0].ndim
    return ", with ".join(line.removeprefix("# ") for line in lines[::-1]), is_single


def _keep_in_view(op: Any, inputs: tuple[Any, ...]) -> Any:
    """A formula leaves out the careful walk's masks, but in a second derivative one is a step."""
    return ops.where(*inputs, 0) if op is ops.keep else None


def _result(working: Working) -> Table:
    rows: list[Row] = []
    for parameter in working.parameters[:MOST_STEPS]:
        derivative = f"∂{working.name[working.loss]}/∂{working.name[parameter]}"
        rows.append((derivative, "=", shown(working.gradients[parameter])))
    if len(working.parameters) > MOST_STEPS:
        rows.append((f"... {len(working.parameters) - MOST_STEPS:,} more parameters",))
    return Table("Result: the gradients", rows)
