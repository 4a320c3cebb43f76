"""One run of a sweep: its start, its step and its record."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import is_on_a_mesh
from adasgd_jax._core.trees import Tree
from adasgd_jax.averaging.iterates import average_iterates
from adasgd_jax.problems.base import measure
from adasgd_jax.training.inspection import diagnostics, find_states
from adasgd_jax.training.step import make_step, with_keywords

# The record by which divergence is judged: the error, or NaN if a parameter is not finite.
ERROR = "__error__"
# What the name of a fault's record starts with.
FAULT = "__fault__"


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
    # The caller's mesh would clash with the sweep's own.
    arrays = [jax.device_get(x) if is_on_a_mesh(x) else x for x in filter(is_traced, leaves)]
    return Skeleton(structure, constants), arrays


@dataclasses.dataclass(frozen=True)
class Program:
    """The code of a run. Equal programs share their compiled kernels.

    Attributes:
        optimizer: An optax optimizer, or with `arguments` a factory.
        arguments: The factory's untraced keywords, as (name, type, value).
        is_averaged: Whether an average of the iterates follows the optimizer.
        fingerprint: A digest of what the functions compute at present.
    """

    problem: Skeleton
    optimizer: Any
    arguments: tuple[tuple[str, type, Any], ...] | None
    takes_problem: bool
    eval_fn: Callable[[Tree, Tree], Tree]
    grad_fn: Callable[..., Tree] | None
    metrics: Callable[[Any, Tree], dict[str, Any]] | None
    is_averaged: bool
    fingerprint: str = ""

    def make_optimizer(self, problem: Any, settings: dict[str, Any]) -> Any:
        if self.arguments is None:
            return self.optimizer
        keywords = {name: value for name, _, value in self.arguments} | settings
        return self.optimizer(**keywords, **({"problem": problem} if self.takes_problem else {}))

    def build(self, arrays: list[Any], settings: dict[str, Any]) -> tuple[Any, Any]:
        problem = self.problem.filled(arrays)
        tx = self.make_optimizer(problem, settings)
        if self.is_averaged:
            tx = optax.chain(with_keywords(tx), average_iterates())
        return problem, tx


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
    measured = measure(problem, point, key)
    found = diagnostics(state) | measured
    further = program.metrics(problem, point) if program.metrics else {}
    if not isinstance(further, Mapping):
        raise TypeError(
            f"metrics(problem, params) must return a dict of arrays, got {type(further).__name__}"
        )
    if taken := sorted(set(further) & set(found)):
        raise ValueError(f"{taken[0]!r} cannot name a metric: the sweep records one by that name")
    finite, error = trees.all_finite(params), next(iter(measured.values()))
    found |= {**further, ERROR: jnp.where(finite, error, jnp.nan)}
    for part in find_states(state, "faults").values():
        for fault, is_present in part.faults().items():
            found[FAULT + fault.code] = found.get(FAULT + fault.code, False) | jnp.any(is_present)
    return {name: _as_metric(name, value) for name, value in found.items()}


def _as_metric(name: Any, value: Any) -> jax.Array:
    if not isinstance(name, str):
        raise ValueError(f"{name!r} cannot name a metric")
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        kind = type(value).__name__
        raise TypeError(f"the metric {name!r} must be a number or an array, got {kind}") from error
