"""`sweep` against a plain loop, and its promises on seeds, grids and divergence."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray
from helpers import count_compilations

import adasgd_jax as ag
from adasgd_jax.sweeps import planning, run_keys

pytestmark = pytest.mark.usefixtures("x64")

CLASSIC, SGD = ag.adasgd_classic(), optax.sgd(0.02)


def small(L=10.0, dim=4):
    return ag.problems.quadratic(dim=dim, L=L)


def scaled_sgd(problem, c):
    return optax.sgd(c / problem.L)


def gaps(problem, tx, **options):
    return ag.sweep(problem, tx, **{"seeds": 3, "steps": 60} | options).metrics["suboptimality"]


@pytest.mark.parametrize("tx", [CLASSIC, optax.adam(0.1), optax.lbfgs()])
def test_equals_a_plain_loop(tx):
    problem, found = small(), gaps(small(), tx, steps=12, seed=5, record=range(13))
    init_key, stream = run_keys(5, 2)
    x, step = problem.init(init_key), jax.jit(ag.make_step(problem.loss, tx))
    state, wanted = tx.init(x), [problem.suboptimality(x)]
    for n in range(12):
        x, state, _ = step(x, state, problem.sample(ag.random.fold_in(stream, n)))
        wanted.append(problem.suboptimality(x))
    np.testing.assert_allclose(found.sel(seed=2), wanted, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("tx", [CLASSIC, ag.adasgd()], ids=["classic", "adasgd"])
@pytest.mark.parametrize("options", [{"seeds": 1}, {"seeds": 37}, {"chunk_steps": 7}], ids=str)
def test_a_run_depends_on_its_seed_alone(tx, options):
    wanted, found = (gaps(small(dim=20), tx, steps=2000, **extra) for extra in ({}, options))
    xarray.testing.assert_allclose(*xarray.align(found, wanted), rtol=1e-10, atol=1e-14)


def test_a_piece_for_each_run_changes_nothing(monkeypatch):
    options = {"grid": {"c": [0.1, 0.5, 1.0]}, "seeds": 5}
    wanted = gaps(small(), scaled_sgd, **options)
    monkeypatch.setattr(planning, "_CPU_RUNS", 1)
    xarray.testing.assert_allclose(gaps(small(), scaled_sgd, **options), wanted, rtol=1e-10)


def test_each_cell_equals_its_own_sweep():
    grid = {"c": [0.1, 0.5, 1], "L": [10, 100]}
    found = gaps(small, {"scaled": scaled_sgd, "fixed": SGD}, grid=grid)
    assert found.dims == ("optimizer", "c", "L", "seed", "step")
    cell = found.sel(c=0.5, L=100, optimizer="scaled")
    np.testing.assert_allclose(cell, gaps(small(100), optax.sgd(0.005)), rtol=1e-10)
    for c in grid["c"]:
        np.testing.assert_allclose(found.sel(c=c, L=10, optimizer="fixed"), gaps(small(), SGD))


def test_grids_of_shapes_names_and_values_that_python_must_see():
    def factory(kind, rate):
        return getattr(optax, kind)(rate if rate < 0.05 else 0.02)

    found = gaps(small, factory, grid={"dim": [2, 4], "kind": ["sgd"], "rate": [0.01, 0.1]})
    np.testing.assert_allclose(found.sel(dim=4, kind="sgd", rate=0.1), gaps(small(), SGD))


@pytest.mark.parametrize(("tx", "name"), [(CLASSIC, "L"), (scaled_sgd, "c")])
def test_a_second_call_does_not_compile(tx, name):
    gaps(small, tx, grid={name: [1.5, 1.6]})
    with count_compilations() as count:
        gaps(small, tx, grid={name: [1.7, 1.8]}, steps=500, seed=9, record=7)
    assert count == []


def test_records_stay_few():
    steps = ag.sweep(small(), SGD, seeds=3, steps=10**5).steps
    assert len(steps) <= 100
    assert steps[:3].tolist() == [0, 1, 2]
    assert steps[-1] == 10**5
    assert ag.sweep(small(), SGD, seeds=3, steps=300, record=range(300)).steps.tolist() == [
        *range(301)
    ]


def test_record_takes_any_iterable():
    for record in ({7, 2}, (n for n in (2, 7))):
        assert gaps(small(), SGD, record=record).step.values.tolist() == [0, 2, 7, 60]


def test_a_plain_dataclass_is_pointed_to_problem():
    @dataclasses.dataclass
    class Plain:
        init = sample = loss = abs

    with pytest.raises(TypeError, match=r"subclass adasgd_jax\.problems\.Problem"):
        gaps(Plain(), SGD)


def test_metrics_are_computed_at_the_records_alone():
    calls = []

    def counted(problem, params):
        jax.debug.callback(lambda: calls.append(1))
        return {}

    gaps(small(), SGD, seeds=1, record=[30], chunk_steps=7, metrics=counted)
    assert len(calls) == 3


def test_a_divergent_run_is_marked_and_spoils_no_other():
    result = ag.sweep(small(), scaled_sgd, grid={"c": [0.2, 2.5, 1e9]}, seeds=3, steps=60)
    assert result.diverged.to_numpy().tolist() == [[False] * 3, [True] * 3, [True] * 3]
    np.testing.assert_allclose(result.metrics["suboptimality"].sel(c=0.2), gaps(small(), SGD))
    kept = result.summary("suboptimality", diverged="drop")["runs"]
    assert kept.isel(step=-1).to_numpy().tolist() == [3, 0, 0]


class Location(NamedTuple):
    minimizer: Any
    batch: int

    def init(self, key):
        return {"x": jnp.zeros(())}

    def sample(self, key):
        return self.minimizer["x"] + jax.random.normal(key, (self.batch,))

    def loss(self, params, sample):
        return jnp.mean((params["x"] - sample) ** 2) / 2


def test_a_users_problem_reaches_its_closed_form():
    tx = ag.baselines.robbins_monro(1.0, power=1.0)
    result = ag.sweep(Location({"x": 3.0}, 4), tx, seeds=4000, steps=25)
    assert "loss" in result.metrics
    band = result.summary("squared_distance", confidence=0.999).sel(step=25)
    assert band["lower"] < 1 / (4 * 25) < band["upper"] < 1.2 / (4 * 25)


def test_hooks():
    def iterate(problem, params):
        return {"x": params}

    options = {"seeds": 3, "steps": 5, "record": range(6), "metrics": iterate}
    path = ag.sweep(small(), SGD, **options).metrics["x"]
    assert path.dims == ("seed", "step", "x_0")
    averaged = ag.sweep(
        small(), optax.chain(SGD, ag.average_iterates(ag.averaging.mean())), **options
    )
    np.testing.assert_allclose(averaged.metrics["x"].sel(step=5), path.mean("step"))
    swapped = ag.sweep(
        small(),
        optax.sgd(0.01),
        grad_fn=lambda f, x, key: 2 * jax.grad(f)(x),
        eval_fn=lambda state, x: -x,
        **options,
    )
    np.testing.assert_allclose(swapped.metrics["x"], -path)


def test_summaries_alone_equal_those_of_all_runs(monkeypatch):
    monkeypatch.setattr(planning, "_CPU_RUNS", 5)
    whole, brief = (
        ag.sweep(small(), scaled_sgd, grid={"c": [0.5, 2.4]}, seeds=23, steps=30, keep=keep)
        for keep in ("runs", "summary")
    )
    assert 0 < brief.diverged.sel(c=2.4) < 23
    xarray.testing.assert_equal(brief.diverged, whole.diverged.sum("seed"))
    for counts_as in (np.inf, 7.0, "drop"):
        xarray.testing.assert_allclose(*(r.summary(diverged=counts_as) for r in (brief, whole)))
    assert np.isinf(whole.summary()["mean"].sel(c=2.4)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 0}, "seeds must be between"),
        ({"steps": 1e3}, "steps must be a whole number"),
        ({"record": [99]}, "between 0 and 10"),
        ({"keep": "all"}, "unknown keep 'all'"),
        ({"grid": {"rate": [1.0]}}, "no factory takes the grid's 'rate'"),
        ({"grid": {"seed": [1]}}, "cannot name a grid axis"),
        ({"problem": small, "grid": {"L": [2.0, 2.0]}}, "distinct values"),
        ({"problem": small, "grid": {"L": [2.0, 0.5]}}, "mu must not exceed L"),
        ({"optimizer": ag.adasgd_classic, "grid": {"p": [0.7, 1.5]}}, "p must lie in"),
        ({"optimizer": optax.sgd}, "needs 'learning_rate'"),
        ({"optimizer": "adam"}, "expected an optax optimizer"),
        ({"problem": object()}, "lacks init, sample, loss"),
        ({"metrics": lambda problem, x: {"step": x}}, "'step' cannot name a metric"),
        ({"metrics": lambda problem, x: {"suboptimality": x}}, "records one by that name"),
        ({"metrics": ["loss"]}, r"must be a function metrics\(problem, params\)"),
        ({"metrics": lambda x: {}}, r"must be a function metrics\(problem, params\)"),
        ({"metrics": lambda problem, x: x}, "must return a dict"),
        ({"metrics": lambda problem, x: {"a": {"b": x}}}, "'a' must be a number or an array"),
        ({"grid": [0.1, 0.2]}, "grid must be a dict of lists"),
        ({"optimizer": scaled_sgd, "grid": {"c": [2**70]}}, "cannot hold as a label"),
        ({"optimizer": scaled_sgd, "grid": {"c": ["a\0"]}}, "cannot hold as a label"),
        ({"optimizer": {"a": scaled_sgd}, "grid": {"c": {"b": [1.0]}}}, "'b', which is no optim"),
        ({"optimizer": {"a": SGD}, "grid": {"c": {"a": [1.0]}}}, "which takes no 'c'"),
        ({"iterate": "last", "eval_fn": lambda state, x: x}, "give one"),
        ({"seeds": 2 * 10**9, "steps": 10**6}, "keep='summary'"),
        ({"problem": Location({"x": 0.0}, 10**13)}, "one run needs about"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_in_one_line(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message) as caught:
        ag.sweep(**{"problem": small(), "optimizer": SGD, "seeds": 2, "steps": 10} | options)
    assert "\n" not in str(caught.value)


def test_a_changed_global_is_not_served_from_the_old_kernel():
    world = {"penalty": 0.0, "rate": 0.0}

    def factory():
        return optax.sgd(world["rate"])

    problem = ag.problems.finite_sum(lambda x, y: (x - y) ** 2 + world["penalty"], jnp.ones(1), 0.0)

    def last(tx):
        return float(ag.sweep(problem, tx, seeds=1, steps=1).metrics["objective"][0, -1])

    before = last(SGD), last(factory)
    world.update(penalty=2.0, rate=0.5)
    np.testing.assert_allclose([last(SGD) - before[0], before[1], last(factory)], [2, 1, 2])


def test_grids_of_lists_functions_and_reported_names():
    def factory(betas, schedule, step_size):
        return optax.chain(
            optax.scale_by_adam(*betas),
            ag.baselines.scheduled(lambda n: schedule(n) * step_size if step_size > 0 else 0.0),
        )

    schedules = [optax.linear_schedule(1.0, end, 9) for end in (0.0, 1.0)]
    grid = {"betas": [[0.9, 0.99]], "schedule": schedules, "step_size": [0.1]}
    found = ag.sweep(small(), factory, grid=grid, seeds=1, steps=10).metrics.sel(step=10)
    np.testing.assert_allclose(found["recorded_step_size"].squeeze(), [0, 0.1], atol=1e-12)


def test_adasgd_follows_a_swapped_gradient():
    found = gaps(small(), ag.adasgd(), steps=600, grad_fn=lambda f, x, k: jnp.sign(jax.grad(f)(x)))
    assert (found.isel(step=-1) < 1e-3 * found.isel(step=0)).all()


def test_a_changed_gradient_rule_or_optimizer_object_is_not_served_from_the_old_kernel():
    world = {"gain": 1.0, "rate": 0.1}
    scaled = jax.custom_vjp(lambda x: x)
    scaled.defvjp(lambda x: (x, None), lambda _, grad: (world["gain"] * grad,))
    problem = ag.problems.finite_sum(lambda x, y: scaled(x) ** 2 / 2, jnp.ones(1), 1.0)
    tx = optax.sgd(lambda count: world["rate"])

    def factor():
        return np.sqrt(2 * ag.sweep(problem, tx, seeds=1, steps=1).metric().item(-1))

    assert factor() == pytest.approx(0.9)
    world["gain"] = 2.0
    assert factor() == pytest.approx(0.8)
    world["rate"] = 0.25
    assert factor() == pytest.approx(0.5)


class BadBatches(Location):
    def sample(self, key):
        own, other = jax.random.split(key)
        return jnp.where(jax.random.uniform(own) < 0.3, jnp.nan, super().sample(other))


def test_a_bad_batch_at_a_record_is_no_divergence():
    result = ag.sweep(BadBatches({"x": 3.0}, 4), optax.apply_if_finite(SGD, 99), seeds=8, steps=50)
    assert np.isfinite(result.metrics["loss"]).all()
    assert not result.diverged.any()
    assert ag.sweep(BadBatches({"x": 3.0}, 4), SGD, seeds=8, steps=50).diverged.all()


@pytest.mark.parametrize("keep", ["runs", "summary"])
def test_an_optimizer_that_stood_still_is_reported(keep, tmp_path):
    optimizers = {"sgd": SGD, "flipped": optax.chain(optax.scale(-1.0), CLASSIC)}
    with pytest.warns(ag.UntrustedRunWarning, match=r"\[uphill\] in 3 of flipped\."):
        result = ag.sweep(small(), optimizers, seeds=3, steps=60, keep=keep)
    assert list(result.faults) == ["uphill"]
    assert [result.sel(optimizer=name).faults["uphill"].sum() for name in optimizers] == [0, 3]
    result.save(tmp_path / "result.nc")
    xarray.testing.assert_identical(
        ag.SweepResult.load(tmp_path / "result.nc").faults, result.faults
    )
