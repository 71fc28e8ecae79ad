"""Showing the working: `explain` in a table, `formula` in symbols, `draw` in a picture.

`working` watches the engine's backward walk, for `explanation` and `drawing`. For `formulas`,
`simplify` traces a function and tidies the trace with `algebra`, `identities` and `matrices`, and
`notation` and `latex` write it down. None of them knows a derivative: every rule shown is traced
from its op.
"""

from .drawing import Drawing, draw
from .explanation import Explanation, explain
from .formulas import Formula, formula

__all__ = ["Drawing", "Explanation", "Formula", "draw", "explain", "formula"]
