"""The average that `eval_params` returns, and how far back it reaches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.trees import Tree

# Neighbouring iterates are alike, so a long average takes only every fifth, which saves a pass.
# The stride is odd, or it would see one side of an oscillation.
_STRIDE = 5
_WORTH_A_PASS = 1 / 50
_SHORT = 100


class Window(NamedTuple):
    """An `average` whose newest iterate has the share 1/`length`.

    Attributes:
        pending: Shares that are saved up, as too small for a pass or to survive rounding.
    """

    average: Tree
    length: jax.Array
    pending: jax.Array

    @classmethod
    def blank(cls, params: Tree) -> "Window":
        dtype = trees.scalar_dtype(params)
        return cls(trees.wide_zeros(params), jnp.zeros((), dtype), jnp.zeros((), dtype))

    @property
    def is_short(self) -> jax.Array:
        return self.length < _SHORT

    def including(self, params: Tree) -> Tree:
        average = trees.laid_out_like(self.average, params)
        return averaging.blend(average, params, 1 / (self.length + 1))


def settle(window: Window, is_flat: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Whether a short average goes on without a gradient, and the share that keeps its length.

    A run that lands exactly on a minimizer would otherwise leave its average behind.
    """
    follows = is_flat & (window.length > 0) & window.is_short
    return follows, 1 - trees.divide(1.0, window.length)


def absorb(
    window: Window,
    params: Tree,
    kept: jax.Array,
    longest: jax.Array,
    active: jax.Array,
    calls: jax.Array,
) -> Window:
    """Adds `params`, after the weight of the past has been multiplied by `kept`."""
    length = jnp.minimum(window.length * kept + 1, longest)
    pending = jnp.minimum(window.pending + 1 / length, 1)
    is_due = (pending > _WORTH_A_PASS) | (calls % _STRIDE == 0)
    rate = jnp.where(active & is_due & (pending**2 >= jnp.finfo(length.dtype).eps), pending, 0)
    average = when(rate > 0, lambda: averaging.blend(window.average, params, rate), window.average)
    return Window(average, *optax.tree.where(active, (length, pending - rate), window[1:]))
