"""Runs one optimizer on one task, a seed at a time, and times its step."""

import time
import warnings
from typing import Any

import numpy as np

import adasgd_jax as ag
from experiments.networks import peers
from experiments.optimizers.runs import Outcome, best_rate
from experiments.optimizers.task import Scored, Task

_RECORDS = 20


def _readout(state: Any, params: Any) -> dict[str, Any]:
    return {"own": ag.eval_params(state, params)}


def _run(problem: Scored, name: str, rate: float, steps: int, seed: int, records: int) -> Any:
    """The error at evenly spaced steps. A run that broke gets 10⁶ times its first."""
    with warnings.catch_warnings(action="ignore", category=ag.UntrustedRunWarning):
        result = ag.sweep(
            problem,
            peers.ALL[name],
            grid={"rate": [rate], "steps": [float(steps)]},
            seeds=1,
            seed=seed,
            steps=steps,
            record=np.linspace(0, steps, records + 1).astype(int),
            eval_fn=_readout,
            progress=False,
        )
    errors = result.metric().to_numpy().ravel().astype(float)
    return np.fmin(errors, 1e6 * errors[0])


def step_seconds(task: Task, problem: Scored, name: str) -> float:
    """CPU time. Ours gets cheaper as a run goes on, so it is timed over the whole of one."""

    def seconds(steps: int) -> float:
        began = time.process_time()
        _run(problem, name, 1e-3, steps, 0, 1)
        return time.process_time() - began

    steps = task.steps if name in peers.OURS else task.steps // 2
    overhead = min(seconds(1) for _ in range(3))
    return (seconds(steps + 1) - overhead) / steps


def run_as_is(task: Task, problem: Scored, name: str) -> Outcome:
    records = _RECORDS if name in peers.OURS else 1
    curves = [_run(problem, name, 1.0, task.steps, seed, records) for seed in range(task.seeds)]
    return {"errors": [curve[-1] for curve in curves], "curves": np.array(curves).tolist()}


def run_tuned(
    task: Task, problem: Scored, name: str, first_rate: float, length: float = 1
) -> Outcome:
    """Tunes on the first seed, for a run of `length` times the task's steps."""
    steps = int(length * task.steps)

    def attempt(rate: float, seed: int = 0, records: int = 1) -> Outcome:
        curve = _run(problem, name, rate, steps, seed, records)
        return {"errors": [curve[-1]], "start": curve[0], "rate": rate, "curve": curve.tolist()}

    best = best_rate(lambda rate: attempt(rate, records=_RECORDS if length == 1 else 1), first_rate)
    others = [attempt(best["rate"], seed)["errors"][0] for seed in range(1, task.seeds)]
    return {"errors": best["errors"] + others, "rate": best["rate"], "curves": [best["curve"]]}
