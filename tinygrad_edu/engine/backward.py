"""The backward walk: the chain rule, applied from the loss back to the parameters."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from . import careful, guards, updates
from .arrays import is_finite

if TYPE_CHECKING:
    from .tensor import Tensor

Gradients = dict["Tensor", Any]
creation_time = attrgetter("_time")


def backward(root: Tensor, gradient: Any) -> None:
    """Differentiate `root`, and leave the results in the `.grad` of the Tensors behind it."""
    seed = guards.first_gradient(root, gradient)
    nodes = ancestors(root)
    parameters = [node for node in nodes if node._op is None]
    updates.deposit(root, differentiate(root, seed, nodes, parameters), parameters)


def ancestors(root: Tensor) -> list[Tensor]:
    """`root` and every tracked Tensor behind it, each before the ones that it was made from."""
    found = [root]
    seen = {root}
    for node in found:  # the list grows as we go; recursion would overflow on a deep graph
        for _, parent in node._parents:
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    found.sort(key=creation_time, reverse=True)
    return found


def differentiate(
    root: Tensor, seed: Any, nodes: list[Tensor], targets: list[Tensor], used: Any = None
) -> Gradients:
    """Walk fast, and walk again with care only if a target's gradient is NaN or infinite.

    `used` marks the elements of `root` that are being differentiated, if not all of them are.
    """
    gradients = walk(root, seed, nodes, pull_back)
    for target in targets:
        if not is_finite(gradients[target]):
            pull_with_care = careful.Pull()
            pull_with_care.used[root] = used
            gradients = walk(root, seed, nodes, pull_with_care)
            pull_with_care.report(targets, gradients)
            break
    return gradients


@np.errstate(all="ignore")  # NumPy's warnings would point here; `report` names the real cause
def walk(root: Tensor, seed: Any, nodes: list[Tensor], pull: Callable[..., Any]) -> Gradients:
    """The gradient of each of `nodes`, given `seed` as the gradient of `root`."""
    gradients: Gradients = dict.fromkeys(nodes)
    gradients[root] = seed
    for node in nodes:
        # Everything that used this node came earlier in the list, so its gradient is complete.
        for position, parent in node._parents:
            if parent in gradients:
                share = pull(node, position, gradients[node])
                if share.shape != parent._value.shape:
                    share = unbroadcast(share, parent._value.shape)
                # A Tensor that was used several times gets the sum of its shares.
                total = gradients[parent]
                gradients[parent] = share if total is None else total + share
    return gradients


def pull_back(node: Any, position: int, g: Any) -> Any:
    """One link of the chain rule: turn the gradient of a node into that of one of its inputs."""
    if type(node._inputs) is guards.Watched:
        node._inputs.verify()
    return node._op.rules[position](g, node._value, *node._values)


def unbroadcast(share: Any, shape: tuple[int, ...]) -> Any:
    """Broadcasting used each element many times, so its gradient is the sum over those copies."""
    if not shape:
        return np.add.reduce(share, None)
    added = share.ndim - len(shape)
    if added:
        share = np.add.reduce(share, tuple(range(added)))
    if share.shape != shape:
        stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
        share = np.add.reduce(share, stretched, keepdims=True)
    return share
