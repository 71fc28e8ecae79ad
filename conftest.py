"""Names that the examples in docstrings take for granted."""

import importlib.util

import numpy as np
import pytest

import tinygrad_edu as tg

# Looking for examples imports every module, and these need the `fast` extra.
collect_ignore = [] if importlib.util.find_spec("numba") else ["tinygrad_edu/compiler/fused"]


@pytest.fixture(autouse=True, scope="session")
def docstring_names(doctest_namespace):
    doctest_namespace.update(np=np, tg=tg)
