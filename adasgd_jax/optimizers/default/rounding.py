"""Keeps half-precision parameters from dropping steps below their resolution."""

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree

_EXPONENT_BITS = np.uint32(0x7F800000)


def stochastic_round(updates: Tree, params: Tree, count: jax.Array) -> Tree:
    """`updates` in the dtypes of `params`, such that adding them is right on average."""
    leaves, structure = jax.tree.flatten(updates)

    def rounded(number: int, update: jax.Array, param: jax.Array) -> jax.Array:
        precision = jnp.finfo(jnp.result_type(param))
        if precision.bits >= 32:
            return update
        key = random.fold_in(jax.random.key(number, impl="threefry2x32"), count)
        noise = random.symmetric_uniform(key, update.shape, update.dtype) / 2
        here = trees.widen(param)
        target = jax.lax.stop_gradient(here + update)
        # The gap is the target's: below a power of two it is half of that above.
        power = (target.view(jnp.uint32) & _EXPONENT_BITS).view(jnp.float32)
        least = max(float(precision.tiny), float(jnp.finfo(jnp.float32).tiny / precision.eps))
        gap = float(precision.eps) * jnp.maximum(power, least)
        below = jnp.floor(target / gap)
        landed = gap * jnp.where(target / gap - below > noise + 0.5, below + 1, below)
        return jax.lax.stop_gradient(landed - here - update) + update

    pairs = enumerate(zip(leaves, jax.tree.leaves(params), strict=True))
    leaves = [rounded(number, *pair) for number, pair in pairs]
    return trees.cast_like(jax.tree.unflatten(structure, leaves), params)
