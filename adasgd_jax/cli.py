"""The `adasgd` command."""

import argparse
import csv
import io
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np
from tabulate import tabulate

import adasgd_jax as ag
from adasgd_jax._core.files import make_writable_folder, require_writable_folder, write_atomically
from adasgd_jax._core.validation import require_count


def _constant(problem: Any, factor: float = 1.0) -> Any:
    return ag.baselines.constant(factor / problem.L)


def _robbins_monro(problem: Any, factor: float = 0.5) -> Any:
    return ag.baselines.robbins_monro(factor / problem.L)


OPTIMIZERS: dict[str, Callable[..., Any]] = {
    "constant": _constant,
    "robbins-monro": _robbins_monro,
    "ideal": ag.baselines.ideal,
    "classic": lambda problem: ag.adasgd_classic(),
    "classic-alternative": lambda problem: ag.adasgd_classic(variance="alternative"),
    "adasgd": lambda problem: ag.adasgd(),
}
_DEFAULT_OPTIMIZERS = ["constant", "robbins-monro", "ideal", "classic", "adasgd"]
# With --tune, the first step in units of 1/L.
_FACTORS = {
    "constant": [2.0**power for power in range(-10, 2)],
    "robbins-monro": [2.0**power for power in range(-3, 7)],
}
_COLUMNS = ("suboptimality", "squared_distance", "step_size")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"adasgd: error: {message}\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="adasgd", description="Sweeps of SGD with adaptive step sizes.")
    commands = parser.add_subparsers(required=True, metavar="{run,show}")

    run = commands.add_parser(
        "run",
        help="compare step sizes on the dissertation's quadratic problems",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    run.set_defaults(command=_run)
    add = run.add_argument
    add("--out", type=Path, metavar="DIR", help="None takes the first free results/run-N")
    add("--overwrite", action="store_true", help="replace earlier results in DIR")
    add("--dim", type=int, default=50, help="the dimension d")
    add("--mu", type=float, default=1.0, help="the smallest eigenvalue")
    add("--L", type=float, default=100.0, help="the largest eigenvalue")
    add("--sigma-a", type=float, help="noise of the Hessian; None sets d·σ²/3 = 0.05·√(μL)")
    add("--sigma-b", type=float, nargs="+", default=[0.0, 0.1], help="noise at the minimizer")
    add("--optimizers", nargs="+", choices=OPTIMIZERS, default=_DEFAULT_OPTIMIZERS, metavar="NAME",
        help=f"any of {', '.join(OPTIMIZERS)}")  # fmt: skip
    add("--tune", action="store_true",
        help="choose the steps of constant and robbins-monro, on further seeds")  # fmt: skip
    add("--iterate", choices=("own", "last", "average"), default="own", help="where to measure")
    add("--seeds", type=int, default=16, help="runs of each optimizer")
    add("--steps", type=int, default=50_000, help="steps of each run")
    add("--seed", type=int, default=0, help="the root of all random keys")
    add("--precision", choices=("float32", "float64"), default="float64", help="of all arrays")
    add("--checkpoint", type=Path, metavar="DIR", help="keep progress here, and resume from it")

    show = commands.add_parser("show", help="print the table of a saved result")
    show.set_defaults(command=_show)
    show.add_argument("file", type=Path)
    return parser


def _table(result: ag.SweepResult) -> list[dict[str, Any]]:
    """A row for each cell, with the means at the last step."""
    last = result.sel(step=result.steps[-1]) if "step" in result.metrics.dims else result
    axes = [str(axis) for axis in last.diverged.dims if axis != "seed"]
    recorded = {str(name).removeprefix("recorded_") for name in last.metrics.data_vars}
    first, *others = [n for n in ("objective", "loss", "error", *_COLUMNS) if n in recorded]
    lost = last.diverged.sum(set(last.diverged.dims) - set(axes))
    band = last.summary(first)
    columns = [(first, band["mean"]), ("95% from", band["lower"]), ("95% to", band["upper"])]
    columns += [(name, last.summary(name)["mean"]) for name in others]
    labels = [
        *axes[1:],
        *axes[:1],
        *(str(n) for n in lost.coords if lost[n].dims and n not in axes),
    ]
    columns = [(f"recorded_{n}" if n in labels else n, values) for n, values in columns]
    rows = []
    for index in np.ndindex(*(lost.sizes[axis] for axis in axes[1:] + axes[:1])):
        at = dict(zip(axes[1:] + axes[:1], index, strict=True))
        cell, place = lost.isel(at), tuple(at[axis] for axis in axes)
        row = {name: cell[name].item() for name in labels}
        row |= {name: values.to_numpy()[place].item() for name, values in columns}
        rows.append(row | {"diverged": cell.item()})
    return rows


def _print_table(result: ag.SweepResult) -> None:
    print(
        "Means over {seeds} seeds after {:,} steps:\n".format(result.steps[-1], **result.settings)
    )
    print(tabulate(_table(result), headers="keys", floatfmt=".3g"))


def _show(options: argparse.Namespace) -> None:
    _print_table(ag.SweepResult.load(options.file))


def _fresh_folder() -> Path:
    number = 1
    while (folder := Path("results") / f"run-{number}").exists():
        number += 1
    return folder


def _earlier_results(folder: Path) -> list[Path]:
    return [p for name in ("result.nc", "summary.csv", "sigma_b=*.png") for p in folder.glob(name)]


def _run(options: argparse.Namespace) -> None:
    from adasgd_jax import plots

    def problem(sigma_b: float) -> ag.problems.Quadratic:
        return ag.problems.quadratic(options.dim, options.mu, options.L, options.sigma_a, sigma_b)

    noise_levels = list(dict.fromkeys(options.sigma_b))
    wanted = options.out or _fresh_folder()
    if (earlier := _earlier_results(wanted)) and not options.overwrite:
        raise FileExistsError(f"{earlier[0]} exists; choose another --out, or pass --overwrite")
    require_writable_folder(wanted)

    tuned = {name: _FACTORS[name] for name in options.optimizers if name in _FACTORS}
    if options.tune and not tuned:
        raise ValueError(f"--tune needs one of the optimizers {', '.join(_FACTORS)}")
    require_count("seeds", options.seeds)
    choosing = math.ceil(options.seeds / 4) if options.tune else 0
    with jax.enable_x64(options.precision == "float64"):
        result = ag.sweep(
            problem,
            {name: OPTIMIZERS[name] for name in options.optimizers},
            grid={"sigma_b": noise_levels} | ({"factor": tuned} if options.tune else {}),
            seeds=choosing + options.seeds,
            steps=options.steps,
            seed=options.seed,
            iterate=options.iterate,
            checkpoint=options.checkpoint,
        )
    if options.tune:
        result = result.best(choose_on=choosing)
        result.settings.update(seeds=options.seeds)
    result.settings.update(dim=options.dim, mu=options.mu, L=options.L)
    result.settings.update(sigma_a=float(problem(0.0).sigma_a))
    _print_table(result)

    # Another run may have taken the number meanwhile.
    folder = options.out or _fresh_folder()
    make_writable_folder(folder)
    data, table = folder / "result.nc", folder / "summary.csv"
    pictures = {level: folder / f"sigma_b={level}.png" for level in noise_levels}
    result.save(data, overwrite=options.overwrite)
    rows, text = _table(result), io.StringIO()
    csv.writer(text).writerows([rows[0].keys(), *(row.values() for row in rows)])
    write_atomically(table, text.getvalue().encode())
    for stale in set(earlier) - {data, table, *pictures.values()}:
        stale.unlink()
    for level, path in pictures.items():
        title = f"d = {options.dim}, μ = {options.mu:g}, L = {options.L:g}, σ_b = {level:g}"
        plots.curves(result.sel(sigma_b=level), title=title).savefig(path)
    print(f"\nThe table, the data and the pictures are in {folder}")


def _show_warning(message: Warning | str, *place: Any, **more: Any) -> None:
    print(f"adasgd: warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            options.command(options)
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        parser.error(" ".join(str(error).split()))
    except KeyboardInterrupt:
        print("adasgd: interrupted", file=sys.stderr)
        return 130
    return 0
