"""Fits a model's running statistics to the averaged parameters."""

from collections.abc import Callable

import jax

from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_count


def refresh_statistics(
    update: Callable[[Tree, Tree], Tree], statistics: Tree, batches: Tree, passes: int = 1
) -> Tree:
    """Runs `statistics = update(statistics, batch)` over the batches, in one compiled loop.

    Batch norm gathers its statistics at `params`, and they do not fit `eval_params`. Let
    `update` be a training-mode forward pass at the latter. With the momentum m, the old
    statistics keep the weight m^(batches·passes).

    Args:
        update: Gives the statistics after one batch.
        statistics: Those from training.
        batches: A pytree whose first axis runs over the batches.
        passes: How often to go through them.

    Examples:
        >>> float(refresh_statistics(lambda s, x: (s + x) / 2, 0.0, jax.numpy.ones(2)))
        0.75
    """
    require_count("passes", passes)

    def one_pass(_: jax.Array, statistics: Tree) -> Tree:
        return jax.lax.scan(lambda s, batch: (update(s, batch), None), statistics, batches)[0]

    return jax.lax.fori_loop(0, passes, one_pass, statistics)
