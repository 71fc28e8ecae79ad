"""What a notebook shows, from a real kernel."""

import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

TOUR = Path(__file__).resolve().parent.parent / "examples" / "tour.ipynb"
WIDGET = "application/vnd.jupyter.widget-view+json"

CELLS = {
    "start": "import gc, signal, matplotlib.pyplot as plt, numpy as np, tinygrad_edu as tg",
    "still slider": "live = tg.plot.slider([1, 2, 3], [1, 2, 3])",
    "still click": "live = tg.plot.click([1, 2, 3], [1, 2, 3])",
    "interrupt": """
def press_stop(snapshot):
    if snapshot.step == 5:
        signal.raise_signal(signal.SIGINT)  # which is what Jupyter's stop button sends

sgd = tg.optim.SGD(lr=0.01)
run = tg.minimize(lambda w: w**2, 1.0, optimizer=sgd, callback=press_stop)
""",
    "afterwards": "print(run.status, run.steps, round(run.params, 4), tg.grad(np.square)(3.0))",
    "switch": "%matplotlib widget",
    "slider": "tg.plot.slider([1, 2, 3], [1, 2, 3]);",
    "click": "tg.plot.click([1, 2, 3], [1, 2, 3]);",
    "mouse": """
def send(ax, kind, point, buttons):
    ax.figure.canvas.draw()
    x, y = ax.transData.transform(point)
    message = {"type": kind, "x": x, "y": ax.figure.bbox.height - y, "button": 0}
    ax.figure.canvas._handle_message(None, message | {"buttons": buttons, "modifiers": []}, [])
    print(*[f"{float(part[4:]):.1f}" for part in ax.figure.axes[0].get_title().splitlines()])

gc.collect()
slider, click = map(plt.figure, plt.get_fignums())
(track,) = slider.axes[1].child_axes
send(track, "button_press", (2, 0.5), buttons=1)
send(track, "motion_notify", (1.5, 0.5), buttons=1)
send(track, "motion_notify", (0.5, 0.5), buttons=0)
send(click.axes[1], "button_press", (0.5, 1), buttons=1)
""",
    "animation": "tg.plot.animate([2, 1], loss=abs)",
    "no Graphviz": """
import os
os.environ["PATH"] = ""
tg.draw(tg.Tensor(3.0, requires_grad=True, name="w") ** 2)
""",
}


def execute(notebook, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MPLBACKEND")  # so that the kernel shows figures in the notebook
        patch.setenv("IPYTHONDIR", str(folder))
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        return nbclient.execute(notebook, cwd=str(folder), timeout=300).cells


def text(outputs):
    return "".join(out.get("text") or out.data["text/plain"] for out in outputs)


def count(kind, outputs):
    return sum(kind in out.get("data", {}) for out in outputs)


def test_live_and_still_figures_and_an_interrupted_run(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS.values())])
    shown = {name: cell.outputs for name, cell in zip(CELLS, execute(notebook, tmp_path))}
    for name in ["slider", "click"]:
        note, picture = shown[f"still {name}"]
        assert note.name == "stdout" and "%matplotlib widget" in note.text
        assert "image/png" in picture.data
        assert count(WIDGET, shown[name]) == len(shown[name]) == 1
    assert text(shown["afterwards"]) == f"interrupted 5 {0.98**5:.4f} 6.0\n"
    assert text(shown["mouse"]).splitlines() == ["2.0 0.0", "1.5 0.0", "1.5 0.0", "0.5 1.0"]
    (player,) = shown["animation"]
    assert "<script" in player.data["text/html"]
    (graph,) = shown["no Graphviz"]
    assert graph.data.keys() == {"text/vnd.mermaid", "text/plain"}
    assert "gradient 6" in graph.data["text/vnd.mermaid"] and "gradient 6" in text([graph])


def test_the_tour_is_stored_clean_and_runs(tmp_path):
    notebook = nbformat.read(TOUR, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    cells = [cell for cell in execute(notebook, tmp_path) if cell.cell_type == "code"]

    outputs = [output for cell in cells for output in cell.outputs]
    # A failed display is an "error" output that does not stop the run.
    assert not [out for out in outputs if "traceback" in out or out.get("name") == "stderr"]
    for expected in [
        "slope 0.3125",
        "mean((w*x - y)*x)",
        "converged after 12 steps",
        "as written [nan nan nan]",
        "stable [0.6652 0.2447 0.09  ]",
        "-33.7354 + 0.559205 * height",
    ]:
        assert expected in text(outputs)
    assert float(text(outputs).split("held-out accuracy ")[1].split("%")[0]) >= 95

    shown_as = {
        "tg.explain(": "text/html",
        "tg.formula(": "text/latex",
        "tg.plot.animate(": "text/html",
        "= tg.plot.": "image/png",
    } | ({"tg.draw(": "image/svg+xml"} if shutil.which("dot") else {})
    for call, kind in shown_as.items():
        assert {count(kind, cell.outputs) for cell in cells if call in cell.source} == {1}, call
