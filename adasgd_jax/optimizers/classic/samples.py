"""Reads the keywords of `update` into one sample, and explains a wrong call."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import varying_axes
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import read_loss, require_params, require_same_shapes

RIGHT_CALL = """
    f = lambda p: loss_fn(p, batch)
    value, grad = jax.value_and_grad(f)(params)
    updates, state = tx.update(grad, state, params, value=value, grad=grad, value_fn=f)
or let adasgd_jax.make_step(loss_fn, tx) make that call."""
_ADVICE = f"The call is{RIGHT_CALL}"


class Sample(NamedTuple):
    """One sampled function f_ω, with its value and gradient at `params`.

    `grad` points uphill: for complex parameters it is the conjugate of what `jax.grad` gives.
    `resolution` is the machine epsilon of the coarser of the loss and the statistics.
    """

    params: Tree
    value: jax.Array
    grad: Tree
    value_fn: Callable[[Tree], jax.Array]
    resolution: float


def read_sample(updates: Tree, params: Tree, keywords: Mapping[str, Any]) -> Sample:
    """The sample that `keywords` describe. Keywords that nobody names are ignored."""
    missing = [name for name in ("value", "grad", "value_fn") if name not in keywords]
    if missing:
        raise TypeError(
            f"update() is missing {', '.join(missing)}: this optimizer measures the loss on the "
            "current batch. (Flax's TrainState.apply_gradients and optax.chain(MultiSteps(...)) "
            f"drop these keywords.) The call is{RIGHT_CALL}"
        )
    require_params(params, updates, RIGHT_CALL)
    if not callable(keywords["value_fn"]):
        raise TypeError(f"value_fn must be a function of the parameters. The call is{RIGHT_CALL}")
    _require_whole_tree(params)
    for name, tree in {"grad": keywords["grad"], "updates": updates}.items():
        require_same_shapes(name, tree, params, _ADVICE)

    dtype = trees.scalar_dtype(params)
    value = read_loss("value", keywords["value"], _ADVICE)
    value_fn = _bind_keywords(keywords["value_fn"], keywords)

    def loss(point: Tree) -> jax.Array:
        result = read_loss("value_fn(params)", value_fn(point), _ADVICE)
        if varying_axes(result) - varying_axes(value):
            raise ValueError(
                "value is averaged over devices but value_fn is not, so each device would find "
                "its own step size; apply jax.lax.pmean inside the loss function"
            )
        return result.astype(dtype)

    resolution = max(float(jnp.finfo(kind).eps) for kind in (value.dtype, dtype))
    grad = optax.tree.conj(keywords["grad"])
    return Sample(params, value.astype(dtype), grad, loss, resolution)


def _bind_keywords(value_fn: Callable[..., Any], keywords: Mapping[str, Any]) -> Callable[..., Any]:
    """Passes on the keywords that `value_fn` names, as optax's line searches do."""
    extra = {k: v for k, v in keywords.items() if k not in ("value", "grad", "value_fn")}
    if not extra:
        return value_fn
    named = list(inspect.signature(value_fn).parameters.values())[1:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in named):
        extra = {p.name: extra[p.name] for p in named if p.name in extra}
    return lambda point: value_fn(point, **extra)


def _require_whole_tree(params: Tree) -> None:
    def is_masked(node: Any) -> bool:
        return isinstance(node, optax.MaskedNode)

    if any(map(is_masked, jax.tree.leaves(params, is_leaf=is_masked))):
        raise ValueError(
            "this optimizer must see all parameters, so it cannot run inside optax.masked or "
            "optax.partition. To hold some fixed, use optax.chain(optax.freeze(mask), tx)"
        )
