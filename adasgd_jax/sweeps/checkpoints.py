"""The folder from which an interrupted sweep resumes: a manifest, and a file for each piece."""

import dataclasses
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from adasgd_jax._core.files import make_writable_folder, write_atomically
from adasgd_jax.sweeps.regions import Region

FORMAT_VERSION = 2
MANIFEST = "sweep.json"
# The entries of each format's manifest, and of the experiment in it.
_ENTRIES: dict[int, Any] = {1: {"shapes": list}, 2: {"settings": dict, "labels": dict, "keep": str}}
_EXPERIMENT = {"seeds": int, "steps": int, "seed": int, "axes": list, "recorded steps": str}
# What zipfile raises for a damaged header, which may name another compression or a password.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OverflowError)


class Snapshot(NamedTuple):
    """A piece after `position` steps. A finished one has no carries.

    Attributes:
        steps: All steps that the sweep records; the first `filled` have been.
        cells: For each setting its index in the result, with −1 for a whole axis.
    """

    position: int
    filled: int
    steps: np.ndarray
    cells: np.ndarray
    records: dict[str, np.ndarray]
    carries: list[np.ndarray]

    def part(self, place: tuple[slice, ...]) -> "Snapshot":
        return self._replace(
            cells=self.cells[place[0]],
            records={name: values[place] for name, values in self.records.items()},
            carries=[leaf[place] for leaf in self.carries],
        )


def read_manifest(folder: Path) -> dict[str, Any]:
    def holds(entries: Any, kinds: dict[str, Any]) -> bool:
        return isinstance(entries, dict) and all(
            isinstance(entries.get(name), kind) for name, kind in kinds.items()
        )

    path = folder / MANIFEST
    damaged = ValueError(f"{path} is damaged, or is no sweep's manifest")
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged from error
    if not holds(manifest, {"format_version": int}):
        raise damaged
    if (version := manifest["format_version"]) not in _ENTRIES:
        raise ValueError(f"{path} has format {version}; upgrade adasgd-jax to open it")
    if not holds(manifest, _ENTRIES[version]) or not holds(manifest.get("experiment"), _EXPERIMENT):
        raise damaged
    return dict(manifest)


def read_arrays(path: Path) -> dict[str, Any] | None:
    """The file's entries, with the numbered ones as the list "arrays"; None if it is damaged."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            if archive.testzip() is not None:
                return None
        content.seek(0)
        with np.load(content) as file:
            arrays = [file[f"arr_{i}"].view(jnp.dtype(d)) for i, d in enumerate(file["dtypes"])]
            others = {name: file[name] for name in file if not name.startswith("arr_")}
    except (*_DAMAGE, KeyError):
        return None
    return others | {"arrays": arrays}


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Pieces are saved when they finish, and every `seconds` before that."""

    folder: Path
    seconds: float = 0.0
    writes: bool = False

    def claim(self, experiment: dict[str, Any], **description: Any) -> None:
        """Writes the manifest, or raises if the folder is that of another experiment."""
        make_writable_folder(self.folder)
        manifest = {"format_version": FORMAT_VERSION, "experiment": experiment} | description
        text = json.dumps(manifest, indent=1)
        if not (self.folder / MANIFEST).exists():
            if self.writes:
                if any(self.folder.glob("piece-*.npz")):
                    raise ValueError(f"{self.folder} holds pieces of a sweep, but no {MANIFEST}")
                write_atomically(self.folder / MANIFEST, text.encode())
            return
        other = read_manifest(self.folder)["experiment"]
        differences = [
            f"{name}: {other.get(name)} there, {value} here"
            for name, value in json.loads(text)["experiment"].items()
            if other.get(name) != value
        ]
        if differences:
            raise ValueError(
                f"{self.folder} belongs to another sweep ({'; '.join(differences)}). "
                "SweepResult.load opens its finished runs"
            )

    def _path(self, group: int, region: Region) -> Path:
        ends = "-".join(f"{part.start}-{part.stop}" for part in region)
        return self.folder / f"piece-{group}-{ends}.npz"

    def groups(self) -> list[int]:
        return sorted({group for group, _ in self._listed("*")})

    def _listed(self, group: int | str) -> Iterator[tuple[int, Region]]:
        for path in self.folder.glob(f"piece-{group}-*.npz"):
            if match := re.fullmatch("piece" + r"-(\d+)" * 5, path.stem):
                number, *ends = map(int, match.groups())
                yield number, Region(range(*ends[:2]), range(*ends[2:]))

    def saved(self, group: int) -> list[Region]:
        """The group's intact pieces, those farthest on first."""
        order = {
            region: (-snapshot.filled, -snapshot.position, *(part.start for part in region))
            for _, region in self._listed(group)
            if (snapshot := self.load(group, region))
        }
        return sorted(order, key=order.__getitem__)

    def save(self, group: int, region: Region, snapshot: Snapshot) -> None:
        if not self.writes:
            return
        arrays = [*snapshot.records.values(), *snapshot.carries]
        buffer = io.BytesIO()
        np.savez(
            buffer,
            *arrays,
            # NumPy's format has no name for bfloat16.
            dtypes=[array.dtype.name for array in arrays],
            names=list(snapshot.records),
            progress=[snapshot.position, snapshot.filled],
            steps=snapshot.steps,
            cells=snapshot.cells,
        )
        write_atomically(self._path(group, region), buffer.getvalue())

    def load(self, group: int, region: Region) -> Snapshot | None:
        """The saved piece, or None if it is damaged. A file that cannot be read raises."""
        found = read_arrays(self._path(group, region))
        if found is None or not {"names", "progress", "steps", "cells"} <= set(found):
            return None
        names, arrays = found["names"].tolist(), found["arrays"]
        if any(array.shape[:2] != region.shape for array in arrays):
            return None
        position, filled = found["progress"].tolist()
        records = dict(zip(names, arrays, strict=False))
        return Snapshot(
            position, filled, found["steps"], found["cells"], records, arrays[len(names) :]
        )
