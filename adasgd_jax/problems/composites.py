"""The composite losses of the lecture notes (Fang, Fan and Friedlander, 2021)."""

import dataclasses
from collections.abc import Callable

import jax

from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_positive
from adasgd_jax.problems.finite_sums import FiniteSum, finite_sum


@dataclasses.dataclass(frozen=True)
class _Composition:
    """Equal compositions share compiled code, which closures would not."""

    outer: Callable[[jax.Array], jax.Array]
    inner: Callable[[Tree, Tree], jax.Array]

    def __call__(self, params: Tree, example: Tree) -> jax.Array:
        return self.outer(self.inner(params, example))


class Composite(FiniteSum):
    """fᵢ(x) = ℓ(hᵢ(x)), where each hᵢ is `lipschitz`-continuous. See `composite`."""

    lipschitz: float


def _half_square(value: jax.Array) -> jax.Array:
    return value**2 / 2


def composite(
    inner: Callable[[Tree, Tree], jax.Array],
    data: Tree,
    init: Tree | Callable[[jax.Array], Tree],
    lipschitz: float,
    *,
    outer: Callable[[jax.Array], jax.Array] = _half_square,
    minimizer: Tree = None,
) -> Composite:
    """A finite sum of ℓ(h(x, example)), which need not be smooth.

    Args:
        inner: `inner(params, example)`, the scalar h.
        data: As in `finite_sum`.
        init: As in `finite_sum`.
        lipschitz: M, a Lipschitz constant of h in the parameters.
        outer: ℓ, which must be non-negative and 1-smooth; by default half the square.
        minimizer: x*, if known.
    """
    require_positive("lipschitz", lipschitz)
    plain = finite_sum(_Composition(outer, inner), data, init, minimizer=minimizer)
    return Composite(**vars(plain), lipschitz=float(lipschitz))
