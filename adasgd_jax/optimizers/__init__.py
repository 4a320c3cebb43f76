"""The two optimizers, and the parts from which a variant of the classic one is assembled."""

from adasgd_jax.optimizers import classic, default
from adasgd_jax.optimizers.classic import estimators, observations, probes, safeguards, step_rules

__all__ = ["classic", "default", "estimators", "observations", "probes", "safeguards", "step_rules"]
