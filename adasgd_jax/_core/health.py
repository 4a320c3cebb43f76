"""What an optimizer counts about its own run, and the faults that the counts reveal."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees

# Fewer bad calls in a row than this are bad luck.
PATIENCE = 20


class Fault(NamedTuple):
    """A short `code` for programs, and the cause and remedy for people."""

    code: str
    message: str


MISMATCH = Fault(
    "mismatch",
    "value_fn(params) differs from value. Give both the same batch, dropout key and batch "
    "statistics, and average both over devices",
)
UPHILL = Fault(
    "uphill",
    "the updates point uphill. adasgd and adasgd_classic take gradients and flip the sign "
    "themselves, so no link before or after them may; scale_by_adasgd_classic and monitor come "
    "after the flip. Near a minimum, weight decay in the chain can point uphill too: use "
    "adasgd(weight_decay=...)",
)
NO_STEP = Fault(
    "no_step",
    "no step was ever taken: the gradient was zero or not finite on every batch. Check the "
    "initialization, and look for a stop_gradient",
)
NOT_FINITE = Fault("not_finite", "the loss or its gradient is not finite on the latest batches")


class Health(NamedTuple):
    """Counts of the calls that took no step.

    Attributes:
        skipped: The loss or gradient was not finite, or the gradient was zero.
        uphill: The direction did not descend on the sample.
        mismatched: `value_fn(params)` was not `value`.
        broken_streak: Non-finite samples since the last finite one.
        uphill_excess: Rises with each uphill call and falls with each other, down to zero.
    """

    skipped: jax.Array
    uphill: jax.Array
    mismatched: jax.Array
    broken_streak: jax.Array
    uphill_excess: jax.Array

    @classmethod
    def blank(cls) -> "Health":
        return cls(*(trees.counter() for _ in cls._fields))

    @property
    def distrusts(self) -> jax.Array:
        """After several mismatches, a `value_fn` that agrees does so by chance."""
        return self.mismatched >= 3

    def record(
        self, *, broken: jax.Array, flat: jax.Array, uphill: jax.Array, mismatched: Any = False
    ) -> "Health":
        # Momentum may point uphill on half of all samples; only a wrong sign outruns 1 : 4.
        excess = jnp.clip(self.uphill_excess + jnp.where(uphill, 1, -4), 0, 5 * PATIENCE)
        return Health(
            trees.increment(self.skipped, broken | flat),
            trees.increment(self.uphill, uphill),
            trees.increment(self.mismatched, mismatched),
            jnp.where(broken, trees.increment(self.broken_streak), 0),
            jnp.where(broken | flat, self.uphill_excess, excess.astype(jnp.int32)),
        )

    def report(self) -> dict[str, jax.Array]:
        return {"skipped": self.skipped, "uphill": self.uphill, "mismatched": self.mismatched}

    def faults(self, steps: jax.Array, has_loss: jax.Array) -> dict[Fault, jax.Array]:
        """Whether each fault is present. Without a loss above zero, a flat start is an optimum."""
        limit = jnp.where(steps > 0, PATIENCE, 1)
        return {
            MISMATCH: self.mismatched > 0,
            UPHILL: self.uphill_excess >= limit,
            NO_STEP: (steps == 0) & (self.skipped >= PATIENCE) & has_loss,
            NOT_FINITE: self.broken_streak >= limit,
        }
