"""The compiled code of a piece: many runs, a chunk of steps at a time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from adasgd_jax import random
from adasgd_jax._core.jax_internals import ONE_KERNEL_OPTIONS, OPTIONS, as_one_kernel
from adasgd_jax._core.trees import Tree
from adasgd_jax.sweeps.simulation import Program, record_run, run_keys, start_run, step_run

# An accelerator waits for the host at each turn of a loop of unknown length, but not in a scan.
SCAN_LENGTH = 64


class Block(NamedTuple):
    """The static shape of a piece on one device, and how it is computed.

    Attributes:
        slots: The records that the device holds.
        loop: "batched" takes each step for all runs at once. So does "scanned", in scans of a
            fixed length. "fused" takes all steps of `lanes` seeds at a time, in one CPU kernel.
    """

    settings: int
    seeds: int
    slots: int
    loop: str
    lanes: int
    mesh: Mesh | None


class Inputs(NamedTuple):
    """The problem's arrays, the optimizer's settings, the root seed, and the runs' numbers."""

    arrays: list[Any]
    settings: dict[str, Any]
    seed: Any
    runs: Any


class Stops(NamedTuple):
    """A chunk runs from step `first` through `count` of `steps`.

    It records at the first `recorded` of them, into the slots from `slot` on.
    """

    first: Any
    steps: Any
    count: Any  # type: ignore[assignment]
    recorded: Any
    slot: Any


def _map(fn: Callable[..., Tree], is_mapped: list[bool], size: int) -> Callable[..., Tree]:
    """`vmap`, except over an axis of length one, which would slow XLA's kernels down."""
    if size > 1:
        return jax.vmap(fn, tuple(0 if mapped else None for mapped in is_mapped))

    def only_lane(*args: Any) -> Tree:
        lane = [
            jax.tree.map(lambda x: x[0], arg) if mapped else arg
            for arg, mapped in zip(args, is_mapped, strict=True)
        ]
        return jax.tree.map(lambda x: x[None], fn(*lane))

    return only_lane


def _over_runs(
    fn: Callable[..., Tree], block: Block, settings: Tree, keys: jax.Array, carries: Tree
) -> Tree:
    """Maps `fn(setting, key, carry)`. All settings share the samples of a seed."""
    over_seeds = _map(fn, [False, True, True], len(keys))
    return _map(over_seeds, [True, False, True], block.settings)(settings, keys, carries)


def _over_devices(fn: Callable[..., Tree], block: Block) -> Callable[..., Tree]:
    """Maps `fn(inputs, by_run, shared)`, whose result has the axes (settings, seeds) too."""
    if block.mesh is None:
        return fn
    whole, by_run = PartitionSpec(), PartitionSpec(None, block.mesh.axis_names)
    inputs = Inputs(whole, whole, whole, PartitionSpec(block.mesh.axis_names))  # type: ignore[arg-type]
    return jax.shard_map(
        fn, mesh=block.mesh, in_specs=(inputs, by_run, whole), out_specs=by_run, check_vma=False
    )


def _keys(inputs: Inputs) -> tuple[jax.Array, jax.Array]:
    return jax.vmap(run_keys, (None, 0))(inputs.seed, inputs.runs)


@functools.partial(jax.jit, static_argnums=(0, 1), compiler_options=OPTIONS)
def start(program: Program, block: Block, inputs: Inputs) -> tuple[Tree, dict[str, jax.Array]]:
    """The carries of a piece and its blank records, with the axes (settings, seeds)."""

    def on_device(inputs: Inputs, *unused: None) -> Tree:
        def one(setting: dict[str, Any], key: jax.Array, _: None) -> Tree:
            carry = start_run(program, inputs.arrays, setting, key)
            shapes = record_run.eval_shape(program, inputs.arrays, carry, key)
            return carry, jax.tree.map(
                lambda x: jnp.zeros((block.slots, *x.shape), x.dtype), shapes
            )

        return _over_runs(one, block, inputs.settings, _keys(inputs)[0], None)

    return _over_devices(on_device, block)(inputs, None, None)


def _take_steps(
    program: Program,
    block: Block,
    first: Any,
    stop: Any,
    inputs: Inputs,
    streams: Any,
    carries: Tree,
) -> Tree:
    def one(setting: dict[str, Any], stream: jax.Array, carry: Tree) -> Tree:
        def step(n: jax.Array, carry: Tree) -> Tree:
            return step_run(program, inputs.arrays, setting, carry, random.fold_in(stream, n))

        def scan(turn: jax.Array, carry: Tree) -> Tree:
            offset = first + turn * SCAN_LENGTH
            return jax.lax.fori_loop(0, SCAN_LENGTH, lambda n, c: step(offset + n, c), carry)

        if block.loop != "scanned":
            return jax.lax.fori_loop(first, stop, step, carry)
        turns = (stop - first) // SCAN_LENGTH
        carry = jax.lax.fori_loop(jnp.zeros_like(turns), turns, scan, carry)
        return jax.lax.fori_loop(first + turns * SCAN_LENGTH, stop, step, carry)

    return _over_runs(one, block, inputs.settings, streams, carries)


def _take_steps_in_turn(
    program: Program,
    block: Block,
    first: Any,
    stop: Any,
    inputs: Inputs,
    streams: Any,
    carries: Tree,
) -> Tree:
    """The same for a few seeds at a time, whose arrays then stay in the nearest cache."""

    def split(leaf: jax.Array) -> jax.Array:
        return leaf.reshape(block.settings, -1, block.lanes, *leaf.shape[2:]).swapaxes(0, 1)

    def join(leaf: jax.Array) -> jax.Array:
        return leaf.swapaxes(0, 1).reshape(block.settings, block.seeds, *leaf.shape[3:])

    def in_turn(first: Any, stop: Any, inputs: Inputs, parts: Tree) -> Tree:
        take_steps = functools.partial(_take_steps, program, block, first, stop, inputs)
        return jax.lax.map(lambda part: take_steps(*part), parts)

    parts = streams.reshape(-1, block.lanes), jax.tree.map(split, carries)
    return jax.tree.map(join, as_one_kernel(in_turn, first, stop, inputs, parts))


def _advance(program: Program, block: Block, inputs: Inputs, progress: Tree, stops: Stops) -> Tree:
    """One chunk. Its bounds are values, so one kernel serves any length and any records."""
    take_steps = _take_steps_in_turn if block.loop == "fused" else _take_steps

    def on_device(inputs: Inputs, progress: Tree, stops: Stops) -> Tree:
        streams = _keys(inputs)[1]

        def reach_stop(number: jax.Array, reached: tuple[Any, Tree, Tree]) -> Tree:
            (position, carries, records), stop = reached, stops.steps[number]
            carries = take_steps(program, block, position, stop, inputs, streams, carries)

            def one(_: Any, stream: jax.Array, carry: Tree) -> Tree:
                return record_run(program, inputs.arrays, carry, random.fold_in(stream, stop))

            # Metrics can cost far more than a chunk, so a mere pause computes none.
            record = jax.lax.cond(
                number < stops.recorded,
                lambda: _over_runs(one, block, inputs.settings, streams, carries),
                lambda: jax.tree.map(lambda slots: jnp.zeros_like(slots[:, :, 0]), records),
            )
            write = functools.partial(
                jax.lax.dynamic_update_index_in_dim, index=stops.slot + number, axis=2
            )
            return stop, carries, jax.tree.map(write, records, record)

        zero = jnp.zeros_like(stops.count)
        return jax.lax.fori_loop(zero, stops.count, reach_stop, (stops.first, *progress))[1:]

    return _over_devices(on_device, block)(inputs, progress, stops)


_jit = functools.partial(jax.jit, _advance, static_argnums=(0, 1), donate_argnums=3)
advance, advance_fused = _jit(compiler_options=OPTIONS), _jit(compiler_options=ONE_KERNEL_OPTIONS)
