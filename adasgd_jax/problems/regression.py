"""Least squares and logistic regression on the user's data, with exact constants."""

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.validation import require_range
from adasgd_jax.problems.indexed_sums import IndexedSum, finite_array, on_device


class _LinearModel(IndexedSum):
    """fᵢ(x) = ℓ(aᵢᵀx, yᵢ) + ½·ridge·‖x‖². A subclass gives ℓ as `_misfit`."""

    features: jax.Array
    targets: jax.Array
    ridge: jax.Array

    @property
    def size(self) -> int:
        return len(self.targets)

    def _misfit(self, prediction: jax.Array, target: jax.Array) -> jax.Array:
        raise NotImplementedError

    def loss(self, params: jax.Array, sample: jax.Array | slice) -> jax.Array:
        misfit = self._misfit(self.features[sample] @ params, self.targets[sample])
        return jnp.mean(misfit) + self.ridge * jnp.sum(params**2) / 2

    def objective(self, params: jax.Array) -> jax.Array:
        return self.loss(params, slice(None))


class LeastSquares(_LinearModel):
    """See `least_squares`."""

    def _misfit(self, prediction: jax.Array, target: jax.Array) -> jax.Array:
        return (prediction - target) ** 2 / 2

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self._quadratic_gap(params)


class LogisticRegression(_LinearModel):
    """See `logistic_regression`. Its `targets` are ±1."""

    def _misfit(self, prediction: jax.Array, target: jax.Array) -> jax.Array:
        return jax.nn.softplus(-target * prediction)

    def suboptimality(self, params: jax.Array) -> jax.Array:
        return self.objective(params) - self.objective(self.minimizer)


def _read(
    features: ArrayLike, name: str, targets: ArrayLike, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    require_range("ridge", ridge, 0)
    rows = finite_array("features", features, (None, None))
    return rows, finite_array(name, targets, (len(rows),))


def _hessian(rows: np.ndarray, bends: np.ndarray | float, ridge: float) -> np.ndarray:
    """The Hessian of F, where ℓ has the second derivatives `bends`."""
    return (rows.T * bends) @ rows / len(rows) + ridge * np.eye(rows.shape[1])


def _smoothness(rows: np.ndarray, bend: float, ridge: float) -> tuple[float, float]:
    """L and L_max, where `bend` bounds the second derivative of ℓ."""
    largest_row = np.sum(rows**2, axis=1).max()
    return np.linalg.eigvalsh(_hessian(rows, bend, ridge))[-1], bend * largest_row + ridge


def least_squares(features: ArrayLike, targets: ArrayLike, ridge: float = 0.0) -> LeastSquares:
    """fᵢ(x) = ½(aᵢᵀx − yᵢ)² + ½·ridge·‖x‖², started at zero. `mini_batch` gives batches.

    Where minimizers are many, `mu` is zero and `minimizer` is the shortest, which SGD finds.

    Examples:
        >>> problem = least_squares([[1.0], [3.0]], [2.0, 6.0])
        >>> problem.minimizer.tolist(), float(problem.L), float(problem.L_max)
        ([2.0], 5.0, 9.0)
    """
    rows, values = _read(features, "targets", targets, ridge)
    size, dim = rows.shape
    # The ridge enters as further rows, since the normal equations would square the condition.
    stacked = np.vstack([rows, np.sqrt(size * ridge) * np.eye(dim)])
    minimizer, _, rank, singular = np.linalg.lstsq(stacked, np.append(values, np.zeros(dim)))
    mu = singular[-1] ** 2 / size if rank == dim else 0.0
    constants = (minimizer, _hessian(rows, 1.0, ridge), mu, *_smoothness(rows, 1.0, ridge))
    return LeastSquares(*on_device(*constants, np.zeros(dim), rows, values, ridge))


def logistic_regression(
    features: ArrayLike, labels: ArrayLike, ridge: float = 0.0
) -> LogisticRegression:
    """fᵢ(x) = log(1 + exp(−yᵢaᵢᵀx)) + ½·ridge·‖x‖², started at zero.

    The labels are 0 and 1, or −1 and 1. `mu` is the ridge, which is all that holds globally;
    `hessian` gives the curvature at the minimizer, which Newton's method finds.
    """
    rows, values = _read(features, "labels", labels, ridge)
    if not (np.isin(values, (0, 1)).all() or np.isin(values, (-1, 1)).all()):
        raise ValueError(f"labels must be 0 and 1, or -1 and 1; got {np.unique(values)[:5]}")
    signs = np.where(values > 0, 1.0, -1.0)
    minimizer, hessian = _logistic_minimizer(rows * signs[:, None], ridge)
    constants = (minimizer, hessian, ridge, *_smoothness(rows, 0.25, ridge))
    return LogisticRegression(*on_device(*constants, 0 * minimizer, rows, signs, ridge))


def _logistic_minimizer(signed_rows: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """The minimizer and the Hessian there, by damped Newton steps."""

    def objective(point: np.ndarray) -> float:
        return np.logaddexp(0, -signed_rows @ point).mean() + ridge * point @ point / 2

    point = np.zeros(signed_rows.shape[1])
    for _ in range(200):
        errors = np.exp(-np.logaddexp(0, signed_rows @ point))
        gradient = ridge * point - errors @ signed_rows / len(errors)
        hessian = _hessian(signed_rows, errors * (1 - errors), ridge)
        step = np.linalg.lstsq(hessian, gradient)[0]
        # Margins that keep growing are the mark of classes that a plane separates.
        if np.abs(signed_rows @ step).max() < 1e-9:
            if ridge > 0 or _has_full_weight(signed_rows, hessian):
                return point - step, hessian
            break
        while objective(point - step) > objective(point) * (1 + 1e-12):
            step = step / 2
        point = point - step
    raise ValueError("the loss has no minimizer, as a plane separates the classes; set ridge > 0")


def _has_full_weight(rows: np.ndarray, hessian: np.ndarray) -> bool:
    """Whether the loss still bends in every direction that the data span."""
    return bool(np.linalg.matrix_rank(hessian) >= np.linalg.matrix_rank(rows.T @ rows))
