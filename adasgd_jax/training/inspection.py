"""Reads optimizer states, through any wrapper.

A state takes part by being a NamedTuple with any of these methods:

- `report()` gives its diagnostics.
- `faults()` maps each `Fault` to whether it is present.
- `evaluation()` gives a buffer shaped like the parameters, and the function of one of its arrays
  and the matching parameter that gives the parameter to evaluate.
- `compares_losses()` gets it matrix products in full precision from `make_step`.
"""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import is_traced
from adasgd_jax._core.paths import Path, by_path
from adasgd_jax._core.trees import Tree

# Fields by which a state is known after a checkpoint has turned it into a dict.
_STORED_FIELDS = frozenset({"health", "residue", "lead"})


class UntrustedRunError(RuntimeError):
    """Raised by `check`. `codes` holds the short name of each fault."""

    def __init__(self, message: str, codes: Sequence[str] = ()):
        super().__init__(message)
        self.codes = tuple(codes)


class UntrustedRunWarning(RuntimeWarning):
    """Given by `eval_params` where `check` would raise."""


def _is_masked(node: Any) -> bool:
    return isinstance(node, optax.MaskedNode)


def _unwrapped(node: Any) -> Any:
    """Strips the boxes, such as Flax's variables, that a framework puts around scalars."""
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return type(node)(*map(_unwrapped, node))
    leaves = jax.tree.leaves(node, _is_masked)
    return leaves[0] if len(leaves) == 1 else node


def find_states(state: Tree, method: str) -> dict[Path, Any]:
    """The outermost states that have `method`, in the order of the chain."""

    def has_method(node: Any) -> bool:
        return isinstance(node, tuple) and callable(getattr(type(node), method, None))

    nodes = by_path(state, has_method)
    return {path: _unwrapped(node) for path, node in nodes.items() if has_method(node)}


def _group(path: Path) -> str:
    """The labels that `optax.partition` gave the state at `path`."""
    return "/".join(label for field, label in itertools.pairwise(path) if field == "inner_states")


def _require_live(state: Tree) -> None:
    def is_stored(node: Any) -> bool:
        return isinstance(node, dict) and bool(_STORED_FIELDS & set(node)) and len(node) > 3

    if any(map(is_stored, jax.tree.leaves(state, is_stored))):
        raise TypeError(
            "this state is made of plain dicts, as a checkpoint gives them. Open it with "
            "adasgd_jax.restore_state(stored, tx.init(params))"
        )


def _aligned(buffer: Tree, params: Tree) -> list[Any]:
    """The array of `buffer` for each leaf of `params`, or None if it is in another group."""
    leaves, own = jax.tree.leaves(params), jax.tree.leaves(buffer)
    sizes, count = [jnp.size(leaf) for leaf in leaves], len(own)
    if any(map(_is_masked, jax.tree.leaves(buffer, _is_masked))):
        own = list(map(by_path(buffer).get, by_path(params)))
    elif [leaf.shape for leaf in own] == [(sum(sizes),)]:
        # optax.flatten has joined them.
        pieces = jnp.split(own[0], np.cumsum(sizes)[:-1])
        return list(map(jnp.reshape, pieces, map(jnp.shape, leaves)))
    fitting = [a is not None and a.shape == jnp.shape(b) for a, b in zip(own, leaves, strict=False)]
    if len(own) != len(leaves) or sum(fitting) != count:
        raise ValueError("params does not match the parameters that this state was made for")
    return own


def _evaluated(state: Any, params: Tree, earlier: Tree) -> Tree:
    """`earlier`, with the leaves that `state` looks after replaced."""
    # One run's state always holds a scalar.
    if all(map(np.ndim, jax.tree.leaves(state))):
        return jax.vmap(_evaluated)(state, params, earlier)
    buffer, combine = state.evaluation()
    leaves = zip(_aligned(buffer, params), *map(jax.tree.leaves, (params, earlier)), strict=True)
    found = [other if own is None else combine(own, param) for own, param, other in leaves]
    return trees.cast_like(jax.tree.unflatten(jax.tree.structure(params), found), params)


def eval_params(state: Tree, params: Tree) -> Tree:
    """The parameters to evaluate or ship: the average if `state` keeps one, else `params`.

    Each group of `optax.partition` gives its own. If several links of a chain keep one, the last
    counts. States and parameters stacked by `vmap` give each run its own. Outside `jit`, it
    warns of whatever `check` would raise.
    """
    if find_states(params, "report") or find_states(params, "evaluation"):
        raise TypeError("the state comes first: call eval_params(state, params)")
    if isinstance(params, optax.LookaheadParams):
        return optax.LookaheadParams.init_synced(eval_params(state, params.slow))
    _require_live(state)
    if not any(map(is_traced, jax.tree.leaves(state))) and (error := _diagnosis(state)):
        warnings.warn(str(error), UntrustedRunWarning, stacklevel=2)
    best = params
    for found in find_states(state, "evaluation").values():
        best = _evaluated(found, params, best)
    return best


def diagnostics(state: Tree) -> dict[str, jax.Array]:
    """The step size, estimates and counts in `state`; empty for a foreign optimizer.

    It works under `jit`. If two links of a chain report one name, the first counts. Each group
    of `optax.partition` also reports under its label, as in "head/step_size".
    """
    _require_live(state)
    reports: dict[str, jax.Array] = {}
    for path, found in find_states(state, "report").items():
        report, group = found.report(), _group(path)
        labelled = {f"{group}/{name}": value for name, value in report.items() if group}
        reports = report | labelled | reports
    return reports


def _diagnosis(state: Tree) -> UntrustedRunError | None:
    codes, reasons = [], []
    for path, found in find_states(state, "faults").items():
        for fault, present in found.faults().items():
            if (flags := np.asarray(present)).any():
                runs = f" (runs {np.flatnonzero(flags)[:10].tolist()})" if flags.ndim else ""
                group = f" (group {_group(path)})" if _group(path) else ""
                codes.append(fault.code)
                reasons.append(f"[{fault.code}] {fault.message}{group}{runs}")
    return UntrustedRunError("; ".join(reasons), codes) if codes else None


def check(state: Tree) -> None:
    """Raises `UntrustedRunError`, with the reason, if the run cannot be trusted.

    Call it outside `jit`. For states stacked by `vmap` it names the runs at fault.
    """
    if any(map(is_traced, jax.tree.leaves(state))):
        raise TypeError("check reads values, so call it outside jit; diagnostics works inside")
    _require_live(state)
    if error := _diagnosis(state):
        raise error
