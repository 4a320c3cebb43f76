"""The constants of `adasgd`. They are open for ablations, and not meant to be tuned."""

from typing import NamedTuple

from adasgd_jax._core.trees import Scalar


class Constants(NamedTuple):
    """None has a unit, so the rule does not depend on the scale of the loss.

    τ and s are the two clocks of `ages.Ages`.
    """

    # The gradient's size is averaged at the rate size_memory/τ, and no faster than this.
    size_memory: Scalar = 6.0
    fastest_forgetting: Scalar = 0.025
    # Its split over the coordinates at the rate share_memory/s, with a floor on each square.
    share_memory: Scalar = 2.0
    share_floor: Scalar = 1e-10
    # In time a step is also divided by √(1 − trust + trust·share), so at most √5 times as long.
    trust: Scalar = 0.8
    # A gradient's square is cut to (outlier + τ) times the mean, so the bias vanishes.
    outlier: Scalar = 9.0

    # Fast momentum, which makes steps up to 2(1 + β)/((1 − β)L) = 38/L stable.
    momentum: Scalar = 0.9
    # Slow momentum, the drift, is averaged at the rate drift_memory/τ and added with this gain.
    drift_memory: Scalar = 4.0
    drift_gain: Scalar = 3.0

    # The step is steered toward this ratio ρ² of the drift's square to that of a random walk.
    drift_target: Scalar = 0.2
    growth: Scalar = 0.07
    decay: Scalar = 0.4
    # The step follows the gradient's size below a peak that fades like s^−peak_memory, but not
    # when the mean square of vanishing gradients jumps by the factor `jolt`.
    peak_memory: Scalar = 0.3
    jolt: Scalar = 1.1
    # The drift counts in full if its squared cosine to the true motion is above this.
    alignment: Scalar = 0.25
    # In units of 1/L̂: the first step, the least one on a steady slope, and the largest.
    first_step: Scalar = 0.015
    steady_step: Scalar = 0.3
    largest_step: Scalar = 40.0

    # The average's weights grow like s^power, for a variance (1 + p)²/(1 + 2p) times the least.
    power: Scalar = 0.3
    # At a t-statistic above 1 for its lag, they grow like τ^(lag_gain·(t − 1)²) as well.
    lag_gain: Scalar = 3.0

    # A run starts afresh after so many large gradients, or a surge of lag above alarm·log(n).
    surprises: Scalar = 8.0
    alarm: Scalar = 1.0
