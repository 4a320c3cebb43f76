"""Games and moving targets: the gradient is not that of one fixed loss."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.lax import stop_gradient

from experiments import models
from experiments.robustness.conditions import Batch, Conditions
from experiments.robustness.family import Problem


def _one_each(tx: Any) -> Any:
    return optax.partition(
        {"generator": tx, "critic": tx}, {"generator": "generator", "critic": "critic"}
    )


def _adversarial(
    c: Conditions, generator: Any, generate: Any, real: Any, error: Callable[[Any], jax.Array]
) -> Problem:
    """The non-saturating GAN, with an optimizer for each player."""

    def score(critic: Any, points: jax.Array) -> jax.Array:
        return models.mlp(critic, points, lambda x: jax.nn.leaky_relu(x, 0.2))[:, 0]

    def loss(p: Any, batch: Batch) -> jax.Array:
        noise = batch.normal(2, 2)
        fake = generate(p["generator"], noise[:, 0])
        told = [
            -score(p["critic"], real(batch, noise[:, 1])),
            score(p["critic"], stop_gradient(fake)),
        ]
        fooled = -score(stop_gradient(p["critic"]), fake)
        return batch.mean(jax.nn.softplus(jnp.stack([*told, fooled])).sum(axis=0))

    start = {"generator": generator, "critic": models.init_mlp(c.key(9), (2, 24, 16, 1))}
    return Problem(start, loss, lambda p: error(p["generator"]), _one_each)


def gan(c: Conditions) -> Problem:
    """It learns a Gaussian's mean and scale."""
    mean, scale = 2 * c.normal(0, 2), jnp.exp(0.5 * c.normal(1, 2))
    return _adversarial(
        c,
        {"mean": jnp.zeros(2), "scale": jnp.ones(2)},
        lambda g, noise: g["mean"] + g["scale"] * noise,
        lambda batch, noise: mean + scale * noise,
        lambda g: jnp.sum((g["mean"] - mean) ** 2 + (abs(g["scale"]) - scale) ** 2),
    )


def reversal(c: Conditions) -> Problem:
    """The same, with one optimizer over both players."""
    return gan(c)._replace(wrap=lambda tx: tx)


def mixture_gan(c: Conditions) -> Problem:
    """It learns eight Gaussians on a ring. The error is one more than the modes that it misses."""
    angles = jnp.pi / 4 * jnp.arange(8)
    modes = 2 * jnp.column_stack([jnp.cos(angles), jnp.sin(angles)])

    def error(generator: Any) -> jax.Array:
        points = models.mlp(generator, c.normal(1, 1000, 2))
        is_near = jnp.sum((points[:, None] - modes) ** 2, axis=-1) < 0.45**2
        return 1.0 + jnp.sum(~(is_near.mean(axis=0) > 0.02))

    return _adversarial(
        c,
        models.init_mlp(c.key(0), (2, 24, 24, 2)),
        models.mlp,
        lambda batch, noise: modes[(8 * batch.place).astype(int)] + 0.15 * noise,
        error,
    )


def temporal_difference(c: Conditions) -> Problem:
    """TD(0) with linear features, on a walk around a ring of 24 states."""
    table = (c.normal(0, 24, 8) / 3).at[:, 0].set(1) * c.scales(8) ** 0.5
    rewards = c.size * (1 + c.normal(1, 24))
    following = (jnp.roll(table, -1, axis=0) + jnp.roll(table, 2, axis=0)) / 2
    truth = jnp.linalg.solve(table.T @ (table - 0.9 * following), table.T @ rewards)

    def loss(w: jax.Array, batch: Batch) -> jax.Array:
        here, values = (24 * batch.place).astype(int), table @ w
        there = (here + jnp.where(batch.normal() > 0, 1, -2)) % 24
        target = rewards[here] + c.size * batch.noise + 0.9 * values[there]
        return batch.mean((values[here] - stop_gradient(target)) ** 2)

    return Problem(jnp.zeros(8), loss, lambda w: jnp.mean((table @ (w - truth)) ** 2))


def actor_critic(c: Conditions) -> Problem:
    """A ten-armed contextual bandit with a learned baseline. The error is the regret."""
    payoffs = c.normal(0, 5, 10) / 5**0.5

    def loss(p: Any, batch: Batch) -> jax.Array:
        contexts = batch.normal(5).at[:, 0].set(jax.scipy.special.ndtri(batch.place))
        policy = jax.nn.log_softmax(models.dense(p["actor"], contexts))
        arms = jax.nn.one_hot(jax.random.categorical(jax.random.fold_in(batch.key, 1), policy), 10)
        rewards = jnp.sum(arms * (contexts @ payoffs), axis=1) + batch.noise
        advantage = rewards - models.dense(p["critic"], contexts)[:, 0]
        return batch.mean(advantage**2 / 2 - stop_gradient(advantage) * jnp.sum(arms * policy, 1))

    def regret(p: Any) -> jax.Array:
        contexts = c.normal(1, 1000, 5)
        values, policy = contexts @ payoffs, jax.nn.softmax(models.dense(p["actor"], contexts))
        return jnp.mean(values.max(axis=1) - jnp.sum(policy * values, axis=1))

    sizes = {"actor": 10, "critic": 1}
    start = {name: {"w": jnp.zeros((5, n)), "b": jnp.zeros(n)} for name, n in sizes.items()}
    return Problem(start, loss, regret)
