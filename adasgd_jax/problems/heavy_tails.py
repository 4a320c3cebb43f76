"""The counterexample of Proposition 3.11: a curvature with a heavy tail."""

import jax
import jax.numpy as jnp

from adasgd_jax._core.validation import require_positive, require_range
from adasgd_jax.problems.base import Problem


class ParetoCurvature(Problem):
    """f_ω(x) = ½(ωx₁² + x₂²), with ω Pareto-distributed. See `pareto_curvature`."""

    scale: float
    epsilon: float

    L = 1.0

    @property
    def mu(self) -> float:
        """The mean of ω."""
        return self.scale * (2 + self.epsilon) / (1 + self.epsilon)

    @property
    def minimizer(self) -> jax.Array:
        return jnp.zeros(2)

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.ones(2)

    def sample(self, key: jax.Array) -> jax.Array:
        return self.scale * jax.random.pareto(key, 2 + self.epsilon)

    def loss(self, params: jax.Array, sample: jax.Array | float) -> jax.Array:
        return (sample * params[0] ** 2 + params[1] ** 2) / 2

    def objective(self, params: jax.Array) -> jax.Array:
        return self.loss(params, self.mu)

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self.objective(params)

    def gradient_variance(self, params: jax.Array) -> jax.Array:
        return (self.mu * params[0]) ** 2 / (self.epsilon * (2 + self.epsilon))


def pareto_curvature(mu: float = 0.25, epsilon: float = 0.1) -> ParetoCurvature:
    """A (μ, 1)-feasible problem for which V₁ in (3.5) grows without bound as ε → 0.

    ω has the least value μ and the tail index 2 + ε. For ε ≤ 2 its fourth moment is infinite,
    so a sample's variance is a poor guide to `gradient_variance`.
    """
    require_positive("epsilon", epsilon)
    # Above this limit the mean of ω exceeds L = 1.
    require_range("mu", mu, 0, (1 + epsilon) / (2 + epsilon), "(]")
    return ParetoCurvature(float(mu), float(epsilon))
