"""Outcomes on disk, one JSON file for each task, so that a benchmark can be resumed."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import adasgd_jax as ag
from experiments.optimizers.runs import Outcome
from experiments.optimizers.task import Scored, Task

SHIPPED = Path(__file__).parent / "peer_results"


def code_version() -> str:
    """Keeps a resumed benchmark from showing the results of an optimizer that has changed."""
    sources = sorted((Path(ag.__file__).parent / "optimizers").rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


class Store:
    """The outcomes of one task. Those from other data, steps, seeds or samples are dropped."""

    def __init__(self, folder: Path, task: Task, problem: Scored, seeded_from: Path | None = None):
        size = sum(np.abs(np.asarray(leaf, float)).sum() for leaf in jax.tree.leaves(problem))
        sampler = ag.random.SAMPLER
        self.signature = f"{task.steps} steps, {task.seeds} seeds, data {size:.5e}, {sampler}"
        self.path = folder / f"{task.name}.json"
        self.outcomes: dict[str, Outcome] = {}
        for source in filter(None, (seeded_from, folder)):
            if (path := source / self.path.name).exists():
                stored = json.loads(path.read_text())
                self.outcomes |= stored["outcomes"] if stored["signature"] == self.signature else {}

    def get(self, name: str, compute: Callable[[], Outcome]) -> Outcome:
        if name not in self.outcomes:
            self.outcomes[name] = json.loads(json.dumps(compute()), parse_float=_shortened)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".partial")
            draft.write_text(
                json.dumps({"signature": self.signature, "outcomes": self.outcomes}) + "\n"
            )
            draft.replace(self.path)
        return self.outcomes[name]


def _shortened(number: str) -> Any:
    return float(f"{float(number):.6g}")
