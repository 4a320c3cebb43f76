"""The whitening of `adasgd`, and models whose blocks are whole arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy
from regression import adasgd, train

import adasgd_jax as ag
from adasgd_jax.optimizers.default import whitening
from experiments.networks.tasks import TASKS


def test_inverse_root_and_its_derivative_match_scipy(x64):
    root, change = np.random.default_rng(0).standard_normal((2, 5, 5))
    change = change + change.T

    def reference(matrix):
        return scipy.linalg.fractional_matrix_power(matrix, -0.5)

    for matrix in (root @ root.T + np.eye(5), np.eye(5)):
        found, slope = jax.jvp(whitening.inverse_root, (matrix,), (change,))
        quotient = (reference(matrix + 1e-6 * change) - reference(matrix - 1e-6 * change)) / 2e-6
        np.testing.assert_allclose([found, slope], [reference(matrix), quotient], atol=1e-7)


def correlated(inputs, outputs, steps=1500, batch=32, factor=10):
    """Batches whose columns share one large, uncentred factor; the truth; the second moment."""
    generator = np.random.default_rng(0)
    mixing = np.vstack([np.eye(inputs), factor + factor * generator.standard_normal(inputs)])
    rows = generator.standard_normal((steps, batch, inputs + 1)) @ mixing
    truth = generator.standard_normal((inputs, outputs))
    targets = rows @ truth + generator.standard_normal((steps, batch, outputs))
    return (rows.astype("float32"), targets.astype("float32")), truth, mixing.T @ mixing


def squared_error(w, batch):
    return jnp.mean((batch[0] @ w - batch[1]) ** 2)


def times_the_limit(preconditioner, shape):
    data, truth, moment = correlated(*shape)
    tx = adasgd(preconditioner=preconditioner)
    miss = train(tx, data, jnp.zeros(shape), squared_error)[2][-1] - truth
    return np.sum(miss * (moment @ miss)) * data[0][..., 0].size / truth.size


def test_correlated_columns_cost_little_over_the_statistical_limit():
    assert times_the_limit("auto", (20, 4)) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("preconditioner", ["auto", "matrix"])
def test_a_larger_model_is_whitened_too(preconditioner):
    assert times_the_limit(preconditioner, (40, 60)) < times_the_limit("diagonal", (40, 60)) / 10


@pytest.mark.slow
def test_a_raw_table_with_nearly_collinear_columns_nears_the_statistical_limit(x64):
    task = TASKS["raw-diabetes"]
    problem = task.build().inner
    result = ag.sweep(problem, adasgd(), seeds=16, steps=task.steps, record=[])
    assert result.metrics["suboptimality"][:, -1].mean() < 2.5 * task.limit(problem) / task.steps


@pytest.mark.slow
def test_clipping_a_whitened_network_does_not_move_its_solution():
    data, truth, moment = correlated(40, 60, steps=3000, factor=0.3)
    root = scipy.linalg.sqrtm(moment)
    best = np.column_stack([scipy.optimize.lsq_linear(root, root @ w, (-1, 1)).x for w in truth.T])
    start = jnp.zeros(truth.shape)
    found = train(adasgd(), data, start, squared_error, edit=lambda w: jnp.clip(w, -1, 1))[2][-1]
    assert np.sum((root @ (found - truth)) ** 2) < 1.02 * np.sum((root @ (best - truth)) ** 2)


@pytest.mark.parametrize("shapes", [[(300, 200)], [(100, 1000)], [(8, 8)] * 70, [(3000,)]])
def test_the_default_keeps_four_buffers_where_whitening_would_not_pay(shapes):
    params = list(map(jnp.zeros, shapes))
    state = adasgd().init(params)
    assert optax.tree.size(state) < 4 * optax.tree.size(params) + 100


@pytest.mark.slow
def test_matrix_takes_any_array_under_vmap():
    kinds = [
        ((3, 3, 4, 5), "float32"),
        ((600, 2), "bfloat16"),
        ((4, 3), "complex64"),
        ((), "float32"),
    ]
    start = [jnp.zeros(*kind) for kind in kinds]

    def loss(params, target):
        return sum(jnp.mean(jnp.abs(leaf - target) ** 2) for leaf in params)

    def run(target):
        return train(adasgd(preconditioner="matrix"), jnp.full(400, target), start, loss)[:2]

    params, state = jax.vmap(run)(jnp.array([1.0, -3.0]))
    for leaf in ag.eval_params(state, params):
        np.testing.assert_allclose(
            leaf.reshape(2, -1).T.astype("complex64") / np.array([1, -3]), 1, atol=0.02
        )
    assert max(leaf.size for leaf in jax.tree.leaves(state)) == 2 * 600 * 2


@pytest.mark.slow
def test_many_layers_train_as_if_they_were_stacked(x64):
    generator = np.random.default_rng(0)
    start, targets = generator.standard_normal((70, 31)), generator.standard_normal((100, 70, 31))

    def loss(layers, target):
        return jnp.sum((jnp.stack(layers) - 2 - target) ** 2)

    tx = adasgd(preconditioner="diagonal")
    apart, stacked = (train(tx, targets, x, loss)[0] for x in (list(start), start))
    np.testing.assert_allclose(apart, stacked, rtol=1e-8)
