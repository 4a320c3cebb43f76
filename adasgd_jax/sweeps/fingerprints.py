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
from adasgd_jax.problems.base import measure
from adasgd_jax.sweeps import simulation
from adasgd_jax.sweeps.grid import Group, without_addresses
from adasgd_jax.training.inspection import eval_params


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


def _trace_afresh(group: Group, whole: bool) -> Any:
    """The problem's code, and with `whole` the optimizer's and the hooks' too."""
    program = group.program

    def run(arrays: list[Any], settings: dict[str, Any], key: jax.Array) -> Any:
        problem, tx = program.build(arrays, settings)
        params, sample = jax.tree.map(jnp.asarray, problem.init(key)), problem.sample(key)
        if not whole:
            return problem.loss(params, sample), measure(problem, params, sample)
        carry = inspect.unwrap(simulation.step_run)(
            program, arrays, settings, (params, tx.init(params)), key
        )
        return carry, inspect.unwrap(simulation.record_run)(program, arrays, carry, key)

    return jax.make_jaxpr(run)(group.arrays, group.first_settings, simulation.abstract_key())


def identified(groups: list[Group], thorough: bool) -> list[Group]:
    """The groups, with a `fingerprint` in each program.

    A finished optimizer object is slow to trace and unlikely to change, so it is taken by
    its identity unless the sweep has hooks or is `thorough`.
    """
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
        hooks = (program.arguments is not None, program.grad_fn, program.metrics)
        whole = thorough or any(hooks) or program.eval_fn is not eval_params
        key = (program, *map(jax.typeof, group.arrays))
        if key not in known:
            known[key] = fingerprint(traces=[_trace_afresh(group, whole)])
        return dataclasses.replace(
            group, program=dataclasses.replace(program, fingerprint=known[key])
        )

    return [identify(group) for group in groups]
