"""`sweep`: many runs of SGD as batched XLA code."""

import collections
import functools
import json
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from adasgd_jax import random
from adasgd_jax._core.jax_internals import full_precision
from adasgd_jax._core.trees import Tree
from adasgd_jax._core.validation import require_choice, require_count, require_range
from adasgd_jax.sweeps import planning
from adasgd_jax.sweeps.arguments import read_hooks, recorded_steps
from adasgd_jax.sweeps.checkpoints import Checkpoints
from adasgd_jax.sweeps.collecting import Collector, common_metrics
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.fingerprints import fingerprint, identified
from adasgd_jax.sweeps.grid import RESERVED_AXES, expand, labels_of, read_grid, require_labels
from adasgd_jax.sweeps.pieces import Job, Piece, Runner
from adasgd_jax.sweeps.result import SweepResult
from adasgd_jax.training.inspection import UntrustedRunWarning, eval_params


def sweep(
    problem: Any,
    optimizer: Any,
    *,
    seeds: int,
    steps: int,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seed: int = 0,
    record: int | Iterable[int] = 100,
    metrics: Callable[[Any, Tree], dict[str, Any]] | None = None,
    iterate: str = "own",
    eval_fn: Callable[[Tree, Tree], Tree] = eval_params,
    grad_fn: Callable[..., Tree] | None = None,
    keep: str = "runs",
    mesh: Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 30.0,
    chunk_steps: int | None = None,
    progress: bool | None = None,
) -> SweepResult:
    """Runs every optimizer at every point of the grid, from many seeds.

    Run k starts at the same point and sees the same samples in every cell, whatever the
    number of seeds, the chunks or the devices.

    Args:
        problem: A problem, or a factory that takes the grid entries it names.
        optimizer: An optax optimizer; a factory that takes `problem` and the grid entries it
            names; or a dict of either, which adds the axis `optimizer`.
        seeds: The number of runs in each cell.
        steps: The length of a run.
        grid: Lists of values by name. Each becomes an axis. In place of a list, a dict gives
            each optimizer its own, as in `{"rate": {"sgd": [0.1, 1.0], "adam": [0.01, 0.1]}}`.
        seed: The root of all random keys.
        record: The most steps to record, spaced by their logarithm, or a list of them. Step 0
            and the last are always recorded.
        metrics: `metrics(problem, params)` gives a dict of further arrays to record.
        iterate: Where to measure: at each optimizer's "own" `eval_params`, all at their "last"
            iterate, or all at the "average" of `average_iterates()`.
        eval_fn: `eval_fn(state, params)` gives the parameters at which to measure.
        grad_fn: `grad_fn(f, params, key)` replaces the gradient of the sample's loss `f`.
        keep: "runs", or "summary" for means and deviations alone, in memory that does not
            grow with `seeds`.
        mesh: The devices over which to spread the seeds; by default those of
            `jax.set_mesh` or `jax.default_device`, or else all local ones.
        checkpoint: A folder. The same call resumes from it after any interruption.
        checkpoint_seconds: The time between two saves of an unfinished piece.
        chunk_steps: The most steps in one call of the kernel; by default ¼ s worth.
        progress: Whether to show a bar; by default after a second, in a terminal or notebook.

    Examples:
        >>> import adasgd_jax as ag
        >>> result = sweep(ag.problems.quadratic(dim=4), ag.adasgd_classic(), seeds=3, steps=10)
        >>> result.metrics["suboptimality"].dims
        ('seed', 'step')
    """
    from tqdm.auto import tqdm

    require_count("seeds", seeds)
    require_count("steps", steps)
    require_count("seed", seed, 0, 2**32 - 1)
    require_choice("keep", keep, ("runs", "summary"))
    require_range("checkpoint_seconds", checkpoint_seconds, 0)
    if chunk_steps is not None:
        require_count("chunk_steps", chunk_steps)
    seeds, steps, seed = int(seeds), int(steps), int(seed)
    recorded = recorded_steps(record, steps)
    hooks = read_hooks(iterate, eval_fn, grad_fn, metrics)
    table, is_named = read_grid(grid), isinstance(optimizer, Mapping)
    given = optimizer if is_named else {"": optimizer}
    axes = {"optimizer": [str(name) for name in given]}
    require_labels("the names of the optimizers", axes["optimizer"])
    optimizers = dict(zip(axes["optimizer"], given.values(), strict=True))
    axes |= {name: labels_of(entries) for name, entries in table.values.items()}
    devices = Devices.of(mesh)
    settings: dict[str, Any] = {
        "seeds": seeds,
        "steps": steps,
        "seed": seed,
        "precision": jax.dtypes.canonicalize_dtype(float).name,
        "sampler": random.SAMPLER,
        "jax": jax.__version__,
    }

    with full_precision(), jax.set_mesh(None):
        groups, tunable = expand(problem, optimizers, table, **hooks)
        settings |= {"iterate": iterate, "optimizer_axes": json.dumps(tunable)}
        groups = identified(groups)
        outlines = [planning.outline(group) for group in groups]
        found = common_metrics((o.record for o in outlines), RESERVED_AXES)
        collector = Collector(found, axes, seeds, recorded, keep == "summary")
        memory = devices.free_memory()
        planning.require_one_run_fits(max(o.least_memory for o in outlines), memory)
        checkpoints = None
        if checkpoint is not None:
            checkpoints = Checkpoints(Path(checkpoint), checkpoint_seconds, devices.is_leader)
            experiment = settings | {
                "axes": [[name, list(map(str, labels))] for name, labels in axes.items()],
                "recorded steps": fingerprint([recorded]),
                "cells": fingerprint(group.cells for group in groups),
                "problem's data": fingerprint(array for g in groups for array in g.arrays),
                "optimizer, loss or metrics": fingerprint(
                    g.program.fingerprint.encode() for g in groups
                ),
            }
            labels = {"axes": axes, "has_optimizers": is_named}
            checkpoints.claim(experiment, settings=settings, labels=labels, keep=keep)

        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        with tqdm(
            total=sum(len(group.cells) for group in groups) * seeds * steps,
            unit="step",
            unit_scale=True,
            delay=0 if progress else 1,
            disable=not (devices.is_leader and (watched if progress is None else progress)),
        ) as bar:
            report = functools.partial(_update_bar, bar, threading.Lock())
            # With few groups, each must give every thread a piece.
            split = devices.threads if len(groups) < 4 * devices.threads else 1
            job = Job(
                seed, seeds, recorded, chunk_steps, devices, memory, split, checkpoints, report
            )
            runners = (Runner(n, group, outlines[n], job) for n, group in enumerate(groups))
            _run_pieces(runners, job, collector)

    measured, diverged, faults = collector.labelled(is_named)
    _warn_of_faults(faults)
    return SweepResult(measured, diverged, settings, faults)


def _update_bar(bar: Any, lock: threading.Lock, steps: int) -> None:
    with lock:
        bar.update(steps)


def _run_pieces(runners: Iterable[Runner], job: Job, collector: Collector) -> None:
    """Runs pieces side by side, and collects them in order, so that sums round alike."""
    x64 = jax.enable_x64.value
    pending: collections.deque[tuple[Runner, Piece, Future[Any]]] = collections.deque()

    def run(runner: Runner, piece: Piece) -> dict[str, np.ndarray]:
        # A caller's `with jax.enable_x64()` holds for its own thread only.
        with jax.enable_x64(x64):
            return runner.run(piece)

    def collect_oldest() -> None:
        runner, piece, records = pending.popleft()
        cells = runner.group.cells[piece.region.settings]
        collector.add(cells, piece.region.seeds, records.result())

    pool = ThreadPoolExecutor(job.devices.threads)
    # Processes must issue their collectives in one order, so they work strictly in turn.
    backlog = 0 if job.devices.spans_processes else 2 * job.devices.threads
    try:
        for runner in runners:
            for piece in runner.pieces():
                while sum(r.plan.memory for r, _, _ in pending) + runner.plan.memory > job.memory:
                    collect_oldest()
                pending.append((runner, piece, pool.submit(run, runner, piece)))
                if len(pending) > backlog:
                    collect_oldest()
        while pending:
            collect_oldest()
    finally:
        job.cancelled.set()
        pool.shutdown(cancel_futures=True)


def _warn_of_faults(faults: Any) -> None:
    reasons = []
    for code, flags in faults.items():
        reasons.append(f"[{code}] in {int(flags.sum())}")
        if "optimizer" in flags.dims:
            names = [str(part["optimizer"].item()) for part in flags if part.any()]
            reasons[-1] += f" of {', '.join(names)}"
    if reasons:
        warnings.warn(
            f"some runs cannot be trusted, and check would raise: {'; '.join(reasons)}. "
            "result.faults marks them",
            UntrustedRunWarning,
            stacklevel=3,
        )
