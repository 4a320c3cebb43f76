"""Whitening by the inverse root of the gradient's covariance.

Over all coordinates that is full-matrix AdaGrad's map (Duchi et al., 2011). Along the axes of
an array it is related to Shampoo's (Gupta et al., 2018), but each axis whitens what the one
before it left, so that two sides together do not invert a gradient of low rank.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.jax_internals import eigh
from adasgd_jax.optimizers.default.blocks import Blocks
from adasgd_jax.optimizers.default.metric import NULL, Context, Whitener, second_moment
from adasgd_jax.optimizers.default.views import Leaves

# A longer axis is left to the diagonal. A whitened one keeps two square matrices.
LONGEST_AXIS = 512
# Relative to the trace, float32 resolves no smaller eigenvalue.
_RESOLUTION = 1e-6


class Factor(NamedTuple):
    """The gradient's `covariance` along one axis, and the map that was last made from it."""

    covariance: jax.Array
    root: jax.Array

    @classmethod
    def blank(cls, length: int, dtype: jnp.dtype) -> "Factor":
        return cls(*(jnp.eye(length, dtype=dtype) for _ in cls._fields))


def _product(*matrices: jax.Array) -> jax.Array:
    return functools.reduce(functools.partial(jnp.matmul, precision="highest"), matrices)


def _spectrum(matrix: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The roots of the eigenvalues, which rounding must not take below zero, and the vectors."""
    values, vectors = eigh(matrix)
    return jnp.sqrt(jnp.maximum(values, _RESOLUTION / 2)), vectors


@jax.custom_jvp
def inverse_root(matrix: jax.Array) -> jax.Array:
    roots, vectors = _spectrum(matrix)
    return _product(vectors / roots[None], vectors.T)


@inverse_root.defjvp
def _inverse_root_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Daleckii and Krein's formula, which unlike the eigenvectors' allows equal eigenvalues."""
    roots, vectors = _spectrum(*primals)
    rows, columns = roots[:, None], roots[None]
    inner = _product(vectors.T, *tangents, vectors) / (-rows * columns * (rows + columns))
    return inverse_root(*primals), _product(vectors, inner, vectors.T)


def _root(covariance: jax.Array, scales: jax.Array, ridge: jax.Array) -> jax.Array:
    """Whitens `scales`·gradient, down to eigenvalues of the share `ridge` of the trace."""
    scaled = scales[:, None] * covariance * scales[None]
    trace = jnp.trace(scaled)
    ridge = _RESOLUTION + ridge.astype(trace.dtype)
    identity = jnp.eye(len(scaled), dtype=trace.dtype)
    root = inverse_root(trees.divide(scaled, trace) + ridge * identity)
    # Each row keeps its size, so that the diagonal part need not catch up with a new map.
    before, after = jnp.diag(covariance), 1 - ridge * jnp.sum(root**2, axis=1)
    rows = trees.root(trees.divide(before, trace * jnp.maximum(after, _RESOLUTION**0.5)))
    root = rows[:, None] * root * scales[None]
    # A coordinate that never had a gradient must stay exactly where it is.
    return jnp.where(before[:, None] > NULL, root, identity)


def _is_due(at: Context) -> jax.Array:
    """On each of the first steps, and then whenever the run has grown by an eighth."""
    span = at.clocks.span
    epochs = jnp.floor(8 * jnp.log(jnp.stack([span, jnp.maximum(span - 1, 0.5)])))
    return at.active & (epochs[0] > epochs[1])


def _observed(factor: Factor, rows: jax.Array, rate: jax.Array) -> jax.Array:
    return second_moment(factor.covariance, rows @ rows.T / rows.shape[1], rate)


def _update_full(factor: Factor, gradient: Leaves, at: Context) -> tuple[Leaves, Factor]:
    # Or XLA would compute the gradient anew for each entry of its outer product.
    vector = jax.lax.optimization_barrier(at.blocks.mean(gradient))
    rate = jnp.where(at.active, at.clocks.rate(at.constants.long_memory), 0)
    covariance = _observed(factor, vector[:, None], rate)

    def refreshed() -> jax.Array:
        # In units of each coordinate's own step, so that the map does not depend on theirs.
        sizes = jnp.sqrt(jnp.diag(covariance) + NULL)
        scales = jnp.maximum(at.weights, 0.01) / sizes
        # Small eigenvalues are trusted only after many samples of the gradient's present size.
        # While it vanishes, the rounding in a null direction would be blown up.
        doubt = jnp.minimum(4 * len(vector) / at.clocks.age, 1)
        return _root(covariance, scales, doubt / at.clocks.span)

    root = when(_is_due(at), refreshed, factor.root)
    return at.blocks.spread(_product(root, vector)), Factor(covariance, root)


FULL = Whitener(lambda blocks: Factor.blank(len(blocks.counts), blocks.dtype), _update_full)


def _unless_looked_up(covariance: jax.Array, rows: jax.Array) -> jax.Array:
    """Only its diagonal, if the rows that this batch left untouched hold a tenth of its trace.

    That marks a table of embeddings. To mix its rows would spread each one's noise to the others.
    """
    variances = jnp.diag(covariance)
    untouched = trees.divide(jnp.where(jnp.any(rows, axis=1), 0, variances).sum(), variances.sum())
    return averaging.blend(covariance, jnp.diag(variances), jnp.minimum(10 * untouched, 1))


def axes_up_to(longest: int, with_last: bool, shape: tuple[int, ...]) -> list[int]:
    """The axes to whiten, of an array that has two or more."""
    is_matrix = sum(length > 1 for length in shape) > 1
    lengths = shape if with_last else shape[:-1]
    return [axis for axis, length in enumerate(lengths) if is_matrix and 1 < length <= longest]


def along_axes(axes_of: Callable[[tuple[int, ...]], list[int]]) -> Whitener:
    """Whitens each array along the `axes_of` its shape."""

    def init(blocks: Blocks) -> list[list[Factor]]:
        return [
            [Factor.blank(shape[axis], dtype) for axis in axes_of(shape)]
            for shape, dtype in zip(blocks.shapes, blocks.dtypes, strict=True)
        ]

    def update(factors: list[list[Factor]], gradient: Leaves, at: Context) -> tuple[Leaves, list]:
        is_due = _is_due(at)
        # A Gram matrix costs as much as the map, and changes slowly.
        observes = is_due | (at.active & (at.clocks.span % 4 == 0))
        rate = jnp.minimum(4 * at.clocks.rate(at.constants.long_memory), 1)

        def whiten(leaf: jax.Array, axis: int, old: Factor) -> tuple[jax.Array, Factor]:
            def observe() -> Factor:
                rows = jnp.moveaxis(leaf, axis, 0).reshape(leaf.shape[axis], -1)
                new = _observed(old, rows, rate)
                ones, samples = jnp.ones_like(new[0]), math.prod(leaf.shape) // len(new)
                ridge = 1 / (samples * at.clocks.span)

                def refreshed() -> jax.Array:
                    return _root(_unless_looked_up(new, rows), ones, ridge)

                return Factor(new, when(is_due, refreshed, old.root))

            factor = when(observes, observe, old)
            return jnp.moveaxis(jnp.tensordot(factor.root, leaf, (1, axis)), 0, axis), factor

        whitened, factors = list(gradient), [list(own) for own in factors]
        for number, own in enumerate(factors):
            for place, axis in enumerate(axes_of(at.blocks.shapes[number])):
                whitened[number], own[place] = whiten(whitened[number], axis, own[place])
        return whitened, factors

    return Whitener(init, update)
