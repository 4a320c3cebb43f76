"""Control flow that is cheap under `vmap` and compiles nothing outside `jit`."""

from collections.abc import Callable

import jax
import optax

from adasgd_jax._core.jax_internals import in_any_lane, is_traced


def when[T](condition: jax.Array, compute: Callable[[], T], otherwise: T) -> T:
    """`compute()` if `condition` holds, else `otherwise`.

    A plain `cond` on a batched condition always runs both branches. This one skips
    `compute` whenever no lane needs it, and still has a reverse-mode derivative.
    """
    if not is_traced(condition):
        return compute() if condition else otherwise
    return jax.lax.cond(
        in_any_lane(condition),
        lambda: optax.tree.where(condition, compute(), otherwise),
        lambda: otherwise,
    )


def repeat_while[T](condition: Callable[[T], jax.Array], body: Callable[[T], T], carry: T) -> T:
    """`lax.while_loop`, run in Python for as long as its condition is concrete."""
    while not is_traced(going := condition(carry)):
        if not going:
            return carry
        carry = body(carry)
    return jax.lax.while_loop(condition, body, carry)
