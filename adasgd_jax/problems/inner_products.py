"""A problem in the inner product ⟨x, y⟩ = xᵀMy (§2.3)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from adasgd_jax._core.trees import Tree
from adasgd_jax.problems.base import Problem, require_problem
from adasgd_jax.problems.indexed_sums import finite_array, on_device
from adasgd_jax.problems.quadratic_sums import QuadraticSum
from adasgd_jax.problems.quadratics import Quadratic
from adasgd_jax.problems.regression import LeastSquares
from adasgd_jax.theory._matrices import definite_spectrum


def _at_original(name: str) -> Any:
    def method(self: "WithInnerProduct") -> Callable[[jax.Array], Any] | None:
        function = getattr(self.base, name, None)
        return function and (lambda params: function(self.original(params)))

    return property(method)


class WithInnerProduct(Problem):
    """`base` in the coordinates z = Rx, where M = RᵀR. See `with_inner_product`."""

    base: Any
    factor: jax.Array
    inverse_factor: jax.Array
    mu: jax.Array | None
    L: jax.Array | None
    L_max: jax.Array | None

    objective = _at_original("objective")
    suboptimality = _at_original("suboptimality")
    metrics = _at_original("metrics")

    def original(self, params: jax.Array) -> jax.Array:
        """The point x of the base problem."""
        return self.inverse_factor @ params

    def init(self, key: jax.Array) -> jax.Array:
        return self.factor @ self.base.init(key)

    def sample(self, key: jax.Array) -> Tree:
        return self.base.sample(key)

    def loss(self, params: jax.Array, sample: Tree) -> jax.Array:
        return self.base.loss(self.original(params), sample)

    @property
    def minimizer(self) -> jax.Array | None:
        found = getattr(self.base, "minimizer", None)
        return None if found is None else self.factor @ found

    @property
    def gradient_variance(self) -> Callable[[jax.Array], jax.Array] | None:
        """tr(M⁻¹Σ(x)), where the base knows its `gradient_covariance` Σ."""
        covariance = getattr(self.base, "gradient_covariance", None)
        inverse = self.inverse_factor
        return covariance and (lambda z: jnp.sum(inverse * (covariance(inverse @ z) @ inverse)))


def with_inner_product(problem: Any, gram: ArrayLike) -> WithInnerProduct:
    """A problem on vectors, with lengths and gradients taken in ⟨x, y⟩ = xᵀ·gram·y.

    Its parameters are orthonormal coordinates of that inner product, and `original` maps them
    back. So SGD on it steps along the Riesz gradient M⁻¹∇f, and every optimizer, distance and
    bound works in M without knowing of it. `mu` and `L` are exact for the quadratic problems of
    this package, as is `L_max` for a `quadratic_sum`; otherwise they are valid bounds.

    Examples:
        >>> from adasgd_jax.problems import quadratic
        >>> problem = quadratic(dim=3, L=100.0)
        >>> round(float(with_inner_product(problem, problem.hessian).L), 3)
        1.0
    """
    require_problem(problem)
    start = jax.eval_shape(problem.init, jax.random.key(0))
    if len(getattr(start, "shape", ())) != 1:
        raise TypeError(f"the parameters must be one vector, but problem.init gives {start}")
    matrix = finite_array("gram", gram, start.shape * 2)
    spectrum, _ = definite_spectrum("gram", matrix)
    factor = np.linalg.cholesky(matrix).T
    inverse = np.linalg.inv(factor)

    def bounded(name: str, stretch: float) -> float | None:
        constant = getattr(problem, name, None)
        return None if constant is None else float(constant) / stretch

    def curvatures(hessians: jax.Array) -> np.ndarray:
        return np.linalg.eigvalsh(inverse.T @ np.asarray(hessians, float) @ inverse)

    mu, L = bounded("mu", spectrum[-1]), bounded("L", spectrum[0])
    L_max = bounded("L_max", spectrum[0])
    if isinstance(problem, Quadratic | QuadraticSum | LeastSquares):
        least, L = np.maximum(curvatures(problem.hessian)[[0, -1]], 0)
        # A singular Hessian stays singular, though rounding may lift its least eigenvalue.
        mu = least if problem.mu > 0 else 0.0
    if isinstance(problem, QuadraticSum):
        L_max = curvatures(problem.hessians).max()
    return WithInnerProduct(problem, *on_device(factor, inverse, mu, L, L_max))
