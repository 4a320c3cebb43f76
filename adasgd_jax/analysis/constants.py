"""Estimates of the constants that the bounds and methods need, on a user's own problem."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count
from adasgd_jax.analysis.iterates import trajectories
from adasgd_jax.theory import MomentGrowth, VarianceGrowth

_POINTS = 12
_POWER_ITERATIONS = 50
_CURVATURE_SAMPLES = 64


class Constants(NamedTuple):
    """The least constants that fit the points visited. Elsewhere they may need to be larger.

    Attributes:
        L: The largest curvature of F.
        L_max: The largest curvature of a single sample.
        noise: V₀, the variance at the minimizer if that is known, else at the runs' ends.
        variance_growth: (3.5), with the offset 2V₀ of Proposition 3.8.
        moment_growth: (3.6), with the same offset; None unless the problem has `suboptimality`.
        strong_rho: The ρ of strong growth. With noise at the minimizer there is none, and this
            grows as the runs get closer.
        weak_rho: The same for weak growth; None unless the problem has `suboptimality`.
    """

    L: float
    L_max: float
    noise: float
    variance_growth: VarianceGrowth
    moment_growth: MomentGrowth | None
    strong_rho: float
    weak_rho: float | None


def _largest_curvature(f: Callable[[Tree], jax.Array], point: Tree, key: jax.Array) -> jax.Array:
    """The Hessian's spectral norm, by power iteration."""
    leaves, structure = jax.tree.flatten(point)
    keys = jax.random.split(key, len(leaves))
    start = [jax.random.normal(k, x.shape, x.dtype) for k, x in zip(keys, leaves, strict=True)]
    times_hessian = jax.linearize(jax.grad(f), point)[1]

    def length(vector: Tree) -> jax.Array:
        return jnp.sqrt(trees.inner(vector, vector))

    def iterate(_: int, vector: Tree) -> Tree:
        unit = trees.cast_like(trees.scale(trees.divide(1.0, length(vector)), vector), point)
        return times_hessian(unit)

    return length(
        jax.lax.fori_loop(0, _POWER_ITERATIONS, iterate, jax.tree.unflatten(structure, start))
    )


def _measure(problem: Any, samples: int, at: tuple[Tree, jax.Array]) -> dict[str, jax.Array]:
    point, key = at
    keys = jax.random.split(key, samples + 1)
    batch = jax.vmap(problem.sample)(keys[1:])

    def over_batch(function: Callable[..., Any], params: Tree) -> Any:
        return jax.vmap(function, (None, 0), axis_size=samples)(params, batch)

    def sample_curvature(key: jax.Array) -> jax.Array:
        sample = problem.sample(key)
        return _largest_curvature(lambda x: problem.loss(x, sample), point, keys[0])

    known = getattr(problem, "objective", None)
    objective = known or (lambda params: over_batch(problem.loss, params).mean())
    mean = jax.grad(objective)(point)
    errors = jax.vmap(trees.subtract, (0, None))(over_batch(jax.grad(problem.loss), point), mean)
    variance = trees.inner(errors, errors) / (samples if known else samples - 1)
    # A mean of samples holds noise of its own, and says nothing of a gradient below that noise.
    blur = 0 if known else variance / samples
    gap = getattr(problem, "suboptimality", None)
    return {
        "L": _largest_curvature(objective, point, keys[0]),
        "L_max": jax.vmap(sample_curvature)(keys[1 : _CURVATURE_SAMPLES + 1]).max(),
        "variance": variance,
        "signal": jnp.maximum(trees.inner(mean, mean) - blur, blur),
        "gap": gap(point) if gap else jnp.asarray(jnp.nan),
    }


def _largest_ratio(numerators: np.ndarray, denominators: np.ndarray) -> float:
    valid = denominators > 0
    return float(np.max(numerators[valid] / denominators[valid], initial=0))


def estimate_constants(
    problem: Any, optimizer: Any, *, steps: int, seeds: int = 4, samples: int = 512, seed: int = 0
) -> Constants:
    """Measures curvature and noise at up to 12 points of each run, spaced by their logarithm.

    Args:
        problem: Any problem. Its `objective` and `minimizer` are used where it has them.
        optimizer: An optax optimizer that converges on it, or a number for SGD with that step.
        steps: The length of a run.
        seeds: The number of runs.
        samples: The gradients drawn at each point, all of which are in memory at once. Up to 64
            of these samples also give `L_max`.
        seed: The root of all random keys.
    """
    require_count("steps", steps)
    require_count("samples", samples, low=2)
    record = np.union1d([0], np.geomspace(1, steps, _POINTS - 1).round().astype(int))
    runs = trajectories(problem, optimizer, seeds=seeds, record=record, seed=seed)
    minimizer = getattr(problem, "minimizer", None)
    ends = jax.tree.map(lambda x: x[:, -1], runs)
    if minimizer is not None:
        ends = jax.tree.map(lambda x, best: np.full_like(x, best), ends, minimizer)
    points = jax.tree.map(lambda x, end: np.concatenate([end, *x]), runs, ends)
    keys = jax.random.split(jax.random.key(seed), seeds * (len(record) + 1))
    measured = jax.lax.map(functools.partial(_measure, problem, samples), (points, keys))
    found = {name: np.asarray(values, float) for name, values in measured.items()}

    L, noise = float(found["L"].max()), float(found["variance"][:seeds].mean())
    variance, signal, gap = (found[name][seeds:] for name in ("variance", "signal", "gap"))
    moment = variance + signal
    has_gap = not math.isnan(gap[0])
    return Constants(
        L=L,
        L_max=float(found["L_max"].max()),
        noise=noise,
        variance_growth=VarianceGrowth(2 * noise, _largest_ratio(variance - 2 * noise, signal)),
        moment_growth=(
            MomentGrowth(2 * noise, _largest_ratio(moment - 2 * noise, gap)) if has_gap else None
        ),
        strong_rho=max(_largest_ratio(moment, signal), 1.0),
        weak_rho=_largest_ratio(moment, 2 * L * gap) if has_gap else None,
    )
