"""Runs one optimizer on one task, and finds a tuned peer's best rate."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import adasgd_jax as ag
from adasgd_jax.optimizers.default import Constants, from_parts
from experiments.optimizers import ablations, peers
from experiments.optimizers.task import Scored, Task

# The final error of each seed, and what else the tables show.
Outcome = dict[str, Any]

_RATE_FACTOR = 10**0.5
_MAX_RATES = 24


def mean_error(errors: Any) -> float:
    """The geometric mean over seeds."""
    return float(np.exp(np.mean(np.log(errors))))


def _errors(result: ag.SweepResult, task: Task, name: str) -> np.ndarray:
    """Errors by seed and step, floored at rounding level. A run that broke gets 10⁶ × its start."""
    errors = result.metrics[name].to_numpy().reshape(task.seeds, -1).astype(float)
    start = errors[:, :1]
    floor = start * (1e-14 if task.kind == "convex" else 1e-7)
    return np.clip(np.where(np.isfinite(errors), errors, np.inf), floor, 1e6 * start)


def _outcome(result: ag.SweepResult, task: Task) -> Outcome:
    names = [str(name) for name in result.metrics if str(name).startswith("error:")]
    best = min(names, key=lambda name: mean_error(_errors(result, task, name)[:, -1]))
    readout = best.removeprefix("error:")
    outcome = {"errors": _errors(result, task, best)[:, -1].tolist(), "readout": readout}
    if f"training:{readout}" in result.metrics:
        outcome["training"] = mean_error(_errors(result, task, f"training:{readout}")[:, -1])
    return outcome


def _unwrapped(task: Task, read: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    constrain = task.constrain
    if constrain is None:
        return read
    return lambda state, params: {k: constrain(v) for k, v in read(state[0], params).items()}


def _sweep(task: Task, problem: Scored, tx: Any, **options: Any) -> ag.SweepResult:
    with warnings.catch_warnings(action="ignore", category=ag.UntrustedRunWarning):
        return ag.sweep(problem, tx, seeds=task.seeds, steps=task.steps, progress=False, **options)


def _own_readout(state: Any, params: Any) -> dict[str, Any]:
    return {"eval_params": ag.eval_params(state, params)}


def run_as_is(task: Task, problem: Scored, tx: Any) -> Outcome:
    """Measures at `eval_params` alone, and keeps the curve."""
    record = np.linspace(0, task.steps, 21).astype(int)
    tx = peers.constrained(tx, task.constrain)
    result = _sweep(task, problem, tx, record=record, eval_fn=_own_readout)
    curve = [mean_error(errors) for errors in _errors(result, task, "error:eval_params").T]
    alarms = {"alarms": {str(code): int(flags.sum()) for code, flags in result.faults.items()}}
    return _outcome(result, task) | alarms | {"steps": result.steps.tolist(), "curve": curve}


@functools.cache
def _ablated_factory(task: Task) -> Callable[..., Any]:
    """One factory for all ablations of a task, so that they share a compilation."""
    return lambda **changes: peers.constrained(from_parts(Constants(**changes)), task.constrain)


def run_ablated(task: Task, problem: Scored, name: str) -> Outcome:
    constants = Constants()._replace(**ablations.ABLATIONS[name])
    grid = {constant: [value] for constant, value in constants._asdict().items()}
    result = _sweep(
        task, problem, _ablated_factory(task), grid=grid, record=[], eval_fn=_own_readout
    )
    return _outcome(result, task)


def run_tuning_free(task: Task, problem: Scored, name: str) -> Outcome:
    tx = peers.constrained(peers.with_averages(peers.TUNING_FREE[name](task.steps)), task.constrain)
    read = _unwrapped(task, peers.readouts)
    return _outcome(_sweep(task, problem, tx, record=[], eval_fn=read), task)


def best_rate(attempt: Callable[[float], Outcome], first_rate: float) -> Outcome:
    """Widens a grid of rates, √10 apart, until a worse one lies on each side of the best."""
    tried = {0: attempt(first_rate)}
    while len(tried) < _MAX_RATES:
        best = min(sorted(tried), key=lambda k: mean_error(tried[k]["errors"]))
        # Short of a real gain, the best so far may be a rate that merely diverged least.
        is_lost = mean_error(tried[best]["errors"]) > 1.5 * tried[best]["start"]
        wanted = [min(tried) - 1] if is_lost else [best - 1, best + 1]
        if not (missing := [k for k in wanted if k not in tried]):
            break
        tried[missing[0]] = attempt(first_rate * _RATE_FACTOR ** missing[0])
    return tried[best]


def run_tuned(task: Task, problem: Scored, name: str) -> Outcome:
    make, first_rate = peers.TUNED[name]
    read = _unwrapped(task, peers.readouts)

    def factory(rate: Any, decay: Any) -> Any:
        return peers.constrained(peers.with_averages(make(task.steps, rate, decay)), task.constrain)

    @functools.cache
    def attempt(rate: float, decay: float) -> Outcome:
        grid = {"rate": [rate], "decay": [decay]}
        result = _sweep(task, problem, factory, grid=grid, record=[], eval_fn=read)
        last = _errors(result, task, "error:last")
        found = {"rate": rate, "decay": decay, "last": last[:, -1].tolist()}
        return _outcome(result, task) | found | {"start": mean_error(last[:, 0])}

    def search(decay: float) -> Outcome:
        return best_rate(functools.partial(attempt, decay=decay), first_rate)

    decays = [0.0] if name == "schedule-free" else [1.0] if task.kind == "network" else [0.0, 1.0]
    outcome = min(map(search, decays), key=lambda found: mean_error(found["errors"]))
    outcome = {key: value for key, value in outcome.items() if key != "last"}
    return outcome | ({"default_rate": attempt(1e-3, decay=0.0)["last"]} if name == "Adam" else {})
