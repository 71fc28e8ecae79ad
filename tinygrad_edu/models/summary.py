"""A fitted model in words."""

import numpy as np

from ..preprocessing import polynomial_names
from .data import SMALL_L2
from .definition import Definition, Fit, Params, form_of

MOST_TERMS = 30
MOST_EQUATIONS = 12


class Summary(str):
    """Text that keeps its lines when it is the last value in a notebook cell."""

    __repr__ = str.__str__


def describe(model: Definition, fit: Fit) -> Summary:
    form, result, lines = form_of(model), fit.result, [repr(model)]
    classes = [_one_line(str(label)) for label in getattr(model, "classes_", ())]
    count, probe = np.size(fit.params["b"]), np.array([-1e3, 0.5, 1e3])
    if not classes:
        is_plain = count == 1 and form.is_linear and np.array_equal(model.output(probe * 1), probe)
        sides = [_one_line(fit.features.target_name) or "y"] if is_plain else ["score"] * count
    elif count == 1:
        sides = [f"{'log-odds' if form.loss else 'score'} of {classes[1]} against {classes[0]}"]
    else:
        sides = [f"score of {label}" for label in classes]

    if form.is_linear:
        lines += _equations(fit, sides[:MOST_EQUATIONS])
        if len(sides) > MOST_EQUATIONS:
            lines.append(f"and {len(sides) - MOST_EQUATIONS:,} more equations: see coef_")
    else:
        lines += [f"{key}: shape {np.shape(value)}" for key, value in result.params.items()]
    if model.l2 is None and fit.chosen_l2 is not None:
        reason = ", as separable classes need" * (form.is_classifier and not fit.memory)
        lines.append(f"L2 penalty of {SMALL_L2:g} on the weights of standardised columns{reason}")
    elif model.l2 is None:
        lines.append("no L2 penalty")
    which = "the latest of " if fit.memory else ""  # partial_fit has not kept the others
    lines.append(f"loss {result.loss:.6g}, on {which}{fit.moments.rows:,} rows")
    return Summary("\n".join([*lines, f"{result.optimizer} {result.message}"]))


def _equations(fit: Fit, sides: list[str]) -> list[str]:
    """With enough digits to give the model's own scores, even where large terms cancel."""
    features, params = fit.features, fit.result.params
    names = [_one_line(name) for name in features.column_names]
    seen = fit.moments.first(len(params["w"]))
    spreads, sizes = np.sqrt(seen.variance), np.sqrt(seen.variance + seen.mean**2)
    signal = np.linalg.norm((fit.params["w"].T * spreads).ravel())

    def cancellation(params: Params, sizes: np.ndarray) -> float:
        terms = np.abs(params["w"].T) @ sizes + np.abs(params["b"])
        return float(np.max(terms) / signal) if signal else 1.0

    ratio = cancellation(params, sizes)
    if features.origin is not None:
        reach = np.abs(features.origin) + sizes[: features.columns]
        ratio = cancellation(
            params, np.array([reach[list(term)].prod() for term in features.terms])
        )
        if (
            not ratio < 1e4
        ):  # the plain powers would be unreadable, and may need more than 17 digits
            brackets = lambda name, x: f"({name} {'-+'[bool(x < 0)]} {abs(x):.17g})" if x else name
            names, params = [*map(brackets, names, features.origin)], fit.params
            ratio = cancellation(params, sizes)
    digits = int(np.clip(np.log10(max(ratio, 1)) + 5, 6, 17))
    names = polynomial_names(names, features.degree)
    pairs = zip(sides, np.atleast_2d(params["w"].T), np.atleast_1d(params["b"]))
    return [_equation(side, names, w, b, spreads, digits) for side, w, b in pairs]


def _equation(
    side: str, names: list[str], w: np.ndarray, b: float, spreads: np.ndarray, digits: int
) -> str:
    used = np.flatnonzero(w)
    shown = np.sort(used[np.argsort(-np.abs(w * spreads)[used], kind="stable")[:MOST_TERMS]])
    terms = [f"{'-' if w[j] < 0 else '+'} {abs(w[j]):.{digits}g} * {names[j]}" for j in shown]
    if len(used) > len(shown):
        terms.append(f"+ {len(used) - len(shown):,} terms that matter less")
    lines = [f"{side} = {b:.{digits}g}"]
    for term in terms:
        if len(lines[-1]) + len(term) >= 88:
            lines.append("   ")
        lines[-1] += f" {term}"
    return "\n".join(lines)


def _one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)
