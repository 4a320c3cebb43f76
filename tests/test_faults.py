"""Bad batches, wrong calls that only values reveal, long runs, and `check`."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from regression import TRUTH, adasgd, batches, both, classic, error, loss, train

import adasgd_jax as ag

STEPS = 3000


def alarms(state):
    try:
        ag.check(state)
    except ag.UntrustedRunError as raised:
        return raised.codes
    return ()


def spoiled(weights, batch):
    """`factor` scales the loss; a nonzero `fence` makes it NaN away from the current point."""
    *_, factor, fence, here = batch
    return factor * loss(weights, batch) + jnp.where(fence & jnp.any(weights != here), jnp.nan, 0)


@pytest.fixture(scope="module", params=[ag.adasgd, ag.adasgd_classic], ids=["adasgd", "classic"])
def run(request):
    tx = request.param()
    step = ag.make_step(spoiled, tx)

    def body(carry, batch):
        carry = step(*carry, (*batch, carry[0]))[:2]
        return carry, jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(carry)]).all()

    scan = jax.jit(lambda data: jax.lax.scan(body, (jnp.zeros(4), tx.init(jnp.zeros(4))), data))

    def run(where=slice(0), factor=1.0, fence=False, target=1.0):
        errors = []
        for seed in range(4):
            rows, targets = batches(STEPS, seed=seed)
            factors, fences = np.ones(STEPS, "float32"), np.zeros(STEPS, bool)
            factors[where], fences[where] = factor, fence
            targets[where] *= target
            (params, state), finite = scan((rows, targets, factors, fences))
            assert finite.all()
            errors.append(error(jax.jit(ag.eval_params)(state, params)))
        return np.mean(errors), state

    run.is_default = request.param is ag.adasgd
    return run


@pytest.mark.parametrize("factor", [np.nan, np.inf, 0.0])
@pytest.mark.parametrize("where", [slice(0, 300), slice(500, 800), slice(0, None, 10)], ids=str)
def test_bad_batches_are_skipped_and_counted(run, factor, where):
    found, state = run(where, factor)
    assert ag.diagnostics(state)["skipped"] == 300
    assert found < (1.5 * run()[0] if run.is_default else 0.02)
    ag.check(state)


@pytest.mark.parametrize("where", [slice(0, 300), slice(1, 301), slice(500, 800)], ids=str)
def test_recovers_from_probes_that_leave_the_domain(run, where):
    found, state = run(where, fence=True)
    assert_outcome(run, found, state, ("unresolved",) if where.start == 0 else ())
    if not run.is_default:
        counts, clean = ag.diagnostics(state), ag.diagnostics(run()[1])
        assert counts["rejected"] + counts["skipped"] > clean["rejected"] + clean["skipped"]


@pytest.mark.parametrize("outlier", [{"factor": 1e6}, {"target": 1e6}], ids=str)
@pytest.mark.parametrize("at", [0, 1, 5, 500, 2900])
def test_one_huge_batch(run, outlier, at):
    found, state = run(slice(at, at + 1), **outlier)
    assert_outcome(run, found, state, ("surge",) if at == 2900 and "target" in outlier else ())
    assert not run.is_default or ag.diagnostics(state)["clipped"] >= 1


def test_classic_reports_a_huge_first_batch_until_it_has_recovered():
    @jax.jit
    def run(data, start, state):
        return train(tx, data, start, lambda w, batch: batch[2] * loss(w, batch), state=state)[:2]

    tx, factors = ag.adasgd_classic(), np.ones(300, "float32")
    params, state = run((*batches(300), np.r_[1e6, factors[1:]]), jnp.zeros(4), tx.init(TRUTH))
    assert error(params) > 1
    with pytest.raises(ag.UntrustedRunError, match="outlier in the first batch"):
        ag.check(state)
    for seed in range(1, 5):
        params, state = run((*batches(300, seed=seed), factors), params, state)
    assert error(params) < 0.1
    ag.check(state)


def test_a_small_second_sample_makes_no_outlier_of_the_first():
    ag.check(train(ag.adasgd_classic(), batches(3000, size=1, seed=2))[1])


def assert_outcome(run, found, state, classic_codes):
    """`adasgd` loses nothing. The classic method converges, or fails and says why."""
    if run.is_default:
        assert found < 1.5 * run()[0]
    else:
        assert alarms(state) == classic_codes
        assert (found > 0.05) == bool(classic_codes)


@pytest.mark.parametrize(
    ("scale", "offset", "converges", "codes"),
    [
        (1e-12, 0, False, ("unresolved",)),
        (1, 1e8, True, ("unresolved",)),
        (1e12, 0, True, ()),
        (1, -5, True, ()),
    ],
)
def test_classic_under_a_scale_and_offset_of_the_loss(scale, offset, converges, codes):
    _, state, path = train(classic(), loss=lambda *args: scale * loss(*args) + offset)
    chex.assert_tree_all_finite(state)
    assert (error(path[-1]) < 0.05) == converges
    assert alarms(state) == codes


@pytest.mark.parametrize(("variance", "codes"), [("classical", ()), ("alternative", ("surge",))])
def test_classic_under_shifting_data(variance, codes):
    tx = classic(variance=variance)
    params, state, _ = train(tx, batches(30_000, size=4))
    _, state, path = train(tx, batches(500, size=4, truth=-TRUTH), params, state=state)
    assert (error(path[-1], -TRUTH) > 0.05) == bool(codes)
    assert alarms(state) == codes


def faulty_run(tx, keywords):
    def body(carry, batch):
        params, state = carry
        value, grad = jax.value_and_grad(loss)(params, batch)
        right = {"value": value, "grad": grad, "value_fn": lambda w: loss(w, batch)}
        updates, state = tx.update(grad, state, params, **right | keywords(batch))
        return (params + updates, state), None

    return jax.lax.scan(body, (jnp.ones(4), tx.init(jnp.ones(4))), batches(50))[0]


def other_targets(batch):
    return {"value_fn": lambda w: loss(w, (batch[0], -batch[1]))}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "before", "keywords", "count", "code"),
    [
        *((make, -1.0, lambda b: {}, "uphill", "uphill") for make in (adasgd, classic)),
        *((make, np.nan, lambda b: {}, "skipped", "not_finite") for make in (adasgd, classic)),
        (classic, 1.0, other_targets, "mismatched", "mismatch"),
        (classic, 1.0, lambda b: {"value_fn": lambda w: np.nan * w[0]}, "skipped", "not_finite"),
    ],
)
def test_a_fault_does_no_harm_and_is_reported(make, before, keywords, count, code):
    params, state = faulty_run(optax.chain(optax.scale(before), make()), keywords)
    with pytest.warns(ag.UntrustedRunWarning, match=code):
        np.testing.assert_array_equal([params, ag.eval_params(state, params)], 1)
    assert ag.diagnostics(state)[count] == 50
    assert code in alarms(state)


def test_adasgd_never_calls_value_fn():
    found = faulty_run(adasgd(), lambda batch: {"value_fn": pytest.fail, "unknown": 3})
    chex.assert_trees_all_equal(found, faulty_run(adasgd(), lambda batch: {}))


def test_classic_does_not_start_on_a_chance_agreement():
    def keywords(batch):
        return {"value_fn": lambda w: loss(w, batch) + jnp.where(batch[1][0] == lucky, 0, 1)}

    lucky = batches(50)[1][10, 0]
    params, state = faulty_run(classic(), keywords)
    np.testing.assert_array_equal(params, 1)
    assert ag.diagnostics(state)["mismatched"] == 50


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.01, 1.0, optax.linear_schedule(0.0, 1.0, 100)])
def test_adasgd_stops_at_a_sign_flip_after_it(rate):
    _, state, path = train(optax.chain(ag.adasgd(), optax.scale_by_learning_rate(rate)))
    assert np.abs(path).max() < 0.02
    with pytest.raises(ag.UntrustedRunError, match="flip the sign"):
        ag.check(state)


@pytest.mark.parametrize("start", [5.0, 1.001])
def test_a_projection_of_the_start_is_no_sign_flip(start):
    def parabola(w, _):
        return jnp.sum((w - 7) ** 2)

    _, state, _ = train(
        ag.adasgd(), jnp.zeros(100), jnp.full(1, start), parabola, lambda w: w.clip(0, 1)
    )
    ag.check(state)


def test_check_names_the_runs_at_fault():
    def run(sign):
        return faulty_run(optax.chain(optax.scale(sign), ag.adasgd()), lambda batch: {})[1]

    with pytest.raises(ag.UntrustedRunError, match=r"runs \[1\]"):
        ag.check(jax.vmap(run)(jnp.array([1.0, -1.0, 1.0])))


@pytest.mark.slow
@both
@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_million_float32_steps_keep_their_accuracy(make, noise):
    problem = ag.problems.quadratic(dim=8, L=4.0, sigma_b=noise)
    record = np.geomspace(1e3, 1e6, 10).astype(int)
    result = ag.sweep(problem, make(), seeds=2, steps=10**6, record=record)
    distance = result.metrics["squared_distance"].mean("seed")
    assert distance[-1] <= 3 * distance.min() + 1e-12
    assert distance[-1] < (1e-10 if noise == 0 else 1e-7 if make is adasgd else 1e-4)


@pytest.mark.slow
@both
def test_counters_near_their_end_do_no_harm(make):
    def aged(leaf):
        return jnp.asarray(2**31 - 5, leaf.dtype) if leaf.dtype == "int32" and leaf > 90 else leaf

    params, state, _ = train(make(), batches(100))
    _, state, path = train(make(), batches(seed=1), params, state=jax.tree.map(aged, state))
    assert error(path[-1]) < 0.05
    assert all(leaf >= 0 for leaf in jax.tree.leaves(state) if leaf.dtype == "int32")


@both
def test_a_run_that_never_had_a_gradient_is_reported(make):
    _, state, _ = train(make(), jnp.zeros(30), loss=lambda w, _: (w[0] * w[1] - 1) ** 2)
    with pytest.raises(ag.UntrustedRunError, match="no step was ever taken"):
        ag.check(state)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tx", "steps", "loss", "codes"),
    [
        (adasgd(), 1100, lambda w, n: -w.sum(), ("not_finite", "runaway", "skipped")),
        (adasgd(), 400, lambda w, n: w @ w + 100.0 * (n > 200), ("worse",)),
        (adasgd(), 400, lambda w, n: w @ w * jnp.where(n % 4, jnp.nan, 1), ("skipped",)),
        (adasgd(max_step=1e-9), 400, lambda w, n: w @ w, ("collapsed",)),
        (adasgd(), 400, lambda w, n: jnp.sum((w - 1) ** 2), ()),
        (adasgd(), 400, lambda w, n: jnp.sum((w - 1 - jnp.sin(n**2 + jnp.arange(4))) ** 2), ()),
    ],
    ids=["runaway", "worse", "skipped", "collapsed", "at the optimum", "at a noisy optimum"],
)
def test_check_names_a_bad_run_and_no_other(tx, steps, loss, codes):
    assert alarms(train(tx, jnp.arange(steps), jnp.ones(4), loss)[1]) == codes
