"""Sweeps that are interrupted, and sweeps over several devices and processes."""

import errno
import json
import os
import shutil
import signal
import socket
import time

import jax
import numpy as np
import optax
import pytest
import xarray
from helpers import STORED, finish, start_python

import adasgd_jax as ag
from adasgd_jax.sweeps import limits, planning
from adasgd_jax.sweeps.checkpoints import Checkpoints, Snapshot
from adasgd_jax.sweeps.pieces import Runner
from adasgd_jax.sweeps.regions import Region

pytestmark = pytest.mark.usefixtures("x64")

# Its state holds a random key and a bfloat16 buffer, which NumPy's format lacks.
NOISY = optax.chain(
    optax.add_noise(0.01, 0.5, key=jax.random.key(0)), optax.adam(0.01, mu_dtype="bfloat16")
)
SCRIPT = """
import sys, jax
jax.config.update("jax_enable_x64", True)
{prelude}
import adasgd_jax as ag
result = ag.sweep(ag.problems.quadratic(dim=4), ag.adasgd_classic(), seeds=5, {options})
result.save(sys.argv[1])
"""


def run(folder, tx=NOISY, L=100.0, **options):
    options = {"seeds": 3, "steps": 200, "chunk_steps": 20, "checkpoint_seconds": 0} | options
    return ag.sweep(ag.problems.quadratic(dim=4, L=L), tx, checkpoint=folder, **options)


def assert_saved_result_is_plain(path, steps):
    wanted = ag.sweep(ag.problems.quadratic(dim=4), ag.adasgd_classic(), seeds=5, steps=steps)
    found = ag.SweepResult.load(path)
    for name in ("suboptimality", "step_size", "rejected"):
        np.testing.assert_allclose(
            found.metrics[name], wanted.metrics[name], rtol=1e-10, atol=1e-12
        )


@pytest.fixture
def chunk_starts(monkeypatch):
    seen, original = [], Runner._next_stops

    def spy(self, position, *rest):
        seen.append(position)
        return original(self, position, *rest)

    monkeypatch.setattr(Runner, "_next_stops", spy)
    return seen


def test_resumes_after_a_full_disk(tmp_path, monkeypatch, chunk_starts):
    wanted, writes = run(None, seeds=1), iter(range(100))

    def fill_up(descriptor):
        if next(writes) > 4:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(OSError, match="No space left"):
            run(tmp_path, seeds=1)
    assert not list(tmp_path.glob("*.partial"))
    chunk_starts.clear()
    xarray.testing.assert_identical(run(tmp_path, seeds=1).metrics, wanted.metrics)
    assert min(chunk_starts) == 80


def test_only_damaged_pieces_are_computed_again(tmp_path, chunk_starts):
    wanted = run(tmp_path)
    chunk_starts.clear()
    xarray.testing.assert_identical(run(tmp_path).metrics, wanted.metrics)
    assert chunk_starts == []
    piece = next(tmp_path.glob("piece-*"))
    piece.write_bytes(piece.read_bytes()[:-50])
    xarray.testing.assert_identical(run(tmp_path).metrics, wanted.metrics)
    assert chunk_starts.count(0) == 1


def test_a_piece_with_any_damaged_byte_is_dropped_or_intact(tmp_path):
    checkpoints, region = Checkpoints(tmp_path, 0, True), Region(range(1), range(1))
    snapshot = Snapshot(1, 1, np.arange(3), np.zeros((1, 1), int), {"a": np.ones((1, 1, 3))}, [])
    checkpoints.save(0, region, snapshot)
    (path,) = tmp_path.iterdir()
    saved = path.read_bytes()
    for at, byte in enumerate(saved):
        path.write_bytes(saved[:at] + bytes([byte ^ 0x41]) + saved[at + 1 :])
        if found := checkpoints.load(0, region):
            np.testing.assert_equal(found, snapshot)
    path.unlink()
    path.mkdir()
    with pytest.raises(IsADirectoryError):
        checkpoints.load(0, region)


def noisy_at(rate):
    return optax.chain(NOISY, optax.scale(rate))


def interrupt(monkeypatch, folder, saves, **options):
    left, save = iter(range(saves, -(10**6), -1)), Checkpoints.save

    def save_some(*arguments):
        if next(left) <= 0:
            raise InterruptedError
        save(*arguments)

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Checkpoints, "save", save_some)
        run(folder, **options)


@pytest.mark.slow
def test_a_resume_plans_anew_and_repeats_no_step(tmp_path, monkeypatch, chunk_starts):
    monkeypatch.setattr(limits, "cores", lambda: 1)
    options = {"tx": {"a": noisy_at}, "grid": {"rate": [0.5, 1.0, 2.0]}, "seeds": 3}
    wanted = run(None, **options)
    monkeypatch.setattr(planning, "_CPU_RUNS", 6)
    # Six runs finish, and the other three get to step 60.
    interrupt(monkeypatch, tmp_path, 13, **options)
    partial = ag.SweepResult.load(tmp_path)
    xarray.testing.assert_allclose(
        partial.sel(seed=[0, 1]).metrics, wanted.sel(seed=[0, 1]).metrics
    )
    assert (partial.summary()["runs"] == 2).all()

    monkeypatch.setattr(planning, "_CPU_RUNS", 1)
    interrupt(monkeypatch, tmp_path, 2, **options)
    chunk_starts.clear()
    found = run(tmp_path, **options)
    assert min(chunk_starts) == 60
    assert [chunk_starts.count(step) for step in (60, 80, 100)] == [2, 2, 3]
    for result in (found, ag.SweepResult.load(tmp_path)):
        xarray.testing.assert_allclose(result.metrics, wanted.metrics, rtol=1e-10)


@pytest.mark.parametrize("version", [1, 2])
def test_the_finished_runs_of_a_stored_folder_open(version):
    folder = STORED / f"sweep-checkpoint-format-{version}"
    found, wanted = ag.SweepResult.load(folder), ag.SweepResult.load(folder.with_suffix(".nc"))
    xarray.testing.assert_equal(found.metric(), wanted.metrics["suboptimality"])
    xarray.testing.assert_equal(found.diverged, wanted.diverged)
    assert found.settings == wanted.settings
    for name, values in wanted.sel(optimizer="classic").metrics.items():
        assert any(values.equals(x) for x in found.sel(optimizer="classic").metrics.values()), name


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: [manifest],
        lambda manifest: manifest | {"labels": None},
        lambda manifest: manifest | {"labels": {"axes": {"optimizer": []}}},
        lambda manifest: manifest | {"experiment": manifest["experiment"] | {"seeds": "4"}},
        lambda manifest: manifest | {"format_version": 99},
    ],
)
def test_a_damaged_manifest_is_named(edit, tmp_path):
    folder = shutil.copytree(STORED / "sweep-checkpoint-format-2", tmp_path / "copy")
    manifest = folder / "sweep.json"
    manifest.write_text(json.dumps(edit(json.loads(manifest.read_text()))))
    with pytest.raises(ValueError, match=r"sweep\.json"):
        ag.SweepResult.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 4}, "seeds: 3 there, 4 here"),
        ({"L": 50.0}, "problem's data"),
        ({"tx": optax.sgd(0.00100001)}, "optimizer, loss or metrics"),
        ({"record": 5}, "recorded steps"),
    ],
)
def test_another_sweeps_checkpoint_is_refused(tmp_path, change, message):
    run(tmp_path, optax.sgd(0.001))
    run(tmp_path, optax.sgd(0.001))
    with pytest.raises(ValueError, match=message):
        run(tmp_path, **{"tx": optax.sgd(0.001)} | change)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resumes_after_a_signal_on_other_devices(tmp_path, stop):
    folder, path = tmp_path / "checkpoint", tmp_path / "result.nc"
    options = f"steps=3000, checkpoint={str(folder)!r}, checkpoint_seconds=0"
    prelude = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    slow = start_python(
        "-c", SCRIPT.format(prelude=prelude, options=options + ", chunk_steps=1"), path
    )
    while not any(folder.glob("piece-*")) and slow.poll() is None:
        time.sleep(0.01)
    slow.send_signal(stop)
    slow.communicate()
    assert not path.exists()
    finish(start_python("-c", SCRIPT.format(prelude="", options=options), path, devices=4))
    assert_saved_result_is_plain(path, 3000)


def in_two_processes(script, options, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    script = script.format(
        prelude=f"jax.distributed.initialize({address!r}, 2, int(sys.argv[2]), "
        f"coordinator_bind_address={address!r})",
        options=f"{options}, mesh=jax.make_mesh((2, 2), ('a', 'b')), "
        f"checkpoint={str(tmp_path / 'c')!r}",
    )
    processes = [start_python("-c", script, tmp_path / f"{n}.nc", n, devices=2) for n in range(2)]
    for process in processes:
        finish(process)


@pytest.mark.slow
def test_two_processes_of_two_devices_equal_one(tmp_path):
    in_two_processes(SCRIPT, "steps=500", tmp_path)
    for number in range(2):
        assert_saved_result_is_plain(tmp_path / f"{number}.nc", 500)


@pytest.mark.slow
def test_two_processes_resume_runs_that_are_nan(tmp_path, monkeypatch):
    interrupt(monkeypatch, tmp_path / "c", 8, tx=optax.sgd(1e30), seeds=5)
    script = "import optax" + SCRIPT.replace("ag.adasgd_classic()", "optax.sgd(1e30)")
    in_two_processes(script, "steps=200", tmp_path)
    assert ag.SweepResult.load(tmp_path / "1.nc").diverged.all()


@pytest.mark.slow
def test_the_callers_mesh_and_default_device_are_used():
    script = """
import jax, numpy as np, optax
import adasgd_jax as ag
from adasgd_jax.sweeps.devices import Devices
run = lambda: ag.sweep(ag.problems.quadratic(dim=4), optax.sgd(0.01), seeds=3, steps=5).metric()
wanted, two = run(), jax.devices()[1:]
for context, devices in [
    (lambda: jax.default_device(two[1]), two[1:]),
    *((lambda k=k: jax.set_mesh(jax.make_mesh((2,), ("a",), (k,), devices=two)), two)
      for k in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit)),
]:
    with context():
        assert list(Devices.of(None).mesh.devices.flat) == devices
        np.testing.assert_allclose(run(), wanted, rtol=1e-5)
"""
    finish(start_python("-c", script, devices=3))
