"""`tg.draw`: the graph of a loss, with the value and the gradient of every step."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import require
from .names import shown
from .working import Working

# Blue and orange stay apart for every kind of colour blindness, and the outlines differ too.
# Each kind has a fill, a Graphviz style, and Mermaid's brackets.
LOOKS = {
    "parameter": ("#a6d4f2", 'style="filled,rounded", penwidth=2', "()"),
    "data": ("#eeeeee", 'style="filled,dashed"', "[]"),
    "step": ("#ffffff", "style=filled", "[]"),
    "loss": ("#f5c869", "style=filled, peripheries=2", "[[]]"),
    "gap": ("#ffffff", 'style="filled,dotted"', "{{}}"),
}


@dataclass(frozen=True, repr=False)
class Drawing:
    """A graph as `dot` (Graphviz) and as `mermaid` text. A notebook shows it as a picture.

    >>> tg.draw(tg.Tensor(3.0, requires_grad=True) ** 2).mermaid.splitlines()[0]
    'flowchart TB'
    """

    dot: str
    mermaid: str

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
        return self.dot

    def _repr_svg_(self) -> str:
        return self._render("svg").decode()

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

    Parameters are blue, data is grey and the loss is orange. Names are chosen as in `explain`.

    >>> w = tg.Tensor(3.0, requires_grad=True, name="w")
    >>> print(tg.draw(np.exp(w - 3)).mermaid)
    flowchart TB
      n0("w<br>value 3<br>gradient 1"):::parameter
      n1["v1 = w - 3<br>value 0<br>gradient 1"]:::step
      n2[["loss = exp(v1)<br>value 1<br>gradient 1"]]:::loss
      n0 --> n1
      n1 --> n2
      ...
    """
    boxes, arrows = _layout(Working(loss, gradient, sys._getframe(1)))
    dot = ["digraph {", '  bgcolor="white"; nodesep=0.3; ranksep=0.3']
    dot.append('  node [shape=box, fontname="Helvetica", fontsize=11, margin="0.15,0.08"]')
    mermaid = ["flowchart TB"]
    for number, (kind, lines) in enumerate(boxes):
        fill, style, pair = LOOKS[kind]
        label = r"\n".join(map(_for_dot, lines))
        dot.append(f'  n{number} [label="{label}", fillcolor="{fill}", {style}]')
        label, half = "<br>".join(map(_for_mermaid, lines)), len(pair) // 2
        mermaid.append(f'  n{number}{pair[:half]}"{label}"{pair[half:]}:::{kind}')
    dot += [f"  n{start} -> n{end}" for start, end in arrows]
    mermaid += [f"  n{start} --> n{end}" for start, end in arrows]
    for kind, (fill, _, _) in LOOKS.items():
        mermaid.append(f"  classDef {kind} fill:{fill},stroke:#555555,color:#000000")
    mermaid.append('  %%{init: {"flowchart": {"wrappingWidth": 600}}}%%')  # an array on one line
    return Drawing("\n".join([*dot, "}"]), "\n".join(mermaid))


def _layout(working: Working) -> tuple[list[tuple[str, list[str]]], list[tuple[int, int]]]:
    """Each box's kind and lines, and the arrows between boxes by their numbers."""
    boxes: list[tuple[str, list[str]]] = []
    place = {}
    for key, value in [*working.given.items(), *[(node, node.data) for node in working.steps]]:
        title, kind = working.name[key], "parameter" if key in working.gradients else "data"
        if key not in working.given:
            title += f" = {working.expression(key)}"
            kind = "loss" if key is working.loss else "step"
        lines = [title, f"value {shown(value)}"]
        lines += [f"gradient {shown(working.gradients[key])}"] if kind != "data" else []
        place[key] = len(boxes)
        boxes.append((kind, lines))

    gap = len(boxes)  # one box stands for all the steps that are not shown
    boxes += [("gap", [f"{len(working.hidden):,} more steps"])] if working.hidden else []
    used = {parent for node in working.hidden for parent in node.parents.values()}
    arrows = [(number, gap) for key, number in place.items() if key in used]
    for node, keys in working.operands.items():
        arrows += [(place.get(key, gap), place[node]) for key in keys if key is not None]
    return boxes, arrows


def _for_dot(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _for_mermaid(text: str) -> str:
    """Mermaid reads HTML, Markdown and LaTeX in a label, but never in a character's number."""
    return re.sub(r"^\W|(?<=\d)[.)](?= )|_|[^\w ()\[\].,=+/×-]", lambda c: f"#{ord(c[0])};", text)
