"""The rule works on a list of real arrays of at least single precision, whatever the parameters."""

from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree

type Leaves = list[jax.Array]


def _real(leaf: jax.Array) -> jax.Array:
    return jnp.stack([leaf.real, leaf.imag], axis=-1) if jnp.iscomplexobj(leaf) else leaf


def to_leaves(tree: Tree) -> Leaves:
    """Empty arrays are left out. If none remains, a zero stands in, so that no vector is empty."""
    leaves = [_real(leaf) for leaf in jax.tree.leaves(trees.widen(tree)) if leaf.size]
    return leaves or [jnp.zeros((), jnp.float32)]


def to_tree(leaves: Leaves, like: Tree) -> Tree:
    rest = iter(leaves)

    def restored(template: Any) -> jax.Array:
        if not template.size:
            return template
        leaf = next(rest)
        return jax.lax.complex(leaf[..., 0], leaf[..., 1]) if jnp.iscomplexobj(template) else leaf

    return jax.tree.map(restored, trees.widen(like))


def to_vector(leaves: Leaves, dtype: jnp.dtype) -> jax.Array:
    return jnp.concatenate([leaf.ravel().astype(dtype) for leaf in leaves])
