"""`sweep` beside hand-written loops. Times are µs for one step of one run, in whole calls."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import adasgd_jax as ag
from experiments import models
from experiments.reporting import Row
from experiments.speed import loops, numba_loop
from experiments.speed.timing import Effort, best_of, seconds_of, steps_that_last

CLASSIC = ag.adasgd_classic()


def sweeping(problem: Any, tx: Any, seeds: int, **options: Any) -> Callable[[int], Any]:
    return lambda steps: ag.sweep(problem, tx, seeds=seeds, steps=steps, progress=False, **options)


def microseconds(
    runs: dict[str, Callable[[int], Any]], seeds: int, effort: Effort
) -> dict[str, float]:
    """Each gets a run that keeps it busy for `effort.seconds`."""
    steps = {name: steps_that_last(run, effort.seconds) for name, run in runs.items()}
    calls: dict[str, Any] = {
        name: functools.partial(run, steps[name]) for name, run in runs.items()
    }
    return {n: 1e6 * s / (steps[n] * seeds) for n, s in best_of(calls, effort.repeats).items()}


def against_peers(effort: Effort) -> Iterator[Row]:
    cases = [(50, 5, "float64"), (50, 256, "float64")]
    if not effort.quick:
        cases += [(30, 16, "float64"), (100, 64, "float64"), (50, 256, "float32")]
        cases += [(2, 4096, "float64"), (50, 1, "float64"), (1000, 2, "float32")]
        cases += [(44, 1, "float64"), (12, 6, "float64")]
    for dim, seeds, precision in cases:
        with jax.enable_x64(precision == "float64"):
            problem = ag.problems.quadratic(dim)
            runs = {
                "sweep": sweeping(problem, CLASSIC, seeds),
                "plain JAX": loops.plain_sgd(problem, seeds),
                "NumPy": loops.numpy_sgd(problem, seeds),
                "Numba": numba_loop.numba_classic(problem, seeds),
            }
            times = microseconds(runs, seeds, effort)
        gains = {f"× {name}": times[name] / times["sweep"] for name in ("plain JAX", "Numba")}
        yield {"d": dim, "seeds": seeds, "precision": precision} | times | gains


def with_many_seeds(effort: Effort) -> Iterator[Row]:
    """The peers that run on an accelerator too. Times are for all seeds together."""
    seeds = 4096
    for dim in (50,) if effort.quick else (2, 50, 100):
        problem = ag.problems.quadratic(dim)
        optimizers = {"SGD": optax.sgd(0.01), "classic": CLASSIC, "adasgd": ag.adasgd()}
        runs = {"plain JAX": loops.plain_sgd(problem, seeds)}
        runs |= {f"sweep of {k}": sweeping(problem, tx, seeds) for k, tx in optimizers.items()}
        yield {"d": dim} | microseconds(runs, 1, effort)


def machine_limit(effort: Effort) -> Iterator[Row]:
    buffers = np.zeros((64, 2500))
    with jax.enable_x64(True):
        runs: dict[str, Any] = {
            "filling ω alone, in Numba": functools.partial(
                numba_loop.random_numbers_alone, buffers
            ),
            "sweep of SGD": sweeping(ag.problems.quadratic(), optax.sgd(0.01), 64),
            "sweep of adasgd_classic": sweeping(ag.problems.quadratic(), CLASSIC, 64),
            "sweep of adasgd": sweeping(ag.problems.quadratic(), ag.adasgd(), 64),
        }
        for name, time in microseconds(runs, 64, effort).items():
            yield {"d = 50, 64 seeds, float64": name, "µs": time}


class Location(ag.problems.Problem):
    """A user's own problem, with JAX's generator."""

    minimizer: jax.Array

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.zeros_like(self.minimizer)

    def sample(self, key: jax.Array) -> jax.Array:
        return self.minimizer + jax.random.laplace(key, self.minimizer.shape)

    def loss(self, params: jax.Array, sample: jax.Array) -> jax.Array:
        return optax.huber_loss(params, sample).sum()


def _finite_sum(network: bool) -> Any:
    generator = np.random.default_rng(0)
    data = (generator.standard_normal((2000, 64)), generator.integers(10, size=2000))
    init = functools.partial(models.init_mlp, sizes=(64, 128, 10) if network else (64, 10))

    def loss(params: Any, row: Any) -> jax.Array:
        return models.cross_entropy(models.mlp(params, row[0]), row[1])

    return ag.problems.finite_sum(loss, data, init, batch_size=32 if network else 8)


def against_same_computation(effort: Effort) -> Iterator[Row]:
    adam, sgd, problems = optax.adam(1e-3), optax.sgd(1e-3), ag.problems
    rows = np.random.default_rng(0).standard_normal((2000, 100))
    logistic = problems.logistic_regression(rows, rows[:, 0] > 0, ridge=0.01)
    traps = problems.additive_noise(problems.rastrigin(10), 1.0)
    cases = [
        ("user's own, d = 20; Adam", Location(jnp.ones(20)), adam, 64),
        ("softmax regression; adasgd", _finite_sum(False), ag.adasgd(), 16),
        ("quadratic, d = 2; classic", ag.problems.quadratic(2), CLASSIC, 1),
        ("quadratic, d = 2; classic", ag.problems.quadratic(2), CLASSIC, 4096),
        ("quadratic, d = 50; classic", ag.problems.quadratic(50), CLASSIC, 32),
        ("quadratic, d = 1000; classic", ag.problems.quadratic(1000), CLASSIC, 1),
        ("user's own, d = 20; Adam", Location(jnp.ones(20)), adam, 1),
        ("MLP; Adam", _finite_sum(True), adam, 8),
        ("least squares, d = 100; SGD", problems.least_squares(rows, rows[:, 0]), sgd, 1),
        ("logistic, d = 100, batch 16; classic", problems.mini_batch(logistic, 16), CLASSIC, 128),
        ("sum of quadratics, d = 50; SGD", problems.random_quadratic_sum(), sgd, 16),
        ("noisy Rastrigin, d = 10; adasgd", traps, ag.adasgd(), 1024),
        ("Pareto curvature, d = 1; SGD", problems.pareto_curvature(), sgd, 4096),
    ]
    for name, problem, tx, seeds in cases[: 1 if effort.quick else None]:
        runs = {
            "sweep": sweeping(problem, tx, seeds),
            "by hand": loops.same_computation(problem, tx, seeds),
        }
        first_call = seconds_of(runs["sweep"], 1)
        times = microseconds(runs, seeds, effort)
        ratio = {"× by hand": times["by hand"] / times["sweep"], "first call, s": first_call}
        yield {"float32": name, "seeds": seeds} | times | ratio
