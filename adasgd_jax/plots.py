"""Pictures of sweep results. They need the `plot` extra."""

import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adasgd_jax._core.validation import require_choice
from adasgd_jax.sweeps import SweepResult, tuning

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "pictures need matplotlib: install adasgd-jax with its extra, as in pip install '.[plot]'"
    ) from error

_TITLES = {
    "suboptimality": "suboptimality F(x) − F*",
    "objective": "objective F(x)",
    "loss": "loss of a sample",
    "squared_distance": "squared distance ‖x − x*‖²",
    "step_size": "step size α",
}
_LINE_STYLES = ("-", "--", ":", "-.")


def _as_text(text: str) -> str:
    """Keeps matplotlib from reading a name as a formula."""
    return text.replace("$", r"\$")


def _cells(result: SweepResult, along: str = "seed") -> Iterator[tuple[str, SweepResult]]:
    """Each cell that was run, once, named by the axes it depends on and by what `best` chose."""
    own = json.loads(result.settings.get("optimizer_axes", "{}"))
    flags, seen = result.diverged, set()
    axes = [str(axis) for axis in flags.dims if axis not in ("seed", along)]
    tuned = [name for name in flags.coords if any(name in names for names in own.values())]
    chosen = [str(name) for name in tuned if name not in flags.dims and "at_edge" in flags.coords]
    for labels in itertools.product(*(flags[axis].to_numpy().tolist() for axis in axes)):
        cell = result.sel(**dict(zip(axes, labels, strict=True)))
        named = [a for a in axes + chosen if tuning.takes(cell.diverged, a, own)]
        name = tuning.describe({axis: cell.diverged[axis].item() for axis in named})
        identity = tuple(str(cell.diverged[axis].item()) for axis in named)
        if identity not in seen and (cell.metric().notnull().any() or cell.diverged.any()):
            seen.add(identity)
            yield name, cell


def _draw_band(axes: Axes, along: Any, band: Any, label: str, **style: Any) -> bool:
    """Returns whether the curve suits a logarithmic axis."""
    middle, lower, upper, _ = (part.to_numpy() for part in band.data_vars.values())
    (line,) = axes.plot(along, middle, label=_as_text(label), **style)
    # A band that reaches below zero would run off a logarithmic axis.
    lower = np.where((lower <= 0) & (middle > 0), middle / 10, lower)
    axes.fill_between(along, lower, upper, color=line.get_color(), alpha=0.2, lw=0)
    # A gap may round to just below zero, which is no reason to leave the logarithm.
    finite = middle[np.isfinite(middle)]
    return bool(finite.min(initial=0) >= -1e-5 * finite.max(initial=0))


def _finish(axes: Axes, result: SweepResult, metric: str | None, is_positive: bool) -> None:
    heights = np.concatenate([[], *(np.asarray(line.get_ydata()) for line in axes.lines)])
    if is_positive and np.any(np.isfinite(heights) & (heights > 0)):
        axes.set_yscale("log", nonpositive="mask")
    name = metric or str(result.metric().name)
    axes.set_title(_TITLES.get(name, _as_text(name)))
    axes.grid(alpha=0.3)


def _add_legend(figure: Figure) -> None:
    lines = [
        line for line in figure.axes[0].lines if not str(line.get_label()).startswith("_child")
    ]
    if lines:
        labels = [str(line.get_label()) for line in lines]
        # About twelve letters fill an inch.
        fitting = int(12 * figure.get_figwidth() / (6 + max(map(len, labels))))
        columns = max(1, min(len(lines), fitting))
        figure.legend(lines, labels, loc="outside lower center", ncols=columns)


def draw(
    axes: Axes,
    result: SweepResult,
    metric: str,
    *,
    center: str | float = "mean",
    diverged: float | str = np.inf,
    log_steps: bool = True,
    label: str = "",
    **style: Any,
) -> None:
    """Draws one curve of `metric` for each cell of `result`, with its 95% confidence band.

    `center` and `diverged` are those of `SweepResult.summary`. An infinite value is not drawn.
    """
    is_positive = True
    for number, (name, cell) in enumerate(_cells(result)):
        band = cell.summary(metric, center, diverged=diverged)
        if band["runs"].dims != ("step",):
            raise ValueError(f"{metric!r} has the axes {band['runs'].dims}; select all but step")
        band = band.isel(step=slice(1 if log_steps else 0, None))
        name = ", ".join(filter(None, (label, name)))
        if lost := int(cell.diverged.sum()):
            name = f"{name} ({lost} diverged)".strip()
        dashes: dict[str, Any] = {"linestyle": _LINE_STYLES[number // 10 % 4]}
        is_positive &= _draw_band(axes, band["step"], band, name, **dashes | style)
    _finish(axes, result, metric, is_positive)
    if not any(np.isfinite(line.get_ydata()).any() for line in axes.lines):
        axes.set_xlim(1, max(2, result.steps[-1]))
    axes.set(xlabel="step", xscale="log" if log_steps else "linear")


def curves(
    result: SweepResult,
    metrics: str | Sequence[str] | None = None,
    *,
    title: str = "",
    center: str | float = "mean",
    diverged: float | str = np.inf,
    log_steps: bool = True,
) -> Figure:
    """A panel for each metric: by default the error, the squared distance and the step size.

    The figure belongs to no pyplot window; call its `savefig`, or show it in a notebook.
    """
    recorded = {str(name).removeprefix("recorded_") for name in result.metrics.data_vars}
    names = [name for name in _TITLES if name in recorded] if metrics is None else metrics
    names = [names] if isinstance(names, str) else names
    figure = Figure(figsize=(4.4 * len(names), 4.2), dpi=110, layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        draw(axes, result, name, center=center, diverged=diverged, log_steps=log_steps)
    _add_legend(figure)
    figure.suptitle(_as_text(title))
    return figure


def sensitivity(
    result: SweepResult,
    axis: str,
    metric: str | None = None,
    *,
    title: str = "",
    center: str | float = "mean",
    diverged: float | str = np.inf,
) -> Figure:
    """The metric at the last step, by default the error, against the setting `axis`.

    An optimizer that does not take it gets a level line. A triangle marks an infinite value.
    """
    require_choice("axis", axis, [str(name) for name in result.diverged.dims if name != "seed"])
    last = result.sel(step=result.steps[-1]) if "step" in result.metrics.dims else result
    settings = result.diverged[axis].to_numpy()
    is_number = settings.dtype.kind in "iuf"
    places = settings if is_number else np.arange(len(settings))
    own = json.loads(result.settings.get("optimizer_axes", "{}"))
    figure = Figure(figsize=(6, 4.2), dpi=110, layout="constrained")
    axes, is_positive = figure.subplots(), True
    if not is_number:
        axes.set_xticks(places, [_as_text(str(setting)) for setting in settings])
    elif places.min() > 0:
        axes.set_xscale("log")
    for name, cell in _cells(last, axis):
        band = cell.summary(metric, center, diverged=diverged)
        if len(band["runs"].dims) != 1:
            raise ValueError(f"{metric!r} has the axes {band['runs'].dims}; select all but {axis}")
        order = [i for i in np.argsort(places) if band["runs"][i] > 0]
        band = band.isel({band["runs"].dims[0]: order})
        style = {"marker": "o"} if tuning.takes(cell.diverged, axis, own) else {"linestyle": "--"}
        is_positive &= _draw_band(axes, places[order], band, name, **style)
        lost = places[order][next(iter(band.data_vars.values())).to_numpy() == np.inf]
        color, edge = axes.lines[-1].get_color(), axes.get_xaxis_transform()
        axes.plot(lost, np.full(len(lost), 0.97), "^", color=color, transform=edge)
    _finish(axes, result, metric, is_positive)
    axes.set_xlabel(axis)
    _add_legend(figure)
    figure.suptitle(_as_text(title))
    return figure
