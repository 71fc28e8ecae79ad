"""The user's parameters, in whatever structure, laid end to end in one vector."""

from itertools import accumulate
from typing import Any

import numpy as np

from ..ops.arrays import as_floats, as_numbers
from ..tensor.tensor import Tensor
from ..trees import flatten, leaf_paths, tree_map


class Layout:
    """`start` is the flat vector. It is float32 only if `keep_float32` and every part is."""

    def __init__(self, params: Any, keep_float32: bool) -> None:
        leaves, self.rebuild = flatten(params)
        leaves = [as_floats(x.numpy() if isinstance(x, Tensor) else as_numbers(x)) for x in leaves]
        self.shapes = [leaf.shape for leaf in leaves]
        self.dtypes = [leaf.dtype for leaf in leaves]
        self.ends = [0, *accumulate(leaf.size for leaf in leaves)]
        if not self.ends[-1]:
            raise ValueError("params holds no numbers: pass the values to start from")
        self.start = np.concatenate(leaves, axis=None, dtype=None if keep_float32 else float)
        if not np.isfinite(self.start).all():
            raise ValueError("params holds NaN or infinity: start from finite values")

    def split(self, w: Any) -> list[Any]:
        """The parts of `w`: an array, a Tensor or a traced value. Any further axes are kept."""
        if self.shapes == [w.shape[:1]]:
            return [w]
        spans, more = zip(self.ends, self.ends[1:], self.shapes), w.shape[1:]
        return [w[i:end].reshape(shape + more) if shape else w[i] for i, end, shape in spans]

    def join(self, parts: list[Any]) -> Any:
        if len(parts) == 1:
            return parts[0].reshape(-1)
        return np.concatenate([part.reshape(-1) for part in parts])

    def params(self, w: np.ndarray) -> Any:
        """A copy of `w` in the structure and precision that the user gave."""
        return self.rebuild(np.array(x, dtype)[()] for x, dtype in zip(self.split(w), self.dtypes))

    def penalties(self, l1: Any) -> np.ndarray | None:
        """`l1` as one number for each element of the flat vector, or None if all are zero."""
        if type(l1) in (int, float) and l1 == 0:
            return None
        try:
            flat = self._spread(l1).astype(self.start.dtype)
        except (TypeError, ValueError, KeyError):
            shapes = tree_map(np.shape, self.params(self.start))
            raise ValueError(
                f"l1 must be one number, or one for each parameter, laid out as params is: {shapes}"
            ) from None
        if not ((flat >= 0) & (flat < np.inf)).all():
            raise ValueError(f"l1 must be finite and 0 or more, not {l1!r}")
        return flat if flat.any() else None

    def _spread(self, l1: Any) -> np.ndarray:
        parts = []
        for path, shape in zip(leaf_paths(self.params(self.start)), self.shapes):
            part, container = l1, self.rebuild(self.ends)
            for key in path:
                if isinstance(part, dict | list | tuple) or np.ndim(part):
                    if len(part) != len(container):
                        raise ValueError
                    part = part[key]
                container = container[key]
            parts.append(np.broadcast_to(as_numbers(part), shape))
        return np.concatenate(parts, axis=None)
