"""When `adasgd` probes, and what for."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees

_LONGEST_PAUSE = 16
_CURVATURE_FIRST = 8
_FRESH = 32


class Question(NamedTuple):
    """What a probe is to find out. At most one is true.

    Attributes:
        verify: Whether `value_fn` is the function behind `value` and `grad`.
        curvature: How far the sample's minimum is along the step, as in (4.5).
        lag: Whether the average trails behind the iterate.
        domain: Whether a non-finite loss is the fault of the parameters or of the batch.
    """

    verify: jax.Array
    curvature: jax.Array
    lag: jax.Array
    domain: jax.Array

    @property
    def is_asked(self) -> jax.Array:
        return self.verify | self.curvature | self.lag | self.domain


class Schedule(NamedTuple):
    """Every call at first, then ever fewer, down to one in 16.

    Past a start's first steps it depends on the number of calls alone, so that runs under `vmap`
    probe together.
    """

    calls: jax.Array
    probes: jax.Array
    pause: jax.Array

    @classmethod
    def blank(cls) -> "Schedule":
        return cls(*(trees.counter() for _ in cls._fields))

    @property
    def measures(self) -> jax.Array:
        """Whether slowly changing norms are due."""
        return self.calls % 4 == 0

    def question(
        self,
        begins: jax.Array,
        usable: jax.Array,
        steps: jax.Array,
        has_curvature: jax.Array,
        is_lost: jax.Array,
    ) -> Question:
        is_fresh = steps < _FRESH
        is_due = usable & ~begins & ((self.pause == 0) | is_fresh | ~has_curvature)
        # The curvature comes first, then every other time, and every fourth once probes are rare.
        turn = jnp.where(self.calls < _LONGEST_PAUSE**2, 2, 4)
        is_lags_turn = jnp.where(is_fresh, steps % 2, self.probes % turn) != 0
        asks_lag = is_lags_turn & (steps > _CURVATURE_FIRST) & has_curvature
        return Question(begins, is_due & ~asks_lag, is_due & asks_lag, is_lost)

    def tick(self) -> "Schedule":
        calls, is_due = trees.increment(self.calls), self.pause == 0
        pause = jnp.where(is_due, jnp.clip(calls // _LONGEST_PAUSE, 1, _LONGEST_PAUSE), self.pause)
        return Schedule(calls, trees.increment(self.probes, is_due), pause - 1)
