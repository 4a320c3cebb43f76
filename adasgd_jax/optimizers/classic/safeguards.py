"""The safeguards of §4.3: descent on every sample, and the line search of Algorithm 2."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core.control import repeat_while
from adasgd_jax._core.trees import Scalar
from adasgd_jax._core.validation import require_range
from adasgd_jax.optimizers.classic.probes import Trial

type Found = tuple[jax.Array, jax.Array]
type _Round = tuple[jax.Array, jax.Array, jax.Array]


class Safeguard(NamedTuple):
    """Which steps to refuse, and how to find a better one.

    Attributes:
        rejects: Whether a trial step must not be taken.
        search: `search(try_step, step_size, active)` gives the factor by which to shorten
            the step, and the loss after a step of zero, which exposes a faulty `value_fn`.
            Under `vmap`, lanes that are not `active` must not prolong it.
    """

    rejects: Callable[[Trial], jax.Array]
    search: Callable[[Callable[[jax.Array], Trial], jax.Array, jax.Array], Found]


def is_ascent(trial: Trial) -> jax.Array:
    """Whether the loss rose by more than its rounding error, or is not finite."""
    return ~jnp.isfinite(trial.after) | (trial.after - trial.before > trial.rounding)


def backtracking(shrink: Scalar = 0.5, max_backtracks: int = 20) -> Safeguard:
    """Rejects ascents, and shortens the step by `shrink` (η) up to `max_backtracks` times."""
    require_range("shrink", shrink, 0, 1, "()")
    require_range("max_backtracks", max_backtracks, 1)

    def search(
        try_step: Callable[[jax.Array], Trial], step_size: jax.Array, active: jax.Array
    ) -> Found:
        def factor(backtracks: jax.Array) -> jax.Array:
            return jnp.asarray(shrink, step_size.dtype) ** backtracks.astype(step_size.dtype)

        # The step of zero is round −1 of the loop, so that the model is compiled once for both.
        def try_next(carry: _Round) -> _Round:
            backtracks = carry[0] + 1
            rests = backtracks < 0
            trial = try_step(jnp.where(rests, 0, step_size * factor(backtracks)))
            at_rest = jnp.where(rests, jax.lax.stop_gradient(trial.after), carry[2])
            return backtracks, jnp.isfinite(at_rest) & (rests | is_ascent(trial)), at_rest

        # No derivative leaves the loop, so reverse-mode differentiation never enters it.
        backtracks, _, at_rest = repeat_while(
            lambda carry: carry[1] & (carry[0] < jnp.asarray(max_backtracks, jnp.int32)),
            try_next,
            (jnp.asarray(-2, jnp.int32), active, jnp.zeros_like(active, step_size.dtype)),
        )
        return factor(backtracks), at_rest

    return Safeguard(is_ascent, search)
