"""The update rule of `adasgd`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from adasgd_jax import averaging
from adasgd_jax._core import trees
from adasgd_jax._core.health import Health
from adasgd_jax._core.trees import Tree
from adasgd_jax.optimizers.default import (
    average,
    metric,
    momentum,
    restarts,
    signs,
    size,
    step_control,
)
from adasgd_jax.optimizers.default.blocks import Blocks, pooled
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.options import Options
from adasgd_jax.optimizers.default.preconditioners import Edits, choose
from adasgd_jax.optimizers.default.rounding import stochastic_round
from adasgd_jax.optimizers.default.state import AdaSGDState, Statistics
from adasgd_jax.optimizers.default.views import Leaves, to_leaves, to_tree, to_vector
from adasgd_jax.optimizers.default.watch import Watch


class Rule(NamedTuple):
    """The rule for one shape of parameters.

    Attributes:
        yields: The whitening stops at a caller's edits.
        is_careful: The gradient may answer a step late, as in a network or behind a filter.
    """

    c: Constants
    options: Options
    blocks: Blocks
    whitener: metric.Whitener
    yields: bool
    is_careful: bool

    @classmethod
    def of(
        cls, params: Tree, c: Constants, preconditioner: str | metric.Whitener, options: Options
    ) -> "Rule":
        blocks = Blocks.of(params, options.needs_euclidean(params))
        whitener = choose(preconditioner, blocks, options.proximal is not None)
        c = Constants(*(jnp.asarray(constant, blocks.dtype) for constant in c))
        yields = preconditioner == "auto" and whitener is not metric.IDENTITY
        return cls(c, options, blocks, whitener, yields, blocks.kind == "leaf")

    def init(self, params: Tree) -> AdaSGDState:
        """All zeros. The first step reads the parameters' size, as does each restart."""
        squares, fast, slow, mean = (trees.wide_zeros(params) for _ in range(4))
        return AdaSGDState(
            squares,
            fast,
            slow,
            mean,
            self.whitener.init(self.blocks),
            Edits.blank(self.blocks) if self.yields else trees.counter(),
            Statistics.blank(self.blocks),
            trees.counter(),
            Health.blank(),
            Watch.blank(self.blocks.dtype),
        )

    def update(
        self, grads: Tree, state: AdaSGDState, params: Tree, value: jax.Array, is_uphill: jax.Array
    ) -> tuple[Tree, AdaSGDState]:
        """`value` is the loss, or zero. `is_uphill` says that an earlier link flipped the sign."""
        c, options, blocks, old = self.c, self.options, self.blocks, state.statistics
        point = options.feasible(trees.widen(params))
        x, gradient = to_leaves(point), to_leaves(grads)
        if options.l2 is not None or options.weight_decay is not None:
            penalized = to_leaves(options.penalized(point, grads, state.drift))
        if options.l2 is not None:
            gradient = trees.add_scaled(gradient, options.l2, penalized)
        sizes = blocks.over_leaf(blocks.mean([jnp.abs(leaf) for leaf in gradient]))

        is_finite = jnp.isfinite(value) & jnp.all(jnp.isfinite(sizes))
        # A proximal map must act even where the loss is flat.
        is_flat = is_finite & jnp.all(sizes == 0) & (options.is_projection or not options.proximal)
        way, heading = trees.subtract(to_leaves(state.average), x), to_leaves(state.drift)
        if options.weight_decay is not None:
            heading = trees.add_scaled(heading, options.weight_decay, penalized)
        is_uphill |= signs.is_flipped_after(heading, way, old.steps)
        moves = is_finite & ~is_flat & ~is_uphill
        retreats = ~is_finite & restarts.has_left_domain(state.health, old.steps)

        positions = blocks.mean_square(x)
        new, found = self._sized(old, jnp.where(moves, sizes, 0), positions)
        # The selection comes last, or XLA would square the factor and the gradient apart.
        direction = trees.zero_unless(moves, blocks.times(found.factor, gradient))

        edits, is_edited = state.edits, None
        if self.yields:
            edits = edits.observe(to_vector(x, blocks.dtype), old.steps, trees.resolution(params))
            is_edited = edits.are_recent(old.steps)
        new, direction, squares, whitening = self._normalized(
            new, direction, to_leaves(state.squares), state.whitening, moves, is_edited
        )

        control, calm = step_control.steer(
            new.control,
            new.drift,
            positions,
            new.shares,
            found,
            new.clocks,
            blocks,
            c,
            self.is_careful,
        )
        step, remembered = options.capped(control.step, new.control.step, old.steps)
        new = new._replace(control=control._replace(step=remembered), applied=step)
        mixture = momentum.mixture(new.drift, calm, control.signal, new.alarm.excess, new.clocks, c)
        if blocks.kind == "model":
            length = step / (1 + c.drift_gain)
            mapped = options.gradient_mapping(point, to_tree(direction, point), *length, *new.unit)
            direction = trees.zero_unless(moves, to_leaves(mapped))

        # The momenta hold raw gradients in the latest unit, and a retreat empties them.
        carried = jnp.where(moves, 1 / found.change, (~retreats).astype(blocks.dtype))
        rates = (jnp.where(moves, rate, 0) for rate in momentum.rates(new.clocks, c))
        fast, slow = (
            averaging.blend(blocks.times(carried, to_leaves(past)), direction, rate)
            for past, rate in zip((state.momentum, state.drift), rates, strict=True)
        )
        new = self._measured(new, found, mixture, (direction, fast, slow), way, x)

        progress = pooled(new.drift.progress, new.weights) * (1 - new.drift.swing)
        window, share = average.lengthen(
            old.window, found.growth, progress, trees.size(x), new.clocks, c
        )
        rested, resting_share = average.rest(old.window, is_flat)
        share = jnp.where(moves, share, resting_share)
        newest = optax.tree.where(share > 0, point, state.average)
        mean = averaging.blend(state.average, newest, share)

        move = blocks.times(-step, list(map(mixture.of, direction, fast, slow)))
        if options.weight_decay is not None:
            decay = jnp.asarray(options.weight_decay, blocks.dtype) * step * sum(mixture)
            move = trees.add_scaled(move, 1.0, blocks.times(jnp.expm1(-decay), penalized))
        move = trees.zero_unless(moves, to_tree(move, params))
        move = optax.tree.where(retreats, trees.subtract(mean, point), move)
        if options.proximal is not None:
            move = trees.subtract(options.feasible(trees.add_scaled(point, 1.0, move)), params)
        move = stochastic_round(move, params, old.steps)
        if self.yields:
            edits = edits._replace(update=to_vector(to_leaves(move), blocks.dtype))

        new = new._replace(steps=trees.increment(old.steps), window=window)
        halved = old.control._replace(step=old.control.step * jnp.where(retreats, 0.5, 1))
        return move, AdaSGDState(
            squares=to_tree(squares, params),
            momentum=to_tree(fast, params),
            drift=to_tree(slow, params),
            average=mean,
            whitening=whitening,
            edits=edits,
            statistics=optax.tree.where(moves, new, old._replace(control=halved, window=rested)),
            rejected=trees.increment(state.rejected, retreats),
            health=state.health.record(broken=~is_finite, flat=is_flat, uphill=is_uphill),
            watch=state.watch.observe(value, sizes.max()),
        )

    def _sized(
        self, old: Statistics, sizes: jax.Array, positions: jax.Array
    ) -> tuple[Statistics, size.Absorbed]:
        """Starts afresh if that is due, and takes in the gradient's `sizes`."""
        # The first gradient sets the scale, unless the second shows that it was an outlier.
        was_outlier = (old.steps == 1) & (sizes.max() < old.unit.max() / 100)
        rings = old.alarm.rings(old.drift, old.weights, old.steps, self.c)
        rings &= ~restarts.is_rounding(old.control, positions, old.weights)
        begins = (old.clocks.span == 0) | was_outlier | rings
        clocks, drift, window = trees.zero_unless(~begins, (old.clocks, old.drift, old.window))
        control = step_control.begin(positions, self.blocks, self.c)
        control = optax.tree.where(begins, control, old.control)
        reach = control.step / control.step.max() * self.blocks.counts
        found = size.absorb(old.unit, sizes, reach, control.fall, clocks, self.c)
        return old._replace(
            clocks=clocks.advanced(found.growth),
            unit=found.unit,
            weights=reach * trees.divide(found.unit, found.unit.max()),
            drift=drift,
            control=control,
            window=window,
            alarm=old.alarm.cleared(begins, rings),
            clipped=trees.increment(old.clipped, found.is_outlier | was_outlier),
        ), found

    def _normalized(
        self,
        now: Statistics,
        gradient: Leaves,
        squares: Leaves,
        whitening: Any,
        moves: jax.Array,
        is_edited: jax.Array | None,
    ) -> tuple[Statistics, Leaves, Leaves, Any]:
        """The direction in the metric, and the metric's next `squares` and `whitening`."""
        c, blocks, shares = self.c, self.blocks, jnp.ones_like(now.shares)
        rate = jnp.minimum(now.clocks.rate(c.long_memory), c.fastest_forgetting)
        rate = jnp.where(moves, jnp.maximum(rate, 1 / now.clocks.span), 0)
        if blocks.kind == "coordinate":
            shares = metric.second_moment(now.shares, blocks.mean_square(gradient), rate)
        weights = now.weights * trees.root(shares)
        weights = trees.divide(weights, weights.max())
        context = metric.Context(blocks, now.clocks, moves, weights, c)
        direction, whitening = self.whitener.update(whitening, gradient, context)
        if is_edited is not None:
            direction = optax.tree.where(is_edited, gradient, direction)
        if blocks.kind != "model":
            direction, squares = metric.normalize(squares, direction, rate)
        return now._replace(shares=shares, weights=weights), direction, squares, whitening

    def _measured(
        self,
        now: Statistics,
        found: size.Absorbed,
        mixture: momentum.Mixture,
        directions: tuple[Leaves, Leaves, Leaves],
        way: Leaves,
        x: Leaves,
    ) -> Statistics:
        """Takes in the sizes of the direction, m and w, and the `way` from x to the average."""
        c, blocks, trail = self.c, self.blocks, jnp.maximum(now.window.length - 1, 0)
        own, fast, slow = map(blocks.mean_square, directions)
        scale = blocks.spread(trees.divide(c.slack, now.control.step * trail))
        blur = jnp.finfo(blocks.dtype).eps * trail
        real = blocks.mean(momentum.realized(directions[2], way, x, scale, blur))
        squares = momentum.Squares(own, fast, slow, jnp.where(trail > 0, real, slow))
        drift = momentum.observe(now.drift, squares, found, now.weights, now.clocks, c)
        # A later link may shorten each step, and then the path is shorter too. Only clear
        # progress shows by how much.
        followed = trees.divide(pooled(squares.realized, now.weights), pooled(slow, now.weights))
        doubt = c.slack / jnp.maximum(pooled(drift.progress, now.weights), c.slack)
        share = jnp.clip((1 + doubt) * followed, doubt / 2, 1) ** 2
        speed = mixture.of(*(now.applied * trees.root(part) for part in (own, fast, slow)))
        path = now.control.path + share * trees.root(blocks.over_leaf(speed**2))
        return now._replace(
            drift=drift,
            control=now.control._replace(path=path),
            alarm=now.alarm.observe(drift, now.control.signal, now.clocks.span, c),
        )
