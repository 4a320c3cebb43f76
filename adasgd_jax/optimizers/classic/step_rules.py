"""From the estimates to the next step size: (4.9), a starting phase, and smoothing."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar
from adasgd_jax._core.validation import require_range
from adasgd_jax.averaging import Averager, AverageState
from adasgd_jax.optimizers.classic.estimators import Estimates


class StepRule(NamedTuple):
    """`init(step_size)` and `update(state, estimates, n)` give a state whose `value` is α."""

    init: Callable[[jax.Array], AverageState]
    update: Callable[[AverageState, Estimates, jax.Array], AverageState]


def signal_share(estimates: Estimates) -> jax.Array:
    """1 − σ̂²/ĝ: the part of the gradient's square that is not noise. It is not clipped."""
    return 1 - trees.divide(estimates.variance, estimates.second_moment)


def suggested_step(estimates: Estimates) -> jax.Array:
    """(4.9), with the signal share clipped to [0, 1]. Zero unless L̂ is positive."""
    return trees.divide(jnp.clip(signal_share(estimates), 0, 1), estimates.curvature)


def smoothed_rule(smoothing: Scalar | Averager = 0.99, n_init: int = 50) -> StepRule:
    """Holds the step for `n_init` iterations, then averages the suggested steps into it."""
    require_range("n_init", n_init, 0)
    if not isinstance(smoothing, Averager):
        require_range("smoothing", smoothing, 0, 1, "[)")
        smoothing = averaging.ema(smoothing)
    smoother = smoothing

    def update(state: AverageState, estimates: Estimates, n: jax.Array) -> AverageState:
        smoothed = smoother.update(state, suggested_step(estimates))
        ready = (n > jnp.asarray(n_init, n.dtype)) & (estimates.curvature > 0)
        return optax.tree.where(ready & jnp.isfinite(smoothed.value), smoothed, state)

    return StepRule(smoother.init, update)
