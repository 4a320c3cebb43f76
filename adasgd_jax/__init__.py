"""Adaptive step sizes for SGD as optax transformations, with fast multi-seed sweeps."""

import importlib
from typing import TYPE_CHECKING, Any

from adasgd_jax.averaging.iterates import average_iterates
from adasgd_jax.optimizers.classic import adasgd_classic, monitor, scale_by_adasgd_classic
from adasgd_jax.optimizers.default import adasgd
from adasgd_jax.training.inspection import (
    UntrustedRunError,
    UntrustedRunWarning,
    check,
    diagnostics,
    eval_params,
)
from adasgd_jax.training.model_state import refresh_statistics
from adasgd_jax.training.restoring import restore_state
from adasgd_jax.training.step import make_step

if TYPE_CHECKING:
    from adasgd_jax import analysis, averaging, baselines, methods, problems, random, theory
    from adasgd_jax.sweeps import SweepResult, sweep

__all__ = [
    "SweepResult",
    "UntrustedRunError",
    "UntrustedRunWarning",
    "adasgd",
    "adasgd_classic",
    "analysis",
    "average_iterates",
    "averaging",
    "baselines",
    "check",
    "diagnostics",
    "eval_params",
    "make_step",
    "methods",
    "monitor",
    "problems",
    "random",
    "refresh_statistics",
    "restore_state",
    "scale_by_adasgd_classic",
    "sweep",
    "theory",
]


def __getattr__(name: str) -> Any:
    # Training needs none of these, so they load on first use.
    if name in ("SweepResult", "sweep"):
        return getattr(importlib.import_module(f"{__name__}.sweeps"), name)
    if name in ("analysis", "baselines", "methods", "plots", "problems", "sweeps", "theory"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
