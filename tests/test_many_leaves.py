"""Models with hundreds of leaves."""

import jax
import numpy as np

from adasgd_jax._core import trees


def test_bundled_reductions_match_numpy():
    generator = np.random.default_rng(0)
    shapes = [(3, 2)] * 40 + [(n,) for n in range(20)] + [(), (200, 100)]
    first, second = ([generator.standard_normal(s, "float32") for s in shapes] for _ in range(2))
    flat, other = (np.concatenate([*map(np.ravel, x)]).astype(float) for x in (first, second))
    np.testing.assert_allclose(jax.jit(trees.inner)(first, second), flat @ other, rtol=1e-4)
    np.testing.assert_allclose(jax.jit(jax.grad(trees.inner))(first, second)[7], second[7])
