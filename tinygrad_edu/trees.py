"""Lists, tuples and dicts of arrays, taken apart and put back together."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

Rebuild = Callable[[Iterable[Any]], Any]


def flatten(tree: Any) -> tuple[list[Any], Rebuild]:
    """The leaves of `tree`, and a function that puts new leaves in the same places."""
    leaves: list[Any] = []
    build = _take_apart(tree, leaves)
    return leaves, lambda new: build(iter(new))


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with `function` applied to each leaf."""
    leaves, rebuild = flatten(tree)
    return rebuild([function(leaf) for leaf in leaves])


def leaf_paths(tree: Any, path: tuple[Any, ...] = ()) -> list[tuple[Any, ...]]:
    """The keys that lead to each leaf, in the order of `flatten`."""
    if not isinstance(tree, dict | list | tuple):
        return [path]
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [found for key, branch in items for found in leaf_paths(branch, (*path, key))]


def _take_apart(tree: Any, leaves: list[Any]) -> Callable[[Iterator[Any]], Any]:
    if isinstance(tree, dict):
        builders = {key: _take_apart(branch, leaves) for key, branch in tree.items()}
        return lambda new: {key: build(new) for key, build in builders.items()}
    if isinstance(tree, list | tuple):
        parts = [_take_apart(branch, leaves) for branch in tree]
        kind = getattr(type(tree), "_make", type(tree))  # named tuples are made by `_make`
        return lambda new: kind([build(new) for build in parts])
    leaves.append(tree)
    return next
