"""Run by `test_sharding.py` on four simulated devices."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import adasgd_jax as ag

jax.config.update("jax_enable_x64", True)
generator = np.random.default_rng(0)
# More than 128 rows, since `adasgd` gathers a model with a shorter axis to whiten it.
ROWS = generator.standard_normal((120, 16, 132))
TARGETS = ROWS @ generator.standard_normal((132, 56)) + 0.1 * generator.standard_normal(
    (120, 16, 56)
)


def loss(weights, rows, targets):
    return jnp.mean((rows @ weights - targets) ** 2)


def train(tx, step, place=lambda x, role: x):
    weights = place(jnp.zeros((132, 56)), "weights")
    state = tx.init(weights)
    for rows, targets in zip(ROWS, TARGETS, strict=True):
        inputs = (weights, state, place(rows, "rows"), place(targets, "targets"))
        weights, state, _ = jax.block_until_ready(step(*inputs))
    text = step.lower(*inputs).compile().as_text()
    assert not re.search("all-gather|all-to-all", text)
    for buffer in (leaf for leaf in jax.tree.leaves(state) if leaf.shape == weights.shape):
        assert buffer.sharding.is_equivalent_to(weights.sharding, 2)
    return np.asarray(ag.eval_params(state, weights))


CLASSIC = ag.adasgd_classic()
for tx in (ag.adasgd(), CLASSIC):
    wanted = train(tx, jax.jit(ag.make_step(loss, tx)))
    by_rows = {"weights": P(), "rows": P("devices"), "targets": P("devices")}
    by_columns = {"weights": P(None, "devices"), "rows": P(), "targets": P(None, "devices")}
    for kind, specs in [
        (AxisType.Auto, by_rows),
        (AxisType.Auto, by_columns),
        (AxisType.Explicit, by_columns),
    ]:
        mesh = jax.make_mesh((4,), ("devices",), (kind,))

        def place(array, role, mesh=mesh, specs=specs):
            return jax.device_put(array, NamedSharding(mesh, specs[role]))

        with jax.set_mesh(mesh):
            found = train(tx, jax.jit(ag.make_step(loss, tx)), place)
        np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)

    mesh = jax.make_mesh((4,), ("devices",), (AxisType.Auto,))
    mapped = jax.shard_map(
        mesh=mesh, in_specs=(P(), P(), P("devices"), P("devices")), out_specs=P()
    )
    averaged = ag.make_step(lambda *inputs: jax.lax.pmean(loss(*inputs), "devices"), tx)
    np.testing.assert_allclose(train(tx, jax.jit(mapped(averaged))), wanted, rtol=1e-10, atol=1e-12)

    # Parameters that are sharded too need the map inside the loss.
    specs = tuple(by_columns.values())
    inner = jax.shard_map(
        lambda *inputs: jax.lax.pmean(loss(*inputs), "devices"),
        mesh=mesh,
        in_specs=specs,
        out_specs=P(),
    )

    def place(array, role, mesh=mesh, specs=by_columns):
        return jax.device_put(array, NamedSharding(mesh, specs[role]))

    found = train(tx, jax.jit(ag.make_step(inner, tx)), place)
    np.testing.assert_allclose(found, wanted, rtol=1e-10, atol=1e-12)


def forgetful(weights, state, rows, targets):
    value, grad = jax.value_and_grad(loss)(weights, rows, targets)
    value = jax.lax.pmean(value, "devices")
    return CLASSIC.update(
        grad, state, weights, value=value, grad=grad, value_fn=lambda w: loss(w, rows, targets)
    )


with pytest.raises(ValueError, match="pmean"):
    train(CLASSIC, jax.jit(mapped(forgetful)))

for tx, shape in [(ag.adasgd(), (4, 56)), (ag.adasgd(preconditioner="matrix"), (132, 56))]:
    step = jax.jit(ag.make_step(loss, tx))

    def fit(weights, tx=tx, step=step):
        state = tx.init(weights)
        for rows, targets in zip(ROWS[..., : len(weights)], TARGETS, strict=True):
            weights, state, _ = jax.block_until_ready(step(weights, state, rows, targets))
        return np.asarray(ag.eval_params(state, weights))

    wanted = fit(jnp.zeros(shape))
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(jax.make_mesh((4,), ("devices",), (kind,))):
            found = fit(jax.device_put(np.zeros(shape), P(None, "devices")))
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-10)

for kind in (AxisType.Auto, AxisType.Explicit):
    tx = optax.sgd(0.1)
    step = jax.jit(ag.make_step(lambda w, x, y: (loss(w, x, y), x.T), tx, True, micro_batches=2))
    inputs = (np.zeros((132, 56)), tx.init(np.zeros((132, 56))), ROWS[0], TARGETS[0])
    wanted = step(*inputs)[0]
    with jax.set_mesh(jax.make_mesh((4,), ("devices",), (kind,))):
        inputs = jax.device_put(inputs, (P(), P(), P("devices"), P("devices")))
        assert not re.search("all-gather|all-to-all", step.lower(*inputs).compile().as_text())
        found, _, (_, aux) = step(*inputs)
    np.testing.assert_allclose(found, wanted, rtol=1e-10)
    np.testing.assert_array_equal(aux, ROWS[0].T)
print("all layouts agree")
