"""Picks the best setting of each optimizer from a table of scores."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray


class Choice(NamedTuple):
    """For each cell that remains: the position and label on each tuned axis, and `at_edge`."""

    positions: dict[str, Any]
    labels: dict[str, Any]


def describe(labels: dict[str, Any]) -> str:
    """A cell in words. NaN and "" are the labels on an axis that an optimizer does not take."""
    words = {
        axis: f"{label:g}" if isinstance(label, float) else str(label)
        for axis, label in labels.items()
        if label == label and label != ""
    }
    return ", ".join(w if axis == "optimizer" else f"{axis} = {w}" for axis, w in words.items())


def takes(cells: xarray.DataArray, axis: str, own: dict[str, list[str]]) -> xarray.DataArray:
    """Whether each optimizer of `cells` depends on `axis`."""
    if "optimizer" not in cells.coords or not any(axis in axes for axes in own.values()):
        return xarray.DataArray(True)
    names = cells["optimizer"].reset_coords(drop=True)
    return names.isin([name for name, axes in own.items() if axis in axes])


def _warn(flags: xarray.DataArray, labels: dict[str, Any], message: str) -> None:
    cells = flags.assign_coords(labels)
    names = [*cells.dims, *labels]
    found = [
        describe({str(name): cells[tuple(at)][name].item() for name in names})
        for at in np.argwhere(cells.to_numpy())[:10]
    ]
    if found:
        warnings.warn(f"{message}: {'; '.join(found)}", stacklevel=4)


def choose(score: xarray.DataArray, axes: Sequence[str], own: dict[str, list[str]]) -> Choice:
    """The least `score` along `axes`, or along those that are an optimizer's `own`.

    NaN marks a setting that was not run.
    """
    present = [str(axis) for axis in score.dims]
    axes = axes or [axis for axis in present if any(axis in names for names in own.values())]
    if not axes or not set(axes) <= set(present):
        raise ValueError(
            f"name the axes to choose along, from {present}; got {list(axes) or 'none'}"
        )
    # A setting that was not run ranks behind even one that diverged.
    ranked = score.clip(max=np.finfo(float).max).fillna(np.inf)
    found: Any = ranked.argmin(list(axes))
    positions = {axis: found[axis].reset_coords(drop=True) for axis in axes}
    chosen = score.isel(positions)
    at_edge = xarray.zeros_like(chosen, bool).reset_coords(drop=True)
    labels = {}
    for axis in axes:
        label, is_taken = chosen[axis].reset_coords(drop=True), takes(score, axis, own)
        is_number = label.dtype.kind in "iuf"
        if is_number:
            tried = score[axis].where(score.notnull())
            low, high = tried.min(axes), tried.max(axes)
            at_edge = at_edge | (is_taken & (low < high) & ((label == low) | (label == high)))
        if not is_taken.all():
            label = label.where(is_taken) if is_number else label.astype(str).where(is_taken, "")
        labels[axis] = label.variable
    at_edge, is_lost = at_edge.reset_coords(drop=True), (chosen == np.inf).reset_coords(drop=True)
    _warn(is_lost, {}, "runs diverged at every setting")
    _warn(at_edge & ~is_lost, labels, "the best setting lies at the edge of its grid; widen it")
    return Choice(positions, labels | {"at_edge": at_edge.variable})
