"""Gathers the records of pieces into the arrays of a result."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray

from adasgd_jax.sweeps import limits, statistics
from adasgd_jax.sweeps.simulation import ERROR, FAULT

ERROR_MEASURES = ("suboptimality", "objective", "loss")
_BLOW_UP = 1e8


def _diverged(records: dict[str, np.ndarray]) -> np.ndarray:
    """Not finite at some record, or 10⁸ times worse at the last than at the first."""
    error = records[ERROR].astype(float)
    finite = np.isfinite(error).all(axis=-1)
    return ~finite | (error[..., -1] / _BLOW_UP > np.maximum(np.abs(error[..., 0]), 1))


def _is_metric(name: str) -> bool:
    return name != ERROR and not name.startswith(FAULT)


def common_metrics(records: Iterable[dict[str, Any]], taken: Iterable[str]) -> dict[str, Any]:
    """For each metric of any group, an empty array of its shape and of a dtype that has NaN."""
    metrics: dict[str, Any] = {}
    for record in records:
        for name, like in record.items():
            if name in taken or not name:
                raise ValueError(f"{name!r} cannot name a metric")
            if np.issubdtype(like.dtype, np.complexfloating):
                raise ValueError(f"the metric {name!r} is complex; record its parts")
            if name in metrics and metrics[name].shape != like.shape:
                raise ValueError(f"the metric {name!r} must have one shape over the whole grid")
            dtype = np.result_type(like.dtype, np.float32, metrics.get(name, like).dtype)
            metrics[name] = np.broadcast_to(np.zeros((), dtype), like.shape)
    names = sorted(filter(_is_metric, metrics), key=lambda name: name not in ERROR_MEASURES)
    return {name: metrics[name] for name in names}


class Collector:
    """Keeps every run, or with `summary` only the moments over the runs that did not diverge.

    Attributes:
        values: Each metric, with the axes (*cells, seeds or statistics, recorded steps, …).
        diverged: A flag for each run, or a count for each cell.
        faults: The same for each fault that occurred in a run that did not diverge.
    """

    def __init__(
        self,
        metrics: dict[str, Any],
        axes: dict[str, list[Any]],
        seeds: int,
        steps: np.ndarray,
        summary: bool,
    ):
        self.axes, self.seeds, self.steps, self.summary = axes, seeds, steps, summary
        cells, records = tuple(map(len, axes.values())), len(steps)
        leading = (*cells, len(statistics.MOMENTS) if summary else seeds, records)
        dtypes = {name: np.dtype(float) if summary else x.dtype for name, x in metrics.items()}
        entry = sum(like.size * dtypes[name].itemsize for name, like in metrics.items())
        limits.require_room(math.prod(leading) * entry)
        self.values = {
            name: np.full((*leading, *like.shape), np.nan, dtypes[name])
            for name, like in metrics.items()
        }
        self.diverged = np.zeros(cells, int) if summary else np.zeros((*cells, seeds), bool)
        self.faults: dict[str, np.ndarray] = {}

    def _mark(self, flags: np.ndarray, place: tuple[Any, ...], marked: np.ndarray) -> None:
        if self.summary:
            flags[place[:-1]] += marked.sum()
        else:
            flags[place] = marked

    def add(self, cells: np.ndarray, seeds: range, records: dict[str, np.ndarray]) -> None:
        """`cells` holds the index of each setting, with −1 for a whole axis."""
        diverged = _diverged(records)
        metrics = {name: values for name, values in records.items() if _is_metric(name)}
        faults = {
            name.removeprefix(FAULT): values[..., -1] & ~diverged
            for name, values in records.items()
            if name.startswith(FAULT)
        }
        faults = {code: flags for code, flags in faults.items() if flags.any()}
        self.faults = {code: np.zeros_like(self.diverged) for code in faults} | self.faults
        for row, indices in enumerate(cells.tolist()):
            cell = tuple(slice(None) if index < 0 else index for index in indices)
            place = (*cell, slice(seeds.start, seeds.stop))
            self._mark(self.diverged, place, diverged[row])
            for code, flags in faults.items():
                self._mark(self.faults[code], place, flags[row])
            for name, values in metrics.items():
                if self.summary:
                    earlier = self.values[name][tuple(max(index, 0) for index in indices)]
                    fresh = statistics.moments(values[row][~diverged[row]])
                    self.values[name][cell] = statistics.merge(earlier, fresh)
                else:
                    self.values[name][place] = values[row]

    def labelled(self, has_optimizers: bool) -> tuple[Any, Any, Any]:
        """The metrics, `diverged` and the faults with named axes."""
        runs: dict[str, Any] = {"seed": np.arange(0 if self.summary else self.seeds)}
        per_run = self.axes if self.summary else self.axes | runs
        coords = per_run | ({"statistic": list(statistics.MOMENTS)} if self.summary else {})
        coords |= {"step": self.steps}
        variables = {
            f"recorded_{name}" if name in self.axes else name: (
                (*coords, *(f"{name}_{i}" for i in range(values.ndim - len(coords)))),
                values,
            )
            for name, values in self.values.items()
        }
        faults = {code: (list(per_run), self.faults[code]) for code in sorted(self.faults)}
        parts: tuple[Any, ...] = (
            xarray.Dataset(variables, coords),
            xarray.DataArray(self.diverged, per_run, list(per_run), name="diverged"),
            xarray.Dataset(faults, per_run),
        )
        return parts if has_optimizers else tuple(p.squeeze("optimizer", drop=True) for p in parts)
