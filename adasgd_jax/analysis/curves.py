"""Rates, plateaus and crossings, read off one cell of a sweep's result."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_choice, require_range
from adasgd_jax.sweeps import SweepResult, statistics

_RESAMPLES = 1000


class Estimate(NamedTuple):
    """A `value` with its confidence interval."""

    value: float
    lower: float
    upper: float


def mean_estimate(values: np.ndarray, confidence: float) -> Estimate:
    """The mean of one independent value from each run, with Student's interval."""
    require_range("confidence", confidence, 0, 1, "()")
    return Estimate(*map(float, statistics.mean_band(statistics.moments(values), confidence)[:3]))


def _runs(
    result: SweepResult, metric: str, start: float = 0, stop: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The recorded steps from `start` to `stop`, and the metric there, by (seed, step)."""
    require_choice("metric", metric, [str(name) for name in result.metrics])
    values = result.metrics[metric]
    if values.dims != ("seed", "step"):
        raise ValueError(
            f"{metric!r} must have the axes (seed, step), but has {values.dims}; keep every run, "
            "and choose one cell with result.sel(...)"
        )
    # Leaving such runs out would flatter the method.
    if lost := int(result.diverged.sum()):
        raise FloatingPointError(f"{lost} of {result.diverged.size} runs diverged")
    inside = (result.steps >= start) & (result.steps <= stop)
    if not inside.any():
        raise ValueError(f"no step from {start} to {stop} was recorded")
    return result.steps[inside], values.to_numpy()[:, inside].astype(float)


def _log_slope(
    steps: np.ndarray, values: np.ndarray, axis: Callable[..., np.ndarray], confidence: float
) -> Estimate:
    """The slope of the mean's logarithm against `axis(steps)`.

    The points of one run depend on each other, so the interval resamples whole runs.
    """
    require_range("confidence", confidence, 0, 1, "()")
    if len(steps) < 2 or len(values) < 2:
        raise ValueError(
            "a fit needs two or more runs, and two or more recorded steps in its range"
        )
    if not np.all(values.mean(axis=0) > 0):
        raise ValueError("the metric's mean must be positive from start to stop; stop earlier")
    centred = axis(steps) - axis(steps).mean()
    even = np.full(len(values), 1 / len(values))
    resampled = np.random.default_rng(0).multinomial(len(values), even, _RESAMPLES) * even
    # A resample may hold only runs that have reached zero, which counts as a very steep fall.
    means = np.maximum(np.vstack([even, resampled]) @ values, np.finfo(float).tiny)
    slopes = np.log(means) @ centred / (centred @ centred)
    lower, upper = np.quantile(slopes[1:], [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(float(slopes[0]), float(lower), float(upper))


def power_law(
    result: SweepResult,
    metric: str = "suboptimality",
    *,
    start: float = 1,
    stop: float = math.inf,
    confidence: float = 0.95,
) -> Estimate:
    """The exponent s in E[metric] ∝ nˢ, fitted to the steps from `start` to `stop`."""
    require_range("start", start, 0, ends="()")
    return _log_slope(*_runs(result, metric, start, stop), np.log, confidence)


def linear_rate(
    result: SweepResult,
    metric: str = "suboptimality",
    *,
    start: float = 0,
    stop: float = math.inf,
    confidence: float = 0.95,
) -> Estimate:
    """The rate c in E[metric] ∝ exp(−cn), fitted to the steps from `start` to `stop`."""
    return _log_slope(*_runs(result, metric, start, stop), np.negative, confidence)


def plateau(
    result: SweepResult,
    metric: str = "suboptimality",
    *,
    start: float,
    stop: float = math.inf,
    confidence: float = 0.95,
) -> Estimate:
    """The metric's mean over the runs and the recorded steps from `start` to `stop`."""
    return mean_estimate(_runs(result, metric, start, stop)[1].mean(axis=1), confidence)


def steps_to_reach(result: SweepResult, level: float, metric: str = "suboptimality") -> float:
    """The first recorded step from which the metric's mean stays at most `level`, or infinity."""
    require_range("level", level)
    steps, values = _runs(result, metric)
    above = np.flatnonzero(~(values.mean(axis=0) <= level))
    return float(np.append(steps, math.inf)[above[-1] + 1 if above.size else 0])


def last_crossing(
    result: SweepResult, envelope: ArrayLike, metric: str = "suboptimality"
) -> np.ndarray:
    """For each run, the last recorded step at which it is above `envelope`; −1 if there is none.

    This checks an almost-sure result path by path: by Theorem 2.16, a bound bₙ on the mean
    makes every path end below sₙbₙ if Σ1/sₙ is finite.

    Args:
        result: One cell of a sweep.
        envelope: A number, or one for each of `result.steps`.
        metric: A name in the result.
    """
    steps, values = _runs(result, metric)
    if np.shape(envelope) not in ((), steps.shape):
        raise ValueError(f"envelope must be one number or {len(steps)}, got {np.shape(envelope)}")
    return np.where(values <= np.asarray(envelope, float), -1, steps).max(axis=1)
