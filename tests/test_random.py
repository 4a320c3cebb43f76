"""Statistical tests of the fast generator, within and across the streams of a sweep."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from adasgd_jax import random
from adasgd_jax.sweeps import run_keys

SHAPE = (32, 128, 625)


@pytest.fixture(scope="module")
def words():
    """Axes: seed, step, entry."""

    def draw(run, step):
        return random.bits(random.fold_in(run_keys(0, run)[1], step), SHAPE[2:])

    return np.asarray(jax.vmap(jax.vmap(draw, (None, 0)), (0, None))(*map(jnp.arange, SHAPE[:2])))


def assert_even(cells, size):
    assert 1e-5 < stats.chisquare(np.bincount(cells.ravel(), minlength=size)).pvalue < 1 - 1e-5


@pytest.mark.parametrize("shift", [0, 8, 16])
def test_every_part_of_a_word_is_uniform(words, shift):
    assert_even((words >> shift) & 0xFFFF, 2**16)


@pytest.mark.parametrize("shift", [0, 24])
@pytest.mark.parametrize("lag", [1, 2, 16])
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["seeds", "steps", "entries"])
def test_neighbours_are_independent(words, axis, lag, shift):
    parts = np.moveaxis((words >> shift) & 0xFF, axis, 0)
    pairs = parts[: len(parts) // (2 * lag) * 2 * lag].reshape(-1, 2, lag, *parts.shape[1:])
    assert_even(pairs[:, 0] * 256 + pairs[:, 1], 2**16)


@pytest.mark.parametrize("axis", [0, 1, 2], ids=["seeds", "steps", "entries"])
def test_sums_spread_as_those_of_independent_terms(words, axis):
    sums = (words / 2**31 - 1).sum(axis) * (3 / SHAPE[axis]) ** 0.5
    assert 1e-4 < stats.chi2.cdf((sums**2).sum(), sums.size) < 1 - 1e-4


def test_gram_matrices_have_the_spectrum_of_numpys(words):
    ours = (words / 2**31 - 1).reshape(-1, 25, 25)
    theirs = np.random.default_rng(0).uniform(-1, 1, ours.shape)
    ours, theirs = (np.linalg.svd(x, compute_uv=False) for x in (ours, theirs))
    for end in (0, -1):
        assert stats.ks_2samp(ours[:, end], theirs[:, end]).pvalue > 1e-3


def test_uniform_numbers_and_indices():
    key = jax.random.key(3)
    assert (
        stats.kstest(random.symmetric_uniform(key, (10**5,)), stats.uniform(-1, 2).cdf).pvalue
        > 1e-3
    )
    assert_even(np.asarray(random.indices(key, (10**5,), 77)), 77)
    assert_even(np.asarray(random.indices(key, (10**5,), 10**9)) // 10**7, 100)


def key_of(first, second):
    return jax.random.wrap_key_data(jnp.stack([first, second]).astype(jnp.uint32))


RELATED = {
    "seeds": lambda n: jax.random.key(n),
    "first words": lambda n: key_of(n, 0 * n),
    "both words": lambda n: key_of(n, n),
    "single bits": lambda n: key_of(*jnp.where(jnp.arange(2) == n // 32, 1 << n % 32, 0)),
    "the counter's stride": lambda n: key_of(n * np.uint32(0x9E3779B9), 0 * n),
    "steps": lambda n: random.fold_in(jax.random.key(0), n),
    "seed and step": lambda n: random.fold_in(jax.random.key(n // 8), n % 8),
    "nested steps": lambda n: random.fold_in(random.fold_in(jax.random.key(0), n // 8), n % 8),
}


@pytest.mark.parametrize("relation", RELATED)
def test_related_keys_give_independent_streams(relation):
    keys = jax.vmap(RELATED[relation])(jnp.arange(64, dtype=jnp.uint32))
    words = np.asarray(jax.vmap(lambda key: random.bits(key, (20_000,)))(keys))
    for shift in (0, 24):
        parts = (words >> shift) & 0xFF
        assert_even(parts[::2] * 256 + parts[1::2], 2**16)
    for lag in (0, 1):
        correlations = np.corrcoef(words[:, lag:], words[:, : 20_000 - lag])[:64, 64:]
        scores = correlations[np.triu_indices(64, 1)] * 20_000**0.5
        assert np.abs(scores).max() < 5
        assert stats.kstest(scores, "norm").pvalue > 1e-4


def test_a_key_is_independent_of_those_folded_from_it():
    key = jax.random.key(0)
    parent, child = (np.asarray(random.bits(k, (10**6,))) for k in (key, random.fold_in(key, 0)))
    assert_even((parent >> 24) * 256 + (child >> 24), 2**16)


def test_a_saved_sampler_name_keeps_its_samples():
    assert random.SAMPLER == "mix32-v2"
    assert random.bits(random.fold_in(run_keys(0, 1)[1], 2), (2,)).tolist() == [
        19624616,
        1184862018,
    ]
