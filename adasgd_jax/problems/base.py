"""What a problem is, and what a sweep measures on it."""

import dataclasses
from typing import TYPE_CHECKING, Any, dataclass_transform

import jax
import jax.numpy as jnp

from adasgd_jax import random
from adasgd_jax._core import trees
from adasgd_jax._core.trees import Tree

_MOST_DRAWS = 64


def static(**options: Any) -> Any:
    """Declares a field that shapes the computation, such as a batch size or a function."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Problem:
    """Minimize F(x) = E f_ω(x). A subclass is a frozen dataclass and a pytree of its fields.

    It defines `init`, `sample` and `loss`. Where they are known it may add:

    * `objective(params)`: F;
    * `suboptimality(params)`: F − F*;
    * `minimizer`, `mu`, `L`: x* and the constants of F;
    * `gradient_variance(params)`: E‖∇f_ω − ∇F‖²;
    * `metrics(params)`: a dict of further scalars for a sweep to record.

    Any other pytree with these members, such as a NamedTuple, serves as well.

    Examples:
        >>> class Mean(Problem):
        ...     center: float
        ...     def init(self, key): return jax.numpy.zeros(())
        ...     def sample(self, key): return self.center + jax.random.normal(key)
        ...     def loss(self, params, sample): return (params - sample) ** 2 / 2
        >>> jax.tree.leaves(Mean(center=2.0))
        [2.0]
    """

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))

    # Hidden at run time, so that a sweep can tell which of them a subclass forgot.
    if TYPE_CHECKING:

        def init(self, key: jax.Array) -> Tree:
            """The starting parameters of one run."""

        def sample(self, key: jax.Array) -> Tree:
            """One ω."""

        def loss(self, params: Tree, sample: Tree) -> Any:
            """f_ω(params), a scalar."""


def require_problem(problem: Any) -> None:
    missing = [n for n in ("init", "sample", "loss") if not callable(getattr(problem, n, None))]
    if missing:
        raise TypeError(
            f"a problem needs init(key), sample(key) and loss(params, sample), but "
            f"{type(problem).__name__} lacks {', '.join(missing)}"
        )


def _sample_loss(problem: Any, params: Tree, key: jax.Array) -> jax.Array:
    """The loss of the sample of `key`. A bad batch says nothing of the run, and is drawn again."""

    def loss_of(draw: Any) -> jax.Array:
        first, other = map(jax.random.key_data, (key, random.fold_in(key, draw)))
        chosen = jax.random.wrap_key_data(jnp.where(draw == 0, first, other), impl="threefry2x32")
        return jnp.asarray(problem.loss(params, problem.sample(chosen)))

    draws = jnp.where(trees.all_finite(params), _MOST_DRAWS, 1)
    return jax.lax.while_loop(
        lambda last: (last[0] < draws) & ~jnp.isfinite(last[1]),
        lambda last: (last[0] + 1, loss_of(last[0])),
        (0, jnp.full_like(jax.eval_shape(loss_of, 0), jnp.nan)),
    )[1]


def measure(problem: Any, params: Tree, key: jax.Array) -> dict[str, jax.Array]:
    """The best measure of error that the problem offers, then its other metrics."""

    def offers(name: str) -> bool:
        return getattr(problem, name, None) is not None

    if offers("suboptimality"):
        found = {"suboptimality": problem.suboptimality(params)}
    elif offers("objective"):
        found = {"objective": problem.objective(params)}
    else:
        found = {"loss": _sample_loss(problem, params, key)}
    if offers("minimizer"):
        error = trees.subtract(params, problem.minimizer)
        found["squared_distance"] = trees.inner(error, error)
    return found | (problem.metrics(params) if offers("metrics") else {})
