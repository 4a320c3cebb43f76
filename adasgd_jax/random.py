"""A counter-based generator for the inner loop of a sweep.

Entry i is a keyed hash of i: two multiply–xorshift rounds, each fed one word of the key,
with multipliers from Wellons's hash-prospector search. That is a dozen 32-bit operations,
against threefry's hundred, and needs no x64. Two rounds would not separate related keys, so
the key is scrambled first, once for each call. It suits simulation and not cryptography.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from adasgd_jax._core.validation import require_count

# Saved results carry this name. Change it whenever a seed's samples change.
SAMPLER = "mix32-v2"

_GOLDEN = np.uint32(0x9E3779B9)
# The first hexadecimal digits of π.
_ROUND_CONSTANTS = np.array(
    [[0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344], [0xA4093822, 0x299F31D0]], np.uint32
)


def _hash(counter: jax.Array, first: Any, second: Any) -> jax.Array:
    bits = counter * _GOLDEN + first
    bits = (bits ^ (bits >> 16)) * np.uint32(0x21F0AAAD) + second
    bits = (bits ^ (bits >> 15)) * np.uint32(0x735A2D97)
    return bits ^ (bits >> 15)


def _scrambled(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The key's words after three Feistel rounds, which map no two keys to the same."""
    words = jax.random.key_data(key)
    if words.shape != (2,):
        raise ValueError(f"expected one threefry key, as from jax.random.key(0); got {key!r}")
    first, second = words
    for constants in _ROUND_CONSTANTS:
        first, second = second, first ^ _hash(second, *constants)
    return first, second


def fold_in(key: jax.Array, number: Any) -> jax.Array:
    """A new key for each `number`, like `jax.random.fold_in` at a fraction of the cost."""
    first, second = _scrambled(key)
    words = jnp.stack([first, second + jnp.asarray(number).astype(jnp.uint32)])
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def bits(key: jax.Array, shape: tuple[int, ...] = ()) -> jax.Array:
    """Uniform uint32 words."""
    size = math.prod(shape)
    if size > 2**32:
        raise ValueError(f"one key gives at most 2**32 numbers, but shape {shape} holds {size}")
    return _hash(jnp.arange(size, dtype=jnp.uint32).reshape(shape), *_scrambled(key))


def symmetric_uniform(key: jax.Array, shape: tuple[int, ...] = (), dtype: Any = float) -> jax.Array:
    """Uniform numbers in [−1, 1], on a grid of 2³¹ points whose mean is exactly zero."""
    odd = jax.lax.bitcast_convert_type(bits(key, shape) | np.uint32(1), jnp.int32)
    return odd.astype(dtype) * 2.0**-31


def indices(key: jax.Array, shape: tuple[int, ...], count: int) -> jax.Array:
    """Integers in [0, count), each as likely as any other to 1 part in 65,536."""
    require_count("count", count)
    # Words from here on would favour the low indices, so they are drawn again.
    last_fair = np.uint32(2**32 // count * count - 1)
    words = bits(key, shape)
    for redraw in range(1, math.ceil(16 / (32 - math.log2(count)))):
        words = jnp.where(words <= last_fair, words, bits(fold_in(key, redraw), shape))
    return (words % np.uint32(count)).astype(jnp.int32)
