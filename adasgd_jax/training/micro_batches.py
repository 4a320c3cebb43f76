"""Evaluates a function of a large batch one part at a time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_choice

_REDUCTIONS: dict[str, Callable[..., jax.Array]] = {
    "mean": jnp.mean,
    "sum": jnp.sum,
    "max": jnp.max,
    "min": jnp.min,
    "stack": lambda stacked, axis: stacked,
}


def _cut(args: dict[int, Tree], parts: int) -> tuple[dict[int, Tree], int]:
    """The parts, stacked, and the size of the whole batch."""
    sizes = {jnp.shape(leaf)[0] for leaf in jax.tree.leaves(args) if jnp.ndim(leaf)}
    if len(sizes) != 1 or min(sizes) % parts:
        raise ValueError(
            f"micro_batches={parts} needs arguments with one batch size that it divides, got "
            f"first axes of {sorted(sizes)}. List arguments that are no batch in shared_args"
        )

    def cut(leaf: Any) -> jax.Array:
        leaf = jnp.asarray(leaf)
        if leaf.ndim:
            # Dealt out in turn, a sharded batch leaves a share of each part on every device.
            return leaf.reshape(-1, parts, *leaf.shape[1:]).swapaxes(0, 1)
        return (
            jax.random.split(leaf, parts)
            if trees.is_key(leaf)
            else jnp.broadcast_to(leaf, (parts,))
        )

    return jax.tree.map(cut, args), min(sizes)


def _join(how: str | None, stacked: jax.Array, whole: jax.ShapeDtypeStruct, size: int) -> jax.Array:
    """Joins per-example outputs. Of any other, only the caller knows `how` it was reduced."""
    part = stacked.shape[1:]
    if part == whole.shape:
        if how is None and jnp.issubdtype(stacked.dtype, jnp.inexact):
            raise ValueError(
                f"micro_batches cannot tell whether an aux of shape {part} is a mean or a sum "
                f"over the batch. Pass reduce_aux= with one of {', '.join(_REDUCTIONS)}, or with "
                "a tree of them that is shaped like aux"
            )
        return _REDUCTIONS[how or "stack"](stacked, axis=0)
    for axis, length in enumerate(part):
        if length * len(stacked) == size and whole.shape == (*part[:axis], size, *part[axis + 1 :]):
            return jnp.moveaxis(stacked, 0, axis + 1).reshape(whole.shape)
    raise ValueError(
        f"micro_batches cannot join an aux of shape {whole.shape} from parts of shape {part}: "
        f"give it one axis of the batch size {size}, or none that depends on the batch"
    )


def micro_batched(
    fn: Callable[..., tuple[Tree, Tree]], parts: int, shared_args: Sequence[int], reduce_aux: Tree
) -> Callable[..., tuple[Tree, Tree]]:
    """`fn(params, *args) -> (means, aux)`, computed over `parts` parts of the batch in turn."""
    for how in jax.tree.leaves(reduce_aux):
        require_choice("reduce_aux", how, _REDUCTIONS)
    if parts == 1:
        return fn

    def over_parts(params: Tree, *args: Any) -> tuple[Tree, Tree]:
        batches, size = _cut({i: arg for i, arg in enumerate(args) if i not in shared_args}, parts)
        whole_means, whole_aux = jax.eval_shape(lambda: fn(params, *args))

        # A probe differentiates this loop, and must not keep every part's activations.
        @jax.checkpoint
        def accumulate(total: Tree, part: dict[int, Tree]) -> tuple[Tree, Tree]:
            means, aux = fn(params, *(part.get(i, arg) for i, arg in enumerate(args)))
            return trees.add_scaled(total, 1 / parts, means), aux

        means, aux = jax.lax.scan(accumulate, trees.wide_zeros(whole_means), batches)

        def join(how: str | None, *below: Tree) -> Tree:
            return jax.tree.map(functools.partial(_join, how, size=size), *below)

        aux = jax.tree.map(join, reduce_aux, aux, whole_aux, is_leaf=lambda how: how is None)
        return trees.cast_like(means, whole_means), aux

    return over_parts
