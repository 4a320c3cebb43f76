"""The step sizes that the dissertation compares with: constant, Robbins–Monro and ideal.

Each reports its step to `diagnostics`, so that a sweep records it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_params, require_positive, require_range


class StepSizeState(NamedTuple):
    """The number of steps taken, and the size of the latest; zero before the first."""

    count: jax.Array  # type: ignore[assignment]
    step_size: jax.Array

    def report(self) -> dict[str, jax.Array]:
        return {"step_size": self.step_size}


def _sgd(step_size: Callable[[jax.Array, Tree], Any]) -> optax.GradientTransformationExtraArgs:
    """SGD whose step is a function of the count and the parameters."""

    def init(params: Tree) -> StepSizeState:
        return StepSizeState(trees.counter(), jnp.zeros((), trees.scalar_dtype(params)))

    def update(
        updates: Tree, state: StepSizeState, params: Tree = None, **ignored: Any
    ) -> tuple[Tree, StepSizeState]:
        dtype = state.step_size.dtype
        size = jnp.asarray(step_size(state.count.astype(dtype), params), dtype)
        scaled = trees.cast_like(trees.scale(-size, updates), updates)
        return scaled, StepSizeState(trees.increment(state.count), size)

    return optax.GradientTransformationExtraArgs(init, update)


def scheduled(schedule: optax.Schedule) -> optax.GradientTransformationExtraArgs:
    """`optax.sgd(schedule)`, for any optax schedule, with its step on record."""
    return _sgd(lambda count, params: schedule(count))


def constant(step_size: Scalar) -> optax.GradientTransformationExtraArgs:
    """SGD with a constant step (§8.2)."""
    require_positive("step_size", step_size)
    return scheduled(optax.constant_schedule(step_size))


def robbins_monro_schedule(first_step: Scalar, power: Scalar = 0.7) -> optax.Schedule:
    """αₙ = first_step/n^power for n = 1, 2, …, which satisfies (3.16) for ½ < power ≤ 1."""
    require_positive("first_step", first_step)
    require_range("power", power, 0.5, 1, "(]")
    return lambda count: first_step / (jnp.asarray(count, trees.wide_dtype(count)) + 1) ** power


def robbins_monro(first_step: Scalar, power: Scalar = 0.7) -> optax.GradientTransformationExtraArgs:
    """SGD with `robbins_monro_schedule`. §8.3 starts it at 1/(2L)."""
    return scheduled(robbins_monro_schedule(first_step, power))


def ideal(problem: Any) -> optax.GradientTransformationExtraArgs:
    """SGD with the ideal step (4.2), α = ‖∇F‖²/(L·(‖∇F‖² + V)).

    Args:
        problem: Anything with `L`, `objective(params)` and `gradient_variance(params)`.
    """
    for needed in ("L", "objective", "gradient_variance"):
        if getattr(problem, needed, None) is None:
            raise TypeError(f"the ideal step needs problem.{needed}, which this problem lacks")

    def step_size(count: jax.Array, params: Tree) -> jax.Array:
        require_params(params, updates=count)
        grad = jax.grad(problem.objective)(params)
        signal = trees.inner(grad, grad)
        return trees.divide(signal, signal + problem.gradient_variance(params)) / problem.L

    return _sgd(step_size)
