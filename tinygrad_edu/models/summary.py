"""A fitted model in words."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..preprocessing import polynomial_names
from .fitting import column_names

if TYPE_CHECKING:
    from .model import Model

MOST_TERMS = 30
MOST_EQUATIONS = 12


class Summary(str):
    """Text that keeps its lines when it is the last value in a notebook cell."""

    __repr__ = str.__str__


def describe(model: Model) -> Summary:
    from .linear import LogisticRegression

    result = model.result_
    names = polynomial_names([_one_line(name) for name in column_names(model)], model._degree)
    weights, intercepts = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    classes = [_one_line(str(label)) for label in getattr(model, "classes_", ())]
    if not classes:
        is_plain = model._inherits("output") and len(weights) == 1
        sides = [_one_line(model._target_name) or "y"] if is_plain else ["score"] * len(weights)
    elif len(weights) == 1:
        scale = "log-odds" if model._inherits("row_loss", LogisticRegression) else "score"
        sides = [f"{scale} of {classes[1]} against {classes[0]}"]
    else:
        sides = [f"score of {label}" for label in classes]

    lines = [repr(model)]
    if model._inherits("scores"):
        for side, w, b in list(zip(sides, weights, intercepts))[:MOST_EQUATIONS]:
            lines.append(_equation(side, names, w, b, np.sqrt(model._seen.variance)))
        if len(sides) > MOST_EQUATIONS:
            lines.append(f"and {len(sides) - MOST_EQUATIONS:,} more equations: see coef_")
    else:
        lines += [f"{key}: shape {np.shape(value)}" for key, value in result.params.items()]
    which = "the latest of " if model._memory else ""  # partial_fit has not kept the others
    lines.append(f"objective {result.loss:.6g}, on {which}{model._seen.rows:,} rows")
    return Summary("\n".join([*lines, f"{result.optimizer} {result.message}"]))


def _equation(side: str, names: list[str], w: np.ndarray, b: float, spreads: np.ndarray) -> str:
    used = np.flatnonzero(w)
    shown = np.sort(used[np.argsort(-np.abs(w * spreads)[used], kind="stable")[:MOST_TERMS]])
    terms = [f"{'-' if w[j] < 0 else '+'} {abs(w[j]):.6g} * {names[j]}" for j in shown]
    if len(used) > len(shown):
        terms.append(f"+ {len(used) - len(shown):,} terms that matter less")
    lines = [f"{side} = {b:.6g}"]
    for term in terms:
        if len(lines[-1]) + len(term) >= 88:
            lines.append("   ")
        lines[-1] += f" {term}"
    return "\n".join(lines)


def _one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)
