"""Reads format 1 of the state of `adasgd`."""

from typing import Any

import jax
import jax.numpy as jnp

from adasgd_jax._core import trees
from adasgd_jax._core.paths import Path, by_path
from adasgd_jax.optimizers.default import momentum, step_control
from adasgd_jax.optimizers.default.average import Window
from adasgd_jax.optimizers.default.blocks import Blocks
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.size import Clocks
from adasgd_jax.optimizers.default.views import to_leaves, to_tree


def _below(stored: dict[Path, Any], path: Path) -> dict[Path, Any]:
    return {key[len(path) :]: leaf for key, leaf in stored.items() if key[: len(path)] == path}


def _from_format_1(old: dict[Path, Any], fresh: Any) -> Any:
    """Keeps the average, the clocks, the metric, the momenta, the step size and the counts."""

    def buffer(*path: str) -> Any:
        found, names = _below(old, path), by_path(fresh.average)
        # A model of one array has lost its containers in `fresh`.
        leaves = list(found.values()) if len(names) == 1 else [found.get(name) for name in names]
        if [getattr(leaf, "shape", None) for leaf in leaves] != [x.shape for x in names.values()]:
            raise ValueError("the checkpoint was made for other parameters than the template")
        tree = jax.tree.unflatten(jax.tree.structure(fresh.average), leaves)
        return trees.cast_like(tree, fresh.average)

    def scalar(*path: str) -> jax.Array:
        return jnp.asarray(old[path], blocks.dtype)

    average, has_shares = buffer("window", "average"), bool(_below(old, ("metric", "shares")))
    blocks = Blocks.of(average, euclidean=False)
    if blocks.counts.shape != fresh.statistics.unit.shape:
        blocks = Blocks.of(average, euclidean=True)
    c, ones = Constants(), jnp.ones_like(fresh.statistics.unit)
    clocks = Clocks(scalar("ages", "span"), scalar("ages", "age"))

    # Format 1 had one unit for all leaves, and one share for both parts of a complex number.
    shares = buffer("metric", "shares") if has_shares else jax.tree.map(jnp.ones_like, average)
    shares = to_leaves(jax.tree.map(lambda x: x * (1 + 1j) if jnp.iscomplexobj(x) else x, shares))
    unit = blocks.over_leaf(blocks.mean(shares))
    squares = [share**2 for share in blocks.times(1 / unit, shares)]

    control = step_control.begin(blocks.mean_square(to_leaves(average)), blocks, c)
    step = (1 + c.drift_gain) * scalar("step") * ones
    walk = momentum.rates(clocks, c)[1] / 2 * ones
    statistics = fresh.statistics._replace(
        steps=old["ages", "steps"],
        clocks=clocks,
        unit=unit * scalar("metric", "unit") * (clocks.span > 0),
        shares=blocks.mean(squares),
        weights=ones,
        drift=fresh.statistics.drift._replace(walk=walk, smooth_walk=walk, power=ones[0]),
        control=control._replace(step=step + (step == 0), path=control.path * (1 + clocks.span)),
        applied=step,
        window=Window(scalar("window", "length"), scalar("window", "pending")),
        clipped=old["clipped",],
    )
    return fresh._replace(
        squares=to_tree(squares, average),
        momentum=buffer("motion", "momentum"),
        drift=buffer("motion", "drift"),
        average=average,
        statistics=statistics,
        rejected=old["rejected",],
        # A value_fn is no longer used, so it can no longer be at fault.
        health=fresh.health._replace(
            **{name: old["health", name] for name in fresh.health._fields if name != "mismatched"}
        ),
    )


def upgraded(stored: dict[Path, Any], path: Path, fresh: Any) -> dict[Path, Any]:
    """`stored`, with the state at `path` in the format of `fresh`."""
    old = _below(stored, path)
    if ("ages", "steps") not in old:
        return stored
    rest = {key: leaf for key, leaf in stored.items() if key[: len(path)] != path}
    # What `inject_hyperparams` held as weight_decay was a term of the loss.
    decay = (*path[:-1], "hyperparams", "weight_decay")
    if decay in rest:
        rest |= {(*decay[:-1], "l2"): rest[decay], decay: 0 * rest[decay]}
    return rest | {path + key: leaf for key, leaf in by_path(_from_format_1(old, fresh)).items()}
