"""The one simulation loop: a compiled chunk of steps, for a block of settings × seeds."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax.problems.base import measure
from adasgd_jax.training.inspection import diagnostics
from adasgd_jax.training.step import make_step

# The record by which divergence is judged: the error, or NaN if a parameter is not finite.
ERROR = "__error__"


class Skeleton(NamedTuple):
    """A pytree without its arrays and floats: the part that compiled code depends on."""

    structure: Any
    constants: tuple[tuple[type, Any] | None, ...]

    def filled(self, arrays: list[Any]) -> Tree:
        rest = iter(arrays)
        return self.structure.unflatten([c[1] if c else next(rest) for c in self.constants])


def split_arrays(tree: Tree) -> tuple[Skeleton, list[Any]]:
    def is_traced(leaf: Any) -> bool:
        return isinstance(leaf, jax.Array | np.ndarray | np.floating | float)

    leaves, structure = jax.tree.flatten(tree)
    constants = tuple(None if is_traced(leaf) else (type(leaf), leaf) for leaf in leaves)
    return Skeleton(structure, constants), [leaf for leaf in leaves if is_traced(leaf)]


@dataclasses.dataclass(frozen=True)
class Program:
    """The code of a run. Equal programs share their compiled kernels.

    Attributes:
        optimizer: An optax optimizer, or with `arguments` a factory.
        arguments: The factory's untraced keywords, as (name, type, value).
        fingerprint: A digest of what the functions compute at present.
    """

    problem: Skeleton
    optimizer: Any
    arguments: tuple[tuple[str, type, Any], ...] | None
    takes_problem: bool
    eval_fn: Callable[[Tree, Tree], Tree]
    grad_fn: Callable[..., Tree] | None
    metrics: Callable[[Any, Tree], dict[str, Any]] | None
    fingerprint: str = ""

    def build(self, arrays: list[Any], settings: dict[str, Any]) -> tuple[Any, Any]:
        problem = self.problem.filled(arrays)
        if self.arguments is None:
            return problem, self.optimizer
        keywords = {name: value for name, _, value in self.arguments} | settings
        return problem, self.optimizer(
            **keywords, **({"problem": problem} if self.takes_problem else {})
        )


def run_keys(seed: Any, run: Any) -> tuple[jax.Array, jax.Array]:
    """The keys of one run of `sweep(..., seed=seed)`: that of `init`, and the stream.

    Step n = 0, 1, … draws `problem.sample(adasgd_jax.random.fold_in(stream, n))`.
    """
    key = jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), run)
    return jax.random.fold_in(key, 0), jax.random.fold_in(key, 1)


def abstract_key() -> jax.ShapeDtypeStruct:
    return jax.eval_shape(run_keys, 0, 0)[0]


_traced_once = functools.partial(jax.jit, static_argnums=0, inline=True)


@_traced_once
def step_run(
    program: Program, arrays: list[Any], settings: dict[str, Any], carry: Tree, key: jax.Array
) -> Tree:
    problem, tx = program.build(arrays, settings)

    def swapped_grad(params: Tree, sample: Tree) -> Tree:
        assert program.grad_fn is not None
        own_key = random.fold_in(key, np.uint32(2**32 - 1))
        return program.grad_fn(lambda point: problem.loss(point, sample), params, own_key)

    step = make_step(problem.loss, tx, grad_fn=swapped_grad if program.grad_fn else None)
    return step(*carry, problem.sample(key))[:2]


@_traced_once
def start_run(
    program: Program, arrays: list[Any], settings: dict[str, Any], key: jax.Array
) -> Tree:
    """The run's (params, state)."""
    problem, tx = program.build(arrays, settings)

    def settled(leaf: Any, like: Any) -> jax.Array:
        return leaf if trees.is_key(like) else jnp.asarray(leaf).astype(like.dtype)

    params = jax.tree.map(jnp.asarray, problem.init(key))
    params = jax.tree.map(settled, params, params)
    carry = (params, tx.init(params))
    # Some optimizers change a dtype in their first step, which a loop does not allow.
    return jax.tree.map(settled, carry, step_run.eval_shape(program, arrays, settings, carry, key))


@_traced_once
def record_run(
    program: Program, arrays: list[Any], carry: Tree, key: jax.Array
) -> dict[str, jax.Array]:
    problem = program.problem.filled(arrays)
    params, state = carry
    point = program.eval_fn(state, params)
    measured = measure(problem, point, problem.sample(key))
    found = diagnostics(state) | measured
    further = program.metrics(problem, point) if program.metrics else {}
    if taken := sorted(set(further) & set(found)):
        raise ValueError(f"{taken[0]!r} cannot name a metric: the sweep records one by that name")
    finite, error = trees.all_finite(params), next(iter(measured.values()))
    found |= further | {ERROR: jnp.where(finite, error, jnp.nan)}
    return {name: jnp.asarray(value) for name, value in found.items()}


class Block(NamedTuple):
    """The static shape of a piece on one device, the record slots of a chunk, and the devices."""

    settings: int
    seeds: int
    slots: int
    mesh: Mesh | None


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


def _over_block(fn: Callable[..., Tree], block: Block, *axes: str) -> Callable[..., Tree]:
    """Maps `fn` over settings and seeds. `axes` says of each argument which it has.

    The samples depend on the seed alone, so all the settings of a block share them.
    """
    over_seeds = _map(fn, ["s" in has for has in axes], block.seeds)
    mapped = _map(over_seeds, ["h" in has for has in axes], block.settings)
    if block.mesh is None:
        return mapped
    devices = block.mesh.axis_names
    specs = {"s": PartitionSpec(devices), "hs": PartitionSpec(None, devices)}
    in_specs = tuple(specs.get(has, PartitionSpec()) for has in axes)
    return jax.shard_map(
        mapped, mesh=block.mesh, in_specs=in_specs, out_specs=specs["hs"], check_vma=False
    )


@functools.partial(jax.jit, static_argnums=(0, 1))
def start(
    program: Program,
    block: Block,
    arrays: list[Any],
    settings: dict[str, jax.Array],
    seed: jax.Array,
    runs: jax.Array,
) -> Tree:
    """The carries of a piece, with the axes (settings, seeds)."""

    def one(arrays: list[Any], settings: dict[str, Any], seed: jax.Array, run: jax.Array) -> Tree:
        return start_run(program, arrays, settings, run_keys(seed, run)[0])

    return _over_block(one, block, "", "h", "", "s")(arrays, settings, seed, runs)


class Stops(NamedTuple):
    """A chunk runs from step `first` through `count` of `steps`, and records at `recorded`."""

    first: Any
    steps: Any
    count: Any  # type: ignore[assignment]
    recorded: Any


@functools.partial(jax.jit, static_argnums=(0, 1))
def advance(
    program: Program,
    block: Block,
    arrays: list[Any],
    settings: dict[str, jax.Array],
    seed: jax.Array,
    runs: jax.Array,
    carries: Tree,
    stops: Stops,
) -> tuple[Tree, dict[str, jax.Array]]:
    """One chunk. Its bounds are values, so one kernel serves any length and any records."""

    def one(
        arrays: list[Any], settings: dict[str, Any], seed: Any, run: Any, carry: Tree, stops: Stops
    ) -> Tree:
        stream = run_keys(seed, run)[1]

        def take_step(n: jax.Array, carry: Tree) -> Tree:
            return step_run(program, arrays, settings, carry, random.fold_in(stream, n))

        def reach_stop(slot: jax.Array, progress: tuple[Any, Tree, Tree]) -> tuple[Any, Tree, Tree]:
            position, carry, records = progress
            stop = stops.steps[slot]
            carry = jax.lax.fori_loop(position, stop, take_step, carry)
            # Metrics can cost far more than a chunk, so a mere pause computes none.
            record = jax.lax.cond(
                slot < stops.recorded,
                lambda: record_run(program, arrays, carry, random.fold_in(stream, stop)),
                lambda: jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes),
            )
            return stop, carry, jax.tree.map(lambda r, x: r.at[slot].set(x), records, record)

        shapes = record_run.eval_shape(program, arrays, carry, stream)
        blank = jax.tree.map(lambda x: jnp.zeros((block.slots, *x.shape), x.dtype), shapes)
        first_slot = jnp.zeros_like(stops.count)
        return jax.lax.fori_loop(first_slot, stops.count, reach_stop, (stops.first, carry, blank))[
            1:
        ]

    mapped = _over_block(one, block, "", "h", "", "s", "hs", "")
    return mapped(arrays, settings, seed, runs, carries, stops)
