"""The update rule of `adasgd`."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.control import when
from adasgd_jax._core.rounding import without_loss
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax.optimizers.classic import samples
from adasgd_jax.optimizers.default import drift, metric, starts, steering, survey, window
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.state import AdaSGDState, blank
from adasgd_jax.optimizers.default.task import Task, read_task

# Below this age the momenta change within a few steps.
_YOUNG = 64


def _update(
    constants: Constants,
    task: Task,
    updates: Tree,
    old: AdaSGDState,
    params: Tree,
    keywords: dict[str, Any],
) -> tuple[Tree, AdaSGDState]:
    sample = samples.read_sample(updates, params, keywords)
    dtype, task = sample.value.dtype, task.sparing_frozen(updates, sample)
    c = Constants(*(jnp.asarray(constant, dtype) for constant in constants))
    point, gradient = task.feasible(trees.widen(params)), task.regularized(updates, params)
    size, started = metric.root_mean_square(gradient).astype(dtype), old.ages.steps > 0
    # A proximal map must act even where the loss is flat.
    flat = (size == 0) & (~started | (task.proximal is None))
    usable = jnp.isfinite(sample.value) & jnp.isfinite(size) & ~flat
    begins = usable & starts.needs_start(old, size, c)
    ages = trees.zero_unless(~begins, old.ages)
    surprises = old.surprises.observe(size, old.metric.unit, old.ages)

    # 1. The direction.
    norm = old.metric._replace(unit=jnp.where(begins, size, old.metric.unit))
    is_outlier = starts.began_with_outlier(old, size) | (size > metric.bound(norm, ages, c))
    norm, direction, growth = metric.absorb(norm, gradient, size, ages, usable, c)
    later = ages.advanced(growth)

    # 2. Now and then, a second gradient.
    known = old.survey.rescaled(jnp.sqrt(growth))
    is_lost = started & ~jnp.isfinite(sample.value)
    question = old.schedule.question(begins, usable, ages.steps, known.soundings > 0, is_lost)
    position = survey.Position(sample, updates, direction, norm, old)
    found, verdict = when(
        question.is_asked,
        lambda: survey.conduct(known, question, position, task),
        (known, survey.Verdict.none()),
    )
    uphill, retreats = verdict.uphill | (found.heading < 0), verdict.left_domain
    moves = usable & (~begins | verdict.confirmed) & ~uphill
    rejects = retreats & (old.health.broken_streak == 0)

    # 3. The step size, from the drift. Drift against a caller's constraint does not count.
    presmoothed = found.sees_momentum & old.motion.is_smooth
    ratio = jnp.minimum(found.alignment / c.alignment, 1) * old.motion.ratio(ages.age, presmoothed)
    step = steering.steer(old.step, ratio, growth, found.reach, later, c)
    # Until the curvature is known, the step is too small to do harm.
    blind = jnp.minimum(1e-3 * found.reach, jnp.where(started, old.step.value, jnp.inf))
    first = steering.StepSize.at(jnp.where(begins, blind, c.first_step * found.reach))
    step = optax.tree.where(begins | ((known.soundings == 0) & (found.soundings > 0)), first, step)
    halved = old.step._replace(value=jnp.where(rejects, old.step.value / 2, old.step.value))
    step = optax.tree.where(moves, step, halved)

    # 4. The average forgets as the gradient shrinks, and as the probes find it lagging.
    lag = c.lag_gain * jnp.maximum(found.lag.statistic - 1, 0) ** 2
    remembered = growth * jnp.exp(-c.power / later.span - lag / later.age)
    settles, unchanged = window.settle(old.window, flat)
    remembered = jnp.where(settles, unchanged, remembered)
    averaged = window.absorb(
        old.window, point, remembered, later.span, moves | settles, old.schedule.calls
    )

    # 5. The move: both momenta, or back to the average from outside the loss's domain.
    allowed = task.allowed(point, direction, step.value, norm.unit)
    motion = drift.advance(
        old.motion,
        allowed,
        norm,
        rate=jnp.where(moves, drift.drift_rate(later.age, c), 0),
        fast_rate=jnp.where(moves, 1 - c.momentum, 0),
        rescale=jnp.where(begins | retreats, 0, trees.divide(old.step.value, step.value)),
        measures=old.schedule.measures | (later.age < _YOUNG) | (surprises.streak > 0),
    )
    fast = motion.momentum
    if not trees.is_same(updates, sample.grad):
        # Momentum on top of momentum would swing.
        fast = optax.tree.where(presmoothed, allowed, fast)
    move = trees.scale(-step.value, trees.add_scaled(fast, c.drift_gain, motion.drift))
    move = optax.tree.where(retreats, trees.subtract(averaged.average, point), move)
    move = trees.zero_unless(moves | retreats, task.update(params, point, move))
    if task.proximal is not None:
        move = when(flat, lambda: task.nudge(params), move)

    return without_loss(move, params, old.schedule.calls), AdaSGDState(
        ages=optax.tree.where(moves, later, ages),
        step=step,
        metric=norm,
        motion=motion,
        window=averaged,
        survey=found,
        schedule=old.schedule.tick(),
        surprises=trees.zero_unless(~begins, optax.tree.where(usable, surprises, old.surprises)),
        clipped=trees.increment(old.clipped, moves & is_outlier),
        rejected=trees.increment(old.rejected, rejects),
        health=old.health.record(
            broken=~(moves | flat | verdict.mismatched | uphill),
            flat=flat,
            uphill=uphill,
            mismatched=verdict.mismatched,
        ),
    )


def from_constants(
    constants: Constants,
    weight_decay: Scalar = 0.0,
    mask: Any = None,
    projection: Callable[..., Tree] | None = None,
) -> optax.GradientTransformationExtraArgs:
    """`adasgd` with other constants, for ablations."""
    task = read_task(weight_decay, mask, projection)

    def update(updates: Tree, state: Any, params: Tree = None, **keywords: Any) -> tuple[Tree, Any]:
        return _update(constants, task, updates, state, params, keywords)

    return optax.GradientTransformationExtraArgs(functools.partial(blank, task), update)


def adasgd(
    *,
    weight_decay: Scalar = 0.0,
    mask: Any = None,
    projection: Callable[..., Tree] | None = None,
) -> optax.GradientTransformationExtraArgs:
    """The recommended optimizer: no learning rate, no schedule and no horizon.

    It takes RMS-normalized steps with fast and slow momentum. The step grows while the run
    drifts farther than a random walk would, and shrinks once it only shakes. A second gradient
    on one batch in 16 measures the curvature, and sets the length of the average that
    `eval_params` returns. Evaluate and ship that average.

    Args:
        weight_decay: Adds ½·weight_decay·‖params‖² to the loss. It is part of the objective,
            unlike AdamW's, whose strength depends on a learning rate.
        mask: Booleans shaped like (a prefix of) the parameters, or a function that gives
            them: which parameters decay.
        projection: `projection(params)` onto a convex set, as in `optax.projections`, or a
            proximal map `projection(params, step_size)`. Steps are then not normalized by
            coordinate, since that would move the solution.

    >>> import jax
    >>> import adasgd_jax as ag
    >>> tx, x = adasgd(), jnp.zeros(2)
    >>> step, state = jax.jit(ag.make_step(lambda x: jnp.sum((x - 300.0) ** 2), tx)), tx.init(x)
    >>> for _ in range(500):
    ...     x, state, value = step(x, state)
    >>> ag.eval_params(state, x).round().tolist()
    [300.0, 300.0]
    """
    return from_constants(Constants(), weight_decay, mask, projection)
