"""The single-sample observations of §4.2, from which the estimators average."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax.optimizers.classic.probes import Trial


class Observation(NamedTuple):
    """A `value`, which is evidence only where `valid`."""

    value: jax.Array
    valid: jax.Array


class PreviousStep(NamedTuple):
    """The step that led here: αₙ₋₁, zero if none was taken, and f_ωₙ₋₁(xₙ)."""

    step_size: jax.Array
    loss: jax.Array


type VarianceObserver = Callable[[Trial, PreviousStep], Observation]


def _observed(value: jax.Array, valid: jax.Array) -> Observation:
    valid = valid & jnp.isfinite(value)
    return Observation(jnp.where(valid, value, 0), valid)


def is_resolved(trial: Trial) -> jax.Array:
    """Whether the loss has the digits to show the decrease that the slope predicts."""
    return trial.step_size * trial.slope > trial.rounding


def curvature(trial: Trial) -> Observation:
    """L̃ = 2·(f(x + αd) − f(x) + αq)/(α²q), equation (4.5)."""
    rise = trial.after - trial.before
    # Dividing in two stages keeps α²q from underflowing.
    excess = 1 + trees.divide(rise, trial.step_size * trial.slope)
    rounded_up = (rise > 0) & (rise <= trial.rounding)
    return _observed(trees.divide(2 * excess, trial.step_size), is_resolved(trial) & ~rounded_up)


def second_moment(trial: Trial) -> Observation:
    """g̃ = q, the squared norm of the sample's gradient (§4.2.3)."""
    return _observed(trial.slope, trial.slope > 0)


def classical_variance(trial: Trial, previous: PreviousStep) -> Observation:
    """σ̃² = (f_ωₙ(xₙ) − f_ωₙ₋₁(xₙ))/αₙ₋₁, equation (4.7)."""
    difference = trial.before - previous.loss
    return _observed(trees.divide(difference, previous.step_size), previous.step_size > 0)


def alternative_variance(trial: Trial, previous: PreviousStep) -> Observation:
    """σ̃² = (f_ωₙ(xₙ) − f_ωₙ(xₙ₊₁))/αₙ, equation (4.8), clipped to [0, q]."""
    decrease = trees.divide(trial.before - trial.after, trial.step_size)
    return _observed(jnp.clip(decrease, 0, trial.slope), trial.step_size > 0)


VARIANCE_OBSERVERS: dict[str, VarianceObserver] = {
    "classical": classical_variance,
    "alternative": alternative_variance,
}
