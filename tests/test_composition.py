"""Both optimizers inside optax's chains and wrappers, and under JAX's transformations."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.training.train_state import TrainState
from regression import TRUTH, adasgd, batches, both, error, joined_loss, train

import adasgd_jax as ag

WRAPPERS = {
    "clip": lambda make: optax.chain(optax.clip_by_global_norm(0.1), make()),
    "decay": lambda make: optax.chain(optax.add_decayed_weights(1e-3), make()),
    "rms": lambda make: optax.chain(optax.scale_by_rms(), make()),
    "adam": lambda make: optax.chain(optax.scale_by_adam(), make()),
    "momentum": lambda make: optax.chain(optax.trace(0.9), make()),
    "apply_if_finite": lambda make: optax.apply_if_finite(make(), 5),
    "inject_hyperparams": lambda make: optax.inject_hyperparams(make.__wrapped__)(),
    "named_chain": lambda make: optax.named_chain(("clip", optax.clip(10.0)), ("own", make())),
    "MultiSteps": lambda make: optax.MultiSteps(make(), 4),
    "smaller": lambda make: optax.chain(make(), optax.scale(0.1)),
    "larger": lambda make: optax.chain(make(), optax.scale(3.0)),
    "schedule": lambda make: optax.chain(
        make(), optax.scale_by_schedule(optax.warmup_cosine_decay_schedule(0.0, 1.0, 200, 4000))
    ),
}


@pytest.mark.slow
@both
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_reaches_the_answer_in_any_wrapper(make, wrap):
    _, state, path = train(wrap(make), batches(4000))
    assert error(path[-1]) < 0.03
    assert ag.diagnostics(state)["step_size"] > 0
    ag.check(state)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["momentum", "adam"])
def test_momentum_before_adasgd_does_not_swing(name):
    path = train(WRAPPERS[name](ag.adasgd))[2]
    assert max(map(error, path)) < 3.01
    assert error(path[1000]) < 0.02


def test_weight_decay_in_the_chain_leaves_the_minimum_of_the_loss():
    tx = optax.chain(optax.add_decayed_weights(0.5), ag.adasgd())
    _, state, path = train(tx, batches(4000, noise=0), jnp.asarray(TRUTH))
    assert error(path[-1], TRUTH / 1.5) < 0.03
    ag.check(state)


@both
def test_frozen_parameters_stay_exactly(make):
    tx = optax.chain(optax.freeze([True, False]), make())
    start = [jnp.asarray(TRUTH[:2]) + 1e-3, jnp.zeros(2)]
    params, _, path = train(tx, start=start, loss=joined_loss)
    np.testing.assert_array_equal([params[0], path[0][-1]], [start[0]] * 2)
    assert error(path[1][-1], TRUTH[2:]) < 0.03


@both
def test_the_caller_may_clip_the_parameters(make):
    _, state, path = train(make(), batches(4000), edit=lambda w: jnp.clip(w, -1.5, 1.5))
    assert np.abs(path).max() <= 1.5
    assert error(path[-1], np.clip(TRUTH, -1.5, 1.5)) < (0.05 if make is adasgd else 0.3)
    ag.check(state)


def test_classic_survives_a_schedule_that_rises_late():
    schedule = optax.piecewise_constant_schedule(1.0, {25: 4.0})
    _, state, path = train(optax.chain(ag.adasgd_classic(), optax.scale_by_schedule(schedule)))
    assert error(path[-1]) < 0.03
    assert not state[0].overshoot.is_open
    ag.check(state)


def test_classic_tells_a_flipped_sign_from_clipping():
    @jax.jit
    def run(factor, bound, data):
        tx = optax.chain(ag.adasgd_classic(), optax.scale(factor))
        return train(tx, data, edit=lambda w: jnp.clip(w, -bound, bound))[1]

    for factor in (-0.01, -1.0):
        with pytest.raises(ag.UntrustedRunError, match="flips their sign") as caught:
            ag.check(run(factor, np.inf, batches(300)))
        assert "stalled" not in str(caught.value)
    for seed in range(20):
        ag.check(run(1.0, 0.3 + seed / 10, batches(300, seed=seed)))


@both
def test_multi_steps_can_skip_a_bad_batch(make):
    rows, targets = batches()
    targets[10] = np.nan
    tx = optax.MultiSteps(make(), 4, should_skip_update_fn=optax.skip_not_finite)
    _, state, path = train(tx, (rows, targets))
    assert error(path[-1]) < 0.03
    ag.check(state)


def test_callers_that_drop_the_keywords_are_named():
    tx, params = ag.adasgd_classic(), {"w": jnp.zeros(4)}
    with pytest.raises(TypeError, match=r"optax.chain\(MultiSteps"):
        train(optax.chain(optax.MultiSteps(tx, 2)), batches(2))
    state = TrainState.create(apply_fn=None, params=params, tx=tx)
    with pytest.raises(TypeError, match="apply_gradients"):
        state.apply_gradients(grads=params)


@pytest.mark.slow
@both
def test_the_caller_may_load_other_weights(make):
    _, state, _ = train(make(), batches(300))
    _, _, path = train(make(), batches(seed=1), start=jnp.full(4, -7.0), state=state)
    assert error(path[-1]) < 0.03


@pytest.mark.slow
@both
@pytest.mark.parametrize("dtypes", [("bfloat16",) * 2, ("float16", "float32")], ids=str)
def test_half_precision(make, dtypes):
    start = [jnp.zeros(2, dtype) for dtype in dtypes]
    params, state, path = train(make(), start=start, loss=joined_loss)
    assert [str(leaf.dtype) for leaf in params] == list(dtypes)
    assert error(jnp.concatenate(path, axis=1)[-1]) < 0.04
    ag.check(state)


@both
def test_complex_parameters(make):
    rows, _ = batches()
    rows, truth = rows + 1j * rows[::-1], (TRUTH + 1j * TRUTH[::-1]).astype("complex64")
    _, state, path = train(make(), (rows, rows @ truth), start=jnp.zeros(4, "complex64"))
    assert error(path[-1], truth) < 1e-3
    ag.check(state)


@both
def test_micro_batches_equal_one_large_batch(make, x64):
    data = jax.tree.map(lambda x: x.astype(float), batches(60))
    whole, parts = (train(make(), data, micro_batches=count)[2] for count in (1, 4))
    np.testing.assert_allclose(parts, whole, rtol=1e-9)


def test_micro_batches_join_aux_split_keys_and_share_arguments():
    def loss_and_aux(w, shift, rows, key):
        return jnp.mean((rows - w - shift[0]) ** 2), (rows.mean(), 2 * rows, jax.random.bits(key))

    tx, rows, arguments = optax.sgd(0.5), jnp.arange(6.0), {"micro_batches": 3, "has_aux": True}
    arguments["reduce_aux"] = ("mean", None, None)
    inputs = (0.0, tx.init(0.0), jnp.ones(5), rows, jax.random.key(0))
    w, _, (_, aux) = ag.make_step(loss_and_aux, tx, shared_args=[0], **arguments)(*inputs)
    chex.assert_trees_all_close((w, aux[0], aux[1]), (1.5, 2.5, 2 * rows))
    assert len(set(aux[2].tolist())) == 3
    with pytest.raises(ValueError, match="shared_args"):
        ag.make_step(loss_and_aux, tx, **arguments)(*inputs)


def test_micro_batches_reduce_aux_as_the_caller_says():
    def loss_and_aux(w, x):
        return w * x.mean(), {"sum": x.sum(), "mean": x.mean(), "max": x.max(), "min": x.min()}

    tx, rows = optax.sgd(0.1), jnp.arange(8.0)

    def reduced(how):
        step = ag.make_step(loss_and_aux, tx, True, micro_batches=4, reduce_aux=how)
        return step(0.0, tx.init(0.0), rows)[2][1]

    whole = loss_and_aux(0.0, rows)[1]
    assert reduced({name: name for name in whole}) == whole
    assert reduced("stack")["sum"].tolist() == [4, 6, 8, 10]
    with pytest.raises(ValueError, match="a mean or a sum"):
        reduced(None)
    with pytest.raises(ValueError, match="unknown reduce_aux 'median'"):
        reduced("median")


def test_micro_batches_join_aux_along_its_batch_axis_or_refuse():
    tx, rows = optax.sgd(0.1), jnp.arange(12.0).reshape(4, 3)

    def joined(aux):
        step = ag.make_step(lambda w, x: (w * x.mean(), aux(x)), tx, True, micro_batches=2)
        return step(0.0, tx.init(0.0), rows)[2][1]

    np.testing.assert_array_equal(joined(jnp.transpose), rows.T)
    for aux in (lambda x: x @ x.T, jnp.ravel):
        with pytest.raises(ValueError, match="cannot join an aux"):
            joined(aux)


def test_eval_params_of_stacked_runs():
    def run(weight):
        tx = optax.chain(optax.sgd(0.1), ag.average_iterates(ag.averaging.ema(weight)))
        return train(tx, batches(5))

    # As many runs as parameters, so that a run's scalars would broadcast along the wrong axis.
    params, state, path = jax.vmap(run)(jnp.linspace(0.1, 0.9, 4))
    np.testing.assert_allclose(ag.eval_params(state, params), path[:, -1], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "name", "values"),
    [(ag.adasgd, "weight_decay", [0.01, 1.0]), (ag.adasgd_classic, "p", [0.6, 0.9])],
)
def test_vmap_over_models_data_and_hyperparameters(make, name, values, x64):
    def run(value, start, data):
        return train(make(**{name: value}), data, start)[2]

    starts = jnp.array([[0.0] * 4, [5.0] * 4])
    data = [jax.tree.map(lambda x: x.astype(float), batches(150, seed=seed)) for seed in (1, 2)]
    together = jax.vmap(run)(jnp.array(values), starts, jax.tree.map(lambda *x: np.stack(x), *data))
    np.testing.assert_allclose(together[1], run(values[1], starts[1], data[1]), rtol=1e-9)


@pytest.mark.slow
@both
def test_grad_through_training_matches_a_difference_quotient(make, x64):
    rows, targets = jax.tree.map(lambda x: x.astype(float), batches(30))

    @jax.jit
    def outcome(stretch):
        return train(make(), (stretch * rows, targets), jnp.full(4, 0.1))[2][-1].sum()

    quotient = (outcome(1.3 + 1e-6) - outcome(1.3 - 1e-6)) / 2e-6
    np.testing.assert_allclose(jax.grad(outcome)(1.3), quotient, rtol=1e-4)
