"""Imports point down the layers, never up, and only NumPy is needed to start."""

import ast
import graphlib
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_edu
from tinygrad_edu.errors import require

PACKAGE = Path(tinygrad_edu.__file__).parent

# From the top down.
LAYERS = [
    {"plot", "datasets", "testing"},
    {"models"},
    {"training"},
    {"optim", "losses", "metrics", "preprocessing"},
    {"moments", "tables", "estimator"},
    {"show"},
    {"compiler"},
    {"checks"},
    {"transforms", "numpy"},
    {"tensor"},
    {"ops"},
    {"core", "errors", "options", "trees"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
# Side by side, and know nothing of each other.
STRANGERS = [{"plot", "datasets"}, {"plot", "testing"}, {"datasets", "testing"}]

FILES = sorted(str(file.relative_to(PACKAGE).as_posix()) for file in PACKAGE.rglob("*.py"))
FILES.remove("__init__.py")  # the front door, above every layer


def imported_names(file, source):
    """The full name of everything that `source` imports, inside functions too."""
    package = ".".join(["tinygrad_edu", *Path(file).parent.parts])
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(file, source):
    here = Path(file).parts[0].removesuffix(".py")
    assert here in DEPTH, f"give {here} a place in LAYERS"
    found = []
    for name in imported_names(file, source):
        top, there, *_ = [*name.split("."), None]
        if top == "tinygrad_edu":
            if DEPTH.get(there, -1) < DEPTH[here] or {here, there} in STRANGERS:
                found.append(name)
    return found


@pytest.mark.parametrize("file", FILES)
def test_imports_point_down(file):
    assert forbidden_imports(file, (PACKAGE / file).read_text("utf-8")) == []


@pytest.mark.parametrize(
    "file, source",
    [
        ("ops/a.py", "from ..compiler import graph"),
        ("tensor/__init__.py", "def f():\n    from .. import losses"),
        ("losses.py", "import tinygrad_edu.training.loop"),
        ("show/a.py", "import tinygrad_edu as tg"),
        ("models/a.py", "from tinygrad_edu import Tensor"),
        ("plot/a.py", "from ..datasets import load_iris"),
    ],
)
def test_a_forbidden_import_is_noticed(file, source):
    assert len(forbidden_imports(file, source)) == 1


def imported_files(file, source):
    """The files that `source` imports by name. `from . import a` needs a.py, not __init__.py."""
    for name in imported_names(file, source):
        top, *parts = name.split(".")
        while top == "tinygrad_edu" and parts:
            path = "/".join(parts)
            if found := {f"{path}.py", f"{path}/__init__.py"}.intersection(FILES):
                yield from found
                break
            parts.pop()


def import_order(sources):
    needs = {file: set(imported_files(file, source)) for file, source in sources.items()}
    return list(graphlib.TopologicalSorter(needs).static_order())


def test_no_files_import_each_other():
    order = import_order({file: (PACKAGE / file).read_text("utf-8") for file in FILES})
    assert sorted(order) == FILES


def test_a_circle_is_noticed_even_through_a_third_file_and_inside_a_function():
    circle = {
        "tensor/node.py": "def f():\n    from .tensor import Tensor",
        "tensor/tensor.py": "from . import guards",
        "tensor/guards.py": "from .node import Node",
    }
    with pytest.raises(graphlib.CycleError):
        import_order(circle)


def test_importing_the_package_imports_no_other_library_than_numpy():
    program = (
        "import sys, numpy, numpy.random; before = set(sys.modules); import tinygrad_edu;"
        "print(*{name.split('.')[0] for name in set(sys.modules) - before})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=PACKAGE.parent, text=True)
    assert set(loaded.split()) - sys.stdlib_module_names - {"numpy"} == {"tinygrad_edu"}


def test_a_missing_extra_gives_one_line_with_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(
        ImportError, match=r'^this needs matplotlib: run pip install "\.\[plot\]".*$'
    ):
        require("matplotlib.pyplot", "plot")
