"""Checks of a result's assumptions. The readers return float64, whatever they were given."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.jax_internals import is_traced
from adasgd_jax._core.validation import require_positive, require_range

# A step that was computed in float32 from the limit's own formula must pass.
_ROUNDING = 1e-6


def require_at_most(name: str, value: Any, limit_name: str, limit: Any) -> None:
    if is_traced(value) or is_traced(limit):
        return
    largest = float(np.max(value))
    if largest > float(limit) * (1 + _ROUNDING):
        raise ValueError(f"{name} must not exceed {limit_name} = {limit:g}, got {largest:g}")


def require_curvatures(mu: Any, L: Any, *, strongly: bool = True) -> None:
    """Raises unless 0 < μ ≤ L, or without `strongly` 0 ≤ μ ≤ L."""
    require_range("mu", mu, 0, ends="()" if strongly else "[)")
    require_positive("L", L)
    require_at_most("mu", mu, "L", L)


def positive(name: str, value: Any) -> float:
    require_positive(name, value)
    return float(value)


def non_negative(name: str, value: Any) -> float:
    require_range(name, value, 0)
    return float(value)


def curvatures(mu: Any, L: Any, *, strongly: bool = True) -> tuple[float, float]:
    require_curvatures(mu, L, strongly=strongly)
    return min(float(mu), float(L)), float(L)


def limited_step(step_size: Any, limit_name: str, limit: float) -> float:
    require_positive("step_size", step_size)
    require_at_most("step_size", step_size, limit_name, limit)
    return min(float(step_size), limit)


def counts(steps: ArrayLike, least: int = 0) -> np.ndarray:
    require_range("steps", steps, least)
    return np.asarray(steps, float)


def contraction(rate: float, steps: ArrayLike) -> np.ndarray:
    """(1 − rate)^steps, for a rate that only rounding can have lifted above 1."""
    return max(1 - rate, 0.0) ** counts(steps)
