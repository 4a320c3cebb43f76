"""Fixed problems of the kinds that tend to ruin an adaptive step size."""

from typing import Any, NamedTuple

import numpy as np

from experiments.robustness import trials
from experiments.robustness.conditions import GROUPED, SEASONAL, SORTED, Conditions

_RATES = 10 ** np.arange(-4, 0.1, 0.5)


class Case(NamedTuple):
    """One problem. Its seeds differ in their batches, and with `new_worlds` in their start too."""

    kind: str
    family: str
    settings: dict[str, Any]
    new_worlds: bool = False

    def conditions(self, seed: int) -> Conditions:
        return Conditions(world=seed * self.new_worlds, data=seed, **self.settings)

    def __str__(self) -> str:
        return f"{self.family}: {self.conditions(0).describe(self.settings)}".removesuffix(": ")

    def worst_of_adasgd(self, seeds: range, preconditioner: str = "auto") -> float:
        runs = (trials.run_adasgd(self.family, self.conditions(s), preconditioner) for s in seeds)
        return max(run.error for run in runs)

    def worst_of_adam(self, seeds: range) -> float:
        """At the rate whose worst seed is best. Adam is told the units, so it meets no spread."""
        best = np.inf
        for rate in map(float, sorted(_RATES, key=lambda rate: abs(np.log(rate / 0.01)))):
            worst = 0.0
            for seed in seeds:
                plain = self.conditions(seed)._replace(spread=0.0)
                if (worst := max(worst, trials.run_adam(self.family, plain, rate))) >= best:
                    break
            best = min(best, worst)
        return best


CASES = [
    Case("dependent data", "softmax", {"order": SORTED}),
    Case("dependent data", "linear", {"order": SEASONAL}),
    Case("dependent data", "poisson", {"order": GROUPED}),
    Case("dependent data", "mlp", {"order": SORTED}),
    Case("rare events", "logistic", {"rarity": 1e-4, "steps": 10_000, "batch": 32}),
    Case("rare events", "logistic", {"rarity": 3e-3, "batch": 4}),
    Case("rare events", "softmax", {"rarity": 1e-3}),
    Case("games", "gan", {}),
    Case("games", "reversal", {}),
    Case("games", "mixture_gan", {"steps": 5000, "batch": 32}),
    Case("games", "temporal_difference", {}),
    Case("games", "actor_critic", {}),
    Case("units", "curve", {"spread": 6.0}),
    Case("units", "linear", {"spread": 6.0}),
    Case("units", "logistic", {"spread": 6.0}),
    Case("far starts", "valley", {"start": 5.0}, new_worlds=True),
    Case("far starts", "poisson", {"start": 8.0}),
    Case("far starts", "variational", {"start": 30.0}),
    Case("slow filter", "filtered", {}),
    Case("slow filter", "filtered", {"noise": 0.01}),
    Case("slow filter", "filtered", {"size": 100.0, "batch": 4}),
]
