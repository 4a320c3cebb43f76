"""The iterates themselves, where a sweep records only numbers about them."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from adasgd_jax import baselines
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count, require_positive
from adasgd_jax.problems.base import require_problem
from adasgd_jax.sweeps import SweepResult, sweep


def _sgd(alpha: float) -> Any:
    return baselines.constant(alpha)


def sgd_sweep(problem: Any, step_size: float, **options: Any) -> SweepResult:
    """A sweep of SGD whose step comes from a grid, so that a new step compiles nothing."""
    require_positive("step_size", step_size)
    result = sweep(problem, _sgd, grid={"alpha": [float(step_size)]}, **options)
    return result.sel(alpha=float(step_size))


def _leaves(problem: Any, params: Tree) -> dict[str, jax.Array]:
    return {f"leaf{number}": leaf for number, leaf in enumerate(jax.tree.leaves(params))}


def _gathered(problem: Any, result: SweepResult, steps: np.ndarray) -> Tree:
    if lost := int(result.diverged.sum()):
        raise FloatingPointError(
            f"{lost} of {result.diverged.size} runs diverged; take smaller steps"
        )
    leaves, structure = jax.tree.flatten(jax.eval_shape(problem.init, jax.random.key(0)))
    chosen = result.metrics.sel(step=steps)
    return jax.tree.unflatten(
        structure, [chosen[f"leaf{n}"].to_numpy() for n in range(len(leaves))]
    )


def trajectories(
    problem: Any, optimizer: Any, *, seeds: int, record: Iterable[int], seed: int = 0
) -> Tree:
    """The evaluated parameters at the steps in `record`; each leaf gains the axes (seed, step).

    `optimizer` is an optax optimizer, or a number for SGD with that step.
    """
    require_problem(problem)
    steps = np.array(list(record))
    if not steps.size:
        raise ValueError("record must list one or more steps")
    run = sweep if hasattr(optimizer, "update") or callable(optimizer) else sgd_sweep
    length = max(int(steps.max()), 1)
    result = run(
        problem, optimizer, seeds=seeds, steps=length, seed=seed, record=steps, metrics=_leaves
    )
    return _gathered(problem, result, steps)


def invariant_samples(
    problem: Any,
    step_size: float,
    *,
    seeds: int,
    burn_in: int,
    samples: int = 1,
    spacing: int = 1,
    seed: int = 0,
) -> Tree:
    """Points from the invariant measure ν* of SGD (§3.4); leaves gain the axes (seed, sample).

    Args:
        problem: Any problem.
        step_size: The constant step.
        seeds: The number of independent runs.
        burn_in: The steps before the first sample. A run forgets its start like (1 − μα)ⁿ.
        samples: The points to take from each run.
        spacing: The steps between them.
        seed: The root of all random keys.

    Examples:
        >>> from adasgd_jax import problems
        >>> invariant_samples(problems.cover(), 1.0, seeds=8, burn_in=100, samples=5).shape
        (8, 5, 2)
    """
    require_count("burn_in", burn_in, low=0)
    require_count("samples", samples)
    require_count("spacing", spacing)
    record = range(burn_in, burn_in + samples * spacing, spacing)
    return trajectories(problem, step_size, seeds=seeds, record=record, seed=seed)
