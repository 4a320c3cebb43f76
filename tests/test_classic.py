"""`adasgd_classic` against a NumPy version of Algorithms 2–5, and against §8.4."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from reference_classic import adaptive_sgd

import adasgd_jax as ag
from adasgd_jax.optimizers import classic, estimators, observations, safeguards, step_rules

pytestmark = pytest.mark.usefixtures("x64")

NAMES = ("step_size", "curvature", "variance", "second_moment", "rejected")
START = np.array([3.0, -2.0, 1.0, 4.0])


def draw(seed, count=200, first_scale=1.0):
    """Diagonal quadratics, one in twenty of them stiff enough to be rejected."""
    generator = np.random.default_rng(seed)
    curvatures = generator.uniform(1, 6, (count, 4))
    curvatures *= np.where(generator.random((count, 1)) < 0.05, 30, 1)
    curvatures[0] *= first_scale
    return curvatures, generator.standard_normal((count, 4))


def loss(x, sample):
    return (sample[0] * (x - sample[1]) ** 2).sum() / 2


def expected(samples, **options):
    pairs = [
        (lambda x, s=s: loss(x, s), lambda x, s=s: s[0] * (x - s[1]))
        for s in zip(*samples, strict=True)
    ]
    return np.array([[*x, *rest] for x, *rest in adaptive_sgd(START, pairs, **options)])


def row(x, state):
    return jnp.concatenate([x, jnp.array([ag.diagnostics(state)[name] for name in NAMES])])


def scanned(tx, samples):
    def body(carry, sample):
        carry = ag.make_step(loss, tx)(*carry, sample)[:2]
        return carry, row(*carry)

    return jax.lax.scan(body, (jnp.asarray(START), tx.init(START)), samples)[1]


def assert_agrees(found, wanted):
    assert wanted[-1, -1] > 0, "the run must contain rejections"
    np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("variance", ["classical", "alternative"])
@pytest.mark.parametrize("compile", [lambda step: step, jax.jit], ids=["eager", "jit"])
def test_matches_numpy_step_by_step(variance, compile):
    tx, samples = ag.adasgd_classic(variance=variance), draw(0, 90)
    step, x, state, rows = compile(ag.make_step(loss, tx)), START, tx.init(START), []
    for sample in zip(*samples, strict=True):
        x, state, _ = step(x, state, sample)
        rows.append(row(x, state))
    assert_agrees(rows, expected(samples, variance=variance))


@pytest.mark.parametrize("variance", ["classical", "alternative"])
def test_matches_numpy_under_vmap_of_scan(variance):
    # The last run's first search fails, and goes on with the next sample.
    runs = [draw(1), draw(2), draw(3, first_scale=1e7)]
    tx = ag.adasgd_classic(variance=variance)
    found = jax.vmap(lambda samples: scanned(tx, samples))(
        jax.tree.map(lambda *x: np.stack(x), *runs)
    )
    for lane, samples in zip(found[:2], runs, strict=False):
        assert_agrees(lane, expected(samples, variance=variance))
    # With a step of 1e-6, (4.5) itself loses half of its digits.
    np.testing.assert_allclose(found[2], expected(runs[2], variance=variance), rtol=1e-6)
    np.testing.assert_array_equal(found[2, 0, :5], [*START, 2.0**-20])


@pytest.mark.parametrize(
    "options",
    [
        {"curvature": "max"},
        {"init_curvature": "observed", "init_variance": "observed"},
        {"init_variance": "observed", "variance": "alternative"},
        {"p": 0.6, "gamma_min": 0.5, "n_init": 5, "smoothing": 0.95, "init_step": 7.0},
    ],
    ids=str,
)
def test_options_match_numpy(options):
    assert_agrees(scanned(ag.adasgd_classic(**options), draw(4)), expected(draw(4), **options))


@pytest.mark.parametrize(
    ("smoothing", "options"),
    [(ag.averaging.window(7), {"window": 7}), (ag.averaging.p_ema(0.6), {"smoothing_p": 0.6})],
)
def test_smoothing_schemes_match_numpy(smoothing, options):
    found = scanned(ag.adasgd_classic(smoothing=smoothing), draw(5))
    assert_agrees(found, expected(draw(5), **options))


def test_any_direction_gives_the_general_metric():
    inverse = np.array([1.0, 0.1, 3.0, 0.5])
    tx = optax.chain(optax.stateless(lambda g, _: -inverse * g), ag.scale_by_adasgd_classic())
    assert_agrees(scanned(tx, draw(6)), expected(draw(6), inverse_metric=inverse))


def test_parts_can_be_swapped():
    def no_noise(trial, previous):
        return observations.Observation(jnp.zeros(()), jnp.asarray(True))

    tx = classic.from_parts(
        estimators.p_ema_estimator(no_noise, gamma_min=0.0),
        safeguards.backtracking(),
        step_rules.smoothed_rule(smoothing=0.0, n_init=0),
    )
    last = scanned(optax.chain(optax.scale(-1.0), tx), (np.full((400, 4), 5.0), draw(7, 400)[1]))[
        -1
    ]
    np.testing.assert_allclose(last[4], 1 / 5, rtol=1e-4)


def test_the_model_is_compiled_twice_beyond_the_gradient():
    tx = ag.adasgd_classic()
    traced = jax.make_jaxpr(ag.make_step(lambda x: jnp.tanh(x).sum(), tx))(START, tx.init(START))
    assert str(traced).count("tanh") == 3


def test_a_step_that_lands_on_an_equal_loss_still_reveals_the_curvature():
    tx = ag.adasgd_classic()
    step, x = jax.jit(ag.make_step(lambda x: jnp.sum(x**2), tx)), jnp.ones(2)
    state = tx.init(x)
    for _ in range(300):
        x, state, _ = step(x, state)
    assert jnp.abs(x).max() < 1e-6


@pytest.fixture(scope="module")
def chapter_8():
    with jax.enable_x64(True):
        return ag.sweep(
            lambda L, sigma_b: ag.problems.quadratic(L=L, sigma_b=sigma_b),
            {"classic": ag.adasgd_classic(), "constant": lambda L: ag.baselines.constant(1 / L)},
            grid={"L": [10.0, 100.0, 1000.0], "sigma_b": [0.0, 0.1]},
            seeds=2,
            steps=40_000,
            record=400,
        )


@pytest.mark.slow
@pytest.mark.parametrize("L", [10, 100, 1000])
def test_converges_linearly_without_noise(chapter_8, L):
    run = chapter_8.sel(optimizer="classic", L=L, sigma_b=0).metrics
    gap = run["suboptimality"].max("seed")
    halfway, reached = (int(run.step[np.argmax(gap.values < level)]) for level in (1e-7, 1e-15))
    assert 0 < reached < 30 * L + 200
    assert reached < 2.5 * halfway
    step = run["step_size"].sel(step=slice(1, reached)) * L
    assert step.min() > 0.3
    assert step.max() < 4


@pytest.mark.slow
@pytest.mark.parametrize("L", [10, 100, 1000])
def test_step_falls_and_passes_the_plateau_with_noise(chapter_8, L):
    last = chapter_8.sel(L=L, sigma_b=0.1).metrics.isel(step=slice(-5, None)).mean(["seed", "step"])
    assert last["step_size"].sel(optimizer="classic") < 0.1 / L
    gap = last["suboptimality"]
    assert gap.sel(optimizer="classic") < gap.sel(optimizer="constant") / 20
