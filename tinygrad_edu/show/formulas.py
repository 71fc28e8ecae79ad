"""`tg.formula`: a function, or its derivative, as a person would write it."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import ops
from ..compiler import rewrites
from ..compiler.graph import Graph, Node, same_values, trace
from ..ops.indexing import place_op
from ..ops.log_domain import mirror_op
from ..ops.reductions import count, mean_op, mean_square
from ..tensor.tensor import Tensor
from ..trees import flatten, leaf_paths, tree_map
from .algebra import EXACT, Algebra, count_op
from .names import SMALL, Names, printable, shown
from .notation import Latex, Plain, Term, array_op

MOST_STEPS = 10_000
MOST_LINES = 100  # of a longer formula, only the two ends are shown
ENDS = 10
LONGEST_REPEAT = 30  # characters; a longer part that is used twice gets a name and its own line
LONGEST_PART = 80


@dataclass(frozen=True, repr=False)
class Formula:
    """An expression as `text` and as `latex`.

    The text is Python with NumPy's names. Its last line is the result, and any lines before it
    define parts that are long or used twice. `constants` holds the arrays that it names.
    Past 100 lines, a comment stands for the middle ones.

    >>> tg.formula(lambda x: np.exp(x) / 2, 1.0).latex
    '\\\\frac{\\\\mathrm{e}^{x}}{2}'
    """

    text: str
    latex: str
    constants: dict[str, np.ndarray] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex}$"


def formula(f: Callable[..., Any], *args: Any) -> Formula:
    """What `f` computes for arguments shaped like `args`, simplified as a person would.

    Values take the names of their Tensors, or else of the variables of `f`. Counts, such as the 4
    rows below, are those of `args`. Like any algebra, this cancels `x/x` without asking about 0.

    >>> tg.formula(tg.grad(lambda x: x**2 + 5 * np.sin(x)), 1.0)
    2*x + 5*cos(x)
    >>> def cost(w, x, y):
    ...     return ((w * x - y) ** 2).mean() / 2
    >>> tg.formula(tg.grad(cost), 0.5, np.ones(4), np.ones(4))
    mean((w*x - y)*x)
    """
    if not callable(f):
        raise TypeError(
            f"formula needs a function and example arguments, not a {type(f).__name__}: write "
            "tg.formula(lambda w: w**2, 1.0). For a Tensor that is already computed, use tg.explain"
        )
    try:
        graph = record(f, args)
    except TooLong as error:
        return Formula(f"# {error}", Latex({}).words(str(error)))
    return write_out(graph, _argument_names(graph, args), _closed_over(f))


class TooLong(Exception):
    """Ends the recording of a function that nobody could read as a formula."""


def record(f: Callable[..., Any], args: Sequence[Any]) -> Graph:
    """Trace `f`, keeping the n of each mean as a symbol in its gradient."""
    counts: dict[int, Node] = {}
    steps: Counter[str] = Counter()

    def watch(x: Node) -> Any:
        steps[x.op.name] += 1
        if steps.total() > MOST_STEPS:
            usual = ", ".join(printable(name) for name, _ in steps.most_common(3))
            raise TooLong(
                f"more than {MOST_STEPS:,} steps, mostly {usual}: "
                "tg.compile(f, *args).source writes them all out"
            )
        if x.op is mirror_op:
            return 0
        if x.op in (mean_op, mean_square):
            n = count(x.inputs[0], x.inputs[1] if x.op is mean_op else None)
            if n > 1:
                counts.setdefault(n, Node(count_op, [n], (), x.dtype))
        if x.op is ops.divide and x.backward and type(x.inputs[1]) is int and x.inputs[1] in counts:
            return x.inputs[0] / counts[x.inputs[1]]
        return rewrites.reuse_softmax_work(x) if rewrites.made_by(x.inputs[0], place_op) else None

    return trace(f, args, [watch, *EXACT])


def write_out(graph: Graph, wishes: Sequence[Any], arrays: dict[str, np.ndarray]) -> Formula:
    """`graph` as a Formula. `wishes` names its inputs, and `arrays` may name its constants."""
    algebra, names = Algebra(graph), Names()
    result = tree_map(algebra.result, graph.result)
    terms, uses = _needed(result, list(algebra.made.values()))
    named = {algebra.leaves[x]: names.claim(wish, "x") for x, wish in zip(graph.inputs, wishes)}

    constants, notes = {}, []
    for x, leaf in algebra.leaves.items():
        if x.value is not None and uses[leaf]:
            wish = next((name for name in arrays if same_values(arrays[name], x.value)), None)
            if wish is None and 0 < x.size <= SMALL:
                leaf.op, leaf.inputs = array_op, (x.value.tolist(),)
                terms.insert(0, leaf)
                continue
            named[leaf] = names.claim(wish, "C")
            constants[named[leaf]] = x.value
            notes += [f"{named[leaf]} = {shown(x.value)}"] if wish is None else []

    text, latex = Plain(named), Latex(named)
    lines = [(f"# {note}", "&" + latex.words(note)) for note in notes]
    for term in terms:
        text.known[term], latex.known[term] = text.spell(term), latex.spell(term)
        limit = LONGEST_REPEAT if uses[term] > 1 else LONGEST_PART
        if len(text.show(term)) > limit and term is not result:
            name, written = names.claim(None, "u"), (text.show(term), latex.show(term))
            text.known[term], latex.known[term] = text.name(name), latex.name(name)
            lines.append((f"{name} = {written[0]}", f"{latex.show(term)} &= {written[1]}"))
    if len(lines) > MOST_LINES:
        gap = f"... {len(lines) - 2 * ENDS:,} more lines"
        lines[ENDS:-ENDS] = [(f"# {gap}", "&" + latex.words(gap))]

    whole = latex.show(result)
    if lines:
        rows = r" \\ ".join([*(line for _, line in lines), "&" + whole])
        whole = rf"\begin{{aligned}} {rows} \end{{aligned}}"
    return Formula("\n".join([*(line for line, _ in lines), text.show(result)]), whole, constants)


def _needed(result: Any, made: list[Term]) -> tuple[list[Term], Counter[Term]]:
    """The Terms that `result` uses, each after its own inputs, and how often each is used."""
    uses = Counter(x for x in flatten(result)[0] if isinstance(x, Term))
    for term in reversed(made):
        if uses[term]:
            uses.update(x for x in flatten(term.inputs)[0] if isinstance(x, Term))
    return [term for term in made if uses[term]], uses


def _argument_names(graph: Graph, args: Sequence[Any]) -> list[Any]:
    """A Tensor's own name, else its key in a dict, else its place among the arguments of `f`."""
    wishes = []
    for given, (position, *keys) in zip(flatten(args)[0], leaf_paths(args)):
        wish = dict(enumerate(graph.argument_names)).get(position, "x")
        for key in keys:
            wish = key if isinstance(key, str) else f"{wish}[{key}]"
        wishes.append(given.name if isinstance(given, Tensor) and given.name else wish)
    return wishes


def _closed_over(f: Callable[..., Any]) -> dict[str, np.ndarray]:
    """The arrays that `f` reads from outside itself, by the names that it uses for them."""
    f = inspect.unwrap(f)
    if not inspect.isfunction(f):
        return {}
    found = inspect.getclosurevars(f)
    variables = {**found.globals, **found.nonlocals}
    arrays = {name: x for name, x in variables.items() if isinstance(x, np.ndarray)}
    return arrays | {x.name or name: x._now() for name, x in variables.items() if type(x) is Tensor}
