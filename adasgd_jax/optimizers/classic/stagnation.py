"""Detects the plateau of a constant step.

On the plateau the suggested step falls to about α/2 (§7.2.2). Summed over a stretch of the
run, (4.7) telescopes, and suggested/α = ½·(1 + fall/cost): `fall` is the drop of the loss
and `cost` the sum of the second-order terms α²qL̃/2. The test uses that form, over blocks
that grow with the run, since p-EMA's window is too short to show a slow fall.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax.optimizers.classic.probes import Trial

_FIRST_BLOCK = 32
# The plateau is called when the suggested step is within 2% of α/2.
_FALL_SHARE = 0.02


class Stagnation(NamedTuple):
    """Means over the current block, the last block's mean loss, and that block's verdict."""

    block_start: jax.Array
    loss: jax.Array
    cost: jax.Array
    earlier_loss: jax.Array
    verdict: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Stagnation":
        return cls(trees.counter(), *(jnp.zeros((), kind) for kind in (dtype, dtype, dtype, bool)))

    def observe(self, trial: Trial, iteration: jax.Array) -> "Stagnation":
        filled = iteration - self.block_start + 1
        length = filled.astype(self.loss.dtype)
        second_order = trial.after - trial.before + trial.step_size * trial.slope
        loss, cost = averaging.blend(
            (self.loss, self.cost), (trial.before, second_order), 1 / length
        )
        flat = self.earlier_loss - loss < _FALL_SHARE * length * cost
        verdict = flat & (self.block_start > 0)
        closed = Stagnation(iteration + 1, loss, cost, loss, verdict)
        is_full = filled >= jnp.maximum(_FIRST_BLOCK, self.block_start // 2)
        return optax.tree.where(is_full, closed, self._replace(loss=loss, cost=cost))
