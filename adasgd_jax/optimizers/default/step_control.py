"""The step size η: steered by the drift, and bounded by a budget."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax.optimizers.default.blocks import Blocks
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.metric import NULL
from adasgd_jax.optimizers.default.momentum import Drift, rates
from adasgd_jax.optimizers.default.size import Absorbed, Clocks

_WIDE = 400**2


class Control(NamedTuple):
    """The first five have an entry for each block.

    Attributes:
        step: η, the change of a coordinate whose gradient is steady.
        depth: The recent mean of ρ². A single coordinate's is too noisy to show a well.
        start: The root mean square of the block's leaf at the start.
        extent: Its mean over the journey.
        path: `start` plus the length of all steps since.
        rise: log(G/its lowest value), up to ½, so that one small gradient is soon forgotten.
        fall: log(its peak/G), which fades.
        signal: The long-run mean of the signal share.
    """

    step: jax.Array
    depth: jax.Array
    start: jax.Array
    extent: jax.Array
    path: jax.Array
    rise: jax.Array
    fall: jax.Array
    signal: jax.Array


def begin(squares: jax.Array, blocks: Blocks, c: Constants) -> Control:
    """From each block's mean square of the parameters. Nothing else gives a step its unit."""
    leaf = trees.root(blocks.over_leaf(squares))
    size = jnp.where(squares > 0, trees.root(squares), leaf)
    # Steps that agree across an n × n matrix change its output √n times as much as random ones.
    narrow = jnp.clip((_WIDE / blocks.counts.max()) ** 0.25, 1, c.narrowest)
    # A small model's start is not random, though, but a guess that may be good.
    share = c.first_step * (narrow if blocks.kind == "leaf" else 1)
    step = jnp.where(size > 0, share * size, c.first_step_at_zero * narrow)
    start, zero = jnp.where(leaf > 0, leaf, c.size_at_zero), jnp.zeros((), blocks.dtype)
    return Control(step, jnp.ones_like(step), start, start, start, zero, zero, zero)


def _extent(
    squares: jax.Array, start: jax.Array, shares: jax.Array, clean: jax.Array, blocks: Blocks
) -> jax.Array:
    """The size of a block's leaf, or less where the block's gradient is above the others'.

    The weight of a feature that is k times as large must be k times as small. In noise a
    coordinate may not outgrow its leaf's budget, or an early lead would feed itself.
    """
    logs = jnp.log(jnp.maximum(shares, NULL)) / 2
    unit = jnp.exp(blocks.over_leaf(logs) - logs)
    own = unit * trees.root(blocks.over_leaf(squares / unit**2))
    own = jnp.maximum(own, start * jnp.minimum(unit, 1))
    leaf = jnp.maximum(trees.root(blocks.over_leaf(squares)), start)
    return jnp.maximum(jnp.minimum(own, leaf), clean**2 * trees.root(squares))


def _voted(
    old: Control, drift: Drift, clean: jax.Array, rate: jax.Array, blocks: Blocks, c: Constants
) -> tuple[jax.Array, jax.Array]:
    """The change of log η that the drift asks for, and the next `depth`."""
    progress = drift.progress
    if blocks.kind == "coordinate":
        # A stiff oscillation is worth its cost only while the parameters advance.
        depth = drift.ratio * jnp.minimum(trees.divide(drift.smooth_walk, drift.walk), 1)
        depth = averaging.blend(old.depth, jnp.maximum(depth, progress), rate)
        # One coordinate's drift may be chance, so it leans on the others'.
        surge = progress.mean() - 1
        progress = averaging.blend(blocks.over_leaf(progress), progress, clean)
    else:
        depth, surge = drift.ratio, progress - 1
    vote = c.growth * progress + c.surge * jnp.maximum(surge, 0)
    vote -= c.decay * jnp.maximum(1 - depth / c.well, 0)
    return jnp.minimum(rate * vote, c.fastest_growth), jnp.minimum(depth, 1)


def steer(
    old: Control,
    drift: Drift,
    squares: jax.Array,
    shares: jax.Array,
    found: Absorbed,
    clocks: Clocks,
    blocks: Blocks,
    c: Constants,
    is_careful: bool,
) -> tuple[Control, jax.Array]:
    """The next control, and how calm the run is: from 1 down to 0 if its steps are being undone."""
    signal = averaging.blend(old.signal, drift.signal, clocks.rate(c.long_memory))
    clean = jnp.minimum(2 * signal, 1)
    vote, depth = _voted(old, drift, clean, rates(clocks, c)[1], blocks, c)
    # η follows the gradient to each new low, so that vanishing gradients are not blown up. It
    # comes back only with a sudden rebound: a slow rise may be the step's own doing.
    change, fading = jnp.log(found.growth) / 2, c.power / clocks.span
    step = old.step * jnp.exp(vote + jnp.minimum(old.rise + change, 0))
    # Such an event is noise, however straight the path has been, so η goes to a random walk's.
    affordable = c.budget * old.extent * jax.lax.rsqrt(clocks.span)
    step = jnp.clip(affordable, step * jnp.exp(-found.rebound), step * jnp.exp(found.rebound))
    rise = jnp.clip(old.rise + change - fading, 0, 0.5)
    fall = jnp.maximum(old.fall * (1 - fading) - change, 0)

    # The budget: a walk of t such steps stays within the parameters' size. Correlated steps walk
    # farther. But while the path is hardly longer than the way it has come, t does not run.
    walked = clocks.span * jnp.maximum(signal * (2 / c.momentum_rate - 1), 1)
    size = jnp.maximum(trees.root(blocks.over_leaf(squares)), old.start)
    detour = 4 * jnp.log(jnp.maximum(old.path / size, 1)) + c.settling * fall * (1 - clean) ** 2
    # A straight path that steepens another leaf's slope without end is a spiral, as in a game.
    steepest = clean * blocks.over_leaf(trees.root(shares)).max()
    detour += c.settling * jnp.maximum(steepest - c.steepening, 0)
    time = jnp.exp(jnp.minimum(jnp.log(c.straight_time) + detour, jnp.log(walked)))
    rate = jnp.minimum(c.long_memory / jnp.minimum(time, clocks.span), 1)
    extent = averaging.blend(old.extent, _extent(squares, old.start, shares, clean, blocks), rate)
    spent = jnp.maximum(time, c.careful_time) if is_careful else time
    step = jnp.minimum(step, c.budget * extent * jax.lax.rsqrt(spent) * jnp.exp(-fall / 2))

    step = jnp.maximum(step, jnp.finfo(step.dtype).tiny ** 0.75)
    waste = jnp.maximum(time.mean() / clocks.span - 1, 0) / 2
    control = Control(step, depth, old.start, extent, old.path, rise, fall, signal)
    return control, (1 - drift.swing) / (1 + waste**2)
