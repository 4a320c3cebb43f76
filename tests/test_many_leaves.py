"""Models with hundreds of leaves."""

import jax
import jax.numpy as jnp
import numpy as np
from regression import both

import adasgd_jax as ag
from adasgd_jax._core import trees


def test_bundled_reductions_match_numpy():
    generator = np.random.default_rng(0)
    shapes = [(3, 2)] * 40 + [(n,) for n in range(20)] + [(), (200, 100)]
    first, second = ([generator.standard_normal(s, "float32") for s in shapes] for _ in range(2))
    flat, other = (np.concatenate([*map(np.ravel, x)]).astype(float) for x in (first, second))
    np.testing.assert_allclose(jax.jit(trees.inner)(first, second), flat @ other, rtol=1e-4)
    assert jax.jit(trees.largest)(first) == np.abs(flat).max()
    np.testing.assert_allclose(jax.jit(jax.grad(trees.inner))(first, second)[7], second[7])


@both
def test_compiled_code_grows_in_proportion_to_the_leaves(make):
    def lines(count):
        tx, params = make(), [jnp.ones(size + 1) for size in range(count)]
        step = ag.make_step(lambda p: jnp.sum(jnp.concatenate(p) ** 2), tx)
        return jax.jit(step).lower(params, tx.init(params)).compile().as_text().count("\n")

    assert lines(32) < 2 * lines(16)
