"""`adasgd` as optax's users call it."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from adasgd_jax._core import trees
from adasgd_jax._core.jax_internals import with_automatic_sharding
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import (
    read_loss,
    require_choice,
    require_inexact,
    require_params,
    require_same_shapes,
)
from adasgd_jax.optimizers.default import preconditioners, signs
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.metric import Whitener
from adasgd_jax.optimizers.default.options import read_options
from adasgd_jax.optimizers.default.rule import Rule
from adasgd_jax.optimizers.default.state import AdaSGDState
from adasgd_jax.optimizers.default.views import to_leaves


def _layout(tree: Tree) -> tuple[Any, list[tuple[int, ...]]]:
    return jax.tree.structure(tree), list(map(jnp.shape, jax.tree.leaves(tree)))


def from_parts(
    constants: Constants, preconditioner: str | Whitener = "auto", **options: Any
) -> optax.GradientTransformationExtraArgs:
    """`adasgd` with other constants or a whitener of your own, and its other `options`."""
    if not isinstance(preconditioner, Whitener):
        require_choice("preconditioner", preconditioner, preconditioners.NAMES)
    settings = read_options(**options)
    if preconditioner == "matrix" and settings.proximal is not None:
        raise ValueError(
            'preconditioner="matrix" would move the solution under projection=; leave it at "auto"'
        )

    def init(params: Tree) -> AdaSGDState:
        require_inexact(params)
        return Rule.of(params, constants, preconditioner, settings).init(params)

    def update(
        updates: Tree, state: AdaSGDState, params: Tree = None, **keywords: Any
    ) -> tuple[Tree, AdaSGDState]:
        require_params(params, updates)
        require_same_shapes("updates", updates, params)
        value = keywords.get("value")
        value = read_loss("value", 0.0 if value is None else value)
        rule = Rule.of(params, constants, preconditioner, settings)
        raw, is_uphill = keywords.get("grad"), jnp.asarray(False)
        # In a group, `grad=` is that of all parameters.
        if _layout(raw) == _layout(updates) and not trees.is_same(
            updates, raw := optax.tree.conj(raw)
        ):
            # An earlier link has changed the gradient.
            rule, steps = rule._replace(is_careful=True), state.statistics.steps
            is_uphill = signs.is_flipped_before(to_leaves(updates), to_leaves(raw), steps)
        inputs = (updates, state, params, value.astype(trees.scalar_dtype(params)), is_uphill)
        return with_automatic_sharding(rule.update, like=(params, state))(*inputs)

    return optax.GradientTransformationExtraArgs(init, update)


def adasgd(
    learning_rate: None = None,
    *,
    weight_decay: Scalar = 0.0,
    l2: Scalar = 0.0,
    mask: Any = None,
    max_step: optax.ScalarOrSchedule | None = None,
    projection: Callable[..., Tree] | None = None,
    preconditioner: str = "auto",
) -> optax.GradientTransformationExtraArgs:
    """The recommended optimizer: `optax.adamw` without a learning rate, a schedule or a horizon.

    It takes normalized steps with fast and slow momentum, from gradients alone. A step grows
    while the run drifts farther than a random walk would, shrinks once it only shakes, and stays
    within a budget that the parameters' size sets. The last parameters are good, and the average
    that `eval_params` returns is better.

    Args:
        learning_rate: There is none. It is named only to explain that.
        weight_decay: Decoupled and scaled by the step size, as in `optax.adamw`.
        l2: Adds ½·l2·‖params‖² to the loss.
        mask: Booleans shaped like (a prefix of) the parameters, or a function that gives
            them: which parameters the two penalties act on. They never act on an array that has
            had no gradient.
        max_step: A cap on the step size, in the units of Adam's learning rate. With a schedule
            it is a warm-up or a cool-down.
        projection: `projection(params)` onto a convex set, as in `optax.projections`, or a
            proximal map `projection(params, step_size)`. Unless the set is a box, steps are not
            normalized by coordinate, since that would move the solution.
        preconditioner: "diagonal" normalizes each coordinate. "matrix" also decorrelates the
            gradient along each axis of each array, which saves steps and makes them dearer.
            "auto" does part of that in models of up to 65,536 parameters, unless you clip them.

    Examples:
        >>> import adasgd_jax as ag
        >>> tx, x = adasgd(), jnp.zeros(2)
        >>> update, state = jax.jit(tx.update), tx.init(x)
        >>> for _ in range(500):
        ...     updates, state = update(2 * (x - 300), state, x)
        ...     x = optax.apply_updates(x, updates)
        >>> ag.eval_params(state, x).round().tolist()
        [300.0, 300.0]
    """
    if learning_rate is not None:
        raise TypeError(
            f"adasgd sets its own step and takes no learning rate, but got {learning_rate!r}. "
            "Call adasgd(). To cap or warm up the step, pass a number or a schedule as max_step="
        )
    return from_parts(
        Constants(),
        preconditioner,
        weight_decay=weight_decay,
        l2=l2,
        mask=mask,
        max_step=max_step,
        projection=projection,
    )
