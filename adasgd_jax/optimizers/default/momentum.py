"""Momentum on two time scales, and what their sizes say about the run.

The drift w is the mean direction over the last quarter of the run. Pure noise gives it the size
of a random walk. If it is larger, the run is still travelling. If it is far smaller, the run is
caught in a well and only shakes. Signal that is in the fast momentum m and not in w is a swing:
the mark of ordered data, of a game, or of a delay in the caller's chain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax.optimizers.default.blocks import pooled
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.size import Absorbed, Clocks
from adasgd_jax.optimizers.default.views import Leaves


class Squares(NamedTuple):
    """Each block's mean square of the direction, of m and of w, and the real part of w's."""

    direction: jax.Array
    momentum: jax.Array
    drift: jax.Array
    realized: jax.Array


class Mixture(NamedTuple):
    """The weights of the direction, of m and of w in a step. Their sum is at most 1."""

    direction: jax.Array
    momentum: jax.Array
    drift: jax.Array

    def of(self, *parts: jax.Array) -> jax.Array:
        d, m, w = (share.astype(x.dtype) * x for share, x in zip(self, parts, strict=True))
        return d + m + w


class Drift(NamedTuple):
    """The statistics of the momenta. The first four have an entry for each block.

    Attributes:
        walk: The expected square of w if the directions were independent.
        smooth_walk: The same as m implies it, which does not see a stiff direction oscillate.
        ratio: ρ², the square of w over that of a random walk.
        progress: The same for the part of w that the parameters followed, with swings as noise.
        swing: The share of m's square that is signal and not in w, at its recent peak.
        power: The direction's square, averaged like m.
        signal: The share of `power` that is in m.
    """

    walk: jax.Array
    smooth_walk: jax.Array
    ratio: jax.Array
    progress: jax.Array
    swing: jax.Array
    power: jax.Array
    signal: jax.Array


def rates(clocks: Clocks, c: Constants) -> tuple[jax.Array, jax.Array]:
    """Those of m and w."""
    slow = c.drift_memory / (clocks.age + c.drift_memory - 1)
    return jnp.maximum(c.momentum_rate, slow), slow


def mixture(
    drift: Drift,
    calm: jax.Array,
    signal: jax.Array,
    surprise: jax.Array,
    clocks: Clocks,
    c: Constants,
) -> Mixture:
    """Momentum lags, and a lag feeds a swing. So in a swing the direction itself takes over.

    It even runs a little ahead, as in optimistic descent (Daskalakis et al., 2018). Weights
    that followed the swing's phase would bias the result, so `signal` is the long-run share.
    """
    fast, slow = rates(clocks, c)
    # The swing is measured between the two time scales, and says nothing when they are close.
    apart = jnp.maximum(1 - 1.5 * slow / fast, 0)
    prompt = jnp.clip((drift.swing / c.least_swing - 1) * apart, 0, 1)
    # A stiff oscillation leaves less in m than noise would, and only momentum damps it.
    prompt *= jnp.clip(signal * (2 / fast - 1) - 0.5, 0, 1)
    # A change of the problem must last until the alarm has rung, or the average would miss it.
    prompt *= jnp.clip(3 - surprise, 0, 1)
    rest = (1 - prompt) / (1 + c.drift_gain)
    return Mixture(
        prompt * (1 + c.optimism), rest - prompt * c.optimism, rest * c.drift_gain * calm
    )


def realized(drift: Leaves, way: Leaves, params: Leaves, scale: Leaves, blur: jax.Array) -> Leaves:
    """w², but no more than the `way` from the parameters to their average confirms, with its sign.

    `scale` turns that way into units of w. Motion below the share `blur` may have been rounded off.
    """

    def confirmed(w: jax.Array, way: jax.Array, x: jax.Array, scale: jax.Array) -> jax.Array:
        return jnp.clip(scale * (w * way + blur.astype(x.dtype) * jnp.abs(w * x)), -w * w, w * w)

    return list(map(confirmed, drift, way, params, scale))


def observe(
    old: Drift,
    squares: Squares,
    found: Absorbed,
    weights: jax.Array,
    clocks: Clocks,
    c: Constants,
) -> Drift:
    """The old squares are carried over to the gradient's new unit. `weights` pool the blocks."""
    fast, slow = rates(clocks, c)
    # An average at the rate r keeps the share r/(2 − r) of white noise's square.
    kept_fast, kept_slow = fast / (2 - fast), slow / (2 - slow)
    forgotten = ((1 - slow) / found.change) ** 2
    walk = forgotten * old.walk + slow**2 * squares.direction
    smooth_walk = forgotten * old.smooth_walk + slow**2 * squares.momentum / kept_fast
    noise = jnp.minimum(walk, smooth_walk)

    in_momentum = smooth_walk * kept_fast / kept_slow
    total = pooled(in_momentum, weights)
    white = kept_fast * pooled(walk, weights) / kept_slow
    swing = jnp.maximum(trees.divide(total - white - pooled(squares.drift, weights), total), 0)

    power = averaging.blend(old.power / found.growth, pooled(squares.direction, weights), fast)
    progress = trees.divide(squares.realized, noise + c.swing_weight * swing * in_momentum)
    return Drift(
        walk=walk,
        smooth_walk=smooth_walk,
        ratio=trees.divide(squares.drift, noise),
        progress=jnp.maximum(progress, 0),
        # Twice in each turn a slow swing looks like a drift, and momentum would feed it anew.
        swing=jnp.maximum(swing, old.swing * jnp.exp(-c.swing_fading * slow)),
        power=power,
        signal=jnp.minimum(trees.divide(pooled(squares.momentum, weights), power), 1),
    )
