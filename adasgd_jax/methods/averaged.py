"""SGD with a weighted average of its iterates.

Reference: S. U. Stich, *Unified Optimal Analysis of the (Stochastic) Gradient Method*, 2019.
"""

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging, baselines
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar
from adasgd_jax._core.validation import require_positive, require_range
from adasgd_jax.averaging.iterates import average_iterates
from adasgd_jax.theory._assumptions import require_curvatures


def averaged_sgd(step_size: Scalar, mu: Scalar = 0.0) -> optax.GradientTransformationExtraArgs:
    """SGD with a constant step h, evaluated at the mean of xₖ with weights ∝ (1 − μh)^−k.

    With `mu` zero the weights are uniform. `theory.weighted_average_bound` and
    `theory.uniform_average_bound` give the guarantees.

    Examples:
        >>> tx = averaged_sgd(0.1, mu=1.0)
    """
    require_positive("step_size", step_size)
    require_range("mu", mu, 0)
    require_range("mu·step_size", mu * step_size, 0, 1, "[)")
    weights = averaging.geometric(mu * step_size)
    return optax.chain(baselines.constant(step_size), average_iterates(weights))


def _phases(n: jax.Array, mu: Scalar, L: Scalar, steps: Scalar) -> tuple[jax.Array, jax.Array]:
    """The steps since the decay began, negative before it, and the decay's offset 4L/μ."""
    horizon, offset = jnp.asarray(steps, n.dtype), jnp.asarray(4 * L / mu, n.dtype)
    # A run too short to reach the noise never decays.
    return jnp.where(horizon > offset / 2, n - jnp.ceil(horizon / 2), -1), offset


def stich_schedule(mu: Scalar, L: Scalar, steps: Scalar) -> optax.Schedule:
    """1/(2L) for half of `steps`, and 2/(μ(4L/μ + k)) at the k-th step after that.

    A run of at most 2L/μ steps keeps 1/(2L) throughout.

    Examples:
        >>> schedule = stich_schedule(mu=1.0, L=1.0, steps=8)
        >>> [float(schedule(n)) for n in (0, 4, 8)]
        [0.5, 0.5, 0.25]
    """
    require_curvatures(mu, L)
    require_range("steps", steps, 1)

    def schedule(count: jax.typing.ArrayLike) -> jax.Array:
        elapsed, offset = _phases(jnp.asarray(count, trees.wide_dtype(count)), mu, L, steps)
        return 2 / (jnp.asarray(mu, offset.dtype) * (offset + jnp.maximum(elapsed, 0)))

    return schedule  # type: ignore[return-value]


def stich(mu: Scalar, L: Scalar, steps: Scalar) -> optax.GradientTransformationExtraArgs:
    """SGD with `stich_schedule`, which attains `theory.stich_bound` without knowing the noise.

    While the step is constant the average is that of `averaged_sgd`. With the decay it starts
    afresh, with the weights (4L/μ + k)².

    Args:
        mu: The strong convexity.
        L: The notes' constant in E‖∇f‖² ≤ 2L(F − F*) + σ²: half a `MomentGrowth`'s slope.
        steps: The length of the run.

    Examples:
        >>> tx = stich(mu=1.0, L=10.0, steps=1000)
    """
    sgd = baselines.scheduled(stich_schedule(mu, L, steps))

    def rate(n: jax.Array) -> jax.Array:
        elapsed, offset = _phases(n, mu, L, steps)
        k = jnp.maximum(elapsed, 0)
        total = (k + 1) * (offset * (offset + k) + k * (2 * k + 1) / 6)
        early = averaging.geometric_rate(n, 2 / offset)
        return jnp.where(elapsed < 0, early, (offset + k) ** 2 / total)

    return optax.chain(sgd, average_iterates(averaging.from_rate(rate)))
