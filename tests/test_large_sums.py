"""XLA's threaded sums on a CPU can lose a part at random, so sweeps must not use them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adasgd_jax as ag
from experiments import models


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::adasgd_jax.UntrustedRunWarning")
def test_a_loss_over_many_rows_is_whole_at_every_record():
    generator = np.random.default_rng(0)
    rows = generator.random((2000, 196), "float32")
    start = models.init_mlp(jax.random.key(0), (196, 96, 48, 12, 48, 96, 196))

    def loss(params, row):
        return jnp.sum((models.mlp(params, row, jnp.tanh) - row) ** 2)

    problem = ag.problems.finite_sum(loss, rows, lambda key: start, batch_size=2048)
    result = ag.sweep(problem, optax.sgd(0.0), seeds=1, steps=300, record=range(301))
    residuals = np.asarray(models.mlp(start, rows, jnp.tanh)) - rows
    expected = np.sum(residuals**2, axis=1).mean()
    np.testing.assert_allclose(result.metrics["objective"], expected, rtol=1e-4)
