"""The gap at an average of SGD's iterates: the lecture notes after Stich (2019)."""

import math

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_count
from adasgd_jax.theory._assumptions import contraction, counts, non_negative, positive
from adasgd_jax.theory._matrices import definite_spectrum, square_matrices
from adasgd_jax.theory.constant_steps import distance_setting, step_under_moment_growth
from adasgd_jax.theory.growth import MomentGrowth


def weighted_average_bound(
    steps: ArrayLike, *, step_size: float, mu: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """R²(1 − μh)ᴺ/h + hσ², for `methods.averaged_sgd(step_size, mu)`."""
    step, mu, start = distance_setting(step_size, mu, growth, squared_distance)
    return start * contraction(mu * step, steps) / step + step * growth.offset


def uniform_average_bound(
    steps: ArrayLike, *, step_size: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """R²/(hN) + hσ², for `methods.averaged_sgd(step_size)` on any convex F."""
    step = step_under_moment_growth(step_size, growth, 0.0)
    start = non_negative("squared_distance", squared_distance)
    return start / (step * counts(steps, 1)) + step * growth.offset


def uniform_average_step(steps: int, *, growth: MomentGrowth, squared_distance: float) -> float:
    """The h that minimizes `uniform_average_bound`, to at most 2LR²/N + 2σR/√N."""
    MomentGrowth.require(growth)
    require_count("steps", steps)
    start = positive("squared_distance", squared_distance)
    balanced = math.sqrt(start / (growth.offset * steps)) if growth.offset else math.inf
    return min(growth.step_limit(), balanced)


def stich_bound(
    steps: ArrayLike, *, mu: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """64LR²·exp(−μN/(4L)) + 36σ²/(μN), at the end of `methods.stich` for N steps."""
    MomentGrowth.require(growth)
    _, mu, start = distance_setting(growth.step_limit(), mu, growth, squared_distance)
    n, L = counts(steps, 1), growth.slope / 2
    return 64 * L * start * np.exp(-mu * n / (4 * L)) + 36 * growth.offset / (mu * n)


def statistical_limit(
    steps: ArrayLike, *, hessian: ArrayLike, noise_covariance: ArrayLike
) -> np.ndarray:
    """tr(H⁻¹Σ)/(2n): for large n, the gap of the exact minimizer of n samples' mean loss.

    The plain average of SGD's iterates approaches it (Polyak and Juditsky, 1992).

    Examples:
        >>> float(statistical_limit(10, hessian=[[2.0]], noise_covariance=[[4.0]]))
        0.1
    """
    stack, noise = square_matrices("hessian", hessian, noise_covariance)
    spectrum, basis = definite_spectrum("hessian", stack.mean(axis=0))
    return np.sum(np.diag(basis.T @ noise @ basis) / spectrum) / (2 * counts(steps, 1))
