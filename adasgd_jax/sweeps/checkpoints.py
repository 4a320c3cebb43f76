"""The folder from which an interrupted sweep resumes: a manifest, and a file for each piece."""

import dataclasses
import io
import json
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from adasgd_jax._core.files import make_writable_folder, write_atomically

FORMAT_VERSION = 1


class Snapshot(NamedTuple):
    """A piece after `position` steps and `filled` records. A finished one has no carries."""

    position: int
    filled: int
    records: list[np.ndarray]
    carries: list[np.ndarray]


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """Pieces are saved when they finish, and every `seconds` before that."""

    folder: Path
    seconds: float
    writes: bool

    def open(self, experiment: dict[str, Any], shapes: list[Any]) -> list[Any]:
        """Claims the folder for `experiment`, and returns the shapes that its pieces have."""
        make_writable_folder(self.folder)
        path = self.folder / "sweep.json"
        manifest = {"format_version": FORMAT_VERSION, "experiment": experiment, "shapes": shapes}
        text = json.dumps(manifest, indent=1)
        if not path.exists():
            if self.writes:
                if any(self.folder.glob("piece-*.npz")):
                    raise ValueError(f"{self.folder} holds pieces of a sweep, but no sweep.json")
                write_atomically(path, text.encode())
            return shapes
        try:
            stored = json.loads(path.read_text())
            version, other = stored["format_version"], dict(stored["experiment"])
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged, or is no sweep's manifest") from error
        if version != FORMAT_VERSION:
            raise ValueError(f"{path} has format {version}; upgrade adasgd-jax to resume it")
        differences = [
            f"{name}: {other.get(name)} there, {value} here"
            for name, value in json.loads(text)["experiment"].items()
            if other.get(name) != value
        ]
        if differences:
            raise ValueError(f"{self.folder} belongs to another sweep ({'; '.join(differences)})")
        return list(stored["shapes"])

    def save(self, name: str, snapshot: Snapshot) -> None:
        if not self.writes:
            return
        arrays = [*snapshot.records, *snapshot.carries]
        buffer = io.BytesIO()
        np.savez(
            buffer,
            *arrays,
            # NumPy's format has no name for bfloat16.
            dtypes=[array.dtype.name for array in arrays],
            progress=[snapshot.position, snapshot.filled, len(snapshot.records)],
        )
        write_atomically(self.folder / f"piece-{name}.npz", buffer.getbuffer())

    def load(self, name: str) -> Snapshot | None:
        """The saved piece. One that is missing or damaged is computed again."""
        try:
            with (self.folder / f"piece-{name}.npz").open("rb") as raw, np.load(raw) as file:
                position, filled, records = file["progress"].tolist()
                arrays = [file[f"arr_{i}"].view(jnp.dtype(d)) for i, d in enumerate(file["dtypes"])]
        except Exception:  # A damaged header makes zipfile and NumPy raise errors of any kind.
            return None
        return Snapshot(position, filled, arrays[:records], arrays[records:])
