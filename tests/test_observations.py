"""The observations of §4.2 against their closed forms, and the monitor that averages them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adasgd_jax as ag
from adasgd_jax.optimizers.classic import observations, probes, samples

pytestmark = pytest.mark.usefixtures("x64")

EIGENVALUES, X, ALPHA, NOISE = np.array([1.0, 2.0, 5.0]), np.array([1.0, -1.0, 0.5]), 0.1, 0.7


def loss(x, noise):
    return EIGENVALUES @ x**2 / 2 + noise @ x


def trial_at(x, noise):
    value, grad = jax.value_and_grad(loss)(x, noise)
    keywords = {"value": value, "grad": grad, "value_fn": lambda p: loss(p, noise)}
    sample = samples.read_sample(grad, x, keywords)
    return probes.probe_value(sample, -grad, grad @ grad, jnp.asarray(ALPHA)), grad


def test_means_match_closed_forms():
    def observe(noise):
        first, grad = trial_at(X, noise[0])
        second, _ = trial_at(X - ALPHA * grad, noise[1])
        previous = observations.PreviousStep(first.step_size, first.after)
        return (
            observations.second_moment(first).value,
            observations.classical_variance(second, previous).value,
            observations.alternative_variance(first, previous).value,
            observations.curvature(first).value - grad @ (EIGENVALUES * grad) / (grad @ grad),
        )

    noise = NOISE * np.random.default_rng(0).standard_normal((200_000, 2, 3))
    *observed, curvature_error = jax.jit(jax.vmap(observe))(noise)
    squares = (EIGENVALUES * X) ** 2 + NOISE**2
    exact = (squares.sum(), 3 * NOISE**2, squares @ (1 - ALPHA * EIGENVALUES / 2))
    for values, mean in zip(observed, exact, strict=True):
        assert abs(values.mean() - mean) < 4 * values.std() / len(values) ** 0.5
    assert np.abs(curvature_error).max() < 1e-9


def test_a_difference_within_rounding_is_no_evidence():
    trial = probes.Trial(*jnp.array([1.0, 1e-9, 2.3, 2.3 + 2e-7, 1e-6]))
    assert not observations.curvature(trial).valid
    assert not observations.curvature(trial._replace(slope=jnp.array(1.0))).valid


@pytest.fixture(scope="module")
def monitored():
    with jax.enable_x64(True):
        return ag.sweep(
            lambda sigma_b: ag.problems.quadratic(dim=10, L=10.0, sigma_b=sigma_b),
            {
                "plain": lambda rate: optax.sgd(rate),
                "monitored": lambda rate: optax.chain(optax.sgd(rate), ag.monitor()),
            },
            grid={"sigma_b": [0.0, 0.1], "rate": [0.002, 0.05]},
            seeds=16,
            steps=30_000,
        )


def test_monitor_leaves_the_run_alone(monitored):
    gap = monitored.metrics["suboptimality"].sel(sigma_b=0.1)
    np.testing.assert_allclose(*gap, rtol=1e-9)


def test_monitor_reaches_the_limits_of_chapter_7(monitored):
    last = monitored.sel(optimizer="monitored", sigma_b=0.1, rate=0.05).metrics.isel(step=-1)
    eigenvalues = np.linspace(1, 10**0.5, 10) ** 2
    # In each eigendirection the stationary gradient has the square 2σ²/(2 − αλ).
    squares = 2 * (0.1**2 / 3) / (2 - 0.05 * eigenvalues)
    np.testing.assert_allclose(last["second_moment"].mean(), squares.sum(), rtol=0.02)
    np.testing.assert_allclose(last["variance"].mean(), 10 * 0.1**2 / 3, rtol=0.02)
    np.testing.assert_allclose(last["suggested_step"].mean(), 0.05 / 2, rtol=0.1)
    np.testing.assert_allclose(last["step_size"], 0.05)


@pytest.mark.parametrize("rate", [0.002, 0.05])
def test_monitor_tells_a_plateau_from_progress(monitored, rate):
    runs = monitored.sel(optimizer="monitored", rate=rate).metrics
    noisy, clean = runs.sel(sigma_b=0.1), runs.sel(sigma_b=0)
    plateau = noisy["suboptimality"].isel(step=-1).mean()
    assert not noisy["stagnated"].where(noisy["suboptimality"] > 30 * plateau, 0).any()
    assert not clean["stagnated"].where(clean["suboptimality"] > 1e-20, 0).any()
    assert noisy["stagnated"].isel(step=-1).all()
