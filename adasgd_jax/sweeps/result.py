"""The result of a sweep."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from adasgd_jax._core.validation import require_choice, require_range
from adasgd_jax.sweeps import statistics, storage

if TYPE_CHECKING:
    import xarray


@dataclasses.dataclass(frozen=True, eq=False)
class SweepResult:
    """Metrics with named axes.

    Attributes:
        metrics: Each metric, with the axes (optimizer, *grid, seed, step). `optimizer` is
            there if a dict of them was given. With `keep="summary"`, the axis `statistic`
            (mean, std, runs) stands in place of `seed`.
        diverged: A flag for each run, or with `keep="summary"` a count for each cell.
        settings: The seeds, steps, precision, sampler and versions that made the result.
    """

    metrics: xarray.Dataset
    diverged: xarray.DataArray
    settings: dict[str, Any]

    @property
    def steps(self) -> np.ndarray:
        """The recorded steps."""
        return np.atleast_1d(self.metrics["step"])

    def sel(self, **labels: Any) -> SweepResult:
        """The part at the given labels, as in `result.sel(optimizer="ideal", L=100)`."""
        shared = {axis: label for axis, label in labels.items() if axis in self.diverged.dims}
        return SweepResult(self.metrics.sel(labels), self.diverged.sel(shared), self.settings)

    def summary(
        self, metric: str, center: str = "mean", confidence: float = 0.95
    ) -> xarray.Dataset:
        """The metric's `center` over seeds, with a confidence band from `lower` to `upper`.

        Runs that diverged are left out; `runs` counts the rest.

        Args:
            metric: A name in `metrics`.
            center: "mean", with Student's interval, or "median", with order statistics.
            confidence: The coverage of the band at each step.
        """
        import xarray

        require_choice("metric", metric, [str(name) for name in self.metrics])
        require_choice("center", center, ("mean", "median"))
        require_range("confidence", confidence, 0, 1, "()")
        values = self.metrics[metric]
        if "statistic" in values.dims:
            if center == "median":
                raise ValueError("a median needs every run, but this sweep kept summaries alone")
            values = values.transpose("statistic", ...)
            band = statistics.mean_band(values.to_numpy(), confidence)
        else:
            values = values.where(~self.diverged)
            values = values if "seed" in values.dims else values.expand_dims("seed")
            values = values.transpose("seed", ...)
            if center == "mean":
                band = statistics.mean_band(statistics.moments(values.to_numpy()), confidence)
            else:
                band = statistics.median_band(values.to_numpy(), confidence)
        like = values.isel({values.dims[0]: 0}, drop=True)
        names = (center, "lower", "upper", "runs")
        return xarray.Dataset({n: like.copy(data=x) for n, x in zip(names, band, strict=True)})

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a netCDF-4 file, which `load` and `xarray.open_dataset` read."""
        dataset = self.metrics.assign(diverged=self.diverged).assign_attrs(self.settings)
        storage.write(dataset, Path(path), overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> SweepResult:
        """Reads what `save` wrote. A damaged file raises `ValueError`."""
        dataset = storage.read(Path(path))
        metrics = dataset.drop_vars("diverged").drop_attrs()
        return cls(metrics, dataset["diverged"], dict(dataset.attrs))
