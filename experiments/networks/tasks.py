"""The problems."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import adasgd_jax as ag
from adasgd_jax.problems import finite_sum
from experiments import datasets, models
from experiments.finetune import encoder
from experiments.optimizers.convex import fitted, squared_error
from experiments.optimizers.task import Scored, Stream, Task, with_error, with_held_out


def language_model() -> Scored:
    """A character transformer of 1.09 million parameters."""
    training, held_out = datasets.python_source(33)
    init = partial(models.init_transformer, context=32, width=208, depth=3)
    problem = finite_sum(models.next_code_loss, training, init, batch_size=8)
    return with_held_out(problem, held_out, rows=128)


def residual_cnn() -> Scored:
    """A stem of stride 2, two residual blocks of 16 channels with group norm, and a head."""

    def init(key: jax.Array) -> Any:
        stem, head, *keys = jax.random.split(key, 6)
        layers = [
            {"kernel": jax.random.normal(k, (3, 3, 16, 16)) / 12, "gains": jnp.ones(16)}
            for k in keys
        ]
        last = models.init_dense(head, 49 * 16, 10)
        return {"stem": jax.random.normal(stem, (3, 3, 1, 16)) / 3, "layers": layers, "head": last}

    def convolve(x: jax.Array, kernel: jax.Array, stride: int = 1) -> jax.Array:
        # XLA's own convolution has a slow gradient inside a loop on a CPU.
        size, x = len(x), jnp.pad(x, ((1, 1), (1, 1), (0, 0)))
        patches = [x[i : i + size : stride, j : j + size : stride] for i, j in np.ndindex(3, 3)]
        return jnp.concatenate(patches, axis=-1) @ kernel.reshape(-1, 16)

    def loss(params: Any, row: Any) -> jax.Array:
        x = convolve(row[0].reshape(14, 14, 1), params["stem"], 2)
        for block in (params["layers"][:2], params["layers"][2:]):
            y = x
            for layer in block:
                y = jax.nn.relu(layer["gains"] * jax.nn.standardize(y, axis=(0, 1, 2)))
                y = convolve(y, layer["kernel"])
            x += y
        return models.cross_entropy(models.dense(params["head"], jax.nn.relu(x).ravel()), row[1])

    training, held_out = datasets.fashion_mnist()
    return with_held_out(finite_sum(loss, training, init, batch_size=32), held_out)


def deep_autoencoder() -> Scored:
    training, held_out = datasets.fashion_mnist()

    def loss(params: Any, image: jax.Array) -> jax.Array:
        return jnp.sum((models.mlp(params, image, jnp.tanh) - image) ** 2)

    init = partial(models.init_mlp, sizes=(196, 96, 48, 12, 48, 96, 196))
    return with_held_out(finite_sum(loss, training[0], init, batch_size=2048), held_out[0])


def poisson_equation() -> Scored:
    """−Δu = f on the unit square, with u = 0 on its edge by construction."""

    def loss(params: Any, point: jax.Array) -> jax.Array:
        def u(x: jax.Array) -> jax.Array:
            return 16 * jnp.prod(x * (1 - x)) * models.mlp(params, 2 * x - 1, jnp.tanh)[0]

        source = jnp.prod(jnp.sin(jnp.pi * jnp.array([2, 3]) * point))
        return (jnp.trace(jax.jacfwd(jax.jacfwd(u))(point)) / (13 * jnp.pi**2) + source) ** 2

    points = np.random.default_rng(10).random((21_000, 2))
    init = partial(models.init_mlp, sizes=(2, 32, 32, 32, 1))
    return with_held_out(finite_sum(loss, points[1000:], init, batch_size=64), points[:1000])


def neural_field() -> Scored:
    """The colours of scikit-learn's photograph of a flower, from Fourier features of a pixel."""
    import sklearn.datasets

    colours = sklearn.datasets.load_sample_image("flower.jpg")[::2, ::2] / 255
    generator = np.random.default_rng(11)
    places = np.indices(colours.shape[:2]).reshape(2, -1).T / 320
    phases = places @ (25 * generator.standard_normal((2, 24)))
    table = generator.permutation(np.c_[np.sin(phases), np.cos(phases), colours.reshape(-1, 3)])

    def loss(params: Any, row: jax.Array) -> jax.Array:
        return jnp.mean((models.mlp(params, row[:-3]) - row[-3:]) ** 2)

    init = partial(models.init_mlp, sizes=(48, 64, 64, 3))
    return with_held_out(finite_sum(loss, table[2000:], init, batch_size=4096), table[:2000])


def student() -> Scored:
    """A network learns a smaller one from fresh, noisy examples. The error leaves the noise out."""
    teacher = models.init_mlp(jax.random.key(12), (32, 16, 8, 1))

    def draw(teacher: Any, key: jax.Array) -> Any:
        numbers = 3**0.5 * ag.random.symmetric_uniform(key, (32, 33))
        return numbers[:, 1:], models.mlp(teacher, numbers[:, 1:], jnp.tanh) + 0.1 * numbers[:, :1]

    def loss(teacher: Any, params: Any, batch: Any) -> jax.Array:
        return jnp.mean((models.mlp(params, batch[0], jnp.tanh) - batch[1]) ** 2)

    def error(problem: Any, params: Any) -> jax.Array:
        x = 3**0.5 * ag.random.symmetric_uniform(jax.random.key(13), (4000, 32))
        return loss(None, params, (x, models.mlp(problem.world, x, jnp.tanh)))

    init = partial(models.init_mlp, sizes=(32, 48, 16, 1))
    return with_error(Stream(teacher, init, draw, loss), error)


def lora() -> Scored:
    """The adapters of `experiments.finetune`."""
    training, held_out = encoder.fortunes()
    world = (encoder.start(jax.random.key(0), lora=True)[1], training, held_out)

    def draw(world: Any, key: jax.Array) -> Any:
        rows = ag.random.indices(key, (16,), len(world[1][1]))
        return world[1][0][rows], world[1][1][rows]

    def loss(world: Any, params: Any, batch: Any) -> jax.Array:
        return encoder.loss(params, world[0], batch)

    def error(problem: Any, params: Any) -> jax.Array:
        return loss(problem.world, params, jax.tree.map(lambda x: x[:200], problem.world[2]))

    stream = Stream(world, lambda key: encoder.start(key, lora=True)[0], draw, loss)
    return with_error(stream, error)


def _regression(rows: np.ndarray, targets: np.ndarray) -> Scored:
    rows = datasets.with_intercept(rows)
    return fitted(
        squared_error, (rows, targets), rows.shape[1], 32, np.linalg.lstsq(rows, targets)[0]
    )


def correlated_columns() -> Scored:
    """Twenty columns with correlations of 0.9, means far from zero, and units from 0.1 to 100."""
    generator = np.random.default_rng(14)
    shared, own = generator.standard_normal((20_000, 1)), generator.standard_normal((20_000, 20))
    plain = 0.9**0.5 * shared + 0.1**0.5 * own + generator.uniform(1, 5, 20)
    targets = plain @ generator.standard_normal(20) + generator.standard_normal(20_000)
    return _regression(plain * np.geomspace(0.1, 100, 20), targets)


def raw_diabetes() -> Scored:
    return _regression(*datasets.from_sklearn("diabetes", scaled=False))


def _regression_limit(problem: Any) -> float:
    rows, targets = map(np.asarray, problem.data)
    gradients = rows * (rows @ np.asarray(problem.minimizer) - targets)[:, None]
    return float(np.trace(np.linalg.solve(rows.T @ rows, gradients.T @ gradients)) / (2 * 32))


_network = partial(Task, kind="network", measure="held-out loss", extra_seeds=-1)
_convex = partial(Task, limit=_regression_limit, extra_seeds=0)
TASKS = {
    task.name: task
    for task in (
        _network("neural-field", neural_field, 1000, 4096),
        _network("deep-autoencoder", deep_autoencoder, 800, 2048),
        _network("residual-cnn", residual_cnn, 1000, 32),
        _network("poisson-equation", poisson_equation, 3000, 64),
        _network("student", student, 100_000, 32),
        _network("language-model", language_model, 400, 256),
        _network("lora", lora, 100, 16),
        _convex("correlated-columns", correlated_columns, 5000, 32),
        _convex("raw-diabetes", raw_diabetes, 5000, 32),
    )
}
