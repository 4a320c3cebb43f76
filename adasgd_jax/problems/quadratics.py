"""The random quadratics of §8.1."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax import random
from adasgd_jax._core.validation import (
    require_choice,
    require_count,
    require_positive,
    require_range,
)
from adasgd_jax.problems.base import Problem
from adasgd_jax.problems.indexed_sums import on_device

MAX_DIM = 8192


@jax.custom_jvp
def _half_form(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """½vᵀMv for a symmetric M. Plain differentiation would multiply by M twice."""
    return jnp.sum((vector @ matrix) * vector) / 2


def _along_matrix(tangent: jax.Array, _: Any, matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return jnp.sum((vector @ tangent) * vector) / 2


def _along_vector(tangent: jax.Array, _: Any, matrix: jax.Array, vector: jax.Array) -> jax.Array:
    return jnp.sum((vector @ matrix) * tangent)


_half_form.defjvps(_along_matrix, _along_vector)


class Quadratic(Problem):
    """f_ω(x) = ½eᵀ(A + ωᵀω − (dσ_A²/3)·I)e + b_ωᵀe with e = x − x*. See `quadratic`."""

    hessian: jax.Array
    minimizer: jax.Array
    mu: jax.Array
    L: jax.Array
    sigma_a: jax.Array
    sigma_b: jax.Array

    @property
    def dim(self) -> int:
        return self.minimizer.shape[-1]

    def init(self, key: jax.Array) -> jax.Array:
        # Drawn in float32, so that both precisions start from the same point.
        return jax.random.normal(key, (self.dim,), jnp.float32).astype(self.minimizer.dtype)

    def sample(self, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """(ω, b_ω), with entries uniform on [−σ_A, σ_A] and [−σ_b, σ_b]."""
        dtype = self.minimizer.dtype
        omega = random.symmetric_uniform(key, (self.dim, self.dim), dtype)
        offset = random.symmetric_uniform(random.fold_in(key, 0), (self.dim,), dtype)
        return self.sigma_a * omega, self.sigma_b * offset

    def loss(self, params: jax.Array, sample: tuple[jax.Array, jax.Array]) -> jax.Array:
        omega, offset = sample
        error = params - self.minimizer
        shift = self.dim * self.sigma_a**2 / 3
        noise = ((omega @ error) ** 2 - shift * error**2) / 2 + offset * error
        return _half_form(self.hessian, error) + jnp.sum(noise)

    def objective(self, params: jax.Array) -> jax.Array:
        return _half_form(self.hessian, params - self.minimizer)

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self.objective(params)

    def gradient_variance(self, params: jax.Array) -> jax.Array:
        """d(d − 1/5)·σ_A⁴·‖e‖²/9 + dσ_b²/3, from the uniform law's moments σ²/3 and σ⁴/5."""
        growth = self.dim * (self.dim - 0.2) * self.sigma_a**4 / 9
        return growth * jnp.sum((params - self.minimizer) ** 2) + self.dim * self.sigma_b**2 / 3

    @property
    def noise_covariance(self) -> jax.Array:
        """Σ, the covariance of the gradient at the minimizer."""
        return self.sigma_b**2 / 3 * jnp.eye(self.dim, dtype=self.minimizer.dtype)


def quadratic(
    dim: int = 50,
    mu: float = 1.0,
    L: float = 100.0,
    sigma_a: float | None = None,
    sigma_b: float = 0.1,
    seed: int = 0,
) -> Quadratic:
    """The test problem of §8.1, in JAX's default precision.

    A has random eigenvectors, and eigenvalues whose roots are evenly spaced from √μ to √L.
    The minimizer and each run's start are standard normal.

    Args:
        dim: d, at most 8192.
        mu: The smallest eigenvalue μ.
        L: The largest.
        sigma_a: The noise σ_A of the Hessian. By default dσ_A²/3 = 0.05·√(μL).
        sigma_b: The noise σ_b at the minimizer; zero makes the problem interpolating.
        seed: Chooses the eigenvectors and the minimizer.

    Examples:
        >>> problem = quadratic(dim=3, mu=1.0, L=9.0)
        >>> [round(float(x), 3) for x in jnp.linalg.eigvalsh(problem.hessian)]
        [1.0, 4.0, 9.0]
    """
    require_count("dim", dim, high=MAX_DIM)
    require_count("seed", seed, low=0)
    require_positive("mu", mu)
    require_positive("L", L)
    if mu > L:
        raise ValueError(f"mu must not exceed L, got mu={mu} and L={L}")
    if dim == 1 and mu != L:
        raise ValueError(f"with dim=1 there is one eigenvalue, but mu={mu} and L={L} differ")
    if sigma_a is None:
        sigma_a = math.sqrt(3 * 0.05 * math.sqrt(mu * L) / dim)
    require_range("sigma_a", sigma_a, 0)
    require_range("sigma_b", sigma_b, 0)

    generator = np.random.default_rng(seed)
    rotation, _ = np.linalg.qr(generator.standard_normal((dim, dim)))
    hessian = (rotation * np.linspace(math.sqrt(mu), math.sqrt(L), dim) ** 2) @ rotation.T
    fields = ((hessian + hessian.T) / 2, generator.standard_normal(dim), mu, L, sigma_a, sigma_b)
    return Quadratic(*on_device(*fields))


def quadratic_group(
    condition: float, *, fixed: str = "mu", interpolating: bool = False, dim: int = 50
) -> Quadratic:
    """The problem with κ = `condition` from one of the four groups of §8.1.

    `fixed` says whether "mu" or "L" equals 1.
    """
    require_range("condition", condition, 1)
    require_choice("fixed", fixed, ("mu", "L"))
    mu, L = (1.0, condition) if fixed == "mu" else (1 / condition, 1.0)
    return quadratic(dim, mu, L, sigma_b=0.0 if interpolating else 0.1)
