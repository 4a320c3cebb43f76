"""Gradients from one directional derivative, and the methods that suit them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import baselines, random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_inexact, require_positive
from adasgd_jax.methods.accelerated import accelerated_sgd
from adasgd_jax.theory._assumptions import require_curvatures


def _dimension(tree: Tree) -> int:
    """The number of real coordinates, and at least 1."""
    leaves = jax.tree.leaves(tree)
    is_complex = [jnp.issubdtype(trees.wide_dtype(x), jnp.complexfloating) for x in leaves]
    sizes = [getattr(leaf, "size", 1) for leaf in leaves]
    return max(1, sum(size * (1 + both) for size, both in zip(sizes, is_complex, strict=True)))


def random_direction_gradient(f: Callable[[Tree], jax.Array], params: Tree, key: jax.Array) -> Tree:
    """n⟨∇f, e⟩e for e uniform on the unit sphere, from one forward-mode pass.

    It is unbiased, and has strong growth with ρ = n, the number of real coordinates. It stands
    in for `jax.grad(f)(params)`, and fits the `grad_fn` of a sweep.

    Examples:
        >>> float(random_direction_gradient(lambda x: x**2, 3.0, jax.random.key(0)))
        6.0
    """
    require_inexact(params)
    point = jax.tree.map(jnp.asarray, params)
    leaves, structure = jax.tree.flatten(trees.widen(point))
    # A complex normal number has half the variance in each part, which would favour real leaves.
    normals = [
        jax.random.normal(random.fold_in(key, number), leaf.shape, leaf.dtype)
        * (2**0.5 if jnp.iscomplexobj(leaf) else 1.0)
        for number, leaf in enumerate(leaves)
    ]
    direction = trees.cast_like(jax.tree.unflatten(structure, normals), point)
    square = trees.inner(direction, direction)
    slope = jax.jvp(f, (point,), (direction,))[1].astype(square.dtype)
    estimate = trees.scale(_dimension(point) * trees.divide(slope, square), direction)
    return trees.cast_like(optax.tree.conj(estimate), point)


def _by_dimension(build: Callable[[int], Any]) -> optax.GradientTransformationExtraArgs:
    def update(updates: Tree, state: Tree, params: Tree = None, **ignored: Any) -> Any:
        return build(_dimension(updates)).update(updates, state, params)

    return optax.GradientTransformationExtraArgs(
        lambda params: build(_dimension(params)).init(params), update
    )


def random_direction_sgd(L: Scalar) -> optax.GradientTransformationExtraArgs:
    """SGD with the step 1/(nL), for `random_direction_gradient`: n·(L/μ)·ln(1/ε) steps.

    Examples:
        >>> tx = random_direction_sgd(L=100.0)
    """
    require_positive("L", L)
    return _by_dimension(lambda n: baselines.constant(1 / (n * L)))


def accelerated_random_directions(mu: Scalar, L: Scalar) -> optax.GradientTransformationExtraArgs:
    """`accelerated_sgd` with ρ = n, for `random_direction_gradient`: n·√(L/μ)·ln(1/ε) steps.

    Examples:
        >>> tx = accelerated_random_directions(mu=1.0, L=100.0)
    """
    require_curvatures(mu, L)
    return _by_dimension(lambda n: accelerated_sgd(mu, L, rho=float(n)))
