"""The benchmarks' peers compute what they claim to, and the commands run."""

import dataclasses
import json

import jax
import numpy as np
import pytest

import adasgd_jax as ag
from experiments.examples import command as examples
from experiments.networks import command as networks
from experiments.networks.soap import scale_by_soap
from experiments.optimizers import command as benchmark
from experiments.optimizers import peers, runs, tables
from experiments.speed import command as speed
from experiments.speed import loops, numba_loop

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("peer", ["numba", "by hand"])
def test_speed_peers_compute_the_sweeps_result(peer, x64):
    problem, tx = ag.problems.quadratic(dim=10), ag.adasgd_classic()
    result = ag.sweep(problem, tx, seeds=3, steps=500)
    assert result.metrics["rejected"].max() > 0
    if peer == "numba":
        errors = numba_loop.numba_classic(problem, 3)(500)
    else:
        errors = loops.same_computation(problem, tx, 3)(500) - problem.minimizer
    np.testing.assert_allclose(
        (errors**2).sum(1), result.metrics["squared_distance"][:, -1], rtol=1e-6
    )


def test_speed_command_prints_its_table(capsys):
    assert speed.main(["--quick", "--only", "by-hand"]) == 0
    (row,) = (line for line in capsys.readouterr().out.splitlines() if "user's own" in line)
    assert all(float(cell) > 0 for cell in row.split("|")[2:-1])


def test_plain_loops_reach_the_sweeps_plateau(x64):
    problem = ag.problems.quadratic(dim=6, L=4.0, sigma_a=0.5)
    result = ag.sweep(problem, ag.baselines.constant(0.25), seeds=4000, steps=60)
    for errors in (
        loops.plain_sgd(problem, 4000)(60) - problem.minimizer,
        loops.numpy_sgd(problem, 4000)(60),
    ):
        np.testing.assert_allclose(
            (errors**2).sum(1).mean(), result.metrics["squared_distance"][:, -1].mean(), rtol=0.06
        )


@pytest.mark.parametrize("name", ["diabetes-absolute", "digits-hinge", "visits-poisson"])
def test_no_nearby_point_beats_a_tasks_optimum(name, x64):
    problem = benchmark.TASKS[name].build().inner
    moves = 1e-4 * np.random.default_rng(0).standard_normal((200, *problem.minimizer.shape))
    assert jax.lax.map(problem.suboptimality, problem.minimizer + moves).min() > -1e-12


def test_the_rate_search_brackets_its_optimum(x64):
    task = dataclasses.replace(benchmark.TASKS["diabetes-linear"], steps=200)
    best = runs.run_tuned(task, task.build(), "Adam")
    # The targets are in the hundreds, so the best rate is far above the search's start.
    assert 1 <= best["rate"] <= 100
    assert runs.mean_error(best["errors"]) < runs.mean_error(best["default_rate"]) / 100


def test_a_ratio_is_its_point_estimate_with_an_interval():
    ratio = tables.Ratio.of([2.0, 8.0], [1.0, 1.0])
    assert str(ratio) == "4 (1–16)"


def test_soap_follows_the_papers_algorithm(x64):
    grads = np.random.default_rng(0).standard_normal((25, 4, 4))
    tx = scale_by_soap()
    state, update = tx.init(grads[0]), jax.jit(tx.update)
    left, right = 0.01 * grads[0] @ grads[0].T, 0.01 * grads[0].T @ grads[0]
    q_left, q_right = (np.linalg.eigh(side)[1][:, ::-1] for side in (left, right))
    m = v = 0
    first, state = update(grads[0], state)
    assert not first.any()
    for n, g in enumerate(grads[1:], start=1):
        m, v = 0.95 * m + 0.05 * g, 0.99 * v + 0.01 * (q_left.T @ g @ q_right) ** 2
        adam = q_left.T @ m @ q_right / (1 - 0.95**n) / (np.sqrt(v / (1 - 0.99**n)) + 1e-8)
        found, state = update(g, state)
        np.testing.assert_allclose(found, q_left @ adam @ q_right.T, rtol=1e-6)
        left, right = 0.99 * left + 0.01 * g @ g.T, 0.99 * right + 0.01 * g.T @ g
        if n % 10 == 0:
            q_left, q_right = np.linalg.qr(left @ q_left)[0], np.linalg.qr(right @ q_right)[0]


def test_the_default_solves_a_raw_regression_that_tuned_adamw_does_not(tmp_path, x64):
    run = networks.finish(networks.TASKS["correlated-columns"], tmp_path, networks.SHIPPED)
    assert run.ratio("default", "AdamW").value < 0.1


def test_benchmark_writes_a_report_and_resumes(tmp_path, monkeypatch):
    arguments = ["--tasks", "least-squares-short", "--out", str(tmp_path)]
    benchmark.main(arguments)
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert all(name in report for name in [*peers.TUNING_FREE, *peers.TUNED])
    (path,) = tmp_path.glob("adasgd-*/*.json")
    assert len(json.loads(path.read_text())["outcomes"]["adasgd"]["errors"]) == 8
    monkeypatch.setattr(ag, "sweep", None)
    benchmark.main(arguments)
    assert (tmp_path / "report.md").read_text(encoding="utf-8") == report


@pytest.mark.parametrize("name", ["poisson", "ensemble", "language-model"])
def test_examples_learn(name, tmp_path):
    curves = examples.compare(name, 200, tmp_path)
    ours, adam = (curve.held_out for curve in curves.values())
    assert ours[-1] < adam[-1] < adam[0]
    assert (tmp_path / f"{name}.png").exists()
