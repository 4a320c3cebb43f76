"""`python -m experiments optimizers`."""

import argparse
import dataclasses
from functools import partial
from pathlib import Path

import jax
from tqdm.auto import tqdm

import adasgd_jax as ag
from experiments import reporting
from experiments.optimizers import convex, nonconvex, peers, pictures, runs, set_aside, tables
from experiments.optimizers.ablations import ABLATIONS
from experiments.optimizers.store import SHIPPED, Store, code_version
from experiments.optimizers.task import Task

TASKS = {task.name: task for task in convex.TASKS + nonconvex.TASKS + set_aside.TASKS}
QUICK = [
    "least-squares-short",
    "cancer-logistic",
    "diabetes-absolute",
    "factorization",
    "curve-fit",
]
_LONG_RUN = 100_000


def _finish(task: Task, options: argparse.Namespace) -> tables.Finished:
    problem = task.build()
    theirs = Store(
        options.out / "peers", task, problem, None if options.recompute_peers else SHIPPED
    )
    for name in peers.TUNING_FREE:
        theirs.get(name, partial(runs.run_tuning_free, task, problem, name))
    for name in peers.TUNED:
        theirs.get(name, partial(runs.run_tuned, task, problem, name))

    ours = Store(options.out / f"adasgd-{code_version()}", task, problem)
    ours.get("adasgd", partial(runs.run_as_is, task, problem, ag.adasgd()))
    if task.limit and task.steps >= _LONG_RUN:
        # The limit is a mean, and eight runs would not pin one down.
        many = dataclasses.replace(task, extra_seeds=56)
        ours.get("many seeds", partial(runs.run_as_is, many, problem, ag.adasgd()))
    if options.ablate and task.steps < _LONG_RUN and task not in set_aside.TASKS:
        for name in ABLATIONS:
            ours.get(name, partial(runs.run_ablated, task, problem, name))
    limit = task.limit(problem.inner) if task.limit else None
    return tables.Finished(task, theirs.outcomes | ours.outcomes, limit)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m experiments optimizers", description="Run it again to resume."
    )
    parser.add_argument("--quick", action="store_true", help="five small tasks")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, metavar="NAME", help=", ".join(TASKS))
    parser.add_argument("--out", type=Path, default=Path("results/optimizers"), metavar="DIR")
    parser.add_argument("--ablate", action="store_true", help="also switch off each part in turn")
    parser.add_argument("--recompute-peers", action="store_true", help="ignore the shipped results")
    options = parser.parse_args(arguments)

    finished = []
    for name in (bar := tqdm(options.tasks or (QUICK if options.quick else TASKS), disable=None)):
        bar.set_description(name)
        with jax.enable_x64(TASKS[name].kind == "convex"):
            finished.append(_finish(TASKS[name], options))
    aside = [run for run in finished if run.task in set_aside.TASKS]
    tuned_on = [run for run in finished if run.task not in set_aside.TASKS]
    sections = {
        "Targets": tables.targets(tuned_on),
        "By peer": tables.by_peer(tuned_on),
        "By task": tables.by_task(tuned_on),
        "Tasks set aside": tables.by_task(aside),
        "Networks": tables.networks(finished),
        "Ablations": tables.ablations(tuned_on),
    }
    report = reporting.write_report(options.out, sections)
    pictures.ratios(finished).savefig(options.out / "ratios.png")
    pictures.curves(finished).savefig(options.out / "curves.png")
    print(f"{report}\nThe report and its pictures are in {options.out}")
    return 0
