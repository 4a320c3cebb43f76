"""Tests run in float32 unless they ask for `x64`."""

import os
from unittest import mock

import jax
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=10, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Nearly all time is compilation. The workers and later runs share what has been compiled."""
    if hasattr(config, "cache"):
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("xla")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if config.option.markexpr == "not slow":
        _compile_without_optimizing()


def _compile_without_optimizing():
    """It is faster. Any other selection of tests gets the compiler that users have."""
    flags = "--xla_backend_optimization_level=0"
    with mock.patch.dict(os.environ, XLA_FLAGS=f"{os.environ.get('XLA_FLAGS', '')} {flags}"):
        jax.jit(abs)(0)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(autouse=True, scope="module")
def release_executables():
    """Each holds memory mappings, and one process would run out of them."""
    yield
    jax.clear_caches()
