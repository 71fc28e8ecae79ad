"""What the compiler's tests share."""

import ast

import numpy as np
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu.trees import flatten, leaf_paths

seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from([np.float64, np.float32])


def pasted(program, **own):
    """The function in `program.source`, run as a file of its own that can import only NumPy."""
    tree = ast.parse(program.source)
    imports = [ast.unparse(x) for x in ast.walk(tree) if isinstance(x, ast.Import | ast.ImportFrom)]
    assert imports == ["import numpy as np"]
    (function,) = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
    namespace = {"__builtins__": {"__import__": __import__}, **own}
    exec(program.source, namespace)
    return namespace[function.name]


def on_numpy(f, *examples):
    return tg.compile(f, *examples, backend="numpy")


def compiled_and_pasted(f, *examples):
    program = tg.compile(f, *examples)
    return program, pasted(program)


def assert_agree(found, expected, dtype=np.float64):
    """Equal to rounding. A sum's rounding follows the size of its terms, not of its result."""
    assert leaf_paths(found) == leaf_paths(expected)
    found, expected = ([np.asarray(x) for x in flatten(tree)[0]] for tree in (found, expected))
    size = max(np.max(np.abs(x), initial=1, where=np.isfinite(x)) for x in expected)
    for a, b in zip(found, expected):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=0, atol=500 * np.finfo(dtype).eps * size)


def assert_all_agree(f, traced_at, called_at, dtype=np.float64):
    """Eager code, the Program and its pasted source, at other inputs than the traced ones."""
    expected = f(*called_at)
    for function in compiled_and_pasted(f, *traced_at):
        assert_agree(function(*called_at), expected, dtype)
