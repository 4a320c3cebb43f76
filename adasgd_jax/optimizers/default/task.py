"""The options that state the task: a penalty on the weights, and a set to stay in."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_range
from adasgd_jax.optimizers.classic.samples import Sample


class Task(NamedTuple):
    """`proximal(point, step_size)` is None for a task without constraints."""

    weight_decay: Scalar
    mask: Any
    proximal: Callable[[Tree, Scalar], Tree] | None

    @property
    def decays(self) -> bool:
        return not (isinstance(self.weight_decay, int | float) and self.weight_decay == 0)

    def sparing_frozen(self, updates: Tree, sample: Sample) -> "Task":
        """With one flag a leaf, which is false too where an earlier link zeroed the gradient."""
        if not self.decays:
            return self
        mask = self.mask(sample.params) if trees.is_function(self.mask) else self.mask
        flags = jax.tree.broadcast(True if mask is None else mask, sample.params)

        def unless_frozen(flag: Any, update: jax.Array, grad: jax.Array) -> jax.Array:
            return flag & (jnp.any(update != 0) | jnp.all(grad == 0))

        return self._replace(mask=jax.tree.map(unless_frozen, flags, updates, sample.grad))

    def regularized(self, gradient: Tree, point: Tree) -> Tree:
        """Adds the gradient of ½·weight_decay·‖point‖², after `sparing_frozen`."""
        if not self.decays:
            return trees.widen(gradient)
        decaying = jax.tree.map(trees.zero_unless, self.mask, point)
        return trees.add_scaled(gradient, self.weight_decay, decaying)

    def nudge(self, params: Tree) -> Tree:
        """A small proximal step, which gives a start without a gradient something to work on."""
        assert self.proximal is not None
        small = jnp.finfo(trees.scalar_dtype(params)).eps ** 0.5
        return trees.subtract(self.proximal(trees.widen(params), jnp.asarray(small)), params)

    def feasible(self, point: Tree) -> Tree:
        if self.proximal is None:
            return point
        return trees.cast_like(
            self.proximal(point, jnp.zeros((), trees.scalar_dtype(point))), point
        )

    def allowed(self, point: Tree, direction: Tree, length: jax.Array, unit: jax.Array) -> Tree:
        """The gradient mapping: a direction that vanishes at a constrained minimizer."""
        if self.proximal is None:
            return direction
        target = self.proximal(trees.add_scaled(point, -length, direction), length / unit)
        return trees.scale(trees.divide(1.0, length), trees.subtract(point, target))

    def update(self, params: Tree, point: Tree, move: Tree) -> Tree:
        """What to add to `params`, whose projection is `point`, to `move` within the set."""
        if self.proximal is None:
            return move
        return trees.subtract(self.feasible(trees.add_scaled(point, 1.0, move)), params)


def read_task(weight_decay: Scalar, mask: Any, projection: Callable[..., Tree] | None) -> Task:
    require_range("weight_decay", weight_decay, 0)
    if projection is None:
        return Task(weight_decay, mask, None)
    if not callable(projection):
        raise TypeError(f"projection must be a function of the parameters, got {projection!r}")
    signature = inspect.signature(projection)
    if "step_size" in signature.parameters:
        return Task(weight_decay, mask, lambda point, size: projection(point, step_size=size))
    try:
        signature.bind(None)
    except TypeError as error:
        raise TypeError(
            f"projection must take (params), or (params, step_size) if it is a proximal map, but "
            f"it takes {signature}; bind the rest with functools.partial"
        ) from error
    return Task(weight_decay, mask, lambda point, size: projection(point))
