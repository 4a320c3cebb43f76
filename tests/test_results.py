"""Summaries, files and pictures of results."""

import h5py
import numpy as np
import optax
import pytest
import xarray
from helpers import STORED
from scipy import stats

import adasgd_jax as ag
from adasgd_jax import cli, plots
from adasgd_jax.sweeps import statistics

ODD_NAME = "_a/b $\\x{$ é"
QUADRATIC = ag.problems.quadratic(dim=3, L=4.0)


def constant_of_any(**setting):
    return ag.baselines.constant(*setting.values())


@pytest.fixture(scope="module")
def result():
    return ag.sweep(
        ag.problems.quadratic(dim=3, L=4.0),
        {
            ODD_NAME: lambda nesterov: optax.sgd(0.1, 0.5, nesterov),
            "bad": ag.baselines.constant(9.0),
        },
        grid={"nesterov": [False, True]},
        metrics=lambda problem, x: {"test/x%20": x},
        seeds=12,
        steps=40,
    )


def test_mean_band_is_students(result):
    cell = result.sel(optimizer=ODD_NAME, nesterov=True, step=40)
    band = cell.summary("suboptimality", confidence=0.9)
    wanted = stats.ttest_1samp(cell.metrics["suboptimality"].values, 0).confidence_interval(0.9)
    np.testing.assert_allclose([band["lower"], band["upper"]], wanted, rtol=1e-5)


def test_median_band_covers_the_median():
    draws = np.random.default_rng(0).lognormal(size=(40, 4000))
    median, lower, upper, _ = statistics.quantile_band(draws, 0.5, 0.95)
    np.testing.assert_allclose(median, np.median(draws, axis=0))
    assert 0.95 <= np.mean((lower < 1) & (upper > 1)) < 0.98


def test_quantile_band_covers_the_quantile():
    draws = np.random.default_rng(0).random((200, 2000))
    quantile, lower, upper, _ = statistics.quantile_band(draws, 0.9, 0.95)
    np.testing.assert_allclose(quantile, np.quantile(draws, 0.9, axis=0))
    assert 0.945 <= np.mean((lower < 0.9) & (upper > 0.9)) < 0.98


@pytest.mark.parametrize("axis", ["mean", "runs", "upper", "step_size", "suboptimality"])
def test_an_axis_may_share_the_name_of_a_statistic_or_metric(axis, tmp_path, capsys):
    result = ag.sweep(QUADRATIC, constant_of_any, grid={axis: [0.1, 0.2]}, seeds=3, steps=4)
    wanted = result.metric("suboptimality").sel(step=4).to_numpy()
    assert wanted.shape == (2, 3)
    band = result.summary("suboptimality").sel(step=4)
    np.testing.assert_allclose(band["mean"], wanted.mean(axis=1), rtol=1e-6)
    assert band["runs"].to_numpy().tolist() == [3, 3]
    assert (band["upper"].to_numpy() > band["mean"].to_numpy()).all()
    figure = plots.curves(result)
    assert figure.axes[0].lines[1].get_ydata()[-1] == pytest.approx(wanted[1].mean())
    assert figure.axes[2].lines[1].get_ydata()[-1] == pytest.approx(0.2)
    result.save(tmp_path / "result.nc")
    cli.main(["show", str(tmp_path / "result.nc")])
    assert f" {wanted[1].mean():.3g} " in capsys.readouterr().out


def test_round_trip(result, tmp_path):
    path = tmp_path / "result.nc"
    result.save(path)
    loaded = ag.SweepResult.load(path)
    xarray.testing.assert_identical(loaded.metrics, result.metrics)
    xarray.testing.assert_identical(loaded.diverged, result.diverged)
    assert loaded.settings == result.settings
    assert xarray.load_dataset(path).attrs["sampler"] == ag.random.SAMPLER
    with pytest.raises(FileExistsError):
        result.save(path)
    loaded.sel(optimizer="bad", nesterov=True).save(path, overwrite=True)
    assert ag.SweepResult.load(path).diverged.dims == ("seed",)


def test_format_1_still_opens():
    loaded = ag.SweepResult.load(STORED / "sweep-format-1.nc")
    assert loaded.metrics["suboptimality"].dims == ("optimizer", "L", "seed", "step")
    assert loaded.settings["steps"] == loaded.steps[-1] == 20
    assert not loaded.diverged.any()


def flip_a_value(path):
    with h5py.File(path, "r+") as file:
        file["suboptimality"][0, 0, 0, 0] += 1


def raise_the_version(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:3000]), "is damaged"),
        (lambda path: path.write_text("a,b"), "is damaged"),
        (flip_a_value, "checksum"),
        (raise_the_version, "has format 3"),
        (lambda path: xarray.Dataset({"a": 1}).to_netcdf(path), "not the result of a sweep"),
    ],
)
def test_damaged_files_are_refused(result, tmp_path, damage, message):
    result.save(tmp_path / "result.nc")
    damage(tmp_path / "result.nc")
    with pytest.raises(ValueError, match=message):
        ag.SweepResult.load(tmp_path / "result.nc")


def test_picture_shows_the_means_and_keeps_names_as_text(result, tmp_path):
    figure = plots.curves(result, title=ODD_NAME)
    figure.savefig(tmp_path / "picture.png")
    assert len(figure.axes) == 3
    wanted = result.metrics["suboptimality"][0, 0].mean("seed")[1:]
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), wanted, rtol=1e-5)
    assert np.isinf(figure.axes[0].lines[-1].get_ydata()).all()
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert labels[0] == ODD_NAME.replace("$", r"\$") + ", nesterov = False"
    assert labels[2:] == ["bad (12 diverged)"]
