"""A function's arguments, with the numbers under test laid end to end in one vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..tensor.tensor import Tensor
from ..transforms.call import Argnums
from ..trees import flatten, leaf_paths


def plain(value: Any) -> Any:
    """The NumPy value of a Tensor. Anything else is left as it is."""
    return value.numpy() if isinstance(value, Tensor) else value


class Point:
    """`x` holds the numbers of the arguments `argnums`. None means all but labels and settings."""

    def __init__(self, args: tuple[Any, ...], argnums: Argnums | None) -> None:
        leaves, self.rebuild = flatten(args)
        self.leaves, self.paths = [plain(leaf) for leaf in leaves], leaf_paths(args)
        self.chosen = self._choose(argnums, len(args))
        self.arrays = [_floats(self.leaves[i]) for i in self.chosen]
        self.names = [
            f"argument {position}" + "".join(f"[{key!r}]" for key in keys)
            for position, *keys in (self.paths[i] for i in self.chosen)
        ]
        ends = np.cumsum([array.size for array in self.arrays], dtype=int)
        self.spans = [slice(end - array.size, end) for end, array in zip(ends, self.arrays)]
        self.x = join(self.arrays)
        if not self.x.size or not np.isfinite(self.x).all():
            raise ValueError(
                "a check needs a point: after the function, pass its arguments, as finite numbers"
            )

    def split(self, x: np.ndarray) -> list[np.ndarray]:
        """The arrays that `x` is made of."""
        return [x[span].reshape(array.shape) for span, array in zip(self.spans, self.arrays)]

    def arguments(self, arrays: Sequence[Any]) -> tuple[Any, ...]:
        """All the arguments, with `arrays` in place of the chosen ones."""
        leaves = list(self.leaves)
        for i, array in zip(self.chosen, arrays):
            leaves[i] = array
        return self.rebuild(leaves)

    def place(self, element: int | np.integer) -> str:
        """Where `x[element]` came from, as in "argument 1['w'], element (2,)"."""
        k = next(k for k, span in enumerate(self.spans) if element < span.stop)
        index = np.unravel_index(element - self.spans[k].start, self.arrays[k].shape)
        return self.names[k] + (f", element {tuple(map(int, index))}" if index else "")

    def _choose(self, argnums: Argnums | None, count: int) -> list[int]:
        if argnums is not None:
            wanted = np.ravel(argnums).tolist()
            valid = [p % count for p in wanted if type(p) is int and -count <= p < count]
            if not valid or len(set(valid)) < len(wanted):
                raise TypeError(
                    f"argnums={argnums!r} must name different arguments of the function, and "
                    f"{count} were given: pass them after it, by position"
                )
            return [i for p in valid for i, path in enumerate(self.paths) if path[0] == p]
        kinds = [_kind(leaf) for leaf in self.leaves]
        # Whole numbers in an array or a list are usually labels or indices, which have no slope.
        alone = [
            type(leaf) is int and (len(path) == 1 or isinstance(path[-1], str))
            for leaf, path in zip(self.leaves, self.paths)
        ]
        return [
            i
            for i, kind in enumerate(kinds)
            if kind in "fc" or (kind in "iub" and (alone[i] or "f" not in kinds))
        ]


def join(arrays: Sequence[Any]) -> np.ndarray:
    """The elements of all the arrays, in one new vector of float64."""
    return np.concatenate([np.zeros(0), *(np.ravel(plain(array)) for array in arrays)])


def _kind(leaf: Any) -> str:
    """NumPy's letter for the type of the elements. A frame of mixed columns counts as floats."""
    kind = np.asarray(leaf).dtype.kind
    return "f" if kind == "O" and np.ndim(leaf) == 2 else kind


def _floats(leaf: Any) -> np.ndarray:
    return np.array(Tensor(leaf).numpy(), float)  # a Tensor refuses text and complex numbers
