"""Notices a link of the caller's chain that flips the sign, as `scale_by_learning_rate` does."""

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax.optimizers.default.views import Leaves


def _opposes(first: Leaves, second: Leaves) -> jax.Array:
    """In nearly every coordinate, as neither noise, a projection nor weight decay would."""
    products = [jnp.sign(a) * b for a, b in zip(first, second, strict=True)]
    return trees.total([p + 0.99 * jnp.abs(p) for p in products]) < 0


def is_flipped_before(gradient: Leaves, raw: Leaves, steps: jax.Array) -> jax.Array:
    """`raw` is the gradient before any link changed it."""
    return when(steps == 0, lambda: _opposes(gradient, raw), jnp.asarray(False))


def is_flipped_after(direction: Leaves, way: Leaves, steps: jax.Array) -> jax.Array:
    """After two steps the `way` to the average is exactly the way back along the last `direction`.

    The first move says nothing: a warm-up may cancel it, and a projection may move the start.
    """
    return when(steps == 2, lambda: _opposes(direction, way), jnp.asarray(False))
