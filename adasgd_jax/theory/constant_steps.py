"""SGD with a constant step: §3.3.1, and the theorem of the lecture notes."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax.theory._assumptions import (
    contraction,
    counts,
    curvatures,
    limited_step,
    non_negative,
    positive,
    require_at_most,
)
from adasgd_jax.theory.growth import MomentGrowth, VarianceGrowth


def step_under_variance_growth(step_size: float, growth: VarianceGrowth, L: float) -> float:
    VarianceGrowth.require(growth)
    return limited_step(step_size, "1/(L(1 + V₁))", growth.step_limit(L))


def step_under_moment_growth(step_size: float, growth: MomentGrowth, mu: float) -> float:
    MomentGrowth.require(growth)
    require_at_most("mu", mu, "half the growth's slope", growth.slope / 2)
    return limited_step(step_size, "1/V₁", growth.step_limit())


def distance_setting(
    step_size: float, mu: float, growth: MomentGrowth, squared_distance: float
) -> tuple[float, float, float]:
    """α, μ and R², checked for the results that rest on the recursion (3.14)."""
    mu = positive("mu", mu)
    step = step_under_moment_growth(step_size, growth, mu)
    return step, mu, non_negative("squared_distance", squared_distance)


def _toward(plateau: float, start: float, rate: float, steps: ArrayLike) -> np.ndarray:
    return plateau + contraction(rate, steps) * (start - plateau)


def gap_bound(
    steps: ArrayLike, *, step_size: float, mu: float, L: float, growth: VarianceGrowth, gap: float
) -> np.ndarray:
    """Proposition 3.14a, (3.10): a bound on E F(xₙ) − F*, from the initial `gap`.

    Examples:
        >>> growth = VarianceGrowth(offset=1.0, slope=0.0)
        >>> gap_bound([0, 1, 1000], step_size=0.5, mu=1, L=1, growth=growth, gap=1.25).tolist()
        [1.25, 0.75, 0.25]
    """
    mu, L = curvatures(mu, L)
    step = step_under_variance_growth(step_size, growth, L)
    return _toward(step * L * growth.offset / (2 * mu), non_negative("gap", gap), mu * step, steps)


def gradient_sum_bound(
    steps: ArrayLike, *, step_size: float, L: float, growth: VarianceGrowth, gap: float
) -> np.ndarray:
    """Proposition 3.14b: a bound on E Σ‖∇F(xₖ)‖² over k < n. F need not be convex."""
    step = step_under_variance_growth(step_size, growth, L)
    return counts(steps, 1) * step * float(L) * growth.offset + 2 * non_negative("gap", gap) / step


def distance_bound(
    steps: ArrayLike, *, step_size: float, mu: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """Proposition 3.15, (3.11): a bound on E‖xₙ − x*‖², from the initial `squared_distance`."""
    step, mu, start = distance_setting(step_size, mu, growth, squared_distance)
    return _toward(step * growth.offset / mu, start, mu * step, steps)


def notes_distance_bound(
    steps: ArrayLike, *, step_size: float, mu: float, growth: MomentGrowth, squared_distance: float
) -> np.ndarray:
    """The notes' theorem, (1 − μh)ᵏR² + hσ²/μ: `distance_bound` without its negative term."""
    step, mu, start = distance_setting(step_size, mu, growth, squared_distance)
    return contraction(mu * step, steps) * start + step * growth.offset / mu


class Plan(NamedTuple):
    """Settings of SGD that guarantee an accuracy."""

    step_size: float
    steps: int
    batch_size: int


def plan_for_accuracy(
    accuracy: float, *, mu: float, growth: MomentGrowth, squared_distance: float
) -> Plan:
    """Makes each term of the notes' theorem at most half of `accuracy` in E‖x − x*‖².

    It takes h = 1/(2L), N ≈ (2L/μ)·ln(2R²/ε) steps and batches of σ²/(Lμε). Batching keeps the
    growth's slope 2L valid if F is L-smooth, as it is in each of the notes' three cases.

    Examples:
        >>> plan_for_accuracy(0.25, mu=1.0, growth=MomentGrowth(1.0, 2.0), squared_distance=1.5)
        Plan(step_size=0.5, steps=4, batch_size=4)
    """
    MomentGrowth.require(growth)
    share = positive("accuracy", accuracy) / 2
    step, mu, start = distance_setting(growth.step_limit(), mu, growth, squared_distance)
    steps = math.ceil(math.log(max(start / share, 1.0)) / -math.log1p(-mu * step))
    return Plan(step, steps, max(1, math.ceil(step * growth.offset / (mu * share))))
