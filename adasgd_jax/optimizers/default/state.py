"""The state of `adasgd`, and what it reports."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.health import Health
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_inexact
from adasgd_jax.optimizers.default import drift, metric, starts, steering, survey, window
from adasgd_jax.optimizers.default.ages import Ages
from adasgd_jax.optimizers.default.schedule import Schedule
from adasgd_jax.optimizers.default.task import Task


class AdaSGDState(NamedTuple):
    """State of `adasgd`: four buffers of the parameters' size, and scalars.

    Attributes:
        clipped: The outliers whose gradient was shortened.
        rejected: The steps that left the loss's domain and were taken back.
    """

    ages: Ages
    step: steering.StepSize
    metric: metric.Metric
    motion: drift.Motion
    window: window.Window
    survey: survey.Survey
    schedule: Schedule
    surprises: starts.Surprises
    clipped: jax.Array
    rejected: jax.Array
    health: Health

    def evaluated(self, params: Tree) -> Tree:
        return self.window.including(params)

    def report(self) -> dict[str, jax.Array]:
        return self.health.report() | {
            "step_size": self.step.value,
            "curvature": trees.divide(self.metric.unit, self.survey.reach),
            "gradient_rms": self.metric.unit,
            "drift_ratio": self.motion.ratio(self.ages.age),
            "window": self.window.length,
            "clipped": self.clipped,
            "rejected": self.rejected,
        }

    def faults(self) -> dict[str, jax.Array]:
        return self.health.faults(self.ages.steps > 0)


def blank(task: Task, params: Tree) -> AdaSGDState:
    require_inexact(params)
    dtype = trees.scalar_dtype(params)
    return AdaSGDState(
        ages=Ages.blank(dtype),
        step=steering.StepSize.at(jnp.zeros((), dtype)),
        # A Euclidean projection finds the minimizer only after a Euclidean step.
        metric=metric.blank(params, per_coordinate=task.proximal is None),
        motion=drift.Motion.blank(params),
        window=window.Window.blank(params),
        survey=survey.Survey.blank(dtype),
        schedule=Schedule.blank(),
        surprises=starts.Surprises.blank(dtype),
        clipped=trees.counter(),
        rejected=trees.counter(),
        health=Health.blank(),
    )
