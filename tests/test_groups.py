"""`adasgd` on groups of parameters, and in the wrappers that pass gradients alone."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from regression import TRUTH, adasgd, batches, error, joined_loss, train

import adasgd_jax as ag

START = {"body": jnp.zeros(3), "head": jnp.zeros(1)}
LABELS = {"body": "body", "head": "head"}
ADAM = optax.adam(optax.linear_schedule(0.05, 0, 2000))
WRAPPED = {
    "beside Adam": optax.partition({"body": adasgd(), "head": ADAM}, LABELS),
    "twice": optax.partition({"body": adasgd(), "head": adasgd(max_step=0.1)}, LABELS),
    "masked": optax.chain(
        optax.masked(adasgd(), {"body": True, "head": False}),
        optax.masked(ADAM, {"body": False, "head": True}),
    ),
    "flatten": optax.flatten(adasgd()),
    "MultiSteps inside": optax.chain(optax.clip(100.0), optax.MultiSteps(adasgd(), 2)),
    "MultiSteps in a group": optax.partition(
        {"body": optax.MultiSteps(adasgd(), 2), "head": adasgd()}, LABELS
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("tx", WRAPPED.values(), ids=WRAPPED)
def test_reaches_the_answer_and_hands_in_the_average(tx):
    params, state, _ = train(tx, batches(noise=0.5), START, joined_loss)
    average = ag.eval_params(state, params)
    assert error(jnp.concatenate([average["body"], average["head"]])) < 0.02
    assert np.all(average["body"] != params["body"])
    assert ag.diagnostics(state)["step_size"] > 0
    ag.check(state)


def test_each_group_reports_under_its_label():
    tx = optax.partition(
        {"body": adasgd(), "head": optax.chain(optax.scale(np.nan), adasgd())}, LABELS
    )
    _, state, _ = train(tx, batches(50), START, joined_loss)
    counts = ag.diagnostics(state)
    assert (counts["body/skipped"], counts["head/skipped"]) == (0, 50)
    with pytest.raises(ag.UntrustedRunError, match=r"\(group head\)") as caught:
        ag.check(state)
    assert "group body" not in str(caught.value)


def test_selective_transform_leaves_the_rest_alone():
    tx = optax.selective_transform(adasgd(), freeze_mask={"body": False, "head": True})
    _, _, path = train(tx, start=START | {"head": jnp.asarray(TRUTH[3:])}, loss=joined_loss)
    assert error(path["body"][-1], TRUTH[:3]) < 0.01
    np.testing.assert_array_equal(path["head"], TRUTH[3])


def test_a_scalar_outside_the_group():
    tx = optax.partition({"body": adasgd(), "head": optax.set_to_zero()}, LABELS)
    step = ag.make_step(lambda p: jnp.sum((p["body"] + p["head"]) ** 2), tx)
    params = {"body": jnp.ones(3), "head": jnp.ones(())}
    moved = jax.jit(step)(params, tx.init(params))[0]
    assert moved["head"] == 1
    assert np.all(moved["body"] < 1)


def test_lookahead():
    tx = optax.lookahead(adasgd(), sync_period=5, slow_step_size=0.5)

    def body(carry, batch):
        params, state = carry
        updates, state = tx.update(jax.grad(joined_loss)(params.fast, batch), state, params)
        return (optax.apply_updates(params, updates), state), None

    start = optax.LookaheadParams.init_synced(jnp.zeros(4))
    (params, state), _ = jax.lax.scan(body, (start, tx.init(start)), batches())
    assert error(ag.eval_params(state, params).slow) < 0.01
    ag.check(state)


def test_inject_hyperparams_with_complex_parameters():
    rows, truth = batches()[0].astype("complex64"), (TRUTH * (1 + 1j)).astype("complex64")
    tx = optax.inject_hyperparams(ag.adasgd)(l2=1.0, max_step=0.5)
    path = train(tx, (rows, rows @ truth), jnp.zeros(4, "complex64"))[2]
    assert error(path[-1], truth / 2) < 0.05
