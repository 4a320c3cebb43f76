"""Turns problem × optimizer × grid into groups of runs that one kernel can compute."""

import dataclasses
import inspect
import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from adasgd_jax.problems.base import require_problem
from adasgd_jax.sweeps.simulation import Program, abstract_key, split_arrays, start_run

RESERVED_AXES = ("optimizer", "seed", "step", "statistic", "problem", "diverged")
MAX_CELLS = 10**6


@dataclasses.dataclass(frozen=True)
class Group:
    """One problem and one program, at one or more settings of the optimizer's floats.

    Attributes:
        arrays: The problem's arrays.
        settings: For each traced keyword of the factory, its value at each setting.
        cells: For each setting, its index in the result. An axis that the group does not
            depend on has −1.
    """

    program: Program
    arrays: list[Any]
    settings: dict[str, np.ndarray]
    cells: np.ndarray

    @property
    def first_settings(self) -> dict[str, Any]:
        return {name: column[0] for name, column in self.settings.items()}


class Grid(NamedTuple):
    """The values of each axis. `own[axis][optimizer]` holds the positions that one is run at."""

    values: dict[str, list[Any]]
    own: dict[str, dict[str, list[int]]]


def _read_axis(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        raise TypeError(f"grid[{name!r}] must be a list of values, got {values!r}")
    plain = [v.item() if getattr(v, "shape", None) == () else v for v in values]
    require_labels(f"grid[{name!r}]", labels_of(plain))
    return plain


def require_labels(what: str, labels: list[Any]) -> None:
    """Raises unless a result can be selected by `labels`, and saved with them."""
    if not labels or len(set(labels)) < len(labels):
        raise ValueError(f"{what} must hold one or more distinct values, got {labels}")
    for label in labels:
        is_bad_text = isinstance(label, str) and re.search("[\0\ud800-\udfff]", label)
        if is_bad_text or label != label or np.asarray(label).dtype.kind not in "biufU":
            raise ValueError(
                f"{what} holds {label!r}, which a result's file cannot hold as a label; use "
                "text, floats other than NaN, or whole numbers of up to 64 bits"
            )


def read_grid(grid: Any) -> Grid:
    """The grid with plain lists of Python values."""
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must be a dict of lists, as in {{'rate': [0.1, 1.0]}}; got {grid!r}")
    lists, own = {}, {}
    for name, values in (grid or {}).items():
        if not isinstance(name, str) or not name.isidentifier() or name in RESERVED_AXES:
            raise ValueError(
                f"{name!r} cannot name a grid axis: use an identifier other than "
                f"{', '.join(RESERVED_AXES)}"
            )
        if isinstance(values, Mapping):
            each = {str(key): _read_axis(name, entries) for key, entries in values.items()}
            values = []
            for entries in each.values():
                values += [value for value in entries if value not in values]
            if all(isinstance(value, numbers.Real) for value in values):
                values.sort()
            own[name] = {key: sorted(map(values.index, entries)) for key, entries in each.items()}
        lists[name] = _read_axis(name, values)
    if (cells := math.prod(map(len, lists.values()))) > MAX_CELLS:
        raise ValueError(f"the grid has {cells:,} cells; the limit is {MAX_CELLS:,}")
    return Grid(lists, own)


def without_addresses(text: str) -> str:
    """Drops the memory addresses of objects, which differ from process to process."""
    return re.sub(" at 0x[0-9a-f]+", "", text)


def labels_of(values: list[Any]) -> list[Any]:
    """The coordinates of an axis: numbers as they are, anything else as text."""
    if all(isinstance(value, numbers.Real) for value in values):
        return values
    texts = [without_addresses(getattr(v, "__name__", str(v))) for v in values]
    # Functions, such as two schedules, may share a name.
    if len(set(texts)) < len(texts) and not any(isinstance(value, str) for value in values):
        return [f"{text} {number}" for number, text in enumerate(texts)]
    return texts


def _is_optimizer(candidate: Any) -> bool:
    return hasattr(candidate, "init") and hasattr(candidate, "update")


def _is_problem_factory(candidate: Any) -> bool:
    return isinstance(candidate, type) or (callable(candidate) and not hasattr(candidate, "loss"))


def _named(factory: Callable[..., Any], offered: list[str], role: str) -> list[str]:
    """Those of `offered` that the factory names."""
    parameters = inspect.signature(factory).parameters
    for name, parameter in parameters.items():
        is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if parameter.default is parameter.empty and not is_rest and name not in offered:
            raise TypeError(f"the {role} factory needs {name!r}, but a sweep offers only {offered}")
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    return [name for name in offered if name in parameters or (takes_all and name != "problem")]


def _positions(places: Mapping[str, Iterable[int]], names: list[str]) -> Iterator[dict[str, int]]:
    for position in itertools.product(*(places[name] for name in names)):
        yield dict(zip(names, position, strict=True))


def _values(grid: dict[str, list[Any]], names: list[str], at: dict[str, int]) -> dict[str, Any]:
    return {name: grid[name][at[name]] for name in names if name in grid}


def _are_floats(values: list[Any]) -> bool:
    """Whole numbers alone may be shapes or counts, so they are never traced."""
    return {type(value) for value in values} in ({float}, {float, int})


def _can_trace(group: Group) -> bool:
    """False if the optimizer needs its settings in Python, or one that cannot be hashed."""
    try:
        hash(group.program)
        start_run.trace(group.program, group.arrays, group.first_settings, abstract_key())
    except TypeError:
        return False
    return True


def _keywords(label: str, optimizer: Any, grid: Grid) -> list[str]:
    """What the optimizer's factory takes: "problem", and the axes that are meant for it."""
    if not _is_optimizer(optimizer) and not callable(optimizer):
        raise TypeError(
            f"expected an optax optimizer, a factory or a dict of them, got {optimizer!r}"
        )
    offered = ["problem", *(axis for axis in grid.values if label in grid.own.get(axis, [label]))]
    role = f"{label!r} optimizer" if label else "optimizer"
    names = [] if _is_optimizer(optimizer) else _named(optimizer, offered, role)
    for axis, own in grid.own.items():
        if label in own and axis not in names:
            raise ValueError(f"grid[{axis!r}] has values for {label!r}, which takes no {axis!r}")
    return names


def expand(
    problem: Any, optimizers: dict[str, Any], grid: Grid, **hooks: Any
) -> tuple[list[Group], dict[str, list[str]]]:
    """The groups, whose cells index (optimizer, *grid), and the axes of each optimizer alone.

    Every factory has checked its input.
    """
    is_factory = _is_problem_factory(problem)
    shared = [axis for axis in grid.values if axis not in grid.own]
    problem_names = _named(problem, shared, "problem") if is_factory else []
    for axis, own in grid.own.items():
        if unknown := [label for label in own if label not in optimizers]:
            raise ValueError(f"grid[{axis!r}] has values for {unknown[0]!r}, which is no optimizer")
    names = {label: _keywords(label, tx, grid) for label, tx in optimizers.items()}
    if unused := set(grid.values).difference(problem_names, *names.values()):
        raise ValueError(f"no factory takes the grid's {', '.join(map(repr, sorted(unused)))}")

    groups: list[Group] = []
    every = {axis: range(len(values)) for axis, values in grid.values.items()}
    for at in _positions(every, problem_names):
        instance = problem(**_values(grid.values, problem_names, at)) if is_factory else problem
        require_problem(instance)
        for number, (label, tx) in enumerate(optimizers.items()):
            places = {
                a: grid.own.get(a, {}).get(label, everywhere) for a, everywhere in every.items()
            }
            groups += _groups_of(instance, number, tx, names[label], grid.values, places, at, hooks)
    tunable = [axis for axis in grid.values if axis not in problem_names]
    return groups, {label: [a for a in tunable if a in taken] for label, taken in names.items()}


def _groups_of(
    problem: Any,
    number: int,
    optimizer: Any,
    names: list[str],
    grid: dict[str, list[Any]],
    positions: Mapping[str, Iterable[int]],
    problem_at: dict[str, int],
    hooks: dict[str, Any],
) -> Iterator[Group]:
    skeleton, arrays = split_arrays(problem)
    own = {name: [grid[name][at] for at in positions[name]] for name in grid if name in names}
    traced = [name for name, values in own.items() if _are_floats(values)]
    untraced = [name for name in own if name not in traced]

    def cells(*places: dict[str, int]) -> np.ndarray:
        return np.array([[number, *(at.get(name, -1) for name in grid)] for at in places])

    plain = Program(skeleton, optimizer, None, "problem" in names, **hooks)
    if _is_optimizer(optimizer):
        yield Group(plain, arrays, {}, cells(problem_at))
        return
    for fixed in _positions(positions, [name for name in untraced if name not in problem_at]):
        free = [name for name in traced if name not in problem_at]
        places = [problem_at | fixed | at for at in _positions(positions, free)]
        arguments = tuple((k, type(v), v) for k, v in _values(grid, untraced, places[0]).items())
        program = dataclasses.replace(plain, arguments=arguments)
        settings = [_values(grid, traced, at) for at in places]
        # Only with concrete values can the factory refuse bad ones.
        built = [program.make_optimizer(problem, setting) for setting in settings]
        if not _is_optimizer(built[0]):
            raise TypeError(f"the optimizer factory must return an optimizer, got {built[0]!r}")
        columns = {name: np.array([s[name] for s in settings], float) for name in traced}
        group = Group(program, arrays, columns, cells(*places))
        if _can_trace(group):
            yield group
        else:
            for tx, at in zip(built, places, strict=True):
                yield Group(dataclasses.replace(plain, optimizer=tx), arrays, {}, cells(at))
