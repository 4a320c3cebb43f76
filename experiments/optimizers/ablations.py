"""`adasgd()` with one part switched off at a time."""

_NEVER = 1e30

ABLATIONS: dict[str, dict[str, float]] = {
    "no outlier bound": {"outlier": _NEVER},
    "no fast momentum": {"momentum_rate": 1.0},
    "no slow momentum": {"drift_gain": 0.0},
    "momentum even in a swing": {"least_swing": _NEVER},
    "step never shrinks": {"decay": 0.0},
    "step never grows": {"growth": 0.0, "surge": 0.0},
    "no surge": {"surge": 0.0},
    "no budget": {"budget": _NEVER},
    "no settling": {"settling": 0.0},
    "average never shortens": {"lag": 0.0},
    "no restart": {"alarm": _NEVER},
}
