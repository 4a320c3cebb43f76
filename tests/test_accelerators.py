"""The sweep and the step lower for GPU and TPU, with no call back to the host."""

import re

import jax
import numpy as np
import optax
import pytest

import adasgd_jax as ag
from adasgd_jax._core.jax_internals import eigh, equations_of, nested_code
from adasgd_jax.sweeps import kernels
from adasgd_jax.sweeps.devices import Devices


def lowered_text(function, platform, *arguments):
    return jax.export.export(function, platforms=[platform])(*arguments).mlir_module()


def watch_lowering(monkeypatch, name, platform):
    """A list that gets the text of this kernel, for `platform`, whenever a sweep compiles it."""
    texts, kernel = [], getattr(kernels, name)

    class Spy:
        def lower(self, *arguments):
            texts.append(lowered_text(kernel, platform, *arguments))
            return kernel.lower(*arguments)

    monkeypatch.setattr(kernels, name, Spy())
    return texts


def assert_stays_on_the_device_in_full_precision(text):
    assert not re.search("callback|infeed|outfeed|stablehlo.send", text)
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize(
    "make", [ag.adasgd_classic, pytest.param(ag.adasgd, marks=pytest.mark.slow)]
)
def test_sweep_lowers(make, platform, monkeypatch):
    texts = watch_lowering(monkeypatch, "advance", platform)
    monkeypatch.setattr(Devices, "platform", "gpu")
    ag.sweep(ag.problems.quadratic(dim=4), make(), seeds=4, steps=2)
    (text,) = texts
    assert_stays_on_the_device_in_full_precision(text)


def test_a_cpu_sweep_asks_for_no_precision_that_it_has_anyway(monkeypatch):
    texts = watch_lowering(monkeypatch, "advance_fused", "cpu")
    with jax.default_device(jax.devices("cpu")[0]):
        ag.sweep(ag.problems.quadratic(dim=4), ag.adasgd_classic(), seeds=1, steps=2)
    assert "dot_general" in texts[0]
    assert "HIGHEST" not in texts[0]


def waits(trace):
    """The conditionals and loops of unknown length that are inside of no other."""
    for equation in trace.eqns:
        if equation.primitive.name in ("cond", "while"):
            yield equation.primitive.name
        else:
            for nested in nested_code(equation):
                yield from waits(nested)


@pytest.mark.parametrize(
    ("tx", "wanted"),
    [(optax.adam(0.1), []), (ag.adasgd_classic(), ["cond"] * 2), (ag.adasgd(), ["cond"] * 2)],
    ids=["adam", "classic", "adasgd"],
)
def test_a_step_waits_for_the_host_no_more_often_than_documented(tx, wanted, monkeypatch):
    advance = kernels.advance

    class Spy:
        def lower(self, *arguments):
            raise LookupError(advance.trace(*arguments).jaxpr)

    monkeypatch.setattr(Devices, "platform", "gpu")
    monkeypatch.setattr(kernels, "advance", Spy())
    with pytest.raises(LookupError) as caught:
        ag.sweep(ag.problems.quadratic(dim=4), tx, seeds=4, steps=2)
    equations = equations_of(caught.value.args[0])
    (scan,) = [e for e in equations if e.params.get("length") == kernels.SCAN_LENGTH]
    assert list(waits(scan.params["jaxpr"])) == wanted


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


@pytest.mark.parametrize(("platform", "takes_turns"), [("cuda", False), ("cpu", True)])
def test_only_the_cpu_decomposes_the_matrices_of_many_runs_in_turn(platform, takes_turns):
    text = lowered_text(jax.jit(jax.vmap(eigh)), platform, np.ones((5, 3, 3), np.float32))
    assert ("stablehlo.while" in text) == takes_turns
