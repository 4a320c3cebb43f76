"""Reads what a sweep is to record, and where."""

import inspect
import itertools
import numbers
from collections.abc import Iterable, Iterator, Set
from typing import Any

import numpy as np

from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_choice, require_count
from adasgd_jax.training.inspection import eval_params

MAX_RECORDS = 10**7


def _last_iterate(state: Tree, params: Tree) -> Tree:
    return params


def read_hooks(iterate: str, eval_fn: Any, grad_fn: Any, metrics: Any) -> dict[str, Any]:
    require_choice("iterate", iterate, ("own", "last", "average"))
    if iterate != "own" and eval_fn is not eval_params:
        raise ValueError(f"iterate={iterate!r} and eval_fn both say where to measure; give one")
    for function, name, arguments in (
        (eval_fn, "eval_fn", ("state", "params")),
        (grad_fn, "grad_fn", ("f", "params", "key")),
        (metrics, "metrics", ("problem", "params")),
    ):
        try:
            if function is not None or name == "eval_fn":
                inspect.signature(function, follow_wrapped=False).bind(*arguments)
        except TypeError as error:
            call = f"{name}({', '.join(arguments)})"
            raise TypeError(f"{name} must be a function {call}, got {function!r}") from error
        except ValueError:
            pass  # A compiled function may have no signature.
    return {
        "eval_fn": _last_iterate if iterate == "last" else eval_fn,
        "grad_fn": grad_fn,
        "metrics": metrics,
        "is_averaged": iterate == "average",
    }


def recorded_steps(record: int | Iterable[int], steps: int) -> np.ndarray:
    if isinstance(record, numbers.Integral):
        require_count("record", record, 2, MAX_RECORDS)
        return np.union1d([0, steps], np.geomspace(steps, 1, int(record) - 1).round().astype(int))
    if isinstance(record, Iterator | Set):
        record = list(itertools.islice(record, MAX_RECORDS + 1))
    if not np.iterable(record) or len(record) > MAX_RECORDS:  # type: ignore[arg-type]
        raise ValueError(f"record must be a count, or a list of at most {MAX_RECORDS:,} steps")
    chosen = np.asarray(record)
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() > steps):
        raise ValueError(f"record must hold whole steps between 0 and {steps}")
    return np.union1d([0, steps], chosen.astype(int))
