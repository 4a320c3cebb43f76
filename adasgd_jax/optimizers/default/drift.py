"""Momentum on two time scales.

The drift is the mean step over the last quarter of the run. Pure noise gives it a known
size, that of a random walk. A larger drift means that the run is still travelling, and the
step may grow. A smaller one means that it is caught in a well, and only shakes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.metric import Metric

# The momentum needs some steps to reach its size.
_MOMENTUM_SETTLES = 20
_MEMORIES_PART = 100


class Motion(NamedTuple):
    """The two momenta, in units of the current step size.

    Attributes:
        walk: The drift's expected square if the steps were independent.
        smooth_walk: The same from the momentum, which sees through a step's oscillation, and
            through smoothing by an earlier link of the chain.
        momentum_square, drift_square: As they were last measured.
    """

    momentum: Tree
    drift: Tree
    walk: jax.Array
    smooth_walk: jax.Array
    momentum_square: jax.Array
    drift_square: jax.Array

    @classmethod
    def blank(cls, params: Tree) -> "Motion":
        scalars = (jnp.zeros((), trees.scalar_dtype(params)) for _ in range(4))
        return cls(trees.wide_zeros(params), trees.wide_zeros(params), *scalars)

    @property
    def agreement(self) -> jax.Array:
        """About the number of recent steps that have pointed the same way."""
        return trees.divide(self.drift_square, self.walk)

    @property
    def is_smooth(self) -> jax.Array:
        """Whether successive steps are much alike. In white noise both walks are equal."""
        return self.smooth_walk > 3 * self.walk

    def ratio(self, age: jax.Array, presmoothed: jax.Array | bool = False) -> jax.Array:
        """ρ², the drift's square over that of a random walk."""
        # The momentum takes a steady gradient for noise, until the drift's memory is far longer.
        smooth = jnp.minimum(self.walk * jnp.maximum(age / _MEMORIES_PART, 1), self.smooth_walk)
        walk = jnp.where(age > _MOMENTUM_SETTLES, smooth, self.walk)
        # Steps that come through momentum are never independent.
        return trees.divide(self.drift_square, jnp.where(presmoothed, self.smooth_walk, walk), 1.0)


def drift_rate(age: jax.Array, c: Constants) -> jax.Array:
    return c.drift_memory / (age + c.drift_memory)


def advance(
    motion: Motion,
    step: Tree,
    metric: Metric,
    rate: jax.Array,
    fast_rate: jax.Array,
    rescale: jax.Array,
    measures: jax.Array,
) -> Motion:
    """Averages a step in. `rescale` is the old step size over the new; zero drops the past.

    The momenta's squares change slowly, and are held unless it `measures`. The step's cannot be:
    one rare gradient that entered the drift and not the walk would pass for a slope.
    """
    momentum = averaging.blend(trees.scale(rescale, motion.momentum), step, fast_rate)
    drift = averaging.blend(trees.scale(rescale, motion.drift), step, rate)
    held = rescale**2 * motion.momentum_square, rescale**2 * motion.drift_square
    squares = when(
        measures, lambda: (metric.inner(momentum, momentum), metric.inner(drift, drift)), held
    )

    def walked(old: jax.Array, new: jax.Array) -> jax.Array:
        return (rescale * (1 - rate)) ** 2 * old + rate**2 * new

    # An EMA at rate r keeps the share r/(2 − r) of white noise's square.
    white = trees.divide(2 - fast_rate, fast_rate) * squares[0]
    walks = walked(motion.walk, metric.inner(step, step)), walked(motion.smooth_walk, white)
    return Motion(momentum, drift, *walks, *squares)
