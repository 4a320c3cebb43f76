"""A jitted training step of each optimizer beside Adam's, averaged over a run."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import optax

import adasgd_jax as ag
from experiments import models
from experiments.reporting import Row
from experiments.speed.timing import Effort, best_of, steps_that_last

OPTIMIZERS = {
    "Adam": optax.adam(1e-3),
    "adasgd": ag.adasgd(),
    "matrix": ag.adasgd(preconditioner="matrix"),
    "classic": ag.adasgd_classic(),
}
_BATCHES, _LEAST_STEPS = 16, 100
Model = tuple[Any, Callable[..., jax.Array], Callable[[jax.Array], Any]]


def _classifier(params: Any, network: Any, inputs: int, batch: int) -> Model:
    def draw(key: jax.Array) -> Any:
        x = jax.random.normal(key, (batch, inputs))
        return x, jnp.argmax(x[:, :10], axis=1)

    return params, lambda p, rows: models.cross_entropy(network(p, rows[0]), rows[1]), draw


def _mlp(sizes: tuple[int, ...], batch: int) -> Model:
    return _classifier(models.init_mlp(jax.random.key(0), sizes), models.mlp, sizes[0], batch)


def _deep(width: int) -> Model:
    def residual(layers: Any, x: jax.Array) -> jax.Array:
        for layer in layers:
            x += 0.05 * jnp.tanh(models.dense(layer, x))
        return x

    return _classifier(models.init_mlp(jax.random.key(0), (width,) * 251), residual, width, 64)


def _transformer() -> Model:
    params = models.init_transformer(jax.random.key(0), 64, 128)
    return params, models.next_code_loss, lambda key: jax.random.randint(key, (16, 65), 0, 96)


MODELS: dict[str, Callable[[], Model]] = {
    "MLP, batch 256": lambda: _mlp((784, 512, 384, 10), 256),
    "CNN, batch 256": lambda: _classifier(
        models.init_cnn(jax.random.key(0), 64), models.cnn, 196, 256
    ),
    "transformer, 16 × 64 tokens": _transformer,
    "small MLP, batch 32": lambda: _mlp((20, 32, 10), 32),
    "large MLP, batch 256": lambda: _mlp((784, 2800, 2800, 10), 256),
    "250 layers, batch 64": lambda: _deep(64),
}


class _Loop:
    """Trains with donated buffers. Each run counts from the first step."""

    def __init__(self, model: Model, tx: Any):
        params, loss, draw = model
        self.batches = [draw(jax.random.key(number)) for number in range(_BATCHES)]
        self.start = (params, tx.init(params))
        began = time.perf_counter()
        step = jax.jit(ag.make_step(loss, tx), donate_argnums=(0, 1))
        self.step = step.lower(*self.start, self.batches[0]).compile()
        self.compile_seconds = time.perf_counter() - began
        memory: Any = self.step.memory_analysis()
        self.peak_bytes = memory.argument_size_in_bytes + memory.temp_size_in_bytes

    def run(self, steps: int) -> Any:
        carry = jax.tree.map(jnp.copy, self.start)
        for number in range(steps):
            carry = self.step(*carry, self.batches[number % _BATCHES])[:2]
        return carry


def against_adam(effort: Effort) -> Iterator[Row]:
    for name, build in list(MODELS.items())[: 1 if effort.quick else None]:
        model = build()
        loops = {label: _Loop(model, tx) for label, tx in OPTIMIZERS.items()}
        adam = loops["Adam"]
        steps = max(_LEAST_STEPS, steps_that_last(adam.run, effort.seconds))
        calls: dict[str, Any] = {k: functools.partial(v.run, steps) for k, v in loops.items()}
        times, leaves = best_of(calls, effort.repeats), jax.tree.leaves(model[0])

        def beside_adam(found: dict[str, float], unit: str) -> str:
            ratios = (f"{value / found['Adam']:.2f}" for value in list(found.values())[1:])
            return f"{found['Adam']:.3g} {unit}; {', '.join(ratios)}"

        yield {
            "model": name,
            "parameters": sum(leaf.size for leaf in leaves),
            "leaves": len(leaves),
            "step": beside_adam({k: 1e3 * time / steps for k, time in times.items()}, "ms"),
            "peak memory": beside_adam({k: v.peak_bytes / 1e6 for k, v in loops.items()}, "MB"),
            "compiling": beside_adam({k: v.compile_seconds for k, v in loops.items()}, "s"),
        }
