"""The constants of `adasgd`. They are open for ablations, and not meant to be tuned."""

from typing import NamedTuple

from adasgd_jax._core.trees import Scalar


class Constants(NamedTuple):
    """s counts the steps since the latest start, and τ those at the gradient's present size."""

    # The gradient's size is averaged at the rate size_memory/τ, and no faster than this.
    size_memory: Scalar = 6.0
    fastest_forgetting: Scalar = 0.025
    # A gradient's square is cut to (outlier + τ) times the mean, so the bias vanishes.
    outlier: Scalar = 9.0
    # The metric and the signal share are averaged at the rate long_memory/s.
    long_memory: Scalar = 3.0

    # The rates of the fast momentum and of the drift, drift_memory/τ, and the drift's weight.
    momentum_rate: Scalar = 0.15
    drift_memory: Scalar = 4.0
    drift_gain: Scalar = 2.0
    # Drift counts in full if the parameters have moved by 1/slack of it.
    slack: Scalar = 3.0
    # Signal that is not in the drift counts as noise, with this weight.
    swing_weight: Scalar = 0.5
    # Between this share of it and twice that, d + optimism·(d − m) takes the momenta's place.
    least_swing: Scalar = 0.05
    optimism: Scalar = 0.3
    # A swing is remembered, and fades at this share of the drift's rate.
    swing_fading: Scalar = 0.2

    # The first step is this share of the parameters' size. At zero it is absolute, as is the size.
    first_step: Scalar = 6e-3
    first_step_at_zero: Scalar = 3.6e-3
    size_at_zero: Scalar = 0.3
    # In a narrow model it is longer, by up to this factor.
    narrowest: Scalar = 5.0
    # log η moves at the drift's rate times growth·π + surge·(π − 1)₊ − decay·(1 − ρ²/well)₊.
    growth: Scalar = 0.07
    surge: Scalar = 0.3
    decay: Scalar = 0.4
    well: Scalar = 0.07
    fastest_growth: Scalar = 0.4
    # η is at most budget·size/√t. On a straight path t is straight_time, but at least careful_time
    # in a network. Once a noisy gradient has fallen, t grows like that fall to the power settling.
    budget: Scalar = 1.5
    straight_time: Scalar = 1.5
    careful_time: Scalar = 160.0
    settling: Scalar = 40.0
    # log t also grows at that slope where a clean gradient stays this far above its recent size.
    steepening: Scalar = 1.25

    # The average's weights grow like s^power, and steeper by up to lag·π².
    power: Scalar = 0.3
    lag: Scalar = 12.0

    # A run starts afresh when its signal share has long been unusual, and ρ² is above this.
    alarm: Scalar = 1.5
