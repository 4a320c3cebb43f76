"""The rare second gradient on the current sample, and what is learned from it.

One probe answers every `Question`, so that the model is compiled only once more.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.classic import probes
from adasgd_jax.optimizers.classic.samples import Sample
from adasgd_jax.optimizers.default.lag import Lag
from adasgd_jax.optimizers.default.metric import Metric
from adasgd_jax.optimizers.default.schedule import Question
from adasgd_jax.optimizers.default.task import Task

if TYPE_CHECKING:
    from adasgd_jax.optimizers.default.state import AdaSGDState

# Before anything is known, a probe moves the parameters by this share of 1 + their size.
_FIRST_LENGTH = 1e-3
_SLOWEST_CURVATURE_RATE = 0.1
# The average lags if the loss still falls this share of the way to the iterate.
_LAG_SHARE = 0.25
# Only in the first steps must the parameters move exactly as the drift says.
_FIRST_STEPS = 8
_CONCORDANT = 0.9
_CONCORDANCE_RATE = 0.2


class Survey(NamedTuple):
    """What the probes have found. Lengths are step sizes along the metric's direction.

    Attributes:
        reach: The step to the minimum of a sample's parabola, 1/L̂, as a ratio of means.
        slope: The mean slope behind `reach`.
        soundings: The number of curvature probes that went into both.
        length: The next curvature probe's step.
        alignment: The squared cosine between the drift and the parameters' true motion.
        heading: −1 if the first motion was against the updates, else 1; zero until it shows.
        concordance: How far the updates keep the gradient's signs, from −1 to 1.
    """

    reach: jax.Array
    slope: jax.Array
    soundings: jax.Array
    length: jax.Array
    lag: Lag
    alignment: jax.Array
    heading: jax.Array
    concordance: jax.Array

    @classmethod
    def blank(cls, dtype: jnp.dtype) -> "Survey":
        zeros = cls(*(jnp.zeros((), dtype) for _ in cls._fields))  # type: ignore[arg-type]
        ones = {name: jnp.ones((), dtype) for name in ("alignment", "concordance")}
        return zeros._replace(lag=Lag.blank(dtype), **ones)

    @property
    def follows_gradient(self) -> jax.Array:
        return self.concordance >= _CONCORDANT

    @property
    def sees_momentum(self) -> jax.Array:
        """Whether an earlier link of the chain mixes other gradients in."""
        # Updates that keep opposing the gradient come from a penalty.
        return ~self.follows_gradient & (self.concordance > -0.5)

    def rescaled(self, factor: jax.Array) -> "Survey":
        """At a fixed curvature, lengths grow with the size of the gradient."""
        return self._replace(reach=self.reach * factor, length=self.length * factor)


class Verdict(NamedTuple):
    """What one probe says about this call."""

    confirmed: jax.Array
    mismatched: jax.Array
    uphill: jax.Array
    left_domain: jax.Array

    @classmethod
    def none(cls) -> "Verdict":
        return cls(*(jnp.asarray(False) for _ in cls._fields))


class Position(NamedTuple):
    """Where the run stands when it probes."""

    sample: Sample
    updates: Tree
    direction: Tree
    metric: Metric
    state: "AdaSGDState"


def conduct(survey: Survey, question: Question, at: Position, task: Task) -> tuple[Survey, Verdict]:
    sample, dtype = at.sample, at.sample.value.dtype
    params, direction = trees.widen(sample.params), at.direction
    trail = trees.subtract(params, at.state.window.average)
    along = jnp.where(question.curvature, survey.length, 0)
    back = jnp.select([question.lag, question.domain], [1 - _LAG_SHARE, 1.0], 0.0).astype(dtype)
    point = trees.add_scaled(params, -along, direction)
    point = task.feasible(trees.add_scaled(point, -back, trail))
    point = trees.cast_like(optax.tree.where(question.verify, params, point), sample.params)
    value, grad = probes.probe_gradient(sample, point)

    # The way that rounding and projection left, in a unit that keeps products in range.
    magnitude = trees.root(trees.inner(params, params) / trees.size(params))
    rounding = 4 * trees.resolution(sample.params) * magnitude
    stride = jnp.maximum(at.state.step.value, rounding)
    unit = jnp.where(question.curvature, along, stride)
    way = trees.scale(trees.divide(1.0, unit), trees.subtract(params, point))
    way = optax.tree.where(question.verify, direction, way)

    def slope_of(gradient: Tree) -> jax.Array:
        return trees.inner(trees.scale(1 / at.metric.unit, gradient), way)

    here = task.regularized(sample.grad, params)
    slope, bend = slope_of(here), slope_of(trees.subtract(here, task.regularized(grad, point)))
    is_finite = jnp.isfinite(value) & jnp.isfinite(bend)
    slope, bend = trees.zero_unless(is_finite, (slope, bend))

    trail = trees.scale(trees.divide(1.0, stride), trail)
    distance = trees.root(at.metric.inner(trail, trail))
    alignment, heading = _course(at, trail, distance, trees.divide(rounding, stride))
    concordance = _concordance(at.updates, sample.grad, at.metric.unit)
    known = survey._replace(
        heading=jnp.where(survey.heading == 0, heading, survey.heading),
        concordance=averaging.blend(survey.concordance, concordance, _CONCORDANCE_RATE),
    )

    first = _FIRST_LENGTH * (1 + magnitude)
    fresh = Survey.blank(dtype)._replace(reach=first, length=first, heading=survey.heading)
    sounded = _sound(known, jnp.abs(slope), jnp.abs(bend), is_finite, 1 + magnitude)
    descent = trees.divide(bend - slope, distance)
    lag = survey.lag.observe(descent)
    compared = known._replace(lag=lag, alignment=alignment)
    learned = optax.tree.where(question.verify, fresh, survey)
    learned = optax.tree.where(question.curvature, sounded, learned)
    learned = optax.tree.where(question.lag & is_finite, compared, learned)

    checks = question.verify & is_finite
    differs = probes.disagrees(sample, value) | (jnp.abs(bend) > jnp.abs(slope) / 4)
    mismatched = checks & (differs | at.state.health.distrusts)
    # Weight decay may point uphill too, but only a flipped sign does so in every coordinate.
    uphill = checks & ~mismatched & (concordance < -_CONCORDANT)
    verdict = Verdict(
        confirmed=checks & ~mismatched & ~uphill,
        mismatched=mismatched,
        uphill=uphill,
        left_domain=question.domain & jnp.isfinite(value),
    )
    return optax.tree.where(trees.all_finite(learned), learned, survey), verdict


def _course(
    at: Position, trail: Tree, distance: jax.Array, rounding: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Alignment and heading, from the `trail` between average and iterate, measured in steps."""
    motion = at.state.motion
    overlap = at.metric.inner(motion.drift, trail)
    cosine = trees.divide(-overlap, trees.root(motion.drift_square) * distance, 1.0)
    # Motion within rounding is no evidence, and a leap is a caller's projection of the start.
    travel = distance / trees.size(trail) ** 0.5
    is_moving, steps = travel > rounding, at.state.ages.steps
    shows_heading = is_moving & (steps > 0) & (steps <= _FIRST_STEPS)
    heading = jnp.where(shows_heading, jnp.where((cosine < -0.9) & (travel < 20), -1, 1), 0)
    return jnp.where(is_moving, cosine**2, 1), heading.astype(cosine.dtype)


def _concordance(updates: Tree, grad: Tree, unit: jax.Array) -> jax.Array:
    """1 after clipping, freezing or a diagonal preconditioner, and less after momentum."""
    if trees.is_same(updates, grad):
        return jnp.ones_like(unit)
    updates = trees.scale(1 / unit, updates)
    most = trees.inner(*jax.tree.map(jnp.abs, (updates, grad)))
    return trees.divide(trees.inner(updates, grad), most, 1.0)


def _sound(
    survey: Survey, slope: jax.Array, bend: jax.Array, is_finite: jax.Array, scale: jax.Array
) -> Survey:
    """Averages in a slope and its fall `bend` over the probe, for parameters of size `scale`."""
    rate = jnp.maximum(averaging.p_ema_rate(survey.soundings, 1.0), _SLOWEST_CURVATURE_RATE)
    earlier_bend = survey.slope * trees.divide(survey.length, survey.reach)
    mean_slope, mean_bend = averaging.blend((survey.slope, earlier_bend), (slope, bend), rate)
    # A flat sample shows only that the minimum is far.
    farthest = 100 * jnp.minimum(jnp.maximum(survey.length, survey.reach), scale)
    reach = jnp.minimum(trees.divide(survey.length * mean_slope, mean_bend, farthest), farthest)
    length = jnp.minimum(reach, 4 * survey.length)
    measured = Survey(reach, mean_slope, survey.soundings + 1, length, *survey[4:])
    # A probe that rounding swallowed must grow, and one that left the domain must shrink.
    retry = jnp.where(is_finite, jnp.minimum(4 * survey.length, scale), survey.length / 4)
    retry = jnp.maximum(retry, jnp.finfo(retry.dtype).eps * scale)
    return optax.tree.where(slope > 0, measured, survey._replace(length=retry))
