"""One training step for any optax optimizer."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import optax

from adasgd_jax._core.jax_internals import full_precision
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count
from adasgd_jax.training.inspection import find_states
from adasgd_jax.training.micro_batches import micro_batched


def with_keywords(tx: Any) -> optax.GradientTransformationExtraArgs:
    """`tx`, with an `update` that accepts any keywords."""
    if isinstance(tx, optax.MultiSteps):
        # It forwards them, but is not marked as doing so.
        return optax.GradientTransformationExtraArgs(tx.init, tx.update)
    return optax.with_extra_args_support(tx)


def make_step(
    loss_fn: Callable[..., Any],
    tx: optax.GradientTransformation,
    has_aux: bool = False,
    *,
    micro_batches: int = 1,
    shared_args: Sequence[int] = (),
    reduce_aux: Tree = None,
    grad_fn: Callable[..., Tree] | None = None,
) -> Callable[..., tuple[Tree, Tree, Any]]:
    """A pure `step(params, state, *args) -> (params, state, value)`, ready for `jax.jit`.

    It passes `value`, `grad` and `value_fn` to optimizers that use them. `value_fn` gets the same
    `args` as the gradient did, so pass dropout keys and batch statistics among them, and return
    the new statistics as `aux`.

    Args:
        loss_fn: `loss_fn(params, *args)` gives a scalar, or `(scalar, aux)` with `has_aux`.
        tx: Any optax optimizer.
        has_aux: If true, `value` is `(loss, aux)`.
        micro_batches: Deals the rows of `args` in turn into this many equal parts, and
            holds one part's activations at a time. For a mean loss the step equals that of
            the whole batch. Each part gets its own split of a `jax.random.key`. An `aux`
            array with one batch axis is joined along it.
        shared_args: The positions in `args` that are not cut, such as batch statistics.
        reduce_aux: How the parts of any other `aux` array combine: "mean", "sum", "max", "min"
            or "stack", or a tree of these shaped like (a prefix of) `aux`. Floats need it.
            Integers and booleans are otherwise stacked on a new first axis.
        grad_fn: `grad_fn(params, *args)` replaces the gradient.

    Examples:
        >>> step = jax.jit(make_step(lambda x, target: (x - target) ** 2, optax.sgd(0.5)))
        >>> params, state, value = step(0.0, optax.sgd(0.5).init(0.0), 3.0)
        >>> float(params), float(value)
        (3.0, 9.0)
    """
    if not (hasattr(tx, "init") and hasattr(tx, "update")):
        raise TypeError(f"tx must be an optax optimizer, such as adasgd(); got {tx!r}")
    require_count("micro_batches", micro_batches)
    optimizer = with_keywords(tx)

    def loss_and_aux(params: Tree, *args: Any) -> tuple[jax.Array, Any]:
        return loss_fn(params, *args) if has_aux else (loss_fn(params, *args), None)

    def loss_alone(params: Tree, *args: Any) -> tuple[jax.Array, None]:
        return loss_and_aux(params, *args)[0], None

    def differentiate(params: Tree, *args: Any) -> tuple[tuple[jax.Array, Tree], Any]:
        if grad_fn is not None:
            value, aux = loss_and_aux(params, *args)
            return (value, grad_fn(params, *args)), aux
        (value, aux), grad = jax.value_and_grad(loss_and_aux, has_aux=True)(params, *args)
        return (value, grad), aux

    loss_of_batch = micro_batched(loss_alone, micro_batches, shared_args, None)
    gradient_of_batch = micro_batched(differentiate, micro_batches, shared_args, reduce_aux)

    def step(params: Tree, state: Tree, *args: Any) -> tuple[Tree, Tree, Any]:
        def value_fn(point: Tree) -> jax.Array:
            return loss_of_batch(point, *args)[0]

        is_delicate = find_states(state, "compares_losses")
        with full_precision() if is_delicate else contextlib.nullcontext():
            (value, grad), aux = gradient_of_batch(params, *args)
            updates, state = optimizer.update(
                optax.tree.conj(grad), state, params, value=value, grad=grad, value_fn=value_fn
            )
        return optax.apply_updates(params, updates), state, (value, aux) if has_aux else value

    return step
