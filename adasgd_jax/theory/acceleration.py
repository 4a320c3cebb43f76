"""The accelerated rates of the lecture notes, and the settings that attain them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.theory._assumptions import (
    contraction,
    counts,
    curvatures,
    non_negative,
    positive,
    require_at_most,
    require_curvatures,
)


def acceleration_rate(mu: Any, L: Any, rho: Any = 1.0) -> Any:
    """θ = √(μ/(ρ²L)), the rate under strong growth. The arguments may be traced."""
    require_curvatures(mu, L)
    require_range("rho", rho, 1)
    return (mu / L) ** 0.5 / rho


def accelerated_gap_bound(
    steps: ArrayLike, *, mu: float, L: float, rho: float, gap: float, squared_distance: float
) -> np.ndarray:
    """(1 − θ)ᵏ·(gap + μR²/2), for `methods.accelerated_sgd` under strong growth."""
    mu, L = curvatures(mu, L)
    start = non_negative("gap", gap) + mu * non_negative("squared_distance", squared_distance) / 2
    return contraction(float(acceleration_rate(mu, L, rho)), steps) * start


def ac_sa_bound(
    steps: ArrayLike,
    *,
    mu: float,
    L: float,
    noise: float,
    squared_distance: float,
    damping: float | None = None,
) -> np.ndarray:
    """A bound on the expected gap of `methods.ac_sa`, if the variance never exceeds `noise`.

    It is 2φR²/(N(N + 1)), for the damping φ, plus the smaller of 2σ²/(μ(N + 1)) and
    σ²(2N + 1)/(12(φ − L)). So μ = 0 with noise needs φ > L, which `ac_sa_damping` gives.
    """
    mu, L = curvatures(mu, L, strongly=False)
    damping = L if damping is None else positive("damping", damping)
    require_at_most("L", L, "damping", damping)
    n, noise = counts(steps, 1), non_negative("noise", noise)
    bias = 2 * damping * non_negative("squared_distance", squared_distance) / (n * (n + 1))
    if noise == 0:
        return bias
    terms = [2 / (mu * (n + 1))] if mu > 0 else []
    terms += [(2 * n + 1) / (12 * (damping - L))] if damping > L else []
    if not terms:
        raise ValueError("with mu = 0 and noise, damping must exceed L; see ac_sa_damping")
    return bias + noise * np.min(terms, axis=0)


def ac_sa_damping(steps: int, *, L: float, noise: float, squared_distance: float) -> float:
    """The φ that minimizes `ac_sa_bound` at μ = 0, to at most 2LR²/N² + 2σR/√(3N)."""
    require_count("steps", steps)
    ratio = non_negative("noise", noise) / positive("squared_distance", squared_distance)
    return positive("L", L) + math.sqrt(ratio * steps * (steps + 1) * (2 * steps + 1) / 24)


def restart_plan(mu: Any, L: Any, steps: Any) -> tuple[Any, Any]:
    """The period and number of restarts of `methods.restarted_ac_sa`; they may be traced.

    A period of 2e·√(L/μ) steps divides the noise-free bound by e², the best rate for each step.
    Restarts end with the first half of the run, so that the second can average the noise.
    """
    require_curvatures(mu, L)
    require_range("steps", steps, 1)
    period = 2 * math.e * (L / mu) ** 0.5 // 1 + 1
    return period, steps / 2 // period


def restarted_ac_sa_bound(steps: int, *, mu: float, L: float, noise: float, gap: float) -> float:
    """A bound on the expected gap at the end of `methods.restarted_ac_sa`.

    It is of the order gap·exp(−N·√(μ/L)/(2e)) + σ²/(μN).
    """
    require_count("steps", steps)
    mu, L = curvatures(mu, L)
    period, restarts = restart_plan(mu, L, steps)
    gap = non_negative("gap", gap)
    for length in [period] * int(restarts) + [steps - period * restarts]:
        gap = float(ac_sa_bound(length, mu=mu, L=L, noise=noise, squared_distance=2 * gap / mu))
    return gap
