"""The sweep and the step lower for GPU and TPU, with no call back to the host."""

import re

import jax
import numpy as np
import pytest

import adasgd_jax as ag
from adasgd_jax.sweeps import simulation


def lowered_text(function, platform, *arguments):
    return jax.export.export(function, platforms=[platform])(*arguments).mlir_module()


def assert_stays_on_the_device_in_full_precision(text):
    assert not re.search("callback|infeed|outfeed|stablehlo.send", text)
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("make", [ag.adasgd, ag.adasgd_classic])
def test_sweep_lowers(make, platform, monkeypatch):
    texts, advance = [], simulation.advance

    class Spy:
        def lower(self, *arguments):
            texts.append(lowered_text(advance, platform, *arguments))
            return advance.lower(*arguments)

    monkeypatch.setattr(simulation, "advance", Spy())
    ag.sweep(ag.problems.quadratic(dim=4), make(), seeds=4, steps=2)
    (text,) = texts
    assert_stays_on_the_device_in_full_precision(text)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("make", [ag.adasgd, ag.adasgd_classic])
def test_step_lowers(make, platform):
    tx, weights = make(), np.ones((3, 3), np.float32)
    step = jax.jit(ag.make_step(lambda w, x: ((x @ w) ** 2).mean(), tx))
    text = lowered_text(step, platform, weights, tx.init(weights), weights)
    if make is ag.adasgd_classic:
        assert_stays_on_the_device_in_full_precision(text)
    else:
        # It compares no losses, so the model keeps the platform's fast products.
        assert not re.search(r"callback|dot_general.*HIGHEST.*tensor<3x3x", text)
