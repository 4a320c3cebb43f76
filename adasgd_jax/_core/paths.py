"""Names leaves in a way that survives a checkpoint, and the boxes that frameworks add."""

from collections.abc import Callable
from typing import Any

import jax

from adasgd_jax._core.trees import Tree

type Path = tuple[str, ...]


def by_path(tree: Tree, is_leaf: Callable[[Any], bool] | None = None) -> dict[Path, Any]:
    """The leaves in order. An attribute, a key and an index of one name give the same path."""
    found = {}
    for keys, leaf in jax.tree.leaves_with_path(tree, is_leaf):
        path = [jax.tree_util.keystr((key,), simple=True) for key in keys]
        # Flax NNX keeps an array as the `value` of a variable, in some forms of a state.
        while path and path[-1] in ("value", "raw_value"):
            path.pop()
        found[tuple(path)] = leaf
    return found
