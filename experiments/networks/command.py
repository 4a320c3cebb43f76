"""`python -m experiments networks`."""

import argparse
from functools import partial
from pathlib import Path

import jax
from tqdm.auto import tqdm

from experiments import reporting
from experiments.networks import peers, report, runs
from experiments.networks.tasks import TASKS
from experiments.optimizers.store import Store, code_version
from experiments.optimizers.task import Task

SHIPPED = Path(__file__).parent / "peer_results"


def finish(task: Task, out: Path, shipped: Path | None) -> report.Finished:
    problem = task.build()
    theirs = Store(out / "peers", task, problem, shipped)
    rate = 3e-3
    for name in peers.TUNED:
        rate = theirs.get(name, partial(runs.run_tuned, task, problem, name, rate))["rate"]
    for name in peers.TUNING_FREE:
        theirs.get(name, partial(runs.run_as_is, task, problem, name))

    ours = Store(out / f"adasgd-{code_version()}", task, problem)
    for name in peers.OURS:
        ours.get(name, partial(runs.run_as_is, task, problem, name))
    if task.kind == "network":
        timed = [*peers.TUNED, *peers.OURS]
        seconds = ours.get(
            "seconds", lambda: {n: runs.step_seconds(task, problem, n) for n in timed}
        )
        for name in peers.OURS:
            label, length = report.longer_adamw(seconds[name] / seconds["AdamW"])
            rate = theirs.outcomes["AdamW"]["rate"]
            theirs.get(label, partial(runs.run_tuned, task, problem, "AdamW", rate, length))
    limit = task.limit(problem.inner) if task.limit else None
    return report.Finished(task, theirs.outcomes | ours.outcomes, limit)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m experiments networks", description="Run it again to resume."
    )
    add = parser.add_argument
    add(
        "--tasks", nargs="+", choices=TASKS, default=[*TASKS], metavar="NAME", help=", ".join(TASKS)
    )
    add("--out", type=Path, default=Path("results/networks"), metavar="DIR")
    add("--recompute-peers", action="store_true", help="ignore the shipped results")
    options = parser.parse_args(arguments)

    finished, shipped = [], None if options.recompute_peers else SHIPPED
    for name in (bar := tqdm(options.tasks, disable=None)):
        bar.set_description(name)
        with jax.enable_x64(TASKS[name].kind == "convex"):
            finished.append(finish(TASKS[name], options.out, shipped))
    sections = {
        "Final errors": report.errors(finished),
        "Regressions": report.regressions(finished),
    }
    sections |= {f"The race of {name!r}": report.race(finished, name) for name in peers.OURS}
    text = reporting.write_report(options.out, sections)
    report.curves(finished).savefig(options.out / "curves.png")
    print(f"{text}\nThe report and its picture are in {options.out}")
    return 0
