"""The long run of SGD with a constant step: §3.4 and §7.1."""

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.theory._assumptions import (
    contraction,
    counts,
    curvatures,
    limited_step,
    non_negative,
    positive,
)
from adasgd_jax.theory._matrices import definite_spectrum, square_matrices
from adasgd_jax.theory.growth import VarianceGrowth


def invariant_step_limit(*, L: float, L_max: float, growth: VarianceGrowth) -> float:
    """Assumption A4: below this step there is exactly one invariant measure (Corollary 3.25)."""
    VarianceGrowth.require(growth)
    return min(2 * growth.step_limit(L), 1 / positive("L_max", L_max))


def synchronization_bound(
    steps: ArrayLike, *, step_size: float, mu: float, L_max: float, squared_distance: float
) -> np.ndarray:
    """Theorem 7.1: a bound on E‖xₙ − x̃ₙ‖² for two runs that share their convex samples."""
    mu, L_max = curvatures(mu, positive("L_max", L_max))
    step = limited_step(step_size, "1/L_max", 1 / L_max)
    return contraction(mu * step, steps) * non_negative("squared_distance", squared_distance)


def correlation_decay(
    lags: ArrayLike, *, step_size: float, mu: float, L_max: float, memory: int, holder: float = 1.0
) -> np.ndarray:
    """The factor (1 − μα)^((n − k)η/2) of Theorem 7.3, with k = `memory` and η = `holder`."""
    require_count("memory", memory, low=0)
    require_range("holder", holder, 0, 1, "(]")
    steps = counts(lags, memory) - memory
    bound = synchronization_bound(
        steps, step_size=step_size, mu=mu, L_max=L_max, squared_distance=1.0
    )
    return bound ** (holder / 2)


def stationary_covariance(
    step_size: float, *, hessians: ArrayLike, noise_covariance: ArrayLike
) -> np.ndarray:
    """The exact covariance S of the invariant measure on a quadratic problem; its mean is x*.

    S solves S = E[(I − αA)S(I − αA)] + α²Σ, and the gap's plateau is ½·tr(E[A]·S).

    Args:
        step_size: α.
        hessians: The equally likely Hessians A of the samples, or a single one.
        noise_covariance: Σ, the covariance of the gradient at the minimizer.

    Examples:
        >>> stationary_covariance(0.5, hessians=[[1.0]], noise_covariance=[[3.0]]).tolist()
        [[1.0]]
    """
    step = positive("step_size", step_size)
    samples, noise = square_matrices("hessians", hessians, noise_covariance)
    spectrum, basis = definite_spectrum("the mean of hessians", samples.mean(axis=0))
    # In the mean's eigenbasis its part of the equation is solved entry by entry.
    scatter = step * (basis.T @ samples @ basis - np.diag(spectrum))
    source = step**2 * basis.T @ noise @ basis
    damping = 1 - np.outer(1 - step * spectrum, 1 - step * spectrum)
    covariance = np.zeros_like(source)
    for _ in range(10_000 if damping.min() > 0 else 0):
        previous = covariance
        covariance = (source + np.mean(scatter @ previous @ scatter, axis=0)) / damping
        size = np.abs(covariance).max()
        if np.abs(covariance - previous).max() <= 1e-13 * size:
            return basis @ covariance @ basis.T
        if size > 1e50 * np.abs(source).max():
            break
    raise ValueError(f"step_size={step:g} is too large for the iterates' variance to stay bounded")
