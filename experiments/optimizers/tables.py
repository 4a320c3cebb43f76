"""From outcomes to tables. Ratios are ours over theirs, so below 1 is a win."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from experiments.optimizers.ablations import ABLATIONS
from experiments.optimizers.peers import TUNED, TUNING_FREE
from experiments.optimizers.runs import Outcome, mean_error
from experiments.optimizers.task import Task
from experiments.reporting import Row


class Finished(NamedTuple):
    task: Task
    outcomes: dict[str, Outcome]
    limit: float | None

    def errors(self, name: str) -> np.ndarray:
        return np.array(self.outcomes[name]["errors"])

    def best(self, names: Iterable[str]) -> str:
        return min(names, key=lambda name: mean_error(self.errors(name)))

    def against(self, errors: np.ndarray) -> "Ratio":
        return Ratio.of(self.errors("adasgd"), errors)

    def against_best(self, names: Iterable[str]) -> "Ratio":
        return self.against(self.errors(self.best(names)))


class Ratio(NamedTuple):
    """The mean log ratio over paired seeds, and its standard error."""

    log: float
    error: float

    @classmethod
    def of(cls, ours: Any, theirs: Any) -> "Ratio":
        logs = np.log(np.divide(ours, theirs))
        return cls(float(logs.mean()), float(logs.std(ddof=1) / len(logs) ** 0.5))

    @property
    def value(self) -> float:
        return float(np.exp(self.log))

    def __str__(self) -> str:
        low, high = np.exp([self.log - 2 * self.error, self.log + 2 * self.error])
        return f"{self.value:.3g} ({low:.3g}–{high:.3g})"


def by_task(runs: list[Finished]) -> Iterator[Row]:
    for run in runs:
        task, free, tuned = run.task, run.best(TUNING_FREE), run.best(TUNED)
        yield {
            "task (batch, steps)": f"{task.name} ({task.batch or 'full'}, {task.steps:,})",
            "error": task.measure,
            "adasgd": mean_error(run.errors("adasgd")),
            "best tuning-free": free,
            "ratio": str(run.against_best(TUNING_FREE)),
            "best tuned": f"{tuned}, {run.outcomes[tuned]['rate']:.0e}",
            "ratio to it": str(run.against_best(TUNED)),
        }


def by_peer(runs: list[Finished]) -> Iterator[Row]:
    convex = [run for run in runs if run.task.kind == "convex"]
    for name in [*TUNING_FREE, *TUNED] if convex else []:
        logs = [run.against(run.errors(name)).log for run in convex]
        ratios = [run.against(run.errors(name)) for run in runs]
        yield {
            "peer": name + (", tuned" if name in TUNED else ""),
            "convex: geometric mean": np.exp(np.mean(logs)),
            "convex: median": np.exp(np.median(logs)),
            "all: below 0.95": sum(ratio.value < 0.95 for ratio in ratios),
            "all: above 1.05": sum(ratio.value > 1.05 for ratio in ratios),
        }


def _share_of_steps(run: Finished) -> float:
    ours, goal = run.outcomes["adasgd"], mean_error(run.errors(run.best(TUNING_FREE)))
    reached = [
        step for step, error in zip(ours["steps"], ours["curve"], strict=True) if error <= goal
    ]
    return reached[0] / run.task.steps if reached else np.inf


def networks(runs: list[Finished]) -> Iterator[Row]:
    for run in (run for run in runs if run.task.kind == "network"):
        ours, theirs = run.outcomes["adasgd"], run.outcomes[run.best(TUNING_FREE)]
        yield {
            "task": run.task.name,
            "training loss": ours["training"],
            "held-out loss": mean_error(ours["errors"]),
            "peer's training loss": theirs["training"],
            "peer's held-out loss": mean_error(theirs["errors"]),
            "share of steps to reach it": _share_of_steps(run),
        }


def targets(runs: list[Finished]) -> Iterator[Row]:
    def row(measure: str, found: object) -> Row:
        return {"measure": measure, "found": found}

    for names, bound, label in [([*TUNING_FREE], 1.1, "tuning-free"), ([*TUNED], 1.05, "tuned")]:
        misses = [run.task.name for run in runs if run.against_best(names).value > bound]
        found = f"{len(runs) - len(misses)} of {len(runs)}; not {', '.join(misses) or '–'}"
        yield row(f"tasks within {bound} times the best {label} peer", found)
    if shares := [_share_of_steps(run) for run in runs if run.task.kind == "network"]:
        yield row("networks: median share of steps to the peer's loss", f"{np.median(shares):.2f}")
    for run in runs:
        name, ours = run.task.name, run.outcomes["adasgd"]
        if run.limit and "many seeds" in run.outcomes:
            ratios = np.array(run.errors("many seeds")) * run.task.steps / run.limit
            found = f"{ratios.mean():.2f} ± {ratios.std(ddof=1) / len(ratios) ** 0.5:.2f}"
            yield row(f"{name}: times the statistical limit, {len(ratios)} seeds", found)
        if name == "fine-tuning":
            yield row(
                "fine-tuning: worst loss over the first",
                f"{max(ours['curve']) / ours['curve'][0]:.4f}",
            )
        if run.task.awkward or name == "fine-tuning":
            default = run.against(np.array(run.outcomes["Adam"]["default_rate"]))
            yield row(
                f"{name}: against Adam at 0.001; tuned",
                f"{default}; {run.against(run.errors('Adam'))}",
            )


def ablations(runs: list[Finished]) -> Iterator[Row]:
    """Here the ratios are the ablated optimizer's error over the whole one's."""
    for name in ABLATIONS:
        logs = {
            run.task.name: -run.against(run.errors(name)).log
            for run in runs
            if name in run.outcomes
        }
        if logs:
            ends = (max(logs, key=logs.__getitem__), min(logs, key=logs.__getitem__))
            hurt, helped = (f"{task}, {np.exp(logs[task]):.3g}" for task in ends)
            values = list(logs.values())
            yield {
                "change": name,
                "tasks": len(values),
                "geometric mean": np.exp(np.mean(values)),
                "median": np.exp(np.median(values)),
                "worst": hurt,
                "best": helped,
            }
