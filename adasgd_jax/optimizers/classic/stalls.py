"""Tells a stalled run of the classic method from one that has converged."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.health import Fault
from adasgd_jax.optimizers.classic import observations
from adasgd_jax.optimizers.classic.estimators import Estimates
from adasgd_jax.optimizers.classic.observations import PreviousStep
from adasgd_jax.optimizers.classic.probes import Trial

_RECENT_RATE = 1 / 32
_REMEDY = "Restart from the current parameters, or use adasgd()"

REVERSED = Fault(
    "reversed",
    "the parameters move against the updates, so a later link flips their sign. Remove "
    "optax.scale_by_learning_rate or the negative scale after this optimizer",
)
UNRESOLVED = Fault(
    "unresolved",
    "the run has stalled: its steps are rejected, or change the loss by less than its rounding "
    "error. Rescale or centre the loss, or use adasgd()",
)
SURGE = Fault(
    "surge",
    "the run has stalled after an outlier or a change in the data: its gradients are far larger "
    f"than they once were. {_REMEDY}",
)
FIRST_OUTLIER = Fault(
    "first_outlier",
    f"the run has stalled: an outlier in the first batch still holds the step size down. {_REMEDY}",
)
COLLAPSED = Fault(
    "collapsed", f"the run has stalled: the step size has collapsed below 1/(L·n). {_REMEDY}"
)


def _log(slope: jax.Array) -> jax.Array:
    return jnp.log(jnp.where(slope > 0, slope, 1))


class StallWatch(NamedTuple):
    """Recent history. It feeds `check`, and tells when to look for an overshoot.

    Attributes:
        idle_share: The share of recent samples that gave no step, or none the loss could show.
        slope: The recent mean of log q, which one outlier barely moves.
        goal: The `slope` below which the run has converged, set by the first sample.
        lowest_slope: The least that `slope` has been.
        fair_step: If the first sample was an outlier, about the step that another would have
            given; otherwise zero.
    """

    idle_share: jax.Array
    slope: jax.Array
    goal: jax.Array
    lowest_slope: jax.Array
    fair_step: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "StallWatch":
        return cls(*(jnp.zeros((), dtype) for _ in cls._fields))

    def is_surge(self, slope: jax.Array) -> jax.Array:
        """Whether q is far above its recent level. An arithmetic mean would rise along with it."""
        return _log(slope) - self.slope > math.log(1e4)

    def observe(
        self,
        trial: Trial,
        moved: jax.Array,
        previous: PreviousStep,
        iteration: jax.Array,
        resolution: float,
    ) -> "StallWatch":
        """`resolution` is that of the parameters, which limits how far q can fall."""
        idle = ~(moved & observations.is_resolved(trial))
        slope, is_first = _log(trial.slope), iteration == 0
        # Two losses at one point tell an outlier from a first step that went far.
        excess = trees.divide(jnp.abs(previous.loss), jnp.abs(trial.before))
        has_dropped = self.slope - slope > math.log(1e4)
        follows_outlier = (iteration == 1) & (excess > 100) & has_dropped
        fair_step = jnp.where(follows_outlier, trial.step_size * excess, self.fair_step)
        goal = slope + math.log(max(resolution, 1e-7))
        recent = jnp.where(is_first, slope, averaging.blend(self.slope, slope, _RECENT_RATE))
        return StallWatch(
            averaging.blend(self.idle_share, idle.astype(slope.dtype), _RECENT_RATE),
            recent,
            jnp.where(is_first | follows_outlier, goal, self.goal),
            jnp.where(is_first, slope, jnp.minimum(recent, self.lowest_slope)),
            # The second sample may be small by chance, but not the next few as well.
            jnp.where(has_dropped | (iteration > 8), fair_step, 0),
        )

    def faults(
        self, step_size: jax.Array, estimates: Estimates, iteration: jax.Array, reverses: jax.Array
    ) -> dict[Fault, jax.Array]:
        """`reverses` says that the parameters seemed to move against the updates."""
        growth = self.slope - self.lowest_slope
        # A caller's clipping can look like a reversal, but does not make the gradients grow.
        climbs = reverses & (growth > jnp.log(10.0))
        unfinished = (self.slope > self.goal) & ~climbs
        reach = step_size * estimates.curvature * iteration.astype(step_size.dtype)
        is_late, is_idle = unfinished & (iteration > 100), self.idle_share > 0.9
        return {
            REVERSED: climbs,
            UNRESOLVED: unfinished & is_idle,
            SURGE: is_late & (growth > jnp.log(1e3)),
            FIRST_OUTLIER: is_late & (estimates.curvature * self.fair_step > 30),
            # No strongly convex problem calls for a step below 1/(Ln). An idle run's L is rounding.
            COLLAPSED: is_late & ~is_idle & (estimates.curvature > 0) & (reach < 1),
        }
