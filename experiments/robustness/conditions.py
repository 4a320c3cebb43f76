"""The conditions under which a model is trained. All are traced, so one kernel serves them all."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

LARGEST_BATCH = 32
ORDERS = ("shuffled", "sorted", "grouped", "seasonal")
SHUFFLED, SORTED, GROUPED, SEASONAL = range(4)


class Conditions(NamedTuple):
    """Each model reads those that apply to it.

    Attributes:
        world: The seed of the true model and of the start.
        data: The seed of the batches.
        order: An index into `ORDERS`.
        epochs: How often ordered data are read through.
        rarity: The share of the rarest class.
        spread: The decades between the smallest and the largest feature or unit.
        size: The size of the targets.
        tails: 0 for Gaussian noise, 1 for noise with a variance but no third moment.
        start: The initial parameters' size, or their distance, over the usual one.
    """

    world: Any = 0
    data: Any = 0
    steps: Any = 3000
    batch: Any = 16
    order: Any = SHUFFLED
    epochs: Any = 20.0
    rarity: Any = 0.25
    spread: Any = 0.0
    size: Any = 1.0
    noise: Any = 0.3
    tails: Any = 0.0
    start: Any = 1.0

    def key(self, purpose: int) -> jax.Array:
        return jax.random.fold_in(jax.random.key(self.world), purpose)

    def normal(self, purpose: int, *shape: int) -> jax.Array:
        """Numbers that are fixed for the whole run."""
        return jax.random.normal(self.key(purpose), shape)

    def scales(self, count: int) -> jax.Array:
        decades = jax.random.permutation(self.key(99), jnp.linspace(-0.5, 0.5, count))
        return 10 ** (self.spread * decades)

    def describe(self, names: Iterable[str] | None = None) -> str:
        """The conditions of these `names`, or all but the seeds."""
        values = self._asdict() | {"order": ORDERS[self.order]}
        shown = ((name, values[name]) for name in (self._fields[2:] if names is None else names))
        return ", ".join(f"{k} {v:.2g}" if isinstance(v, float) else f"{k} {v}" for k, v in shown)


def draw(generator: np.random.Generator) -> Conditions:
    def log_uniform(low: float, high: float) -> float:
        return float(low * (high / low) ** generator.random())

    def sometimes(value: float, otherwise: float) -> float:
        return value if generator.random() < 0.4 else otherwise

    return Conditions(
        world=int(generator.integers(2**31)),
        data=int(generator.integers(2**31)),
        steps=int(generator.choice([300, 1000, 3000, 10_000], p=[0.2, 0.35, 0.35, 0.1])),
        batch=int(generator.choice([1, 4, 16, 32], p=[0.1, 0.2, 0.35, 0.35])),
        order=int(generator.choice(4, p=[0.55, 0.15, 0.15, 0.15])),
        epochs=log_uniform(8, 100),
        rarity=sometimes(log_uniform(1e-4, 0.1), 0.25),
        spread=sometimes(generator.uniform(0, 6), 0.0),
        size=sometimes(log_uniform(1e-3, 1e3), 1.0),
        noise=log_uniform(0.01, 1),
        tails=sometimes(1.0, 0.0),
        start=sometimes(log_uniform(0.1, 10), 1.0),
    )


class Batch(NamedTuple):
    """`place` is each row's position in the sorted data, in (0, 1). It is uniform over a run."""

    key: jax.Array
    place: jax.Array
    weights: jax.Array
    noise: jax.Array

    def normal(self, *shape: int) -> jax.Array:
        return jax.random.normal(self.key, (LARGEST_BATCH, *shape))

    def mean(self, losses: jax.Array) -> jax.Array:
        return jnp.sum(jnp.where(self.weights > 0, losses, 0) * self.weights)


def batch_at(c: Conditions, step: jax.Array) -> Batch:
    stream = jax.random.key(c.data)
    key, own = jax.random.split(jax.random.fold_in(stream, step))
    jitter, tail, gauss = jax.random.uniform(own, (3, LARGEST_BATCH), minval=1e-7)
    rows, period = jnp.arange(LARGEST_BATCH), c.steps / c.epochs
    phase = (step + (rows + jitter) / c.batch) / period + jax.random.uniform(stream)
    # A group fills a sixteenth of an epoch, and its rows span a tenth of the data.
    group = jax.random.uniform(jax.random.fold_in(stream, ~(16 * step / period).astype(int)))
    places = jnp.stack([jitter, phase, group + jitter / 10, phase + jitter / 2])
    noise = jax.scipy.special.ndtri(gauss) * jnp.where(c.tails > 0, tail**-0.4 / 5**0.5, 1)
    place = jnp.clip(places[c.order] % 1, 1e-6, 1 - 1e-6)
    return Batch(key, place, (rows < c.batch) / c.batch, c.noise * noise)
