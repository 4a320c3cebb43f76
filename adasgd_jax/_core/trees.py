"""Arithmetic on pytrees, leaf by leaf and in at least single precision.

Nothing here flattens a leaf, so sharded parameters stay where they are.
"""

import collections
import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from adasgd_jax._core.jax_internals import is_on_a_mesh

type Tree = Any
type Scalar = float | jax.Array

# A reduction costs a small leaf more in kernels than in arithmetic, so alike ones share one.
_SMALL = 2**14
_BUNDLE = 16


@functools.cache
def _widened(dtype: Any) -> Any:
    is_wide = jnp.issubdtype(dtype, jnp.inexact) and dtype.itemsize >= 4
    return dtype if is_wide else jnp.dtype(jnp.float32)


def wide_dtype(leaf: Any) -> Any:
    """The leaf's dtype, raised to at least float32."""
    return _widened(jax.dtypes.canonicalize_dtype(getattr(leaf, "dtype", type(leaf))))


def scalar_dtype(tree: Tree) -> Any:
    """The real dtype of statistics about `tree`: float64 if any leaf has that precision."""
    is_double = any(
        jnp.finfo(kind).bits == 64 for kind in set(map(wide_dtype, jax.tree.leaves(tree)))
    )
    return jnp.dtype(jnp.float64 if is_double else jnp.float32)


def _cast(leaf: Any, dtype: Any) -> jax.Array:
    """`jnp.asarray`, which is slow to trace, only where it changes something."""
    is_ready = isinstance(leaf, jax.Array) and leaf.dtype == dtype and not leaf.weak_type
    return leaf if is_ready else jnp.asarray(leaf, dtype)


def widen(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: _cast(leaf, wide_dtype(leaf)), tree)


def wide_zeros(tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: jnp.zeros_like(leaf, wide_dtype(leaf)), tree)


def cast_like(tree: Tree, template: Tree) -> Tree:
    return jax.tree.map(lambda x, like: _cast(x, jnp.result_type(like)), tree, template)


def scale(factor: Scalar, tree: Tree) -> Tree:
    return jax.tree.map(lambda leaf: _cast(factor, leaf.dtype) * leaf, widen(tree))


def add_scaled(tree: Tree, factor: Scalar, other: Tree) -> Tree:
    """tree + factor · other."""
    return jax.tree.map(lambda a, b: a + _cast(b, a.dtype), widen(tree), scale(factor, other))


def subtract(tree: Tree, other: Tree) -> Tree:
    return jax.tree.map(lambda a, b: a - _cast(b, a.dtype), widen(tree), widen(other))


def multiply(tree: Tree, factors: Tree) -> Tree:
    return jax.tree.map(lambda a, b: a * _cast(b, a.dtype), widen(tree), factors)


def size(tree: Tree) -> float:
    """The number of entries, and at least one, so that it can divide."""
    return float(max(1, sum(jnp.size(leaf) for leaf in jax.tree.leaves(tree))))


def resolution(tree: Tree) -> float:
    """The machine epsilon of the coarsest leaf."""
    kinds = map(jnp.result_type, jax.tree.leaves(tree))
    return max((float(jnp.finfo(kind).eps) for kind in kinds), default=0.0)


def total(tree: Tree) -> jax.Array:
    """The sum of the real parts of all entries."""
    dtype, groups = scalar_dtype(tree), collections.defaultdict(list)
    for number, leaf in enumerate(jax.tree.leaves(widen(tree))):
        leaf = leaf.real if jnp.iscomplexobj(leaf) else leaf
        # On a mesh, leaves of one type may still be sharded differently.
        is_bundled = leaf.size <= _SMALL and not is_on_a_mesh(leaf)
        groups[jax.typeof(leaf) if is_bundled else number].append(leaf)
    bundles = (g[i : i + _BUNDLE] for g in groups.values() for i in range(0, len(g), _BUNDLE))
    parts = [_cast(functools.reduce(jnp.add, bundle).sum(), dtype) for bundle in bundles]
    if len(parts) < _BUNDLE:
        return functools.reduce(jnp.add, parts) if parts else jnp.zeros((), dtype)
    # Without the barrier, XLA copies all terms into each leaf's kernel that uses the result.
    return jax.lax.optimization_barrier(jnp.stack(parts)).sum()


def inner(tree: Tree, other: Tree) -> jax.Array:
    """The real inner product Re Σ conj(a)·b."""
    return total(multiply(optax.tree.conj(tree), other))


def zero_unless(condition: Any, tree: Tree) -> Tree:
    """`tree` or zeros. A product with zero would keep a NaN."""
    return jax.tree.map(
        lambda leaf: jnp.where(condition, leaf, np.zeros((), jnp.result_type(leaf))), tree
    )


def all_finite(tree: Tree) -> jax.Array:
    flags = [jnp.all(jnp.isfinite(leaf)) for leaf in jax.tree.leaves(tree)]
    return functools.reduce(jnp.logical_and, flags) if flags else jnp.asarray(True)


def divide(numerator: Scalar, denominator: Scalar, otherwise: Scalar = 0.0) -> jax.Array:
    """The quotient where the denominator is positive, with no NaN in it or its derivative."""
    valid = denominator > 0
    return jnp.where(valid, numerator / jnp.where(valid, denominator, 1), otherwise)


def root(square: jax.Array) -> jax.Array:
    """The square root, with a finite derivative at zero."""
    return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square)))


def increment(count: jax.Array, condition: Any = True) -> jax.Array:
    """Counts an event, and stays at the largest int32 in place of overflowing."""
    return jnp.where(condition, optax.safe_increment(count), count)


def counter() -> jax.Array:
    return jnp.zeros((), jnp.int32)


def is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key))


def is_same(tree: Tree, other: Tree) -> bool:
    """Whether both hold the very same arrays, which shows while tracing."""
    return all(map(operator.is_, jax.tree.leaves(tree), jax.tree.leaves(other)))


def is_function(candidate: Any) -> bool:
    """An Equinox model is callable too, but its leaves are not."""
    return callable(candidate) and all(map(callable, jax.tree.leaves(candidate)))
