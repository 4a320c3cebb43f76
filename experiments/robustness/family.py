"""What a family of random problems is, and how one of them is trained."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import optax

from experiments.robustness.conditions import Batch, Conditions, batch_at


class Problem(NamedTuple):
    """`error(params)` is zero at best. `wrap` puts the optimizer into the caller's chain."""

    start: Any
    loss: Callable[[Any, Batch], jax.Array]
    error: Callable[[Any], jax.Array]
    wrap: Callable[[Any], Any] = lambda tx: tx


Family = Callable[[Conditions], Problem]


def train(problem: Problem, c: Conditions, tx: optax.GradientTransformation) -> tuple[Any, Any]:
    """The last parameters and state. The optimizer sees gradients alone."""
    tx = problem.wrap(tx)

    def step(number: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        params, state = carry
        updates, state = tx.update(
            jax.grad(problem.loss)(params, batch_at(c, number)), state, params
        )
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, c.steps, step, (problem.start, tx.init(problem.start)))
