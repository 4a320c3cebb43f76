"""The metric: an optional whitening, then each coordinate's root mean square, as in RMSprop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax.optimizers.default.blocks import Blocks
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.size import Clocks
from adasgd_jax.optimizers.default.views import Leaves

# A mean square below this, relative to its leaf's, may be rounding noise in a null direction.
NULL = float(jnp.finfo(jnp.float32).eps) ** 2


class Context(NamedTuple):
    """What a whitener may use.

    Attributes:
        active: False if the gradient must leave no trace. It is then zero.
        weights: What one step does to the loss in each block, at most 1.
    """

    blocks: Blocks
    clocks: Clocks
    active: jax.Array
    weights: jax.Array
    constants: Constants


class Whitener(NamedTuple):
    """The swappable part of the metric: a linear map that decorrelates the gradient.

    `init(blocks)` gives its state, and `update(state, gradient, context)` the mapped gradient,
    of the same size on average, and the next state. Gradients are lists of real arrays.
    """

    init: Callable[[Blocks], Any]
    update: Callable[[Any, Leaves, Context], tuple[Leaves, Any]]


# The state is never empty, so that `optax.tree.map_params` finds a leaf in its place.
IDENTITY = Whitener(lambda blocks: jnp.zeros((), blocks.dtype), lambda state, g, _: (g, state))


def second_moment(old: jax.Array, square: jax.Array, rate: jax.Array) -> jax.Array:
    """A running mean without a difference, in which a small square would be rounded away."""
    rate = rate.astype(old.dtype)
    return (1 - rate) * old + rate * square


def normalize(squares: Leaves, gradient: Leaves, rate: jax.Array) -> tuple[Leaves, Leaves]:
    """The gradient over its root mean square, and the new mean squares."""
    squares = [second_moment(v, g * g, rate) for g, v in zip(gradient, squares, strict=True)]
    return [g * jax.lax.rsqrt(v + NULL) for g, v in zip(gradient, squares, strict=True)], squares
