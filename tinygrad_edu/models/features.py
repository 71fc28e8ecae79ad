"""From the user's columns to the features that a model sees.

Between 1990 and 2020, x⁵ and x⁶ are so alike that float64 loses what tells them apart. Powers of
x - 2005 are not, and with an intercept they make the very same curves. So a model fits and
predicts with those where it can, and multiplies out the brackets only to report its weights.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import Array
from ..moments import SAME, Moments, moments, triangle
from ..preprocessing import polynomial_features, polynomial_names, polynomial_terms
from ..tables import Names


@dataclass(frozen=True, eq=False)
class Features:
    columns: int
    names: Names
    degree: int
    origin: np.ndarray | None  # what powers are measured from, if not zero
    precision: np.ndarray  # the relative rounding error of each column, as it was stored
    target_name: str

    def of(self, table: np.ndarray) -> np.ndarray:
        if self.origin is not None:
            table = table - self.origin
            table[np.abs(table) < SAME * np.abs(self.origin)] = 0
        return table if self.degree == 1 else polynomial_features(table, self.degree)

    @property
    def column_names(self) -> list[str]:
        if self.names:
            return [f"x{n}" if isinstance(n, int | np.integer) else str(n) for n in self.names]
        return [f"x{j}" for j in range(self.columns)] if self.columns > 1 else ["x"]

    @property
    def labels(self) -> Names:
        """What messages call the features."""
        return self.names if self.degree == 1 else polynomial_names(self.column_names, self.degree)

    @cached_property
    def terms(self) -> list[tuple[int, ...]]:
        return polynomial_terms(self.columns, self.degree)

    def noise(self, seen: Moments) -> np.ndarray:
        """The rounding error in each feature. x - origin is small, but no better known than x."""
        each = self.precision
        if self.origin is not None:
            spreads = np.sqrt(seen.variance[: self.columns])
            each = each * (1 + np.abs(self.origin) / np.where(spreads > 0, spreads, np.inf))
        if self.degree != 1:
            each = np.array([each[list(term)].max() for term in self.terms])
        return each * np.sqrt(seen.mean**2 + seen.variance)

    def shifted(self, w: Array, b: Array, by: np.ndarray) -> tuple[Array, Array]:
        """The weights and intercept of p(x + by), from those of p(x), by Taylor's formula."""
        term: Array
        total = term = np.concatenate([b.reshape(1, -1), w.reshape(len(w), -1)])
        higher, powers, degrees = self._raised
        for k in range(1, self.degree + 1):
            rows = degrees.searchsorted(self.degree - k, "right")
            slopes = (powers[:rows, j, None] * term[higher[:rows, j]] for j in range(len(by)))
            term = sum(distance / k * slope for distance, slope in zip(by, slopes))
            total = np.concatenate([total[:rows] + term, total[rows:]])
        return total[1:].reshape(w.shape), total[0].reshape(b.shape)

    @cached_property
    def _raised(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each lower term times each column: where that product is, and the column's power."""
        place = {term: i for i, term in enumerate([(), *self.terms])}
        lower, columns = [term for term in place if len(term) < self.degree], range(self.columns)
        higher = [[place[tuple(sorted((*term, j)))] for j in columns] for term in lower]
        powers = [[term.count(j) + 1 for j in columns] for term in lower]
        return np.array(higher), np.array(powers), np.array([*map(len, lower)])

    def alike_powers(
        self, X: np.ndarray, weights: Array, seen: Moments, held: np.ndarray, is_centred: bool
    ) -> tuple[int, float]:
        """The column whose powers are nearest to running together, and the least length among them.

        Powers also coincide when a column has few values, which does no harm. Then the lengths of
        their independent directions drop at once to nothing, and are left out. Here they dwindle.
        `held` is how firmly a penalty holds each weight: a direction that it rules out is no loss.
        """
        worst, noise, places = (0, 1.0), self.noise(seen), [[] for _ in range(self.columns)]  # type: ignore[var-annotated]
        for i in np.flatnonzero(seen.variance):
            if self.terms[i][0] == self.terms[i][-1]:
                places[self.terms[i][0]].append(i)
        for column, own in enumerate(places):
            if own:
                root = triangle(X[:, own], weights, moments(X[:, own], weights).mean * is_centred)
                root = np.vstack([root, np.diag(held[own])])
                lengths = np.linalg.svd(root / np.linalg.norm(root, axis=0), compute_uv=False)
                lengths = lengths[: seen.rows - is_centred]
                real = lengths > 5 * (noise[own] / seen.variance[own] ** 0.5).max() + 1e-14
                # Where some have vanished, a short one among the rest shows that they dwindled.
                least = lengths[real].min(initial=1) * (1 if real.all() else 1e-4)
                worst = min(worst, (column, least), key=lambda found: found[1])
        return worst
