"""The estimators beside another optimizer, as in Chapter 7 of the dissertation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.health import Fault, Health
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_inexact
from adasgd_jax.optimizers.classic import probes, samples, step_rules
from adasgd_jax.optimizers.classic.estimators import Estimates, p_ema_estimator
from adasgd_jax.optimizers.classic.observations import PreviousStep
from adasgd_jax.optimizers.classic.stagnation import Stagnation


class MonitorState(NamedTuple):
    """State of `monitor`; `iteration` counts the steps it has observed."""

    iteration: jax.Array
    estimates: Estimates
    previous: PreviousStep
    stagnation: Stagnation
    health: Health

    def compares_losses(self) -> bool:
        return True

    def report(self) -> dict[str, jax.Array]:
        own = {
            "step_size": self.previous.step_size,
            "suggested_step": step_rules.suggested_step(self.estimates),
            "stagnated": self.stagnation.verdict,
        }
        return own | self.estimates.report() | self.health.report()

    def faults(self) -> dict[Fault, jax.Array]:
        return self.health.faults(self.iteration, has_loss=jnp.asarray(True))


def monitor(
    *,
    variance: str = "classical",
    p: Scalar = 0.75,
    gamma_min: Scalar = 0.95,
    curvature: str = "mean",
) -> optax.GradientTransformationExtraArgs:
    """Leaves the updates alone, and estimates L̂, σ̂², ĝ and the step (4.9) they suggest.

    Put it after the optimizer. `diagnostics` then also holds `stagnated`, which turns true
    once a constant step has reached its plateau and only a smaller one can go further. The
    step size is read off as ‖update‖/‖grad‖, which is exact for SGD. It costs one more
    evaluation of the loss a step. The arguments are those of `adasgd_classic`.

    Examples:
        >>> tx = optax.chain(optax.sgd(0.1), monitor())
    """
    estimator = p_ema_estimator(variance, p, gamma_min, curvature, init_curvature="observed")

    def init(params: Tree) -> MonitorState:
        require_inexact(params)
        dtype = trees.scalar_dtype(params)
        previous = PreviousStep(jnp.zeros((), dtype), jnp.zeros((), dtype))
        return MonitorState(
            trees.counter(), Estimates.blank(dtype), previous, Stagnation.blank(dtype),
            Health.blank(),
        )  # fmt: skip

    def update(
        updates: Tree, state: MonitorState, params: Tree = None, **keywords: Any
    ) -> tuple[Tree, MonitorState]:
        sample = samples.read_sample(updates, params, keywords)
        dtype = sample.value.dtype
        square = trees.inner(sample.grad, sample.grad).astype(dtype)
        step_size = jnp.sqrt(trees.divide(trees.inner(updates, updates).astype(dtype), square))
        slope = trees.divide(-trees.inner(sample.grad, updates).astype(dtype), step_size)
        trial = probes.probe_value(sample, updates, slope, jnp.ones((), dtype))
        trial = trial._replace(step_size=step_size)

        finite = trees.all_finite((trial, square))
        is_first = state.iteration == 0
        mismatched = when(
            finite & is_first,
            lambda: probes.disagrees(sample, sample.value_fn(params)),
            jnp.asarray(False),
        )
        usable = finite & (slope > 0) & ~mismatched
        estimates = estimator.update(state.estimates, trial, state.previous, state.iteration)
        estimates = optax.tree.where(is_first, estimator.init(trial), estimates)
        stagnation = state.stagnation.observe(trial, state.iteration)
        return updates, MonitorState(
            trees.increment(state.iteration, usable),
            optax.tree.where(usable, estimates, state.estimates),
            trees.zero_unless(usable, PreviousStep(step_size, trial.after)),
            optax.tree.where(usable, stagnation, state.stagnation),
            state.health.record(
                broken=~finite, flat=slope == 0, uphill=finite & (slope < 0), mismatched=mismatched
            ),
        )

    return optax.GradientTransformationExtraArgs(init, update)
