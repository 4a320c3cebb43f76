"""Signs that a run has gone wrong. They feed `check`, and have no say in the steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core.health import Fault
from adasgd_jax.optimizers.default.step_control import Control

_FIRST_STEPS = 16
_RECENT_RATE = 1 / 32
# No verdict comes sooner. Any target that float32 can hold is reached in less than the second.
_SOONEST, _LONGEST_JOURNEY = 100, 1000
# A parameter beyond this has no square in float32.
_OVERFLOW = 1e19

RUNAWAY = Fault(
    "runaway",
    "the parameters have grown a millionfold and are still travelling. The loss may have no "
    "minimum, or its sign may be wrong",
)
WORSE = Fault(
    "worse",
    "the run is far worse than it began, by its loss or its gradient. Look for a change in the "
    "data, or cap the step with max_step",
)
SKIPPED = Fault("skipped", "on most batches the loss or its gradient was not finite")
COLLAPSED = Fault(
    "collapsed",
    "the step is too small to move the parameters, although the gradient is steady and has not "
    "fallen. Raise max_step, if it is set",
)


class Watch(NamedTuple):
    """The range of the first losses, the largest of the first gradients, and recent shares.

    Attributes:
        worse: The share of recent batches that were far above those.
        steep: The share whose gradient had not fallen to a hundredth.
        finite, broken: The numbers of batches with a gradient, and with one that was not finite.
    """

    lowest: jax.Array
    highest: jax.Array
    gradient: jax.Array
    worse: jax.Array
    steep: jax.Array
    finite: jax.Array
    broken: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Watch":
        return cls(*(jnp.zeros((), dtype) for _ in cls._fields))

    @property
    def has_loss(self) -> jax.Array:
        return (self.lowest != 0) | (self.highest != 0)

    def observe(self, value: jax.Array, size: jax.Array) -> "Watch":
        """Without a loss, `value` is zero."""
        lowest = jnp.where(self.finite == 0, value, jnp.minimum(self.lowest, value))
        highest = jnp.where(self.finite == 0, value, jnp.maximum(self.highest, value))
        first = lowest, highest, jnp.maximum(self.gradient, size)
        # A game's losses rise by themselves, and so does the gradient of a small start.
        margin = 4 * (jnp.abs(self.highest) + self.highest - self.lowest)
        is_worse = (value > self.highest + margin) | (size > 1e6 * self.gradient)
        signs = [sign.astype(size.dtype) for sign in (is_worse, size > self.gradient / 100)]
        lowest, highest, gradient = optax.tree.where(self.finite < _FIRST_STEPS, first, self[:3])
        worse, steep = averaging.blend([self.worse, self.steep], signs, _RECENT_RATE)
        # Batches without a gradient do not show how large one may be.
        finite = jnp.where(size > 0, self.finite + 1, self.finite)
        observed = Watch(lowest, highest, gradient, worse, steep, finite, self.broken)
        is_finite = jnp.isfinite(value) & jnp.isfinite(size)
        return optax.tree.where(is_finite, observed, self._replace(broken=self.broken + 1))

    def faults(
        self, steps: jax.Array, control: Control, applied: jax.Array, drift_ratio: jax.Array
    ) -> dict[Fault, jax.Array]:
        is_unfinished = (steps > _SOONEST) & (self.steep > 0.9) & (drift_ratio > 3)
        reach = (applied / control.extent).max(axis=-1) * steps.astype(applied.dtype)
        has_grown = ~((control.extent / control.start).max(axis=-1) < 1e6)
        has_overflown = ~(control.extent.max(axis=-1) < _OVERFLOW)
        return {
            RUNAWAY: has_grown & (has_overflown | (is_unfinished & (steps > _LONGEST_JOURNEY))),
            SKIPPED: self.broken > jnp.maximum(steps, _SOONEST).astype(self.broken.dtype),
            WORSE: (steps > _SOONEST) & (self.worse > 0.9),
            COLLAPSED: is_unfinished & (reach < 1e-4),
        }
