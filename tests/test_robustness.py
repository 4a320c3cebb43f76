"""Kinds of problem that ruin a step size which grows without a bound."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.lax import stop_gradient
from regression import adasgd, batches, error, train

import adasgd_jax as ag
from experiments.robustness import command, family, fits, kinds, trials
from experiments.robustness.conditions import SORTED, Conditions


def test_one_feature_far_larger_than_the_rest():
    scales = np.array([1, 1, 1, 1e6], "float32")
    rows, targets = batches()
    assert error(train(adasgd(), (rows * scales, targets))[2][-1] * scales) < 0.01


def test_named_constants_of_any_size_beside_an_unused_one():
    times = np.linspace(0, 1e9, 400, dtype="float32")
    truth = {"amplitude": 5e9, "rate": 5e-9, "offset": 2e8, "unused": 1e9}

    def curve(p, t):
        return p["amplitude"] * jnp.exp(-p["rate"] * t) + p["offset"]

    def loss(p, t):
        return jnp.mean(((curve(p, t) - curve(truth, t)) / 1e9) ** 2)

    start = {name: jnp.float32(value / 3) for name, value in truth.items()}
    params, state, _ = train(
        adasgd(), np.random.default_rng(0).choice(times, (2000, 32)), start, loss
    )
    found = ag.eval_params(state, params)
    assert found.pop("unused") == start["unused"]
    assert found == pytest.approx({name: truth[name] for name in found}, rel=1e-3)


def test_a_slow_filter_after_the_optimizer():
    assert error(train(optax.chain(adasgd(), optax.ema(0.99)), batches(4000))[2][-1]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 5, 200])
def test_a_bilinear_game_does_not_run_away(size):
    """Any lag makes the players spiral outwards, and a budget that grows with them allows it."""

    def game(players, batch):
        (x, y), noise = jnp.stack(players) - batch[0], batch[1]
        return x @ stop_gradient(y) - stop_gradient(x) @ y + jnp.sum(noise * jnp.stack(players))

    def share_left(seed):
        generator = np.random.default_rng(seed)
        equilibrium = generator.normal(1, 0.3, (2, size))
        noise = generator.normal(0, 0.3 if seed % 2 else 0.01, (2000, 2, size))
        data = np.broadcast_to(equilibrium, noise.shape), noise
        path = np.array(train(adasgd(), data, [jnp.zeros(size)] * 2, game)[2])
        return np.linalg.norm(path[:, -1] - equilibrium) / np.linalg.norm(equilibrium)

    shares = list(map(share_left, range(16)))
    assert np.median(shares) < 0.1
    # Two scalars can overshoot before the swing shows, and return slowly.
    assert max(shares) < (3 if size == 1 else 0.2)


@pytest.mark.slow
def test_states_in_order_do_not_bias_temporal_differences():
    """They would if the weights of a step's parts followed the phase of the data."""
    cases = [Conditions(s, s, order=SORTED, epochs=60.0, batch=32, noise=0.1) for s in range(8)]
    outcomes = [trials.run_adasgd("temporal_difference", case) for case in cases]
    assert max(outcome.error / outcome.start for outcome in outcomes) < 2e-3


@pytest.mark.slow
def test_whitening_does_not_slow_a_table_of_embeddings():
    for seed in range(8):
        case = Conditions(seed, seed, steps=400, batch=32, noise=0.03)
        auto, diagonal = (trials.run_adasgd("embeddings", case, p) for p in ("auto", "diagonal"))
        assert auto.error < 1.5 * diagonal.error


def test_a_burst_of_outliers_does_not_cost_the_average():
    def run(seed):
        rows, targets = batches(4000, seed=seed)
        targets[3900:3904] += 100 * rows[3900:3904, :, 0]
        return ag.diagnostics(train(adasgd(), (rows, targets))[1])["restarts"]

    assert not any(map(run, range(8)))


@pytest.mark.slow
def test_data_that_come_round_again_do_not_cost_the_average():
    def restarts(seed):
        case = Conditions(seed, seed, steps=1000, order=SORTED, epochs=11.0, noise=0.1)
        return ag.diagnostics(family.train(fits.curve(case), case, adasgd())[1])["restarts"]

    assert not jax.lax.map(restarts, jnp.arange(24)).any()


@pytest.mark.slow
@pytest.mark.parametrize("case", kinds.CASES, ids=str)
def test_no_seed_is_ruined(case):
    for seed in range(8):
        outcome = trials.run_adasgd(case.family, case.conditions(seed))
        assert outcome.error < outcome.start
        assert not outcome.alarms


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in kinds.CASES if case.kind in ("dependent data", "rare events", "units")],
    ids=str,
)
def test_the_worst_seed_is_near_that_of_a_well_set_adam(case):
    assert case.worst_of_adasgd(range(8)) < 1.5 * case.worst_of_adam(range(8))


@pytest.mark.slow
def test_the_command_names_the_seed_of_each_problem(capsys):
    assert command.main(["--first", "3", "--count", "1"]) == 0
    name, conditions = trials.problem_of(3)
    cells = [cell.strip() for cell in capsys.readouterr().out.splitlines()[-3].split("|")]
    assert (cells[1], cells[2], cells[7]) == ("3", name, conditions.describe())
    assert float(cells[5]) == pytest.approx(trials.run_control(name, conditions), rel=0.01)
