"""How a sweep is laid out: its loop, and its use of memory."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import adasgd_jax as ag
from adasgd_jax._core import jax_internals
from adasgd_jax.sweeps import limits, planning
from adasgd_jax.sweeps.devices import Devices

MIB = 2**20


@pytest.fixture
def plans(monkeypatch):
    seen, plan = [], planning.plan
    monkeypatch.setattr(planning, "plan", lambda *a: seen.append(plan(*a)) or seen[-1])
    return seen


def two_rates(rate):
    return optax.chain(optax.adam(rate), ag.average_iterates())


@pytest.mark.slow
@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("dim", "seeds"), [(3, 37), (30, 3)])
def test_the_three_loops_agree(dim, seeds, plans, monkeypatch):
    def run():
        options = {"grid": {"rate": [0.01, 0.1]}, "seeds": seeds, "steps": 200, "record": [3, 140]}
        return ag.sweep(ag.problems.quadratic(dim), two_rates, **options).metric()

    found = [run()]
    monkeypatch.setattr(planning, "_FUSED_BYTES", 0)
    found.append(run())
    monkeypatch.setattr(Devices, "platform", "gpu")
    found.append(run())
    assert [plan.block.loop for plan in plans] == ["fused", "batched", "scanned"]
    assert "xla_cpu_small_call" in plans[0].advance.as_text()
    np.testing.assert_allclose(found[:2], found[1:], rtol=1e-9)


class Factored(ag.problems.Problem):
    """Its loss calls LAPACK, and it holds an array that nothing reads."""

    unused: jax.Array

    def init(self, key):
        return jnp.full(3, 2.0)

    def sample(self, key):
        return 0.0

    def loss(self, params, sample):
        return jnp.linalg.cholesky(jnp.diag(params**2)).trace()


def test_a_step_that_cannot_be_fused_still_gives_its_result(plans, monkeypatch):
    def run():
        return ag.sweep(Factored(jnp.ones(2)), tx, seeds=1, steps=5).metric().item(-1)

    tx = optax.sgd(0.1)
    assert run() == pytest.approx(4.5)
    # As if the list of what XLA can emit were wrong.
    monkeypatch.setattr(planning, "fits_one_kernel", lambda trace: True)
    monkeypatch.setattr(planning, "_refused", set())
    assert run() == pytest.approx(4.5)
    assert plans[0].block.loop == "batched"


def test_an_unknown_version_of_jax_is_not_asked_to_fuse(monkeypatch):
    trace = jax.make_jaxpr(jnp.sin)(1.0)
    assert jax_internals.fits_one_kernel(trace)
    monkeypatch.setattr(jax, "__version_info__", (9, 0, 0))
    assert not jax_internals.fits_one_kernel(trace)


class Deep(ag.problems.Problem):
    """Its gradient keeps `depth` activations alive at once."""

    width: int = ag.problems.static()
    depth: int = ag.problems.static()

    def init(self, key):
        return jnp.ones(())

    def sample(self, key):
        return jax.random.uniform(key, (self.width,))

    def loss(self, params, x):
        for _ in range(self.depth):
            x = jnp.sin(params * jnp.cumsum(x) / self.width)
        return x.mean()


@pytest.mark.slow
def test_a_piece_fits_the_memory_by_the_compilers_account(plans, monkeypatch):
    monkeypatch.setattr(Devices, "platform", "gpu")
    monkeypatch.setattr(limits, "free_memory", lambda: 8 * MIB)
    ag.sweep(Deep(2**13, 12), optax.sgd(0.1), seeds=64, steps=1)
    assert plans[0].block.seeds > 1
    assert plans[0].advance.memory_analysis().temp_size_in_bytes <= 4 * MIB


def test_many_cores_do_not_crowd_out_a_run(plans, monkeypatch):
    monkeypatch.setattr(limits, "cores", lambda: 128)
    monkeypatch.setattr(limits, "free_memory", lambda: 64 * MIB)
    result = ag.sweep(Deep(2**20, 1), optax.sgd(0.1), seeds=5, steps=1)
    assert plans[0].memory > 4 * MIB
    assert np.isfinite(result.metric()).all()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/task",
            {
                "job/task/memory.max": "max",
                "job/memory.max": 100 * MIB,
                "job/memory.current": 70 * MIB,
                "job/memory.stat": f"anon 5\ninactive_file {20 * MIB}",
                "job/task/cpu.max": "50000 100000",
            },
        ),
        (
            "4:memory:/job\n3:cpu,cpuacct:/job",
            {
                "memory/memory.limit_in_bytes": 60 * MIB,
                "memory/memory.usage_in_bytes": 10 * MIB,
                "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_count(membership, files, tmp_path, monkeypatch):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CONTROL_GROUPS", tmp_path)
    assert (limits.free_memory(), limits.cores()) == (50 * MIB, 1)
