"""Evidence that the average trails behind the iterate."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar

# The sums reach over about the last third of the run.
_MEMORY = 3
# One observation adds at most 2 to the evidence of a change, which needs at least 4.
_LARGEST_SCORE = 3
_LEAST_ALARM = 4
# So many observations give a usable scale.
_ENOUGH = 50


class Lag(NamedTuple):
    """Discounted sums of the loss's descent from the average toward the iterate.

    Attributes:
        surge: Page's cumulative sum of how far the latest descents exceed the root mean square
            of the earlier ones. No mean exceeds that, so only a change makes it grow.
    """

    total: jax.Array
    square: jax.Array
    seen: jax.Array
    surge: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Lag":
        return cls(*(jnp.zeros((), dtype) for _ in cls._fields))

    @property
    def statistic(self) -> jax.Array:
        """Student's t for the claim that a shorter average would be better."""
        return trees.divide(self.total, trees.root(self.square))

    def has_surged(self, alarm: Scalar) -> jax.Array:
        """With a threshold that grows so, an endless run has finitely many false alarms."""
        return self.surge > jnp.maximum(alarm * jnp.log1p(self.seen), _LEAST_ALARM)

    def observe(self, descent: jax.Array) -> "Lag":
        keep = 1 - _MEMORY / (self.seen + _MEMORY)
        weight = 1 + self.seen / (2 * _MEMORY + 1)
        score = trees.divide(descent, trees.root(self.square / weight))
        score = jnp.where(self.seen > _ENOUGH, jnp.minimum(score, _LARGEST_SCORE), 0)
        return Lag(
            total=keep * self.total + descent,
            square=keep**2 * self.square + descent**2,
            seen=self.seen + 1,
            surge=jnp.maximum(self.surge + score - 1, 0),
        )
