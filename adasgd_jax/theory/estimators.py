"""Where the estimators of Chapter 4 settle beside SGD with a constant step (§7.2)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_range
from adasgd_jax.averaging import p_ema_log_weights
from adasgd_jax.theory._assumptions import limited_step, non_negative, positive, require_at_most
from adasgd_jax.theory.stationarity import stationary_covariance

_MAX_TERMS = 2**24


class EstimatorLimits(NamedTuple):
    """σ̂²∞ and ĝ∞."""

    variance: float
    second_moment: float


def estimator_limits(
    step_size: float, *, hessians: ArrayLike, gradients_at_minimizer: ArrayLike
) -> EstimatorLimits:
    """Theorem 7.8 and Corollary 7.12 in closed form, for a `problems.quadratic_sum`.

    `analysis.interpolation_test` measures the same limits on any problem.
    """
    samples, offsets = np.asarray(hessians, float), np.asarray(gradients_at_minimizer, float)
    if samples.ndim != 3 or offsets.shape != samples.shape[:2]:
        raise ValueError(
            "hessians and gradients_at_minimizer must have the shapes (m, d, d) and (m, d), "
            f"got {samples.shape} and {offsets.shape}"
        )
    at_minimizer = offsets[:, :, None] * offsets[:, None, :]
    spread = stationary_covariance(
        step_size, hessians=samples, noise_covariance=at_minimizer.mean(axis=0)
    )
    # E[ggᵀ] for each term. A step lowers that term by α‖g‖² − α²gᵀAg/2.
    moments = samples @ spread @ samples + at_minimizer
    second_moment = np.einsum("ijj->i", moments).mean()
    bend = np.einsum("ijk,ijk->i", samples, moments).mean()
    return EstimatorLimits(float(second_moment - float(step_size) * bend / 2), float(second_moment))


def _share_ceiling(step_size: float, L_max: float) -> float:
    """The most that 1 − σ̂²∞/ĝ∞ can be."""
    L_max = positive("L_max", L_max)
    return limited_step(step_size, "1/L_max", 1 / L_max) * L_max / 2


def variance_limit_floor(*, step_size: float, L_max: float, second_moment: float) -> float:
    """(7.6): σ̂²∞ ≥ (1 − αL_max/2)·ĝ∞."""
    return (1 - _share_ceiling(step_size, L_max)) * non_negative("second_moment", second_moment)


def suggested_step_ceiling(*, step_size: float, L_max: float, curvature: float) -> float:
    """(7.9): with L̂ = `curvature`, the suggested step ends at αL_max/(2L̂) or below."""
    return _share_ceiling(step_size, L_max) / positive("curvature", curvature)


def signal_share_floor(*, first: float, scale: float, decay: float, p: float = 0.75) -> float:
    """§7.2.3: the floor g̃₀/K under 1 − σ̂²/ĝ, on an interpolating problem.

    It holds for the observations (4.8), averaged by undamped p-EMA from σ̃₀² = 0.

    Args:
        first: g̃₀, the first squared gradient.
        scale: C₀ in the assumption g̃ₙ ≤ C₀ρⁿ.
        decay: ρ in it.
        p: The exponent of p-EMA.

    Examples:
        >>> round(signal_share_floor(first=1.0, scale=1.0, decay=0.5, p=1.0), 9)
        0.5
    """
    first, scale = positive("first", first), positive("scale", scale)
    require_at_most("first", first, "scale", scale)
    require_range("decay", decay, 0, 1, "()")
    require_range("p", p, 0.5, 1, "(]")
    count = 64
    while count <= _MAX_TERMS:
        terms = p_ema_log_weights(count, p)[0][1:] + np.arange(1, count) * np.log(float(decay))
        ratio = np.exp(terms[-1] - terms[-2])
        # The terms' ratios fall, so a geometric series bounds the rest of the sum.
        if ratio < 1 and terms[-1] < terms.max() - 40:
            total = np.logaddexp(np.logaddexp.reduce(terms), terms[-1] - np.log(1 - ratio))
            return float(np.exp(-np.logaddexp(0, np.log(scale / first) + total)))
        count *= 4
    raise ValueError(f"decay={decay} is too close to 1: K needs over {_MAX_TERMS:,} terms")
