"""A well-conditioned noisy regression, and a loop that trains on it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import adasgd_jax as ag

TRUTH = np.array([1.0, -2.0, 0.5, 3.0], np.float32)
# Cached, so that tests share one optimizer and with it one compiled loop.
adasgd, classic = functools.cache(ag.adasgd), functools.cache(ag.adasgd_classic)
OPTIMIZERS = {"adasgd": adasgd, "classic": classic}
both = pytest.mark.parametrize("make", OPTIMIZERS.values(), ids=OPTIMIZERS)


def batches(steps=2000, size=16, noise=0.1, seed=0, truth=TRUTH):
    generator = np.random.default_rng(seed)
    rows = generator.standard_normal((steps, size, len(truth)), np.float32)
    return rows, rows @ truth + noise * generator.standard_normal((steps, size), np.float32)


def loss(weights, batch):
    rows, targets = batch[:2]
    return jnp.mean(jnp.abs(rows @ weights.astype(rows.dtype) - targets) ** 2) / 2


@functools.partial(jax.jit, static_argnames=("tx", "loss", "edit", "micro_batches"))
def _train(tx, loss, edit, micro_batches, data, start, state):
    step = ag.make_step(loss, tx, micro_batches=micro_batches)

    def body(carry, batch):
        params, state, _ = step(*carry, batch)
        return (edit(params), state), ag.eval_params(state, edit(params))

    (params, state), path = jax.lax.scan(body, (start, state), data)
    return params, state, path


def train(tx, data=None, start=None, loss=loss, edit=lambda x: x, state=None, micro_batches=1):
    """The last parameters, the state, and `eval_params` after each step."""
    start = jnp.zeros(4) if start is None else start
    state = tx.init(start) if state is None else state
    return _train(tx, loss, edit, micro_batches, batches() if data is None else data, start, state)


def joined_loss(parts, batch):
    return loss(jnp.concatenate(jax.tree.leaves(parts)), batch)


def error(weights, truth=TRUTH):
    return float(np.abs(np.asarray(weights).astype(complex) - truth).max())
