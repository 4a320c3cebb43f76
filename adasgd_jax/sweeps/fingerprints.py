"""Tells programs apart by what they compute.

A function may read a global that has changed since the last sweep. By its identity alone,
`jit` would then reuse the old kernel, and a checkpoint would resume the old experiment.
"""

import dataclasses
import hashlib
import inspect
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import constants_of
from adasgd_jax.sweeps import simulation
from adasgd_jax.sweeps.grid import Group, without_addresses


def fingerprint(arrays: Iterable[Any] = (), traces: Iterable[Any] = ()) -> str:
    """A digest of arrays and of traced code, with the constants that the code closes over."""
    digest = hashlib.sha256()
    traces = list(traces)
    for trace in traces:
        digest.update(without_addresses(str(trace)).encode())
    for array in [*arrays, *(constant for trace in traces for constant in constants_of(trace))]:
        plain = np.asarray(jax.random.key_data(array) if trees.is_key(array) else array)
        digest.update(f"{plain.dtype}{plain.shape}".encode() + plain.tobytes())
    return digest.hexdigest()[:16]


def _trace_afresh(group: Group) -> Any:
    """A start, a step and a record, past the cache of `jit`."""
    program = group.program

    def run(arrays: list[Any], settings: dict[str, Any], key: jax.Array) -> Any:
        problem, tx = program.build(arrays, settings)
        params = jax.tree.map(jnp.asarray, problem.init(key))
        carry = inspect.unwrap(simulation.step_run)(
            program, arrays, settings, (params, tx.init(params)), key
        )
        return carry, inspect.unwrap(simulation.record_run)(program, arrays, carry, key)

    return jax.make_jaxpr(run)(group.arrays, group.first_settings, simulation.abstract_key())


def identified(groups: list[Group]) -> list[Group]:
    """The groups, with a `fingerprint` in each program."""
    known: dict[Any, str] = {}

    def identify(group: Group) -> Group:
        program = group.program
        try:
            hash(program.problem)
        except TypeError as error:
            raise TypeError(
                f"the problem is or holds an object that is neither a pytree nor hashable "
                f"({error}); subclass adasgd_jax.problems.Problem in place of using @dataclass"
            ) from error
        key = (program, *map(jax.typeof, group.arrays))
        if key not in known:
            known[key] = fingerprint(traces=[_trace_afresh(group)])
        return dataclasses.replace(
            group, program=dataclasses.replace(program, fingerprint=known[key])
        )

    return [identify(group) for group in groups]
