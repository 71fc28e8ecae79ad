"""A table of text, laid out for a terminal or for a notebook."""

import html
from dataclasses import dataclass
from itertools import zip_longest

from .names import beside, width

WIDEST = 100
# Text may go to a file or a pipe, and on Windows those lack these signs.
PLAIN_SIGNS = str.maketrans({"∂": "d", "→": "->"})
# No colour but a half-clear grey, so the notebook's own theme decides, light or dark.
STYLE = "text-align:left;padding:3px 8px;border-bottom:1px solid rgba(128,128,128,.3)"

# Rows end in a sign and a value. In a short row, the cell before those spreads over the gap.
Row = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    heading: Row = ()

    def text(self) -> str:
        """Aligned columns. Under a heading, rows that would wrap take a line for each value."""
        rows = [tuple(cell.translate(PLAIN_SIGNS) for cell in row) for row in self._all_rows()]
        lines = _aligned(rows)
        if self.heading and max(map(width, lines)) > WIDEST:
            lines = _aligned([line for row in rows for line in _folded(row)])
        return "\n".join([self.title, *lines])

    def html(self) -> str:
        lines = [f"<p><strong>{_escape(self.title)}</strong></p>"]
        lines.append('<table style="border-collapse:collapse;margin-left:0;table-layout:auto">')
        rows = self._all_rows()
        for row, edges in zip(rows, _edges(rows)):
            tag, font = ("th", "") if row is self.heading else ("td", ";font-family:monospace")
            cells = [
                f'<{tag} colspan="{end - start}" style="{STYLE}{font}">{_cell(cell)}</{tag}>'
                for cell, start, end in zip(row, edges, edges[1:])
            ]
            lines.append(f"<tr>{''.join(cells)}</tr>")
        return "\n".join([*lines, "</table>"])

    def _all_rows(self) -> list[Row]:
        return [self.heading, *self.rows] if self.heading else self.rows


def _edges(rows: list[Row]) -> list[list[int]]:
    """For each row, the column in which each cell starts, and then the number of columns."""
    columns = max(map(len, rows))
    wide = lambda row: max(len(row) - 3, 0)
    return [
        [i if i <= wide(row) else i + columns - len(row) for i in range(len(row) + 1)]
        for row in rows
    ]


def _aligned(rows: list[Row]) -> list[str]:
    split = lambda row: zip_longest(*[cell.split("\n") for cell in row], fillvalue="")
    rows = [line for row in rows for line in split(row)]  # a matrix takes several lines
    lines, edges = [""] * len(rows), _edges(rows)
    for column in range(edges[0][-1]):
        starting = [i for i in range(len(rows)) if column in edges[i][:-1]]
        margin = max(width(lines[i]) for i in starting) + 2
        for i in starting:
            lines[i] += " " * (margin - width(lines[i])) + rows[i][edges[i].index(column)]
    return [line.rstrip() for line in lines]


def _folded(row: Row) -> list[Row]:
    """`label, a, ×, b, =, c` on one line if it is short, or else with a line for each value."""
    if len(row) == 1:
        return [row]
    whole = beside(*[block for cell in row[1:] for block in ("  ", cell)][1:])
    if max(map(width, whole.split("\n"))) <= WIDEST * 0.7:
        return [(row[0], "", whole)]
    rest = [("", sign, value) for sign, value in zip(row[2::2], row[3::2]) if value]
    return [(row[0], "", row[1]), *rest]


def _cell(text: str) -> str:
    """The rows of a matrix keep their places. Anything else may wrap."""
    return f'<div style="white-space:pre">{_escape(text)}</div>' if "\n" in text else _escape(text)


def _escape(text: str) -> str:
    r"""A notebook reads $...$ and \(...\) as mathematics, unless a tag splits them up."""
    return html.escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
