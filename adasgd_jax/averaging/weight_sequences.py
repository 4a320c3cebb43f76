"""The weights bₙ of §6.1 and their sums Aₙ, as logarithms so that neither overflows."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_count, require_positive, require_range


def p_ema_log_weights(count: int, p: float = 0.75) -> tuple[np.ndarray, np.ndarray]:
    """log βₙ of (6.9) and log Λₙ = log(β₁ + … + βₙ), for n = 1, …, `count`.

    Examples:
        >>> log_beta, log_total = p_ema_log_weights(3, p=1.0)
        >>> np.exp(log_total).round(9).tolist()
        [1.0, 2.0, 3.0]
    """
    require_count("count", count)
    require_positive("p", p)
    log_rates = -float(p) * np.log(np.arange(1, count + 1))
    log_total = np.append(0.0, np.cumsum(-np.log(-np.expm1(log_rates[1:]))))
    return log_total + log_rates, log_total


def p_ema_epsilon_limit(p: float) -> float:
    """Theorem 6.9: p-EMA meets Definition 6.2 with ψ = log^(1+ε) for each ε below this."""
    require_range("p", p, 0.5, 1, "(]")
    return math.inf if p == 1 else (2 * p - 1) / (1 - p)


def scheme_onset(
    log_weights: ArrayLike, psi: float | Callable[[np.ndarray], np.ndarray] = 0.5
) -> int | None:
    """The n from which bₙ ≤ Aₙ/ψ(Aₙ) holds for all the given weights; None if the last fails.

    Definition 6.2 asks for such an n in the infinite sequence, so this is evidence and no proof.

    Args:
        log_weights: log b₁, log b₂, …, which must not decrease.
        psi: ε > 0 for ψ = log^(1+ε), or a function from log A to ψ(A) with Σ 1/(nψ(n)) < ∞.

    Examples:
        >>> scheme_onset(np.zeros(100)), scheme_onset(np.arange(100.0))  # the mean, and an EMA
        (1, None)
    """
    logs = np.asarray(log_weights, float)
    if logs.ndim != 1 or not logs.size or not np.isfinite(logs).all():
        raise ValueError("log_weights must be a list of one or more finite numbers")
    # The slack admits constant weights that were computed with rounding.
    if np.any(np.diff(logs) < -1e-9):
        raise ValueError("the weights of an averaging scheme must not decrease")
    log_totals = np.logaddexp.accumulate(logs)
    if callable(psi):
        damping = psi(log_totals)
    else:
        require_positive("psi", psi)
        damping = np.maximum(log_totals, 0) ** (1 + psi)
    failures = np.flatnonzero(np.exp(logs - log_totals) * damping > 1)
    onset = int(failures[-1]) + 2 if failures.size else 1
    return onset if onset <= logs.size else None
