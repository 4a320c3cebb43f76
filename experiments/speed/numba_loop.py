"""The strongest peer: `adasgd_classic` on §8.1 as one parallel, vectorized Numba loop.

It draws the sweep's samples, so a test can hold its result to the sweep's.
"""

from collections.abc import Callable
from typing import Any

import jax
import numba
import numpy as np
from numba import uint32

import adasgd_jax as ag

_fast = numba.njit(fastmath=True, error_model="numpy")
_parallel = numba.njit(fastmath=True, error_model="numpy", parallel=True)


@_fast
def _hash(counter: Any, first: Any, second: Any) -> Any:
    bits = uint32(uint32(counter) * uint32(0x9E3779B9) + first)
    bits = uint32(uint32(bits ^ (bits >> uint32(16))) * uint32(0x21F0AAAD) + second)
    bits = uint32(uint32(bits ^ (bits >> uint32(15))) * uint32(0x735A2D97))
    return uint32(bits ^ (bits >> uint32(15)))


@_fast
def _scrambled(first: Any, second: Any) -> Any:
    first = uint32(first ^ _hash(second, uint32(0x243F6A88), uint32(0x85A308D3)))
    second = uint32(second ^ _hash(first, uint32(0x13198A2E), uint32(0x03707344)))
    return second, uint32(first ^ _hash(second, uint32(0xA4093822), uint32(0x299F31D0)))


@_fast
def _fill(out: np.ndarray, first: Any, second: Any, scale: Any) -> None:
    for i in range(out.size):
        out[i] = out.dtype.type(numba.int32(_hash(i, first, second) | uint32(1))) * scale


@_fast
def _loss(matrix: Any, omega: Any, offset: Any, error: Any, grad: Any, wants_grad: bool) -> Any:
    """One pass over the rows of both matrices gives the loss, and the gradient if wanted."""
    total = 0.0
    if wants_grad:
        grad[:] = offset
    for i in range(error.size):
        mean, noise = error.dtype.type(0), error.dtype.type(0)
        for j in range(error.size):
            mean += matrix[i, j] * error[j]
            noise += omega[i, j] * error[j]
        total += (mean / 2 + offset[i]) * error[i] + noise * noise / 2
        if wants_grad:
            grad[i] += mean
            for j in range(error.size):
                grad[j] += noise * omega[i, j]
    return total


@_fast
def _run(matrix: Any, scales: Any, error: Any, key: Any, steps: int) -> None:
    omega = np.empty_like(matrix)
    entries = omega.reshape(-1)
    offset, grad, trial = np.empty_like(error), np.empty_like(error), np.empty_like(error)
    alpha, curvature, variance, moment = 1.0, 0.0, 0.0, 0.0
    n, searching, last_step, last_loss = 0, True, 0.0, 0.0
    stream = _scrambled(key[0], key[1])
    for step in range(steps):
        first, second = _scrambled(stream[0], uint32(stream[1] + step))
        _fill(entries, first, second, scales[0])
        first, second = _scrambled(first, second)
        _fill(offset, first, second, scales[1])
        before = _loss(matrix, omega, offset, error, grad, True)
        slope = 0.0
        for j in range(error.size):
            slope += grad[j] * grad[j]
        for attempt in range(21 if searching else 1):
            alpha *= 0.5 if attempt else 1.0
            for j in range(error.size):
                trial[j] = error[j] - alpha * grad[j]
            after = _loss(matrix, omega, offset, trial, grad, False)
            if after <= before:
                break
        if after > before or (searching and n > 0):
            n += not searching
            searching, last_step = after > before, 0.0
            continue
        error[:] = trial
        if searching:
            curvature, moment, searching = 1 / alpha, slope, False
        else:
            rate = min(0.05, (n + 1.0) ** -0.75)
            curvature += rate * (
                2 * (after - before + alpha * slope) / (alpha**2 * slope) - curvature
            )
            moment += rate * (slope - moment)
            if last_step > 0:
                variance += rate * ((before - last_loss) / last_step - variance)
        last_step, last_loss = alpha, after
        if n > 50 and curvature > 0:
            alpha += 0.01 * (min(max(1 - variance / moment, 0.0), 1.0) / curvature - alpha)
        n += 1


@_parallel
def _run_all(matrix: Any, scales: Any, errors: Any, keys: Any, steps: int) -> Any:
    for run in numba.prange(len(errors)):  # type: ignore[attr-defined]
        _run(matrix, scales, errors[run], keys[run], steps)
    return errors


def numba_classic(problem: ag.problems.Quadratic, seeds: int) -> Callable[[int], np.ndarray]:
    """A function from the number of steps to each run's final x − x*."""
    firsts, streams = jax.vmap(lambda run: ag.sweeps.run_keys(0, run))(np.arange(seeds))
    errors = np.array(jax.vmap(problem.init)(firsts) - problem.minimizer)
    shift = problem.dim * float(problem.sigma_a) ** 2 / 3
    matrix = (np.array(problem.hessian) - shift * np.eye(problem.dim)).astype(errors.dtype)
    scales = (np.array([problem.sigma_a, problem.sigma_b]) * 2.0**-31).astype(errors.dtype)
    keys = np.array(jax.random.key_data(streams))
    return lambda steps: _run_all(matrix, scales, errors.copy(), keys, steps)


@_parallel
def random_numbers_alone(buffers: np.ndarray, steps: int) -> None:
    """Only fills ω, which no loop that draws these samples can skip."""
    for run in numba.prange(len(buffers)):  # type: ignore[attr-defined]
        for step in range(steps):
            _fill(buffers[run], uint32(step), uint32(run), buffers[run, 0] * 1e-30 + 1)
