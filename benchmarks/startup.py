"""Row 7: a new process that imports, fits and exits."""

import os
import subprocess
import sys
import tempfile
from importlib.resources import files

import numpy as np

from .report import Races
from .timing import Entry, equal

BOSTON = files("tinygrad_edu.datasets") / "data" / "boston_housing.csv"
TABLES = {
    "Boston 506×13": f"np.loadtxt({str(BOSTON)!r}, delimiter=',', skiprows=1)",
    "linear 20,000×30": "np.random.default_rng(0).standard_normal((20_000, 31))",
}
SCRIPT = """
import numpy as np
from {module} import LinearRegression
table = {table}
print(*LinearRegression().fit(table[:, :-1], table[:, -1]).coef_)
"""


def new_process() -> None:
    note = "Start Python, import, load the table, fit `LinearRegression` and exit."
    races = Races("7. A new process", note, target=4)
    with tempfile.TemporaryDirectory() as cache:
        # Both sides get cached bytecode, as installed packages have.
        env = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        for label, table in TABLES.items():
            ours = _process("`LinearRegression`", "tinygrad_edu.models", table, env)
            peers = [
                _process(
                    f"scikit-learn on {threads}",
                    "sklearn.linear_model",
                    table,
                    env | {"OMP_NUM_THREADS": threads[0], "OPENBLAS_NUM_THREADS": threads[0]},
                )
                for threads in ("1 thread", "2 threads")
            ]
            races.run(label, [ours], peers, equal(1e-8))


def _process(name: str, module: str, table: str, env: dict[str, str]) -> Entry:
    command = [sys.executable, "-c", SCRIPT.format(module=module, table=table)]
    return Entry(name, lambda: np.array(subprocess.check_output(command, env=env).split(), float))
