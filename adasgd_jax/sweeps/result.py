"""The result of a sweep."""

from __future__ import annotations

import dataclasses
import json
import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from adasgd_jax._core.validation import require_choice, require_count, require_range
from adasgd_jax.sweeps import recovery, statistics, storage, tuning
from adasgd_jax.sweeps.collecting import ERROR_MEASURES
from adasgd_jax.sweeps.simulation import FAULT


def _band(values: xarray.DataArray, center: str | float, confidence: float) -> xarray.Dataset:
    """From runs along `seed`, or moments along `statistic`."""
    require_range("confidence", confidence, 0, 1, "()")
    if isinstance(center, str):
        require_choice("center", center, ("mean", "median"))
    else:
        require_range("center", center, 0, 1)
    if "statistic" in values.dims:
        if center != "mean":
            raise ValueError("a quantile needs every run, but this sweep kept summaries alone")
        values = values.transpose("statistic", ...)
        band = statistics.mean_band(values.to_numpy(), confidence)
    else:
        values = values if "seed" in values.dims else values.expand_dims("seed")
        values = values.transpose("seed", ...)
        if center == "mean":
            band = statistics.mean_band(statistics.moments(values.to_numpy()), confidence)
        else:
            level = 0.5 if isinstance(center, str) else center
            band = statistics.quantile_band(values.to_numpy(), level, confidence)
    names = (center_name(center), "lower", "upper", "runs")
    like = values.isel({values.dims[0]: 0}, drop=True)
    like = like.rename({name: f"grid_{name}" for name in names if name in like.coords})
    return xarray.Dataset({n: like.copy(data=x) for n, x in zip(names, band, strict=True)})


def center_name(center: str | float) -> str:
    return center if isinstance(center, str) else "quantile"


@dataclasses.dataclass(frozen=True, eq=False)
class SweepResult:
    """Metrics with named axes.

    Attributes:
        metrics: Each metric, with the axes (optimizer, *grid, seed, step). `optimizer` is
            there if a dict of them was given. With `keep="summary"`, the axis `statistic`
            (mean, std, runs) stands in place of `seed`.
        diverged: A flag for each run, or with `keep="summary"` a count for each cell.
        settings: The seeds, steps, precision, sampler and versions that made the result.
        faults: Like `diverged`, for each fault that `check` found at the end of another run.
    """

    metrics: xarray.Dataset
    diverged: xarray.DataArray
    settings: dict[str, Any]
    faults: xarray.Dataset = dataclasses.field(default_factory=xarray.Dataset)

    @property
    def steps(self) -> np.ndarray:
        """The recorded steps."""
        return np.atleast_1d(self.metrics["step"])

    def _each(self, method: str, indexers: Mapping[str, Any]) -> SweepResult:
        metrics = getattr(self.metrics, method)(indexers)
        diverged, faults = (
            getattr(part, method)({a: at for a, at in indexers.items() if a in part.dims})
            for part in (self.diverged, self.faults)
        )
        return SweepResult(metrics, diverged, self.settings, faults)

    def sel(self, /, **labels: Any) -> SweepResult:
        """The part at the given labels, as in `result.sel(optimizer="ideal", L=100)`.

        A label may be an array from `idxmin`, which gives each cell its own.
        """
        for axis, at in labels.items():
            if isinstance(at, xarray.DataArray):
                # The step at which it was chosen would clash with the axis of all steps.
                labels[axis] = at.reset_coords(drop=True)
        return self._each("sel", labels)

    def metric(self, name: str | None = None) -> xarray.DataArray:
        """The metric of that name, even if a grid axis has it too; by default the error."""
        stored = {str(key): key for key in self.metrics.data_vars}
        stored |= {
            str(a): f"recorded_{a}" for a in self.metrics.coords if f"recorded_{a}" in stored
        }
        if name is None:
            name = next((error for error in ERROR_MEASURES if error in stored), next(iter(stored)))
        require_choice("metric", name, stored)
        return self.metrics[stored[name]]

    def _counted(self, metric: str | None, diverged: float | str) -> xarray.DataArray:
        """The metric, with the value `diverged` for each such run."""
        if diverged != "drop" and not isinstance(diverged, numbers.Real):
            raise ValueError(f'diverged must be a number or "drop", got {diverged!r}')
        values = self.metric(metric)
        if "statistic" not in values.dims:
            return values.where(~self.diverged, np.nan if diverged == "drop" else diverged)
        if diverged == "drop":
            return values
        values = values.transpose("statistic", ...)
        count = self.diverged.variable.set_dims(values[0].sizes).to_numpy()
        return values.copy(
            data=statistics.with_more_runs(values.to_numpy(), float(diverged), count)
        )

    def summary(
        self,
        metric: str | None = None,
        center: str | float = "mean",
        confidence: float = 0.95,
        *,
        diverged: float | str = np.inf,
    ) -> xarray.Dataset:
        """The metric's `center` over `runs` seeds, with a confidence band from `lower` to `upper`.

        A grid axis with one of these four names gets the prefix `grid_`.

        Args:
            metric: A name in `metrics`; by default the error.
            center: "mean", with Student's interval. Or "median", or the level of a "quantile"
                such as 0.9, with order statistics.
            confidence: The coverage of the band at each step.
            diverged: What a run that diverged counts as, at every step, or "drop" to leave it
                out. Give the worst value, such as 0, for a metric where more is better.
        """
        return _band(self._counted(metric, diverged), center, confidence)

    def _require_runs(self, purpose: str) -> None:
        if "statistic" in self.metrics.dims:
            raise ValueError(f"{purpose} needs every run, but this sweep kept summaries alone")

    def difference(
        self,
        baseline: str | Mapping[str, Any],
        metric: str | None = None,
        center: str | float = "mean",
        confidence: float = 0.95,
        *,
        diverged: float | str = np.inf,
    ) -> xarray.Dataset:
        """The `summary` of each cell minus `baseline`, paired by seed.

        Args:
            baseline: An optimizer's name, or labels as for `sel`.
            metric: As for `summary`, like the other arguments. A pair of two infinite runs is
                left out.
        """
        self._require_runs("a paired difference")
        values = self._counted(metric, diverged)
        at = {"optimizer": baseline} if isinstance(baseline, str) else baseline
        with np.errstate(invalid="ignore"):
            gaps = values - values.sel(at).reset_coords(drop=True)
        return _band(gaps, center, confidence)

    def steps_to(self, target: Any, metric: str | None = None) -> xarray.DataArray:
        """For each run, the first recorded step with the metric at or below `target`.

        It is infinite for a run that never gets there, or diverges.
        """
        self._require_runs("steps_to")
        values = self._counted(metric, np.inf)
        if isinstance(target, xarray.DataArray):
            target = target.reset_coords(drop=True)
        steps = values["step"].where(values <= target, np.inf).min("step")
        return steps.where(values.notnull().any("step")).rename("steps")

    def best(
        self,
        *axes: str,
        metric: str | None = None,
        center: str | float = "mean",
        maximize: bool = False,
        choose_on: int | None = None,
    ) -> SweepResult:
        """Each optimizer at its best setting, for each problem of the grid.

        The chosen values stay as coordinates, beside the flag `at_edge`. A choice at the edge of
        its grid also gives a warning.

        Args:
            axes: Those to choose along; by default all that only optimizers take.
            metric: What to judge by at the last step; by default the error. A run that diverged
                is infinitely bad.
            center: As for `summary`.
            maximize: Whether more is better.
            choose_on: The number of seeds that choose. Only the others are returned, so that
                luck in the choice does not flatter the score.
        """
        choosing = scored = self
        if choose_on is not None:
            self._require_runs("choose_on")
            require_count("choose_on", choose_on, 1, self.diverged.sizes.get("seed", 1) - 1)
            choosing = self._each("isel", {"seed": slice(choose_on)})
            scored = self._each("isel", {"seed": slice(choose_on, None)})
        if "step" in self.metrics.dims:
            choosing = choosing._each("isel", {"step": -1})
        values = choosing._counted(metric, -np.inf if maximize else np.inf)
        if not set(values.dims) <= {*self.diverged.dims, "statistic"}:
            raise ValueError(f"best needs one number for each run, but got the axes {values.dims}")
        band = _band(values, center, 0.95)[center_name(center)]
        score = choosing.diverged.isel(seed=0, drop=True, missing_dims="ignore")
        score = score.transpose(*(a for a in values.dims if a in score.dims)).copy(data=band.data)
        own = json.loads(self.settings.get("optimizer_axes", "{}"))
        choice = tuning.choose(-score if maximize else score, axes, own)
        chosen = scored._each("isel", choice.positions)
        parts: Any = (chosen.metrics, chosen.diverged, chosen.faults)
        metrics, diverged, faults = (part.assign_coords(choice.labels) for part in parts)
        return SweepResult(metrics, diverged, self.settings, faults)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a netCDF-4 file, which `load` and `xarray.open_dataset` read."""
        faults = {f"{FAULT}{code}": flags for code, flags in self.faults.items()}
        dataset = self.metrics.assign(faults | {"diverged": self.diverged}).assign_attrs(
            self.settings
        )
        storage.write(dataset, Path(path), overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> SweepResult:
        """Reads what `save` wrote, or the finished runs in a checkpoint folder.

        A damaged file raises `ValueError`.
        """
        if Path(path).is_dir():
            return cls(*recovery.read_folder(Path(path)))
        dataset = storage.read(Path(path))
        names = [str(name) for name in dataset.data_vars if str(name).startswith(FAULT)]
        diverged = dataset["diverged"]
        faults = {name.removeprefix(FAULT): dataset[name] for name in names}
        metrics = dataset.drop_vars(["diverged", *names]).drop_attrs()
        return cls(metrics, diverged, dict(dataset.attrs), xarray.Dataset(faults, diverged.coords))
