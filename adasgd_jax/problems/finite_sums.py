"""The mean of a loss over the rows of the user's own arrays."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count
from adasgd_jax.problems.base import Problem, static


class FiniteSum(Problem):
    """F(x) = (1/m)·Σᵢ loss(x, dataᵢ). See `finite_sum`."""

    data: Tree
    start: Tree
    minimizer: Tree
    mu: Any
    L: Any
    example_loss: Callable[[Tree, Tree], jax.Array] = static()
    initializer: Callable[[jax.Array], Tree] | None = static()
    batch_size: int | None = static()

    @property
    def size(self) -> int:
        return len(jax.tree.leaves(self.data)[0])

    def init(self, key: jax.Array) -> Tree:
        return self.start if self.initializer is None else self.initializer(key)

    def sample(self, key: jax.Array) -> Tree:
        if self.batch_size is None:
            return self.data
        rows = random.indices(key, (self.batch_size,), self.size)
        return jax.tree.map(lambda x: x.at[rows].get(mode="promise_in_bounds"), self.data)

    def loss(self, params: Tree, sample: Tree) -> jax.Array:
        return jnp.mean(jax.vmap(self.example_loss, (None, 0))(params, sample))

    def objective(self, params: Tree) -> jax.Array:
        return self.loss(params, self.data)

    @property
    def suboptimality(self) -> Callable[[Tree], jax.Array] | None:
        if self.minimizer is None:
            return None
        return lambda params: self.objective(params) - self.objective(self.minimizer)

    def gradient_variance(self, params: Tree) -> jax.Array:
        if self.batch_size is None:
            return jnp.zeros((), trees.scalar_dtype(params))
        grads = jax.vmap(jax.grad(self.example_loss), (None, 0))(params, self.data)
        centred = jax.tree.map(lambda g: g - g.mean(axis=0, keepdims=True), grads)
        return trees.inner(centred, centred) / (self.size * self.batch_size)


def finite_sum(
    loss: Callable[[Tree, Tree], jax.Array],
    data: Tree,
    init: Tree | Callable[[jax.Array], Tree],
    *,
    batch_size: int | None = 1,
    minimizer: Tree = None,
    mu: float | None = None,
    L: float | None = None,
) -> FiniteSum:
    """A problem from arrays and a loss.

    Args:
        loss: `loss(params, example)`, a scalar, for one row of `data`.
        data: A pytree of arrays with the examples along their first axis.
        init: The starting parameters, or a function from a key to them.
        batch_size: The rows in a sample, drawn with replacement; None takes all of them.
        minimizer: x*, if known. A sweep then records the gap and the distance.
        mu: The strong convexity of F, if known.
        L: Its smoothness, if known; the ideal step needs it.

    Examples:
        >>> problem = finite_sum(lambda x, y: (x - y) ** 2, jnp.array([1.0, 3.0]), init=0.0)
        >>> float(problem.objective(2.0))
        1.0
    """
    if isinstance(data, list):
        raise TypeError(
            "a list is ambiguous: stack examples into an array, or put arrays in a tuple"
        )
    data = jax.tree.map(jnp.asarray, data)
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(data)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        shapes = [leaf.shape for leaf in jax.tree.leaves(data)]
        raise ValueError(f"data must be arrays with one nonzero number of rows, got {shapes}")
    if batch_size is not None:
        require_count("batch_size", batch_size)
    initializer = init if trees.is_function(init) else None
    start = None if initializer else jax.tree.map(jnp.asarray, init)
    minimizer = jax.tree.map(jnp.asarray, minimizer)
    return FiniteSum(data, start, minimizer, mu, L, loss, initializer, batch_size)
