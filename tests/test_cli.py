"""The `adasgd` command, and the package as users install it."""

import csv
import shutil
import zipfile

import pytest
from helpers import ROOT, finish, start_python

import adasgd_jax as ag
from adasgd_jax.cli import main

BRIEF = ["run", "--dim", "3", "--seeds", "2", "--steps", "30", "--optimizers", "constant"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_run_writes_table_data_and_pictures(tmp_path, capsys):
    assert main([*BRIEF, "robbins-monro", "ideal", "classic", "adasgd"]) == 0
    folder = tmp_path / "results" / "run-1"
    result = ag.SweepResult.load(folder / "result.nc")
    assert result.metrics["suboptimality"].dtype == "float64"
    rows = list(csv.DictReader((folder / "summary.csv").read_text().splitlines()))
    assert len(rows) == 10
    for row in rows:
        cell = result.sel(optimizer=row["optimizer"], sigma_b=float(row["sigma_b"]), step=30)
        assert float(row["suboptimality"]) == pytest.approx(cell.metrics["suboptimality"].mean())
    assert [path.read_bytes()[:4] for path in folder.glob("*.png")] == [b"\x89PNG"] * 2
    printed = capsys.readouterr().out
    main(["show", str(folder / "result.nc")])
    assert printed.startswith(capsys.readouterr().out)


@pytest.mark.slow
def test_tuned_baselines_beat_their_defaults(tmp_path):
    brief = [*BRIEF, "robbins-monro", "--steps", "1000", "--sigma-b", "0.1", "--L", "10"]
    main(brief)
    main([*brief, "--tune"])
    plain, tuned = (ag.SweepResult.load(tmp_path / f"results/run-{n}/result.nc") for n in (1, 2))
    assert tuned.diverged.sizes["seed"] == tuned.settings["seeds"] == 2
    errors = [
        r.sel(optimizer="constant", step=1000).summary()["mean"].item() for r in (tuned, plain)
    ]
    assert errors[0] < errors[1] / 2
    rows = csv.DictReader((tmp_path / "results/run-2/summary.csv").read_text().splitlines())
    assert [float(row["factor"]) for row in rows] == tuned.metrics["factor"].values.ravel().tolist()


def test_earlier_results_are_replaced_only_on_request(tmp_path):
    brief = [*BRIEF, "--sigma-b", "0", "--precision", "float32"]
    main(brief)
    first = tmp_path / "results" / "run-1" / "result.nc"
    before = first.read_bytes()
    main([*brief, "--seed", "1"])
    assert (tmp_path / "results" / "run-2" / "result.nc").exists()
    with pytest.raises(SystemExit):
        main([*brief, "--out", str(first.parent)])
    assert first.read_bytes() == before
    main([*brief, "--seed", "1", "--out", str(first.parent), "--overwrite"])
    assert ag.SweepResult.load(first).settings.items() >= {("seed", 1), ("precision", "float32")}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--mu", "200"], "mu must not exceed L"),
        (["run", "--sigma-b", "-1"], "sigma_b must lie in"),
        (["run", "--seeds", "0"], "seeds must be between"),
        (["run", "--seeds", "2000000000"], "GiB"),
        (["run", "--optimizers", "adamm"], "invalid choice: 'adamm'"),
        (["run", "--out", "file/below"], "cannot write to the folder"),
        (["show", "file"], "is damaged"),
        (["show", "absent"], "no result file"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, capsys, arguments, message):
    (tmp_path / "file").write_text("text")
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.slow
def test_import_is_light_and_changes_no_setting():
    script = """
import sys, jax, optax
settings, modules = dict(jax.config.values), set(sys.modules)
import adasgd_jax
assert jax.config.values == settings
print({name.split(".")[0] for name in set(sys.modules) - modules})
"""
    loaded = finish(start_python("-c", script))
    assert "adasgd_jax" in loaded
    assert not any(name in loaded for name in ("matplotlib", "xarray", "pandas", "h5py"))


@pytest.mark.slow
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    finish(start_python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT))
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "adasgd_jax/py.typed" in archive.namelist()
        assert not any(name.startswith(("experiments", "tests")) for name in archive.namelist())
    shutil.unpack_archive(wheel, tmp_path, "zip")
    script = f"from adasgd_jax import cli; print(cli.__file__); cli.main({BRIEF})"
    assert str(tmp_path) in finish(start_python("-c", script, cwd=tmp_path))
    assert (tmp_path / "results" / "run-1" / "summary.csv").exists()
