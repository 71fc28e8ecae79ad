"""`tg.formula`: a function, or its derivative, as a person would write it."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..compiler.graph import Graph, Node
from ..compiler.spelling import ATOM, Names
from ..ops.arrays import SMALL, summary
from ..tensor.tensor import Tensor
from ..trees import flatten, leaf_paths
from .algebra import pi_op
from .latex import Latex
from .matrices import each_op, unit_op
from .names import for_console, printable
from .notation import MOST_ITEMS, Plain
from .simplify import Simplifier, TooLong

MOST_LINES = 100  # of a longer formula, only the two ends are shown
ENDS = 10
LONGEST_REPEAT = 30  # characters; a longer part that is used twice gets a name and its own line
LONGEST_PART = 80


@dataclass(frozen=True, repr=False)
class Formula:
    """An expression as `text` and as `latex`.

    The text is Python with NumPy's names. Its last line is the result. Any lines before it define
    parts that are long or used twice, or say in a comment what was taken from the example.
    `constants` holds the arrays that it names. Past 100 lines, a comment stands for the middle.

    >>> print(tg.formula(tg.grad(lambda x: np.exp(x) / 2), 1.0).latex)
    \\frac{\\partial f}{\\partial x} = \\frac{\\mathrm{e}^{x}}{2}
    """

    text: str
    latex: str
    constants: dict[str, np.ndarray] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return for_console(self.text)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {self.latex}$"


def formula(f: Callable[..., Any], *args: Any) -> Formula:
    """What `f` computes for arguments shaped like `args`, simplified as a person would.

    Values take the names of their Tensors, or else of the variables of `f`. Counts, such as the 4
    rows below, are those of `args`. Like any algebra, this cancels `x/x` without asking about 0.

    >>> tg.formula(tg.grad(lambda x: x**2 + 5 * np.sin(x)), 1.0)
    2*x + 5*cos(x)
    >>> def cost(w, X, y):
    ...     return ((X @ w - y) ** 2).mean() / 2
    >>> tg.formula(tg.grad(cost), np.ones(2), np.ones((4, 2)), np.ones(4))
    (X.T @ (X @ w - y))/4
    """
    if not callable(f):
        raise TypeError(
            f"formula needs a function and example arguments, not a {type(f).__name__}: write "
            "tg.formula(lambda w: w**2, 1.0). For a Tensor that is already computed, use tg.explain"
        )
    simplifier = Simplifier(_closed_over(f))
    try:
        graph = simplifier.simplify(f, args)
    except TooLong as error:
        return Formula(f"# {error}", Latex().words(str(error)))
    page = Page(graph, _argument_names(graph, args), simplifier)
    return Formula(page.text(), page.latex(_derivatives(f, graph)), page.constants)


class Page:
    """The lines of one formula, in both notations. `wishes` names the inputs of `graph`."""

    def __init__(self, graph: Graph, wishes: Sequence[Any], simplifier: Simplifier) -> None:
        self.graph = graph
        self.names = Names(["pi"] if any(x.op is pi_op for x in graph.nodes) else [])
        self.plain, self.math = Plain(), Latex(self._letter_for)
        self.lines: list[tuple[str, str]] = []
        self.constants: dict[str, np.ndarray] = {}
        self.counts: dict[int, str] = {}

        for x, wish in zip(graph.inputs, wishes):
            self._name(x, wish, "x")
        for x in graph.nodes:
            wish = simplifier.names.get(x)
            is_known_of = x in simplifier.facts.used
            if x.op is None and (wish or is_known_of or not 0 < x.size <= SMALL):
                self.constants[name := self._name(x, wish, "C")] = x.value
                if wish is None:
                    self.lines.append(self._comment(f"{name} = {summary(x.value)}"))
        name_of = lambda x: self.plain.show(x) if x in self.plain.named else "the labels"
        self.facts = [fact.format(name_of(x)) for x, fact in simplifier.facts.used.items()]
        uses = graph.uses()
        in_loop: set[Node] = set()  # these cannot have a line of their own, above the loop
        for x in graph.nodes:
            if x.op is unit_op:
                self._name(x, "E", "E")
            if x.op is unit_op or (x.op is not each_op and in_loop & {*x.parents.values()}):
                in_loop.add(x)
            if x not in self.plain.named:
                longest = LONGEST_REPEAT if uses[x] > 1 else LONGEST_PART
                self._write(x, np.inf if x in in_loop else longest)
        if len(self.lines) > MOST_LINES:
            gap = f"... {len(self.lines) - 2 * ENDS:,} more lines"
            self.lines[ENDS:-ENDS] = [self._comment(gap)]

    def text(self) -> str:
        lines = [f"# {fact}" for fact in self.facts] + [line for line, _ in self.lines]
        return "\n".join([*lines, self.plain.show(self.graph.result)])

    def latex(self, derivatives: list[tuple[Node, ...]]) -> str:
        """`derivatives` lists, for each output, the inputs by which it was differentiated."""
        outputs: list[Any] = self.graph.outputs
        if len(derivatives) != len(outputs) or len(outputs) > MOST_ITEMS:
            derivatives, outputs = derivatives[:1], [self.graph.result]
        rows = [line for _, line in self.lines]
        rows += [
            f"{self._left_side(by, x)} &= {self.math.show(x)}"
            for by, x in zip(derivatives, outputs)
        ]
        given = [f"{letter} = {n}" for n, letter in self.counts.items()]
        given += map(self.math.words, self.facts)
        rows[-1] += r" \qquad " + self.math.bracket(r",\ ".join(given)) if given else ""
        if len(rows) == 1:
            return rows[0].replace(" &= ", " = ", 1)
        return r"\begin{aligned} " + r" \\ ".join(rows) + r" \end{aligned}"

    def _left_side(self, by: tuple[Node, ...], result: Any) -> str:
        name = self.graph.name
        f = self.math.name(printable(name) if name.isidentifier() else "f")[0]
        if not by:
            return f + self.math.bracket(self.math.listed(self.graph.inputs[:MOST_ITEMS]))
        variables = [self.math.show(x, ATOM) for x in by]
        order = f"^{{{len(by)}}}" if by[1:] else ""
        if (
            len(set(by)) == 1
            and by[0].ndim
            and getattr(result, "shape", ()) == by[0].shape * len(by)
        ):
            return rf"\nabla_{{{variables[0]}}}{order} \, {f}"
        below = [f"{{{variables[0]}}}{order}"] if order and len(set(by)) == 1 else variables
        return rf"\frac{{\partial{order} {f}}}{{\partial " + r" \, \partial ".join(below) + "}"

    def _name(self, x: Node, wish: Any, stem: str) -> str:
        name = self.names.claim(wish and printable(str(wish)), stem)
        self.plain.call_it(x, name)
        self.math.call_it(x, name)
        return name

    def _comment(self, words: str) -> tuple[str, str]:
        return f"# {words}", "&" + self.math.words(words)

    def _letter_for(self, count: int) -> str:
        if count not in self.counts:
            free = [letter for letter in "nmN" if letter not in self.names.taken]
            self.counts[count] = self.names.claim(free[0] if free else None, "n")
        return self.counts[count]

    def _write(self, x: Node, longest: float) -> None:
        self.plain.text[x], self.math.text[x] = self.plain.spell(x), self.math.spell(x)
        text, latex = self.plain.show(x), self.math.show(x)
        if len(text) > longest and x is not self.graph.result:
            name = self._name(x, None, "u")
            self.lines.append((f"{name} = {text}", f"{self.math.show(x)} &= {latex}"))


def _derivatives(f: Callable[..., Any], graph: Graph) -> list[tuple[Node, ...]]:
    """For each output of `f`, the inputs by which the transforms differentiated it."""
    if (made := getattr(f, "_derivative_of", None)) is None:
        return [()]
    function, argnums, with_value = made
    inner = _derivatives(function, graph)
    variables = flatten([graph.arguments[i] for i in np.ravel(argnums)])[0]
    return (inner if with_value else []) + [(*by, x) for by in inner for x in variables]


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
    arrays |= {x.name or name: x._now() for name, x in variables.items() if type(x) is Tensor}
    return {name: x for name, x in arrays.items() if x.dtype.kind in "biuf"}
