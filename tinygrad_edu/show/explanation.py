"""`tg.explain`: the chain rule, step by step, with the numbers."""

import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import unbroadcast
from ..ops.arrays import summary
from .names import beside, for_console, laid_out
from .tables import Row, Table
from .working import ENDS, MOST_STEPS, Link, Working

MOST_BRANCHES = 4
LONGEST_ADDITION = 60  # characters


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. It prints as aligned text, and a notebook shows it as tables.

    >>> "dloss/dw  =  6" in str(tg.explain(tg.Tensor(3.0, requires_grad=True, name="w") ** 2))
    True
    """

    _tables: list[Table]

    def __repr__(self) -> str:
        return for_console("\n\n".join(table.text() for table in self._tables))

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
      step        incoming gradient  ×  local rule  =  contribution
      loss -> v1  1                  ×  1           =  1
      loss -> x   1                  ×  1           =  1
      v1 -> x     1                  ×  2*x = 6     =  6
                  add the 2 branches of x: 1 + 6    =  7
    <BLANKLINE>
    Result: the gradients
      dloss/dx  =  7
    """
    working = Working(loss, gradient, sys._getframe(1))
    return Explanation([_forward(working), _backward(working), _result(working)])


def _forward(working: Working) -> Table:
    rows: list[Row] = [(working.name[key], "=", laid_out(x)) for key, x in working.given.items()]
    for number, node in enumerate(working.steps):
        if working.hidden and number == ENDS:
            rows.append((f"... {len(working.hidden):,} more steps",))
        rows.append((working.name[node], "=", working.expression(node), "=", laid_out(node.data)))
    return Table("Forward: the values", rows)


def _backward(working: Working) -> Table:
    rows: list[Row] = []
    shares = defaultdict(list)
    after_gap = working.steps[ENDS - 1] if working.hidden else None
    last_link = {link.node.parents[link.position]: link for link in working.links}
    for link in working.links:
        if link.node is after_gap:
            rows.append((f"... {len(working.hidden):,} more steps",))
            after_gap = None
        parent, share = link.node.parents[link.position], link.share
        name = working.name[parent]
        rows += _chain_rule(working, link, f"{working.name[link.node]} → {name}")
        if share.shape != parent.data.shape:
            remark = f"{name} was broadcast to shape {share.shape}, so sum over its copies"
            share = unbroadcast(share, parent.data.shape)
            rows.append(("", remark, "=", laid_out(share)))
        shares[parent].append(share)
        if (uses := working.uses[parent]) > 1 and link is last_link[parent]:
            parts = [summary(part) for part in shares[parent][:MOST_BRANCHES]]
            addition = " + ".join(parts + ["..."] * (len(parts) < uses))
            remark = f"add the {uses:,} branches of {name}"
            remark += f": {addition}" if len(addition) <= LONGEST_ADDITION else ""
            rows.append(("", remark, "=", laid_out(working.gradients[parent])))
    title = f"Backward: the chain rule, from {working.name[working.loss]} to the parameters"
    return Table(title, rows, ("step", "incoming gradient", "×", "local rule", "=", "contribution"))


def _chain_rule(working: Working, link: Link, step: str) -> list[Row]:
    """The row for one link, and any remarks on it."""
    rule, g, remarks = working.local_rule(link), laid_out(link.g), []
    if not np.isfinite(link.share).all() and np.isfinite(link.g).all():
        remarks.append("the gradient turns NaN or infinite here")
    if rule.drops:
        remarks.append("dropped elements get 0, whatever their slope")
    if rule.slope is None:
        row = (beside(f"{working.incoming} = ", g), "in", rule.text)
    else:
        row = (
            g,
            "×",
            rule.text if rule.is_number else beside(f"{rule.text} = ", laid_out(rule.slope)),
        )
    return [
        (step, *row, "=", laid_out(link.share)),
        *[("", f"({text})", "", "") for text in remarks],
    ]


def _result(working: Working) -> Table:
    rows: list[Row] = []
    for parameter in working.parameters[:MOST_STEPS]:
        derivative = f"∂{working.name[working.loss]}/∂{working.name[parameter]}"
        rows.append((derivative, "=", laid_out(working.gradients[parameter])))
    if len(working.parameters) > MOST_STEPS:
        rows.append((f"... {len(working.parameters) - MOST_STEPS:,} more parameters",))
    return Table("Result: the gradients", rows)
