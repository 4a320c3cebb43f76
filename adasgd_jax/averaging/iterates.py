"""An average of the iterates for any optimizer."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_inexact, require_params
from adasgd_jax.averaging import schemes
from adasgd_jax.averaging.schemes import Averager


class IterateAverageState(NamedTuple):
    """State of `average_iterates`.

    Attributes:
        average: The average of the parameters that `update` has seen.
        residue: What rounding dropped from it, so that it never freezes (Kahan, 1965).
        rate: The share that the next iterate will get.
        schedule: The scheme's own state, from which the rates come.
    """

    average: Tree
    residue: Tree
    rate: jax.Array
    schedule: schemes.AverageState

    def evaluation(self) -> tuple[Tree, Callable[[Tree, Tree], Tree]]:
        return self.average, functools.partial(schemes.blend, rate=self.rate)


def average_iterates(
    weights: Averager | Callable[[jax.Array], Scalar] | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Leaves the updates alone, and gives `eval_params` an average of x₀, x₁, …, xₙ.

    It averages the parameters that it is given, so the result stays in any convex set in
    which the caller keeps them.

    Args:
        weights: A scheme from `averaging`, or a function from n = 0, 1, … to the weight of
            xₙ. By default the weights grow in proportion to n.

    Examples:
        >>> tx = optax.chain(optax.sgd(0.1), average_iterates(schemes.mean()))
    """
    if weights is None:
        weights = schemes.polynomial(1.0)
    if not isinstance(weights, Averager) and not callable(weights):
        raise TypeError(
            f"weights must be a scheme like averaging.mean() or a function of n, got {weights!r}"
        )
    scheme = weights if isinstance(weights, Averager) else schemes.weighted(weights)

    def init(params: Tree) -> IterateAverageState:
        require_inexact(params)
        one = jnp.ones((), trees.scalar_dtype(params))
        schedule = scheme.init(one)
        if jnp.ndim(0 if schedule.memory is None else schedule.memory):
            raise ValueError("a window would store many copies of the model; use averaging.ema")
        return IterateAverageState(
            trees.wide_zeros(params), trees.wide_zeros(params), one, schedule
        )

    def update(
        updates: Tree, state: IterateAverageState, params: Tree = None, **ignored: Any
    ) -> tuple[Tree, IterateAverageState]:
        require_params(params, updates)
        change = trees.add_scaled(state.residue, state.rate, trees.subtract(params, state.average))
        average = trees.add_scaled(state.average, 1.0, change)
        # XLA would simplify (a + c) − a to c.
        average = jax.lax.optimization_barrier(average)
        residue = trees.subtract(change, trees.subtract(average, state.average))
        # From an average of 0, an observation of 1 gives the scheme's next rate.
        schedule = scheme.update(state.schedule._replace(value=0 * state.rate), 1.0)
        advanced = IterateAverageState(average, residue, schedule.value + 0, schedule)
        return updates, optax.tree.where(trees.all_finite(params), advanced, state)

    return optax.GradientTransformationExtraArgs(init, update)
