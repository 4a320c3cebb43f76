"""Tells when the problem has changed, or the parameters have left the loss's domain."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.health import Health
from adasgd_jax.optimizers.default.blocks import pooled
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.momentum import Drift
from adasgd_jax.optimizers.default.step_control import Control


class Alarm(NamedTuple):
    """Page's cumulative `excess` of the signal share over its usual level; the alarms `raised`.

    The share is at most 1, and a few outliers cannot lift it for long: only gradients that agree.
    """

    excess: jax.Array
    raised: jax.Array

    def observe(self, drift: Drift, usual: jax.Array, span: jax.Array, c: Constants) -> "Alarm":
        """In a swing the gradients agree once in each turn, so its quiet part earns a credit."""
        credit = jnp.maximum(drift.swing - c.least_swing, 0) * span / 10
        signal = drift.signal * jnp.minimum(drift.power, 1)
        return Alarm(jnp.maximum(self.excess + signal - 2 * usual, -credit), self.raised)

    def cleared(self, begins: jax.Array, rang: jax.Array) -> "Alarm":
        return Alarm(
            jnp.where(begins, 0, self.excess), jnp.where(rang, self.raised + 1, self.raised)
        )

    def rings(self, drift: Drift, weights: jax.Array, steps: jax.Array, c: Constants) -> jax.Array:
        """With a threshold that grows so, an endless run has finitely many false alarms."""
        threshold = (1 + self.raised) * jnp.log(steps.astype(self.excess.dtype) + 3)
        return (self.excess > threshold) & (pooled(drift.ratio, weights) > c.alarm)


def is_rounding(control: Control, squares: jax.Array, weights: jax.Array) -> jax.Array:
    """Steps that are lost in rounding leave a steady gradient. While it is tiny, it is no news."""
    eps = jnp.finfo(squares.dtype).eps
    lost = control.step < 8 * eps * trees.root(squares)
    return (pooled(lost.astype(weights.dtype), weights) > 0.5) & (control.fall > -jnp.log(eps) / 2)


def has_left_domain(health: Health, steps: jax.Array) -> jax.Array:
    """Whether one more bad batch makes the streak too long for the run's share of bad batches.

    It is true once in a streak. Bad luck alone does that in one of ten runs of this length.
    """
    counts = (health.broken_streak, health.skipped, steps)
    streak, skipped, steps = (count.astype(jnp.float32) for count in counts)
    earlier = skipped - streak + 1
    share = trees.divide(earlier, earlier + steps + 1)
    return (steps > 0) & (streak == jnp.floor(jnp.log(10 * (steps + 1)) / -jnp.log(share)))
