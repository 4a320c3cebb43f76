"""The host loop that drives one piece of a sweep, chunk by chunk."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from adasgd_jax._core.trees import Tree, is_key
from adasgd_jax.sweeps import simulation
from adasgd_jax.sweeps.checkpoints import Checkpoints, Snapshot
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.grid import Group
from adasgd_jax.sweeps.planning import Outline, PieceShape
from adasgd_jax.sweeps.simulation import Stops

# Long enough to hide the host's work, short enough for the progress bar and Ctrl-C.
_CHUNK_SECONDS = 0.25
_FIRST_CHUNK = 16
_MAX_GROWTH = 64


@dataclasses.dataclass(frozen=True)
class Job:
    """What all pieces of a sweep share."""

    seed: int
    seeds: int
    recorded: np.ndarray
    chunk_steps: int | None
    devices: Devices
    checkpoints: Checkpoints | None
    report_steps: Callable[[int], Any]
    cancelled: threading.Event = dataclasses.field(default_factory=threading.Event)


class Piece(NamedTuple):
    settings: range
    seeds: range


class Runner:
    """A group's compiled kernels, and the loop over them."""

    def __init__(self, number: int, group: Group, shapes: Outline, shape: PieceShape, job: Job):
        self.number, self.group, self.shapes, self.shape, self.job = (
            number,
            group,
            shapes,
            shape,
            job,
        )
        devices = job.devices
        self.width = devices.count * math.ceil(shape.seeds / devices.count)
        self.chunk_steps = job.chunk_steps or _FIRST_CHUNK
        arrays = jax.device_get(group.arrays) if devices.spans_processes else group.arrays
        self.arrays = devices.put(arrays)

        mesh = devices.mesh if devices.count > 1 else None
        block = simulation.Block(shape.settings, self.width // devices.count, shapes.slots, mesh)
        static = (group.program, block)
        inputs = self._inputs(next(self.pieces()))
        self.start = simulation.start.lower(*static, *inputs).compile()
        carries, stops = self.start(*inputs), self._stops(0, [0], 1)
        self.advance = simulation.advance.lower(*static, *inputs, carries, stops).compile()

    def pieces(self) -> Iterator[Piece]:
        settings, seeds = range(len(self.group.cells)), range(self.job.seeds)
        for row in settings[:: self.shape.settings]:
            for column in seeds[:: self.shape.seeds]:
                yield Piece(
                    settings[row : row + self.shape.settings],
                    seeds[column : column + self.shape.seeds],
                )

    def run(self, piece: Piece) -> dict[str, np.ndarray]:
        """The piece's records, with the axes (settings, seeds, recorded steps, …)."""
        job = self.job
        inputs = self._inputs(piece)
        lanes = (len(piece.settings), len(piece.seeds))
        name = f"{self.number}-{piece.settings.start}-{piece.seeds.start}"
        saved = job.checkpoints.load(name) if job.checkpoints else None
        if saved is None:
            position, filled, carries = 0, 0, self.start(*inputs)
            records = {
                metric: np.zeros((*lanes, len(job.recorded), *like.shape), like.dtype)
                for metric, like in self.shapes.record.items()
            }
        else:
            position, filled = saved.position, saved.filled
            records = dict(zip(self.shapes.record, saved.records, strict=True))
            carries = self._restore(saved.carries, self.start(*inputs)) if saved.carries else None
        job.report_steps(position * math.prod(lanes))

        saved_at = time.monotonic()
        while filled < len(job.recorded):
            steps, count = self._next_stops(position, filled)
            began = time.monotonic()
            carries, fresh = self.advance(*inputs, carries, self._stops(position, steps, count))
            for metric, values in job.devices.fetch(fresh).items():
                records[metric][:, :, filled : filled + count] = values[
                    : lanes[0], : lanes[1], :count
                ]
            now = time.monotonic()
            self._pace(steps[-1] - position, now - began)
            job.report_steps((steps[-1] - position) * math.prod(lanes))
            position, filled = steps[-1], filled + count

            is_done, is_cancelled = filled == len(job.recorded), job.cancelled.is_set()
            if job.checkpoints:
                is_due = job.devices.agree(now - saved_at >= job.checkpoints.seconds)
                if is_done or is_due or (is_cancelled and not job.devices.spans_processes):
                    state = [] if is_done else self._flatten(carries, lanes)
                    job.checkpoints.save(
                        name, Snapshot(position, filled, [*records.values()], state)
                    )
                    saved_at = time.monotonic()
            if is_cancelled:
                break
        return records

    def _inputs(self, piece: Piece) -> tuple[Any, ...]:
        """The last piece repeats its last lane, so that all have one shape."""
        rows = np.minimum(piece.settings.start + np.arange(self.shape.settings), piece.settings[-1])
        runs = np.minimum(piece.seeds.start + np.arange(self.width), piece.seeds[-1])
        settings = {name: column[rows] for name, column in self.group.settings.items()}
        put = self.job.devices.put
        shared = put((settings, np.uint32(self.job.seed)))
        return self.arrays, *shared, put(runs.astype(np.uint32), seed_axis=0)

    def _next_stops(self, position: int, filled: int) -> tuple[list[int], int]:
        """The steps at which the next chunk stops, and how many of them are records."""
        ahead = self.job.recorded[filled : filled + self.shapes.slots].tolist()
        limit = position + self.chunk_steps
        steps = [step for step in ahead if step <= limit]
        is_cut = len(steps) < len(ahead) and limit not in steps
        return [*steps, limit] if is_cut else steps, len(steps)

    def _stops(self, position: int, steps: list[int], recorded: int) -> Stops:
        padded = np.pad(np.array(steps, np.int32), (0, self.shapes.slots - len(steps)))
        return Stops(np.int32(position), padded, np.int32(len(steps)), np.int32(recorded))

    def _pace(self, steps: int, seconds: float) -> None:
        if self.job.chunk_steps is None and steps:
            growth = min(_CHUNK_SECONDS / max(seconds, 1e-6), _MAX_GROWTH)
            self.chunk_steps = self.job.devices.agree(min(max(1, int(steps * growth)), 2**30))

    def _flatten(self, carries: Tree, lanes: tuple[int, int]) -> list[np.ndarray]:
        leaves = [jax.random.key_data(x) if is_key(x) else x for x in jax.tree.leaves(carries)]
        return [leaf[:, : lanes[1]] for leaf in self.job.devices.fetch(leaves)]

    def _restore(self, leaves: list[np.ndarray], template: Tree) -> Tree:
        def restore(leaf: np.ndarray, like: jax.Array) -> jax.Array:
            padded = leaf[:, np.minimum(np.arange(self.width), leaf.shape[1] - 1)]
            placed = self.job.devices.put(padded, seed_axis=1)
            if is_key(like):
                return jax.random.wrap_key_data(placed, impl=jax.random.key_impl(like))
            return placed

        return jax.tree.map(
            restore, jax.tree.unflatten(jax.tree.structure(template), leaves), template
        )
