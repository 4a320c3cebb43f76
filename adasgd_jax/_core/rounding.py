"""Keeps half-precision parameters from dropping steps below their resolution."""

import jax
import jax.numpy as jnp

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree


def without_loss(updates: Tree, params: Tree, count: jax.Array) -> Tree:
    """`updates` in the dtypes of `params`, dithered so that adding them is right on average."""
    leaves, structure = jax.tree.flatten(updates)

    def dithered(number: int, update: jax.Array, param: jax.Array) -> jax.Array:
        precision = jnp.finfo(jnp.result_type(param))
        if precision.bits >= 32:
            return update
        key = jax.random.fold_in(jax.random.key(number, impl="threefry2x32"), count)
        noise = random.symmetric_uniform(key, update.shape, update.dtype)
        exponent = jnp.floor(
            jnp.log2(jnp.maximum(jnp.abs(trees.widen(param)), float(precision.tiny)))
        )
        half_gap = jax.lax.stop_gradient(float(precision.eps) / 2 * 2**exponent)
        return jnp.where(update == 0, update, update + half_gap * noise)

    pairs = enumerate(zip(leaves, jax.tree.leaves(params), strict=True))
    return trees.cast_like(
        jax.tree.unflatten(structure, [dithered(n, *pair) for n, pair in pairs]), params
    )
