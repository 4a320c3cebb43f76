"""`sweep`: many runs of SGD as batched XLA code."""

import collections
import functools
import itertools
import numbers
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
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
from adasgd_jax.sweeps import planning, statistics
from adasgd_jax.sweeps.checkpoints import Checkpoints
from adasgd_jax.sweeps.collecting import Collector, common_metrics
from adasgd_jax.sweeps.devices import Devices
from adasgd_jax.sweeps.fingerprints import fingerprint, identified
from adasgd_jax.sweeps.grid import RESERVED_AXES, expand, labels_of, read_grid
from adasgd_jax.sweeps.pieces import Job, Piece, Runner
from adasgd_jax.sweeps.result import SweepResult
from adasgd_jax.training.inspection import eval_params

MAX_RECORDS = 10**7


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
        grid: Lists of values by name. Each becomes an axis.
        seed: The root of all random keys.
        record: The most steps to record, spaced by their logarithm, or a list of them. Step 0
            and the last are always recorded.
        metrics: `metrics(problem, params)` gives a dict of further arrays to record.
        eval_fn: `eval_fn(state, params)` gives the parameters at which to measure.
        grad_fn: `grad_fn(f, params, key)` replaces the gradient of the sample's loss `f`.
        keep: "runs", or "summary" for means and deviations alone, in memory that does not
            grow with `seeds`.
        mesh: The devices over which to spread the seeds; by default all local ones.
        checkpoint: A folder. The same call resumes from it after any interruption.
        checkpoint_seconds: The time between two saves of an unfinished piece.
        chunk_steps: The most steps in one call of the kernel; by default ¼ s worth.
        progress: Whether to show a bar; by default after a second, in a terminal or notebook.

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
    recorded = _recorded_steps(record, steps)
    values = read_grid(grid)
    optimizers = optimizer if isinstance(optimizer, Mapping) else {"": optimizer}
    axes = {"optimizer": [str(name) for name in optimizers]}
    if not optimizers or len(set(axes["optimizer"])) < len(optimizers):
        raise ValueError("a dict of optimizers needs one or more distinct names")
    axes |= {name: labels_of(entries) for name, entries in values.items()}
    devices = Devices.of(mesh)
    settings = {
        "seeds": seeds,
        "steps": steps,
        "seed": seed,
        "precision": jax.dtypes.canonicalize_dtype(float).name,
        "sampler": random.SAMPLER,
        "jax": jax.__version__,
    }

    hooks = {"eval_fn": eval_fn, "grad_fn": grad_fn, "metrics": metrics}
    with full_precision():
        groups = expand(problem, list(optimizers.values()), values, **hooks)
        groups = identified(groups, thorough=checkpoint is not None)
        outlines = [planning.outline(group) for group in groups]
        found = common_metrics((o.record for o in outlines), RESERVED_AXES)
        cells = tuple(map(len, axes.values()))
        collector = Collector(found, cells, seeds, len(recorded), keep == "summary")
        shapes = devices.agree([
            planning.choose_shape(o, len(g.cells), seeds, len(recorded), devices, len(groups))
            for g, o in zip(groups, outlines, strict=True)
        ])  # fmt: skip
        checkpoints = None
        if checkpoint is not None:
            checkpoints = Checkpoints(Path(checkpoint), checkpoint_seconds, devices.is_leader)
            experiment = settings | {
                "axes": [[name, list(map(str, labels))] for name, labels in axes.items()],
                "recorded steps": fingerprint([recorded]),
                "problem's data": fingerprint(array for g in groups for array in g.arrays),
                "optimizer, loss or metrics": fingerprint(
                    g.program.fingerprint.encode() for g in groups
                ),
            }
            shapes = checkpoints.open(experiment, shapes)

        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        with tqdm(
            total=sum(len(group.cells) for group in groups) * seeds * steps,
            unit="step",
            unit_scale=True,
            delay=0 if progress else 1,
            disable=not (devices.is_leader and (watched if progress is None else progress)),
        ) as bar:
            report = functools.partial(_update_bar, bar, threading.Lock())
            job = Job(seed, seeds, recorded, chunk_steps, devices, checkpoints, report)
            runners = (
                Runner(number, group, outline, planning.PieceShape(*shape), job)
                for number, (group, outline, shape) in enumerate(
                    zip(groups, outlines, shapes, strict=True)
                )
            )
            _run_pieces(runners, job, collector)

    result = _labelled(collector, axes, seeds, recorded, settings)
    if isinstance(optimizer, Mapping):
        return result
    alone = (part.squeeze("optimizer", drop=True) for part in (result.metrics, result.diverged))
    return SweepResult(*alone, settings)  # type: ignore[call-arg,arg-type]


def _recorded_steps(record: int | Iterable[int], steps: int) -> np.ndarray:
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
        cells = [runner.group.cells[row] for row in piece.settings]
        collector.add(cells, piece.seeds, records.result())

    pool = ThreadPoolExecutor(job.devices.threads)
    # Processes must issue their collectives in one order, so they work strictly in turn.
    backlog = 0 if job.devices.spans_processes else 2 * job.devices.threads
    try:
        for runner in runners:
            for piece in runner.pieces():
                pending.append((runner, piece, pool.submit(run, runner, piece)))
                if len(pending) > backlog:
                    collect_oldest()
        while pending:
            collect_oldest()
    finally:
        job.cancelled.set()
        pool.shutdown(cancel_futures=True)


def _labelled(
    collector: Collector,
    axes: dict[str, list[Any]],
    seeds: int,
    recorded: np.ndarray,
    settings: dict[str, Any],
) -> SweepResult:
    import xarray

    runs = (
        {"statistic": list(statistics.MOMENTS)} if collector.summary else {"seed": np.arange(seeds)}
    )
    coords = axes | runs | {"step": recorded}
    variables = {
        f"recorded_{name}" if name in axes else name: (
            (*coords, *(f"{name}_{i}" for i in range(values.ndim - len(coords)))),
            values,
        )
        for name, values in collector.values.items()
    }
    per_run = axes if collector.summary else axes | runs
    diverged = xarray.DataArray(collector.diverged, per_run, list(per_run), name="diverged")
    return SweepResult(xarray.Dataset(variables, coords), diverged, settings)
