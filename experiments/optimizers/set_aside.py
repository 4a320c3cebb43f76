"""Six further tasks, of other kinds than the first thirty."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax.problems import finite_sum
from experiments import datasets, models
from experiments.optimizers.convex import fitted
from experiments.optimizers.nonconvex import network_task
from experiments.optimizers.task import Scored, Stream, Task, with_error, with_held_out


def transport() -> Scored:
    """The semi-dual of entropic optimal transport, from 1,400 digits to 50 others."""
    (sources, _), (targets, _) = datasets.digits()
    costs = ((sources[:, None] - targets[None, :50]) ** 2).sum(axis=-1)

    def loss(potential: jax.Array, cost: jax.Array) -> jax.Array:
        # The last term fixes the constant that the potential is otherwise free to gain.
        dual = 0.3 * jax.nn.logsumexp((potential - cost) / 0.3) - potential.mean()
        return dual + potential.mean() ** 2 / 2

    return fitted(loss, costs, 50, 8)


def variational_inference() -> Scored:
    """A mean-field Gaussian for a correlated one, by the reparameterization trick."""
    generator = np.random.default_rng(7)
    root = generator.standard_normal((30, 20)) * np.geomspace(0.3, 10, 20) / 5
    world = (root.T @ root, 3 * generator.standard_normal(20))

    def loss(world: Any, params: jax.Array, noise: jax.Array) -> jax.Array:
        error = params[0] + jnp.exp(params[1]) * noise - world[1]
        return error @ world[0] @ error / 2 - params[1].sum()

    def excess(problem: Any, params: jax.Array) -> jax.Array:
        precision, error = problem.world[0], params[0] - problem.world[1]
        log_ratio = 2 * params[1] + jnp.log(jnp.diag(precision))
        return (error @ precision @ error + jnp.sum(jnp.expm1(log_ratio) - log_ratio)) / 2

    def draw(world: Any, key: jax.Array) -> jax.Array:
        return jax.random.normal(key, (20,))

    return with_error(Stream(world, lambda key: jnp.zeros((2, 20)), draw, loss), excess)


def mixture() -> Scored:
    """Eight diagonal Gaussians, by maximum likelihood, on six principal axes of the digits."""
    (training, _), (held_out, _) = datasets.digits()
    center = training.mean(axis=0)
    axes = np.linalg.svd(training - center, full_matrices=False)[2][:6].T

    def init(key: jax.Array) -> Any:
        return jnp.zeros(8), 0.5 * jax.random.normal(key, (8, 6)), jnp.zeros((8, 6))

    def loss(params: Any, x: jax.Array) -> jax.Array:
        densities = jax.scipy.stats.norm.logpdf(x, params[1], jnp.exp(params[2])).sum(axis=1)
        return -jax.nn.logsumexp(jax.nn.log_softmax(params[0]) + densities)

    problem = finite_sum(loss, (training - center) @ axes, init, batch_size=32)
    return with_held_out(problem, (held_out - center) @ axes)


def phase_retrieval() -> Scored:
    generator = np.random.default_rng(8)
    rows, signal = generator.standard_normal((600, 30)), generator.standard_normal(30) / 30**0.5
    data = (rows, (rows @ signal) ** 2 + 0.05 * generator.standard_normal(600))

    def loss(x: jax.Array, row: Any) -> jax.Array:
        return ((row[0] @ x) ** 2 - row[1]) ** 2 / 4

    problem = finite_sum(loss, data, lambda key: 0.1 * jax.random.normal(key, (30,)), batch_size=8)
    return with_error(problem, lambda problem, x: problem.objective(x))


def recurrent() -> Scored:
    """A tanh RNN that reads a Fashion-MNIST image row by row."""

    def init(key: jax.Array) -> Any:
        first, second = jax.random.split(key)
        return models.init_dense(first, 14 + 32, 32), models.init_dense(second, 32, 10)

    def loss(params: Any, row: Any) -> jax.Array:
        def read(hidden: jax.Array, line: jax.Array) -> tuple[jax.Array, None]:
            return jnp.tanh(models.dense(params[0], jnp.concatenate([line, hidden]))), None

        hidden, _ = jax.lax.scan(read, jnp.zeros(32), row[0].reshape(14, 14))
        return models.cross_entropy(models.dense(params[1], hidden), row[1])

    training, held_out = datasets.fashion_mnist()
    return with_held_out(finite_sum(loss, training, init, batch_size=32), held_out)


def physics_informed() -> Scored:
    """A network that solves u″ = −25·sin(5x) on [−1, 1], with both ends given."""

    def solution(params: Any, x: jax.Array) -> jax.Array:
        return models.mlp(params, x[None], jnp.tanh)[0]

    def loss(params: Any, x: jax.Array) -> jax.Array:
        u = partial(solution, params)
        ends = jnp.array([-1.0, 1.0])
        residual = jax.jacfwd(jax.jacfwd(u))(x) / 25 + jnp.sin(5 * x)
        return residual**2 + jnp.mean((jax.vmap(u)(ends) - jnp.sin(5 * ends)) ** 2)

    points = 2 * np.random.default_rng(9).random(4500) - 1
    init = partial(models.init_mlp, sizes=(1, 16, 16, 1))
    return with_held_out(finite_sum(loss, points[500:], init, batch_size=32), points[:500])


TASKS = [
    Task("optimal-transport", transport, 5_000, 8),
    Task("variational-inference", variational_inference, 5_000, 1, "other", "excess KL"),
    Task("gaussian-mixture", mixture, 2_000, 32, "other", "held-out loss"),
    Task("phase-retrieval", phase_retrieval, 2_000, 8, "other", "training loss"),
    network_task("recurrent", recurrent, 2_000, 32),
    network_task("physics-informed", physics_informed, 3_000, 32),
]
