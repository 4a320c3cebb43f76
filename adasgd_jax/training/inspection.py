"""Reads optimizer states, through any wrapper.

A state takes part by being a NamedTuple with `report()`, `faults()` or `evaluated(params)`.
One with `compares_losses()` gets matrix products in full precision from `make_step`.
"""

from typing import Any

import jax
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import is_traced
from adasgd_jax._core.trees import Tree


class UntrustedRunError(RuntimeError):
    """Raised by `check`."""


def _unwrapped(node: Any) -> Any:
    """Strips the boxes, such as Flax's variables, that a framework puts around scalars."""
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return type(node)(*map(_unwrapped, node))
    leaves = jax.tree.leaves(node)
    return leaves[0] if len(leaves) == 1 else node


def find_states(state: Tree, method: str) -> list[Any]:
    """The outermost states that have `method`, in the order of the chain."""

    def has_method(node: Any) -> bool:
        return isinstance(node, tuple) and callable(getattr(type(node), method, None))

    nodes = jax.tree.leaves(state, is_leaf=has_method)
    return [_unwrapped(node) for node in nodes if has_method(node)]


def eval_params(state: Tree, params: Tree) -> Tree:
    """The parameters to evaluate or ship: the average if `state` keeps one, else `params`.

    If several links of a chain keep one, the last counts. States and parameters stacked
    by `vmap` give each run its own.
    """
    averages = find_states(state, "evaluated")
    if not averages:
        return params
    # One run's state always holds a scalar.
    if all(map(np.ndim, jax.tree.leaves(averages[-1]))):
        return jax.vmap(eval_params)(averages[-1], params)
    return trees.cast_like(averages[-1].evaluated(params), params)


def diagnostics(state: Tree) -> dict[str, jax.Array]:
    """The step size, estimates and counts in `state`; empty for a foreign optimizer.

    It works under `jit`. If two links of a chain report one name, the first counts.
    """
    reports: dict[str, jax.Array] = {}
    for found in find_states(state, "report"):
        reports = found.report() | reports
    return reports


def check(state: Tree) -> None:
    """Raises `UntrustedRunError`, with the reason, if the run cannot be trusted.

    Call it outside `jit`. For states stacked by `vmap` it names the runs at fault.
    """
    if any(map(is_traced, jax.tree.leaves(state))):
        raise TypeError("check reads values, so call it outside jit; diagnostics works inside")
    reasons = []
    for found in find_states(state, "faults"):
        for reason, present in found.faults().items():
            flags = np.asarray(present)
            if flags.any():
                runs = f" (runs {np.flatnonzero(flags)[:10].tolist()})" if flags.ndim else ""
                reasons.append(reason + runs)
    if reasons:
        raise UntrustedRunError("; ".join(reasons))
