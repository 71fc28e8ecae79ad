"""Property tests for your own function, engine or optimizer. They need Hypothesis.

Each check draws many cases, and raises an AssertionError with the smallest one that fails.

>>> import tinygrad_edu.testing
>>> tg.testing.check_function(np.tanh, np.ones(3))
"""

from ..errors import require

require("hypothesis", "testing")

from .properties import check_engine, check_function, check_optimizer  # noqa: E402
from .strategies import arrays, bowls, graphs, points  # noqa: E402

__all__ = [
    "check_function",
    "check_engine",
    "check_optimizer",
    "arrays",
    "bowls",
    "graphs",
    "points",
]
