"""The clocks that set how far back each average of `adasgd` reaches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees


class Ages(NamedTuple):
    """The time since the run began, or began afresh. On a noisy problem all three run alike.

    Attributes:
        steps: n, the steps taken.
        span: s, the same, but held where a rate of 1/s would be lost in rounding.
        age: τ, the steps spent at the gradient's present size. While the gradient shrinks
            geometrically τ stays put, and so do all rates, which gives linear convergence.
    """

    steps: jax.Array
    span: jax.Array
    age: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Ages":
        return cls(trees.counter(), jnp.zeros((), dtype), jnp.zeros((), dtype))

    @property
    def mean_rate(self) -> jax.Array:
        """The next step's share of a plain mean."""
        return 1 / (self.steps.astype(self.age.dtype) + 1)

    def advanced(self, growth: jax.Array) -> "Ages":
        """One step on, in which the mean square changed by `growth`."""
        span = jnp.minimum(self.span + 1, 1 / (8 * jnp.finfo(self.span.dtype).eps))
        return Ages(trees.increment(self.steps), span, jnp.minimum(self.age * growth + 1, span))
