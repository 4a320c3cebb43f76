"""The metric: each coordinate's root mean square gradient, as in RMSprop.

The overall size is kept apart from the coordinates' shares of it. So no gradient is squared
at its own scale, where float32 would overflow or vanish.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.default.ages import Ages
from adasgd_jax.optimizers.default.constants import Constants

_VANISHED = 0.01
_SHARES_SETTLE = 500


class Metric(NamedTuple):
    """Coordinate i has the size `unit`·`shares`ᵢ. A Euclidean metric has no shares."""

    unit: jax.Array
    shares: Tree

    def inner(self, a: Tree, b: Tree) -> jax.Array:
        """The inner product of two displacements."""
        return trees.inner(a, b if self.shares is None else trees.multiply(b, self.shares))


def blank(params: Tree, per_coordinate: bool) -> Metric:
    def ones(leaf: jax.Array) -> jax.Array:
        return jnp.ones_like(leaf, jnp.finfo(trees.wide_dtype(leaf)).dtype)

    unit = jnp.ones((), trees.scalar_dtype(params))
    return Metric(unit, jax.tree.map(ones, params) if per_coordinate else None)


def _scaled(factor: jax.Array, tree: Tree, active: jax.Array) -> Tree:
    """The selection comes last, or XLA would square the factor and the tree apart."""
    return trees.zero_unless(active, trees.scale(factor, tree))


def root_mean_square(tree: Tree) -> jax.Array:
    """One pass, and two more if the squares leave the range of the dtype."""

    def plain(tree: Tree) -> jax.Array:
        return trees.root(trees.inner(tree, tree) / trees.size(tree))

    def rescaled() -> jax.Array:
        largest = jax.lax.stop_gradient(trees.largest(tree))
        return largest * plain(_scaled(trees.divide(1.0, largest), tree, largest > 0))

    found = plain(tree)
    return when(jnp.isinf(found) | (found < jnp.finfo(found.dtype).tiny ** 0.4), rescaled, found)


def absorb(
    metric: Metric, gradient: Tree, size: jax.Array, ages: Ages, active: jax.Array, c: Constants
) -> tuple[Metric, Tree, jax.Array]:
    """Averages in a gradient of root mean square `size`, shortened if it is an outlier.

    Returns:
        The new metric, the gradient in it (entries of the order of one), and the factor by
        which the mean square has grown.
    """
    size = jnp.where(active, size, 0)
    bounded = jnp.minimum(size, bound(metric, ages, c))
    # Rare large gradients are remembered for long, unless the others are truly vanishing.
    least_memory = jnp.where(size > _VANISHED * metric.unit, ages.span / 2, 0)
    memory = jnp.maximum(ages.age + c.size_memory, least_memory)
    size_rate = jnp.minimum(c.size_memory / memory, c.fastest_forgetting)
    share_rate = jnp.minimum(c.share_memory / (ages.span + 1), size_rate)
    size_rate, share_rate = (
        jnp.where(active, jnp.maximum(ages.mean_rate, rate), 0) for rate in (size_rate, share_rate)
    )
    growth = averaging.blend(jnp.ones_like(size), (bounded / metric.unit) ** 2, size_rate)
    # Below this the reciprocal of a size would overflow.
    unit = jnp.maximum(metric.unit * trees.root(growth), 4 * jnp.finfo(size.dtype).tiny)
    relative = _scaled(trees.divide(bounded, size) * (1 / unit), gradient, active)
    if metric.shares is None:
        return Metric(unit, None), relative, growth

    def share(old: jax.Array, new: jax.Array) -> jax.Array:
        square = averaging.blend(old**2, (new * new.conj()).real, share_rate)
        return jnp.sqrt(jnp.maximum(square, jnp.asarray(c.share_floor, old.dtype)))

    shares = jax.tree.map(share, metric.shares, relative)
    trust = c.trust * ages.span**2 / (ages.span**2 + _SHARES_SETTLE**2)

    def normalized(entry: jax.Array, share: jax.Array) -> jax.Array:
        # A feature k times as large needs a step k times as short, and RMSprop's is equal for all.
        shortened = jax.lax.rsqrt(averaging.blend(jnp.ones_like(share), share, trust))
        return entry * (shortened / share).astype(entry.dtype)

    return Metric(unit, shares), jax.tree.map(normalized, relative, shares), growth


def bound(metric: Metric, ages: Ages, c: Constants) -> jax.Array:
    """The largest size that is no outlier."""
    return metric.unit * jnp.sqrt(c.outlier + ages.age)
