"""Statistical and scientific models."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import ndtri

from experiments.robustness.conditions import Batch, Conditions
from experiments.robustness.family import Problem


def features(batch: Batch, count: int) -> jax.Array:
    """Standard normal rows, ordered by their first entry."""
    return batch.normal(count).at[:, 0].set(ndtri(batch.place))


def linear(c: Conditions) -> Problem:
    """Least squares on ten correlated, uncentred, unscaled columns."""
    mixing = (jnp.eye(10) + 0.3 * c.normal(0, 10, 10)) * c.scales(10)
    centre, truth = c.normal(1, 10) * c.scales(10), c.size * c.normal(2, 10) / c.scales(10)

    def loss(p: Any, batch: Batch) -> jax.Array:
        rows = features(batch, 10) @ mixing + centre
        return batch.mean((rows @ (p["w"] - truth) + p["b"] - c.size * (1 + batch.noise)) ** 2)

    def error(p: Any) -> jax.Array:
        miss = p["w"] - truth
        return jnp.sum((mixing @ miss) ** 2) + (centre @ miss + p["b"] - c.size) ** 2

    return Problem({"w": jnp.zeros(10), "b": jnp.zeros(())}, loss, error)


def filtered(c: Conditions) -> Problem:
    """The same, with a slow filter after the optimizer."""
    return linear(c)._replace(wrap=lambda tx: optax.chain(tx, optax.ema(0.99)))


def _classes(c: Conditions, priors: jax.Array) -> Problem:
    """Softmax regression on Gaussian classes. The error is the log loss over the least one."""
    count, scales = len(priors), c.scales(6)
    centres = 0.8 * c.normal(0, count, 6)

    def logits(p: Any, rows: jax.Array) -> jax.Array:
        return (rows * scales) @ p["w"] + p["b"]

    def loss(p: Any, batch: Batch) -> jax.Array:
        labels = jnp.sum(batch.place[:, None] > jnp.cumsum(priors)[:-1], axis=1)
        found = logits(p, centres[labels] + batch.normal(6))
        return batch.mean(optax.softmax_cross_entropy_with_integer_labels(found, labels))

    def error(p: Any) -> jax.Array:
        rows = centres[:, None] + c.normal(1, count, 500, 6)
        bayes = rows @ centres.T - jnp.sum(centres**2, axis=1) / 2 + jnp.log(priors)
        truth, found = jax.nn.log_softmax(bayes), jax.nn.log_softmax(logits(p, rows))
        surprise = [priors @ jnp.sum(jnp.exp(truth) * x, -1).mean(1) for x in (found, truth)]
        return surprise[0] / surprise[1]

    return Problem({"w": jnp.zeros((6, count)), "b": jnp.zeros(count)}, loss, error)


def logistic(c: Conditions) -> Problem:
    return _classes(c, jnp.stack([c.rarity, 1 - c.rarity]))


def softmax(c: Conditions) -> Problem:
    return _classes(c, jnp.append(c.rarity, jnp.full(3, (1 - c.rarity) / 3)))


def poisson(c: Conditions) -> Problem:
    """Counts with a log link and Gaussian noise of their size, from a start that may be far."""
    truth = jnp.append(0.3 * c.normal(0, 5), 1.0)

    def loss(w: jax.Array, batch: Batch) -> jax.Array:
        rows = features(batch, 6).at[:, -1].set(1)
        rates = jnp.exp(rows @ truth)
        return batch.mean(jnp.exp(rows @ w) - (rates + rates**0.5 * batch.noise) * (rows @ w))

    def error(w: jax.Array) -> jax.Array:
        rows = c.normal(1, 1000, 6).at[:, -1].set(1)
        miss = rows @ (w - truth)
        return jnp.mean(jnp.exp(rows @ truth) * (jnp.expm1(miss) - miss))

    return Problem(0.2 * c.start * c.normal(2, 6), loss, error)


def curve(c: Conditions) -> Problem:
    """A decay and a peak in units up to 10^(3·spread) apart, and a leaf of 10⁹ that is unused."""
    names = ("amplitude", "rate", "offset", "height", "centre")
    units = c.scales(5) ** 3
    truth = jnp.array([2.0, 4.0, 0.5, 1.0, 0.6])

    def curve_at(p: Any, t: jax.Array) -> jax.Array:
        a, rate, offset, height, centre = (p[n] / u for n, u in zip(names, units, strict=True))
        return a * jnp.exp(-rate * t) + offset + height * jnp.exp(-20 * (t - centre) ** 2)

    def named(values: jax.Array) -> Any:
        return dict(zip(names, values * units, strict=True)) | {"unused": jnp.full(3, 1e9)}

    def miss(p: Any, t: jax.Array) -> jax.Array:
        return c.size * (curve_at(p, t) - curve_at(named(truth), t))

    def loss(p: Any, batch: Batch) -> jax.Array:
        return batch.mean((miss(p, batch.place) + 0.3 * c.size * batch.noise) ** 2)

    start = named(truth * jnp.exp(jnp.array([0.7, 0.7, 0.7, 0.7, 0.1]) * c.normal(0, 5)))
    return Problem(start, loss, lambda p: jnp.mean(miss(p, jnp.linspace(0, 1, 200)) ** 2))


def valley(c: Conditions) -> Problem:
    """Rosenbrock's curved valley in two pairs of coordinates, with noise on the gradient."""

    def error(x: jax.Array) -> jax.Array:
        return jnp.sum(30 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2)

    def loss(x: jax.Array, batch: Batch) -> jax.Array:
        return error(x) + batch.mean(batch.noise * (batch.normal(4) @ x.ravel()))

    return Problem(2 * c.start * c.normal(0, 2, 2), loss, error)


def variational(c: Conditions) -> Problem:
    """A mean-field Gaussian for a correlated one. The error is the excess KL divergence."""
    root = (jnp.eye(8) + 0.2 * c.normal(0, 8, 8)) * c.scales(8) ** 0.5
    centre = 3 * c.start * c.normal(1, 8)

    def loss(p: Any, batch: Batch) -> jax.Array:
        miss = p["mean"] + jnp.exp(p["log_scale"]) * batch.normal(8) - centre
        return batch.mean(jnp.sum((miss @ root.T) ** 2, axis=1)) / 2 - p["log_scale"].sum()

    def error(p: Any) -> jax.Array:
        ratio = 2 * p["log_scale"] + jnp.log(jnp.sum(root**2, axis=0))
        return (jnp.sum((root @ (p["mean"] - centre)) ** 2) + jnp.sum(jnp.expm1(ratio) - ratio)) / 2

    return Problem({"mean": jnp.zeros(8), "log_scale": jnp.zeros(8)}, loss, error)
