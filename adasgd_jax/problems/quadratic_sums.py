"""Finite sums of convex quadratics: the cover, (3.18), Example 3.16 and Proposition 3.12."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_count, require_positive, require_range
from adasgd_jax.problems.indexed_sums import IndexedSum, finite_array, on_device


class QuadraticSum(IndexedSum):
    """fᵢ(x) = ½eᵀAᵢe + ∇fᵢ(x*)ᵀe + fᵢ(x*) with e = x − x*. See `quadratic_sum`."""

    hessians: jax.Array
    gradients_at_minimizer: jax.Array
    losses_at_minimizer: jax.Array

    @property
    def size(self) -> int:
        return len(self.hessians)

    def loss(self, params: jax.Array, sample: jax.Array) -> jax.Array:
        error = params - self.minimizer
        curved = jnp.sum(self.hessians[sample] * error[None, :], axis=1) / 2
        linear = self.gradients_at_minimizer[sample]
        return jnp.sum((curved + linear) * error) + self.losses_at_minimizer[sample]

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self._quadratic_gap(params)

    def objective(self, params: jax.Array) -> jax.Array:
        return self.suboptimality(params) + jnp.mean(self.losses_at_minimizer)


def quadratic_sum(
    hessians: ArrayLike,
    linear: ArrayLike | None = None,
    constants: ArrayLike | None = None,
    *,
    start: ArrayLike | None = None,
) -> QuadraticSum:
    """The mean of fᵢ(x) = ½xᵀAᵢx + bᵢᵀx + cᵢ, with its exact constants.

    Args:
        hessians: The Aᵢ: symmetric and positive semidefinite, with a definite mean.
        linear: The bᵢ; by default zero, which makes the problem interpolating.
        constants: The cᵢ; by default zero.
        start: The start of every run; by default each draws a standard normal one.

    Examples:
        >>> problem = quadratic_sum([[[1.0]], [[3.0]]], [[-4.0], [0.0]])
        >>> problem.minimizer.tolist(), float(problem.L), float(problem.L_max)
        ([1.0], 2.0, 3.0)
    """
    matrices = finite_array("hessians", hessians, (None, None, None))
    size, dim = matrices.shape[:2]
    tolerance = 1e-6 * np.abs(matrices).max()
    if matrices.shape[2] != dim or np.abs(matrices - matrices.mT).max() > tolerance:
        raise ValueError("hessians must be square and symmetric")
    slopes = np.zeros((size, dim)) if linear is None else linear
    slopes = finite_array("linear", slopes, (size, dim))
    levels = finite_array("constants", np.zeros(size) if constants is None else constants, (size,))
    start = None if start is None else finite_array("start", start, (dim,))

    mean = matrices.mean(axis=0)
    spectra, spectrum = np.linalg.eigvalsh(matrices), np.linalg.eigvalsh(mean)
    if spectra.min() < -tolerance:
        raise ValueError(f"each term must be convex, but one has the eigenvalue {spectra.min():g}")
    if spectrum[0] <= 1e-12 * spectrum[-1]:
        raise ValueError("the mean of the hessians is singular, so no minimizer is unique")
    minimizer = -np.linalg.solve(mean, slopes.mean(axis=0))
    gradients = matrices @ minimizer + slopes
    losses = (gradients + slopes) @ minimizer / 2 + levels
    constants_of_sum = (minimizer, mean, spectrum[0], spectrum[-1], spectra.max())
    return QuadraticSum(*on_device(*constants_of_sum, start, matrices, gradients, losses))


def _mirrored_pair(
    diagonal: tuple[float, float], coupling: float, center: tuple[float, float], start: ArrayLike
) -> QuadraticSum:
    """fᵢ(x) = ½(x − yᵢ)ᵀAᵢ(x − yᵢ) for two terms that mirror each other in the second axis."""
    hessians = np.array([np.diag(diagonal) + s * coupling * np.eye(2)[::-1] for s in (-1, 1)])
    centers = np.array([(sign * center[0], center[1]) for sign in (-1, 1)])
    linear = -np.einsum("ijk,ik->ij", hessians, centers)
    return quadratic_sum(hessians, linear, -np.sum(linear * centers, axis=1) / 2, start=start)


def two_quadratics(start: ArrayLike = (0.0, -1.5)) -> QuadraticSum:
    """The problem (3.18) of Figures 3.3, 7.1 and 7.2: μ = L = 3 and L_max = 5."""
    return _mirrored_pair((3.0, 3.0), 2.0, (1.0, 0.0), start)


def cover(start: ArrayLike = (0.0, 0.0)) -> QuadraticSum:
    """The problem whose attractor under the step α = 1 is on the dissertation's cover."""
    return _mirrored_pair((0.8892, 0.8892), 0.6742, (1.3262, -0.2473), start)


def rotated_pair(mu: float, start: ArrayLike = (1.0, 0.0)) -> QuadraticSum:
    """The counterexample of Proposition 3.12, for 0 < μ ≤ ½.

    Each term has the eigenvalues μ and 1. Along the first axis the variance is
    (1 − μ)³/(μ(2 − μ)²) times ‖∇F‖², so V₁ in (3.5) must grow like 1/μ.
    """
    require_range("mu", mu, 0, 0.5, "(]")
    # The printed matrices at sin²α = μ.
    diagonal = (mu * (2 - mu), 1 - mu + mu**2)
    return _mirrored_pair(diagonal, (1 - mu) * math.sqrt(mu * (1 - mu)), (0.0, 0.0), start)


def random_quadratic_sum(
    mu: float = 0.05, L: float = 1.0, *, size: int = 100, dim: int = 50, seed: int = 0
) -> QuadraticSum:
    """The problem of Examples 3.16 and 3.17.

    Each Aᵢ has random eigenvectors and evenly spaced eigenvalues from `mu` to `L`. The bᵢ and
    the start, which all runs share, are standard normal. The problem's own `mu` and `L` are
    those of the mean, which is far better conditioned than any term.
    """
    require_positive("L", L)
    require_range("mu", mu, 0, L, "(]")
    require_count("size", size)
    require_count("dim", dim)
    require_count("seed", seed, low=0)
    generator = np.random.default_rng(seed)
    rotations = np.linalg.qr(generator.standard_normal((size, dim, dim))).Q
    hessians = (rotations * np.linspace(mu, L, dim)) @ rotations.mT
    linear, start = generator.standard_normal((size, dim)), generator.standard_normal(dim)
    return quadratic_sum(hessians, linear, start=start)
