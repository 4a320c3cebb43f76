"""Checks of arguments. Traced values pass, since only their run can reveal them."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core.jax_internals import is_traced
from adasgd_jax._core.trees import Tree


def require_range(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]"
) -> None:
    """Raises unless `value` is finite and in the interval; `ends` holds its two brackets."""
    if is_traced(value):
        return
    if np.asarray(value).dtype.kind in "OUSc":
        raise TypeError(f"{name} must be a real number, got {value!r}")
    number = np.asarray(value, dtype=float)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not np.all(above & below & np.isfinite(number)):
        left = "(" if math.isinf(low) else ends[0]
        right = ")" if math.isinf(high) else ends[1]
        raise ValueError(f"{name} must lie in {left}{low:g}, {high:g}{right}, got {value}")


def require_positive(name: str, value: Any) -> None:
    require_range(name, value, 0, ends="()")


def require_count(name: str, value: Any, low: int = 1, high: int = 2**31 - 2) -> None:
    """Raises unless `value` is a whole number that an int32 counter can reach."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be between {low} and {high}, got {value}")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")


def require_inexact(params: Tree) -> None:
    """Raises on a leaf that has no gradient."""
    for path, leaf in jax.tree.leaves_with_path(params):
        dtype = getattr(leaf, "dtype", type(leaf))
        if not (dtype in (float, complex) or jnp.issubdtype(dtype, jnp.inexact)):
            raise TypeError(
                f"params{jax.tree_util.keystr(path)} has type {dtype}, but only floating-point "
                "and complex arrays can be trained; keep other leaves outside of params"
            )


def require_params(
    params: Tree, updates: Tree, call: str = " tx.update(grads, state, params)"
) -> None:
    if params is None and updates is not None:
        raise TypeError(f"update() is missing params. The call is{call}")


def require_same_shapes(name: str, tree: Tree, params: Tree, advice: str = "") -> None:
    """Raises unless `tree` is laid out like `params`, and ends the message with `advice`."""
    structure: Any = jax.tree.structure(tree)
    if structure != jax.tree.structure(params):
        raise ValueError(
            f"{name} has the structure {structure}, but params has "
            f"{jax.tree.structure(params)}. {advice}"
        )
    leaves = zip(jax.tree.leaves_with_path(tree), jax.tree.leaves(params), strict=True)
    for (path, leaf), expected in leaves:
        if jnp.shape(leaf) != jnp.shape(expected):
            raise ValueError(
                f"{name}{jax.tree_util.keystr(path)} has shape {jnp.shape(leaf)}, but the "
                f"parameter has {jnp.shape(expected)}. {advice}"
            )


def read_loss(name: str, result: Any, advice: str = "") -> jax.Array:
    """The loss in `result`, which is a loss or `(loss, aux)`."""
    loss = result[0] if isinstance(result, tuple) and len(result) == 2 else result
    if loss is None or jnp.shape(loss) != () or jnp.iscomplexobj(loss):
        found = None if loss is None else jax.typeof(jnp.asarray(loss)).str_short()
        raise ValueError(
            f"{name} must be a real scalar, such as the mean loss of the batch, got {found}. "
            f"{advice}"
        )
    loss = jnp.asarray(loss)
    return loss if jnp.issubdtype(loss.dtype, jnp.floating) else loss.astype(float)
