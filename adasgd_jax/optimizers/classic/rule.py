"""Adaptive SGD as published: Algorithms 2–5, with one sample for each call of `update`.

Reference: F. Köhne, *Adaptive Step Sizes for Stochastic Gradient Descent*, dissertation,
Universität Bayreuth, 2026, Chapter 4 and §8.5.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.health import Fault, Health
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_inexact, require_positive
from adasgd_jax.averaging import Averager, AverageState
from adasgd_jax.optimizers.classic import probes, samples
from adasgd_jax.optimizers.classic.estimators import Estimates, Estimator, p_ema_estimator
from adasgd_jax.optimizers.classic.observations import PreviousStep
from adasgd_jax.optimizers.classic.overshoot import Overshoot
from adasgd_jax.optimizers.classic.probes import Trial
from adasgd_jax.optimizers.classic.safeguards import Safeguard, backtracking
from adasgd_jax.optimizers.classic.stalls import StallWatch
from adasgd_jax.optimizers.classic.step_rules import StepRule, smoothed_rule


class ClassicState(NamedTuple):
    """State of `adasgd_classic`. It holds scalars only.

    Attributes:
        iteration: The n of the next iteration; zero until Algorithm 3 has succeeded.
        searching: Whether the next call runs a line search.
        step: The step rule's state, whose `value` is α.
        rejected: The number of steps refused for ascent.
    """

    iteration: jax.Array
    searching: jax.Array
    step: AverageState
    estimates: Estimates
    previous: PreviousStep
    rejected: jax.Array
    health: Health
    watch: StallWatch
    overshoot: Overshoot

    def compares_losses(self) -> bool:
        return True

    def report(self) -> dict[str, jax.Array]:
        own = {"step_size": self.step.value, "rejected": self.rejected}
        return own | self.estimates.report() | self.health.report()

    def faults(self) -> dict[Fault, jax.Array]:
        reverses = self.overshoot.ratio < 0
        stalls = self.watch.faults(self.step.value, self.estimates, self.iteration, reverses)
        return self.health.faults(self.iteration, self.previous.loss != 0) | stalls


def from_parts(
    estimator: Estimator,
    safeguard: Safeguard,
    rule: StepRule,
    probe: Callable[[samples.Sample, Tree, jax.Array, jax.Array], Trial] = probes.probe_value,
    init_step: Scalar = 1.0,
) -> optax.GradientTransformationExtraArgs:
    """Algorithm 5 on a descent direction, assembled from parts of your choice."""
    require_positive("init_step", init_step)

    def init(params: Tree) -> ClassicState:
        require_inexact(params)
        dtype = trees.scalar_dtype(params)
        return ClassicState(
            iteration=trees.counter(),
            searching=jnp.asarray(True),
            step=rule.init(jnp.asarray(init_step, dtype)),
            estimates=Estimates.blank(dtype),
            previous=PreviousStep(jnp.zeros((), dtype), jnp.zeros((), dtype)),
            rejected=trees.counter(),
            health=Health.blank(),
            watch=StallWatch.blank(dtype),
            overshoot=Overshoot.blank(dtype),
        )

    def update(
        updates: Tree, state: ClassicState, params: Tree = None, **keywords: Any
    ) -> tuple[Tree, ClassicState]:
        sample = samples.read_sample(updates, params, keywords)
        slope = -trees.inner(sample.grad, updates).astype(sample.value.dtype)
        finite = jnp.isfinite(sample.value) & jnp.isfinite(slope)
        usable = finite & (slope > 0)
        started = state.iteration > 0
        searching = usable & state.searching
        try_step = functools.partial(probe, sample, updates, slope)

        def search() -> tuple[AverageState, jax.Array, jax.Array]:
            factor, value_again = safeguard.search(try_step, state.step.value, searching)
            broken = ~jnp.isfinite(value_again)
            differs = state.health.distrusts | probes.disagrees(sample, value_again)
            mismatched = ~broken & ~started & differs
            # A search on a faulty value_fn would shrink the step for nothing.
            shrinks = ~broken & ~mismatched & (factor < 1)
            shorter = jnp.maximum(factor * state.step.value, jnp.finfo(slope.dtype).tiny)
            restarted = rule.init(shorter)._replace(count=state.step.count)
            return optax.tree.where(shrinks, restarted, state.step), broken, mismatched

        no = jnp.asarray(False)
        step, broken, mismatched = when(searching, search, (state.step, no, no))
        usable &= ~broken & ~mismatched

        overshoot = when(
            state.overshoot.is_open | (usable & state.watch.is_surge(slope)),
            lambda: state.overshoot.read(params, updates, state.previous.step_size),
            state.overshoot,
        )

        trial = try_step(step.value)
        descends = ~safeguard.rejects(trial)
        begins = usable & descends & ~started
        iterates = usable & ~state.searching
        accepted = iterates & descends
        moves = begins | accepted

        estimates = estimator.update(state.estimates, trial, state.previous, state.iteration)
        estimates = optax.tree.where(accepted, estimates, state.estimates)
        estimates = optax.tree.where(begins, estimator.init(trial), estimates)
        watch = state.watch.observe(
            trial, moves, state.previous, state.iteration, trees.resolution(params)
        )
        previous = trees.zero_unless(moves, PreviousStep(trial.step_size, trial.after))
        # Before the first step, the loss tells a start at an optimum from one without a gradient.
        waits = finite & ~started & ~moves
        new_state = ClassicState(
            iteration=trees.increment(state.iteration, begins | iterates),
            searching=jnp.where(usable, ~descends, state.searching),
            step=optax.tree.where(accepted, rule.update(step, estimates, state.iteration), step),
            estimates=estimates,
            previous=previous._replace(loss=jnp.where(waits, sample.value, previous.loss)),
            rejected=trees.increment(state.rejected, iterates & ~descends),
            health=state.health.record(
                broken=broken | ~finite | (searching & ~jnp.isfinite(trial.after)),
                flat=slope == 0,
                uphill=finite & (slope < 0),
                mismatched=mismatched,
            ),
            watch=optax.tree.where(usable, watch, state.watch),
            overshoot=overshoot,
        )
        taken = probes.displacement(sample, updates, trial.step_size / overshoot.factor)
        return trees.zero_unless(moves, taken), new_state

    return optax.GradientTransformationExtraArgs(init, update)


def scale_by_adasgd_classic(
    *,
    variance: str = "classical",
    p: Scalar = 0.75,
    gamma_min: Scalar = 0.95,
    n_init: int = 50,
    smoothing: Scalar | Averager = 0.99,
    init_step: Scalar = 1.0,
    curvature: str = "mean",
    init_curvature: str = "inverse_step",
    init_variance: str = "zero",
    shrink: Scalar = 0.5,
    max_backtracks: int = 20,
) -> optax.GradientTransformationExtraArgs:
    """Scales any descent direction d by the step size of `adasgd_classic`.

    Each ‖g‖² of the method becomes the slope q = −⟨grad, d⟩. For d = −M⁻¹g that is the
    dissertation's method in the metric M (§2.3). Where q ≤ 0 the update is zero and the
    event is counted. The arguments are those of `adasgd_classic`.

    Examples:
        >>> tx = optax.chain(optax.scale_by_rms(), optax.scale(-1.0), scale_by_adasgd_classic())
    """
    return from_parts(
        p_ema_estimator(variance, p, gamma_min, curvature, init_curvature, init_variance),
        backtracking(shrink, max_backtracks),
        smoothed_rule(smoothing, n_init),
        init_step=init_step,
    )


# The wrapping lends it the signature, which `inject_hyperparams` and `help` read.
@functools.wraps(scale_by_adasgd_classic, assigned=())
def adasgd_classic(**options: Any) -> optax.GradientTransformationExtraArgs:
    """SGD with the dissertation's step size α = (1 − σ̂²/ĝ)/L̂, for study and reproduction.

    L̂, σ̂² and ĝ estimate the curvature, the gradient's variance and its second moment from
    one more evaluation of the loss a step. A step that raises the sample's loss is rejected,
    and the next sample is spent on a line search.

    Args:
        variance: "classical" observes σ² by (4.7), "alternative" by (4.8).
        p: The exponent of the estimators' p-EMA.
        gamma_min: Its damping (4.10).
        n_init: The iterations in which only line searches change the step.
        smoothing: The γ of an EMA over the suggested steps, or a scheme such as
            `averaging.window(20)` or `averaging.p_ema()`.
        init_step: Where the first line search starts.
        curvature: Whether L̂ is the "mean" of its observations or their running "max".
        init_curvature: The first L̂: "inverse_step" for 1/α₀, or the "observed" (4.5).
        init_variance: The first σ̂²: "zero", or the first one "observed".
        shrink: The line search's factor η.
        max_backtracks: Its limit n_max on one sample.

    Examples:
        >>> f = lambda x: jnp.sum((x - 3.0) ** 2) / 2
        >>> tx, x = adasgd_classic(), jnp.zeros(2)
        >>> value, grad = jax.value_and_grad(f)(x)
        >>> updates, state = tx.update(grad, tx.init(x), x, value=value, grad=grad, value_fn=f)
        >>> optax.apply_updates(x, updates).tolist()
        [3.0, 3.0]
    """
    scaled: Any = scale_by_adasgd_classic(**options)

    def update(
        updates: Tree, state: ClassicState, params: Tree = None, **keywords: Any
    ) -> tuple[Tree, ClassicState]:
        return scaled.update(jax.tree.map(jnp.negative, updates), state, params, **keywords)

    return optax.GradientTransformationExtraArgs(scaled.init, update)
