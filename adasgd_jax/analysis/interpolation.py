"""Whether a problem has noise at its minimizer, from a run of SGD (Corollary 7.11)."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count, require_range
from adasgd_jax.analysis.curves import Estimate, mean_estimate
from adasgd_jax.analysis.iterates import trajectories
from adasgd_jax.theory._assumptions import limited_step

_POINTS = 64
_DRAWS = 8


class InterpolationTest(NamedTuple):
    """The `verdict`, with the measured limits σ̂²∞ and ĝ∞ of Theorem 7.8 at 95% confidence."""

    verdict: Literal["interpolating", "noisy", "undecided"]
    variance: Estimate
    second_moment: Estimate


def _integrands(problem: Any, step_size: float, points: Tree, key: jax.Array) -> np.ndarray:
    """What Theorem 7.8 integrates over ν*, on fresh samples, with the axes (2, seed, point)."""

    def one(point: Tree, key: jax.Array) -> jax.Array:
        sample = problem.sample(key)
        before, grad = jax.value_and_grad(problem.loss)(point, sample)
        after = problem.loss(trees.add_scaled(point, -step_size, grad), sample)
        return jnp.stack([(before - after) / step_size, trees.inner(grad, grad)])

    def along_run(run: tuple[Tree, jax.Array]) -> jax.Array:
        return jax.vmap(jax.vmap(one, (None, 0)))(*run).mean(axis=1)

    keys = jax.random.split(key, (*jax.tree.leaves(points)[0].shape[:2], _DRAWS))
    return np.moveaxis(np.asarray(jax.lax.map(along_run, (points, keys)), float), -1, 0)


def _squared_travel(points: Tree, lag: int) -> float:
    moves = ((x[:, 1 + lag :] - x[:, 1:-lag]) ** 2 for x in jax.tree.leaves(points))
    return float(sum(move.mean(axis=(0, 1)).sum() for move in moves))


def interpolation_test(
    problem: Any,
    step_size: float,
    *,
    steps: int,
    seeds: int = 32,
    tolerance: float = 1e-8,
    seed: int = 0,
) -> InterpolationTest:
    """Measures the estimators' limits over the second half of a run; both are zero iff V₀ is.

    The verdict is "interpolating" if ĝ has fallen below `tolerance` times its initial value,
    "noisy" if it is above that and the runs have settled, and "undecided" if they need more steps.

    Args:
        problem: A problem with convex samples and a strongly convex mean.
        step_size: At most 1/(4·L_max), which is enforced if the problem has an `L_max`.
        steps: The length of a run: many times 1/(μα), and at least 128.
        seeds: The number of runs.
        tolerance: The relative size of noise that counts as none.
        seed: The root of all random keys.
    """
    require_count("steps", steps, low=2 * _POINTS)
    require_count("seeds", seeds, low=2)
    require_range("tolerance", tolerance, 0, 1, "()")
    if getattr(problem, "L_max", None) is not None:
        limited_step(step_size, "1/(4·L_max)", 1 / (4 * float(problem.L_max)))
    record = [0, *np.linspace(steps // 2, steps, _POINTS).astype(int)]
    points = trajectories(problem, step_size, seeds=seeds, record=record, seed=seed)
    decrease, square = _integrands(problem, float(step_size), points, jax.random.key(seed))
    variance, second_moment = (
        mean_estimate(values[:, 1:].mean(axis=1), 0.95) for values in (decrease, square)
    )
    if second_moment.value <= tolerance * square[:, 0].mean():
        return InterpolationTest("interpolating", variance, second_moment)

    earlier, later = (half.mean() for half in np.split(square[:, 1:], 2, axis=1))
    # Over twice the time a drift goes 4 times as far in square, and a settled run no further.
    drifts = _squared_travel(points, _POINTS // 2) >= 1.5 * _squared_travel(points, _POINTS // 4)
    settled = later > 0.8 * earlier and not drifts
    return InterpolationTest("noisy" if settled else "undecided", variance, second_moment)
