"""`tg.Tensor`: the core's graph, behind an object that behaves as a NumPy array does.

`tensor.py` is the place to start. The derivatives themselves are in `core.py` and `ops/`.
"""

import sys
from types import ModuleType
from typing import NoReturn


class _Package(ModuleType):
    """`tg.tensor` is this package, and those who know PyTorch will try to call it."""

    def __call__(self, *args: object, **options: object) -> NoReturn:
        raise TypeError("tg.tensor is not a function: write tg.Tensor(data, requires_grad=True)")


sys.modules[__name__].__class__ = _Package
