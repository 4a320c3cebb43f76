"""Probes: a second look at the current sample, a step away from the parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax.optimizers.classic.samples import Sample

# A loss is a sum of many rounded terms, so it is off by a few units in the last place.
_ROUNDING_UNITS = 4


class Trial(NamedTuple):
    """The sample's loss before and after a step along a descent direction d.

    Attributes:
        step_size: α.
        slope: q = −⟨∇f_ω(x), d⟩, the dissertation's ‖f′_ω(x)‖² in the metric that gives d.
        before: f_ω(x).
        after: f_ω(x + αd).
        rounding: The size below which a difference of the two is no evidence.
    """

    step_size: jax.Array
    slope: jax.Array
    before: jax.Array
    after: jax.Array
    rounding: jax.Array


def displacement(sample: Sample, direction: Tree, step_size: Scalar) -> Tree:
    """The update αd, in the dtypes of the parameters."""
    return trees.cast_like(trees.scale(step_size, direction), sample.params)


def probe_value(sample: Sample, direction: Tree, slope: jax.Array, step_size: jax.Array) -> Trial:
    """Evaluates the loss where the step would land: one more forward pass (§4.2.2)."""
    point = optax.apply_updates(sample.params, displacement(sample, direction, step_size))
    return Trial(step_size, slope, sample.value, sample.value_fn(point), rounding_error(sample))


def probe_gradient(sample: Sample, point: Tree) -> tuple[jax.Array, Tree]:
    """The loss and gradient at `point`.

    A difference of gradients, unlike one of losses, survives a large constant in the loss and
    a gradient that is not the loss's slope, as with `stop_gradient`.
    """
    value, grad = jax.value_and_grad(sample.value_fn)(point)
    return value, optax.tree.conj(grad)


def rounding_error(sample: Sample) -> jax.Array:
    """The loss's own rounding, plus the change in it from rounding each parameter."""

    def effect(grad: jax.Array, param: jax.Array) -> jax.Array:
        return float(jnp.finfo(jnp.result_type(param)).eps) * grad * trees.cast_like(param, grad)

    effects = jax.tree.map(effect, trees.widen(sample.grad), sample.params)
    own = _ROUNDING_UNITS * sample.resolution * jnp.abs(sample.value)
    total = own + jnp.sqrt(trees.inner(effects, effects)).astype(own.dtype)
    return jax.lax.stop_gradient(jnp.where(jnp.isfinite(total), total, own))


def disagrees(sample: Sample, value_again: jax.Array) -> jax.Array:
    """Whether `value_fn(params)` differs from `value` by more than rounding can explain."""
    # The loss may be a small difference of large terms; Σ|g·x| shows their size, if x is
    # taken to be at least a unit vector.
    least = trees.size(sample.params) ** -0.5
    sizes = jax.tree.map(lambda x: jnp.abs(x) + least, trees.widen(sample.params))
    terms = trees.inner(jax.tree.map(jnp.abs, sample.grad), sizes)
    # A float32 loss may come from a model that computes in half precision.
    share = 1e-6 if sample.resolution < 1e-10 else max(2e-3, _ROUNDING_UNITS * sample.resolution)
    tolerance = share * jnp.abs(sample.value) + 16 * sample.resolution * terms
    return jnp.abs(value_again - sample.value) > tolerance
