"""How far back the average of the iterates reaches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.size import Clocks


class Window(NamedTuple):
    """The newest iterate has the share 1/`length`. Shares too small to add are `pending`."""

    length: jax.Array
    pending: jax.Array


def lengthen(
    old: Window, growth: jax.Array, progress: jax.Array, count: float, clocks: Clocks, c: Constants
) -> tuple[Window, jax.Array]:
    """The next window and the iterate's share, for `count` parameters with the pooled `progress`.

    The weights grow as the gradient shrinks, which keeps a linear rate, and while the run drifts.
    Among few parameters a drift may be chance, so it counts less.
    """
    lag = jnp.minimum(c.lag, max(2, count**0.5 / 4)) * jnp.minimum(progress, 2) ** 2
    kept = growth * jnp.exp(-c.power / clocks.span - lag / clocks.age)
    # The first iterate is left out: a caller's projection may take the second far from it.
    length = jnp.clip(old.length * kept + 1, 1, jnp.maximum(clocks.span - 1, 1))
    pending = jnp.minimum(old.pending + 1 / length, 1)
    share = jnp.where(pending**2 >= jnp.finfo(pending.dtype).eps, pending, 0)
    return Window(length, pending - share), share


def rest(old: Window, is_flat: jax.Array) -> tuple[Window, jax.Array]:
    """The same for a batch that takes no step. It counts only if its gradient is zero.

    A short average must reach a minimizer that was hit exactly, and a long one must not be
    swamped by a stretch of empty batches.
    """
    pending = old.pending + jnp.where(is_flat, trees.divide(8.0, old.length**2), 0)
    share = jnp.where(pending >= 0.5, jnp.minimum(pending, 1), 0)
    return Window(old.length, pending - share), share
