"""The estimators L̂, σ̂² and ĝ of §4.2: p-EMAs of the observations."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar
from adasgd_jax._core.validation import require_choice, require_range
from adasgd_jax.optimizers.classic import observations
from adasgd_jax.optimizers.classic.observations import Observation, PreviousStep, VarianceObserver
from adasgd_jax.optimizers.classic.probes import Trial


class Estimates(NamedTuple):
    """L̂, σ̂² and ĝ. While `awaits_variance`, the next observation of σ² replaces σ̂²."""

    curvature: jax.Array
    variance: jax.Array
    second_moment: jax.Array
    awaits_variance: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Estimates":
        return cls(*(jnp.zeros((), kind) for kind in (dtype, dtype, dtype, bool)))

    def report(self) -> dict[str, jax.Array]:
        return {
            "curvature": self.curvature,
            "variance": self.variance,
            "second_moment": self.second_moment,
        }


class Estimator(NamedTuple):
    """`init(first_trial)` and `update(estimates, trial, previous, n)` give `Estimates`."""

    init: Callable[[Trial], Estimates]
    update: Callable[[Estimates, Trial, PreviousStep, jax.Array], Estimates]


def _absorb(estimate: jax.Array, observation: Observation, rate: jax.Array) -> jax.Array:
    moved = averaging.blend(estimate, observation.value, rate)
    return jnp.where(observation.valid & jnp.isfinite(moved), moved, estimate)


def p_ema_estimator(
    variance: str | VarianceObserver = "classical",
    p: Scalar = 0.75,
    gamma_min: Scalar = 0.95,
    curvature: str = "mean",
    init_curvature: str = "inverse_step",
    init_variance: str = "zero",
) -> Estimator:
    """The estimators of Algorithms 3 and 4; `adasgd_classic` describes the arguments.

    `variance` may also be a function like `observations.classical_variance`.
    """
    if not callable(variance):
        require_choice("variance", variance, observations.VARIANCE_OBSERVERS)
        variance = observations.VARIANCE_OBSERVERS[variance]
    observe_variance = variance
    require_range("p", p, 0, 1, "(]")
    require_range("gamma_min", gamma_min, 0, 1, "[)")
    require_choice("curvature", curvature, ("mean", "max"))
    require_choice("init_curvature", init_curvature, ("inverse_step", "observed"))
    require_choice("init_variance", init_variance, ("zero", "observed"))

    def init(trial: Trial) -> Estimates:
        zero = jnp.zeros_like(trial.slope)
        first = trees.divide(1.0, trial.step_size)
        if init_curvature == "observed":
            observed = observations.curvature(trial)
            first = jnp.where(observed.valid & (observed.value > 0), observed.value, first)
        if init_variance == "zero":
            return Estimates(first, zero, trial.slope, jnp.asarray(False))
        noise = observe_variance(trial, PreviousStep(zero, zero))
        return Estimates(first, noise.value, trial.slope, ~noise.valid)

    def update(old: Estimates, trial: Trial, previous: PreviousStep, n: jax.Array) -> Estimates:
        rate = averaging.p_ema_rate(*(jnp.asarray(x, trial.slope.dtype) for x in (n, p, gamma_min)))
        bend = observations.curvature(trial)
        noise = observe_variance(trial, previous)
        if curvature == "max":
            new_curvature = jnp.maximum(old.curvature, bend.value)
        else:
            new_curvature = _absorb(old.curvature, bend, rate)
        return Estimates(
            new_curvature,
            _absorb(old.variance, noise, jnp.where(old.awaits_variance, 1, rate)),
            _absorb(old.second_moment, observations.second_moment(trial), rate),
            old.awaits_variance & ~noise.valid,
        )

    return Estimator(init, update)
