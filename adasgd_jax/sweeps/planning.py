"""Cuts a group into pieces that fit the cache on a CPU, and the memory anywhere."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import psutil

from adasgd_jax._core.jax_internals import nested_code
from adasgd_jax._core.trees import Tree
from adasgd_jax.sweeps import simulation
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.grid import Group

_CACHE_BYTES = 2**21
_MAX_LANES = {"cpu": 2048}
_ACCELERATOR_LANES = 2**16
_RECORD_BYTES_A_CHUNK = 2**14
_MAX_SLOTS = 128


class Outline(NamedTuple):
    """One run of a group, traced and not computed."""

    carry: Tree
    record: dict[str, jax.ShapeDtypeStruct]
    traces: tuple[Any, ...]

    @property
    def slots(self) -> int:
        return max(1, min(_MAX_SLOTS, _RECORD_BYTES_A_CHUNK // size_of(self.record)))


class PieceShape(NamedTuple):
    settings: int
    seeds: int


def size_of(tree: Tree) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def outline(group: Group) -> Outline:
    program, arrays = group.program, group.arrays
    key = simulation.abstract_key()
    settings = group.first_settings
    start = simulation.start_run.trace(program, arrays, settings, key)
    step = simulation.step_run.trace(program, arrays, settings, start.out_info, key)
    record = simulation.record_run.trace(program, arrays, start.out_info, key)
    return Outline(start.out_info, record.out_info, (start.jaxpr, step.jaxpr, record.jaxpr))


def _array_sizes(jaxpr: Any) -> Iterator[int]:
    for equation in jaxpr.eqns:
        yield from (size_of(v.aval) for v in equation.outvars if hasattr(v.aval, "dtype"))
        for inner in nested_code(equation):
            yield from _array_sizes(inner)


def _largest_arrays(trace: Any, count: int) -> int:
    return sum(sorted(_array_sizes(trace.jaxpr))[-count:])


def _evenly(total: int, most: int, multiple: int = 1) -> int:
    """The size of equal parts of at most `most`, whose number is a multiple of `multiple`."""
    parts = multiple * math.ceil(total / (most * multiple))
    return math.ceil(total / parts)


def choose_shape(
    shapes: Outline, settings: int, seeds: int, records: int, devices: Devices, groups: int
) -> PieceShape:
    """The settings and seeds of one piece. Raises if a single run does not fit in memory."""
    carry = size_of(shapes.carry)
    # An estimate: few of a step's large arrays are alive at once.
    scratch = max(_largest_arrays(trace, 8) for trace in shapes.traces)
    peak = 3 * carry + scratch + (shapes.slots + records) * size_of(shapes.record)
    if peak > devices.memory:
        raise MemoryError(
            f"one run needs about {peak / 2**30:.1f} GiB, but {devices.memory / 2**30:.1f} GiB "
            "is free on a device"
        )
    lanes = min(_MAX_LANES.get(devices.platform, _ACCELERATOR_LANES), devices.memory // (2 * peak))
    if devices.platform == "cpu":
        # XLA fuses most of a step's arrays away, so a quarter of them is a fair guess.
        touched = carry + sum(_array_sizes(shapes.traces[1].jaxpr)) // 4
        lanes = min(lanes, _CACHE_BYTES // max(touched, 1))
    lanes = max(lanes, 1)
    # With few groups, each must give every thread a piece.
    threads = devices.threads if groups < 4 * devices.threads else 1
    settings_part = _evenly(settings, lanes, threads if seeds < threads else 1)
    seeds_most = max(lanes // settings_part, 1) * devices.count
    return PieceShape(settings_part, _evenly(seeds, seeds_most, threads))


def require_room(result_bytes: int) -> None:
    free = psutil.virtual_memory().available
    if 2 * result_bytes > free:
        raise MemoryError(
            f"the result would take {result_bytes / 2**30:,.1f} GiB, over half of the "
            f"{free / 2**30:.1f} GiB that is free; record fewer steps or pass keep='summary'"
        )
