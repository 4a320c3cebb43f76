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
from adasgd_jax.sweeps import planning
from adasgd_jax.sweeps.checkpoints import Checkpoints, Snapshot
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.grid import Group
from adasgd_jax.sweeps.planning import Outline
from adasgd_jax.sweeps.regions import Region, share_out

# Long enough to hide the host's work, short enough for the progress bar and Ctrl-C.
_CHUNK_SECONDS = 0.25
_FIRST_CHUNK = 16
_MAX_GROWTH = 64


@dataclasses.dataclass(frozen=True)
class Job:
    """What all pieces of a sweep share.

    Attributes:
        memory: The bytes that are free on a device.
        split: The number of pieces of each group is a multiple of this, where it can be.
    """

    seed: int
    seeds: int
    recorded: np.ndarray
    chunk_steps: int | None
    devices: Devices
    memory: int
    split: int
    checkpoints: Checkpoints | None
    report_steps: Callable[[int], Any]
    cancelled: threading.Event = dataclasses.field(default_factory=threading.Event)


class Piece(NamedTuple):
    """The runs of one block, and the saved region that they go on from."""

    region: Region
    source: Region | None


class Runner:
    """A group's compiled kernels, and the loop over them."""

    def __init__(self, number: int, group: Group, shapes: Outline, job: Job):
        self.number, self.group, self.shapes, self.job = number, group, shapes, job
        self.chunk_steps = job.chunk_steps or _FIRST_CHUNK
        self.arrays = job.devices.put(group.arrays)
        sizes = (job.seeds, len(job.recorded))
        self.plan = planning.plan(
            group, shapes, self.arrays, *sizes, job.devices, job.memory, job.split
        )
        self.shape = (self.plan.block.settings, self.plan.block.seeds * job.devices.count)

    def pieces(self) -> Iterator[Piece]:
        whole = Region(range(len(self.group.cells)), range(self.job.seeds))
        saved = self.job.checkpoints.saved(self.number) if self.job.checkpoints else []
        for region, source in share_out(whole, saved):
            yield from (Piece(tile, source) for tile in region.tiles(*self.shape))

    def run(self, piece: Piece) -> dict[str, np.ndarray]:
        """The piece's records, with the axes (settings, seeds, recorded steps, …)."""
        job, block, region = self.job, self.plan.block, piece.region
        saved, runs = self._snapshot(piece), math.prod(region.shape)
        position, filled, records = saved.position, saved.filled, saved.records
        job.report_steps(position * runs)
        if filled == len(job.recorded):
            return records
        inputs = planning.inputs_of(self.group, self.arrays, block, job.devices, job.seed, *region)
        carries, slots = self.plan.start(inputs)
        if saved.carries:
            carries = self._restore(saved.carries, carries)

        held, saved_at = 0, time.monotonic()
        while True:
            steps, count = self._next_stops(position, filled + held, block.slots - held)
            stops = planning.stops_at(block, position, steps, count, held)
            began = time.monotonic()
            carries, slots = self.plan.advance(inputs, (carries, slots), stops)
            jax.block_until_ready(next(iter(slots.values())))
            self._pace(steps[-1] - position, time.monotonic() - began)
            job.report_steps((steps[-1] - position) * runs)
            position, held = steps[-1], held + count

            is_done, is_cancelled = filled + held == len(job.recorded), job.cancelled.is_set()
            is_due = job.checkpoints is not None and (
                job.devices.agree(time.monotonic() - saved_at >= job.checkpoints.seconds)
                or is_done
                or (is_cancelled and not job.devices.spans_processes)
            )
            if held and (is_done or is_due or held == block.slots):
                for name, values in self._fetch(slots, *region.shape, held).items():
                    records[name][:, :, filled : filled + held] = values
                filled, held = filled + held, 0
            if job.checkpoints and is_due:
                leaves = [] if is_done else jax.tree.leaves(carries)
                plain = [jax.random.key_data(x) if is_key(x) else x for x in leaves]
                state = self._fetch(plain, *region.shape)
                reached = saved._replace(position=position, filled=filled, carries=state)
                job.checkpoints.save(self.number, region, reached)
                saved_at = time.monotonic()
            if is_done or is_cancelled:
                return records

    def _snapshot(self, piece: Piece) -> Snapshot:
        """What has been saved of the piece; else a blank one."""
        job, region = self.job, piece.region
        folder, source = job.checkpoints, piece.source
        if folder and source and (saved := folder.load(self.number, source)):
            return saved.part(region.within(source))
        records = {
            name: np.zeros((*region.shape, len(job.recorded), *like.shape), like.dtype)
            for name, like in self.shapes.record.items()
        }
        return Snapshot(0, 0, job.recorded, self.group.cells[region.settings], records, [])

    def _next_stops(self, position: int, filled: int, slots: int) -> tuple[list[int], int]:
        """The steps at which the next chunk stops, and how many of them are records."""
        ahead = self.job.recorded[filled : filled + slots].tolist()
        limit = position + self.chunk_steps
        steps = [step for step in ahead if step <= limit]
        is_cut = len(steps) < len(ahead) and limit not in steps
        return [*steps, limit] if is_cut else steps, len(steps)

    def _pace(self, steps: int, seconds: float) -> None:
        if self.job.chunk_steps is None and steps:
            growth = min(_CHUNK_SECONDS / max(seconds, 1e-6), _MAX_GROWTH)
            self.chunk_steps = self.job.devices.agree(min(max(1, int(steps * growth)), 2**30))

    def _fetch(self, tree: Tree, *lengths: int) -> Tree:
        """The first `lengths` along the axes (settings, seeds, slots)."""
        devices, place = self.job.devices, tuple(map(slice, lengths))
        if devices.platform != "cpu" and len(lengths) == 3:
            # Only written slots cross the bus. A CPU has none, and would compile for each length.
            tree = jax.tree.map(lambda x: x[:, :, place[2]], tree)
        return jax.tree.map(lambda x: x[place], devices.fetch(tree))

    def _restore(self, leaves: list[np.ndarray], template: Tree) -> Tree:
        def restore(leaf: np.ndarray, like: jax.Array) -> jax.Array:
            lanes = (
                np.arange(n).clip(max=m - 1)
                for n, m in zip(self.shape, leaf.shape[:2], strict=True)
            )
            placed = self.job.devices.put(leaf[np.ix_(*lanes)], seed_axis=1)
            if is_key(like):
                return jax.random.wrap_key_data(placed, impl=jax.random.key_impl(like))
            return placed

        return jax.tree.map(
            restore, jax.tree.unflatten(jax.tree.structure(template), leaves), template
        )
