"""Opens a stored optimizer state.

A state whose format has changed has a method `upgraded(stored, path)`. It gets all stored leaves
by their paths, and its own path, and gives them back in today's format.
"""

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.paths import by_path
from adasgd_jax._core.trees import Tree
from adasgd_jax.training.inspection import find_states


def restore_state(stored: Tree, template: Tree) -> Tree:
    """The optimizer state in `stored`, which any release of this package may have written.

    Args:
        stored: The state as plain dicts and lists, as Orbax gives it without a template and Flax
            by `msgpack_restore`. It may be that of a chain or another wrapper.
        template: `tx.init(params)`, which gives the result its classes, dtypes and sharding.

    Examples:
        >>> import adasgd_jax as ag
        >>> from flax import serialization
        >>> fresh = ag.adasgd().init(jnp.zeros(3))
        >>> stored = serialization.msgpack_restore(serialization.to_bytes(fresh))
        >>> type(restore_state(stored, fresh)).__name__
        'AdaSGDState'
    """
    leaves, wanted = by_path(stored), by_path(template)
    for path, state in find_states(template, "upgraded").items():
        leaves = state.upgraded(leaves, path)
    if strays := sorted(set(leaves) ^ set(wanted)):
        side = "checkpoint" if strays[0] in leaves else "template"
        raise ValueError(
            f"only the {side} has {'/'.join(strays[0])}. Pass the optimizer's state alone, and "
            "tx.init(params) of the same chain, model and preconditioner"
        )

    def fitted(path: tuple[str, ...], like: jax.Array) -> jax.Array:
        leaf = leaves[path]
        if jnp.shape(leaf) != jnp.shape(like):
            raise ValueError(
                f"{'/'.join(path)} has the shape {jnp.shape(leaf)} in the checkpoint, and "
                f"{jnp.shape(like)} in the template"
            )
        leaf = leaf if trees.is_key(like) else trees.cast_like(leaf, like)
        return jax.device_put(leaf, like.sharding) if getattr(like, "committed", False) else leaf

    arrays = [fitted(*item) for item in wanted.items()]
    return jax.tree.unflatten(jax.tree.structure(template), arrays)
