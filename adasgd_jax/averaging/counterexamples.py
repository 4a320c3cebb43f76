"""Independent observations on which p-EMA fails for p > 1 and for p < ½ (§6.2)."""

import bisect

import jax
import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_range


def decisive_count(p: float) -> int:
    """The least N₀ of §6.2.1, for p > 1.

    If the first N₀ of a sequence of fair signs are +1, which has probability 2^−N₀, their
    p-EMA stays above ½ for ever, although their mean is zero.

    Examples:
        >>> decisive_count(2.0)
        4
    """
    from scipy.special import zeta

    require_range("p", p, 1, ends="()")
    counts = range(1, 2**62)
    position = bisect.bisect_left(counts, True, key=lambda n: zeta(p, n + 1.0) < 0.25)
    if position == len(counts):
        raise ValueError(f"p={p} is so close to 1 that the count exceeds 2**62")
    return counts[position]


def heavy_tail_exponent(p: float) -> float:
    """An exponent s for §6.2.2: the middle of the admissible 3 < s < 1 + 1/p, for p < ½."""
    require_range("p", p, 0, 0.5, "()")
    return 2 + 1 / (2 * p)


def heavy_tailed_observations(key: jax.Array, shape: tuple[int, ...], exponent: float) -> jax.Array:
    """Observations with a density ∝ x^−s on [1, ∞), so with the mean (s − 1)/(s − 2) < 2."""
    require_range("exponent", exponent, 3, ends="()")
    return jax.random.pareto(key, exponent - 1, shape)


def spike_probability(n: ArrayLike, p: float, exponent: float) -> np.ndarray:
    """The chance that the n-th such observation reaches 2nᵖ, and so lifts p-EMA to 3 − n^−p.

    The sum over n is infinite if p(s − 1) ≤ 1, and then every path has spikes without end.
    """
    require_range("n", n, 1)
    require_range("p", p, 0, ends="()")
    require_range("exponent", exponent, 3, ends="()")
    return (2 * np.asarray(n, float) ** p) ** (1 - exponent)
