"""Problems with the objective of another, and different samples."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.problems.base import Problem, require_problem, static


def _inherited(name: str) -> Any:
    return property(lambda self: getattr(self.base, name, None))


class _SameObjective(Problem):
    """Passes on what `base` knows of F, and None for what it does not."""

    base: Any

    objective = _inherited("objective")
    suboptimality = _inherited("suboptimality")
    minimizer = _inherited("minimizer")
    hessian = _inherited("hessian")
    mu = _inherited("mu")
    L = _inherited("L")
    metrics = _inherited("metrics")

    def init(self, key: jax.Array) -> Tree:
        return self.base.init(key)


def _per_batch(name: str) -> Any:
    """The base's variance or covariance `name`, divided by the batch size."""

    def divided(self: "MiniBatch") -> Any:
        single = getattr(self.base, name, None)
        if callable(single):
            return lambda params: single(params) / self.batch_size
        return None if single is None else single / self.batch_size

    return property(divided)


class MiniBatch(_SameObjective):
    """See `mini_batch`."""

    batch_size: int = static()

    L_max = _inherited("L_max")
    gradient_variance = _per_batch("gradient_variance")
    gradient_covariance = _per_batch("gradient_covariance")
    noise_covariance = _per_batch("noise_covariance")

    def sample(self, key: jax.Array) -> Tree:
        members = jnp.arange(self.batch_size)
        return jax.vmap(lambda member: self.base.sample(random.fold_in(key, member)))(members)

    def loss(self, params: Tree, sample: Tree) -> jax.Array:
        losses = jax.vmap(self.base.loss, (None, 0), axis_size=self.batch_size)(params, sample)
        return jnp.mean(losses)


class AdditiveNoise(_SameObjective):
    """See `additive_noise`."""

    sigma: float

    L_max = _inherited("L")

    def _like_params(self) -> tuple[Tree, int]:
        shapes = jax.eval_shape(self.init, jax.random.key(0))
        return shapes, sum(leaf.size for leaf in jax.tree.leaves(shapes))

    def sample(self, key: jax.Array) -> Tree:
        shapes, dim = self._like_params()
        leaves, structure = jax.tree.flatten(shapes)
        noise = [
            random.symmetric_uniform(random.fold_in(key, number), leaf.shape, leaf.dtype)
            for number, leaf in enumerate(leaves)
        ]
        return trees.scale(self.sigma * math.sqrt(3 / dim), jax.tree.unflatten(structure, noise))

    def loss(self, params: Tree, sample: Tree) -> jax.Array:
        # Centring leaves the gradient alone, and keeps the losses near x* small and precise.
        offset = params if self.minimizer is None else trees.subtract(params, self.minimizer)
        return self.objective(params) + trees.inner(sample, offset)

    def gradient_variance(self, params: Tree) -> jax.Array:
        return jnp.asarray(self.sigma, trees.scalar_dtype(params)) ** 2

    def gradient_covariance(self, params: Tree) -> jax.Array:
        return self.noise_covariance

    @property
    def noise_covariance(self) -> jax.Array:
        dim = self._like_params()[1]
        return self.sigma**2 / dim * jnp.eye(dim)


def mini_batch(problem: Any, batch_size: int) -> MiniBatch:
    """Averages `batch_size` independent samples of any problem, which divides its variance."""
    require_problem(problem)
    require_count("batch_size", batch_size)
    return MiniBatch(problem, int(batch_size))


def additive_noise(problem: Any, sigma: float) -> AdditiveNoise:
    """The notes' second case: ∇F(x) + ξ with E‖ξ‖² = σ², for the F of `problem`.

    The entries of ξ are independent and uniform. The problem's own samples are not used.
    """
    require_problem(problem)
    require_range("sigma", sigma, 0)
    if getattr(problem, "objective", None) is None:
        raise TypeError(f"this needs problem.objective, which {type(problem).__name__} lacks")
    return AdditiveNoise(problem, float(sigma))


def exact_gradients(problem: Any) -> AdditiveNoise:
    """The notes' first case: every sample is F itself."""
    return additive_noise(problem, 0.0)
