"""`adasgd`, the default optimizer. `rule.py` holds the update, and each other file one part."""

from adasgd_jax.optimizers.default.alias import adasgd, from_parts
from adasgd_jax.optimizers.default.constants import Constants
from adasgd_jax.optimizers.default.metric import Whitener
from adasgd_jax.optimizers.default.state import AdaSGDState

__all__ = ["AdaSGDState", "Constants", "Whitener", "adasgd", "from_parts"]
