"""Statistics over runs, which lie along the first axis. A NaN is a run left out."""

import numpy as np

MOMENTS = ("mean", "std", "runs")


@np.errstate(all="ignore")
def moments(values: np.ndarray) -> np.ndarray:
    """The mean, the standard deviation about it (without Bessel's correction), and the count."""
    values = values.astype(float)
    runs = np.sum(~np.isnan(values), axis=0)
    mean = np.nansum(values, axis=0) / runs
    return np.stack([mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / runs), runs])


@np.errstate(all="ignore")
def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The moments of two sets of runs together (Chan, Golub and LeVeque, 1979)."""
    first, second = (np.where(part[2] > 0, part, 0) for part in (first, second))
    runs = first[2] + second[2]
    share, shift = second[2] / runs, second[0] - first[0]
    variance = (1 - share) * (first[1] ** 2 + share * shift**2) + share * second[1] ** 2
    return np.stack([first[0] + share * shift, np.sqrt(variance), runs])


@np.errstate(all="ignore")
def mean_band(moments: np.ndarray, confidence: float) -> np.ndarray:
    """The mean, the ends of its Student interval, and the count."""
    from scipy.special import stdtrit

    mean, std, runs = moments[0], moments[1], np.nan_to_num(moments[2])
    half = stdtrit(runs - 1, (1 + confidence) / 2) * std / np.sqrt(runs - 1)
    half = np.where(np.isinf(mean), 0, half)
    return np.stack([mean, mean - half, mean + half, runs])


@np.errstate(all="ignore")
def with_more_runs(moments: np.ndarray, value: float, count: np.ndarray) -> np.ndarray:
    """The moments with `count` further runs, all at `value`."""
    more = np.stack([np.full(count.shape, value), np.zeros(count.shape), count])
    return np.where(count > 0, merge(moments, more), moments)


@np.errstate(all="ignore")
def quantile_band(values: np.ndarray, level: float, confidence: float) -> np.ndarray:
    """The quantile, the order statistics that enclose it with `confidence`, and the count.

    With too few runs for that confidence, the band ends at the extreme run.
    """
    from scipy.stats import binom

    ordered = np.sort(values, axis=0)
    runs = np.sum(~np.isnan(values), axis=0)
    counts, where = np.unique(runs, return_inverse=True)

    def rank(share: float) -> np.ndarray:
        found = np.maximum(binom.ppf((1 - confidence) / 2, counts, share).astype(int) - 1, 0)
        return found[where].reshape(runs.shape)

    def at(index: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, index.astype(int)[None], axis=0)[0]

    position = level * (runs - 1)
    below, above, share = at(np.floor(position)), at(np.ceil(position)), position % 1
    quantile = np.where(below == above, below, (1 - share) * below + share * above)
    return np.stack([quantile, at(rank(level)), at(runs - 1 - rank(1 - level)), runs])
