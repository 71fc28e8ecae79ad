"""Names that the examples in docstrings take for granted."""

import numpy as np
import pytest

import tinygrad_edu as tg


@pytest.fixture(autouse=True, scope="session")
def docstring_names(doctest_namespace):
    doctest_namespace.update(np=np, tg=tg)
