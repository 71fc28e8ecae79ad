"""The manual is true: its code runs and prints what it shows, and its links and names exist.

The `python` blocks of a page run in order in one namespace. Each must print exactly the `text`
block that follows it, or nothing if there is none. In that text, `...` stands for anything.
"""

import ast
import doctest
import re
from pathlib import Path
from pkgutil import resolve_name

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.training import stopping

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)


def read(page):
    return (ROOT / page).read_text("utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", read(page), flags=re.M | re.S)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@each([page for page in PAGES if "```python" in read(page)])
def test_code_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = read(page)
    examples = list(EXAMPLE.finditer(text))
    assert len(examples) == text.count("```python")
    # The README is where a reader starts, so it must do its own importing.
    namespace = {"__name__": "__main__"} | ({} if page.name == "README.md" else dict(np=np, tg=tg))
    for example in examples:
        line = text.count("\n", 0, example.start()) + 1
        exec(compile("\n" * line + example[1], str(page), "exec"), namespace)
        printed, shown = capsys.readouterr().out.rstrip(), (example[2] or "").rstrip()
        matches = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert matches, f"{page.name}, line {line}, shows\n{shown}\nbut prints\n{printed}"
    plt.close("all")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    titles = [re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings]
    return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}


@each(PAGES)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme = read("README.md")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []


@pytest.mark.parametrize(
    "part", ["", "ops", "losses", "metrics", "preprocessing", "datasets", "optim", "models", "plot"]
)
def test_the_api_page_has_every_public_name(part):
    names = getattr(tg, part).__all__ if part else [*tg.__all__, "compile"]
    listed = re.findall(r"`(?:tg\.)?(\w+)", prose("docs/api.md"))
    assert set(names) - set(listed) == set()


def test_the_messages_on_the_errors_page_are_the_librarys_own():
    sources = [ast.parse(read(file)) for file in Path(tg.__file__).parent.rglob("*.py")]
    nodes = [node for source in sources for node in ast.walk(source)]
    strings = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    quoted = re.findall(r"“(.*?)”", read("docs/errors.md"))
    parts = [part.strip() for message in quoted for part in message.split("…")]
    assert parts and [part for part in parts if part not in strings] == []


LIMITS = {
    "A dense Jacobian or Hessian": "transforms.derivatives.LARGEST_JACOBIAN",
    "A Jacobian [taken row by row](engine.md#jacobians)": "transforms.derivatives.MOST_OUTPUTS",
    "Polynomial features": "preprocessing.MOST_FEATURES",
    "A table of those features": "preprocessing.MOST_NUMBERS",
    "A classifier": "models.classifier.MOST_CLASSES",
    "A confusion matrix": "metrics.MOST_CLASSES",
    "Decision regions": "plot.classes.MOST_REGIONS",
    "One figure": "plot.canvas.MOST_PANELS",
    "An array in `explain`, `draw` or `formula`": "ops.arrays.SMALL",
    "A graph in `explain` or `draw`": "show.working.MOST_STEPS",
    "A formula": "show.formulas.MOST_LINES",
    "A function in `formula`": "show.simplify.MOST_STEPS",
    "An equation in `summary()`": "models.summary.MOST_TERMS",
    "A `summary()`": "models.summary.MOST_EQUATIONS",
    "A History": "training.history.MOST_ENTRIES",
    "Data in a figure": "plot.canvas.MOST_POINTS",
    "An animation": "plot.paths.MOST_FRAMES",
    "A regularisation path": "plot.weights.MOST_LINES",
    "Weight images": "plot.weights.MOST_IMAGES",
}


def test_the_limits_on_the_errors_page_are_the_librarys_own():
    rows = re.findall(r"^\| (.*?) \| (\d[\d,]*)", read("docs/errors.md"), re.M)
    shown = {what: int(number.replace(",", "")) for what, number in rows}
    assert shown == {what: resolve_name(f"tinygrad_edu.{name}") for what, name in LIMITS.items()}


def test_the_tolerances_on_the_training_page_are_the_librarys_own():
    rows = re.findall(r"\| (\de-\d+) \| (\de-\d+) \|", read("docs/training.md"))
    shown = [stopping.Tolerance(float(step), float(gain)) for step, gain in rows]
    assert shown == [x for x in vars(stopping).values() if isinstance(x, stopping.Tolerance)]
