"""Checkpoints of the optimizers: those of earlier releases open, and a run goes on exactly.

A file in `stored/` is never rewritten. A change of a state's layout needs a migration.
"""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import serialization
from flax.traverse_util import unflatten_dict
from helpers import STORED
from regression import OPTIMIZERS, adasgd, batches, error, joined_loss, train

import adasgd_jax as ag

STORED_OPTIMIZERS = OPTIMIZERS | {
    "observed-sgd": lambda: optax.chain(optax.sgd(0.05), ag.monitor(), ag.average_iterates())
}
each = pytest.mark.parametrize("name", STORED_OPTIMIZERS)


def by_path(tree):
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def restored(path, tx):
    template = (np.zeros(4, "float32"), tx.init(np.zeros(4, "float32")))
    with np.load(path) as file:
        assert set(file) == set(by_path(template))
        found = jax.tree.structure(template).unflatten([file[key] for key in by_path(template)])
    chex.assert_trees_all_equal_shapes_and_dtypes(found, template)
    return found


@each
def test_a_restored_run_continues_bit_for_bit(name, tmp_path):
    tx, later = STORED_OPTIMIZERS[name](), batches(100, seed=1)
    params, state, _ = train(tx, batches(300))
    np.savez(tmp_path / "state.npz", **by_path((params, state)))
    params_again, state_again = restored(tmp_path / "state.npz", tx)
    chex.assert_trees_all_equal(
        train(tx, later, params_again, state=state_again), train(tx, later, params, state=state)
    )


def plain(path):
    """A stored (params, state) as the nested dicts that Orbax or Flax would give."""
    with np.load(path) as file:
        return unflatten_dict({tuple(re.findall(r"\w+", key)): file[key] for key in file})


@pytest.mark.parametrize("path", sorted(STORED.glob("*.npz")), ids=lambda path: path.stem)
def test_every_released_format_still_trains(path):
    tx, stored = STORED_OPTIMIZERS[path.stem.split("-format")[0]](), plain(path)
    params, state = stored["0"], ag.restore_state(stored["1"], tx.init(stored["0"]))
    _, state, path = train(tx, batches(500, seed=1), params, state=state)
    assert max(map(error, path)) < 0.2
    assert error(path[-1]) < 0.03
    ag.check(state)


def test_format_1_keeps_its_average_and_its_accuracy_inside_a_chain():
    stored = plain(STORED / "adasgd-format-1.npz")
    params, window = stored["0"], stored["1"]["window"]
    tx = optax.chain(optax.clip(100.0), adasgd())
    state = ag.restore_state([None, stored["1"]], tx.init(params))
    before = window["average"] + (params - window["average"]) / (window["length"] + 1)
    np.testing.assert_allclose(ag.eval_params(state, params), before, rtol=1e-6)
    path = train(tx, batches(500, seed=1), params, state=state)[2]
    assert max(map(error, path)) < 1.5 * error(before)


def through_orbax(state, folder):
    with ocp.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(folder / "state", state)
        return checkpointer.restore(folder / "state")


def through_flax(state, folder):
    return serialization.msgpack_restore(serialization.to_bytes(state))


@pytest.mark.filterwarnings("ignore:Sharding info not provided")
@pytest.mark.parametrize("store", [through_orbax, through_flax])
def test_plain_dicts_open_by_restore_state_and_raise_elsewhere(store, tmp_path):
    tx, start = optax.chain(optax.clip(100.0), adasgd()), {"a": jnp.zeros(2), "b": jnp.zeros(2)}
    params, state, _ = train(tx, batches(100), start, joined_loss)
    stored = store(state, tmp_path)
    chex.assert_trees_all_equal(ag.restore_state(stored, tx.init(start)), state)
    for call in (ag.check, ag.diagnostics, lambda stored: ag.eval_params(stored, params)):
        with pytest.raises(TypeError, match="restore_state"):
            call(stored)
    with pytest.raises(ValueError, match="has the shape"):
        ag.restore_state(stored, tx.init(start | {"b": jnp.zeros(3)}))
    with pytest.raises(ValueError, match="the optimizer's state alone"):
        ag.restore_state({"state": stored, "params": params}, tx.init(start))
