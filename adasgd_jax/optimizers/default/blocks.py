"""The blocks of parameters that share a step size, and vectors with an entry for each."""

import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.paths import by_path
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.default.views import Leaves, to_leaves, to_vector

# A model up to this size has a step size for each coordinate, and a full matrix as its metric.
SMALL_MODEL = 256
# With more arrays than this, those that differ only by their layer's number share a block, as
# stacked layers do. They then share compiled kernels too.
MANY_LEAVES = 64


class Blocks(NamedTuple):
    """A block is a "coordinate", a "leaf" or the whole "model". `owners` gives each leaf's.

    Their statistics share one vector, so the scalar part of the rule compiles only once.
    """

    kind: str
    owners: tuple[int, ...]
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[jnp.dtype, ...]
    dtype: jnp.dtype

    @classmethod
    def of(cls, params: Tree, euclidean: bool) -> "Blocks":
        leaves = jax.eval_shape(to_leaves, params)
        shapes, dtypes = zip(*((leaf.shape, leaf.dtype) for leaf in leaves), strict=True)
        is_small = sum(leaf.size for leaf in leaves) <= SMALL_MODEL
        kind = "model" if euclidean else "coordinate" if is_small else "leaf"
        roles: list[Any] = [0 if euclidean else number for number in range(len(leaves))]
        if kind == "leaf" and len(leaves) > MANY_LEAVES:
            paths = (path for path, leaf in by_path(params).items() if getattr(leaf, "size", 1))
            names = (re.sub(r"\d", "", "/".join(path)) for path in paths)
            roles = list(zip(names, shapes, dtypes, strict=True))
        numbers = {role: number for number, role in enumerate(dict.fromkeys(roles))}
        owners = tuple(numbers[role] for role in roles)
        return cls(kind, owners, shapes, dtypes, trees.scalar_dtype(leaves))

    @property
    def sizes(self) -> np.ndarray:
        return np.array([np.prod(shape, dtype=int) for shape in self.shapes])

    @property
    def counts(self) -> np.ndarray:
        """The number of coordinates in each block."""
        if self.kind == "coordinate":
            return np.ones(self.sizes.sum(), self.dtype)
        return np.bincount(self.owners, self.sizes).astype(self.dtype)

    def mean(self, leaves: Leaves) -> jax.Array:
        """Each block's mean."""
        if self.kind == "coordinate":
            return to_vector(leaves, self.dtype)
        members: list[Leaves] = [[] for _ in self.counts]
        for owner, leaf in zip(self.owners, leaves, strict=True):
            members[owner].append(leaf)
        sums = jnp.stack([trees.total(own).astype(self.dtype) for own in members])
        # Without the barrier, XLA copies all sums into each leaf's kernel that uses one.
        return jax.lax.optimization_barrier(sums) / self.counts

    def mean_square(self, leaves: Leaves) -> jax.Array:
        return self.mean([leaf * leaf for leaf in leaves])

    def over_leaf(self, values: jax.Array) -> jax.Array:
        """Each block's value replaced by the mean over its leaf."""
        if self.kind != "coordinate":
            return values
        # A scatter would be slow on a CPU, and sum in no fixed order on a GPU.
        owns = np.repeat(np.eye(len(self.sizes), dtype=bool), self.sizes, axis=1)
        means = jnp.where(owns, values[None], 0).sum(axis=1) / self.sizes.astype(self.dtype)
        return jnp.where(owns, means[:, None], 0).sum(axis=0)

    def spread(self, values: jax.Array) -> Leaves:
        """For each leaf, its blocks' values in a form that multiplies it."""
        if self.kind == "coordinate":
            pieces = jnp.split(values, np.cumsum(self.sizes)[:-1])
            parts = list(map(jnp.reshape, pieces, self.shapes))
        else:
            scalars = jnp.unstack(jax.lax.optimization_barrier(values))
            parts = [scalars[owner] for owner in self.owners]
        return [part.astype(dtype) for part, dtype in zip(parts, self.dtypes, strict=True)]

    def times(self, values: jax.Array, leaves: Leaves) -> Leaves:
        return trees.multiply(leaves, self.spread(values))


def pooled(values: jax.Array, weights: jax.Array) -> jax.Array:
    """The weighted mean over the blocks."""
    return trees.divide(jnp.sum(weights * values, -1), jnp.sum(weights, -1))
