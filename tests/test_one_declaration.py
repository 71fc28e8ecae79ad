"""A new elementwise op takes one declaration, and nothing else in the package."""

import shutil
import subprocess
import sys
from pathlib import Path

import tinygrad_edu

DECLARATION = "\ncopysign = ufunc(np.copysign, lambda g, out, x, s: g * np.sign(x * s), None)\n"

USES = """
import numpy as np
import tinygrad_edu as tg

w = tg.Tensor([2.0, -3.0], requires_grad=True)
for result in tg.copysign(w, -1), w.copysign(-1), np.copysign(w, -1):
    assert result.tolist() == [-2, -3]
assert tg.gradcheck(np.copysign, w.numpy(), -w.numpy(), order=2)
assert tg.formula(lambda x, s: np.copysign(x, s), 1.0, 1.0).text == "copysign(x, s)"

rng = np.random.default_rng(0)
args = rng.normal(size=20), rng.normal(size=(100_000, 20)), rng.normal(size=100_000)
both = tg.value_and_grad(lambda w, X, y: (np.copysign(X @ w, y) * y).mean())
for backend in "numpy", "numba":
    program = tg.compile(both, *args, backend=backend)
    assert program.backend == f"{backend} in row blocks" and "np.copysign(" in program.source
    for found, wanted in zip(program(*args), both(*args)):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)
"""


def test_it_works_as_function_method_numpy_call_formula_and_compiled_code(tmp_path):
    assert not hasattr(tinygrad_edu, "copysign")
    package = shutil.copytree(Path(tinygrad_edu.__file__).parent, tmp_path / "tinygrad_edu")
    with open(package / "ops" / "elementwise.py", "a", encoding="utf-8") as file:
        file.write(DECLARATION)
    subprocess.run([sys.executable, "-c", USES], cwd=tmp_path, check=True)
