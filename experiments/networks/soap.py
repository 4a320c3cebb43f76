"""SOAP: Adam in the eigenbases of Shampoo's two covariances (Vyas et al., 2024, Algorithm 3)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax


class Leaf(NamedTuple):
    """Adam's moments, and for each side of a matrix its covariance and basis."""

    momentum: jax.Array
    squares: jax.Array
    covariances: tuple[jax.Array, ...]
    bases: tuple[jax.Array, ...]


def _as_matrix(array: jax.Array) -> jax.Array:
    return array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array


def scale_by_soap(
    b1: float = 0.95, b2: float = 0.99, period: int = 10, eps: float = 1e-8
) -> optax.GradientTransformation:
    """The first gradient only sets the bases. A vector gets plain Adam."""

    def blank(param: jax.Array) -> Leaf:
        zero = jnp.zeros_like(_as_matrix(param))
        sides = zero.shape if zero.ndim == 2 else ()
        eyes = tuple(jnp.eye(side, dtype=zero.dtype) for side in sides)
        return Leaf(zero, zero, tuple(0 * eye for eye in eyes), eyes)

    def step(count: jax.Array, grad: jax.Array, leaf: Leaf) -> tuple[jax.Array, Leaf]:
        g, bases = _as_matrix(grad), leaf.bases

        def rotated(x: jax.Array) -> jax.Array:
            return bases[0].T @ x @ bases[1] if bases else x

        momentum = (count > 0) * (b1 * leaf.momentum + (1 - b1) * g)
        squares = (count > 0) * (b2 * leaf.squares + (1 - b2) * rotated(g) ** 2)
        n = jnp.maximum(count, 1)
        direction = rotated(momentum) / (1 - b1**n) / (jnp.sqrt(squares / (1 - b2**n)) + eps)
        if not bases:
            return direction, Leaf(momentum, squares, (), ())
        products = zip(leaf.covariances, (g @ g.T, g.T @ g), strict=True)
        sides = tuple(b2 * old + (1 - b2) * new for old, new in products)
        renewed = jax.lax.switch(
            jnp.where(count == 0, 0, 1 + (count % period > 0)),
            [
                lambda: tuple(jnp.linalg.eigh(side)[1][:, ::-1] for side in sides),
                lambda: tuple(jnp.linalg.qr(c @ q)[0] for c, q in zip(sides, bases, strict=True)),
                lambda: bases,
            ],
        )
        back = (bases[0] @ direction @ bases[1].T).reshape(grad.shape)
        return back, Leaf(momentum, squares, sides, renewed)

    def init(params: Any) -> Any:
        return jnp.zeros((), jnp.int32), [blank(leaf) for leaf in jax.tree.leaves(params)]

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        grads, structure = jax.tree.flatten(updates)
        found = [step(state[0], *pair) for pair in zip(grads, state[1], strict=True)]
        directions, leaves = zip(*found, strict=True)
        return jax.tree.unflatten(structure, directions), (state[0] + 1, list(leaves))

    return optax.GradientTransformation(init, update)
