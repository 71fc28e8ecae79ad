"""Proving that classes are separable, so that no finite weights are best.

They are if the weights can move in some direction that widens the lead of some row's own class over
another class, and narrows no such lead. Leads are linear in the weights, so this can be checked.
"""

import numpy as np

from ..core import Array
from ..moments import row_blocks
from .definition import Params
from .precondition import Variables


def is_separable(
    X: Array, y: Array, variables: Variables, params: Params, has_b: bool, is_last: bool
) -> bool:
    """Try the direction of `params`, which a descent has reached. False means only "not shown".

    Where that direction narrows some leads, remove the part of it that changes them, and try again.
    """
    direction = np.append(params["w"], params["b"]).reshape(variables.size + 1, -1)
    count, size, rows = direction.shape[1], np.linalg.norm(direction), np.arange(len(y))
    pinned = np.zeros((0, direction.size))
    for tries in range(4):
        if not np.linalg.norm(direction) > 1e-6 * size:
            break
        user = variables.to_user({"w": direction[:-1], "b": direction[-1]})
        scores = np.vstack([X[part] @ user["w"] for part in row_blocks(*X.shape)]) + user["b"]
        scores = scores if count > 1 else np.hstack([0 * scores, scores])
        leads = (scores[rows, y][:, None] - scores).ravel() / np.linalg.norm(direction)
        if not len(narrowed := np.flatnonzero(leads < -1e-9)):
            return bool(leads.max() > 1e-5)
        narrowed = narrowed[:: -(-len(narrowed) // (2 * direction.size))]
        # Past this many, the algebra would cost more than going on with the descent.
        is_dear = (len(pinned) + len(narrowed)) ** 2 > 20 * len(y) + 2_500
        is_dear |= tries == 2 and 2 * len(narrowed) > len(pinned)  # they are not getting fewer
        if tries == 3 or (is_dear and not (is_last and direction.size <= 1_000)):
            break
        row, rival = np.divmod(narrowed, scores.shape[1])
        signs = (np.eye(scores.shape[1])[y[row]] - np.eye(scores.shape[1])[rival])[:, -count:]
        Z = np.column_stack([variables.table(X[row]), np.full(len(row), has_b)])
        pinned = np.vstack([pinned, (Z[:, :, None] * signs[:, None]).reshape(len(row), -1)])
        change = np.linalg.lstsq(pinned, pinned @ direction.ravel(), rcond=1e-12)[0]
        direction = direction - change.reshape(direction.shape)
    return False
