"""Small networks and embeddings. The error is the held-out loss, noise included."""

from typing import Any

import jax
import jax.numpy as jnp

from experiments import models
from experiments.robustness.conditions import Batch, Conditions
from experiments.robustness.family import Problem
from experiments.robustness.fits import features


def _regression(c: Conditions, start: Any, predict: Any, truth: Any, inputs: int) -> Problem:
    def loss(params: Any, batch: Batch) -> jax.Array:
        rows = features(batch, inputs)
        return batch.mean((predict(params, rows) - truth(rows) - batch.noise) ** 2)

    def error(params: Any) -> jax.Array:
        rows = c.normal(9, 500, inputs)
        return jnp.mean((predict(params, rows) - truth(rows)) ** 2) + c.noise**2

    return Problem(jax.tree.map(lambda x: c.start**0.5 * x, start), loss, error)


def mlp(c: Conditions) -> Problem:
    """A ReLU network learns a smaller tanh network, from inputs of unequal scales."""
    teacher, scales = models.init_mlp(c.key(0), (8, 6, 1)), c.scales(8) ** 0.5
    return _regression(
        c,
        models.init_mlp(c.key(1), (8, 16, 12, 1)),
        lambda params, rows: models.mlp(params, rows * scales)[:, 0],
        lambda rows: 2 * models.mlp(teacher, 2 * rows, jnp.tanh)[:, 0],
        inputs=8,
    )


def recurrent(c: Conditions) -> Problem:
    """A tanh RNN reads five numbers, and gives a nonlinear function of them."""

    def predict(params: Any, rows: jax.Array) -> jax.Array:
        hidden = jnp.zeros((len(rows), 16))
        for column in rows.T:
            hidden = jnp.tanh(models.dense(params[0], jnp.column_stack([hidden, column])))
        return models.dense(params[1], hidden)[:, 0]

    start = [models.init_dense(c.key(0), 17, 16), models.init_dense(c.key(1), 16, 1)]
    weights = c.normal(2, 5) / 2
    return _regression(c, start, predict, lambda x: jnp.tanh(x @ weights) + abs(x[:, 3]), inputs=5)


def embeddings(c: Conditions) -> Problem:
    """A 60 × 30 matrix of rank 3, whose rows are seen with Zipf's frequencies."""
    matrix = c.normal(0, 60, 3) @ c.normal(1, 3, 30) / 3**0.5
    shares = jnp.diff(jnp.log(jnp.arange(1.0, 62))) / jnp.log(61.0)

    def loss(p: Any, batch: Batch) -> jax.Array:
        rows = (61**batch.place).astype(int) - 1
        columns = jax.random.randint(batch.key, rows.shape, 0, 30)
        found = jnp.sum(p[0][rows] * p[1][columns], axis=1)
        return batch.mean((found - matrix[rows, columns] - batch.noise) ** 2)

    def error(p: Any) -> jax.Array:
        return shares @ jnp.mean((p[0] @ p[1].T - matrix) ** 2, axis=1) + c.noise**2

    return Problem([0.1 * c.start * c.normal(k, n, 4) for k, n in [(2, 60), (3, 30)]], loss, error)
