"""The state of `adasgd`, and what it reports."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.health import Fault, Health
from adasgd_jax._core.paths import Path
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.default import formats
from adasgd_jax.optimizers.default.average import Window
from adasgd_jax.optimizers.default.blocks import Blocks, pooled
from adasgd_jax.optimizers.default.momentum import Drift
from adasgd_jax.optimizers.default.restarts import Alarm
from adasgd_jax.optimizers.default.size import Clocks
from adasgd_jax.optimizers.default.step_control import Control
from adasgd_jax.optimizers.default.watch import Watch


class Statistics(NamedTuple):
    """All that a skipped batch leaves as it is, apart from the buffers.

    Attributes:
        unit: G, the gradient's size, for each block.
        shares: The mean square of a block's gradient in units of G.
        weights: What one step does to the loss in each block, at most 1.
        applied: The step sizes of the last move, after `max_step`.
        clipped: The number of outliers that were shortened.
    """

    steps: jax.Array
    clocks: Clocks
    unit: jax.Array
    shares: jax.Array
    weights: jax.Array
    drift: Drift
    control: Control
    applied: jax.Array
    window: Window
    alarm: Alarm
    clipped: jax.Array

    @classmethod
    def blank(cls, blocks: Blocks) -> "Statistics":
        def zeros(vectors: int, scalars: int = 0) -> list[jax.Array]:
            shapes = [blocks.counts.shape] * vectors + [()] * scalars
            return [jnp.zeros(shape, blocks.dtype) for shape in shapes]

        return cls._make(
            [
                *(trees.counter(), Clocks(*zeros(0, 2)), *zeros(3), Drift(*zeros(4, 3))),
                *(Control(*zeros(5, 3)), *zeros(1), Window(*zeros(0, 2)), Alarm(*zeros(0, 2))),
                trees.counter(),
            ]
        )


class AdaSGDState(NamedTuple):
    """State of `adasgd`: four buffers of the parameters' size, and a few numbers for each block.

    Attributes:
        rejected: How often the run went back to the average from outside the loss's domain.
    """

    squares: Tree
    momentum: Tree
    drift: Tree
    average: Tree
    whitening: Any
    edits: Any
    statistics: Statistics
    rejected: jax.Array
    health: Health
    watch: Watch

    def evaluation(self) -> tuple[Tree, Callable[[Tree, Tree], Tree]]:
        share = 1 / (self.statistics.window.length + 1)
        return self.average, functools.partial(averaging.blend, rate=share)

    def upgraded(self, stored: dict[Path, Any], path: Path) -> dict[Path, Any]:
        return formats.upgraded(stored, path, self)

    def report(self) -> dict[str, jax.Array]:
        own = self.statistics
        return {
            "step_size": jnp.exp(pooled(jnp.log(own.applied + 1e-37), own.weights + 1e-30)),
            "gradient_rms": own.unit.mean(axis=-1),
            "drift_ratio": pooled(own.drift.ratio, own.weights),
            "window": own.window.length,
            "clipped": own.clipped,
            "rejected": self.rejected,
            "restarts": own.alarm.raised,
            "skipped": self.health.skipped,
            "uphill": self.health.uphill,
        }

    def faults(self) -> dict[Fault, jax.Array]:
        own = self.statistics
        return self.health.faults(own.steps, self.watch.has_loss) | self.watch.faults(
            own.steps, own.control, own.applied, pooled(own.drift.ratio, own.weights)
        )
