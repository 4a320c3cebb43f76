"""The dissertation's two examples in one dimension."""

import jax
import jax.numpy as jnp

from adasgd_jax import random
from adasgd_jax._core.validation import require_range
from adasgd_jax.problems.base import Problem


class ShiftedParabola(Problem):
    """f_ω(x) = ½(x − ω)², with ω uniform on [−½, ½]. See `shifted_parabola`."""

    start: float

    minimizer = 0.0
    mu = L = L_max = 1.0

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.asarray(self.start, float)

    def sample(self, key: jax.Array) -> jax.Array:
        return random.symmetric_uniform(key) / 2

    def loss(self, params: jax.Array, sample: jax.Array) -> jax.Array:
        return (params - sample) ** 2 / 2

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return params**2 / 2

    def objective(self, params: jax.Array) -> jax.Array:
        return self.suboptimality(params) + 1 / 24

    def gradient_variance(self, params: jax.Array) -> jax.Array:
        return jnp.full_like(params, 1 / 12)


class ScaledParabola(Problem):
    """f_ω(x) = ωx² + x, with ω uniform on [1, 2]. See `scaled_parabola`."""

    start: float

    minimizer = -1 / 3
    mu = L = 3.0
    L_max = 4.0

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.asarray(self.start, float)

    def sample(self, key: jax.Array) -> jax.Array:
        return (3 + random.symmetric_uniform(key)) / 2

    def loss(self, params: jax.Array, sample: jax.Array) -> jax.Array:
        return sample * params**2 + params

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return 1.5 * (params - self.minimizer) ** 2

    def objective(self, params: jax.Array) -> jax.Array:
        return self.suboptimality(params) - 1 / 6

    def gradient_variance(self, params: jax.Array) -> jax.Array:
        return params**2 / 3


def shifted_parabola(start: float = 1.0) -> ShiftedParabola:
    """The example of Chapter 1. Its variance is 1/12 everywhere, so SGD never comes to rest."""
    require_range("start", start)
    return ShiftedParabola(float(start))


def scaled_parabola(start: float = 1.0) -> ScaledParabola:
    """Example 3.6. Its variance is 1/27 at the minimizer −⅓, yet zero at x = 0."""
    require_range("start", start)
    return ScaledParabola(float(start))
