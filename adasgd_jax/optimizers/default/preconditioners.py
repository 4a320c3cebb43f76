"""Which whitening each value of `preconditioner=` stands for."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax.optimizers.default import whitening
from adasgd_jax.optimizers.default.blocks import MANY_LEAVES, Blocks
from adasgd_jax.optimizers.default.metric import IDENTITY, Whitener

NAMES = ("auto", "diagonal", "matrix")
# Up to here a network's step is mostly overhead, and whitening one side of each layer pays.
SMALL_NETWORK = 2048
# Up to here the two buffers of `Edits` take no memory to speak of. Whitening an axis of length n
# costs n/(3·batch) of the gradient, so at ordinary batch sizes only a short one pays.
MEDIUM_NETWORK, SHORT_AXIS = 2**16, 128


def choose(preconditioner: str | Whitener, blocks: Blocks, is_constrained: bool) -> Whitener:
    if isinstance(preconditioner, Whitener):
        return preconditioner
    if preconditioner == "diagonal" or is_constrained:
        return IDENTITY
    if blocks.kind == "coordinate":
        return whitening.FULL if len(blocks.counts) > 1 else IDENTITY
    if preconditioner == "matrix":
        return whitening.along_axes(partial(whitening.axes_up_to, whitening.LONGEST_AXIS, True))
    size = blocks.counts.sum()
    if size > MEDIUM_NETWORK or len(blocks.shapes) > MANY_LEAVES:
        return IDENTITY
    longest = whitening.LONGEST_AXIS if size <= SMALL_NETWORK else SHORT_AXIS
    axes_of = partial(whitening.axes_up_to, longest, False)
    return whitening.along_axes(axes_of) if any(map(axes_of, blocks.shapes)) else IDENTITY


class Edits(NamedTuple):
    """Notices a caller who clips or edits the parameters, which moves a whitened step's solution.

    Attributes:
        params, update: Those of the last call, as vectors.
        latest: The number of the last step at which the parameters went another way.
    """

    params: jax.Array
    update: jax.Array
    latest: jax.Array

    @classmethod
    def blank(cls, blocks: Blocks) -> "Edits":
        params, update = (jnp.zeros(blocks.sizes.sum(), blocks.dtype) for _ in range(2))
        return cls(params, update, trees.counter())

    def observe(self, params: jax.Array, steps: jax.Array, resolution: float) -> "Edits":
        """A factor on the whole update, as from a schedule, is no edit."""
        rounding = 4 * resolution * jnp.maximum(jnp.abs(params), jnp.abs(self.params))
        # Each coordinate is measured against its own update, whatever its unit.
        unit = trees.divide(1.0, jnp.abs(self.update) + 32 * rounding)
        moved, asked = (params - self.params) * unit, self.update * unit
        stray = moved - trees.divide(moved @ asked, asked @ asked) * asked
        is_edited = (steps > 0) & jnp.any(jnp.abs(stray) > 0.1 * jnp.abs(moved).max() + 1 / 16)
        return Edits(params, self.update, jnp.where(is_edited, steps, self.latest))

    def are_recent(self, steps: jax.Array) -> jax.Array:
        return (self.latest > 0) & (self.latest > steps // 2)
