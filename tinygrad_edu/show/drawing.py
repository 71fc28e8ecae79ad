"""`tg.draw`: the graph of a loss, with the value and the gradient of every step."""

import base64
import os
import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import require
from ..ops.arrays import summary
from .names import for_console, laid_out
from .working import Link, Working

# Blue and orange stay apart for every kind of colour blindness, and the outlines differ too.
# Each kind has a fill, a Graphviz style, and Mermaid's brackets.
LOOKS = {
    "parameter": ("#a6d4f2", 'style="filled,rounded", penwidth=2', "()"),
    "data": ("#eeeeee", 'style="filled,dashed"', "[]"),
    "step": ("#ffffff", "style=filled", "[]"),
    "loss": ("#f5c869", "style=filled, peripheries=2", "[[]]"),
    "gap": ("#ffffff", 'style="filled,dotted"', "{{}}"),
}
INK = "#a03000"  # of the local derivatives
MERMAID_STYLE = "stroke:#555555,color:#000000,font-family:monospace,text-align:left"
MERMAID_LAYOUT = '{"wrappingWidth": 600, "rankSpacing": 20, "nodeSpacing": 20, "padding": 6}'


@dataclass(frozen=True, repr=False)
class Drawing:
    """A graph as `dot` (Graphviz) and as `mermaid` text. A notebook shows it as a picture.

    >>> tg.draw(tg.Tensor(3.0, requires_grad=True) ** 2).mermaid.splitlines()[0]
    'flowchart LR'
    """

    dot: str
    mermaid: str
    _words: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file whose name ends in .svg or .png. This needs Graphviz.

        >>> tg.draw(tg.Tensor(3.0, requires_grad=True) ** 2).save("graph.jpg")
        Traceback (most recent call last):
        ValueError: cannot save a drawing as 'graph.jpg': end the name in .svg or .png
        """
        path = Path(path)
        kind = path.suffix.lower()[1:]
        if kind not in ("svg", "png"):
            raise ValueError(
                f"cannot save a drawing as {path.name!r}: end the name in .svg or .png"
            )
        path.write_bytes(self._render(kind))

    def __repr__(self) -> str:
        return for_console(self.dot)

    def _repr_svg_(self) -> str | None:
        try:
            return self._render("svg").decode()
        except (ImportError, RuntimeError):
            return None

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """Without Graphviz, JupyterLab draws the Mermaid text. Other notebooks list the boxes."""
        picture = {"text/vnd.mermaid": self.mermaid}
        if svg := self._repr_svg_():
            # As HTML, a wide picture shrinks to fit its cell. As SVG alone, it would scroll.
            source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
            image = f'<img src="{source}" alt="the graph of the loss" style="max-width:100%">'
            picture = {"image/svg+xml": svg, "text/html": image}
        return picture | {"text/plain": self._words}

    def _render(self, kind: str) -> bytes:
        graphviz = require("graphviz", "plot")
        try:
            return graphviz.pipe("dot", kind, self.dot.encode())
        except graphviz.ExecutableNotFound:
            raise RuntimeError(
                "a picture needs Graphviz's dot program: install it (apt, brew, conda or winget "
                "install graphviz), or print the drawing's .mermaid or .dot text"
            ) from None


def draw(loss: Any, gradient: Any = None) -> Drawing:
    """The graph behind `loss.backward(gradient)`, without changing any `.grad`.

    Parameters are blue, data is grey and the loss is orange. Each arrow carries the local
    derivative of its head by its tail. Names are chosen as in `explain`.

    >>> w = tg.Tensor(3.0, requires_grad=True, name="w")
    >>> print(tg.draw(np.exp(w - 3)).mermaid)
    flowchart LR
      n0("w<br>value 3<br>gradient 1"):::parameter
      n1["v1 = w - 3<br>value 0<br>gradient 1"]:::step
      n2[["loss = exp(v1)<br>value 1<br>gradient 1"]]:::loss
      n0 -->|"1"| n1
      n1 -->|"loss<br>#61; 1"| n2
      ...
    """
    boxes, arrows = _layout(Working(loss, gradient, sys._getframe(1)))
    font = 'fontname="Courier", fontsize=9'
    dot = ["digraph {", '  rankdir=LR; bgcolor="white"; nodesep=0.25; ranksep=0.2']
    dot += [
        f'  node [shape=box, {font}, margin="0.1,0.06"]',
        f'  edge [{font}, arrowsize=0.5, fontcolor="{INK}"]',
    ]
    mermaid = ["flowchart LR"]
    for number, (kind, text) in enumerate(boxes):
        fill, style, pair = LOOKS[kind]
        dot.append(f'  n{number} [label="{_for_dot(text)}", fillcolor="{fill}", {style}]')
        half = len(pair) // 2
        mermaid.append(f'  n{number}{pair[:half]}"{_for_mermaid(text)}"{pair[half:]}:::{kind}')
    for start, end, text in arrows:
        dot.append(f"  n{start} -> n{end}" + (f' [label="{_for_dot(text)}"]' if text else ""))
        mermaid.append(
            f"  n{start} -->" + (f'|"{_for_mermaid(text)}"|' if text else "") + f" n{end}"
        )
    for kind, (fill, _, _) in LOOKS.items():
        mermaid.append(f"  classDef {kind} fill:{fill},{MERMAID_STYLE}")
    mermaid.append(f'  %%{{init: {{"flowchart": {MERMAID_LAYOUT}}}}}%%')
    words = "\n\n".join(
        [*[text for _, text in boxes], "(Install Graphviz to see this as a picture.)"]
    )
    return Drawing("\n".join([*dot, "}"]), "\n".join(mermaid), words)


def _layout(working: Working) -> tuple[list[tuple[str, str]], list[tuple[int, int, str]]]:
    """Each box's kind and text, and the arrows between boxes by their numbers, with their text."""
    boxes: list[tuple[str, str]] = []
    place = {}
    for key, value in [*working.given.items(), *[(node, node.data) for node in working.steps]]:
        title, kind = working.name[key], "parameter" if key in working.gradients else "data"
        if key not in working.given:
            title += f" = {working.expression(key)}"
            kind = "loss" if key is working.loss else "step"
        lines = [title, _labelled("value", value)]
        lines += [_labelled("gradient", working.gradients[key])] if kind != "data" else []
        place[key] = len(boxes)
        boxes.append((kind, "\n".join(lines)))

    gap = len(boxes)  # one box stands for all the steps that are not shown
    boxes += [("gap", f"{len(working.hidden):,} more steps")] if working.hidden else []
    used = {parent for node in working.hidden for parent in node.parents.values()}
    arrows = [(number, gap, "") for key, number in place.items() if key in used]
    labels = {
        (link.node, link.position): _local_derivative(working, link) for link in working.links
    }
    for node, keys in working.operands.items():
        for position, key in enumerate(keys):
            if key is not None:
                arrows.append((place.get(key, gap), place[node], labels.get((node, position), "")))
    return boxes, arrows


def _labelled(word: str, value: Any) -> str:
    """An array goes under its label, since the picture is short of width."""
    text = re.sub(r"(?<=[ \[\n]) ", "\xa0", laid_out(value))  # plain spaces would be merged
    return word + ("\n" if value.ndim else " ") + text


def _local_derivative(working: Working, link: Link) -> str:
    rule = working.local_rule(link)
    has_value = rule.slope is not None and not rule.slope.ndim and not rule.is_number
    text = textwrap.fill(rule.text, 18, break_long_words=False, break_on_hyphens=False)
    return f"{text}\n= {summary(rule.slope)}" if has_value else text


def _for_dot(text: str) -> str:
    """Graphviz sets a line flush left if it ends in backslash l."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return escaped.replace("\n", r"\l") + r"\l"


def _for_mermaid(text: str) -> str:
    """Mermaid reads HTML, Markdown and LaTeX in a label, but never in a character's number."""
    special = r"^\W|(?<=\d)[.)](?= )|_|[^\w ()\[\].,=+/×-]"
    lines = text.split("\n")
    return "<br>".join(re.sub(special, lambda c: f"#{ord(c[0])};", line) for line in lines)
