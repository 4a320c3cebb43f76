"""A problem with many local minima, for the closing remark of §8.4."""

import math

import jax
import jax.numpy as jnp

from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.problems.base import Problem, static


class Rastrigin(Problem):
    """F(x) = Σ xᵢ² + 10·(1 − cos 2πxᵢ), without noise. See `rastrigin`."""

    start: float
    dim: int = static()

    L = 2 + 40 * math.pi**2

    @property
    def minimizer(self) -> jax.Array:
        return jnp.zeros(self.dim)

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.full(self.dim, self.start, float)

    def sample(self, key: jax.Array) -> tuple[()]:
        return ()

    def loss(self, params: jax.Array, sample: tuple[()]) -> jax.Array:
        return self.objective(params)

    def objective(self, params: jax.Array) -> jax.Array:
        return jnp.sum(params**2 + 20 * jnp.sin(jnp.pi * params) ** 2)

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self.objective(params)


def rastrigin(dim: int = 2, start: float = 4.25) -> Rastrigin:
    """Rastrigin's function, which has a local minimum near each point of the integer grid.

    Every coordinate starts at `start`. `additive_noise` makes the problem stochastic.
    """
    require_count("dim", dim)
    require_range("start", start)
    return Rastrigin(float(start), int(dim))
