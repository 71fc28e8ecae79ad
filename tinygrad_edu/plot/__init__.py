"""Figures, one call each. They need matplotlib, which is imported when the first is drawn.

Each takes `ax=` to draw into and returns the axes, so matplotlib can change or save the result.
Colours, fonts and sizes come from matplotlib's style: try `plt.rcParams["font.size"] = 14`.

>>> ax = tg.plot.cost(lambda w: (w - 1) ** 2, (-1, 3)).set(title="A bowl")
"""

from .classes import confusion_matrix, decision_regions
from .curves import learning_curves
from .fits import fit
from .interactive import click, slider
from .landscape import contour, cost, surface
from .paths import animate, descent
from .weights import regularization_path, weight_images

__all__ = [
    "fit",
    "cost",
    "contour",
    "surface",
    "descent",
    "animate",
    "learning_curves",
    "regularization_path",
    "decision_regions",
    "confusion_matrix",
    "weight_images",
    "slider",
    "click",
]
