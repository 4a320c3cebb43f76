"""SGD with any schedule of steps (§3.3.2)."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_positive, require_range
from adasgd_jax.theory._assumptions import curvatures, non_negative
from adasgd_jax.theory.constant_steps import distance_setting, step_under_variance_growth
from adasgd_jax.theory.growth import MomentGrowth, VarianceGrowth


def is_robbins_monro(power: float) -> bool:
    """Whether αₙ ∝ n^−power meets (3.16): Σαₙ = ∞ and Σαₙ² < ∞."""
    require_range("power", power)
    return bool(0.5 < power <= 1)


def _read_schedule(step_sizes: ArrayLike) -> np.ndarray:
    require_positive("step_sizes", step_sizes)
    sizes = np.asarray(step_sizes, float)
    if sizes.ndim != 1 or not sizes.size:
        raise ValueError(f"step_sizes must list α₀, α₁, …, but has the shape {sizes.shape}")
    return sizes


def _unroll(sizes: np.ndarray, mu: float, noise: float, start: float) -> np.ndarray:
    """dₙ₊₁ = (1 − μαₙ)·dₙ + noise·αₙ²."""

    def advance(bound: float, size: float) -> float:
        return max(1 - mu * size, 0.0) * bound + noise * size**2

    return np.array(list(itertools.accumulate(sizes.tolist(), advance, initial=start)))


def scheduled_gap_bound(
    step_sizes: ArrayLike, *, mu: float, L: float, growth: VarianceGrowth, gap: float
) -> np.ndarray:
    """(3.17): bounds on E F(xₙ) − F* for n = 0, …, N, from the steps α₀, …, α_{N−1}."""
    mu, L = curvatures(mu, L)
    sizes = _read_schedule(step_sizes)
    step_under_variance_growth(sizes.max(), growth, L)
    return _unroll(sizes, mu, L * growth.offset / 2, non_negative("gap", gap))


def scheduled_distance_bound(
    step_sizes: ArrayLike, *, mu: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """Proposition 3.20b: bounds on E‖xₙ − x*‖² for n = 0, …, N."""
    sizes = _read_schedule(step_sizes)
    _, mu, start = distance_setting(sizes.max(), mu, growth, squared_distance)
    return _unroll(sizes, mu, growth.offset, start)
