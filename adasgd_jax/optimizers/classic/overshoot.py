"""Notices that something after the optimizer enlarges or reverses its updates.

The classic step is near the largest stable one, so even `optax.scale(2)` after it would
diverge. One weighted sum of the parameters shows how far they really moved. It is read
in a run's first steps, and again when the gradient surges.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree

_WINDOW = 20
_AGREEMENT = 0.1
_TOLERATED = 1.1


def _checksum(tree: Tree) -> jax.Array:
    def weighted(leaf: jax.Array) -> jax.Array:
        # A softmax's gradients cancel in a plain sum.
        weights = 1 + jnp.arange(leaf.shape[-1]) % 2 if leaf.ndim else jnp.ones(())
        return leaf * jax.lax.broadcast_to_rank(weights.astype(leaf.dtype), leaf.ndim)

    return trees.total(jax.tree.map(weighted, trees.widen(tree)))


class Overshoot(NamedTuple):
    """Readings of the ratio of the parameters' real move to the intended one.

    Attributes:
        position: The checksum of the last call's parameters.
        direction: That of its direction; zero if it was not read.
        reading: The latest ratio, which alone could be a caller's edit of the parameters.
        ratio: The latest on which two readings in a row agreed.
        steps_left: How much longer to wait for such a pair.
    """

    position: jax.Array
    direction: jax.Array
    reading: jax.Array
    ratio: jax.Array
    steps_left: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Overshoot":
        position, direction, reading, ratio = (jnp.asarray(x, dtype) for x in (0, 0, 0, 1))
        return cls(position, direction, reading, ratio, jnp.asarray(_WINDOW, jnp.int32))

    @property
    def is_open(self) -> jax.Array:
        return self.steps_left > 0

    @property
    def factor(self) -> jax.Array:
        """By how much updates are enlarged; 1 if they are not."""
        return jnp.where(self.ratio > _TOLERATED, self.ratio, 1)

    def read(self, params: Tree, direction: Tree, last_step: jax.Array) -> "Overshoot":
        """Takes a reading, and opens a new window if the last has closed."""
        params, direction, last_step = jax.lax.stop_gradient((params, direction, last_step))
        position, intended = _checksum(params), last_step / self.factor * self.direction
        rounding = trees.resolution(params) * trees.root(trees.inner(params, params))
        is_clear = jnp.abs(intended) > 32 * rounding
        reading = (position - self.position) / jnp.where(is_clear, intended, 1)
        agrees = is_clear & (jnp.abs(reading - self.reading) < _AGREEMENT * jnp.abs(reading))
        left = jnp.where(self.is_open, self.steps_left - (last_step > 0).astype(jnp.int32), _WINDOW)
        goes_on = ~agrees & (left > 0)
        latest = (_checksum(direction), jnp.where(is_clear, reading, self.reading), left)
        heading, pending, left = trees.zero_unless(goes_on, latest)
        read = Overshoot(position, heading, pending, jnp.where(agrees, reading, self.ratio), left)
        return optax.tree.where(trees.all_finite(read), read, self)
