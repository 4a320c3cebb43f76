"""The recursion that the accelerated methods share.

It couples a cautious point x with a bold one v. The parameters are the point y between them:

    y = x + share·(v − x);   x ← y − step·g(y);   v ← v + pull·(y − v) − long_step·g(y)
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_inexact


class Coefficients(NamedTuple):
    share: Scalar
    step: Scalar
    pull: Scalar
    long_step: Scalar


class CouplingState(NamedTuple):
    """`lead` is v − x, and `share` places the parameters on it. `step_size` is the latest step."""

    count: jax.Array  # type: ignore[assignment]
    lead: Tree
    share: jax.Array
    step_size: jax.Array

    def report(self) -> dict[str, jax.Array]:
        return {"step_size": self.step_size}

    def evaluation(self) -> tuple[Tree, Callable[[Tree, Tree], Tree]]:
        return self.lead, lambda lead, param: trees.add_scaled(param, -self.share, lead)


def coupled(
    coefficients: Callable[[jax.Array], Coefficients],
) -> optax.GradientTransformationExtraArgs:
    """The method whose step n = 0, 1, … has `coefficients(n)`. It starts from v = x."""

    def init(params: Tree) -> CouplingState:
        require_inexact(params)
        dtype = trees.scalar_dtype(params)
        zeros = jnp.zeros((), dtype), jnp.zeros((), dtype)
        return CouplingState(trees.counter(), trees.wide_zeros(params), *zeros)

    def update(
        updates: Tree, state: CouplingState, params: Tree = None, **ignored: Any
    ) -> tuple[Tree, CouplingState]:
        dtype, count = state.share.dtype, trees.increment(state.count)
        _, step, pull, long_step = (
            jnp.asarray(x, dtype) for x in coefficients(state.count.astype(dtype))
        )
        share = jnp.asarray(coefficients(count.astype(dtype)).share, dtype)
        kept = trees.scale((1 - pull) * (1 - state.share), state.lead)
        lead = trees.add_scaled(kept, step - long_step, updates)
        move = trees.add_scaled(trees.scale(share, lead), -step, updates)
        return trees.cast_like(move, updates), CouplingState(count, lead, share, step)

    return optax.GradientTransformationExtraArgs(init, update)
