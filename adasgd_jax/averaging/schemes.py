"""The running averages, each as a pair of `init` and `update`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.trees import Scalar, Tree
from adasgd_jax._core.validation import require_count, require_positive, require_range


class AverageState(NamedTuple):
    """`value` averages `count` observations; `memory` is whatever else the scheme needs."""

    count: jax.Array  # type: ignore[assignment]
    value: Tree
    memory: Any = None


class Averager(NamedTuple):
    """A scheme: `init(first_observation)` and `update(state, observation)` give its state."""

    init: Callable[[Tree], AverageState]
    update: Callable[[AverageState, Tree], AverageState]


def blend(average: Tree, observation: Tree, rate: Scalar) -> Tree:
    """Moves `average` toward `observation` by the share `rate`, the 1 − γ of (4.3)."""
    return trees.add_scaled(average, rate, trees.subtract(observation, average))


def p_ema_rate(n: Scalar, p: Scalar = 0.75, gamma_min: Scalar = 0.0) -> jax.Array:
    """The share min(1 − γ_min, (n + 1)^−p) of observation n = 0, 1, … in (4.3) and (4.10)."""
    return jnp.minimum(1 - gamma_min, (n + 1.0) ** -p)


def geometric_rate(n: Scalar, decay: Scalar) -> jax.Array:
    """The share of observation n = 0, 1, … among weights in proportion to (1 − decay)^−n."""
    return trees.divide(decay, -jnp.expm1((n + 1) * jnp.log1p(-decay)), 1 / (n + 1))


def _start(first: Tree, memory: Any = None) -> AverageState:
    return AverageState(trees.counter() + 1, jax.tree.map(jnp.copy, trees.widen(first)), memory)


def _next_index(state: AverageState) -> jax.Array:
    return state.count.astype(trees.scalar_dtype(state.value))


def from_rate(rate: Callable[[jax.Array], Scalar]) -> Averager:
    """The scheme that gives observation n = 1, 2, … the share `rate(n)` as it arrives."""

    def update(state: AverageState, observation: Tree) -> AverageState:
        value = blend(state.value, observation, rate(_next_index(state)))
        return AverageState(trees.increment(state.count), value)

    return Averager(_start, update)


def mean() -> Averager:
    """The arithmetic mean (6.1)."""
    return from_rate(lambda n: 1 / (n + 1))


def ema(gamma: Scalar) -> Averager:
    """The exponential moving average (6.2), which keeps the share `gamma` at each step."""
    require_range("gamma", gamma, 0, 1, "[)")
    return from_rate(lambda n: 1 - gamma)


def p_ema(p: Scalar = 0.75, gamma_min: Scalar = 0.0) -> Averager:
    """p-EMA (4.3): an EMA with γₙ = 1 − (n + 1)^−p, so that its noise vanishes.

    Args:
        p: The exponent. The average converges for ½ < p ≤ 1; p = 1 is the mean.
        gamma_min: A floor on γₙ, which gives the damped p-EMA (4.10).
    """
    require_positive("p", p)
    require_range("gamma_min", gamma_min, 0, 1, "[)")
    return from_rate(
        lambda n: p_ema_rate(n, jnp.asarray(p, n.dtype), jnp.asarray(gamma_min, n.dtype))
    )


def p_ema_with_guess(guess: Tree, p: Scalar = 0.75) -> Averager:
    """The variant of p-EMA with γₙ = 1 − (n + 2)^−p, in which an initial `guess` keeps a weight.

    Examples:
        >>> float(p_ema_with_guess(0.0, p=1.0).init(3.0).value)
        1.5
    """
    plain = p_ema(p)

    # Counting the guess as an observation shifts every later index by one.
    def init(first: Tree) -> AverageState:
        return plain.update(plain.init(trees.cast_like(guess, trees.widen(first))), first)

    return Averager(init, plain.update)


def geometric(decay: Scalar) -> Averager:
    """Weights in proportion to (1 − decay)^−n, which never overflow. Zero gives the mean."""
    require_range("decay", decay, 0, 1, "[)")
    return from_rate(lambda n: geometric_rate(n, jnp.asarray(decay, n.dtype)))


def polynomial(power: Scalar = 1.0) -> Averager:
    """Weights that grow like n^power (Shamir and Zhang, 2013), so the start is forgotten."""
    require_range("power", power, 0)
    return from_rate(lambda n: (power + 1) / (n + power + 1))


def _with_total(
    weight: Callable[[jax.Array], Scalar],
    absorb: Callable[[jax.Array, jax.Array], tuple[jax.Array, jax.Array]],
) -> Averager:
    """`absorb(total, newest)` gives the newest weight's share and the next total."""

    def init(first: Tree) -> AverageState:
        zero = jnp.zeros((), trees.scalar_dtype(first))
        return _start(first, jnp.asarray(weight(zero), zero.dtype))

    def update(state: AverageState, observation: Tree) -> AverageState:
        newest = jnp.asarray(weight(_next_index(state)), state.memory.dtype)
        share, total = absorb(state.memory, newest)
        value = blend(state.value, observation, share)
        return AverageState(trees.increment(state.count), value, total)

    return Averager(init, update)


def weighted(weight: Callable[[jax.Array], Scalar]) -> Averager:
    """The mean that gives observation n = 0, 1, … the weight `weight(n)` ≥ 0.

    Until a weight is positive, it is the latest observation.
    """

    def absorb(total: jax.Array, newest: jax.Array) -> tuple[jax.Array, jax.Array]:
        return trees.divide(newest, total + newest, 1.0), total + newest

    return _with_total(weight, absorb)


def log_weighted(log_weight: Callable[[jax.Array], Scalar]) -> Averager:
    """`weighted` for weights exp(`log_weight(n)`) that are too large for floating point."""

    def absorb(total: jax.Array, newest: jax.Array) -> tuple[jax.Array, jax.Array]:
        log_odds = jnp.where(total == -jnp.inf, jnp.inf, newest - total)
        return jax.nn.sigmoid(log_odds), jnp.logaddexp(total, newest)

    return _with_total(log_weight, absorb)


def window(size: int) -> Averager:
    """The mean of the last `size` observations, all of which it stores."""
    require_count("size", size)

    def init(first: Tree) -> AverageState:
        copies = jax.tree.map(lambda x: jnp.broadcast_to(x, (size, *x.shape)), trees.widen(first))
        return _start(first, copies)

    def update(state: AverageState, observation: Tree) -> AverageState:
        count = trees.increment(state.count)
        recent = jax.tree.map(
            lambda old, new: jnp.concatenate([new[None], old[:-1]]),
            state.memory,
            trees.cast_like(observation, state.value),
        )

        def mean_of_filled(leaf: jax.Array) -> jax.Array:
            filled = jax.lax.broadcasted_iota(jnp.int32, leaf.shape, 0) < count
            return jnp.mean(leaf, axis=0, where=filled)

        return AverageState(count, jax.tree.map(mean_of_filled, recent), recent)

    return Averager(init, update)


def running(averager: Averager, observations: Tree) -> Tree:
    """The average after each observation; the leaves' first axis runs over them."""

    def advance(state: AverageState, observation: Tree) -> tuple[AverageState, Tree]:
        return averager.update(state, observation), state.value

    start = averager.init(jax.tree.map(lambda x: x[0], observations))
    last, earlier = jax.lax.scan(advance, start, jax.tree.map(lambda x: x[1:], observations))
    return jax.tree.map(lambda a, b: jnp.concatenate([a, b[None]]), earlier, last.value)


def weights(averager: Averager, count: int) -> jax.Array:
    """The weight of each of `count` observations in their average, oldest first.

    Examples:
        >>> weights(ema(0.5), 3).tolist()
        [0.25, 0.25, 0.5]
    """
    require_count("count", count)
    # An average is linear in its observations, so its gradient holds the weights.
    return jax.grad(lambda observations: running(averager, observations)[-1])(jnp.zeros(count))
