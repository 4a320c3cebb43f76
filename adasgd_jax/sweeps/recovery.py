"""Opens the finished runs in a checkpoint folder of any format. The others are NaN."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from adasgd_jax.sweeps.arguments import recorded_steps
from adasgd_jax.sweeps.checkpoints import MANIFEST, Checkpoints, read_arrays, read_manifest
from adasgd_jax.sweeps.collecting import Collector, common_metrics
from adasgd_jax.sweeps.fingerprints import fingerprint
from adasgd_jax.sweeps.regions import Region, share_out
from adasgd_jax.sweeps.simulation import ERROR

_SETTINGS = ("seeds", "steps", "seed", "precision", "sampler", "jax")


class Finished(NamedTuple):
    cells: np.ndarray
    seeds: range
    records: dict[str, np.ndarray]
    steps: np.ndarray


def _finished(folder: Path, seeds: int) -> Iterator[Finished]:
    checkpoints = Checkpoints(folder)
    for group in checkpoints.groups():
        saved = checkpoints.saved(group)
        settings = range(max((region.settings.stop for region in saved), default=0))
        for region, source in share_out(Region(settings, range(seeds)), saved):
            if source and (found := checkpoints.load(group, source)):
                part = found.part(region.within(source))
                if part.filled == len(part.steps):
                    yield Finished(part.cells, region.seeds, part.records, part.steps)


def _name_format_1(records: list[np.ndarray]) -> dict[str, np.ndarray]:
    """It stored records in the order of their names, and no names. The error stands twice."""
    for number, record in enumerate(records):
        is_finite = np.isfinite(record)
        for later in records[number + 1 :]:
            if later.shape == record.shape and (later == record)[is_finite].all():
                others = records[:number] + records[number + 1 :]
                named = {f"record_{n}": values for n, values in enumerate(others)}
                return {ERROR: record, "error": later} | named
    raise ValueError("a piece holds no record of the error")


def _steps_of_format_1(experiment: dict[str, Any], count: int) -> np.ndarray:
    """It stored their digest. Those of an uneven list of the caller's are lost, and NaN."""
    last = experiment["steps"]
    even = [np.linspace(0, last, count).astype(int), np.linspace(0, last, count).round()]
    strides = range(max(last // count, 1), last // max(count - 2, 1) + 1)[:1000]
    guesses: list[Any] = [*(steps.astype(int) for steps in even), 100]
    guesses += [*(range(0, last, stride) for stride in strides), *range(count, count + 1000)]
    for guess in guesses:
        steps = recorded_steps(guess, last)
        if fingerprint([steps]) == experiment["recorded steps"]:
            return steps
    return np.array([0, *[np.nan] * (count - 2), last])


def _read_format_1(folder: Path, experiment: dict[str, Any]) -> tuple[list[Finished], Any]:
    """It did not say where in a grid a piece lies, so such cells are labelled "group-setting"."""
    pieces = {}
    for path in sorted(folder.glob("piece-*.npz")):
        match = re.fullmatch(r"piece-(\d+)-(\d+)-(\d+)", path.stem)
        if match and (found := read_arrays(path)) and "progress" in found:
            _, filled, count = found["progress"].tolist()
            if filled == found["arrays"][0].shape[2]:
                pieces[tuple(map(int, match.groups()))] = _name_format_1(found["arrays"][:count])
    if not pieces:
        return [], None
    steps = _steps_of_format_1(experiment, next(iter(pieces.values()))[ERROR].shape[2])
    rows = {
        at: [(at[0], at[1] + row) for row in range(len(records[ERROR]))]
        for at, records in pieces.items()
    }
    (_, names), *grid = experiment["axes"]
    cells = sorted({cell for part in rows.values() for cell in part})
    axes = {"optimizer": [""], "cell": [f"{group}-{row}" for group, row in cells]}
    places = {cell: [0, n] if grid else [cell[0]] for n, cell in enumerate(cells)}
    # One number can stand for metrics of other shapes in other groups.
    shapes: dict[str, set[Any]] = {}
    for records in pieces.values():
        for name, values in records.items():
            shapes.setdefault(name, set()).add(values.shape[3:])
    finished = [
        Finished(
            np.array([places[cell] for cell in rows[at]]),
            range(at[2], at[2] + records[ERROR].shape[1]),
            {f"{n}_of_{at[0]}" if len(shapes[n]) > 1 else n: x for n, x in records.items()},
            steps,
        )
        for at, records in pieces.items()
    ]
    if grid:
        return finished, {"axes": axes, "has_optimizers": False}
    return finished, {"axes": {"optimizer": names}, "has_optimizers": names != [""]}


def read_folder(folder: Path) -> tuple[Any, Any, dict[str, Any], Any]:
    """The metrics, `diverged`, the settings and the faults."""
    if not (folder / MANIFEST).exists():
        raise FileNotFoundError(f"{folder} is no result file, and holds no sweep's {MANIFEST}")
    manifest = read_manifest(folder)
    experiment = manifest["experiment"]
    if manifest["format_version"] == 1:
        finished, labels = _read_format_1(folder, experiment)
        settings = {name: experiment[name] for name in _SETTINGS if name in experiment}
    else:
        finished = list(_finished(folder, experiment["seeds"]))
        labels, settings = manifest["labels"], manifest["settings"]
    if not finished:
        raise ValueError(f"no run in {folder} has finished")
    one_of_each = ({n: x[0, 0, 0] for n, x in piece.records.items()} for piece in finished)
    metrics, is_brief = common_metrics(one_of_each, ()), manifest.get("keep") == "summary"
    try:
        axes, seeds = labels["axes"], experiment["seeds"]
        collector = Collector(metrics, axes, seeds, finished[0].steps, is_brief)
        for piece in finished:
            collector.add(piece.cells, piece.seeds, piece.records)
        measured, diverged, faults = collector.labelled(labels["has_optimizers"])
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"{folder / MANIFEST} does not describe the pieces beside it") from error
    return measured, diverged, settings, faults
