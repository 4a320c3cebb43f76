"""`python -m experiments robustness`."""

import argparse
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from experiments import reporting
from experiments.reporting import Row
from experiments.robustness import kinds, trials


class Compared(NamedTuple):
    seed: int
    family: str
    ours: trials.Outcome
    control: float

    @classmethod
    def run(cls, seed: int, preconditioner: str) -> "Compared":
        problem = trials.problem_of(seed)
        ours = trials.run_adasgd(*problem, preconditioner)
        return cls(seed, problem[0], ours, trials.run_control(*problem))

    @property
    def ratio(self) -> float:
        return 1.0 if self.ours.error == self.control else self.ours.error / self.control

    @property
    def is_ruined(self) -> bool:
        return self.ours.error > self.ours.start >= self.control

    @property
    def is_false_alarm(self) -> bool:
        return bool(self.ours.alarms) and self.ours.error <= self.ours.start and self.ratio <= 2


def summary(runs: list[Compared]) -> Iterator[Row]:
    groups = {name: [run for run in runs if run.family == name] for name in trials.FAMILIES}
    for name, group in (groups | {"all": runs}).items():
        if group:
            yield {
                "family": name,
                "problems": len(group),
                "median ratio": np.median([run.ratio for run in group]),
                "above 2": sum(run.ratio > 2 for run in group),
                "below ½": sum(run.ratio < 0.5 for run in group),
                "ruined": sum(run.is_ruined for run in group),
                "false alarms": sum(run.is_false_alarm for run in group),
            }


def worst(runs: list[Compared], count: int) -> Iterator[Row]:
    for run in sorted(runs, key=lambda run: (run.is_ruined, run.ratio), reverse=True)[:count]:
        yield {
            "seed": run.seed,
            "family": run.family,
            "start": run.ours.start,
            "adasgd": run.ours.error,
            "control": run.control,
            "check": ", ".join(run.ours.alarms),
            "conditions": trials.problem_of(run.seed)[1].describe(),
        }


def by_kind(seeds: range, preconditioner: str) -> Iterator[Row]:
    for case in tqdm(kinds.CASES, disable=None):
        ours, adam = case.worst_of_adasgd(seeds, preconditioner), case.worst_of_adam(seeds)
        row = {"kind": case.kind, "problem": str(case)}
        yield row | {"adasgd": ours, "Adam": adam, "ratio": ours / adam}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments robustness")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, help="of seeds: 1,000, or 32 with --kinds")
    parser.add_argument("--kinds", action="store_true", help="the worst seeds of fixed problems")
    parser.add_argument("--preconditioner", default="auto", choices=("auto", "diagonal", "matrix"))
    options = parser.parse_args(arguments)
    seeds = range(options.first, options.first + (options.count or (32 if options.kinds else 1000)))
    print(f"{reporting.environment()}\n")
    if options.kinds:
        print(reporting.section("Worst seeds", by_kind(seeds, options.preconditioner)))
        return 0
    runs = [Compared.run(seed, options.preconditioner) for seed in tqdm(seeds, disable=None)]
    print(reporting.section("Error over the control's", summary(runs)))
    print(reporting.section("The worst problems", worst(runs, 20)))
    print("To run one again: --first SEED --count 1")
    return 0
