"""The dissertation's method and its monitor. `rule.py` assembles the parts in the other files."""

from adasgd_jax.optimizers.classic.monitoring import MonitorState, monitor
from adasgd_jax.optimizers.classic.rule import (
    ClassicState,
    adasgd_classic,
    from_parts,
    scale_by_adasgd_classic,
)

__all__ = [
    "ClassicState",
    "MonitorState",
    "adasgd_classic",
    "from_parts",
    "monitor",
    "scale_by_adasgd_classic",
]
