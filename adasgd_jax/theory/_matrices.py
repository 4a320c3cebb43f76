"""Reads the matrices that exact results take."""

import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_range


def square_matrices(
    name: str, hessians: ArrayLike, noise_covariance: ArrayLike
) -> tuple[np.ndarray, np.ndarray]:
    """One or more Hessians as a stack, and a covariance of their size."""
    require_range(name, hessians)
    require_range("noise_covariance", noise_covariance)
    stack = np.array(hessians, float, ndmin=3)
    noise = np.array(noise_covariance, float, ndmin=2)
    if not stack.shape[1:] == noise.shape == noise.shape[::-1]:
        raise ValueError(
            f"{name} and noise_covariance must be square and of one size, "
            f"got the shapes {np.shape(hessians)} and {noise.shape}"
        )
    return stack, noise


def definite_spectrum(name: str, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spectrum, basis = np.linalg.eigh(matrix)
    if spectrum[0] <= 0 or np.abs(matrix - matrix.T).max() > 1e-5 * spectrum[-1]:
        raise ValueError(f"{name} must be symmetric and positive definite")
    return spectrum, basis
