"""Tables and a picture. Ratios are ours over theirs, so below 1 is a win."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from experiments.networks import peers
from experiments.optimizers.runs import Outcome, mean_error
from experiments.optimizers.tables import Ratio
from experiments.optimizers.task import Task
from experiments.reporting import Row


def longer_adamw(cost: float) -> tuple[str, float]:
    """AdamW with the CPU time of a step that takes `cost` times as long, to a power of √2."""
    length = round(2 ** (max(round(2 * np.log2(cost)), 0) / 2), 1)
    return "AdamW" if length == 1 else f"AdamW, {length:g} times as long", length


class Finished(NamedTuple):
    task: Task
    outcomes: dict[str, Outcome]
    limit: float | None

    def error(self, name: str) -> float:
        return mean_error(self.outcomes[name]["errors"])

    def cost(self, name: str, peer: str = "AdamW") -> float:
        seconds = self.outcomes["seconds"]
        return float(seconds[name] / seconds[peer])

    def ratio(self, name: str, peer: str) -> Ratio:
        return Ratio.of(self.outcomes[name]["errors"], self.outcomes[peer]["errors"])

    def share_of_steps(self, name: str, peer: str) -> float:
        """The first record at which the mean over seeds is as good as the peer's last."""
        curve = np.exp(np.log(self.outcomes[name]["curves"]).mean(axis=0))
        reached = np.flatnonzero(curve <= self.error(peer))
        return float(reached[0] / (len(curve) - 1)) if reached.size else np.inf


def errors(runs: list[Finished]) -> Iterator[Row]:
    for run in runs:
        label = f"{run.task.name} ({run.task.batch:,}; {run.task.steps:,})"
        yield {"task (batch; steps)": label} | {name: run.error(name) for name in peers.ALL}


def race(runs: list[Finished], name: str) -> Iterator[Row]:
    """Steps and time are shares of the peer's, to reach its final error."""
    for run in (run for run in runs if run.task.kind == "network"):
        row: Row = {"task": run.task.name}
        for peer in peers.TUNED:
            share = run.share_of_steps(name, peer)
            row[f"{peer}: steps; time"] = f"{share:.2f}; {share * run.cost(name, peer):.2f}"
        rival = min(("Muon", "SOAP"), key=run.error)
        yield row | {
            "error over the better of Muon and SOAP": str(run.ratio(name, rival)),
            "over AdamW's at equal time": str(run.ratio(name, longer_adamw(run.cost(name))[0])),
            "step time over AdamW's; SOAP's": f"{run.cost(name):.2f}; {run.cost(name, 'SOAP'):.2f}",
        }


def regressions(runs: list[Finished]) -> Iterator[Row]:
    for run in runs:
        if run.limit:
            mean = np.mean(run.outcomes["default"]["errors"])
            yield {
                "task": run.task.name,
                "error over tuned AdamW's": str(run.ratio("default", "AdamW")),
                "times the statistical limit": mean * run.task.steps / run.limit,
            }


def curves(runs: list[Finished]) -> Figure:
    """The first seed, which is the one that the peers were tuned on."""
    runs = [run for run in runs if run.task.kind == "network"] or runs
    columns = min(len(runs), 4)
    rows = -(-len(runs) // columns)
    figure = Figure(figsize=(3.2 * columns, 2.7 * rows + 0.5), dpi=100, layout="constrained")
    labels = {"default": "adasgd()", "matrix": 'adasgd(preconditioner="matrix")'}
    labels |= {name: f"tuned {name}" for name in peers.TUNED}
    for number, run in enumerate(runs, start=1):
        axes = figure.add_subplot(rows, columns, number)
        for name, label in labels.items():
            curve = run.outcomes[name]["curves"][0]
            steps = np.linspace(0, run.task.steps, len(curve))
            axes.semilogy(steps[1:], curve[1:], "-" if name in peers.OURS else "--", label=label)
        axes.set(title=run.task.name, xlabel="step", ylabel=run.task.measure)
        axes.locator_params(axis="x", nbins=4)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure
