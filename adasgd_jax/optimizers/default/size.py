"""The gradient's size, and the clocks that set how far back each average reaches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax.optimizers.default.blocks import pooled
from adasgd_jax.optimizers.default.constants import Constants

# Its exponential is squared and multiplied by a count of steps, in float32.
_LARGEST_REBOUND = 30.0


class Clocks(NamedTuple):
    """On a noisy problem both run alike. At zero, every average takes its next value whole.

    Attributes:
        span: s, the steps since the latest start; held where 1/s would be lost in rounding.
        age: τ, the steps spent at the gradient's present size. While the gradient shrinks
            geometrically τ stays put, and so do all rates, which gives linear convergence.
    """

    span: jax.Array
    age: jax.Array

    def advanced(self, growth: jax.Array) -> "Clocks":
        """One step on, in which the gradient's mean square changed by `growth`."""
        span = jnp.minimum(self.span + 1, 1 / (8 * jnp.finfo(self.span.dtype).eps))
        return Clocks(span, jnp.minimum(self.age * growth + 1, span))

    def rate(self, memory: trees.Scalar) -> jax.Array:
        """Weights in proportion to about s^(memory − 1)."""
        return memory / (self.span + memory - 1)


class Absorbed(NamedTuple):
    """What one gradient did to the size.

    Attributes:
        unit: G, the root mean square over time of each leaf's mean absolute gradient.
        factor: Brings the gradient to units of G, and shortens an outlier.
        change: The new G over the old, for each block.
        growth: The same for the whole model, squared.
        rebound: The log of how far the gradient was let past the usual bound on outliers.
    """

    unit: jax.Array
    factor: jax.Array
    change: jax.Array
    growth: jax.Array
    rebound: jax.Array
    is_outlier: jax.Array


def absorb(
    unit: jax.Array,
    size: jax.Array,
    weights: jax.Array,
    fall: jax.Array,
    clocks: Clocks,
    c: Constants,
) -> Absorbed:
    """Only ratios are squared, so float32 holds any gradient. `clocks` are the last step's.

    Between rare events the gradient vanishes, and its size says nothing about the next event. So
    while it is new at this size, it may return by its `fall`, to a size that the run has seen.
    """
    unit = jnp.where((unit > 0) & (clocks.span > 0), unit, size)
    usual = jnp.sqrt(c.outlier + clocks.age)
    former = fall * (1 - trees.divide(clocks.age, clocks.span))
    former = jnp.exp(jnp.minimum(former, _LARGEST_REBOUND))
    bounded = jnp.minimum(size, unit * jnp.maximum(usual, former))
    ratio, weights = trees.divide(bounded, unit, 1.0), weights * trees.divide(unit, unit.max())
    rebound = pooled(jnp.log(jnp.maximum(ratio / usual, 1)), weights)
    rate = jnp.minimum(c.size_memory / (clocks.age + c.size_memory), c.fastest_forgetting)
    rate = jnp.maximum(rate, 1 / (clocks.span + 1))
    change = jnp.sqrt(1 + rate * (ratio**2 - 1))
    growth = (1 + pooled(change - 1, weights)) ** 2
    # Below this the reciprocal would overflow.
    unit = jnp.where(unit > 0, jnp.maximum(unit * change, 4 * jnp.finfo(unit.dtype).tiny), 0)
    factor = trees.divide(trees.divide(bounded, size), unit)
    return Absorbed(unit, factor, change, growth, rebound, jnp.any(bounded < size))
