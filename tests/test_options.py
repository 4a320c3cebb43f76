"""The options of `adasgd`: penalties, a cap on the step, and constraints."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize
from regression import TRUTH, adasgd, batches, error, joined_loss, train

import adasgd_jax as ag


@pytest.mark.parametrize("mask", [[True, False], lambda params: [True, False]])
def test_l2_is_ridge_regression(mask):
    tx, start = ag.adasgd(l2=0.5, mask=mask), [jnp.zeros(2), jnp.zeros(2)]
    path = train(tx, batches(8000), start, joined_loss)[2]
    assert error(jnp.concatenate(path, axis=1)[-1], TRUTH / [1.5, 1.5, 1, 1]) < 0.01


def soft_threshold(params, step_size):
    return jnp.sign(params) * jax.nn.relu(jnp.abs(params) - 0.8 * step_size)


SCALES = np.array([1.0, 3.0, 1.0, 0.5], "float32")


def solved(**constraints):
    def objective(w):
        return np.sum((SCALES * (w - TRUTH)) ** 2) / 2

    return scipy.optimize.minimize(
        objective, np.zeros(4), method="SLSQP", tol=1e-12, **constraints
    ).x


@pytest.mark.slow
@pytest.mark.parametrize(
    ("projection", "wanted"),
    [
        (optax.projections.projection_non_negative, np.maximum(TRUTH, 0)),
        (functools.partial(optax.projections.projection_box, lower=-1, upper=2), TRUTH.clip(-1, 2)),
        (
            optax.projections.projection_l2_ball,
            solved(constraints={"type": "ineq", "fun": lambda w: 1 - w @ w}),
        ),
        (
            optax.projections.projection_simplex,
            solved(constraints={"type": "eq", "fun": lambda w: 1 - w.sum()}, bounds=[(0, 1)] * 4),
        ),
        (soft_threshold, soft_threshold(TRUTH, 1 / SCALES**2)),
    ],
    ids=["non-negative", "box", "ball", "simplex", "proximal"],
)
def test_projection_finds_the_constrained_minimizer(projection, wanted):
    rows = batches(10_000)[0] * SCALES
    _, state, path = train(
        ag.adasgd(projection=projection), (rows, rows @ TRUTH), jnp.full(4, -3.0)
    )
    assert error(path[-1], wanted) < 0.03
    if projection is not soft_threshold:
        np.testing.assert_allclose(jax.vmap(projection)(path), path, atol=1e-4)
    ag.check(state)


@pytest.mark.parametrize(
    ("projection", "wanted"), [(optax.projections.projection_l2_ball, 0.5), (soft_threshold, 2.2)]
)
def test_projection_acts_on_a_start_without_a_gradient(projection, wanted):
    tx, start = ag.adasgd(projection=projection), jnp.full(4, 3.0)
    path = train(tx, jnp.zeros(1000), start, lambda w, _: jnp.sum((w - 3) ** 2) / 2)[2]
    assert error(path[-1], wanted) < 1e-3


def test_a_box_keeps_the_metric():
    scales = np.array([1e-3, 1, 1e3, 1], "float32")
    rows, targets = batches(4000)
    tx = ag.adasgd(projection=optax.projections.projection_non_negative)
    assert error(train(tx, (rows * scales, targets))[2][-1] * scales, TRUTH.clip(0)) < 0.05


@pytest.mark.parametrize("penalty", ["weight_decay", "l2"])
def test_penalties_spare_frozen_parameters_on_empty_batches_too(penalty):
    tx = optax.chain(optax.freeze([True, False]), ag.adasgd(**{penalty: 0.1}))
    rows, targets = batches(600)
    rows[::2] = 0
    params, _, path = train(tx, (rows, targets), [jnp.ones(2)] * 2, joined_loss)
    np.testing.assert_array_equal([params[0], path[0][-1]], 1)
    assert params[1][1] > 2


def test_weight_decay_is_that_of_adamw():
    """At a capped step, rows that never have a gradient shrink by step × decay, as in AdamW."""

    def loss(table, _):
        return table[0].sum()

    start = jnp.ones((2, 200))
    ours, theirs = (
        train(tx, jnp.zeros(300), start, loss)[0]
        for tx in (ag.adasgd(weight_decay=0.5, max_step=1e-3), optax.adamw(1e-3, weight_decay=0.5))
    )
    np.testing.assert_allclose(1 - ours[1], 1 - theirs[1], rtol=0.05)


def test_the_usual_weight_decay_keeps_pretrained_embeddings():
    generator = np.random.default_rng(0)
    table = 0.05 * generator.standard_normal((2000, 32), "float32")
    labels = jnp.argmax(table @ generator.standard_normal((32, 4)), axis=1)

    def loss(p, rows):
        logits = 20 * p[0][rows] @ p[1]
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()

    start = [table, 0.02 * generator.standard_normal((32, 4), "float32")]
    params, _, _ = train(
        ag.adasgd(weight_decay=0.01), generator.integers(500, size=(200, 8)), start, loss
    )
    assert np.linalg.norm(params[0][500:]) > 0.98 * np.linalg.norm(table[500:])


def slope(w, _):
    return w.sum()


@pytest.mark.parametrize(
    "cap", [1e-4, optax.linear_schedule(0.0, 1e-4, 200)], ids=["number", "ramp"]
)
def test_max_step_is_adams_rate_on_a_steady_slope(cap):
    ours, theirs = (
        train(tx, jnp.zeros(300), jnp.ones(4), slope)[0]
        for tx in (ag.adasgd(max_step=cap), optax.adam(cap))
    )
    np.testing.assert_allclose(1 - ours, 1 - theirs, rtol=0.05)


def test_a_warm_up_after_the_optimizer_does_not_backfire():
    def travelled(tx):
        rows, targets = batches(200, noise=1.0)
        _, state, path = train(tx, (rows, targets), jnp.asarray(TRUTH))
        return np.abs(path - TRUTH).max(), ag.diagnostics(state)["step_size"]

    warm_up = optax.scale_by_schedule(optax.linear_schedule(0.0, 1.0, 200))
    plain, warmed = travelled(adasgd()), travelled(optax.chain(adasgd(), warm_up))
    assert warmed[0] < plain[0]
    assert warmed[1] < 2 * plain[1]
