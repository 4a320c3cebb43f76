"""Each optimizer from its peak rate and the run's length. None has weight decay."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from optax import contrib

import adasgd_jax as ag
from experiments.networks.soap import scale_by_soap

# Muon's authors leave these to Adam.
_NOT_HIDDEN = ("tokens", "positions", "gains", "head")


def _schedule(rate: Any, steps: Any) -> optax.Schedule:
    """A warm-up over 5% of the run, then a linear decay to zero."""
    return lambda n: rate * jnp.minimum((n + 1) / (0.05 * steps), (1 - n / steps) / 0.95)


def adamw(rate: Any, steps: Any) -> Any:
    return optax.adamw(_schedule(rate, steps), b2=0.99, weight_decay=0.0)


def _muon_axes(params: Any) -> Any:
    def axes(path: Any, leaf: jax.Array) -> Any:
        name = jax.tree_util.keystr(path)
        if leaf.ndim < 2 or any(word in name for word in _NOT_HIDDEN):
            return None
        return contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map_with_path(axes, params)


def muon(rate: Any, steps: Any) -> Any:
    return contrib.muon(
        _schedule(rate, steps),
        adam_b2=0.99,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=_muon_axes,
    )


def soap(rate: Any, steps: Any) -> Any:
    return optax.chain(scale_by_soap(), optax.scale_by_learning_rate(_schedule(rate, steps)))


Factory = Callable[[Any, Any], Any]
TUNED: dict[str, Factory] = {"AdamW": adamw, "Muon": muon, "SOAP": soap}
TUNING_FREE: dict[str, Factory] = {
    "Mechanic Adam": lambda rate, steps: contrib.mechanize(adamw(1.0, steps)),
    "Mechanic Muon": lambda rate, steps: contrib.mechanize(muon(1.0, steps)),
}
OURS: dict[str, Factory] = {
    "default": lambda rate, steps: ag.adasgd(),
    "matrix": lambda rate, steps: ag.adasgd(preconditioner="matrix"),
}
ALL = TUNED | TUNING_FREE | OURS
