"""`python -m experiments speed`."""

import argparse

from tqdm.auto import tqdm

from experiments import reporting
from experiments.speed import scaling, sweeps, training
from experiments.speed.timing import Effort

PARTS = {
    "peers": ("The classic optimizer on §8.1, µs a step and run", sweeps.against_peers),
    "seeds": ("4,096 seeds on §8.1 in float32, µs a step", sweeps.with_many_seeds),
    "limit": ("What a step is made of", sweeps.machine_limit),
    "by-hand": ("The same computation by hand, µs a step and run", sweeps.against_same_computation),
    "training": (
        "A training step: Adam's; adasgd, matrix and classic over it",
        training.against_adam,
    ),
    "size": ("Ten times the steps or the seeds", scaling.with_size),
    "devices": ("Two devices against one", scaling.with_devices),
    "around": ("Around a sweep", scaling.around_a_sweep),
}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m experiments speed")
    parser.add_argument("--quick", action="store_true", help="fewer cases and shorter runs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args(arguments)
    effort = Effort(0.5, 1, True) if options.quick else Effort(1.0, 2, False)
    print(reporting.environment(), end="\n\n")
    for name in options.only:
        title, rows = PARTS[name]
        print(
            reporting.section(title, tqdm(rows(effort), name, leave=False, disable=None)),
            flush=True,
        )
    return 0
