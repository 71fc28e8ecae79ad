"""The engine: values that remember how they were made, and the chain rule over that record.

Read `tensor.py`, `op.py` and `backward.py`, in that order, then any op in `ops/`.
The other files here are guards, messages and NumPy plumbing.
"""

# Operators call ops, and ops make Tensors, which have operators. Starting here unties the circle.
from . import operators as operators
