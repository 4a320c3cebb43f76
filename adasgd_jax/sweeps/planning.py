"""Chooses the shape and the loop of a group's pieces, and compiles them."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from adasgd_jax._core.jax_internals import equations_of, fast_products, fits_one_kernel
from adasgd_jax._core.trees import Tree
from adasgd_jax.sweeps import kernels, simulation
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.grid import Group
from adasgd_jax.sweeps.kernels import Block, Inputs, Stops

_CACHE_BYTES = 2**21
_CPU_RUNS, _ACCELERATOR_RUNS = 2048, 2**16
_RECORD_BYTES = 2**14
_MAX_SLOTS = 128
# A fused kernel works on one core and has no library's matrix products. It gains only below these.
_FUSED_BYTES, _FUSED_PRODUCT = 2**21, 2**17
# Runs whose largest array is this small fill the vector registers only side by side.
_TINY_BYTES, _TINY_LANES = 2048, 32
# With fewer runs than this, batching gains nothing.
_FEW_RUNS = 8

# By fingerprint, so that a second sweep need not ask XLA: what it could not fuse, and the bytes.
_refused: set[str] = set()
_memory: dict[tuple[str, Block], int] = {}


class Outline(NamedTuple):
    """One run of a group, traced and not computed. Sizes are in bytes.

    Attributes:
        largest, made: The largest of the arrays that a step makes, and all of them together.
        can_fuse: Whether a step is fit for one CPU kernel.
        shares_matrix: Whether its main work is a product with a matrix that all runs share.
    """

    carry: int
    record: dict[str, jax.ShapeDtypeStruct]
    largest: int
    made: int
    can_fuse: bool
    shares_matrix: bool

    @property
    def slots(self) -> int:
        return max(1, min(_MAX_SLOTS, _RECORD_BYTES // size_of(self.record)))

    @property
    def least_memory(self) -> int:
        return self.carry + self.largest


class Plan(NamedTuple):
    """The compiled kernels of a piece, and the bytes that it needs on each device."""

    block: Block
    start: Any
    advance: Any
    memory: int


def size_of(tree: Tree) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _matrix_work(equation: Any) -> int:
    """The multiplications of a product of two matrices; zero for any other operation."""
    if equation.primitive.name != "dot_general":
        return 0
    (summed, _), (batch, _) = equation.params["dimension_numbers"]
    left, right = (operand.aval for operand in equation.invars)
    shared = math.prod(left.shape[axis] for axis in (*summed, *batch))
    return equation.outvars[0].aval.size * shared if min(left.size, right.size) > shared else 0


def outline(group: Group) -> Outline:
    program, arrays = group.program, group.arrays
    key, settings = simulation.abstract_key(), group.first_settings
    carry = simulation.start_run.trace(program, arrays, settings, key).out_info
    step = simulation.step_run.trace(program, arrays, settings, carry, key).jaxpr
    record = simulation.record_run.trace(program, arrays, carry, key).out_info
    equations = list(equations_of(step))
    made = [v.aval for equation in equations for v in equation.outvars]
    sizes = [array.size * array.dtype.itemsize for array in made if hasattr(array, "dtype")]
    products = [equation for equation in equations if equation.primitive.name == "dot_general"]
    operands = [size_of(v.aval) for equation in products for v in equation.invars]
    is_small = max(sizes + operands) <= _FUSED_BYTES
    is_small &= sum(map(_matrix_work, products)) <= _FUSED_PRODUCT
    can_fuse = is_small and fits_one_kernel(step)
    shares_matrix = max(operands, default=0) > 8 * max(sizes)
    return Outline(size_of(carry), record, max(sizes), sum(sizes), can_fuse, shares_matrix)


def _loop(group: Group, shapes: Outline, seeds: int, devices: Devices) -> str:
    if devices.platform != "cpu":
        return "scanned"
    if shapes.shares_matrix and len(group.cells) * seeds >= _FEW_RUNS * devices.threads:
        return "batched"
    return "fused" if shapes.can_fuse and group.program.fingerprint not in _refused else "batched"


def _evenly(total: int, most: int, multiple: int = 1) -> int:
    """The size of equal parts of at most `most`, whose number is a multiple of `multiple`."""
    parts = multiple * math.ceil(total / (most * multiple))
    return math.ceil(total / parts)


def _block(
    shapes: Outline, loop: str, runs: int, settings: int, seeds: int, devices: Devices, threads: int
) -> Block:
    """A block of at most about `runs`, in as many pieces as keep `threads` busy."""
    lanes = 1
    # XLA fuses most of a step's arrays away, so a quarter of them is a fair guess.
    cached = max(1, _CACHE_BYTES // max(shapes.carry + shapes.made // 4, 1))
    if loop == "batched":
        runs = min(runs, cached)
    most_settings = min(runs, cached) if loop == "fused" else runs
    settings = _evenly(settings, most_settings, threads if seeds < threads else 1)
    seeds = math.ceil(
        _evenly(seeds, max(runs // settings, 1) * devices.count, threads) / devices.count
    )
    if loop == "fused" and shapes.largest <= _TINY_BYTES and settings * seeds >= _FEW_RUNS:
        lanes = _evenly(seeds, max(_TINY_LANES // settings, 1))
        seeds = lanes * math.ceil(seeds / lanes)
    mesh = devices.mesh if devices.count > 1 else None
    return Block(settings, seeds, shapes.slots, loop, lanes, mesh)


def inputs_of(
    group: Group, arrays: list[Any], block: Block, devices: Devices, seed: int, *ranges: range
) -> Inputs:
    """For ranges of settings and seeds. The last of each repeats, so that the block is full."""
    sizes = (block.settings, block.seeds * devices.count)
    rows, runs = (
        np.minimum(part.start + np.arange(size), part[-1])
        for part, size in zip(ranges, sizes, strict=True)
    )
    settings = devices.put({name: column[rows] for name, column in group.settings.items()})
    numbers = devices.put(runs.astype(np.uint32), seed_axis=0)
    return Inputs(arrays, settings, devices.put(np.uint32(seed)), numbers)


def stops_at(block: Block, first: int, steps: list[int], recorded: int, slot: int) -> Stops:
    padded = np.zeros(block.slots, np.int32)
    padded[: len(steps)] = steps
    return Stops(np.int32(first), padded, *map(np.int32, (len(steps), recorded, slot)))


def _bytes_needed(kernel: Any) -> int:
    found = kernel.memory_analysis()
    return int(found.temp_size_in_bytes + found.output_size_in_bytes)


def _compile(group: Group, arrays: list[Any], block: Block, devices: Devices) -> Plan:
    inputs = inputs_of(group, arrays, block, devices, 0, range(1), range(1))
    start = kernels.start.lower(group.program, block, inputs).compile()
    jitted = kernels.advance_fused if block.loop == "fused" else kernels.advance
    stops = stops_at(block, 0, [], 0, 0)
    with fast_products(devices.platform):
        advance = jitted.lower(group.program, block, inputs, start.out_info, stops).compile()
    if (name := (group.program.fingerprint, block)) not in _memory:
        _memory[name] = max(map(_bytes_needed, (start, advance)))
    return Plan(block, start, advance, _memory[name])


def require_one_run_fits(needed: int, free: int) -> None:
    if needed > free:
        raise MemoryError(
            f"one run needs about {needed / 2**30:.2f} GiB, but {free / 2**30:.2f} GiB is free "
            "on a device"
        )


def plan(
    group: Group,
    shapes: Outline,
    arrays: list[Any],
    seeds: int,
    records: int,
    devices: Devices,
    free: int,
    threads: int,
) -> Plan:
    """Guesses a block, and shrinks it until the compiler finds that it fits in `free` bytes."""
    loop, share = _loop(group, shapes, seeds, devices), free // (2 * devices.threads)
    on_host = records * size_of(shapes.record)
    least = shapes.least_memory + on_host
    most = _CPU_RUNS if devices.platform == "cpu" else _ACCELERATOR_RUNS
    runs = max(1, min(most, share // (2 * least)))
    while True:
        block = _block(shapes, loop, runs, len(group.cells), seeds, devices, threads)
        try:
            found = _compile(group, arrays, block, devices)
        except jax.errors.JaxRuntimeError:
            if loop != "fused":
                raise
            _refused.add(group.program.fingerprint)
            loop = "batched"
            continue
        size = block.settings * block.seeds
        needed = found.memory + size * on_host
        if needed <= share or runs == 1:
            require_one_run_fits(needed, free)
            return found._replace(memory=needed)
        runs = max(1, min(runs - 1, size * share // needed))
