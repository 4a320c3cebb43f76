"""Running averages of pytrees: mean, EMA, p-EMA and others, with their weights.

Examples:
    >>> from adasgd_jax import averaging
    >>> average = averaging.mean()
    >>> state = average.init(1.0)
    >>> state = average.update(state, 3.0)
    >>> float(state.value)
    2.0
"""

from adasgd_jax.averaging.counterexamples import (
    decisive_count,
    heavy_tail_exponent,
    heavy_tailed_observations,
    spike_probability,
)
from adasgd_jax.averaging.schemes import (
    Averager,
    AverageState,
    blend,
    ema,
    from_rate,
    geometric,
    geometric_rate,
    log_weighted,
    mean,
    p_ema,
    p_ema_rate,
    p_ema_with_guess,
    polynomial,
    running,
    weighted,
    weights,
    window,
)
from adasgd_jax.averaging.weight_sequences import (
    p_ema_epsilon_limit,
    p_ema_log_weights,
    scheme_onset,
)

__all__ = [
    "AverageState",
    "Averager",
    "blend",
    "decisive_count",
    "ema",
    "from_rate",
    "geometric",
    "geometric_rate",
    "heavy_tail_exponent",
    "heavy_tailed_observations",
    "log_weighted",
    "mean",
    "p_ema",
    "p_ema_epsilon_limit",
    "p_ema_log_weights",
    "p_ema_rate",
    "p_ema_with_guess",
    "polynomial",
    "running",
    "scheme_onset",
    "spike_probability",
    "weighted",
    "weights",
    "window",
]
