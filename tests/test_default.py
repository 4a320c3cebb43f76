"""What `adasgd()` promises: the statistical limit, linear rates and invariances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference_default
from flax.training.dynamic_scale import DynamicScale
from regression import TRUTH, adasgd, batches, error, loss, train

import adasgd_jax as ag
from adasgd_jax.optimizers.default.rounding import stochastic_round
from experiments.optimizers import nonconvex

TX = adasgd()


@pytest.mark.parametrize("sizes", [(6, 2), (290, 10)], ids=["coordinates", "arrays"])
@pytest.mark.parametrize("noisy", [slice(None), slice(70, None, 30)], ids=["noise", "rare events"])
def test_agrees_with_the_manuals_rule_step_for_step(sizes, noisy, x64):
    generator, count = np.random.default_rng(0), sum(sizes)
    start = np.r_[generator.standard_normal(sizes[0]), np.zeros(sizes[1])]
    curvatures, targets = np.geomspace(0.1, 10, count), np.full((400, count), 3.0)
    targets[noisy] += generator.standard_normal((400, count))[noisy]

    def bowl(parts, target):
        return jnp.sum(curvatures * (jnp.concatenate(parts) - target) ** 2) / 2

    tx = ag.adasgd(preconditioner="diagonal")
    params, _, path = train(tx, targets, np.split(start, sizes[:1]), bowl)
    steps = reference_default.run(lambda x, n: curvatures * (x - targets[n]), start, sizes, 400)
    iterates, averages = zip(*steps, strict=True)
    np.testing.assert_allclose(np.hstack(path), averages, rtol=1e-8)
    np.testing.assert_allclose(np.hstack(params), iterates[-1], rtol=1e-8)


@pytest.mark.slow
def test_nears_the_statistical_limit(x64):
    problem, steps = ag.problems.quadratic(dim=20), 30_000
    limit = np.trace(np.linalg.solve(problem.hessian, problem.noise_covariance)) / (2 * steps)
    gap = ag.sweep(problem, TX, seeds=48, steps=steps).metrics["suboptimality"][:, -1].mean()
    assert 0.7 * limit < gap < 1.6 * limit


@pytest.mark.slow
@pytest.mark.parametrize("L", [10.0, 1000.0])
def test_converges_linearly_to_rounding_without_noise(L, x64):
    problem = ag.problems.quadratic(dim=20, L=L, sigma_b=0.0)
    result = ag.sweep(problem, TX, seeds=16, steps=12_000, record=range(0, 12_000, 100))
    gap = result.metrics["suboptimality"].max("seed").to_numpy()
    assert gap[50:].max() < 1e-24


@pytest.mark.slow
@pytest.mark.parametrize(("scale", "offset"), [(1e12, 0), (1e-12, 0), (1, 1e8), (1, "random")])
def test_scale_and_offset_of_the_loss_change_nothing(scale, offset):
    offsets = 1e3 * np.random.default_rng(0).standard_normal(2000) if offset == "random" else offset
    data = (*batches(), np.broadcast_to(np.float32(offsets), 2000))
    _, state, path = train(TX, data, loss=lambda w, batch: scale * loss(w, batch) + batch[2])
    np.testing.assert_allclose(path[-1], train(TX)[2][-1], atol=2e-5)
    ag.check(state)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-24, 1.0, 1e24])
def test_converges_exactly_where_squares_leave_the_range(scale):
    _, state, path = train(TX, batches(noise=0), loss=lambda w, batch: scale * loss(w, batch))
    assert error(path[-1]) < 1e-5
    ag.check(state)


def test_stays_at_an_exact_minimizer():
    params, state, path = train(TX, jnp.zeros(5000), loss=lambda w, _: jnp.sum((w - TRUTH) ** 2))
    assert error(params) < 1e-6
    assert error(path[-1]) < 1e-6
    ag.check(state)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_finds_a_minimizer_of_any_size(size):
    rows, targets = batches()
    assert error(train(TX, (rows, size * targets))[2][-1] / size) < 0.01


def resumed(data, params, state):
    return train(TX, data, params, state=state)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shift", "noise"), [(0.03, 0.1), (0.1, 0.1), (0.3, 0.1), (10.0, 0.1), (10.0, 0.0)]
)
def test_recovers_from_a_shift_within_twice_a_fresh_start(shift, noise):
    """A shift of 0.03 is as large as the gradient's noise."""

    def steps_needed(seed):
        data = batches(10_000, noise=noise, seed=seed)
        params, settled, _ = resumed(data, jnp.zeros(4), TX.init(TRUTH))
        data = batches(10_000, noise=noise, seed=seed + 9, truth=TRUTH + shift)
        paths = (resumed(data, params, state)[2] for state in (settled, TX.init(TRUTH)))
        return [np.flatnonzero(np.abs(p - TRUTH - shift).max(1) > shift / 10)[-1] for p in paths]

    recovery, fresh = np.median([steps_needed(seed) for seed in range(15)], axis=0)
    assert recovery < 2 * fresh


@pytest.mark.slow
@pytest.mark.parametrize(("shift", "noise"), [(0.3, 0.1), (10.0, 0.1), (10.0, 0.0)])
def test_regains_its_accuracy_after_a_shift(shift, noise):
    def steps_needed(seed):
        data = batches(10_000, noise=noise, seed=seed)
        params, settled, _ = resumed(data, jnp.zeros(4), TX.init(TRUTH))
        data = batches(10_000, noise=noise, seed=seed + 1, truth=TRUTH + shift)
        paths = (resumed(data, params, state)[2] for state in (settled, TX.init(TRUTH)))
        return [np.flatnonzero(np.abs(p - TRUTH - shift).max(1) > 0.01)[-1] for p in paths]

    recovery, fresh = np.transpose([steps_needed(seed) for seed in range(31)])
    assert recovery.max() < 1500
    assert np.median(recovery) < 2 * np.median(fresh)


@pytest.mark.slow
def test_a_learned_policy_survives_its_rare_gradients():
    result = ag.sweep(nonconvex.bandit(), TX, seeds=32, steps=3000, record=[], eval_fn=readout)
    regret = result.metrics["error:average"][:, -1]
    assert (regret > 0.02).mean() < 0.15


def readout(state, params):
    return {"average": ag.eval_params(state, params)}


@pytest.mark.slow
def test_skewed_noise_leaves_no_bias():
    draws = np.random.default_rng(0).lognormal(0, 1.5, (200_000, 4)).astype("float32")
    found = train(TX, draws, loss=lambda w, draw: jnp.sum((w - draw) ** 2))[2][-1]
    np.testing.assert_allclose(found, np.exp(1.5**2 / 2), rtol=0.03)


def test_steps_back_into_the_domain():
    def barrier(x, price):
        return jnp.sum(price * x - jnp.log(x))

    _, state, path = train(TX, np.full(1500, 30.0, "float32"), jnp.full(4, 5.0), barrier)
    np.testing.assert_allclose(path[-1], 1 / 30, rtol=1e-4)
    assert ag.diagnostics(state)["rejected"] > 0
    ag.check(state)


@pytest.mark.slow
def test_a_run_does_not_depend_on_its_company_in_a_vmap():
    problem = ag.problems.quadratic()

    def run(key):
        step = ag.make_step(problem.loss, TX)
        keys, start = jax.random.split(key, 5000), problem.init(key)
        (params, state), _ = jax.lax.scan(
            lambda carry, key: (step(*carry, problem.sample(key))[:2], None),
            (start, TX.init(start)),
            keys,
        )
        return problem.suboptimality(ag.eval_params(state, params))

    keys = jax.random.split(jax.random.key(0), 16)
    np.testing.assert_allclose(jax.vmap(run)(keys)[:2], jax.vmap(run)(keys[:2]), rtol=0.02)


def test_float16_with_a_dynamic_loss_scale():
    """The loss is so small that its unscaled gradient underflows."""

    def tiny(w, x):
        y = (x.astype("float16") @ w.astype("float16")).astype("float32")
        return jnp.sum((y - 0.02 * x.sum(1)) ** 2) / 2**24

    def body(carry, x):
        w, state, scale = carry
        scale, _, _, grad = scale.value_and_grad(tiny)(w, x)
        updates, state = TX.update(grad, state, w)
        return (w + updates, state, scale), None

    start = jnp.zeros(4), TX.init(TRUTH), DynamicScale(scale=2.0**16, growth_interval=10)
    (w, state, _), _ = jax.lax.scan(body, start, batches(500)[0])
    np.testing.assert_allclose(ag.eval_params(state, w), 0.02, rtol=0.01)
    assert ag.diagnostics(state)["skipped"] > 0


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("start", "update"), [(1, 1e-4), (1, -1e-4), (-2, 3e-4), (0.75, 1e-4)])
def test_stochastic_rounding_has_no_bias(dtype, start, update):
    params = jnp.full(2**20, start, dtype)
    moved = params + stochastic_round(jnp.full(2**20, update), params, jnp.int32(7))
    assert np.mean(np.asarray(moved, float) - start) == pytest.approx(update, rel=0.04)
