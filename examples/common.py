"""What the examples share: headings, and figures that are saved beside them."""

from pathlib import Path

from tinygrad_edu.errors import require

plt = require("matplotlib.pyplot", "plot")
FIGURES = Path(__file__).resolve().parent / "figures"


def heading(text):
    print(f"\n{text}\n{'-' * len(text)}")


def panels(count=1):
    """Start a figure. Returns its axes, or a row of `count` of them."""
    return plt.subplots(1, count, figsize=(1.5 + 4.5 * count, 4.2), layout="constrained")[1]


def figure_path(name):
    FIGURES.mkdir(exist_ok=True)
    return FIGURES / name


def save(name):
    """Save the latest figure, and close it."""
    plt.savefig(figure_path(name))
    plt.close()
    print(f"saved {figure_path(name)}")
