"""The `adasgd` command."""

import argparse
import csv
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np
from tabulate import tabulate

import adasgd_jax as ag
from adasgd_jax._core.files import make_writable_folder, require_writable_folder, write_atomically

OPTIMIZERS: dict[str, Callable[[Any], Any]] = {
    "constant": lambda problem: ag.baselines.constant(1 / problem.L),
    "robbins-monro": lambda problem: ag.baselines.robbins_monro(1 / (2 * problem.L)),
    "ideal": ag.baselines.ideal,
    "classic": lambda problem: ag.adasgd_classic(),
    "classic-alternative": lambda problem: ag.adasgd_classic(variance="alternative"),
    "adasgd": lambda problem: ag.adasgd(),
}
_DEFAULT_OPTIMIZERS = ["constant", "robbins-monro", "ideal", "classic", "adasgd"]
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
    first, *others = [name for name in ("objective", "loss", *_COLUMNS) if name in last.metrics]
    table = last.summary(first).rename(mean=first, lower="95% from", upper="95% to")
    table = table.assign({name: last.summary(name)["mean"] for name in others})
    table["diverged"] = last.diverged.sum(set(last.diverged.dims) - set(axes))
    table = table.drop_vars("runs").transpose(*axes[1:], ...)
    order = table[first].dims
    return [
        {str(name): table[name].isel(at, missing_dims="ignore").item() for name in (*order, *table)}
        for at in (dict(zip(order, i, strict=True)) for i in np.ndindex(table[first].shape))
    ]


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

    with jax.enable_x64(options.precision == "float64"):
        result = ag.sweep(
            problem,
            {name: OPTIMIZERS[name] for name in options.optimizers},
            grid={"sigma_b": noise_levels},
            seeds=options.seeds,
            steps=options.steps,
            seed=options.seed,
            checkpoint=options.checkpoint,
        )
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


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        options.command(options)
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        parser.error(" ".join(str(error).split()))
    except KeyboardInterrupt:
        print("adasgd: interrupted", file=sys.stderr)
        return 130
    return 0
