"""What an optimizer counts about its own run, and the faults that the counts reveal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees

# Fewer bad calls in a row than this are bad luck.
PATIENCE = 20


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
        self, *, broken: jax.Array, flat: jax.Array, uphill: jax.Array, mismatched: jax.Array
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

    def faults(self, has_stepped: jax.Array) -> dict[str, jax.Array]:
        """Each fault's description, with whether it is present."""
        limit = jnp.where(has_stepped, PATIENCE, 1)
        return {
            "value_fn(params) differs from value, or its gradient from grad. Give both the same "
            "batch, dropout key and batch statistics, and average both over devices": (
                self.mismatched > 0
            ),
            "the updates point uphill. adasgd and adasgd_classic take gradients and flip the sign "
            "themselves, so no link before or after them may; scale_by_adasgd_classic and monitor "
            "come after the flip. Near a minimum, weight decay in the chain can point uphill too: "
            "use adasgd(weight_decay=...)": (self.uphill_excess >= limit),
            "no step was ever taken: the gradient was zero or not finite on every batch. Check "
            "the initialization, and look for a stop_gradient": (
                ~has_stepped & (self.skipped >= PATIENCE)
            ),
            "the loss or its gradient is not finite on the latest batches": (
                self.broken_streak >= limit
            ),
        }
