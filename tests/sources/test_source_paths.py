"""The almost-sure results, on every one of many paths."""

import jax
import numpy as np
import pytest
from source_cases import decaying, ideal, run, sgd

from adasgd_jax import analysis, averaging, problems, theory

pytestmark = pytest.mark.usefixtures("x64")

SEEDS, STEPS = 256, 5000
# An envelope that tends to zero, more slowly than the mean squared distance does.
VANISHING = 10 / np.sqrt(np.arange(1, STEPS + 2))


def signal(problem, params):
    gradient = jax.grad(problem.objective)(params)
    return {"square": gradient @ gradient, "pull": gradient @ (params - problem.minimizer)}


def sums_converge(terms):
    """The last nine tenths add little on every path, and on average less than the decade before."""
    first, earlier, late = (
        part.sum(axis=1) for part in np.split(terms, [STEPS // 100, STEPS // 10], axis=1)
    )
    return np.all(late < (first + earlier) / 5) and late.mean() < 0.6 * earlier.mean()


def small_sum():
    return problems.random_quadratic_sum(size=6, dim=10)


def every_step(problem, factory, **setting):
    return run(problem, factory, SEEDS, STEPS, range(STEPS), signal, **setting)


@pytest.mark.slow
def test_constant_steps_fail_these_checks():
    result = every_step(small_sum(), sgd, alpha=0.1)
    assert not sums_converge(result.metrics["square"].to_numpy())
    assert not sums_converge(result.metrics["square"].to_numpy() ** 2)
    assert analysis.last_crossing(result, VANISHING, "squared_distance").min() > STEPS / 2


@pytest.mark.slow
@pytest.mark.parametrize("proposition", ["3.19", "3.20"])
def test_robbins_monro_steps_converge_on_every_path(proposition):
    problem = small_sum()
    constants = {"L_max": problem.L_max, "noise": problem.gradient_variance(problem.minimizer)}
    if proposition == "3.19":
        first = theory.convex_variance_growth(mu=problem.mu, **constants).step_limit(problem.L)
    else:
        first = theory.convex_moment_growth(**constants).step_limit()
    result = every_step(problem, decaying, first=first)
    sizes = first / np.arange(1, STEPS + 2) ** 0.7
    assert sums_converge(
        sizes * result.metrics["square" if proposition == "3.19" else "pull"].to_numpy()
    )
    assert sums_converge(sizes * result.metrics["squared_distance"].to_numpy())
    assert analysis.last_crossing(result, VANISHING, "squared_distance").max() < STEPS / 2


@pytest.mark.slow
def test_theorem_5_2a_ideal_steps_converge_on_every_path():
    result = every_step(small_sum(), ideal)
    assert sums_converge(result.metrics["square"].to_numpy() ** 2)
    assert analysis.last_crossing(result, VANISHING, "squared_distance").max() < STEPS / 2


def test_theorem_5_2b_every_path_ends_below_its_envelope():
    problem = problems.rotated_pair(0.3)
    result = run(problem, ideal, SEEDS, 200, range(200))
    bound = theory.interpolating_ideal_gap_bound(
        result.steps, mu=problem.mu, L=problem.L, L_max=1, gap=problem.suboptimality(problem.start)
    )
    assert analysis.last_crossing(result, result.steps**1.1 * bound).max() < 10


def test_corollary_7_2_every_pair_ends_below_its_envelope():
    # Each sample removes half of one coordinate's difference, so paths scatter about the mean.
    problem = problems.quadratic_sum(
        [np.diag([1.0, 0.0]), np.diag([0.0, 1.0])], [[1, 0], [0, -1]], start=[0, 0]
    )
    result = analysis.coupled_runs(
        problem, 0.5, np.ones(2), seeds=SEEDS, steps=60, record=range(60)
    )
    bound = theory.synchronization_bound(
        result.steps, step_size=0.5, mu=0.5, L_max=1, squared_distance=2
    )
    assert analysis.last_crossing(result, result.steps**1.1 * bound, "separation").max() < 10
    # Without the factor sₙ some paths do cross the bound on the mean.
    assert analysis.last_crossing(result, bound, "separation").max() > 0


@pytest.mark.slow
@pytest.mark.parametrize("p", [0.6, 0.75, 1.0])
def test_corollary_6_13_p_ema_converges_on_every_correlated_path(p):
    # The squares of SGD's iterates are stationary, non-negative and correlated.
    problem, count = problems.shifted_parabola(), 10_000
    points = analysis.invariant_samples(problem, 0.5, seeds=SEEDS, burn_in=50, samples=count)
    errors = np.abs(36 * np.asarray(averaging.running(averaging.p_ema(p), points.T**2)) - 1)
    late, early = errors[count // 2 :].max(axis=0), errors[:100].max(axis=0)
    np.testing.assert_array_less(late, early)
    assert late.max() < 8 * (count / 2) ** (-p / 2)
