"""All that depends on JAX's version, or on details that JAX and XLA do not promise to keep."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def is_on_a_mesh(array: Any) -> bool:
    return not jax.typeof(array).sharding.mesh.empty


def varying_axes(value: jax.Array) -> frozenset[Any]:
    """The `shard_map` axes along which `value` differs. JAX 0.10 moved this attribute."""
    kind = jax.typeof(value)
    return kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma


def full_precision() -> contextlib.AbstractContextManager[Any]:
    """Keeps GPUs and TPUs from rounding matrix products, unless the user chose a precision."""
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


@jax.custom_batching.custom_vmap
def in_any_lane(condition: jax.Array) -> jax.Array:
    """Whether `condition` holds in any lane of the enclosing `vmap`s. It is never batched."""
    return jnp.any(condition)


@in_any_lane.def_vmap
def _reduce_lanes(size: int, batched: Any, condition: jax.Array) -> tuple[jax.Array, bool]:
    return in_any_lane(condition), False


def nested_code(equation: Any) -> list[Any]:
    """The bodies of a traced loop, branch or call."""
    return [x for x in jax.tree.leaves(list(equation.params.values())) if hasattr(x, "eqns")]


def constants_of(trace: Any) -> Iterator[Any]:
    """The arrays and literals that traced code closes over."""
    yield from getattr(trace, "consts", ())
    for equation in trace.eqns:
        yield from (variable.val for variable in equation.invars if hasattr(variable, "val"))
        for nested in nested_code(equation):
            yield from constants_of(nested)
