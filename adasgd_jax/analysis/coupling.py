"""Pairs of runs that share their samples (§7.1)."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax.analysis.iterates import sgd_sweep
from adasgd_jax.problems.base import Problem, require_problem
from adasgd_jax.sweeps import SweepResult


class _Pair(Problem):
    """Two copies of `base`. Their losses add, so SGD moves each as if it were alone."""

    base: Any
    other_start: Tree

    def init(self, key: jax.Array) -> tuple[Tree, Tree]:
        start = self.base.init(key)
        return start, trees.cast_like(self.other_start, start)

    def sample(self, key: jax.Array) -> Tree:
        return self.base.sample(key)

    def loss(self, params: tuple[Tree, Tree], sample: Tree) -> jax.Array:
        return self.base.loss(params[0], sample) + self.base.loss(params[1], sample)

    def metrics(self, params: tuple[Tree, Tree]) -> dict[str, jax.Array]:
        difference = trees.subtract(*params)
        return {"separation": trees.inner(difference, difference)}


def coupled_runs(
    problem: Any,
    step_size: float,
    other_start: Tree,
    *,
    seeds: int,
    steps: int,
    record: int | Iterable[int] = 100,
    seed: int = 0,
) -> SweepResult:
    """Runs SGD from the problem's start and from `other_start`, on the same samples.

    The metric "separation" is ‖xₙ − x̃ₙ‖², which `theory.synchronization_bound` bounds. The
    keywords are those of `sweep`.
    """
    require_problem(problem)
    other = jax.tree.map(jnp.asarray, other_start)
    start = jax.eval_shape(problem.init, jax.random.key(0))
    expected, found = (jax.tree.map(lambda leaf: leaf.shape, tree) for tree in (start, other))
    if expected != found:
        raise ValueError(f"other_start must have the parameters' shapes {expected}, got {found}")
    pair = _Pair(problem, other)
    return sgd_sweep(pair, step_size, seeds=seeds, steps=steps, record=record, seed=seed)
