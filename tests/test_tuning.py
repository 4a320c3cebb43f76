"""Grids of each optimizer's own, and the choice of the best setting."""

import numpy as np
import optax
import pytest
import xarray
from scipy import stats

import adasgd_jax as ag
from adasgd_jax import plots

RATES = {"sgd": [0.001, 0.03, 0.1, 9.0], "adam": [0.0001, 0.03, 30.0]}
OPTIMIZERS = {
    "sgd": lambda rate: optax.sgd(rate),
    "adam": lambda rate: optax.adam(rate),
    "fixed": ag.baselines.constant(0.02),
}


def quadratic(L=4.0):
    return ag.problems.quadratic(dim=3, L=L, sigma_b=1.0)


@pytest.fixture(scope="module")
def result():
    return ag.sweep(
        quadratic, OPTIMIZERS, grid={"L": [4.0, 8.0], "rate": RATES}, seeds=8, steps=300
    )


def made_up(errors, diverged=None, **axes):
    """A result whose last errors have the axes (*axes, seed)."""
    errors = np.asarray(errors, float)
    coords = axes | {"seed": np.arange(errors.shape[-1])}
    flags = xarray.DataArray(np.isnan(errors) if diverged is None else diverged, coords, [*coords])
    metrics = xarray.DataArray(errors[..., None], coords | {"step": [5]}, [*coords, "step"])
    return ag.SweepResult(metrics.to_dataset(name="loss"), flags, {})


def test_each_optimizer_runs_at_its_own_values(result):
    runs = result.summary()["runs"].sel(L=4.0, step=300)
    assert runs["rate"].to_numpy().tolist() == [0.0001, 0.001, 0.03, 0.1, 9.0, 30.0]
    assert runs.to_numpy().tolist() == [[0, 8, 8, 8, 8, 0], [8, 0, 8, 0, 0, 8], [8] * 6]
    alone = ag.sweep(quadratic(), optax.adam(0.03), seeds=8, steps=300)
    found = result.sel(optimizer="adam", L=4.0, rate=0.03)
    np.testing.assert_allclose(found.metric(), alone.metric(), rtol=1e-3)


def test_best_picks_each_optimizers_least_mean(result, tmp_path):
    best = result.best()
    assert best.metric().dims == ("optimizer", "L", "seed", "step")
    for name, rates in RATES.items():
        for L in (4.0, 8.0):
            last = result.metric().sel(optimizer=name, L=L, rate=rates, step=300).to_numpy()
            rate = rates[np.nanargmin(last.mean(axis=1))]
            assert best.sel(optimizer=name, L=L).metrics["rate"] == rate
            wanted = result.metric().sel(optimizer=name, L=L, rate=rate)
            np.testing.assert_array_equal(best.metric().sel(optimizer=name, L=L), wanted)
    assert best.metrics["rate"].sel(optimizer="fixed").isnull().all()
    assert not best.metrics["at_edge"].any()
    best.save(tmp_path / "best.nc")
    xarray.testing.assert_identical(ag.SweepResult.load(tmp_path / "best.nc").metrics, best.metrics)
    labels = [text.get_text() for text in plots.curves(best.sel(L=4.0)).legends[0].texts]
    assert labels == ["sgd, rate = 0.03", "adam, rate = 0.03", "fixed"]


def test_a_rate_that_lost_a_seed_is_not_the_best():
    table = made_up([[9, 9, 9], [3, 4, 5], [1, 1, np.nan], [np.nan] * 3], rate=[1, 2, 3, 4])
    assert table.best("rate").metrics["rate"] == 2
    assert table.best("rate", center="median").metrics["rate"] == 3
    assert table.summary()["mean"].to_numpy().ravel().tolist() == [9, 4, np.inf, np.inf]
    assert table.summary(diverged="drop")["mean"].sel(rate=3) == 1
    assert table.summary(center=0.25)["quantile"].to_numpy().ravel().tolist() == [9, 3.5, 1, np.inf]
    with pytest.warns(UserWarning, match="edge of its grid; widen it: rate = 1"):
        assert table.best("rate", maximize=True).metrics["at_edge"]
    with pytest.warns(UserWarning, match="diverged at every setting"):
        table.sel(rate=[3, 4]).best("rate")
    with pytest.raises(ValueError, match="name the axes"):
        table.best()


def test_other_seeds_score_the_choice_without_its_luck():
    noise = np.random.default_rng(0).standard_normal((300, 20, 8))
    table = made_up(noise, problem=np.arange(300), kind=list("abcdefghijklmnopqrst"))
    assert table.best("kind").metric().mean() < -0.5
    held_out = table.best("kind", choose_on=4).metric()
    assert held_out["seed"].to_numpy().tolist() == [4, 5, 6, 7]
    assert abs(held_out.mean()) < 0.1


def test_selecting_by_idxmin(result):
    rates = result.summary()["mean"].sel(step=300).idxmin("rate")
    found = result.sel(rate=rates)
    np.testing.assert_array_equal(found.metric(), result.best().metric())


def test_differences_are_paired(result):
    last = result.best().sel(L=4.0, step=300)
    band = last.difference("adam", confidence=0.9).sel(optimizer="sgd")
    errors = last.metric().to_numpy().astype(float)
    wanted = stats.ttest_rel(errors[0], errors[1]).confidence_interval(0.9)
    np.testing.assert_allclose([band["lower"], band["upper"]], wanted, rtol=1e-4)


def test_steps_to_a_target():
    problem = ag.problems.finite_sum(lambda x, y: x**2, np.ones(1), 1.0)
    grid = {"rate": [0.001, 0.25, 9.0]}
    halving = ag.sweep(problem, OPTIMIZERS["sgd"], grid=grid, seeds=1, steps=20, record=range(21))
    assert halving.steps_to(1.01 * 4.0**-7).to_numpy().ravel().tolist() == [np.inf, 7, np.inf]


def test_sensitivity_shows_the_last_errors(result, tmp_path):
    figure = plots.sensitivity(result.sel(L=4.0), "rate")
    figure.savefig(tmp_path / "picture.png")
    sgd, lost = figure.axes[0].lines[:2]
    assert sgd.get_xdata().tolist() == RATES["sgd"]
    wanted = result.metric().sel(optimizer="sgd", L=4.0, rate=RATES["sgd"][:3], step=300)
    np.testing.assert_allclose(sgd.get_ydata()[:3], wanted.mean("seed"), rtol=1e-5)
    assert lost.get_xdata().tolist() == [9.0]
    assert [text.get_text() for text in figure.legends[0].texts] == list(OPTIMIZERS)


def test_all_at_the_last_iterate_or_all_averaged():
    sgd = optax.sgd(0.1)
    pair = {"plain": sgd, "averaging": optax.chain(sgd, ag.average_iterates(ag.averaging.mean()))}

    def path(iterate):
        options = {"record": range(6), "metrics": lambda problem, x: {"x": x}, "iterate": iterate}
        return ag.sweep(quadratic(), pair, seeds=1, steps=5, **options).metrics["x"].to_numpy()

    last, averaged = path("last")[:, 0], path("average")[:, 0, -1]
    np.testing.assert_allclose(last[0], last[1], rtol=1e-5)
    weights = np.arange(1, 7)
    np.testing.assert_allclose(averaged, [weights @ last[0] / weights.sum()] * 2, rtol=1e-5)
