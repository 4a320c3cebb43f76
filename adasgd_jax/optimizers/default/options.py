"""The options: penalties on the weights, a cap on the step, a set to stay in."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import is_entrywise, is_traced
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_range


class Options(NamedTuple):
    """An option that is off is None. `proximal(point, step_size)` also stands for a projection."""

    weight_decay: Scalar | None
    l2: Scalar | None
    mask: Any
    max_step: Callable[[jax.Array], Scalar] | None
    proximal: Callable[[Tree, Scalar], Tree] | None
    is_projection: bool

    def needs_euclidean(self, params: Tree) -> bool:
        """Any set but a box has its minimizer where a Euclidean step ends, and no other."""
        if self.proximal is None or not jax.tree.leaves(params):
            return False
        return not (self.is_projection and is_entrywise(self.feasible, params))

    def penalized(self, params: Tree, grads: Tree, drift: Tree) -> Tree:
        """The parameters that `mask` selects, and zero for the others.

        An array without a gradient, now or in the past that its `drift` holds, is frozen.
        """

        def selected(flag: Any, param: jax.Array, grad: jax.Array, past: jax.Array) -> jax.Array:
            return trees.zero_unless(jnp.any((grad != 0) | (past != 0)) & flag, param)

        mask = self.mask(params) if trees.is_function(self.mask) else self.mask
        flags = jax.tree.broadcast(True if mask is None else mask, params)
        return jax.tree.map(selected, flags, params, grads, drift)

    def capped(self, step: jax.Array, before: jax.Array, count: jax.Array) -> tuple[jax.Array, ...]:
        """The step to take, and the step to remember, which must not grow against the cap."""
        if self.max_step is None:
            return step, step
        cap = jnp.asarray(self.max_step(count)).astype(step.dtype)
        return jnp.minimum(step, cap), jnp.minimum(step, jnp.maximum(cap, before))

    def gradient_mapping(
        self, point: Tree, direction: Tree, length: jax.Array, unit: jax.Array
    ) -> Tree:
        """The direction that a proximal step leaves. It vanishes at a constrained minimizer."""
        assert self.proximal is not None
        # Without a gradient so far, a small step gives the run something to work on.
        rate = trees.divide(length, unit, jnp.finfo(length.dtype).eps ** 0.5)
        target = self.proximal(trees.add_scaled(point, -length, direction), rate)
        return trees.scale(trees.divide(1.0, length), trees.subtract(point, target))

    def feasible(self, point: Tree) -> Tree:
        if self.proximal is None:
            return point
        zero = jnp.zeros((), trees.scalar_dtype(point))
        return trees.cast_like(self.proximal(point, zero), point)


def _read_number(name: str, value: Any) -> Any:
    # `inject_hyperparams` gives numbers the dtype of the parameters, even a complex one.
    if isinstance(value, jax.Array) and jnp.iscomplexobj(value):
        value = value.real
    require_range(name, value, 0)
    if np.ndim(value):
        raise ValueError(f"{name} must be one number, got the shape {np.shape(value)}")
    return value


def _read_penalty(name: str, value: Any) -> Scalar | None:
    value = _read_number(name, value)
    return None if not is_traced(value) and value == 0 else value


def _read_projection(projection: Any) -> tuple[Callable[[Tree, Scalar], Tree] | None, bool]:
    if projection is None:
        return None, False
    if not callable(projection):
        raise TypeError(f"projection must be a function of the parameters, got {projection!r}")
    signature = inspect.signature(projection)
    if "step_size" in signature.parameters:
        return (lambda point, size: projection(point, step_size=size)), False
    try:
        signature.bind(None)
    except TypeError as error:
        raise TypeError(
            f"projection must take (params), or (params, step_size) if it is a proximal map, but "
            f"it takes {signature}; bind the rest with functools.partial"
        ) from error
    return (lambda point, size: projection(point)), True


def read_options(
    weight_decay: Scalar = 0.0,
    l2: Scalar = 0.0,
    mask: Any = None,
    max_step: Any = None,
    projection: Callable[..., Tree] | None = None,
) -> Options:
    schedule = max_step
    if max_step is not None and not callable(max_step):
        cap = _read_number("max_step", max_step)
        schedule = lambda count: cap  # noqa: E731
    penalties = _read_penalty("weight_decay", weight_decay), _read_penalty("l2", l2)
    return Options(*penalties, mask, schedule, *_read_projection(projection))
